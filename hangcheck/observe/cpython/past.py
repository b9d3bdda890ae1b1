"""Read from memory which threads have begun and ended, and which tasks were cancelled."""

import contextlib
from typing import Literal

from hangcheck import agent
from hangcheck.model.snapshot import PastEvent
from hangcheck.observe.cpython.frames import Frames
from hangcheck.observe.cpython.interpreter import Interpreter
from hangcheck.observe.cpython.memory import Unreadable
from hangcheck.observe.cpython.tasks import cancellation
from hangcheck.observe.files import Files

_MOST_READ = 10_000
"""The ring of ends is cut back only when a thread begins."""
_MOST_KEPT = 32


def thread_events(interpreter: Interpreter, files: Files) -> list[PastEvent]:
    """The starts and ends in the agent's rings, the oldest first."""
    objects = interpreter.objects

    def ring(name: str) -> list[int]:
        address = interpreter.member(agent.MODULE, name)
        return (objects.items(address, _MOST_READ) or [])[-_MOST_KEPT:] if address else []

    def event(what: Literal["start", "end"], start: int, end: int = 0) -> PastEvent:
        name, file, line, function, began = objects.items(start, 5) or [0] * 5
        found = PastEvent(what, objects.text(name, 200), objects.real(end or began))
        if number := objects.integer(line):
            found.frames = [files.frame(objects.text(file), number, objects.text(function))]
        return found

    events = [event("start", start) for start in ring("BEGUN")]
    events += [event("end", *pair) for end in ring("ENDED") if (pair := objects.items(end, 2))]
    return sorted(events, key=lambda each: each.time)


def cancellations(interpreter: Interpreter, frames: Frames, tasks: list[int]) -> list[PastEvent]:
    """Where each of these finished tasks was when it was cancelled, if it was. No time is known."""
    events = []
    for address in tasks[-_MOST_KEPT:]:
        with contextlib.suppress(Unreadable):
            if found := cancellation(interpreter, address):
                name, error = found
                stack = [frames.frame(raw, line) for raw, line in interpreter.traceback(error)]
                for frame in stack:
                    frame.holds = []  # Its `with` blocks have been left.
                touched = sorted({key for f in stack if f.user for key in f.refs.values()})
                events.append(PastEvent("cancellation", name, 0, stack, "CancelledError", touched))
    return events
