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
from hangcheck.experiments.interpreters import Python
from hangcheck.experiments.scenarios import Script
from hangcheck.experiments.trials import Runner, Trial
from hangcheck.experiments.uv import InstallError
from hangcheck.render import findings

_RESULT_WORDS = {"not-installed": "couldn't install", "slow": "timed out", "not-run": "not run"}
_WORST_FIRST = ("hung", "crashed", "slow", "passed")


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
        """The result in words, such as `hung in 2 of 5 runs: lock-cycle (proven)`."""
        text = _RESULT_WORDS.get(self.result, self.result)
        if self.hangs and self.runs > 1:
            text += f" in {self.hangs} of {self.runs} runs"
        return f"{text}: {self.detail}" if self.detail else text


def parse_requirement(text: str) -> Requirement:
    """Parse a requirement that the user has written."""
    try:
        return Requirement(text)
    except InvalidRequirement:
        raise HangcheckError(f"{text!r} is not a requirement such as jax==0.4.34") from None


def known_releases(package: str) -> list[index.Release]:
    """Return a package's releases. A package that has none is the user's mistake."""
    if not (releases := index.releases(package)):
        raise HangcheckError(f"the package index has no package {package!r}")
    return releases


def _package_axes(specs: list[str]) -> list[list[str]]:
    """Return the alternatives for each package. `jax==0.4.30,0.4.34` is short for two."""
    axes: dict[str, list[str]] = {}
    for spec in specs:
        alternatives = [spec]
        if pins := re.fullmatch(r"([^=<>!~]+)==([^=<>!~]+)", spec):
            alternatives = [f"{pins[1]}=={version.strip()}" for version in pins[2].split(",")]
        for text in alternatives:
            axes.setdefault(canonicalize_name(parse_requirement(text).name), []).append(text)
    return list(axes.values())


def _setting_axes(settings: list[str]) -> dict[str, list[str]]:
    """Return the values to try for each environment variable."""
    axes: dict[str, list[str]] = {}
    for setting in settings:
        name, equals, values = setting.partition("=")
        if not equals or not name.isidentifier():
            raise HangcheckError(f"--env {setting!r}: write NAME=A,B")
        axes.setdefault(name, []).extend(values.split(","))
    return axes


def cells(specs: list[str], pythons: list[str], settings: list[str]) -> list[Cell]:
    """Return a cell for each combination of the values of `--with`, `--python` and `--env`."""
    variables = _setting_axes(settings)
    versions: list[str | None] = [each for word in pythons for each in word.split(",")]
    return [
        Cell(list(packages), python, dict(zip(variables, values, strict=True)))
        for packages in itertools.product(*_package_axes(specs))
        for python in versions or [None]
        for values in itertools.product(*variables.values())
    ]


def _installed_versions(python: Python, requirements: list[Requirement]) -> dict[str, str]:
    names = [str(canonicalize_name(each.name)) for each in requirements]
    names += [COMPANIONS[name] for name in names if name in COMPANIONS]
    versions = {name: python.packages[name] for name in names if name in python.packages}
    return {"python": python.version} | versions


def run_cell(
    cell: Cell,
    script: Script,
    arguments: list[str],
    runner: Runner,
    runs: int,
    until_hang: bool = False,
) -> Cell:
    """Install a cell's environment, run the script there, and fill in the worst run's result."""
    chosen = [parse_requirement(text) for text in cell.requirements]
    try:
        python = environment(script, chosen, cell.python)
    except InstallError as error:
        cell.result = "not-installed"
        cell.detail = str(error)
        return cell
    cell.installed = _installed_versions(python, [*chosen, *script.dependencies])
    trials: list[Trial] = []
    for _ in range(runs):
        trials.append(trial := runner.run([python.executable, script.path, *arguments], cell.env))
        cell.runs = len(trials)
        if trial.result == "hung":
            cell.hangs += 1
            if until_hang:
                break
    worst = min(trials, key=lambda trial: _WORST_FIRST.index(trial.result))
    cell.result = worst.result
    cell.kind = worst.kind
    cell.detail = worst.detail
    cell.hang = findings.key(worst.report.diagnosis)
    return cell
