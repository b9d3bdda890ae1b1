"""The base of libraries with tasks of their own, which take turns on one thread."""

from collections.abc import Iterable, Mapping
from types import MappingProxyType
from typing import NamedTuple

from hangcheck.model.diagnosis import Kind
from hangcheck.model.snapshot import Frame
from hangcheck.scene.actors import Actor
from hangcheck.scene.calls import Calls, wait_by_table
from hangcheck.scene.index import Scene
from hangcheck.scene.kernel import syscall_wait
from hangcheck.scene.library import Library, Mark
from hangcheck.scene.shapes import Heap
from hangcheck.scene.waits import Wait


class Suspended(NamedTuple):
    """A task as its scheduler lists it. Each number is an address."""

    key: int
    body: int
    """The task's coroutine or greenlet."""
    awaits: int = 0
    main: bool = False


class Scheduler(Library):
    loop = ""
    """What the library's users call its loop, as in "gevent's hub"."""
    loop_frame = ("", "")
    """The module and function that run the tasks."""
    unblock = ""
    """The advice on how to do blocking work without blocking the loop."""
    calls: Calls = MappingProxyType({})
    hub = ""
    """The module that, once loaded, makes each greenlet one of the tasks."""
    runs_callbacks = False
    """The loop does work outside its tasks too, so a loop that wakes may be getting on."""

    def tasks(self, heap: Heap, variables: Mapping[str, int]) -> list[Suspended] | None:
        """List the tasks, given the variables of the loop's frame. None means "not found"."""
        return None

    def task_wait(self, scene: Scene, actor: Actor) -> Wait | None:
        return wait_by_table(scene, actor, self.calls)

    def has_loop_frame(self, frames: Iterable[Frame]) -> bool:
        return any((frame.module, frame.name) == self.loop_frame for frame in frames)

    def _is_polling(self, actor: Actor) -> bool:
        """Whether a thread is in the loop itself, and in no code that the loop has called."""
        polls = actor.syscall is None or actor.syscall.call in ("poll", "sleep")
        return polls and self.has_loop_frame(actor.library_frames)

    def is_blocked(self, actor: Actor) -> bool:
        """Whether this is the loop's thread, in a wait that lets no task run."""
        thread = actor.thread
        if not thread or thread.state == "running" or thread.wants_gil:
            return False
        is_loops = bool(actor.tasks) or self.has_loop_frame(actor.frames)
        return is_loops and not self._is_polling(actor)

    def marks(self, scene: Scene, actor: Actor) -> Iterable[Mark]:
        return ["in callback"] if self.is_blocked(actor) else []

    def wait(self, scene: Scene, actor: Actor) -> Wait | None:
        if actor.task and actor.scheduler is self:
            threads = scene.find(actor.process, "tid", actor.task.thread)
            if any(map(self.is_blocked, threads)):
                wait = turn_wait(self.loop, threads)
            else:
                wait = self.task_wait(scene, actor) or Wait("unknown", f"waits inside {self.name}")
            wait.loop_thread = threads
            return wait
        return self._loop_wait(scene, actor) if actor.thread and self._is_polling(actor) else None

    def _loop_wait(self, scene: Scene, actor: Actor) -> Wait:
        text = f"runs {self.loop}"
        if mains := [each for each in actor.tasks if each.task and each.task.main]:
            return Wait("loop", text, blocked_by=mains[:1])
        polled = syscall_wait(scene, actor)
        if polled and (polled.kind == "outside" or (polled.blocked_by and not actor.tasks)):
            return polled
        return Wait("loop", text, possible_wakers=actor.tasks[:64])

    def fix(self, actor: Actor, kind: Kind) -> str:
        blocks_own_loop = kind in ("callback-deadlock", "self-deadlock") and self.is_blocked(actor)
        return self.unblock if blocks_own_loop else super().fix(actor, kind)


def turn_wait(loop: str, threads: list[Actor]) -> Wait:
    """The wait of every task of a loop whose thread is blocked."""
    return Wait("loop", f"waits for its turn on {loop}", blocked_by=threads, relation="dispatcher")
