"""From a program that hangs to a confirmed script, in steps that Ctrl-C can end at any moment."""

import ast
import contextlib
import errno
import os
from collections.abc import Callable
from dataclasses import dataclass

from hangcheck.errors import HangcheckError
from hangcheck.experiments.reduce import inline, script, syntax
from hangcheck.experiments.reduce.budget import Budget
from hangcheck.experiments.reduce.oracle import Oracle
from hangcheck.experiments.reduce.search import Search
from hangcheck.experiments.trials import Runner
from hangcheck.experiments.workspace import Workspace
from hangcheck.model.report import Report

_FIRST_TRIES, _CONFIRMATIONS, _STEPS_BACK = 3, 5, 3
_FIRST_STALL = 10.0
_START_UP, _CONFIRMING_SHARE = 1.0, 0.25


class NoHang(Exception):
    """The program did not hang as expected. The message says what happened instead."""


@dataclass
class Result:
    text: str
    code_lines: int
    """The number of lines in `text` below its header."""
    hangs: int
    runs: int
    stands_alone: bool
    report: Report | None


class Reduction:
    def __init__(
        self, workspace: Workspace, arguments: list[str], jobs: int, budget: Budget
    ) -> None:
        self._workspace, self._arguments, self._jobs = workspace, arguments, jobs
        self._budget = budget
        self.hung: Report | None = None
        self.oracle: Oracle | None = None
        self._search: Search | None = None
        self.ran_out = False
        """The budget ended the cuts."""

    def _first(self) -> Report:
        runner = self._workspace.runner
        runner.options = runner.options._replace(stall=runner.options.stall or _FIRST_STALL)
        for _ in range(_FIRST_TRIES):
            trial = self._workspace.run(
                {}, self._arguments, end_if_stuck=True, redact=False, with_code=True
            ).trial
            if trial.result == "hung":
                return trial.report
            if trial.result != "passed":
                message = f"on its copy the program does not hang: {trial.detail}"
                # A confined trial sees few files, so one that exists outside seems to be missing.
                if os.strerror(errno.ENOENT) in trial.last_output_line:
                    message += " (for a file outside the project, add --read PATH)"
                raise NoHang(message)
        raise NoHang(
            f"the program passed {_FIRST_TRIES} times. For a rare hang, find a seed with "
            "`repeat --shake`, and give it with --shake"
        )

    def cut(self, tell: Callable[[str], None]) -> None:
        tell("running the program as it is")
        with self._budget.limit():
            self.hung = self._first()
        if not (hung := self.hung):
            raise NoHang("the budget ran out before the program hung")
        if not hung.project or inline.MAIN not in hung.project.modules:
            raise HangcheckError("the program's modules could not be read; see `hangcheck doctor`")
        tree = inline.inlined(hung.project.modules, hung.project.code, self._arguments)
        self.oracle = Oracle(self._workspace, hung, tree)
        search = Search(self.oracle, tree, self._jobs, tell)
        confirming = _CONFIRMATIONS * (hung.seconds + _START_UP)
        try:
            with self._budget.limit():
                if not search.start():
                    raise NoHang(
                        "with its modules put into one script the program has another outcome; it "
                        "may import them by computed names, or start other scripts"
                    )
                self._search = search
            if not self._search:
                raise NoHang("the budget ran out before the program hung as one script")
            with self._budget.limit(min(confirming, _CONFIRMING_SHARE * self._budget.seconds)):
                search.run(script.outsiders(tree, hung))
            self.ran_out = self._budget.ran_out
        finally:
            self._workspace.runner.stop()
            search.pool.shutdown(cancel_futures=True)
            self._workspace.runner = Runner(self._workspace.runner.options)

    def _result(self, tree: ast.Module, reports: list[Report | None], is_bare: bool) -> Result:
        assert self.oracle and self.hung
        hangs = list(filter(None, reports))
        text = script.finished(tree, self.oracle, self.hung)
        code_lines = len(syntax.source(tree).splitlines())
        return Result(text, code_lines, len(hangs), len(reports), is_bare, next(iter(hangs), None))

    def best(self) -> Result | None:
        """So far, and not yet confirmed."""
        if not self._search or not self.oracle:
            return None
        return self._result(self._search.best, [], self.oracle.is_bare)

    def confirmed(self, tell: Callable[[str], None]) -> Result | None:
        """A cut may have left the hang to luck, and then an earlier script is the better one."""
        found: list[Result] = []
        history = self._search.history[::-1] if self._search else []
        with self._budget.limit(), contextlib.suppress(KeyboardInterrupt):
            for tree in history[:: max(1, len(history) // _STEPS_BACK)]:
                assert self.oracle
                tell("confirming")
                reports = [self.oracle.report(tree, is_bare=True)]
                is_bare = reports[0] is not None or self.oracle.is_bare
                reports = reports if is_bare else []
                found.append(self._result(tree, reports, is_bare))
                while len(reports) < _CONFIRMATIONS:
                    reports.append(self.oracle.report(tree, is_bare))
                    found[-1] = self._result(tree, reports, is_bare)
                if 2 * found[-1].hangs >= found[-1].runs:
                    break
        return max(found, key=lambda result: result.hangs, default=None)
