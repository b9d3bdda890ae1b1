"""What every sort of cure shares: how often it must pass, and what counts as a pass."""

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
_CHANCE, _MOST_PASSES = 0.05, 300
_STALL = 10.0
# The lines of a traceback's frames are indented. In an exception group all have a margin.
_RAISED = re.compile(
    r"Traceback \(most recent call last\):\n(?:.*\n)*?(?: +\| )?([A-Za-z_][\w.<>]*(?::.*)?)$",
    re.MULTILINE,
)

Outcome = Literal["passed", "hung", "failed"]


@dataclass
class Cure:
    change: str
    outcome: Outcome
    name: str
    detail: str
    runs: int
    hides: bool = False
    """The fault is still there."""
    patch: str = ""
    """For an edit that passed: a diff that `git apply` takes."""


class Failure(NamedTuple):
    outcome: Outcome
    why: str


def passes_needed(hangs: int, runs: int) -> int:
    """So many in a row would come by luck one time in twenty at most, by Fisher's exact test."""
    luck = (math.comb(runs, hangs) / math.comb(runs + n, hangs) for n in range(_MOST_PASSES))
    return next((n for n, chance in enumerate(luck) if chance <= _CHANCE), _MOST_PASSES)


def errors_in(report: Report) -> dict[str, str]:
    """Return the last line of each traceback in the output, by the exception's type."""
    return {line.partition(":")[0].strip(): line for line in _RAISED.findall(report.output or "")}


def failure_of(trial: Trial, hung: Report) -> Failure | None:
    """Say why a trial is no pass. A parent may ignore a child's error, so a new traceback fails."""
    known = errors_in(hung)
    new = [line[:200] for name, line in errors_in(trial.report).items() if name not in known]
    if trial.result == "passed":
        why = "it ends with status 0, but after an error"
        return Failure("failed", f"{why}: {new[-1]}") if new else None
    if trial.result == "slow":
        return Failure("failed", "it still ran when the time was up")
    return Failure("hung" if trial.result == "hung" and not new else "failed", trial.detail)


@dataclass
class Attempts:
    """A hung command, and the terms on which each cure for it is tried."""

    runner: Runner
    command: list[str]
    hung: Report
    passes: int
    doing: Callable[[str], None]

    @property
    def stall(self) -> float:
        """The limit of a trial. There always is one, since a cure can bring a new hang."""
        return self.runner.options.stall or _STALL + self.hung.seconds

    @property
    def python(self) -> str:
        """The program's interpreter. Masking has put `~` for the home folder in its path."""
        path = os.path.expanduser(
            self.hung.snapshot.system.executable if self.hung.snapshot else ""
        )
        return path if os.path.isfile(path) else active_python()

    def make(self, name: str, change: str, run_once: Callable[[], Failure | None]) -> Cure:
        """Run a cure until it fails, or has passed often enough."""
        for run in range(1, self.passes + 1):
            self.doing(f"{name}: run {run} of {self.passes}")
            if failure := run_once():
                return Cure(change, failure.outcome, name, failure.why, run)
        return Cure(change, "passed", name, f"{self.passes} of {self.passes} runs", self.passes)
