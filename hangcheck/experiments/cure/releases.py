"""Try newer releases of the package at fault, and find the first that passes.

Each release is installed in a cached environment of its own, which a trial has first on its import
path. So the command stays as it is, and still finds the user's other packages, editable ones too.
"""

import os
from collections.abc import Callable, Iterator
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from hangcheck.errors import HangcheckError
from hangcheck.experiments import index
from hangcheck.experiments.bisect import Search
from hangcheck.experiments.cure.attempts import Attempts, Cure, failure_of
from hangcheck.experiments.environments import environment
from hangcheck.experiments.interpreters import Python
from hangcheck.experiments.matrix import Cell
from hangcheck.experiments.scenarios import Script
from hangcheck.experiments.trials import Trial, chain_actors
from hangcheck.experiments.uv import InstallError
from hangcheck.model.report import Report

_MOST_PACKAGES = 3
_TEST_RUNNERS = ("pytest", "pluggy", "execnet", "nose", "nose2", "hangcheck")


def packages_at_fault(report: Report) -> dict[str, str]:
    """Return the installed version of each candidate: the suspects, then those on the chain."""
    suspects = report.diagnosis.suspects if report.diagnosis else []
    found = [(each.package, each.version) for each in suspects if each.package and each.version]
    provides = report.project.provides if report.project else {}
    stacks = [party.frames for _, party in chain_actors(report)]
    frames = [each for stack in stacks for each in enumerate(stack)]
    for _, frame in sorted(frames, key=lambda each: each[0]):
        top = frame.module.partition(".")[0]
        pins = (pin.partition("==") for pin, tops in provides.items() if top in tops)
        found += [(name, version) for name, _, version in pins if not _runs_tests(name)]
    versions: dict[str, str] = {}
    for name, version in found:
        versions.setdefault(canonicalize_name(name), version)
    return dict(list(versions.items())[:_MOST_PACKAGES])


def _runs_tests(package: str) -> bool:
    return package in _TEST_RUNNERS or package.startswith("pytest-")


class _Upgrade:
    """The trials of one package's newer releases."""

    def __init__(self, attempts: Attempts, package: str, installed: Version) -> None:
        assert attempts.hung.snapshot
        self._attempts, self._package, self._installed = attempts, package, installed
        self._system = attempts.hung.snapshot.system
        self._tried: dict[Version, Cure] = {}

    def _replaced(self, made: Python) -> list[str]:
        """Return the other packages of which the environment has another version than the user."""
        own = self._system.packages
        others = (name for name in made.packages if name != self._package and name in own)
        return [name for name in others if own[name] != made.packages[name]]

    def _environment(self, version: Version) -> Python:
        """Install a release, with the user's versions of its dependencies if it allows them."""
        chosen = [Requirement(f"{self._package}=={version}")]
        python = self._attempts.python
        made = environment(Script(""), chosen, python)
        own = [f"{name}=={self._system.packages[name]}" for name in self._replaced(made)]
        try:
            return environment(Script("", list(map(Requirement, own))), chosen, python)
        except InstallError:
            return made

    def _try(self, version: Version) -> Cure:
        attempts, name = self._attempts, f"{self._package} {version}"
        pins = [f"{self._package}=={version}"]
        attempts.doing(f"installing {name}")
        try:
            made = self._environment(version)
        except InstallError as error:
            return Cure(f"pip install {pins[0]}", "failed", name, f"couldn't install: {error}", 0)
        pins += [f"{other}=={made.packages[other]}" for other in self._replaced(made)]
        sites = map(str, Path(made.executable).parent.parent.glob("lib/*/site-packages"))
        path = os.pathsep.join(filter(None, [*sites, os.environ.get("PYTHONPATH")]))

        def run() -> Trial:
            return attempts.runner.run(
                attempts.command, {"PYTHONPATH": path}, stall=attempts.stall, is_brief=True
            )

        change = f"pip install {' '.join(pins)}"
        return attempts.make(name, change, lambda: failure_of(run(), attempts.hung))

    def _cell(self, version: Version) -> Cell:
        """Return a release's result as the bisection wants it, and try each release only once."""
        if version == self._installed:
            return Cell([], result="hung")
        if version not in self._tried:
            self._tried[version] = self._try(version)
        outcome = self._tried[version].outcome
        return Cell([], result="crashed" if outcome == "failed" else outcome)

    def first_that_passes(self, newer: list[Version]) -> Cure:
        """Return the first release that passes, or else the outcome of the newest that runs."""
        # The newest may have another API, or need a newer Python. Nearer ones are likelier to run.
        while self._cell(newer[-1]).result == "crashed" and len(newer) > 1:
            newer = newer[: len(newer) // 2]
        if self._tried[newer[-1]].outcome != "passed":
            return self._tried[newer[-1]]
        search = Search(self._package, [*reversed(newer), self._installed])
        search.run(self._cell)
        assert search.last_good
        cure = self._tried[search.last_good]
        cure.detail += f"; {search.first_bad} hangs"
        return cure


def _newer(package: str, installed: Version) -> list[Version]:
    usable = (r.version for r in index.releases(package) if not r.yanked)
    return [version for version in usable if version > installed and not version.is_prerelease]


def cures(attempts: Attempts, note: Callable[[str], None]) -> Iterator[Cure]:
    """Yield one outcome for each candidate package, until one passes. `note` gets the rest."""
    for package, version in packages_at_fault(attempts.hung).items():
        try:
            installed = Version(version)
            if not (newer := _newer(package, installed)):
                note(f"The package index has no release of {package} after {version}.")
                continue
            cure = _Upgrade(attempts, package, installed).first_that_passes(newer)
        except (HangcheckError, InvalidVersion) as error:
            note(f"Newer releases of {package} could not be tried: {error}.")
            return
        yield cure
        if cure.outcome == "passed":
            return
