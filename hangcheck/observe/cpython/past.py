"""Read from memory which threads have begun and ended, and which tasks were cancelled."""

import contextlib

from hangcheck import agent
from hangcheck.model.snapshot import PastEvent
from hangcheck.observe.cpython.frames import Frames
from hangcheck.observe.cpython.interpreter import Interpreter
from hangcheck.observe.cpython.memory import Unreadable
from hangcheck.observe.cpython.objects import Objects
from hangcheck.observe.cpython.tasks import cancellation
from hangcheck.observe.files import Files

_MOST_READ = 10_000
"""The ring of ends is cut back only when a thread begins."""
_MOST_KEPT = 32


def thread_events(interpreter: Interpreter, files: Files) -> list[PastEvent]:
    """The starts and ends in the agent's rings, the oldest first."""
    objects, events = interpreter.objects, []
    for ring in ("BEGUN", "ENDED"):
        address = interpreter.member(agent.MODULE, ring)
        entries = (objects.items(address, _MOST_READ) or []) if address else []
        for entry in entries[-_MOST_KEPT:]:
            with contextlib.suppress(Unreadable):
                events.append(_thread_event(objects, files, entry, ring == "ENDED"))
    return sorted(events, key=lambda event: event.time)


def _thread_event(objects: Objects, files: Files, entry: int, has_ended: bool) -> PastEvent:
    start, end = _fields(objects, entry, "tuple float") if has_ended else (entry, 0)
    name, file, line, function, began = _fields(objects, start, "str str int str float")
    event = PastEvent("end" if has_ended else "start", objects.text(name, 200))
    event.time = objects.real(end or began)
    if number := objects.integer(line):
        event.frames = [files.frame(objects.text(file), number, objects.text(function))]
    return event


def _fields(objects: Objects, entry: int, types: str) -> list[int]:
    """While threads come and go, an entry may be freed and its memory used for something else."""
    fields = objects.items(entry, 8) or []
    if [objects.type_of(field).name for field in fields] != types.split():
        raise Unreadable("the ring of threads changed while it was read")
    return fields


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
