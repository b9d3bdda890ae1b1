"""The test that every sort of cure must pass: what counts as a pass, and how many are needed."""

import math
import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

from hangcheck.experiments.trials import Runner, Trial
from hangcheck.model.report import Report
from hangcheck.watching.launch import active_python

SURE_RUNS = 3
"""A program that hangs in each of its first so many runs is not run again as it is."""
_MOST_CHANCE_OF_LUCK = 0.05
_MOST_PASSES = 300
_DEFAULT_STALL = 10.0
# The lines of a traceback's frames are indented. In an exception group all have a margin.
_EXCEPTION_LINE = re.compile(
    r"Traceback \(most recent call last\):\n(?:.*\n)*?(?: +\| )?([A-Za-z_][\w.<>]*(?::.*)?)$",
    re.MULTILINE,
)

Outcome = Literal["passed", "hung", "failed"]


@dataclass
class Cure:
    """One cure that was tried, and how its runs ended. `--json` gives these fields."""

    change: str
    """The change as the user would make it."""
    outcome: Outcome
    name: str
    detail: str
    runs: int
    hides: bool = False
    """True if the program passes though the fault is still there."""
    patch: str = ""
    """For an edit that has passed, this is a diff that `git apply` takes."""


class CureFailure(NamedTuple):
    outcome: Outcome
    why: str


def passes_needed(hangs: int, runs: int) -> int:
    """Return how many passes in a row would come by luck at most one time in twenty.

    This is Fisher's exact test. If a cure changed nothing, its passes could as well have been any
    of the runs, and `luck` is the chance that all the hangs still fall among the earlier ones.
    """
    for passes in range(_MOST_PASSES):
        luck = math.comb(runs, hangs) / math.comb(runs + passes, hangs)
        if luck <= _MOST_CHANCE_OF_LUCK:
            return passes
    return _MOST_PASSES


def errors_in(report: Report) -> dict[str, str]:
    """Return the last line of each traceback in the output, by the exception's type."""
    lines = _EXCEPTION_LINE.findall(report.output or "")
    return {line.partition(":")[0].strip(): line for line in lines}


def failure_of(trial: Trial, hung: Report) -> CureFailure | None:
    """Say why a trial is no pass. A parent may ignore a child's error, so a new traceback fails."""
    old_errors = errors_in(hung)
    new_errors = [line for name, line in errors_in(trial.report).items() if name not in old_errors]
    if trial.result == "passed" and not new_errors:
        return None
    if trial.result == "passed":
        why = f"the program ends with status 0, but after an error: {new_errors[-1][:200]}"
        return CureFailure("failed", why)
    if trial.result == "slow":
        return CureFailure("failed", "the program still ran when the time was up")
    if trial.result == "hung" and not new_errors:
        return CureFailure("hung", trial.detail)
    return CureFailure("failed", trial.detail)


@dataclass
class Attempts:
    """A hung command, and the terms on which each cure for it is tried."""

    runner: Runner
    command: list[str]
    hung: Report
    passes: int
    """The number of runs in a row that a cure must pass."""
    show_status: Callable[[str], None]

    @property
    def stall(self) -> float:
        """The limit of a trial. There always is one, since a cure can bring a new hang."""
        return self.runner.options.stall or _DEFAULT_STALL + self.hung.seconds

    @property
    def python(self) -> str:
        """The program's interpreter. Masking has put `~` for the home folder in its path."""
        snapshot = self.hung.snapshot
        path = os.path.expanduser(snapshot.system.executable) if snapshot else ""
        return path if os.path.isfile(path) else active_python()

    def try_cure(self, name: str, change: str, run_once: Callable[[], CureFailure | None]) -> Cure:
        """Run a cure until it fails, or has passed often enough."""
        for run in range(1, self.passes + 1):
            self.show_status(f"{name}: run {run} of {self.passes}")
            if failure := run_once():
                return Cure(change, failure.outcome, name, failure.why, run)
        return Cure(change, "passed", name, f"{self.passes} of {self.passes} runs", self.passes)
