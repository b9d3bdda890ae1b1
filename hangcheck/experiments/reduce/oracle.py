"""Run a cut program, and decide whether it still has the same hang.

The same hang is of the same kind, is blamed on the same statement, has the same witness, and comes
with no new exception.
"""

import ast
import os

from hangcheck.diagnose import Verdict
from hangcheck.errors import HangcheckError
from hangcheck.experiments.reduce import facts, pauses, syntax
from hangcheck.experiments.reduce.inline import statement_at
from hangcheck.experiments.reduce.witness import witness_of
from hangcheck.experiments.workspace import Workspace
from hangcheck.model.report import Report

_SHORTEST_STALL = 1.5
_TRACEBACK = "Traceback (most recent call last)"


def _signs_of_errors(report: Report) -> set[str]:
    """Return the causes of the deaths of a run's workers, and a mark if it printed a traceback."""
    processes = report.snapshot.processes if report.snapshot else []
    signs = {death.cause.partition(":")[0] for process in processes for death in process.deaths}
    if _TRACEBACK in (report.output or ""):
        signs.add(_TRACEBACK)
    return signs


class Oracle:
    """The judge of each cut. `hung` is the first run's report, and `tree` the uncut script."""

    def __init__(self, workspace: Workspace, hung: Report, tree: ast.Module) -> None:
        def number_at(file: str, line: int) -> int:
            statement = statement_at(tree, file, line)
            return syntax.number_of(statement) if statement else 0

        blame = hung.diagnosis.blame if hung.diagnosis else None
        self.blamed = number_at(blame.file, blame.line) if blame else 0
        if not hung.diagnosis or not hung.snapshot or not self.blamed:
            raise HangcheckError(
                "the hang has no line in your own code, so there is nothing to keep"
            )
        self._workspace = workspace
        self._hung = hung
        self.kind = hung.diagnosis.kind
        self._is_proven = hung.outcome == "hung"
        self.is_ended_by_default = self._is_proven and Verdict(hung.snapshot).hung
        """True if a plain `hangcheck run` ends the program, with no limit or --end-if-stuck."""
        self.stall = None if self._is_proven else workspace.runner.options.stall
        self.stands_alone = False
        """True once the script has hung with no other file beside it. Later trials get none."""
        self.trials = 0
        self._pauses = pauses.pauses_in(hung, tree)
        self._witness = witness_of(hung, number_at)
        self._is_witness_settled = False
        self.kept = {self.blamed, *(part.statement for part in self._witness)}
        """The numbers of the statements that no edit may remove or change."""
        self.kept.update(pause.statement for pause in self._pauses)

    def seed_for(self, tree: ast.Module, source: str) -> str | None:
        return pauses.spell_seed(self._pauses, tree, source) if self._pauses else None

    def _trial_options(self) -> dict[str, object]:
        stall = max(_SHORTEST_STALL, self.stall or 0)
        return {
            "stall": stall,
            # A cut can make an endless loop, and trials that run side by side slow each other.
            "timeout": 3 * self._hung.seconds + 2 * stall,
            "end_if_stuck": not self.is_ended_by_default,
            "is_brief": True,
            "redact": False,
        }

    def reproduce(self, tree: ast.Module, alone: bool = False) -> Report | None:
        """Run a tree, and return the report if it has the same hang.

        With `alone`, the script gets none of the project's other files.
        """
        self.trials += 1
        source = syntax.to_source(tree)
        options = self._trial_options() | {"shake": self.seed_for(tree, source)}
        replaced = {self._workspace.script: source}
        try:
            run = self._workspace.run(replaced, [], alone or self.stands_alone, **options)
        except HangcheckError:  # The program has killed its own watchdog, or removed its folder.
            return None
        return run.trial.report if self._is_same_hang(run.trial.report, tree, source) else None

    def _is_same_hang(self, report: Report, tree: ast.Module, source: str) -> bool:
        diagnosis = report.diagnosis
        if not diagnosis or not diagnosis.blame or diagnosis.kind != self.kind:
            return False
        if self._is_proven and report.outcome != "hung":
            return False
        # A program that a cut has broken may well hang on the same line, but for another reason.
        if not _signs_of_errors(report) <= _signs_of_errors(self._hung):
            return False
        numbers = {line: number for number, line in syntax.statement_lines(tree, source).items()}

        def number_at(file: str, line: int) -> int:
            return numbers.get(line, 0) if os.path.normpath(file) == self._workspace.script else 0

        if number_at(diagnosis.blame.file, diagnosis.blame.line) != self.blamed:
            return False
        witness = witness_of(report, number_at)
        if not self._is_witness_settled:
            # The first trial has no cut. What it lacks varies by run, or is not in a brief report.
            self._witness &= witness
            self._is_witness_settled = True
        return self._witness <= witness

    def record_facts(self, tree: ast.Module) -> facts.RunFacts:
        """Run a tree to learn what runs in it. The seed is left out, as it fits no changed line."""
        self.trials += 1
        options = self._trial_options() | {"end_if_stuck": True, "shake": None}
        replaced = {self._workspace.script: facts.recording_source(tree)}
        try:
            run = self._workspace.run(replaced, [], self.stands_alone, **options)
        except HangcheckError:
            return facts.RunFacts()
        return facts.read_notes(run.notes, run.folder)
