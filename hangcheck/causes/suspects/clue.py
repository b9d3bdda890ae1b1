"""A suspect, with how much speaks for it."""

from typing import NamedTuple

from hangcheck.model.diagnosis import Suspect
from hangcheck.model.leads import Statement
from hangcheck.model.snapshot import Frame, System


class Clue(NamedTuple):
    weight: float
    """From 0 to 1. The weights only put clues in order, and are no probabilities."""
    suspect: Suspect
    fix: str = ""
    is_packages_fault: bool = False
    """The user's code has no part in it, so no advice on that code applies."""


def suspect_at(system: System, place: Frame | Statement, why: str) -> Suspect:
    if isinstance(place, Frame):
        source, context = place.source, {}
    else:
        source, context = place.lines.get(place.line, "").strip(), place.lines
    package = system.distributions.get(place.module.partition(".")[0], "")
    version = system.packages.get(package, "")
    return Suspect(place.file, place.line, place.function, source, context, why, package, version)
