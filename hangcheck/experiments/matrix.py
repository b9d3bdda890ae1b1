"""Run one script across package versions, Python versions and settings."""

import itertools
import re
from dataclasses import dataclass, field
from typing import Literal

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from hangcheck.errors import HangcheckError
from hangcheck.experiments import index
from hangcheck.experiments.environments import COMPANIONS, environment
from hangcheck.experiments.scenarios import Script
from hangcheck.experiments.trials import Runner, Trial
from hangcheck.experiments.uv import InstallError
from hangcheck.render import findings


@dataclass
class Cell:
    """A cell is one combination of versions and settings, with the result of its runs."""

    requirements: list[str]
    python: str | None = None
    env: dict[str, str] = field(default_factory=dict)
    result: Literal["passed", "hung", "slow", "crashed", "not-installed", "not-run"] = "not-run"
    kind: str = ""
    detail: str = ""
    runs: int = 0
    hangs: int = 0
    installed: dict[str, str] = field(default_factory=dict)
    hang: str = ""
    """The key that tells this cell's hang from others, as `findings.key` makes it."""

    @property
    def outcome(self) -> str:
        words = {"not-installed": "couldn't install", "slow": "timed out", "not-run": "not run"}
        count = f" in {self.hangs} of {self.runs} runs" if self.hangs and self.runs > 1 else ""
        return (
            words.get(self.result, self.result)
            + count
            + (f": {self.detail}" if self.detail else "")
        )


def requirement(text: str) -> Requirement:
    try:
        return Requirement(text)
    except InvalidRequirement:
        raise HangcheckError(f"{text!r} is not a requirement such as jax==0.4.34") from None


def known_releases(package: str) -> list[index.Release]:
    if not (releases := index.releases(package)):
        raise HangcheckError(f"the package index has no package {package!r}")
    return releases


def _package_axes(specs: list[str]) -> list[list[str]]:
    """Versions of one package are alternatives; `jax==0.4.30,0.4.34` names two."""
    axes: dict[str, list[str]] = {}
    for spec in specs:
        short = re.fullmatch(r"([^=<>!~]+==)([^=<>!~]+)", spec)
        for text in [short[1] + v.strip() for v in short[2].split(",")] if short else [spec]:
            axes.setdefault(canonicalize_name(requirement(text).name), []).append(text)
    return list(axes.values())


def _setting_axes(settings: list[str]) -> dict[str, list[str]]:
    axes: dict[str, list[str]] = {}
    for setting in settings:
        name, equals, values = setting.partition("=")
        if not equals or not name.isidentifier():
            raise HangcheckError(f"--env {setting!r}: write NAME=A,B")
        axes.setdefault(name, []).extend(values.split(","))
    return axes


def cells(specs: list[str], pythons: list[str], settings: list[str]) -> list[Cell]:
    variables = _setting_axes(settings)
    versions: list[str | None] = [v for word in pythons for v in word.split(",")]
    return [
        Cell(list(packages), python, dict(zip(variables, values, strict=True)))
        for packages in itertools.product(*_package_axes(specs))
        for python in versions or [None]
        for values in itertools.product(*variables.values())
    ]


def run_cell(
    cell: Cell,
    script: Script,
    arguments: list[str],
    runner: Runner,
    runs: int,
    until_hang: bool = False,
) -> Cell:
    """A hang in any run makes the cell hung; failing that, so for a crash."""
    chosen = [requirement(text) for text in cell.requirements]
    try:
        python = environment(script, chosen, cell.python)
    except InstallError as error:
        cell.result, cell.detail = "not-installed", str(error)
        return cell
    names = [str(canonicalize_name(r.name)) for r in (*chosen, *script.dependencies)]
    names += [COMPANIONS[name] for name in names if name in COMPANIONS]
    cell.installed = {"python": python.version} | {
        n: python.packages[n] for n in names if n in python.packages
    }
    trials: list[Trial] = []
    while len(trials) < runs and not (until_hang and cell.hangs):
        trials.append(runner.run([python.executable, script.path, *arguments], cell.env))
        cell.runs, cell.hangs = len(trials), cell.hangs + (trials[-1].result == "hung")
    worst = min(trials, key=lambda trial: ("hung", "crashed", "slow", "passed").index(trial.result))
    cell.result, cell.kind, cell.detail = worst.result, worst.kind, worst.detail
    cell.hang = findings.key(worst.report.diagnosis)
    return cell
