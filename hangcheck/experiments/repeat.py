"""Count and group the results of one command that is run many times."""

import math
import os
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from hangcheck.errors import HangcheckError
from hangcheck.experiments.trials import Trial
from hangcheck.model.races import Risk
from hangcheck.model.report import Report

_Z_95 = 1.959964
"""95% of a normal distribution lies within this many standard deviations of its mean."""
_MOST_CRASH_ROWS = 10


def wilson_interval(hangs: int, runs: int) -> tuple[float, float]:
    """Return the 95% Wilson score interval of a rate, which has a width even at 0% or 100%."""
    if not runs:
        return 0.0, 1.0
    centre = hangs + _Z_95**2 / 2
    spread = _Z_95 * math.sqrt(hangs * (runs - hangs) / runs + _Z_95**2 / 4)
    scale = runs + _Z_95**2
    low = round((centre - spread) / scale, 6)
    high = round((centre + spread) / scale, 6)
    return max(0.0, low), min(1.0, high)


def describe_rate(hangs: int, runs: int) -> str:
    """Return a phrase such as `3 of 5 runs hung: 60% (95% interval 23% to 88%)`."""
    low, high = wilson_interval(hangs, runs)
    share = hangs / max(runs, 1)
    return f"{hangs} of {runs} runs hung: {share:.0%} (95% interval {low:.0%} to {high:.0%})"


def core_counts(words: list[str]) -> list[int]:
    """Return the numbers of cores that the `--cpus` flags ask for."""
    if not words:
        return []
    if not hasattr(os, "sched_getaffinity"):
        raise HangcheckError("--cpus needs Linux")
    most = len(os.sched_getaffinity(0))
    counts = [part.strip() for word in words for part in word.split(",")]
    for count in counts:
        if not count.isdecimal() or not 1 <= int(count) <= most:
            raise HangcheckError(
                f"--cpus {count!r}: give core counts from 1 to {most}, as in 1,{most}"
            )
    return list(dict.fromkeys(map(int, counts)))


def cores_for(run: int, count: int) -> set[int] | None:
    """Choose `count` cores, and other ones for each run, so that parallel runs seldom share."""
    if not count:
        return None
    cores = sorted(os.sched_getaffinity(os.getpid()))
    return {cores[(run * count + step) % len(cores)] for step in range(count)}


@dataclass
class HangGroup:
    """The hangs of one kind at one line. One report stands for them all."""

    report: Report
    count: int = 0
    folder: str = ""
    """The folder in which the report was saved."""
    needs_luck: bool = False
    """True if no seed was found that brings the hang back each time."""

    @property
    def kind(self) -> str:
        return Trial(self.report).kind


@dataclass
class Tally:
    """The results of the runs so far."""

    results: Counter[str] = field(default_factory=Counter)
    groups: dict[tuple[str, str], HangGroup] = field(default_factory=dict)
    """The hangs, by their kind and their blamed line."""
    crashes: Counter[str] = field(default_factory=Counter)
    results_by_cores: dict[int, Counter[str]] = field(default_factory=dict)
    seeds: list[str] = field(default_factory=list)
    """The seeds under which a run has hung."""
    risks: list[Risk] = field(default_factory=list)

    @property
    def runs(self) -> int:
        return self.results.total()

    def add(self, trial: Trial, cores: int) -> None:
        """Count a run that was given this many cores, or 0 if it was given them all."""
        self.results[trial.result] += 1
        if cores:
            self.results_by_cores.setdefault(cores, Counter())[trial.result] += 1
        if trial.result == "crashed":
            self.crashes[trial.detail] += 1
        elif trial.report.diagnosis:
            self.groups.setdefault(trial.kind_and_line, HangGroup(trial.report)).count += 1
        if trial.result == "hung" and trial.report.shaking:
            self.seeds.append(trial.report.shaking.seed)
        self.risks = self.risks or trial.report.risks

    def replace_seed(self, group: HangGroup, report: Report | None) -> None:
        """Let a report with a dependable seed stand for the group. None says that there is none."""
        group.needs_luck = report is None
        if report is None:
            return
        if group.report.shaking and report.shaking:
            self.seeds[self.seeds.index(group.report.shaking.seed)] = report.shaking.seed
        group.report = report

    def rows(self) -> list[list[str]]:
        """Return the rows of the table: how many runs, their result, where, and the report."""
        groups = sorted(self.groups.items(), key=lambda item: -item[1].count)
        rows = [[str(group.count), kind, line, group.folder] for (kind, line), group in groups]
        for detail, count in self.crashes.most_common(_MOST_CRASH_ROWS):
            rows.append([str(count), "crashed", detail, ""])
        if self.results["passed"]:
            rows.append([str(self.results["passed"]), "passed", "", ""])
        return rows

    def lines(self) -> list[str]:
        """Return the sentences that go below the table."""
        lines = [describe_rate(self.results["hung"], self.runs)]
        for count, results in sorted(self.results_by_cores.items()):
            cores = "1 core" if count == 1 else f"{count} cores"
            lines.append(f"On {cores}, {describe_rate(results['hung'], results.total())}")
        for group in self.groups.values():
            if (shaking := group.report.shaking) and shaking.seed in self.seeds:
                when = f"when {shaking.words}" if shaking.pauses else "with no pause"
                doubt = ", but not every time" if group.needs_luck else ""
                lines.append(f"Seed {shaking.seed} hangs {when}{doubt}.")
        return lines

    def data(self) -> dict[str, Any]:
        """Return the fields for `--json`."""
        hangs = self.results["hung"]
        return {
            "runs": self.runs,
            "hangs": hangs,
            "crashes": self.results["crashed"],
            "slow": self.results["slow"],
            "passed": self.results["passed"],
            "rate": hangs / max(self.runs, 1),
            "interval": wilson_interval(hangs, self.runs),
            "groups": [
                {
                    "count": group.count,
                    "kind": kind,
                    "line": line,
                    "fingerprint": group.report.diagnosis and group.report.diagnosis.fingerprint,
                    "report": group.folder,
                    "diagnosis": group.report.diagnosis,
                    "shaking": group.report.shaking,
                }
                for (kind, line), group in self.groups.items()
            ],
            "seeds": list(dict.fromkeys(self.seeds)),
            "risks": self.risks,
            "cpus": [
                {"cpus": count, "runs": results.total(), "hangs": results["hung"]}
                for count, results in sorted(self.results_by_cores.items())
            ],
        }
