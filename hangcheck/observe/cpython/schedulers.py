"""Read the tasks of libraries that have a scheduler of their own, such as trio and gevent.

A library module lists its scheduler's tasks from the variables of the loop's frame. Greenlets are
on no such list, so the heap is searched for them.
"""

import contextlib
from collections.abc import Callable, Iterator
from typing import NamedTuple

from hangcheck.model.snapshot import Frame, Task, Thread
from hangcheck.observe.cpython import fields
from hangcheck.observe.cpython.heap import ProcessHeap
from hangcheck.observe.cpython.interpreter import Interpreter, RawFrame
from hangcheck.observe.cpython.memory import Unreadable
from hangcheck.observe.cpython.objects import TypeObject
from hangcheck.observe.cpython.program import LoadedProgram
from hangcheck.observe.cpython.shapes import Shapes
from hangcheck.observe.cpython.tasks import MOST_TASKS, coroutine_stack
from hangcheck.scene.schedulers import Scheduler, Suspended

_GREENLET_TYPE = "greenlet.greenlet"
_GREENLET_STATE_WORDS = 32
_WAITER_LIST_TYPES = (
    "list", "tuple", "collections.deque", "set", "method", "builtin_function_or_method",
)  # fmt: skip
_FARTHEST_WAITER = 4
"""This many references may lie between an object and a greenlet that waits for it."""
_MOST_OBJECTS_PER_STEP = 3000


class RunningScheduler(NamedTuple):
    library: Scheduler
    tid: int
    tasks: list[Suspended]
    is_on_stack: bool = True
    """The scheduler's frames are on that thread's stack. A hub's are not while a greenlet runs."""


def suspended_stack(interpreter: Interpreter, body: int) -> list[RawFrame]:
    """Return the frames of a suspended coroutine or greenlet, the innermost first."""
    objects = interpreter.objects
    if _GREENLET_TYPE not in objects.type_of(body).bases:
        return coroutine_stack(interpreter, body)
    # The greenlet's state is searched for a frame object, which is its innermost frame.
    state = objects.field(body, fields.GREENLET_STATE)
    for word in interpreter.memory.words(state, _GREENLET_STATE_WORDS):
        with contextlib.suppress(Unreadable):
            if word >= 1 << 16 and objects.type_of(word).name == "frame":
                return interpreter.stack_from(interpreter.unwrap_frame_object(word))
    return []


def _entry_frame(frames: list[Frame]) -> Frame:
    """Return the frame to name a task after: the user's outermost, or else the library's."""
    for frame in reversed(frames):
        if frame.user:
            return frame
    only_starts_task = len(frames) > 1 and frames[-1].name in ("main", "run")
    return frames[-2] if only_starts_task else frames[-1]


def _may_list_waiters(kind: TypeObject) -> bool:
    return kind.name in _WAITER_LIST_TYPES or kind.name.endswith("Waiter")


class SchedulerReader:
    def __init__(self, program: LoadedProgram, shapes: Shapes) -> None:
        self._program = program
        self._objects = program.objects
        self._shapes = shapes
        self._heap = ProcessHeap(program)
        self._waiters_by_object: dict[int, set[int]] = {}
        self.has_skipped_tasks = False
        """Some scheduler has more than `MOST_TASKS` tasks, and so none of those were read."""

    def find_schedulers(
        self, threads: list[Thread], read_stack: Callable[[int], list[RawFrame]]
    ) -> Iterator[RunningScheduler]:
        """`read_stack` reads the frames of the thread with a given id."""
        frames = [(thread, frame) for thread in threads for frame in thread.frames]
        modules = {frame.module for _, frame in frames}
        for library in self._program.libraries.all:
            if not isinstance(library, Scheduler):
                continue
            loop_module, _ = library.loop_frame
            loop_frames = [
                (thread, frame)
                for thread, frame in (frames if loop_module in modules else ())
                if not frame.user and library.has_loop_frame([frame])
            ]
            if library.hub:
                thread = loop_frames[0][0] if loop_frames else threads[0]
                if (tasks := self._list_greenlets(library)) is not None:
                    yield RunningScheduler(library, thread.tid, tasks, bool(loop_frames))
                continue
            for thread, frame in loop_frames:
                if (tasks := self._list_tasks(library, read_stack(thread.tid), frame)) is not None:
                    yield RunningScheduler(library, thread.tid, tasks)

    def _list_tasks(
        self, library: Scheduler, stack: list[RawFrame], loop_frame: Frame
    ) -> list[Suspended] | None:
        matches = [raw for raw in stack if raw.line == loop_frame.line]
        if not matches:  # The thread has moved on since its frames were built.
            return None
        variables = self._program.interpreter.variables(matches[-1])
        tasks = self._heap.ask(library, library.tasks, variables)
        return None if tasks is None else self._unless_too_many(tasks)

    def _list_greenlets(self, library: Scheduler) -> list[Suspended] | None:
        is_hub_loaded = self._heap.member(library.hub, "__name__")
        if not is_hub_loaded:
            return None
        greenlets = self._heap.instances(self._heap.member("greenlet", "greenlet"))
        if greenlets is None:
            return None
        return self._unless_too_many([Suspended(key=each, body=each) for each in greenlets])

    def _unless_too_many(self, tasks: list[Suspended]) -> list[Suspended] | None:
        if len(tasks) > MOST_TASKS:
            self.has_skipped_tasks = True
            return None
        return tasks

    def make_task(
        self,
        scheduler: RunningScheduler,
        suspended: Suspended,
        stack: list[RawFrame],
        frames: list[Frame],
    ) -> Task | None:
        """Return None for a task that has not begun, is running, or is the scheduler itself."""
        if not frames or scheduler.library.has_loop_frame(frames):
            return None
        is_main = suspended.main or frames[-1].name in ("<module>", "_run_module_as_main")
        name = _entry_frame(frames).name
        awaits = suspended.awaits if self._shapes.copy(suspended.awaits) else 0
        if scheduler.library.hub:
            name = f"greenlet {'main' if is_main else name}"
            awaits = self._awaited_by_greenlet(suspended.key, stack[0], frames[0])
        self._shapes.copy(suspended.key)
        return Task(
            suspended.key,
            name,
            awaits=awaits,
            frames=frames,
            runtime=scheduler.library.name,
            body=suspended.body,
            thread=scheduler.tid,
            main=is_main,
        )

    def _awaited_by_greenlet(self, greenlet: int, raw: RawFrame, frame: Frame) -> int:
        """Find the object in the greenlet's innermost frame that lists it as a waiter.

        gevent's primitives are compiled, so they leave no frame that would tell.
        """
        candidates = list(frame.refs.values())
        for operand in filter(None, self._program.interpreter.operands(raw)):
            with contextlib.suppress(Unreadable):
                candidates.append(self._objects.bound_self(operand) or operand)
        for address in candidates:
            with contextlib.suppress(Unreadable):
                if address != greenlet and self._shapes.shape(address).wait:
                    if greenlet in self._waiters_of(address) and self._shapes.copy(address):
                        return address
        return 0

    def _waiters_of(self, awaited: int) -> set[int]:
        """Return the greenlets to which an object's containers and callbacks would switch."""
        if awaited in self._waiters_by_object:
            return self._waiters_by_object[awaited]
        waiters = set()
        seen = {awaited}
        layer = [awaited]
        for distance in range(_FARTHEST_WAITER + 1):
            next_layer: list[int] = []
            for address in layer[:_MOST_OBJECTS_PER_STEP]:
                with contextlib.suppress(Unreadable):
                    kind = self._objects.type_of(address)
                    if distance > 0 and _GREENLET_TYPE in kind.bases:
                        if distance > 1:  # A direct reference is to the object's parent or its hub.
                            waiters.add(address)
                    elif distance == 0 or _may_list_waiters(kind):
                        referents = self._program.referents
                        next_layer += referents.contents(address, kind, _MOST_OBJECTS_PER_STEP)
            layer = [address for address in next_layer if address not in seen]
            seen.update(layer)
        self._waiters_by_object[awaited] = waiters
        return waiters
