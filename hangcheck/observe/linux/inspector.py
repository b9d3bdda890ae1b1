"""Read a process from /proc and from its memory, without stopping or signalling it."""

import contextlib
import functools
import os
import time
from collections.abc import Callable, Hashable, Iterator
from dataclasses import replace
from typing import NamedTuple, TypeVar

from hangcheck import libraries, parallel
from hangcheck.model.snapshot import Process, Reach, Task, Thread
from hangcheck.observe.cpython import reach
from hangcheck.observe.cpython.beats import read_beats
from hangcheck.observe.cpython.check import fits
from hangcheck.observe.cpython.interpreter import Caches, Interpreter
from hangcheck.observe.cpython.landmarks import plain_values
from hangcheck.observe.cpython.locate import Runtime, locate
from hangcheck.observe.cpython.marks import Marks, read_marks, task_positions
from hangcheck.observe.cpython.memory import LiveMemory, Memory, Unreadable
from hangcheck.observe.cpython.places import Places
from hangcheck.observe.cpython.program import Program
from hangcheck.observe.cpython.reader import Reader
from hangcheck.observe.cpython.readings import Reading
from hangcheck.observe.cpython.shapes import Shapes
from hangcheck.observe.cpython.tasks import MOST_TASKS
from hangcheck.observe.cpython.usage import Usage
from hangcheck.observe.files import Files
from hangcheck.observe.inspection import Counters, Depth, Inspector, View
from hangcheck.observe.linux import alarms, kernel, namespaces, proc
from hangcheck.observe.linux.census import Census
from hangcheck.observe.linux.clients import recent_clients
from hangcheck.observe.linux.descriptors import Descriptors, data_passed, open_devices, open_on
from hangcheck.observe.linux.maps import Maps, shared_key
from hangcheck.observe.linux.rings import has_async_io
from hangcheck.observe.root import Root
from hangcheck.observe.tree import Member, Tree
from hangcheck.scene.beats import Bar, LoopState

T = TypeVar("T")

_SHORT_TURN = 300_000
"""Nanoseconds on a CPU: a thread whose turns are shorter does little but wake and wait again."""
_OPAQUE = (
    "this release cannot read the memory of its Python {}, so no hang is proven and no stall is "
    "called"
)
_MANY_TASKS = f"it has more than {MOST_TASKS:,} tasks, so not all were read and no hang is proven"
_NO_MAIN_THREAD = "its main thread has ended, so the kernel does not show its files or its memory"
_CORE_SHARE = 4
"""The fewest processes for which another core is worth a fork."""
_TRIES_FOR_DOZERS = 100
"""For a whole look, so that a large tree takes no longer."""


class _Read(NamedTuple):
    """A view, and what was learnt with it that later looks need."""

    view: View | None
    runtime: Runtime | None
    ids: namespaces.Ids | None
    root: Root | None


def _dozers(view: View, last: View) -> set[int]:
    """The threads that have had only short turns on a CPU since the last look."""
    pairs = ((tid, now, last.counters.get(tid, now)) for tid, now in view.counters.items())
    return {
        tid for tid, now, old in pairs if now.run - old.run < _SHORT_TURN * (now.turns - old.turns)
    }


class LinuxInspector(Inspector):
    def __init__(self, tree: Tree) -> None:
        self._tree, self._given, self._known = tree, tree.given(), libraries.known()
        self._runtimes: dict[int, Runtime] = {}
        """By pid, as found at the last look."""
        self._checked: set[Hashable] = set()
        self._places: dict[int, Places] = {}
        self._ids: dict[int, namespaces.Ids] = {}
        self._parents: dict[int, int] = {}
        """The tree, listed once a look, and only if some of it is in a pid namespace."""
        self._censuses: dict[int, Census] = {}
        self._spare_tries = _TRIES_FOR_DOZERS
        self._caches: dict[int, Caches] = {}
        """By the runtime's address, which forked processes share along with their code."""

    def counters(self, pid: int) -> dict[int, Counters]:
        return kernel.counters(pid)

    def threads(self, pid: int) -> set[int] | None:
        return kernel.threads(pid)

    def views(self, last: dict[Member, View | None], files: Files, depth: Depth) -> list[View]:
        def view(member: Member) -> View | None:
            return self.view(member, files, depth, last[member])

        def on_any_core(member: Member) -> _Read | None:
            """None once a new notebook has been met, since those are numbered in turn."""
            found, pid = view(member), member.pid
            read = _Read(found, self._runtimes.get(pid), self._ids.get(pid), files.roots.get(pid))
            return read if os.getpid() == own or len(files.cells) == cells else None

        # The first leaves code and types in the caches, which its forks have at the same places.
        members = list(last)
        views = list(map(view, members[:1]))
        own, cells, rest = os.getpid(), len(files.cells), members[1:]
        for member, read in zip(rest, parallel.spread(on_any_core, rest, _CORE_SHARE), strict=True):
            views.append(self._adopt(read, files) if read else view(member))
        found = {each.process.pid: each for each in views if each}
        for child in (each.process for each in found.values() if not each.is_python):
            tried = found[child.ppid].spawned.get(child.pid) if child.ppid in found else None
            if tried and alarms.has_none(child, tried):
                child.alarm = False
        return list(found.values())

    def _adopt(self, read: _Read, files: Files) -> View | None:
        if read.view:
            pid = read.view.process.pid
            self._runtimes |= {pid: read.runtime} if read.runtime else {}
            self._ids |= {pid: read.ids} if read.ids else {}
            files.roots |= {pid: read.root} if read.root else {}
            files.enter(pid)
            files.note_command(read.view.process.argv)
        return read.view

    def view(self, member: Member, files: Files, depth: Depth, last: View | None) -> View | None:
        process = kernel.process_of(member)
        if process is None:
            return None
        view = View(process, {} if member.zombie else kernel.counters(member.pid))
        if member.zombie:
            view.readable = True
            return view
        files.roots.pop(member.pid, None)
        if root := namespaces.root_of(member.pid):
            files.roots[member.pid] = root
        files.enter(member.pid)
        files.note_command(process.argv)
        try:
            memory = LiveMemory(member.pid)
        except OSError:
            view.note = "the kernel does not let hangcheck read it (ptrace is denied)"
            if kernel.has_lost_main_thread(member.pid):
                view.note = _NO_MAIN_THREAD
            view.is_python = "python" in process.name.lower()
            process.threads = [kernel.thread_of(member.pid, tid, None) for tid in view.counters]
            return view
        with contextlib.closing(memory):
            self._learn_ids(member.pid, list(view.counters))
            dozers = _dozers(view, last) if last and depth.thorough else set()
            self._read(view, memory, files, depth, None if depth.thorough else last, dozers)
        return view

    def _learn_ids(self, pid: int, tids: list[int]) -> None:
        ids = self._ids[pid] = self._ids.get(pid) or namespaces.Ids(pid)
        if ids.is_nested:
            self._parents = self._parents or {m.pid: m.ppid for m in self._tree.members()}
            ids.learn(tids + ids.relatives(self._parents))

    def _catch_at_rest(
        self, pid: int, threads: list[Thread], memory: Memory, tries: int, dozers: set[int]
    ) -> None:
        """A thread that wakes often, as one that wants the GIL does, is often seen in between.

        On a loaded machine it spends most of its time queued for a CPU, so dozers get more tries.
        """
        for done in range(tries + self._spare_tries):
            running = [
                index
                for index, thread in enumerate(threads)
                if thread.state == "running" and (done < tries or thread.tid in dozers)
            ]
            if not running:
                return
            self._spare_tries -= done >= tries
            time.sleep(0.002)
            for index in running[:32]:
                threads[index] = kernel.thread_of(pid, threads[index].tid, memory)

    def _read(
        self,
        view: View,
        memory: Memory,
        files: Files,
        depth: Depth,
        last: View | None,
        dozers: set[int],
    ) -> None:
        process, maps = view.process, Maps(view.process.pid)
        key = functools.partial(shared_key, maps.shared())
        known = {thread.tid: thread for thread in last.process.threads} if last else {}
        fresh = []
        for tid, counters in view.counters.items():
            old = known.get(tid)
            if old and last and old.state == "blocked" and counters.stands(last.counters.get(tid)):
                process.threads.append(replace(old))
            else:
                fresh.append(kernel.thread_of(process.pid, tid, memory))
        self._catch_at_rest(process.pid, fresh, memory, 8 if depth.thorough else 2, dozers)
        for thread in fresh:
            if (moved := kernel.traffic(process.pid, thread.tid)) is not None:
                view.traffic[thread.tid] = moved
            if thread.syscall and thread.syscall.call == "futex":
                thread.syscall.shared = key(thread.syscall.address)
        process.threads = sorted(process.threads + fresh, key=lambda t: (not t.main, t.tid))
        has_lost_main = any(t.main and t.state == "zombie" for t in process.threads)
        process.threads = [thread for thread in process.threads if thread.state != "zombie"]
        view.readable = all(t.syscall or t.state != "blocked" for t in process.threads)
        if not view.readable:
            view.note = "the kernel does not show what its threads wait in"
        elif has_lost_main and process.threads:  # Older kernels still let its memory be opened.
            view.readable, view.note = False, _NO_MAIN_THREAD
        process.libraries = self._known.mapped(maps.files())
        process.async_io = has_async_io(process.pid, maps)
        if self._known.drivers(process):  # Progress depends on this, so even a quick look needs it.
            process.devices = open_devices(process.pid)
        view.environment = kernel.environment(process.pid)
        if last:  # Threads that stand still refer to what was read for them then.
            kept = len(fresh) < len(process.threads) and len(last.process.objects) < 20_000
            process.objects = dict(last.process.objects) if kept else {}
        before = dict(process.objects)
        self._read_python(view, memory, maps, files, depth, fresh)
        if (ids := self._ids[process.pid]).is_nested:
            keys = {key for key, obj in process.objects.items() if obj is not before.get(key)}
            ids.translate(process, {thread.tid for thread in fresh}, keys)

    def _read_python(
        self,
        view: View,
        memory: Memory,
        maps: Maps,
        files: Files,
        depth: Depth,
        fresh: list[Thread],
    ) -> None:
        process, key = view.process, functools.partial(shared_key, maps.shared())
        with contextlib.suppress(OSError, Unreadable):
            if runtime := locate(memory, maps.files(), maps.interpreters()):
                view.is_python, process.python = True, f"3.{runtime.minor}"
                if not self._can_read(process.pid, memory, runtime):
                    process.opaque, view.note = True, _OPAQUE.format(process.python)
                    return
                self._runtimes[process.pid] = runtime
                census = self._censuses.setdefault(process.pid, Census(process.pid))
                search = functools.partial(census.places, memory, maps, depth.thorough)
                program = self._program(process.pid, memory, runtime, files, census=search)
                reader = Reader(program, process, files, key, depth.with_locals)
                self._most_tasks, self._reading = self.most_tasks, process
                reader.read(fresh, depth.thorough)
                view.readings = reader.readings
                view.note = _MANY_TASKS if process.has_unread_tasks else view.note
                process.rank, process.world = reader.rank() or (None, 0)
                if depth.thorough or depth.with_secrets:
                    view.secrets = reader.secrets()
                if depth.thorough:
                    view.environment = reader.environment() or view.environment
                    view.spawned = reader.spawned()
                    if not process.forked or process.pid == self._tree.root:
                        view.import_path = reader.describe(view.system)
            elif maps.has_deleted_python():
                view.is_python = process.opaque = True
                view.note = "its libpython has been replaced on disk, so only root can read it"

    def _can_read(self, pid: int, memory: Memory, runtime: Runtime) -> bool:
        """Once it has passed, the same build is trusted through its start-up and its exit too."""
        if runtime.layout is None:
            return False
        # With no interpreter just now, this raises: that says nothing of the layout.
        build, interpreter = (runtime.size, runtime.layout), self._interpreter(pid, memory, runtime)
        if build not in self._checked and fits(interpreter):
            self._checked.add(build)
        return build in self._checked

    def _interpreter(self, pid: int, memory: Memory, runtime: Runtime) -> Interpreter:
        if runtime.address not in self._caches and len(self._caches) >= 16:
            del self._caches[next(iter(self._caches))]
        caches = self._caches.setdefault(runtime.address, ({}, {}))
        return Interpreter(memory, runtime, caches, self._ids[pid].outer)

    def _program(
        self,
        pid: int,
        memory: Memory,
        runtime: Runtime,
        files: Files,
        maps: Maps | None = None,
        census: Callable[[frozenset[int]], list[int] | None] = lambda _: None,
    ) -> Program:
        files.enter(pid)
        is_foreign = maps.foreign_code() if maps else lambda _: False
        return Program(
            self._interpreter(pid, memory, runtime), files, self._known, is_foreign, census
        )

    def _ask(self, pid: int, files: Files, read: Callable[[Program], T]) -> T | None:
        """Read from a process that has been read before. Return None if that fails."""
        with (
            contextlib.suppress(OSError, Unreadable),
            contextlib.closing(LiveMemory(pid)) as memory,
        ):
            if runtime := self._runtimes.get(pid):
                return read(self._program(pid, memory, runtime, files))
        return None

    def sample(self, pid: int, keys: list[int], files: Files, closely: bool) -> dict[int, Reading]:
        def read(program: Program) -> dict[int, Reading]:
            process = Process(pid, threads=[Thread(key) for key in keys])
            reader = Reader(program, process, files, str, False)
            return {key: found for key in keys if (found := reader.sample(key, closely))}

        return self._ask(pid, files, read) or {}

    def beats(self, pid: int, files: Files) -> tuple[list[Bar], list[LoopState]]:
        return self._ask(pid, files, lambda program: read_beats(program, pid, files)) or ([], [])

    def marks(self, pid: int, tids: set[int], ran: set[int], files: Files) -> dict[int, Marks]:
        if pid in self._ids:
            self._ids[pid].add(tids)
        return self._ask(pid, files, lambda program: read_marks(program, files, tids, ran)) or {}

    def task_positions(self, pid: int, keys: list[int], files: Files) -> dict[int, int]:
        return self._ask(pid, files, lambda program: task_positions(program, keys)) or {}

    def plain_values(self, process: Process, files: Files) -> set[str]:
        found = self._ask(process.pid, files, lambda program: plain_values(program, process, files))
        return found or set()

    def positions(self, pid: int, tids: set[int]) -> dict[int, int] | None:
        with (
            contextlib.suppress(OSError, Unreadable),
            contextlib.closing(LiveMemory(pid)) as memory,
        ):
            if runtime := self._runtimes.get(pid):
                self._ids[pid].add(tids)
                interpreter = self._interpreter(pid, memory, runtime)
                return self._places.setdefault(pid, Places()).read(interpreter, tids)
        return None

    def native_stacks(self, process: Process) -> dict[int, list[str]]:
        from hangcheck.observe.linux import native

        return native.stacks(process.pid, process.threads)

    def modules(self, pid: int) -> dict[str, str]:
        with (
            contextlib.suppress(OSError, Unreadable, KeyError),
            contextlib.closing(LiveMemory(pid)) as memory,
        ):
            return self._interpreter(pid, memory, self._runtimes[pid]).module_files()
        return {}

    def open_file(self, pid: int, fd: int) -> tuple[str, Hashable]:
        return f"/proc/{pid}/fd/{fd}", proc.read(f"/proc/{pid}/fdinfo/{fd}").partition(b"\n")[0]

    def data_passed(self, pid: int, fd: int) -> Hashable:
        return data_passed(pid, fd)

    def recent_clients(self, pid: int, port: int) -> frozenset[bytes]:
        with contextlib.suppress(OSError):
            return recent_clients(pid, port)
        return frozenset()

    @contextlib.contextmanager
    def usage(self, pid: int, files: Files) -> Iterator[Usage | None]:
        with contextlib.ExitStack() as stack:
            found = None
            with contextlib.suppress(OSError, Unreadable, KeyError):
                memory = stack.enter_context(contextlib.closing(LiveMemory(pid)))
                found = Usage(self._program(pid, memory, self._runtimes[pid], files))
            yield found

    def survey(
        self, process: Process, parties: list[Thread | Task], files: Files, briefly: bool
    ) -> None:
        pid, maps = process.pid, Maps(process.pid)

        def list_threads() -> set[int] | None:
            tids = self.threads(pid)
            self._ids[pid].add(tids or set())
            return tids

        try:
            with contextlib.closing(LiveMemory(pid)) as memory:
                program = self._program(pid, memory, self._runtimes[pid], files, maps)
                key = functools.partial(shared_key, maps.shared())
                shapes = Shapes(program, key)
                opened = functools.partial(open_on, pid)
                clock = functools.partial(self._tree.thread_clock, pid)
                surveyor = reach.Surveyor(program, process, list_threads, shapes, opened, clock)
                surveyor.survey(parties, files, briefly)
                program.objects.forget()
                surveyor.check_tasks()
        except (OSError, Unreadable, KeyError):
            unread = Reach(gap="its memory could not be read")
            process.handler_reach = unread if process.handlers else None
            for party in parties:
                party.reach = reach.merged(party.reach, unread)

    def connect(self, processes: list[Process], thorough: bool) -> None:
        self._spare_tries = _TRIES_FOR_DOZERS  # This is a look's last step.
        self._runtimes = {p.pid: r for p in processes if (r := self._runtimes.get(p.pid))}
        self._places = {pid: each for pid, each in self._places.items() if pid in self._runtimes}
        self._censuses = {p: each for p, each in self._censuses.items() if p in self._runtimes}
        self._ids = {p.pid: ids for p in processes if (ids := self._ids.get(p.pid))}
        self._parents = {}
        Descriptors(processes, self._given, thorough).fill()

    def outward_streams(self, pid: int) -> list[str]:
        targets = {
            "stdout": proc.link(f"/proc/{pid}/fd/1"),
            "stderr": proc.link(f"/proc/{pid}/fd/2"),
        }
        inner = ("pipe:", "socket:")
        return [n for n, to in targets.items() if to in self._given or not to.startswith(inner)]

    def signal_thread(self, pid: int, thread: Thread, number: int) -> None:
        kernel.signal_thread(pid, thread.tid, number)
