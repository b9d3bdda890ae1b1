"""Find the reach of a process's live actors: all that their code could ever touch.

A waiter is stuck only if no live actor can reach what it awaits. `roots.py` says where each walk
starts, and `walk.py` follows the code from there. This module shares the walks among the actors,
repeats them while work moves from one actor to another, and keeps what a proof needs of each.
"""

import contextlib
from collections.abc import Callable, Hashable

from hangcheck.model.snapshot import Obj, Process, Reach, Task, Thread
from hangcheck.observe.cpython.memory import Unreadable
from hangcheck.observe.cpython.new_work import NewWorkDetector, WalkedActor
from hangcheck.observe.cpython.program import LoadedProgram
from hangcheck.observe.cpython.roots import WalkRoots
from hangcheck.observe.cpython.shapes import Shapes
from hangcheck.observe.cpython.tasks import read_task
from hangcheck.observe.cpython.walk import Walk
from hangcheck.observe.files import Files
from hangcheck.observe.source import hazards
from hangcheck.scene.usage import SUPPLIES

_MOST_OBJECTS = 150_000
"""The budget of all the walks of one process. Past this a reach has a gap, and proves nothing."""
_SMALL_BUDGET = 2_000
"""The budget of a brief survey, and the least that any walk gets."""
_MOST_CREWS = 6
_MOST_LISTINGS = 8
_MOST_LISTED = 100_000
"""The limit on a crew's size times its objects, since each actor has a copy in the report."""
_STANDARD_ERROR = 2
_METHODS_THAT_END_WAITS = {method for methods in SUPPLIES.values() for method in methods}

Crew = list[Thread | Task]
"""The actors that share one walk, and so get the same reach."""


def merge_reaches(old: Reach | None, new: Reach) -> Reach:
    """Return a reach that has all that either of the two has."""
    if old is None:
        return new
    return Reach(
        objects=sorted({*old.objects, *new.objects}),
        releases=sorted({*old.releases, *new.releases}),
        shared=sorted({*old.shared, *new.shared}),
        descriptors=sorted({*old.descriptors, *new.descriptors}),
        powers=sorted({*old.powers, *new.powers}),
        gap=old.gap or new.gap,
        methods=sorted({*old.methods, *new.methods}),
        unlisted=old.unlisted or new.unlisted,
        lent=sorted({*old.lent, *new.lent}),
    )


def _is_ownerless_lock(obj: Obj | None) -> bool:
    """Any thread can release such a lock, whereas only its owner can release an RLock."""
    return obj is not None and "locked" in obj.values and "owner" not in obj.values


def _crew_key(actor: Thread | Task) -> Hashable:
    for frame in reversed(actor.frames):
        if frame.user:
            return frame.file, frame.function
    return tuple(frame.function for frame in actor.frames[-4:])


def _group_into_crews(actors: list[Thread | Task]) -> list[Crew]:
    """Actors that began in the same function share a walk, and so do all beyond the first few."""
    by_key: dict[Hashable, Crew] = {}
    for actor in actors:
        by_key.setdefault(_crew_key(actor), []).append(actor)
    crews = list(by_key.values())
    if len(crews) > _MOST_CREWS:
        crews[_MOST_CREWS - 1 :] = [[actor for crew in crews[_MOST_CREWS - 1 :] for actor in crew]]
    return crews


class ReachFinder:
    """Finds the reach of the actors of one process, after a look has filled that process in."""

    def __init__(
        self,
        program: LoadedProgram,
        process: Process,
        list_threads: Callable[[], set[int] | None],
        shapes: Shapes,
        open_on: Callable[[int], str],
        clock: Callable[[int], int | None],
    ) -> None:
        """`list_threads` gives the threads of one moment, or None if some came or went just then.

        `open_on` says what a descriptor is open on, and `clock` how much CPU time a thread has had.
        """
        self._program = program
        self._process = process
        self._list_threads = list_threads
        self._shapes = shapes
        self._open_on = open_on
        self._roots = WalkRoots(program, process, shapes)
        self._new_work = NewWorkDetector(program, process, shapes, clock, self._roots.frames_of)
        self._budget = _MOST_OBJECTS
        self._gap_in_source = ""
        """A callback that any thread may run and no walk can find is a gap in every reach."""
        self._awaited_or_polled = set(process.objects)
        """Only these objects are listed in a reach."""
        for actor in process.threads_and_tasks:
            for loop in (frame.loop for frame in actor.frames if frame.loop):
                self._awaited_or_polled.update(loop.objects, loop.subjects)

    def find_reach(self, actors: list[Thread | Task], files: Files, briefly: bool) -> None:
        """Add to the reach of these actors, and to that of any that have begun since the look.

        `briefly` says that only the locks of `with` blocks are in question. If the source has no
        stray release, all that is then left to find is a `release` that lies ready to be called.
        """
        process = self._process
        user_files = self._program.user_files()
        sources = [files.source(file) for file in user_files or ()]
        if user_files is not None:
            process.stray_release = any(map(hazards.has_stray_release, sources))
        self._gap_in_source = next(filter(None, map(hazards.hidden_callback, sources)), "")
        self._budget = (
            _SMALL_BUDGET if briefly and process.stray_release is False else _MOST_OBJECTS
        )
        self._roots.list_actors({thread.tid for thread in process.threads})
        for crew in _group_into_crews(actors):
            self._walk_crew(crew)
        self._catch_up_with_new_work()
        if process.handlers:
            walk = Walk(self._program, _MOST_OBJECTS)
            self._roots.add_signal_handlers(walk)
            process.handler_reach = merge_reaches(process.handler_reach, self._run_walk(walk))

    def mark_still_tasks(self) -> None:
        """Mark as still each asyncio task that is where it was at the look, in the same wait."""
        for task in (task for task in self._process.tasks if not task.runtime):
            task.still = False
            with contextlib.suppress(Unreadable):
                if now := read_task(self._program.interpreter, task.key):
                    same_lines = [f.line for f in now.frames] == [f.line for f in task.frames]
                    task.still = same_lines and now.awaits == task.awaits

    def _catch_up_with_new_work(self) -> None:
        """Go on until a moment at which every actor has been walked, with the work that it has.

        Work that is passed on, to a new actor or as a new job, can keep ahead of any one walk.
        """
        process = self._process
        seen_threads = {process.pid, *(thread.tid for thread in process.threads)}
        # A new task often has the address of an old one, but not its name.
        seen_tasks = {(task.key, task.name) for task in process.tasks}
        finished_before: set[int] = set()
        was_settled = False
        for _ in range(_MOST_LISTINGS):
            if (tids := self._list_threads()) is None:
                continue
            self._roots.list_actors(tids)
            pending, finished = self._pending_and_finished_tasks()
            with_new_work = self._new_work.actors_with_new_work()
            has_same_actors = tids <= seen_threads and pending <= seen_tasks
            is_settled = has_same_actors and finished <= finished_before and not with_new_work
            if is_settled and was_settled:  # One listing can miss a job on its way out of a queue.
                return
            was_settled = is_settled
            finished_before = finished
            python_threads = self._roots.thread_states
            newcomers: Crew = [Thread(tid) for tid in python_threads if tid not in seen_threads]
            newcomers += [Task(key) for key, _ in sorted(pending - seen_tasks)]
            seen_threads.update(python_threads)
            seen_tasks.update(pending)
            for crew in _group_into_crews(with_new_work):
                reach = self._walk_crew(crew)
                # An earlier newcomer has no frames, and is not in the snapshot to keep its reach.
                if not all(actor.frames for actor in crew):
                    process.newcomers = merge_reaches(process.newcomers, reach)
            if newcomers:
                process.newcomers = merge_reaches(process.newcomers, self._walk_crew(newcomers))
        gap = Reach(gap="its threads and tasks pass work on faster than hangcheck can read it")
        process.newcomers = merge_reaches(process.newcomers, gap)

    def _pending_and_finished_tasks(self) -> tuple[set[tuple[int, str]], set[int]]:
        """A pending task comes with its name. One that cannot be read is pending, with no name."""
        pending, finished = set(), set()
        for address in self._roots.asyncio_tasks:
            try:
                if task := read_task(self._program.interpreter, address):
                    pending.add((address, task.name))
                else:
                    finished.add(address)
            except Unreadable:
                pending.add((address, ""))
        return pending, finished

    def _walk_crew(self, crew: Crew) -> Reach:
        """Walk from all these actors at once, and add the result to the reach of each."""
        # The clocks are read before the memory, so that any run during the walk will show.
        cpu_times = [self._new_work.cpu_time_if_worker(actor) for actor in crew]
        self._program.objects.forget()
        walk = Walk(self._program, self._budget)
        walked = []
        for actor, cpu_time in zip(crew, cpu_times, strict=True):
            walked.append(WalkedActor(actor, walk, self._new_work.work_in_frames(actor), cpu_time))
            self._roots.add_actor(walk, actor)
        self._roots.add_hooks_and_finalisers(walk)
        reach = self._run_walk(walk)
        self._budget = max(walk.budget, _SMALL_BUDGET)
        if len(crew) * len(reach.objects) > _MOST_LISTED:
            reach.objects = []
            reach.unlisted = True
        for each in walked:
            each.actor.reach = merge_reaches(each.actor.reach, reach)
            self._new_work.remember(each)
        return reach

    def _run_walk(self, walk: Walk) -> Reach:
        walk.run()
        walk.record_gap(self._gap_in_source)
        shared_keys = set()
        descriptors = {_STANDARD_ERROR, *walk.descriptor_numbers.in_use()}
        for obj in filter(None, map(self._shapes.copy, walk.described_objects)):
            shared_keys.add(obj.shared)
            descriptors.add(obj.values.get("fd", -1))
        return Reach(
            objects=sorted(self._awaited_or_polled & (walk.reached | walk.changed)),
            releases=sorted(self._awaited_or_polled & walk.released),
            shared=sorted(shared_keys - {""}),
            descriptors=sorted(set(map(self._open_on, descriptors - {-1})) - {""}),
            powers=sorted(walk.powers),
            gap=walk.gap,
            methods=sorted(_METHODS_THAT_END_WAITS & walk.method_names),
            lent=self._locks_that_libraries_may_release(walk),
        )

    def _locks_that_libraries_may_release(self, walk: Walk) -> list[int]:
        """Return the plain locks that a library's code could release on behalf of their holder.

        With a gap, nearly every walk has some lock and some library's stray `release()`. Then a
        lock counts only if such code is seen to have it.
        """
        reached = self._awaited_or_polled & walk.reached
        locks = {key for key in reached if _is_ownerless_lock(self._process.objects.get(key))}
        releasable = locks & walk.stored_releases
        for file, seen_locks in walk.third_party_releases.items():
            candidates = locks & seen_locks if walk.gap else locks
            if candidates and hazards.has_stray_release(self._program.files.source(file)):
                releasable |= candidates
        return sorted(releasable)
