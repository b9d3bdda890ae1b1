"""The reach of a process's live actors: where each walk starts, and what is kept of it."""

import contextlib
from collections.abc import Callable, Hashable

from hangcheck.model.snapshot import Obj, Process, Reach, Task, Thread
from hangcheck.observe.cpython import fields, handlers
from hangcheck.observe.cpython.heap import ProcessHeap
from hangcheck.observe.cpython.interpreter import RawFrame, ThreadState
from hangcheck.observe.cpython.jobs import Jobs, Party, Walked
from hangcheck.observe.cpython.memory import Unreadable
from hangcheck.observe.cpython.program import BUILTIN, Program
from hangcheck.observe.cpython.schedulers import stack_of
from hangcheck.observe.cpython.shapes import Shapes
from hangcheck.observe.cpython.tasks import read_task, task_addresses
from hangcheck.observe.cpython.walk import Walk
from hangcheck.observe.files import Files
from hangcheck.observe.signals import signal_name
from hangcheck.observe.source import hazards
from hangcheck.scene.usage import SUPPLIES

_MOST_OBJECTS = 150_000
"""For all the walks of one process. Past this a reach has a gap, and so proves nothing."""
_FEW_OBJECTS = 2_000
_MOST_CREWS = 6
_MOST_LISTINGS = 8
_MOST_LISTED = 100_000
"""A crew's size times its objects: each actor has a copy, in the graph and in the report."""
_STDERR = 2
_RUNS_TASK = ("asyncio.base_events", "run_until_complete")
"""The frames from this one outwards go on only when its task has finished."""
_STATE_WORDS = 40
_ENDINGS = {method for methods in SUPPLIES.values() for method in methods}
_HOOKS = {
    "gc": "callbacks",
    "sys": "meta_path path_hooks excepthook unraisablehook displayhook breakpointhook stderr",
    "threading": "excepthook _trace_hook _profile_hook",
    "warnings": "showwarning formatwarning",
}
"""What the interpreter calls by itself, from any thread."""


def merged(old: Reach | None, new: Reach) -> Reach:
    if old is None:
        return new
    return Reach(
        sorted({*old.objects, *new.objects}),
        sorted({*old.releases, *new.releases}),
        sorted({*old.shared, *new.shared}),
        sorted({*old.descriptors, *new.descriptors}),
        sorted({*old.powers, *new.powers}),
        old.gap or new.gap,
        sorted({*old.methods, *new.methods}),
        old.unlisted or new.unlisted,
        sorted({*old.lent, *new.lent}),
    )


def _is_lendable(obj: Obj | None) -> bool:
    """Only its owner can release an RLock."""
    return obj is not None and "locked" in obj.values and "owner" not in obj.values


def _crews(parties: list[Party]) -> list[list[Party]]:
    """Actors that run the same functions share a walk, and so do all beyond the first few."""
    crews: dict[Hashable, list[Party]] = {}
    for party in parties:
        key = next(((f.file, f.function) for f in reversed(party.frames) if f.user), None)
        crews.setdefault(key or tuple(f.function for f in party.frames[-4:]), []).append(party)
    found = list(crews.values())
    rest = [party for crew in found[_MOST_CREWS - 1 :] for party in crew]
    return found[: _MOST_CREWS - 1] + [rest] * bool(rest)


class Surveyor:
    def __init__(
        self,
        program: Program,
        process: Process,
        list_threads: Callable[[], set[int] | None],
        shapes: Shapes,
        open_on: Callable[[int], str],
        clock: Callable[[int], int | None],
    ) -> None:
        """`list_threads` gives the threads of one moment, or None if some came or went just then.

        `open_on` says what a descriptor is, and `clock` how much CPU time a thread has had.
        """
        self._program, self._process, self._list_threads = program, process, list_threads
        self._interpreter, self._objects = program.interpreter, program.objects
        self._shapes, self._open_on = shapes, open_on
        frames = (frame for party in process.threads_and_tasks for frame in party.frames)
        loops = (frame.loop for frame in frames if frame.loop)
        polled = (key for loop in loops for key in (*loop.objects, *loop.subjects))
        self._wanted = {*process.objects, *polled}
        self._states: dict[int, ThreadState] = {}
        self._tasks: list[int] = []
        self._budget, self._hidden = _MOST_OBJECTS, ""
        self._jobs = Jobs(program, process, shapes, clock, self._raw_frames)

    def survey(self, parties: list[Party], files: Files, briefly: bool) -> None:
        """Add to the reach of these actors, and to that of any that have begun since the look.

        `briefly`: only `with` blocks are in question, so if the source has no stray release, all
        that is left to find is one that lies ready to be called.
        """
        process, own = self._process, self._program.own_files()
        sources = [files.source(file) for file in own or ()]
        if own is not None:
            process.stray_release = any(map(hazards.has_stray_release, sources))
        self._hidden = next(filter(None, map(hazards.hidden_callback, sources)), "")
        self._budget = _FEW_OBJECTS if briefly and process.stray_release is False else _MOST_OBJECTS
        self._list({thread.tid for thread in process.threads})
        for crew in _crews(parties):
            self._walk(crew)
        self._catch_up()
        if process.handlers:
            self._handlers(walk := Walk(self._program, _MOST_OBJECTS))
            walk.finish()
            walk.give_up(self._hidden)
            process.handler_reach = merged(process.handler_reach, self._result(walk))

    def _list(self, tids: set[int]) -> None:
        self._objects.forget()
        self._states = self._interpreter.threads(tids)
        self._tasks = task_addresses(self._interpreter, self._states)

    def _catch_up(self) -> None:
        """Go on until a moment at which every actor has been walked, with the work that it has.

        Work that is passed on, to a new actor or as a new job, can keep ahead of any one walk. A
        new task often has the address of an old one, but not its name.
        """
        process, finished, was_quiet = self._process, set[int](), False
        threads = {process.pid, *(thread.tid for thread in process.threads)}
        tasks = {(task.key, task.name) for task in process.tasks}
        for _ in range(_MOST_LISTINGS):
            if (tids := self._list_threads()) is None:
                continue
            self._list(tids)
            names = {key: self._name_if_pending(key) for key in self._tasks}
            before, finished = finished, {key for key, name in names.items() if name is None}
            pending = {(key, name) for key, name in names.items() if name is not None}
            moved = self._jobs.moved()
            is_quiet = tids <= threads and pending <= tasks and finished <= before and not moved
            if is_quiet and was_quiet:  # One listing can miss a job on its way out of a queue.
                return
            was_quiet = is_quiet
            new: list[Party] = [Thread(tid) for tid in self._states if tid not in threads]
            new += [Task(key) for key, _ in sorted(pending - tasks)]
            threads.update(self._states)
            tasks.update(pending)
            for crew in _crews(moved):
                reach = self._walk(crew)
                if not all(party.frames for party in crew):
                    process.newcomers = merged(process.newcomers, reach)
            if new:
                process.newcomers = merged(process.newcomers, self._walk(new))
        gap = Reach(gap="its threads and tasks pass work on faster than it can be read")
        process.newcomers = merged(process.newcomers, gap)

    def _raw_frames(self, party: Party) -> list[RawFrame]:
        if isinstance(party, Thread):
            return self._stack(party.tid)[0] if party.tid in self._states else []
        if party.body:
            return stack_of(self._interpreter, party.body)
        task = read_task(self._interpreter, party.key) if party.key in self._tasks else None
        return task.frames if task else []

    def _walk(self, crew: list[Party]) -> Reach:
        """The walk adds to the reach of each."""
        clocks = {id(party): self._jobs.clock(party) for party in crew}
        self._objects.forget()
        walk, work = Walk(self._program, self._budget), {}
        for party in crew:
            work[id(party)] = self._jobs.work(party)
            try:
                if isinstance(party, Thread):
                    self._thread(walk, party)
                elif party.body:
                    self._frames(walk, stack_of(self._interpreter, party.body))
                elif party.key in self._tasks:
                    self._task(walk, party.key)
            except Unreadable:
                walk.give_up("its frames could not be read")
        self._shared_roots(walk)
        walk.finish()
        walk.give_up(self._hidden)
        self._budget, reach = max(walk.budget, _FEW_OBJECTS), self._result(walk)
        if len(crew) * len(reach.objects) > _MOST_LISTED:
            reach.objects, reach.unlisted = [], True
        for party in crew:
            party.reach = merged(party.reach, reach)
            self._jobs.remember(Walked(party, work[id(party)], walk, clocks[id(party)]))
        return reach

    def _name_if_pending(self, key: int) -> str | None:
        with contextlib.suppress(Unreadable):
            return task.name if (task := read_task(self._interpreter, key)) else None
        return ""

    def check_tasks(self) -> None:
        """Mark the tasks that still await what they did at the look."""
        for task in (task for task in self._process.tasks if not task.runtime):
            task.still = False
            with contextlib.suppress(Unreadable):
                if now := read_task(self._interpreter, task.key):
                    lines = [frame.line for frame in now.frames] == [f.line for f in task.frames]
                    task.still = lines and now.awaits == task.awaits

    def _place(self, raw: RawFrame) -> tuple[str, str]:
        return self._program.module(self._interpreter.globals_address(raw)).name, raw.code.name

    def _stack(self, tid: int) -> tuple[list[RawFrame], list[RawFrame], int]:
        """A thread's frames; those of them that wait for a task to finish; and that task."""
        raws = self._interpreter.steady_stack(self._states[tid].address)
        for index, raw in enumerate(raws):
            if self._place(raw) == _RUNS_TASK:
                task = self._interpreter.variables(raw).get("future", 0)
                if any(task == known.key for known in self._process.tasks):
                    return raws[:index], raws[index:], task
        return raws, [], 0

    def _quiet_frames(self, raws: list[RawFrame]) -> int:
        """How many of the innermost frames only carry out a call that wakes no one."""
        count, known = 0, self._program.known
        for index, raw in enumerate(raws):
            if self._place(raw)[0].partition(".")[0] not in known.machinery:
                break
            owner = self._interpreter.variables(raw).get("self")
            shape = owner and self._interpreter.shape(self._objects.type_of(owner), known)
            count = index + 1 if shape and raw.code.name in shape.quiet.split() else count
        return count

    def _frames(self, walk: Walk, raws: list[RawFrame], first: int = 0) -> None:
        has_begun = False
        for index, raw in enumerate(raws):
            if not self._program.known.has_trait("starts actor", *self._place(raw)):
                has_begun |= raw.code.name == "run"
                if index >= first:
                    walk.frame(raw, raws[index - 1] if index else None)
            elif thread := self._interpreter.variables(raw).get("self"):
                if not has_begun or raws[0].code.name == "run":
                    walk.instance(thread, self._objects.type_of(thread), unseal=True)

    def _has_ended(self, tid: int) -> bool:
        self._objects.forget()
        return tid not in self._interpreter.threads({tid})

    def _thread(self, walk: Walk, thread: Thread) -> None:
        if thread.tid not in self._states:
            return  # It has ended. Whom it woke is not still, and whom it started is new.
        raws, _, _ = self._stack(thread.tid)
        if not raws and not self._has_ended(thread.tid):
            walk.give_up("it runs native code")
        # A forked worker never returns into its parent's frames, or the one that forked it.
        if inherited := len(thread.frames) - self._program.known.count_own_frames(thread.frames):
            raws = raws[: -inherited - 1]
        self._frames(walk, raws, self._quiet_frames(raws))
        words = self._interpreter.memory.words(self._states[thread.tid].address, _STATE_WORDS)
        for word in filter(self._program.referents.is_object, words):
            is_context = self._objects.type_of(word).name.rpartition(".")[2] == "Context"
            if is_context or self._is_a_users(word):  # A trace or profile function, for one.
                walk.hand_on([word])
        if thread.main:
            self._handlers(walk)

    def _is_a_users(self, address: int) -> bool:
        """Whether it is a callable, or an instance, that the user may have put where it is."""
        kind = self._objects.type_of(address)
        if kind.name == "function":
            return self._program.module(self._program.referents.function(address).globals).own
        is_bound = kind.name in BUILTIN and self._shapes.name(
            self._objects.field(address, fields.METHOD_SELF) or address
        )
        return (
            kind.name in ("method", "functools.partial")
            or bool(is_bound)
            or self._program.is_own(kind)
        )

    def _handlers(self, walk: Walk) -> None:
        """Signal handlers run on the main thread, at any moment."""
        own, table = self._process.handlers or {}, handlers.set_from_python(self._interpreter)
        if table is None or handlers.NATIVE in own.values():
            return walk.give_up("it has a signal handler that cannot be looked into")
        walk.hand_on(handler for number, handler in table.items() if signal_name(number) in own)
        if own:  # asyncio keeps the callbacks of `add_signal_handler` in its loop.
            heap = ProcessHeap(self._program, lambda: self._main_stack)
            loop = heap.main_variable("asyncio.base_events", "run_forever", "self")
            walk.hand_on([heap.attribute(loop, "_signal_handlers")])

    @property
    def _main_stack(self) -> list[RawFrame]:
        state = self._states.get(self._process.pid)
        return self._interpreter.steady_stack(state.address) if state else []

    def _task(self, walk: Walk, key: int) -> None:
        walk.instance(key, self._objects.type_of(key), unseal=True)
        for thread in self._process.threads:
            runs = any((f.module, f.name) == _RUNS_TASK for f in thread.frames)
            if runs and thread.tid in self._states:
                _, outer, task = self._stack(thread.tid)
                self._frames(walk, outer if task == key else [])

    def _shared_roots(self, walk: Walk) -> None:
        """Any thread may set off a hook, or a collection that finalises what is unreachable."""
        for module, names in _HOOKS.items():
            for hook in filter(None, (self._interpreter.member(module, n) for n in names.split())):
                with contextlib.suppress(Unreadable):
                    walk.hand_on(filter(self._is_a_users, self._objects.items(hook) or [hook]))
        with contextlib.suppress(Unreadable):
            if finalize := self._interpreter.member("weakref", "finalize"):
                for entry in (
                    self._objects.items(self._objects.attribute(finalize, "_registry")) or ()
                ):
                    parts = self._objects.attributes(entry).items()
                    walk.hand_on(value for name, value in parts if name != "weakref")

    def _result(self, walk: Walk) -> Reach:
        shared, numbers = set(), {_STDERR, *walk.descriptors}
        for obj in filter(None, map(self._shapes.add, walk.shaped)):
            shared.add(obj.shared)
            numbers.add(obj.values.get("fd", -1))
        return Reach(
            sorted(self._wanted.intersection({*walk.reached, *walk.changed})),
            sorted(self._wanted & walk.released),
            sorted(shared - {""}),
            sorted(set(map(self._open_on, numbers - {-1})) - {""}),
            sorted(walk.powers),
            walk.gap,
            sorted(_ENDINGS & walk.methods),
            lent=self._lent(walk),
        )

    def _lent(self, walk: Walk) -> list[int]:
        """The plain locks that a library's code could release on behalf of their holder.

        With a gap, nearly every walk has some lock and some library's stray `release()`. Then only
        a lock counts that such code is seen to have.
        """
        objects, lent = self._process.objects, set(walk.ready_releases)
        plain = {key for key in self._wanted & walk.reached if _is_lendable(objects.get(key))}
        for file, locks in walk.library_releases.items():
            candidates = plain & locks if walk.gap else plain
            if candidates and hazards.has_stray_release(self._program.source(file)):
                lent |= candidates
        return sorted(lent & plain)
