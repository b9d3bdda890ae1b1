"""Whether an actor has taken on new work since it was walked, so that its reach is out of date.

New work shows in its frames or in a queue that it reaches. But one job after another may lie at the
same addresses, so a thread that takes jobs must not have run at all.
"""

import contextlib
import itertools
from collections.abc import Callable
from typing import NamedTuple

from hangcheck.model.snapshot import Process, Task, Thread
from hangcheck.observe.cpython.interpreter import RawFrame
from hangcheck.observe.cpython.memory import Unreadable
from hangcheck.observe.cpython.program import Program
from hangcheck.observe.cpython.shapes import Shapes
from hangcheck.observe.cpython.walk import Walk

_MOST_QUEUED, _MOST_COLLECTIONS = 100, 200

Party = Thread | Task


class Walked(NamedTuple):
    party: Party
    work: set[int]
    """What its frames had then."""
    walk: Walk
    clock: int | None
    """The thread's CPU time then, if it takes jobs."""


class Jobs:
    def __init__(
        self,
        program: Program,
        process: Process,
        shapes: Shapes,
        clock: Callable[[int], int | None],
        frames: Callable[[Party], list[RawFrame]],
    ) -> None:
        self._program, self._process, self._shapes = program, process, shapes
        self._clock, self._frames = clock, frames
        self._walked: dict[int, Walked] = {}
        """By the actor's id."""

    def remember(self, walked: Walked) -> None:
        party = walked.party
        self._walked[id(party)] = walked
        if party.reach and party.reach.gap:  # It counts as reaching everything already.
            del self._walked[id(party)]

    def moved(self) -> list[Party]:
        walks = {each.walk for each in self._walked.values()}
        stale = {walk for walk in walks if walk.is_torn or not self._queued(walk) <= walk.reached}
        return [
            party
            for party, had, walk, clock in self._walked.values()
            if walk in stale
            or self.work(party) - had
            or (clock is not None and clock != self.clock(party))
        ]

    def clock(self, party: Party) -> int | None:
        """The thread's CPU time, if it is a thread that takes jobs."""
        if isinstance(party, Thread) and self._takes_jobs(party):
            return self._clock(party.tid)
        return None

    def work(self, party: Party) -> set[int]:
        """The callables and instances in its frames, and the collections in the user's."""
        interpreter, referents = self._program.interpreter, self._program.referents
        found: set[int] = set()
        with contextlib.suppress(Unreadable):
            for raw in self._frames(party):
                is_own = self._program.module(interpreter.globals_address(raw)).own
                values = interpreter.variables(raw).values()
                found.update(value for value in values if referents.carries_work(value, is_own))
        return found

    def _takes_jobs(self, thread: Thread) -> bool:
        """Whether the thread is a library's worker on a queue, or was seen with new work."""
        objects, shape = self._process.objects, self._program.known.shape
        for frame in reversed(thread.frames):
            if any(shape(objects[key].type).queue for key in frame.refs.values() if key in objects):
                return not frame.user or id(thread) in self._walked
        return id(thread) in self._walked

    def _queued(self, walk: Walk) -> set[int]:
        """The first items of the queues and collections that a walk has reached, but plain data."""
        objects, referents, found = self._program.objects, self._program.referents, set[int]()
        for address in walk.shaped:
            with contextlib.suppress(Unreadable):
                if self._shapes.shape(address).queue:
                    parts = objects.attributes(address)
                    holder = parts.get("queue") or parts.get("_queue") or address
                    items = referents.contents(holder, objects.type_of(holder), _MOST_QUEUED)
                    found.update(filter(self._is_job, items))
        for address in itertools.islice(walk.collections, _MOST_COLLECTIONS):
            with contextlib.suppress(Unreadable):
                items = objects.items(address, _MOST_QUEUED) or []
                found.update(item for item in items if referents.carries_work(item, is_users=True))
        return found

    def _is_job(self, address: int) -> bool:
        objects = self._program.objects
        is_tuple = objects.type_of(address).name == "tuple"
        parts = (objects.items(address, 8) or []) if is_tuple else [address]
        return any(map(self._program.referents.carries_work, parts))
