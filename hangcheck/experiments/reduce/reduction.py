"""The steps from a program that hangs to a small script that is confirmed to hang.

Ctrl-C or the budget can end a step at any moment. So all that has been found is kept on the
`Reduction`, from which the command takes the best script so far.
"""

import ast
import contextlib
import errno
import os
from collections.abc import Callable
from dataclasses import dataclass, field

from hangcheck.errors import HangcheckError
from hangcheck.experiments.reduce import inline, modules, proposals, script, syntax
from hangcheck.experiments.reduce.budget import TimeBudget
from hangcheck.experiments.reduce.oracle import Oracle
from hangcheck.experiments.reduce.search import CutSearch
from hangcheck.experiments.trials import Runner
from hangcheck.experiments.workspace import Workspace
from hangcheck.model.report import Report

_TRIES_FOR_FIRST_HANG = 3
_DEFAULT_FIRST_STALL = 10.0
_CONFIRMING_RUNS = 5
_STEPS_BACK = 3
"""If the best script seldom hangs, about this many of the earlier ones are tried."""
_START_UP_SECONDS = 1.0
"""A trial takes about this much longer than its report says."""
_MOST_SHARE_FOR_CONFIRMING = 0.25


class NoHang(Exception):
    """The program did not hang as expected. The message says what happened instead."""


@dataclass
class ReducedScript:
    text: str
    code_lines: int
    """The number of lines in `text` below its header."""
    stands_alone: bool
    """True if the script hangs with none of the project's other files beside it."""
    runs: int = 0
    """The number of runs that were made to confirm it."""
    reports: list[Report] = field(default_factory=list)
    """The reports of those runs that had the hang."""

    @property
    def hangs(self) -> int:
        return len(self.reports)

    def add_run(self, report: Report | None) -> None:
        self.runs += 1
        if report:
            self.reports.append(report)


class Reduction:
    def __init__(
        self, workspace: Workspace, arguments: list[str], jobs: int, budget: TimeBudget
    ) -> None:
        self._workspace = workspace
        self._arguments = arguments
        self._jobs = jobs
        self._budget = budget
        self.hung: Report | None = None
        """The report of the program as it is."""
        self.oracle: Oracle | None = None
        self._search: CutSearch | None = None
        """The search, once the program has hung as one script."""
        self.ran_out_of_time = False

    def _run_until_it_hangs(self) -> Report:
        runner = self._workspace.runner
        runner.options = runner.options._replace(stall=runner.options.stall or _DEFAULT_FIRST_STALL)
        for _ in range(_TRIES_FOR_FIRST_HANG):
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
            f"the program passed {_TRIES_FOR_FIRST_HANG} times. For a rare hang, find a seed with "
            "`repeat --shake`, and give it with --shake"
        )

    def cut(self, show_status: Callable[[str], None]) -> None:
        """Run the program, put it into one script, and make that as small as the time allows."""
        show_status("running the program as it is")
        with self._budget.limit():
            self.hung = self._run_until_it_hangs()
        if not (hung := self.hung):
            raise NoHang("the budget ran out before the program hung")
        if not hung.project or modules.MAIN not in hung.project.modules:
            raise HangcheckError("the program's modules could not be read; see `hangcheck doctor`")
        tree = inline.as_one_script(hung.project.modules, hung.project.code, self._arguments)
        self.oracle = Oracle(self._workspace, hung, tree)
        search = CutSearch(self.oracle, tree, self._jobs, show_status)
        seconds_to_confirm = min(
            _CONFIRMING_RUNS * (hung.seconds + _START_UP_SECONDS),
            _MOST_SHARE_FOR_CONFIRMING * self._budget.seconds,
        )
        try:
            with self._budget.limit():
                if not search.hangs_as_one_script():
                    raise NoHang(
                        "with its modules put into one script the program has another outcome; it "
                        "may import them by computed names, or start other scripts"
                    )
                self._search = search
            if not self._search:
                raise NoHang("the budget ran out before the program hung as one script")
            with self._budget.limit(reserve=seconds_to_confirm):
                search.run(proposals.empty_bystanders(tree, hung))
            self.ran_out_of_time = self._budget.ran_out
        finally:
            self._workspace.runner.stop()
            search.close()
            # A runner that has been stopped starts no trial, and the confirming runs are to come.
            self._workspace.runner = Runner(self._workspace.runner.options)

    def _as_script(self, tree: ast.Module) -> ReducedScript:
        assert self.oracle and self.hung
        text = script.scenario_text(tree, self.oracle, self.hung)
        code_lines = len(syntax.to_source(tree).splitlines())
        return ReducedScript(text, code_lines, self.oracle.stands_alone)

    def best_so_far(self) -> ReducedScript | None:
        """Return the smallest script that has hung, with no run to confirm it."""
        return self._as_script(self._search.best) if self._search else None

    def confirm(self, show_status: Callable[[str], None]) -> ReducedScript | None:
        """Run the best script several times, and return it if it hangs in at least half the runs.

        A cut may have left the hang to luck. Earlier scripts are then tried, and the one that hung
        most often is returned.
        """
        if not self._search or not self.oracle:
            return None
        tried: list[ReducedScript] = []
        latest_first = self._search.history[::-1]
        with self._budget.limit(), contextlib.suppress(KeyboardInterrupt):
            for tree in latest_first[:: max(1, len(latest_first) // _STEPS_BACK)]:
                show_status("confirming")
                reduced = self._as_script(tree)
                report = self.oracle.reproduce(tree, alone=True)
                reduced.stands_alone |= report is not None
                if reduced.stands_alone:  # Otherwise that run only showed that files are needed.
                    reduced.add_run(report)
                tried.append(reduced)
                while reduced.runs < _CONFIRMING_RUNS:
                    reduced.add_run(self.oracle.reproduce(tree, alone=reduced.stands_alone))
                if 2 * reduced.hangs >= reduced.runs:
                    break
        return max(tried, key=lambda reduced: reduced.hangs, default=None)
