"""Try each remedy that a library module knows for a hang. None of them needs an edit."""

import functools
import re
import tempfile
from collections.abc import Iterator

from hangcheck import libraries
from hangcheck.experiments.cure.attempts import Attempts, Cure, CureFailure, failure_of
from hangcheck.model.report import Report
from hangcheck.observe.ownership import is_in_packages
from hangcheck.races import log, settings
from hangcheck.scene.remedies import Remedy


def _fitting_remedies(report: Report) -> list[Remedy]:
    """Return the remedies for this kind of hang, of the libraries that the program uses."""
    if not report.diagnosis or not report.snapshot:
        return []
    processes = report.snapshot.processes
    stacks = [actor.frames for process in processes for actor in process.threads_and_tasks]
    stacks += [process.fork.frames for process in processes if process.fork]
    modules = {frame.module for stack in stacks for frame in stack}
    loaded = {name for process in processes for name in process.libraries}
    return [
        remedy
        for library in libraries.known().all
        for remedy in library.remedies
        if report.diagnosis.kind in remedy.kinds
        if any(is_in_packages(module, remedy.shown_by) for module in modules)
        or (not remedy.shown_by and library.name in loaded)
    ]


def _run_once(attempts: Attempts, remedy: Remedy) -> CureFailure | None:
    with tempfile.TemporaryDirectory(prefix="hangcheck-") as folder:
        settings.request_patches(folder, remedy.patches)
        variables = dict(remedy.variables)
        trial = attempts.runner.run(
            attempts.command, variables, probe=folder, stall=attempts.stall, is_brief=True
        )
        if not log.read(folder).patched >= dict(remedy.patches).keys():
            return CureFailure(
                "failed", "the remedy does not fit this release, or no agent was loaded"
            )
    failure = failure_of(trial, attempts.hung)
    for pattern, meaning in remedy.excuses:
        if failure and (found := re.search(pattern, trial.report.output or "")):
            return failure._replace(why=found.expand(meaning)[:300])
    return failure


def cures(attempts: Attempts) -> Iterator[Cure]:
    """Yield the outcome of each remedy that fits the hang."""
    for remedy in _fitting_remedies(attempts.hung):
        run_once = functools.partial(_run_once, attempts, remedy)
        cure = attempts.try_cure(remedy.name, remedy.change, run_once)
        if cure.outcome == "passed" and remedy.hides:
            cure.detail += f", but it only hides the fault: {remedy.hides}"
            cure.hides = True
        yield cure
