"""Tell whether an actor has taken on new work since its walk, so that its reach is out of date.

New work shows in the actor's frames, or in a queue that it reaches. But one job after another may
lie at the same addresses, so a thread that takes jobs must not have run at all.
"""

import contextlib
import itertools
from collections.abc import Callable
from typing import NamedTuple

from hangcheck.model.snapshot import Process, Task, Thread
from hangcheck.observe.cpython.interpreter import RawFrame
from hangcheck.observe.cpython.memory import Unreadable
from hangcheck.observe.cpython.program import LoadedProgram
from hangcheck.observe.cpython.shapes import Shapes, queue_container
from hangcheck.observe.cpython.walk import Walk

_MOST_QUEUED_ITEMS = 100
_MOST_COLLECTIONS = 200
_MOST_PARTS_OF_JOB = 8


class WalkedActor(NamedTuple):
    actor: Thread | Task
    walk: Walk
    work: set[int]
    """The work that was in the actor's frames when the walk began."""
    cpu_time: int | None
    """The thread's CPU time then. This is None unless the actor is a thread that takes jobs."""


class NewWorkDetector:
    def __init__(
        self,
        program: LoadedProgram,
        process: Process,
        shapes: Shapes,
        read_cpu_time: Callable[[int], int | None],
        read_frames: Callable[[Thread | Task], list[RawFrame]],
    ) -> None:
        self._program = program
        self._process = process
        self._shapes = shapes
        self._read_cpu_time = read_cpu_time
        self._read_frames = read_frames
        self._walked: dict[int, WalkedActor] = {}
        """The key is the actor's `id()`, since a thread or a task cannot be hashed."""

    def remember(self, walked: WalkedActor) -> None:
        actor = walked.actor
        if actor.reach and actor.reach.gap:  # The actor counts as reaching everything already.
            self._walked.pop(id(actor), None)
        else:
            self._walked[id(actor)] = walked

    def actors_with_new_work(self) -> list[Thread | Task]:
        walks = {each.walk for each in self._walked.values()}
        outdated = set(filter(self._has_missed_work, walks))
        return [
            each.actor
            for each in self._walked.values()
            if each.walk in outdated or self._has_moved_on(each)
        ]

    def cpu_time_if_worker(self, actor: Thread | Task) -> int | None:
        """Return the CPU time of a thread that takes jobs, or None for any other actor."""
        if isinstance(actor, Thread) and self._takes_jobs(actor):
            return self._read_cpu_time(actor.tid)
        return None

    def work_in_frames(self, actor: Thread | Task) -> set[int]:
        """Return the callables and instances in any frame, and the collections in the user's."""
        may_carry_work = self._program.referents.may_carry_work
        work: set[int] = set()
        with contextlib.suppress(Unreadable):
            for raw in self._read_frames(actor):
                is_user_code = self._program.module_of_frame(raw).is_user_code
                values = self._program.interpreter.variables(raw).values()
                work.update(value for value in values if may_carry_work(value, is_user_code))
        return work

    def _has_missed_work(self, walk: Walk) -> bool:
        return walk.missed_freed_work or not self._queued_work(walk) <= walk.reached

    def _has_moved_on(self, walked: WalkedActor) -> bool:
        if not self.work_in_frames(walked.actor) <= walked.work:
            return True
        if walked.cpu_time is None:
            return False
        return walked.cpu_time != self.cpu_time_if_worker(walked.actor)

    def _takes_jobs(self, thread: Thread) -> bool:
        """Return True for a library's worker on a queue, or a thread that was walked before."""
        if id(thread) in self._walked:
            return True
        objects = self._process.objects
        shape = self._program.libraries.shape
        for frame in reversed(thread.frames):  # The outermost frame with a queue decides.
            if any(shape(objects[key].type).queue for key in frame.refs.values() if key in objects):
                return not frame.user
        return False

    def _queued_work(self, walk: Walk) -> set[int]:
        """Return the first items of the queues and collections reached, but for plain data."""
        objects = self._program.objects
        referents = self._program.referents
        work: set[int] = set()
        for address in walk.described_objects:
            with contextlib.suppress(Unreadable):
                if self._shapes.shape(address).queue:
                    container = queue_container(objects.attributes(address)) or address
                    kind = objects.type_of(container)
                    items = referents.contents(container, kind, _MOST_QUEUED_ITEMS)
                    work.update(filter(self._is_job, items))
        for address in itertools.islice(walk.user_collections, _MOST_COLLECTIONS):
            with contextlib.suppress(Unreadable):
                for item in objects.items(address, _MOST_QUEUED_ITEMS) or ():
                    if referents.may_carry_work(item, is_in_user_code=True):
                        work.add(item)
        return work

    def _is_job(self, address: int) -> bool:
        """A job may be a tuple, such as a function and its arguments."""
        objects = self._program.objects
        is_tuple = objects.type_of(address).name == "tuple"
        parts = (objects.items(address, _MOST_PARTS_OF_JOB) or []) if is_tuple else [address]
        return any(map(self._program.referents.may_carry_work, parts))
