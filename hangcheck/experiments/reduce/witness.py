"""The parts of a hang that a cut must keep, beside its kind and its blamed line.

Most kinds have a trivial form: any `get()` on a new queue is an orphaned wait. So a cut must also
keep who waits where and in which call, where the locks were taken, and what is suspected.
"""

from collections.abc import Callable
from typing import Literal, NamedTuple

from hangcheck.experiments.trials import chain_actors
from hangcheck.model.report import Report


class WitnessPart(NamedTuple):
    role: Literal["waits", "holds", "suspect"]
    statement: int
    """The number of a statement in the user's code."""
    call: str = ""
    """For a wait, the library function that the statement has called, such as `queue.get`."""


def witness_of(report: Report, number_at: Callable[[str, int], int]) -> set[WitnessPart]:
    """Return a report's witness. `number_at` gives the statement at a file and line, or 0."""
    parts = set()
    for suspect in report.diagnosis.suspects if report.diagnosis else []:
        if not suspect.package:
            parts.add(WitnessPart("suspect", number_at(suspect.file, suspect.line)))
    for _, actor in chain_actors(report):
        user_frames = [frame for frame in actor.frames if frame.user]
        for frame in user_frames:
            parts |= {WitnessPart("holds", number_at(frame.file, h.line)) for h in frame.holds}
        if user_frames:
            waiting = user_frames[0]
            library_frames = actor.frames[: actor.frames.index(waiting)]
            called = library_frames[-1] if library_frames else None
            call = f"{called.module}.{called.name}" if called else ""
            parts.add(WitnessPart("waits", number_at(waiting.file, waiting.line), call))
    return {part for part in parts if part.statement}
