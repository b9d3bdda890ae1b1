"""Try each remedy that fits a hang and needs no edit."""

import math
import re
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from hangcheck import libraries
from hangcheck.experiments.trials import Runner, Trial
from hangcheck.model.report import Report
from hangcheck.observe.ownership import is_named
from hangcheck.races import log, settings
from hangcheck.scene.remedies import Remedy

SURE_RUNS = 3
_CHANCE, _MOST_PASSES = 0.05, 300
_STALL = 10.0
_TRACEBACK = "Traceback (most recent call last)"


@dataclass
class Cure:
    change: str
    outcome: Literal["passed", "hung", "failed"]
    name: str
    detail: str
    runs: int
    hides: bool = False
    """The fault is still there."""


def passes_needed(hangs: int, runs: int) -> int:
    """So many in a row would come by luck one time in twenty at most, by Fisher's exact test."""
    luck = (math.comb(runs, hangs) / math.comb(runs + n, hangs) for n in range(_MOST_PASSES))
    return next((n for n, chance in enumerate(luck) if chance <= _CHANCE), _MOST_PASSES)


def fitting(report: Report) -> list[Remedy]:
    if not report.diagnosis or not report.snapshot:
        return []
    processes = report.snapshot.processes
    stacks = [party.frames for process in processes for party in process.threads_and_tasks]
    stacks += [process.fork.frames for process in processes if process.fork]
    modules = {frame.module for stack in stacks for frame in stack}
    loaded = {name for process in processes for name in process.libraries}
    return [
        remedy
        for library in libraries.known().all
        for remedy in library.remedies
        if report.diagnosis.kind in remedy.kinds
        if any(is_named(module, remedy.shown_by) for module in modules)
        or (not remedy.shown_by and library.name in loaded)
    ]


def _why(remedy: Remedy, trial: Trial) -> str:
    output = trial.report.output or ""
    for pattern, meaning in remedy.excuses:
        if found := re.search(pattern, output):
            return found.expand(meaning)[:300]
    if trial.result == "passed":
        errors = re.findall(r"^\w[\w.]*(?:Error|Exception)\b.*", output, re.MULTILINE)
        return f"it ends with status 0, but after an error: {''.join(errors[-1:])[:200]}"
    return "it still ran when the time was up" if trial.result == "slow" else trial.detail


class Attempts:
    def __init__(self, runner: Runner, command: list[str], hung: Report, passes: int) -> None:
        self._runner, self._command, self._hung, self._passes = runner, command, hung, passes

    def _run(self, remedy: Remedy) -> Trial | None:
        """None if the program never imported what it changes. A remedy can bring a new hang."""
        stall = self._runner.options.stall or _STALL + self._hung.seconds
        with tempfile.TemporaryDirectory(prefix="hangcheck-") as folder:
            settings.ask_for(folder, remedy.patches)
            variables = dict(remedy.variables)
            trial = self._runner.run(
                self._command, variables, probe=folder, stall=stall, is_brief=True
            )
            return trial if log.read(folder).patched >= dict(remedy.patches).keys() else None

    def make(self, remedy: Remedy, doing: Callable[[str], None]) -> Cure:
        """A parent may well ignore that its child has failed, so a new traceback is no pass."""
        had_errors = _TRACEBACK in (self._hung.output or "")
        for run in range(1, self._passes + 1):
            doing(f"{remedy.name}: run {run} of {self._passes}")
            if (trial := self._run(remedy)) is None:
                why = "it could not be applied to this release, or with no agent"
                return Cure(remedy.change, "failed", remedy.name, why, run)
            broke = _TRACEBACK in (trial.report.output or "") and not had_errors
            if trial.result != "passed" or broke:
                outcome: Literal["hung", "failed"] = (
                    "hung" if trial.result == "hung" and not broke else "failed"
                )
                return Cure(remedy.change, outcome, remedy.name, _why(remedy, trial), run)
        detail = f"{self._passes} of {self._passes} runs"
        detail += f", but it only hides the fault: {remedy.hides}" if remedy.hides else ""
        return Cure(remedy.change, "passed", remedy.name, detail, self._passes, bool(remedy.hides))
