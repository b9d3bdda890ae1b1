"""The tasks of libraries that have a scheduler of their own, and greenlets."""

import contextlib
from collections.abc import Callable, Iterator, Sized
from typing import NamedTuple

from hangcheck.model.snapshot import Frame, Task, Thread
from hangcheck.observe.cpython.heap import ProcessHeap
from hangcheck.observe.cpython.interpreter import Interpreter, RawFrame
from hangcheck.observe.cpython.memory import Unreadable
from hangcheck.observe.cpython.program import Program
from hangcheck.observe.cpython.shapes import Shapes
from hangcheck.observe.cpython.tasks import MOST_TASKS, chain
from hangcheck.scene.schedulers import Scheduler, Suspended

_GREENLET = "greenlet.greenlet"
_STATE, _STATE_WORDS = 2, 32
_LINKS = ("list", "tuple", "collections.deque", "set", "method", "builtin_function_or_method")
_MOST_STEPS, _MOST_SEEN = 4, 3000


class Run(NamedTuple):
    library: Scheduler
    tid: int
    tasks: list[Suspended]
    is_idle: bool = True
    """The scheduler's frames are on that thread's stack."""


def stack_of(interpreter: Interpreter, body: int) -> list[RawFrame]:
    """The frames of a suspended coroutine or greenlet, innermost first."""
    objects, memory = interpreter.objects, interpreter.memory
    if _GREENLET not in objects.type_of(body).bases:
        return chain(interpreter, body)
    # Its state follows its weak references and its dict. A frame there is the top one.
    for word in memory.words(objects.field(body, _STATE), _STATE_WORDS):
        with contextlib.suppress(Unreadable):
            if word >> 16 and objects.type_of(word).name == "frame":
                return interpreter.stack_from(interpreter.frame_in(word))
    return []


class Schedulers:
    def __init__(self, program: Program, shapes: Shapes) -> None:
        self._program, self._shapes, self._objects = program, shapes, program.objects
        self._heap = ProcessHeap(program, list)
        self._waiters: dict[int, set[int]] = {}
        self.has_too_many = False
        """Some scheduler has more tasks than are read, and so none of its own were."""

    def runs(self, threads: list[Thread], stack: Callable[[int], list[RawFrame]]) -> Iterator[Run]:
        """`stack` reads a thread's frames."""
        frames = [(thread, frame) for thread in threads for frame in thread.frames]
        modules = {frame.module for _, frame in frames}
        for library in (each for each in self._program.known.all if isinstance(each, Scheduler)):
            is_seen = library.loop_frame[0] in modules
            places = [
                (thread, frame)
                for thread, frame in (frames if is_seen else ())
                if not frame.user and library.has_loop_frame([frame])
            ]
            if library.hub:
                # While a greenlet runs, the hub's frames are on no thread's stack.
                thread = places[0][0] if places else threads[0]
                if (found := self._greenlets(library)) is not None:
                    yield Run(library, thread.tid, found, bool(places))
                continue
            for thread, frame in places:
                for raw in [raw for raw in stack(thread.tid) if raw.line == frame.line][-1:]:
                    variables = self._program.interpreter.variables(raw)
                    found = self._heap.ask(library, library.tasks, variables)
                    if found is not None and self._are_few(found):
                        yield Run(library, thread.tid, found)

    def _are_few(self, tasks: Sized) -> bool:
        self.has_too_many |= len(tasks) > MOST_TASKS
        return len(tasks) <= MOST_TASKS

    def _greenlets(self, library: Scheduler) -> list[Suspended] | None:
        if not self._heap.member(library.hub, "__name__"):
            return None
        found = self._heap.instances(self._heap.member("greenlet", "greenlet"))
        if found is None or not self._are_few(found):
            return None
        return [Suspended(address, address) for address in found]

    def task(
        self, run: Run, found: Suspended, raws: list[RawFrame], frames: list[Frame]
    ) -> Task | None:
        """None for one that has not begun, is running, or is the scheduler itself."""
        if not frames or run.library.has_loop_frame(frames):
            return None
        starter = len(frames) > 1 and frames[-1].name in ("main", "run")
        entry = next((frame for frame in reversed(frames) if frame.user), frames[-1 - starter])
        is_main = found.main or frames[-1].name in ("<module>", "_run_module_as_main")
        name = entry.name
        awaits = found.awaits if self._shapes.add(found.awaits) else 0
        if run.library.hub:
            name = f"greenlet {'main' if is_main else name}"
            awaits = self._awaited(found.key, raws[0], frames[0])
        self._shapes.add(found.key)
        return Task(
            found.key, name, 0, awaits, frames,
            runtime=run.library.name, body=found.body, thread=run.tid, main=is_main,
        )  # fmt: skip

    def _awaited(self, greenlet: int, raw: RawFrame, frame: Frame) -> int:
        """gevent's primitives are compiled, and leave no frame. The right one lists the waiter."""
        candidates = list(frame.refs.values())
        for operand in filter(None, self._program.interpreter.operands(raw)):
            with contextlib.suppress(Unreadable):
                candidates.append(self._objects.bound_to(operand) or operand)
        for address in candidates:
            with contextlib.suppress(Unreadable):
                if address != greenlet and self._shapes.shape(address).wait:
                    if greenlet in self._listed_by(address) and self._shapes.add(address):
                        return address
        return 0

    def _listed_by(self, root: int) -> set[int]:
        """The greenlets that an object's containers and callbacks would switch to."""
        if root not in self._waiters:
            found, seen, layer = set(), {root}, [root]
            for step in range(_MOST_STEPS + 1):
                inner: list[int] = []
                for address in layer[:_MOST_SEEN]:
                    with contextlib.suppress(Unreadable):
                        kind = self._objects.type_of(address)
                        if step and _GREENLET in kind.bases:
                            found |= {address} if step > 1 else set()  # Not its parent or its hub.
                        elif not step or kind.name in _LINKS or kind.name.endswith("Waiter"):
                            inner += self._program.referents.contents(address, kind, _MOST_SEEN)
                layer = [address for address in inner if address not in seen]
                seen.update(layer)
            self._waiters[root] = found
        return self._waiters[root]
