"""Read the past: the threads that began or ended, and the tasks that failed or were cancelled.

The agent notes the threads. A task needs no note, since it keeps its own exception.
"""

import contextlib

from hangcheck import agent
from hangcheck.model.snapshot import Death, Frame, PastEvent
from hangcheck.observe.cpython import fields
from hangcheck.observe.cpython.frames import FrameBuilder
from hangcheck.observe.cpython.interpreter import Interpreter, RawFrame
from hangcheck.observe.cpython.memory import Unreadable
from hangcheck.observe.cpython.objects import Objects
from hangcheck.observe.cpython.program import LoadedProgram
from hangcheck.observe.cpython.tasks import read_cancellation

_MOST_ENTRIES_READ = 10_000
"""The agent cuts its list of ends back only when a thread begins, so that list can be long."""
_MOST_EVENTS_KEPT = 32
_LONGEST_MESSAGE = 1000


def thread_events(program: LoadedProgram) -> list[PastEvent]:
    """Return the latest starts and ends of threads, the oldest first."""
    events = []
    for list_name in ("BEGUN", "ENDED"):
        address = program.interpreter.module_global(agent.MODULE, list_name)
        entries = (program.objects.items(address, _MOST_ENTRIES_READ) or []) if address else []
        for entry in entries[-_MOST_EVENTS_KEPT:]:
            with contextlib.suppress(Unreadable):
                events.append(_thread_event(program, entry, has_ended=list_name == "ENDED"))
    return sorted(events, key=lambda event: event.time)


def _thread_event(program: LoadedProgram, entry: int, has_ended: bool) -> PastEvent:
    """The entry for an end is the entry for that thread's start, paired with the time."""
    objects = program.objects
    start, end_time = _checked_tuple(objects, entry, "tuple", "float") if has_ended else (entry, 0)
    name, file, line, function, start_time = _checked_tuple(
        objects, start, "str", "str", "int", "str", "float"
    )
    event = PastEvent("end" if has_ended else "start", objects.text(name, 200))
    event.time = objects.float_value(end_time or start_time)
    if line_number := objects.integer(line):
        frame = program.files.frame(objects.text(file), line_number, objects.text(function))
        event.frames = [frame]
    return event


def _checked_tuple(objects: Objects, entry: int, *type_names: str) -> list[int]:
    """While threads come and go, an entry may be freed and its memory used for something else."""
    items = objects.items(entry, len(type_names) + 1) or []
    if tuple(objects.type_of(item).name for item in items) != type_names:
        raise Unreadable("the list of threads changed while it was read")
    return items


def _user_references(frames: list[Frame]) -> set[int]:
    return {key for frame in frames if frame.user for key in frame.refs.values()}


def cancellations(
    interpreter: Interpreter, builder: FrameBuilder, finished_tasks: list[int]
) -> list[PastEvent]:
    """Say where each task was when it was cancelled, if it was. The time is not known."""
    events = []
    for task in finished_tasks[-_MOST_EVENTS_KEPT:]:
        with contextlib.suppress(Unreadable):
            if cancellation := read_cancellation(interpreter, task):
                name, exception = cancellation
                frames = [builder.build_frame(*entry) for entry in interpreter.traceback(exception)]
                for frame in frames:
                    frame.holds = []  # The exception has left the frame's `with` blocks.
                touched = sorted(_user_references(frames))
                events.append(PastEvent("cancellation", name, 0, frames, "CancelledError", touched))
    return events


def _describe_exception(objects: Objects, exception: int) -> str:
    name = objects.type_of(exception).short_name
    arguments = objects.items(objects.field(exception, fields.EXCEPTION_ARGS), 1)
    if arguments and objects.type_of(arguments[0]).name == "str":
        return f"{name}: {objects.text(arguments[0], _LONGEST_MESSAGE)}"
    return name


def unnoticed_death(
    program: LoadedProgram,
    builder: FrameBuilder,
    future: int,
    exception: int,
    traceback: list[tuple[RawFrame, int]],
) -> Death | None:
    """Describe the exception of a task or future, unless the program has already shown it."""
    frames = [builder.build_frame(raw, line) for raw, line in traceback]
    cause = _describe_exception(program.objects, exception)
    for frame in frames:  # The exception has left the `with` blocks, but has released nothing else.
        frame.holds = [hold for hold in frame.holds if hold.bare]
    user_frames = [frame for frame in frames if frame.user]
    if not user_frames:
        return None
    # An exception that has reached the top level, or a test's runner, has been seen.
    if user_frames[-1].function == "<module>":
        return None
    if program.libraries.is_frame("ends request", frames[-1]):
        return None
    return Death(
        "task",
        user_frames[-1].function,
        cause,
        frames=frames,
        touched=[future, *_user_references(frames)],
        names=sorted({name for frame in user_frames for name in builder.shared_names(frame)}),
    )
