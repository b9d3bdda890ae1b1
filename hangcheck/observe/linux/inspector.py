"""Read a process from /proc and from its memory, without stopping or signalling it.

A look reads each process in two steps: first the kernel's view of its threads, and then, if it is
a Python, its interpreter. The look remembers where each interpreter is, so that the small questions
between two looks, such as `sample` and `read_thread_positions`, need no search.
"""

import contextlib
import functools
import os
from collections.abc import Callable, Hashable, Iterator
from dataclasses import replace
from typing import NamedTuple, TypeVar

from hangcheck import libraries, parallel
from hangcheck.model.snapshot import Process, Reach, Task, Thread
from hangcheck.observe.cpython import reach
from hangcheck.observe.cpython.beats import read_beats
from hangcheck.observe.cpython.check import layout_fits
from hangcheck.observe.cpython.interpreter import Interpreter, InterpreterCaches
from hangcheck.observe.cpython.landmarks import plain_values
from hangcheck.observe.cpython.locate import Runtime, locate_runtime
from hangcheck.observe.cpython.marks import Marks, read_marks, task_positions
from hangcheck.observe.cpython.memory import LiveMemory, Memory, Unreadable
from hangcheck.observe.cpython.places import ThreadPositions
from hangcheck.observe.cpython.program import LoadedProgram
from hangcheck.observe.cpython.reader import ProcessReader
from hangcheck.observe.cpython.readings import Reading
from hangcheck.observe.cpython.shapes import Shapes
from hangcheck.observe.cpython.tasks import MOST_TASKS
from hangcheck.observe.cpython.usage import RunCounters
from hangcheck.observe.files import Files
from hangcheck.observe.inspection import Inspector, LookDepth, SchedulerTotals, View
from hangcheck.observe.linux import alarms, kernel, namespaces, open_files, proc
from hangcheck.observe.linux.census import MemoryCensus
from hangcheck.observe.linux.clients import recent_clients
from hangcheck.observe.linux.descriptors import DescriptorReader
from hangcheck.observe.linux.maps import Maps, shared_key
from hangcheck.observe.linux.namespaces import IdTranslator
from hangcheck.observe.linux.resting import RestCatcher, threads_with_short_turns
from hangcheck.observe.linux.rings import has_async_io
from hangcheck.observe.root import Root
from hangcheck.observe.tree import Member, Tree
from hangcheck.scene.beats import Bar, LoopState

Answer = TypeVar("Answer")

_FEWEST_PROCESSES_PER_CORE = 4
"""For fewer processes than this, another core is not worth a fork."""
_MOST_CACHED_RUNTIMES = 16
_MOST_OBJECTS_CARRIED_OVER = 20_000

# Each note follows the words "Process 812: ".
_PTRACE_DENIED_NOTE = (
    "hangcheck may not read this process (ptrace is denied); `hangcheck doctor` "
    "says how to allow that"
)
_NO_MAIN_THREAD_NOTE = (
    "its main thread has ended, so the kernel does not show its files or its memory"
)
_HIDDEN_WAITS_NOTE = "the kernel does not show what its threads wait in"
_UNKNOWN_LAYOUT_NOTE = (
    "this release of hangcheck cannot read the memory of its Python {}, so no hang is proven and "
    "no stall is called; try a newer release"
)
_REPLACED_LIBPYTHON_NOTE = (
    "its libpython has been replaced on disk, and only root can read the old one; try sudo"
)
_CROWD_NOTE = "{:,} more tasks wait at the same places as those shown, and were only counted"
_TOO_MANY_TASKS_NOTE = f"only {MOST_TASKS:,} of its tasks were read, so no hang is proven"


class _ViewWithFindings(NamedTuple):
    """A view, with all else that was learnt of its process. A forked helper sends this back."""

    view: View | None
    runtime: Runtime | None
    translator: IdTranslator | None
    root: Root | None


class LinuxInspector(Inspector):
    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._inherited_files = tree.inherited_files()
        self._libraries = libraries.known()

        # These are kept by pid, for as long as the process lives.
        self._runtimes: dict[int, Runtime] = {}
        self._translators: dict[int, IdTranslator] = {}
        self._position_readers: dict[int, ThreadPositions] = {}
        self._censuses: dict[int, MemoryCensus] = {}

        # These last for one look.
        self._rest_catcher = RestCatcher()
        self._parents: dict[int, int] = {}
        """Each member's parent. The tree is listed only if some of it is in a pid namespace."""

        self._trusted_builds: set[Hashable] = set()
        self._caches: dict[int, InterpreterCaches] = {}
        """The key is the runtime's address, which forked processes share along with their code."""

    # Taking a look

    def read_views(
        self, last_views: dict[Member, View | None], files: Files, depth: LookDepth
    ) -> list[View]:
        all_views = self._read_on_all_cores(last_views, files, depth)
        views = {view.process.pid: view for view in all_views if view}
        for view in views.values():
            child = view.process
            if not view.is_python and (parent := views.get(child.ppid)):
                candidates = parent.exec_candidates.get(child.pid)
                if candidates and alarms.is_alarm_ruled_out(child, candidates):
                    child.alarm = False
        return list(views.values())

    def _read_on_all_cores(
        self, last_views: dict[Member, View | None], files: Files, depth: LookDepth
    ) -> list[View | None]:
        def read_here(member: Member) -> View | None:
            return self.read_view(member, files, depth, last_views[member])

        # The first process fills the caches with code and types, which its forks have at the same
        # addresses. So it is read before the work is shared out.
        members = list(last_views)
        views = list(map(read_here, members[:1]))
        our_pid = os.getpid()
        cell_count = len(files.cells)

        def read_anywhere(member: Member) -> _ViewWithFindings | None:
            view = read_here(member)
            if os.getpid() != our_pid and len(files.cells) != cell_count:
                return None  # Notebooks are numbered in turn, so a helper may not add one.
            pid = member.pid
            return _ViewWithFindings(
                view, self._runtimes.get(pid), self._translators.get(pid), files.roots.get(pid)
            )

        results = parallel.spread(read_anywhere, members[1:], _FEWEST_PROCESSES_PER_CORE)
        for member, result in zip(members[1:], results, strict=True):
            views.append(self._take_over(result, files) if result else read_here(member))
        return views

    def _take_over(self, result: _ViewWithFindings, files: Files) -> View | None:
        """Repeat here the side effects that `read_view` may have had in a forked helper."""
        if result.view:
            pid = result.view.process.pid
            if result.runtime:
                self._runtimes[pid] = result.runtime
            if result.translator:
                self._translators[pid] = result.translator
            if result.root:
                files.roots[pid] = result.root
            files.use_root_of(pid)
            files.note_script(result.view.process.argv)
        return result.view

    def read_view(
        self, member: Member, files: Files, depth: LookDepth, last: View | None
    ) -> View | None:
        pid = member.pid
        process = kernel.read_process(member)
        if process is None:
            return None
        if member.zombie:
            return View(process, shows_waits=True)
        view = View(process, kernel.read_scheduler_totals(pid))
        files.roots.pop(pid, None)
        if root := namespaces.root_of(pid):
            files.roots[pid] = root
        files.use_root_of(pid)
        files.note_script(process.argv)
        try:
            memory = LiveMemory(pid)
        except OSError:
            has_lost_main = kernel.has_lost_main_thread(pid)
            view.note = _NO_MAIN_THREAD_NOTE if has_lost_main else _PTRACE_DENIED_NOTE
            view.is_python = "python" in process.name.lower()
            process.threads = [kernel.read_thread(pid, tid, None) for tid in view.scheduler_totals]
            return view
        with contextlib.closing(memory):
            self._update_translator(pid, list(view.scheduler_totals))
            self._read_accessible_process(view, memory, files, depth, last)
        return view

    def _update_translator(self, pid: int, tids: list[int]) -> None:
        translator = self._translators[pid] = self._translators.get(pid) or IdTranslator(pid)
        if translator.is_nested:
            if not self._parents:
                self._parents = {member.pid: member.ppid for member in self._tree.members()}
            translator.set_known_ids(tids + translator.visible_processes(self._parents))

    def _read_accessible_process(
        self, view: View, memory: Memory, files: Files, depth: LookDepth, last: View | None
    ) -> None:
        process = view.process
        maps = Maps(process.pid)
        shared_key_of = functools.partial(shared_key, maps.shared_mappings())
        fresh_threads = self._read_threads(view, memory, depth, last)
        for thread in fresh_threads:
            if (io_bytes := kernel.read_io_bytes(process.pid, thread.tid)) is not None:
                view.io_bytes[thread.tid] = io_bytes
            if thread.syscall and thread.syscall.call == "futex":
                thread.syscall.shared = shared_key_of(thread.syscall.address)
        process.libraries = self._libraries.mapped(maps.file_starts())
        process.async_io = has_async_io(process.pid, maps)
        if self._libraries.drivers(process):  # Even a quick look needs this, to judge progress.
            process.devices = open_files.list_open_accelerators(process.pid)
        view.environment = kernel.read_initial_environment(process.pid)

        # A thread that was not read again refers to the objects that were read for it earlier.
        has_old_threads = len(fresh_threads) < len(process.threads)
        if last and has_old_threads and len(last.process.objects) < _MOST_OBJECTS_CARRIED_OVER:
            process.objects = dict(last.process.objects)
        old_objects = dict(process.objects)
        with contextlib.suppress(OSError, Unreadable):
            self._read_python(view, memory, maps, shared_key_of, files, depth, fresh_threads)
        if (translator := self._translators[process.pid]).is_nested:
            new_keys = {
                key for key, obj in process.objects.items() if obj is not old_objects.get(key)
            }
            translator.translate(process, {thread.tid for thread in fresh_threads}, new_keys)

    def _read_threads(
        self, view: View, memory: Memory, depth: LookDepth, last: View | None
    ) -> list[Thread]:
        """Give the process its threads, and return those that had to be read afresh."""
        process = view.process
        unchanged = _threads_that_have_not_run(view, last) if last and not depth.thorough else {}
        fresh = [
            kernel.read_thread(process.pid, tid, memory)
            for tid in view.scheduler_totals
            if tid not in unchanged
        ]
        brief_tids = threads_with_short_turns(view, last) if last and depth.thorough else set()
        self._rest_catcher.reread_running(process.pid, fresh, memory, depth.thorough, brief_tids)
        threads = [*map(replace, unchanged.values()), *fresh]
        threads.sort(key=lambda thread: (not thread.main, thread.tid))
        process.threads = [thread for thread in threads if thread.state != "zombie"]
        has_lost_main = any(thread.main and thread.state == "zombie" for thread in fresh)
        if any(thread.state == "blocked" and not thread.syscall for thread in process.threads):
            view.note = _HIDDEN_WAITS_NOTE
        elif has_lost_main and process.threads:  # Older kernels still let its memory be opened.
            view.note = _NO_MAIN_THREAD_NOTE
        else:
            view.shows_waits = True
        return fresh

    def _read_python(
        self,
        view: View,
        memory: Memory,
        maps: Maps,
        shared_key_of: Callable[[int], str],
        files: Files,
        depth: LookDepth,
        fresh_threads: list[Thread],
    ) -> None:
        """If the process runs Python, add its frames, tasks and objects to the view."""
        process = view.process
        runtime = locate_runtime(memory, maps.file_starts(), maps.interpreter_candidates())
        if not runtime:
            if maps.has_deleted_libpython():
                view.is_python = process.opaque = True
                view.note = _REPLACED_LIBPYTHON_NOTE
            return
        view.is_python = True
        process.python = f"3.{runtime.minor}"
        if not self._is_layout_trusted(process.pid, memory, runtime):
            process.opaque = True
            view.note = _UNKNOWN_LAYOUT_NOTE.format(process.python)
            return
        self._runtimes[process.pid] = runtime
        census = self._censuses.setdefault(process.pid, MemoryCensus(process.pid))
        find_words = functools.partial(census.find_words, memory, maps, depth.thorough)
        program = self._open_program(process.pid, memory, runtime, files, find_words=find_words)
        reader = ProcessReader(
            program, process, files, shared_key_of, depth.with_locals, depth.samples_crowds
        )
        self._start_counting_tasks(process)
        reader.read(fresh_threads, depth.thorough)
        view.readings = reader.readings
        if process.has_unread_tasks:
            view.note = _TOO_MANY_TASKS_NOTE
        elif left_out := sum(task.stands_for for task in process.tasks):
            view.note = _CROWD_NOTE.format(left_out)
        process.rank, process.world = reader.rank() or (None, 0)
        if depth.thorough or depth.with_secrets:
            view.secrets = reader.secrets()
        if depth.thorough:
            view.environment = reader.environment() or view.environment
            view.exec_candidates = reader.spawned_files()
            if not process.forked or process.pid == self._tree.root:
                view.import_path = reader.describe_interpreter(view.system)

    def _is_layout_trusted(self, pid: int, memory: Memory, runtime: Runtime) -> bool:
        """A build that has passed the check once is trusted during its start-up and exit too."""
        if runtime.layout is None:
            return False
        # This raises if there is no interpreter just now, which says nothing of the layout.
        interpreter = self._open_interpreter(pid, memory, runtime)
        build = (runtime.size, runtime.layout)
        if build not in self._trusted_builds and layout_fits(interpreter):
            self._trusted_builds.add(build)
        return build in self._trusted_builds

    def finish_look(self, processes: list[Process], thorough: bool) -> None:
        self._rest_catcher = RestCatcher()
        self._parents = {}
        pids = {process.pid for process in processes}
        for by_pid in (self._runtimes, self._translators, self._position_readers, self._censuses):
            for ended in by_pid.keys() - pids:
                del by_pid[ended]
        DescriptorReader(processes, self._inherited_files, thorough).fill_in()

    # Opening an interpreter

    def _open_interpreter(self, pid: int, memory: Memory, runtime: Runtime) -> Interpreter:
        if runtime.address not in self._caches and len(self._caches) >= _MOST_CACHED_RUNTIMES:
            del self._caches[next(iter(self._caches))]
        caches = self._caches.setdefault(runtime.address, ({}, {}))
        return Interpreter(memory, runtime, caches, self._translators[pid].to_outer)

    def _open_program(
        self,
        pid: int,
        memory: Memory,
        runtime: Runtime,
        files: Files,
        is_foreign_code: Callable[[int], bool] = lambda _: False,
        find_words: Callable[[frozenset[int]], list[int] | None] = lambda _: None,
    ) -> LoadedProgram:
        files.use_root_of(pid)
        interpreter = self._open_interpreter(pid, memory, runtime)
        return LoadedProgram(interpreter, files, self._libraries, is_foreign_code, find_words)

    def _with_memory(self, pid: int, read: Callable[[Memory, Runtime], Answer]) -> Answer | None:
        """Read from a Python that a look has found. Return None if none has, or the read fails."""
        if runtime := self._runtimes.get(pid):
            with (
                contextlib.suppress(OSError, Unreadable),
                contextlib.closing(LiveMemory(pid)) as memory,
            ):
                return read(memory, runtime)
        return None

    def _with_program(
        self, pid: int, files: Files, read: Callable[[LoadedProgram], Answer]
    ) -> Answer | None:
        return self._with_memory(
            pid, lambda memory, runtime: read(self._open_program(pid, memory, runtime, files))
        )

    # Questions for the interpreter, between looks

    def sample(self, pid: int, keys: list[int], files: Files, closely: bool) -> dict[int, Reading]:
        def read(program: LoadedProgram) -> dict[int, Reading]:
            process = Process(pid, threads=[Thread(key) for key in keys])
            reader = ProcessReader(program, process, files, str, False)
            return {key: reading for key in keys if (reading := reader.sample(key, closely))}

        return self._with_program(pid, files, read) or {}

    def read_beats(self, pid: int, files: Files) -> tuple[list[Bar], list[LoopState]]:
        beats = self._with_program(pid, files, lambda program: read_beats(program, pid, files))
        return beats or ([], [])

    def read_marks(
        self, pid: int, tids: set[int], tids_that_ran: set[int], files: Files
    ) -> dict[int, Marks]:
        def read(program: LoadedProgram) -> dict[int, Marks]:
            return read_marks(program, files, tids, tids_that_ran)

        if pid in self._translators:
            self._translators[pid].add_known_ids(tids)
        return self._with_program(pid, files, read) or {}

    def read_task_positions(self, pid: int, keys: list[int], files: Files) -> dict[int, int]:
        return self._with_program(pid, files, lambda program: task_positions(program, keys)) or {}

    def read_plain_values(self, process: Process, files: Files) -> set[str]:
        def read(program: LoadedProgram) -> set[str]:
            return plain_values(program, process, files)

        return self._with_program(process.pid, files, read) or set()

    def read_thread_positions(self, pid: int, tids: set[int]) -> dict[int, int] | None:
        def read(memory: Memory, runtime: Runtime) -> dict[int, int]:
            self._translators[pid].add_known_ids(tids)
            interpreter = self._open_interpreter(pid, memory, runtime)
            return self._position_readers.setdefault(pid, ThreadPositions()).read(interpreter, tids)

        return self._with_memory(pid, read)

    def read_module_files(self, pid: int) -> dict[str, str]:
        def read(memory: Memory, runtime: Runtime) -> dict[str, str]:
            return self._open_interpreter(pid, memory, runtime).module_files()

        with contextlib.suppress(KeyError):
            return self._with_memory(pid, read) or {}
        return {}

    @contextlib.contextmanager
    def open_usage(self, pid: int, files: Files) -> Iterator[RunCounters | None]:
        with contextlib.ExitStack() as stack:
            usage = None
            with contextlib.suppress(OSError, Unreadable, KeyError):
                memory = stack.enter_context(contextlib.closing(LiveMemory(pid)))
                usage = RunCounters(self._open_program(pid, memory, self._runtimes[pid], files))
            yield usage

    def read_reach(
        self, process: Process, actors: list[Thread | Task], files: Files, briefly: bool
    ) -> None:
        pid = process.pid
        maps = Maps(pid)

        def list_threads() -> set[int] | None:
            tids = self.list_threads(pid)
            self._translators[pid].add_known_ids(tids or set())
            return tids

        try:
            with contextlib.closing(LiveMemory(pid)) as memory:
                runtime = self._runtimes[pid]
                program = self._open_program(pid, memory, runtime, files, maps.foreign_code_test())
                shapes = Shapes(program, functools.partial(shared_key, maps.shared_mappings()))
                target_of = functools.partial(open_files.read_target, pid)
                clock_of = functools.partial(self._tree.thread_clock, pid)
                surveyor = reach.ReachFinder(
                    program, process, list_threads, shapes, target_of, clock_of
                )
                surveyor.find_reach(actors, files, briefly)
                program.objects.forget()
                surveyor.mark_still_tasks()
        except (OSError, Unreadable, KeyError):
            unread = Reach(gap="its memory could not be read")
            process.handler_reach = unread if process.handlers else None
            for actor in actors:
                actor.reach = reach.merge_reaches(actor.reach, unread)

    # Questions for the kernel

    def read_scheduler_totals(self, pid: int) -> dict[int, SchedulerTotals]:
        return kernel.read_scheduler_totals(pid)

    def list_threads(self, pid: int) -> set[int] | None:
        return kernel.list_threads(pid)

    def read_native_stacks(self, process: Process) -> dict[int, list[str]]:
        from hangcheck.observe.linux import native

        return native.read_native_stacks(process.pid, process.threads)

    def read_path_and_position(self, pid: int, fd: int) -> tuple[str, Hashable]:
        position_line = proc.read(f"/proc/{pid}/fdinfo/{fd}").partition(b"\n")[0]
        return f"/proc/{pid}/fd/{fd}", position_line

    def read_transfer_mark(self, pid: int, fd: int) -> Hashable:
        return open_files.read_transfer_mark(pid, fd)

    def list_recent_clients(self, pid: int, port: int) -> frozenset[bytes]:
        return recent_clients(pid, port)

    def outward_streams(self, pid: int) -> list[str]:
        streams = []
        for fd, name in ((1, "stdout"), (2, "stderr")):
            target = proc.read_link(f"/proc/{pid}/fd/{fd}")
            if target in self._inherited_files or not target.startswith(("pipe:", "socket:")):
                streams.append(name)
        return streams

    def signal_thread(self, pid: int, thread: Thread, number: int) -> None:
        kernel.signal_thread(pid, thread.tid, number)


def _threads_that_have_not_run(view: View, last: View) -> dict[int, Thread]:
    """Return, by id, the threads of the last view that are surely still in the same wait."""
    return {
        thread.tid: thread
        for thread in last.process.threads
        if thread.state == "blocked"
        and (totals := view.scheduler_totals.get(thread.tid)) is not None
        and totals.shows_no_run_since(last.scheduler_totals.get(thread.tid))
    }
