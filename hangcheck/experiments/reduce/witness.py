"""The parts of a hang that a cut must keep, beside its kind and its blamed line.

Most kinds have a trivial form: any `get()` on a new queue is an orphaned wait. So a cut must also
keep who waits where and in which call, where the locks were taken, and what is suspected.
"""

from collections.abc import Callable
from typing import Literal, NamedTuple

from hangcheck.experiments.trials import chain_actors
from hangcheck.model.report import Report


class Part(NamedTuple):
    role: Literal["waits", "holds", "suspect"]
    statement: int
    """The number of a statement in the user's code."""
    call: str = ""
    """For a wait: the library's function that the statement is in."""


def of(report: Report, number_at: Callable[[str, int], int]) -> set[Part]:
    """Return a report's witness. `number_at` gives the statement of a file and line, or 0."""
    suspects = report.diagnosis.suspects if report.diagnosis else []
    parts = {Part("suspect", number_at(s.file, s.line)) for s in suspects if not s.package}
    for _, actor in chain_actors(report):
        own = [frame for frame in actor.frames if frame.user]
        for frame in own:
            parts |= {Part("holds", number_at(frame.file, hold.line)) for hold in frame.holds}
        if own:
            inner = actor.frames[: actor.frames.index(own[0])]
            call = f"{inner[-1].module}.{inner[-1].name}" if inner else ""
            parts.add(Part("waits", number_at(own[0].file, own[0].line), call))
    return {part for part in parts if part.statement}
