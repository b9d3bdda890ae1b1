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
    statement: Statement | None = None
    """A clue that comes from a frame has none, and knows its function only by a bare name."""

    def shares_function(self, other: "Clue") -> bool:
        for one, two in ((self, other.suspect), (other, self.suspect)):
            if one.statement:
                return one.statement.shares_function(
                    two.file, two.function.split(".")[-1], two.line
                )
        return (self.suspect.file, self.suspect.function) == (
            other.suspect.file,
            other.suspect.function,
        )


def suspect_at(system: System, place: Frame | Statement, why: str) -> Suspect:
    if isinstance(place, Frame):
        source, context = place.source, {}
    else:
        source, context = place.lines.get(place.line, "").strip(), place.lines
    package = system.distributions.get(place.module.partition(".")[0], "")
    version = system.packages.get(package, "")
    return Suspect(place.file, place.line, place.function, source, context, why, package, version)
