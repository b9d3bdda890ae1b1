"""Run a cut program, and decide whether it still has the same hang.

The same hang is of the same kind, is blamed on the same statement, has the same witness, and comes
with no new exception.
"""

import ast
import os
import re
from typing import Any, NamedTuple

from hangcheck.diagnose import Verdict
from hangcheck.errors import HangcheckError
from hangcheck.experiments.reduce import facts, pauses, syntax
from hangcheck.experiments.reduce.inline import statement_at
from hangcheck.experiments.reduce.witness import witness_of
from hangcheck.experiments.trials import TrialAbandoned
from hangcheck.experiments.workspace import Workspace
from hangcheck.model.report import Report
from hangcheck.render.markdown import MOST_OUTPUT

_SHORTEST_STALL = 1.5
_TRACEBACK_START = "Traceback (most recent call last):"
_TRACEBACK = re.escape(_TRACEBACK_START) + r"\r?\n(?: .*\n)+"
"""This matches a traceback up to its last line, which names the exception."""
_PACKAGES = r"(?:[\w<>]+\.)*+"
"""A class loses this part of its name when its module is put into the script."""
_FRAME_LINE = re.compile(r'File "(.+)", line (\d+)')


class Judgement(NamedTuple):
    report: Report | None
    """The trial's report if it had the same hang, and otherwise None."""
    crashed_at: int = 0
    """The number of the statement at which the program raised an exception, if it did."""


def _causes_of_deaths(report: Report) -> set[str]:
    processes = report.snapshot.processes if report.snapshot else []
    return {death.cause.partition(":")[0] for process in processes for death in process.deaths}


def _new_traceback_pattern(hung: Report) -> str:
    """Return a pattern for a whole traceback of any exception that the first run did not print.

    Another thread's output may break into a traceback, so that its last line is not where it should
    be. If the first run printed one, every word that it printed is thus taken for a known name.
    """
    output = hung.output or ""
    text = " ".join([output, *_causes_of_deaths(hung)]) if _TRACEBACK_START in output else ""
    known = "|".join(sorted(set(re.findall(r"\w+", text)))) or "(?!)"
    return rf"{_TRACEBACK}{_PACKAGES}(?!(?:{known})\b)\w.*\n"


def _statement_numbers(tree: ast.Module, source: str) -> dict[int, int]:
    """Return the number of the statement that starts on each line."""
    return {line: number for number, line in syntax.statement_lines(tree, source).items()}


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
        # A report has only the end of a long output, which may hide a traceback of the first run.
        is_output_whole = len(hung.output or "") < MOST_OUTPUT
        self._new_traceback = _new_traceback_pattern(hung)
        self._ends_trial = re.compile(self._new_traceback.encode()) if is_output_whole else None
        self._pauses = pauses.pauses_in(hung, tree)
        self._witness = witness_of(hung, number_at)
        self._is_witness_settled = False
        self.kept = {self.blamed, *(part.statement for part in self._witness)}
        """The numbers of the statements that no edit may remove or change."""
        self.kept.update(pause.statement for pause in self._pauses)

    def seed_for(self, tree: ast.Module, source: str) -> str | None:
        return pauses.spell_seed(self._pauses, tree, source) if self._pauses else None

    def _trial_options(self) -> dict[str, Any]:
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
        """Run a tree, and return the report if it has the same hang."""
        return self.judge(tree, alone).report

    def judge(self, tree: ast.Module, alone: bool = False) -> Judgement:
        """Run a tree. With `alone`, the script gets none of the project's other files.

        A new exception rules the same hang out, so the trial is ended as soon as it prints one.
        """
        self.trials += 1
        source = syntax.to_source(tree)
        options = self._trial_options() | {"shake": self.seed_for(tree, source)}
        try:
            report = self._workspace.run(
                {self._workspace.script: source},
                [],
                alone or self.stands_alone,
                abandon_on=self._ends_trial,
                **options,
            ).trial.report
        except TrialAbandoned as abandoned:
            return Judgement(None, self._crashed_statement(abandoned.output, tree, source))
        except HangcheckError:  # The program has killed its own watchdog, or removed its folder.
            return Judgement(None)
        if self._is_same_hang(report, tree, source):
            return Judgement(report)
        return Judgement(None, self._crashed_statement(report.output or "", tree, source))

    def _crashed_statement(self, output: str, tree: ast.Module, source: str) -> int:
        """Return the number of the script's innermost statement in a new traceback, or 0."""
        crash = re.search(self._new_traceback, output)
        frames = _FRAME_LINE.findall(crash[0]) if crash else []
        lines = [int(line) for file, line in frames if file.endswith(self._workspace.script)]
        return _statement_numbers(tree, source).get(lines[-1], 0) if lines else 0

    def _is_same_hang(self, report: Report, tree: ast.Module, source: str) -> bool:
        diagnosis = report.diagnosis
        if not diagnosis or not diagnosis.blame or diagnosis.kind != self.kind:
            return False
        if self._is_proven and report.outcome != "hung":
            return False
        # A program that a cut has broken may well hang on the same line, but for another reason.
        if not _causes_of_deaths(report) <= _causes_of_deaths(self._hung):
            return False
        if re.search(self._new_traceback, report.output or ""):
            return False
        numbers = _statement_numbers(tree, source)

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
        options = self._trial_options()
        options.update(end_if_stuck=True, shake=None)
        replaced = {self._workspace.script: facts.recording_source(tree)}
        try:
            run = self._workspace.run(replaced, [], self.stands_alone, **options)
        except HangcheckError:
            return facts.RunFacts()
        recorded = facts.read_notes(tree, run.notes, run.folder)
        if self.blamed in recorded.never_ran:
            recorded.never_ran.clear()  # A rare hang needs code that this run did not reach.
        return recorded
