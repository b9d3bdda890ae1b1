"""Try newer releases of the package at fault, and find the first that passes.

Each release is installed in a cached environment of its own, which a trial has first on its import
path. So the command stays as it is, and still finds the user's other packages, editable ones too.
"""

import itertools
import os
from collections.abc import Callable, Iterator
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from hangcheck.errors import HangcheckError
from hangcheck.experiments import index
from hangcheck.experiments.bisect import Bisection
from hangcheck.experiments.cure.attempts import Attempts, Cure, CureFailure, failure_of
from hangcheck.experiments.environments import environment
from hangcheck.experiments.interpreters import Python
from hangcheck.experiments.matrix import Cell
from hangcheck.experiments.scenarios import Script
from hangcheck.experiments.trials import chain_actors
from hangcheck.experiments.uv import InstallError
from hangcheck.model.report import Report

_MOST_PACKAGES = 3
_TEST_RUNNERS = ("pytest", "pluggy", "execnet", "nose", "nose2", "hangcheck")


def packages_at_fault(report: Report) -> dict[str, str]:
    """Return the installed version of each candidate: the suspects, then those on the chain."""
    suspects = report.diagnosis.suspects if report.diagnosis else []
    candidates = [
        (each.package, each.version) for each in suspects if each.package and each.version
    ]
    provides = report.project.provides if report.project else {}
    stacks = [actor.frames for _, actor in chain_actors(report)]
    # The innermost frame of every stack comes first, then the second of every stack, and so on.
    frames = filter(None, itertools.chain.from_iterable(itertools.zip_longest(*stacks)))
    for frame in frames:
        for pin, top_modules in provides.items():
            name, _, version = pin.partition("==")
            if frame.module.partition(".")[0] in top_modules and not _runs_tests(name):
                candidates.append((name, version))
    versions: dict[str, str] = {}
    for name, version in candidates:
        versions.setdefault(canonicalize_name(name), version)
    return dict(itertools.islice(versions.items(), _MOST_PACKAGES))


def _runs_tests(package: str) -> bool:
    return package in _TEST_RUNNERS or package.startswith("pytest-")


class _Upgrade:
    """The trials of one package's newer releases."""

    def __init__(self, attempts: Attempts, package: str, installed: Version) -> None:
        assert attempts.hung.snapshot
        self._attempts = attempts
        self._package = package
        self._installed = installed
        self._users_packages = attempts.hung.snapshot.system.packages
        self._tried: dict[Version, Cure] = {}

    def _changed_dependencies(self, python: Python) -> list[str]:
        """Return the other packages of which an environment has another version than the user."""
        users = self._users_packages
        shared = (name for name in python.packages if name != self._package and name in users)
        return [name for name in shared if users[name] != python.packages[name]]

    def _install(self, version: Version) -> Python:
        """Install a release, with the user's versions of its dependencies if it allows them."""
        chosen = [Requirement(f"{self._package}=={version}")]
        base = self._attempts.python
        unpinned = environment(Script(""), chosen, base)
        changed = self._changed_dependencies(unpinned)
        users_pins = [Requirement(f"{name}=={self._users_packages[name]}") for name in changed]
        try:
            return environment(Script("", users_pins), chosen, base)
        except InstallError:
            return unpinned

    def _try_release(self, version: Version) -> Cure:
        attempts = self._attempts
        name = f"{self._package} {version}"
        change = f"pip install {self._package}=={version}"
        attempts.show_status(f"installing {name}")
        try:
            python = self._install(version)
        except InstallError as error:
            return Cure(change, "failed", name, f"couldn't install: {error}", runs=0)
        for dependency in self._changed_dependencies(python):
            change += f" {dependency}=={python.packages[dependency]}"
        sites = map(str, Path(python.executable).parent.parent.glob("lib/*/site-packages"))
        path = os.pathsep.join(filter(None, [*sites, os.environ.get("PYTHONPATH")]))

        def run_once() -> CureFailure | None:
            trial = attempts.runner.run(
                attempts.command, {"PYTHONPATH": path}, stall=attempts.stall, is_brief=True
            )
            return failure_of(trial, attempts.hung)

        return attempts.try_cure(name, change, run_once)

    def _result_as_cell(self, version: Version) -> Cell:
        """Return a release's result as the bisection wants it, and try each release only once."""
        if version == self._installed:
            return Cell([], result="hung")
        if version not in self._tried:
            self._tried[version] = self._try_release(version)
        outcome = self._tried[version].outcome
        return Cell([], result="crashed" if outcome == "failed" else outcome)

    def first_that_passes(self, newer: list[Version]) -> Cure:
        """Return the first release that passes, or else the outcome of the newest that runs."""
        # The newest may have another API, or need a newer Python. Nearer ones are likelier to run.
        while self._result_as_cell(newer[-1]).result == "crashed" and len(newer) > 1:
            newer = newer[: len(newer) // 2]
        if self._tried[newer[-1]].outcome != "passed":
            return self._tried[newer[-1]]
        search = Bisection(self._package, [*reversed(newer), self._installed])
        search.run(self._result_as_cell)
        assert search.last_good
        cure = self._tried[search.last_good]
        cure.detail += f"; {search.first_bad} hangs"
        return cure


def _newer_releases(package: str, installed: Version) -> list[Version]:
    usable = (release.version for release in index.releases(package) if release.is_regular)
    return [version for version in usable if version > installed]


def cures(attempts: Attempts, note: Callable[[str], None]) -> Iterator[Cure]:
    """Yield an outcome for each candidate package until one passes. `note` gets any obstacle."""
    for package, version in packages_at_fault(attempts.hung).items():
        try:
            installed = Version(version)
            if not (newer := _newer_releases(package, installed)):
                note(f"The package index has no release of {package} after {version}.")
                continue
            cure = _Upgrade(attempts, package, installed).first_that_passes(newer)
        except (HangcheckError, InvalidVersion) as error:
            note(f"Newer releases of {package} could not be tried: {error}.")
            return
        yield cure
        if cure.outcome == "passed":
            return
