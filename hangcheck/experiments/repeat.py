"""Run one command many times, and count and group its hangs."""

import math
import os
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from hangcheck.errors import HangcheckError
from hangcheck.experiments.trials import Trial
from hangcheck.model.races import Risk
from hangcheck.model.report import Report

_Z = 1.959964


def wilson(hits: int, runs: int) -> tuple[float, float]:
    """The 95% Wilson score interval, which stays honest at a rate of 0 or 1."""
    if not runs:
        return 0.0, 1.0
    centre, total = hits + _Z**2 / 2, runs + _Z**2
    spread = _Z * math.sqrt(hits * (runs - hits) / runs + _Z**2 / 4)
    return max(0.0, round((centre - spread) / total, 6)), min(
        1.0, round((centre + spread) / total, 6)
    )


def rate(hangs: int, runs: int) -> str:
    low, high = wilson(hangs, runs)
    return (
        f"{hangs} of {runs} runs hung: {hangs / max(runs, 1):.0%} (95% interval {low:.0%} to "
        f"{high:.0%})"
    )


def core_counts(words: list[str]) -> list[int]:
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
    """Different cores from run to run, so that runs side by side crowd each other less."""
    if not count:
        return None
    cores = sorted(os.sched_getaffinity(os.getpid()))
    return {cores[(run * count + step) % len(cores)] for step in range(count)}


@dataclass
class Group:
    """Hangs with one cause at one line. The first one's report stands for them."""

    report: Report
    count: int = 0
    folder: str = ""
    is_lucky: bool = False
    """No seed was found that brings it back each time."""

    @property
    def kind(self) -> str:
        return Trial(self.report).kind


@dataclass
class Tally:
    results: Counter[str] = field(default_factory=Counter)
    groups: dict[tuple[str, str], Group] = field(default_factory=dict)
    crashes: Counter[str] = field(default_factory=Counter)
    by_cores: dict[int, Counter[str]] = field(default_factory=dict)
    seeds: list[str] = field(default_factory=list)
    risks: list[Risk] = field(default_factory=list)

    def shrunk(self, group: Group, report: Report | None) -> None:
        """Let this report, with its dependable seed, stand for the group."""
        if report and group.report.shaking and report.shaking:
            self.seeds[self.seeds.index(group.report.shaking.seed)] = report.shaking.seed
        group.report, group.is_lucky = report or group.report, report is None

    @property
    def runs(self) -> int:
        return self.results.total()

    def add(self, trial: Trial, cores: int) -> None:
        self.results[trial.result] += 1
        if cores:
            self.by_cores.setdefault(cores, Counter())[trial.result] += 1
        if trial.result == "crashed":
            self.crashes[trial.detail] += 1
        elif trial.report.diagnosis:
            self.groups.setdefault(trial.identity, Group(trial.report)).count += 1
        if trial.result == "hung" and trial.report.shaking:
            self.seeds.append(trial.report.shaking.seed)
        self.risks = self.risks or trial.report.risks

    def rows(self) -> list[list[str]]:
        rows = [[str(g.count), kind, line, g.folder] for (kind, line), g in self.groups.items()]
        rows.sort(key=lambda row: -int(row[0]))
        rows += [
            [str(count), "crashed", detail, ""] for detail, count in self.crashes.most_common(10)
        ]
        return rows + [[str(self.results["passed"]), "passed", "", ""]] * bool(
            self.results["passed"]
        )

    def lines(self) -> list[str]:
        by_cores = [
            f"On {n} core{'s' * (n > 1)}, {rate(c['hung'], c.total())}"
            for n, c in sorted(self.by_cores.items())
        ]
        seeds = [
            f"Seed {each.seed} hangs {f'when {each.words}' if each.pauses else 'with no pause'}"
            + (", but not every time." if group.is_lucky else ".")
            for group in self.groups.values()
            if (each := group.report.shaking) and each.seed in self.seeds
        ]
        return [rate(self.results["hung"], self.runs), *by_cores, *seeds]

    def data(self) -> dict[str, Any]:
        hangs = self.results["hung"]
        return {
            "runs": self.runs,
            "hangs": hangs,
            "crashes": self.results["crashed"],
            "slow": self.results["slow"],
            "passed": self.results["passed"],
            "rate": hangs / max(self.runs, 1),
            "interval": wilson(hangs, self.runs),
            "groups": [
                {
                    "count": g.count,
                    "kind": kind,
                    "line": line,
                    "fingerprint": g.report.diagnosis and g.report.diagnosis.fingerprint,
                    "report": g.folder,
                    "diagnosis": g.report.diagnosis,
                    "shaking": g.report.shaking,
                }
                for (kind, line), g in self.groups.items()
            ],
            "seeds": list(dict.fromkeys(self.seeds)),
            "risks": self.risks,
            "cpus": [
                {"cpus": n, "runs": c.total(), "hangs": c["hung"]}
                for n, c in sorted(self.by_cores.items())
            ],
        }
