"""Whether a program has the same hang: the same kind at the same statement, by the same witness."""

import ast
import os
from collections.abc import Iterator
from pathlib import PurePath

from hangcheck.agent._hangcheck_probe import seeds
from hangcheck.diagnose import Verdict
from hangcheck.errors import HangcheckError
from hangcheck.experiments.reduce import facts, syntax, witness
from hangcheck.experiments.workspace import Workspace
from hangcheck.model.diagnosis import Place
from hangcheck.model.report import Report

_STALL, _STEPS = 1.5, 5


def statement_at(tree: ast.Module, file: str, line: int) -> ast.stmt | None:
    """Return the innermost statement of the inlined tree that came from this file and line.

    A frame may give a longer path than the project does, so paths are compared by their ends. The
    longest match wins: `jobs/main.py` is not the project's `main.py`, if it has both.
    """
    origins = {s: vars(s)["origin"] for s in syntax.statements(tree) if "origin" in vars(s)}
    parts = PurePath(file).parts
    endings = {os.path.join(*parts[start:]) for start in range(len(parts))}
    source = max(endings & {path for path, _, _ in origins.values()}, key=len, default=None)
    for statement, (path, first, last) in reversed(origins.items()):
        if path == source and first <= line <= last:
            return statement
    return None


def _number_at(tree: ast.Module, file: str, line: int) -> int:
    statement = statement_at(tree, file, line)
    return syntax.uid(statement) if statement else 0


def _errors(report: Report) -> set[str]:
    """A program that a cut has broken has another hang, though it is on the same line."""
    processes = report.snapshot.processes if report.snapshot else []
    found = {death.cause.partition(":")[0] for process in processes for death in process.deaths}
    return (
        found | {"any"} if "Traceback (most recent call last)" in (report.output or "") else found
    )


def _functions(node: ast.AST, name: str = "<module>") -> Iterator[tuple[int, str]]:
    for child in ast.iter_child_nodes(node):
        yield syntax.uid(child), name
        yield from _functions(child, child.name if isinstance(child, syntax.Definition) else name)


class Oracle:
    def __init__(self, workspace: Workspace, hung: Report, tree: ast.Module) -> None:
        diagnosis, blame = hung.diagnosis, hung.diagnosis and hung.diagnosis.blame
        blamed = blame and statement_at(tree, blame.file, blame.line)
        if not diagnosis or not blamed or not hung.snapshot:
            raise HangcheckError(
                "the hang has no line in your own code, so there is nothing to keep"
            )
        self._workspace, self._hung, self.blamed = workspace, hung, syntax.uid(blamed)
        self.kind, self.is_proven = diagnosis.kind, hung.outcome == "hung"
        self.ends_alone = self.is_proven and Verdict(hung.snapshot).hung
        """True if a plain `hangcheck run` ends the program, with no limit or --end-if-stuck."""
        self.stall = workspace.runner.options.stall if not self.is_proven else None
        self.is_bare, self.trials = False, 0
        made = hung.shaking.pauses if hung.shaking else []
        self._pauses = [
            found for each in made if (found := self._pause(tree, each.place, each.seed))
        ]
        self._witness = witness.of(hung, lambda file, line: _number_at(tree, file, line))
        self._is_witness_settled = False
        self.kept = {self.blamed, *(pause[0] for pause in self._pauses)}
        self.kept |= {part.statement for part in self._witness}

    def _pause(self, tree: ast.Module, at: Place, seed: str) -> tuple[int, int, int, int] | None:
        ((place, visit, length),) = seeds.pauses_of(seed) or []
        steps = (n for n in range(_STEPS) if seeds.place(at.function, at.source, n) == place)
        statement = statement_at(tree, at.file, at.line)
        return (syntax.uid(statement), next(steps, 0), visit, length) if statement else None

    def seed(self, tree: ast.Module, text: str) -> str | None:
        """The same pauses, at those statements as they now read."""
        if not self._pauses:
            return None
        rows, lines, functions = (
            text.split("\n"),
            syntax.lines_of(tree, text),
            dict(_functions(tree)),
        )
        return seeds.spell([
            (seeds.place(functions[number], rows[lines[number] - 1], step), visit, length)
            for number, step, visit, length in self._pauses
        ])  # fmt: skip

    def _limits(self) -> dict[str, object]:
        stall = max(_STALL, self.stall or 0)
        return {
            "stall": stall,
            "timeout": 3 * self._hung.seconds + 2 * stall,
            "end_if_stuck": not self.ends_alone,
            "is_brief": True,
            "redact": False,
        }

    def report(self, tree: ast.Module, is_bare: bool | None = None) -> Report | None:
        """None unless it has the same hang."""
        self.trials, text = self.trials + 1, syntax.source(tree)
        is_bare = self.is_bare if is_bare is None else is_bare
        try:
            report = self._workspace.run(
                {self._workspace.script: text},
                [],
                is_bare,
                shake=self.seed(tree, text),
                **self._limits(),
            ).trial.report
        except HangcheckError:  # It has killed its own watchdog, or removed its folder.
            return None
        found, blame = report.diagnosis, report.diagnosis and report.diagnosis.blame
        if (
            not found
            or not blame
            or found.kind != self.kind
            or (self.is_proven and report.outcome != "hung")
        ):
            return None
        numbers = {line: number for number, line in syntax.lines_of(tree, text).items()}

        def number_at(file: str, line: int) -> int:
            return numbers.get(line, 0) if os.path.normpath(file) == self._workspace.script else 0

        if number_at(blame.file, blame.line) != self.blamed:
            return None
        if not _errors(report) <= _errors(self._hung):
            return None
        shown = witness.of(report, number_at)
        if not self._is_witness_settled:
            # The first trial has no cut. What it lacks varies by run, or is not in a brief report.
            self._witness, self._is_witness_settled = self._witness & shown, True
        return report if self._witness <= shown else None

    def facts(self, tree: ast.Module) -> facts.Facts | None:
        self.trials += 1
        limits = self._limits() | {"end_if_stuck": True, "shake": None}
        try:
            marked = {self._workspace.script: facts.marked(tree)}
            ran = self._workspace.run(marked, [], self.is_bare, **limits)
        except HangcheckError:
            return None
        return facts.read(ran.notes, ran.folder)
