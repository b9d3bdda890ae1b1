"""Fill in a snapshot's Process from its interpreter's memory.

The kernel has already given the threads and their system calls. This module adds their frames and
names, the tasks, and the Python object behind each wait. The program may run meanwhile, so a step
that meets unreadable memory is dropped, and the other steps go on.
"""

import contextlib
import functools
from collections import Counter
from collections.abc import Callable

from hangcheck import agent
from hangcheck.model.snapshot import Frame, Process, System, Task, Thread
from hangcheck.observe.cpython import agent_state, handlers, installation, past, secrets, tasks
from hangcheck.observe.cpython.crowds import Crowds
from hangcheck.observe.cpython.frames import FrameBuilder
from hangcheck.observe.cpython.heap import ProcessHeap
from hangcheck.observe.cpython.interpreter import RawFrame
from hangcheck.observe.cpython.memory import Unreadable
from hangcheck.observe.cpython.program import LoadedProgram
from hangcheck.observe.cpython.readings import Reading, ReadingTaker
from hangcheck.observe.cpython.requests import read_request
from hangcheck.observe.cpython.schedulers import SchedulerReader, suspended_stack
from hangcheck.observe.cpython.shapes import Shapes
from hangcheck.observe.cpython.sources import FrameSources
from hangcheck.observe.files import Files
from hangcheck.scene.library import Library, ProcessFacts

LARGEST_THREAD_ID = 1 << 22
"""Linux has no larger id for a thread, and no object lies at so low an address."""

_MOST_CELL_LINES = 10_000
_MOST_GLOBALS = 500
_MOST_DEATHS = 50


def _run_each(*steps: Callable[[], None]) -> None:
    for step in steps:
        with contextlib.suppress(Unreadable):
            step()


class ProcessReader:
    """One look at one interpreter."""

    def __init__(
        self,
        program: LoadedProgram,
        process: Process,
        files: Files,
        shared_key: Callable[[int], str],
        with_locals: bool,
        samples_crowds: bool = False,
    ) -> None:
        self._samples_crowds = samples_crowds
        self._program = program
        self._interpreter = program.interpreter
        self._objects = program.objects
        self._process = process
        self._files = files
        self._shapes = Shapes(program, shared_key)
        self._loaded_libraries = program.libraries.of_process(process)
        traits = {trait for library in self._loaded_libraries for trait in library.traits}
        self._has_polling_library = "polls" in traits
        self._has_device_driver = bool(program.libraries.drivers(process))
        sources = FrameSources(program)
        self._builder = FrameBuilder(
            program, self._shapes, sources, with_locals, has_spinning_library="spins" in traits
        )
        self._reading_taker = ReadingTaker(program, self._shapes, sources)
        self._states = self._interpreter.thread_states({thread.tid for thread in process.threads})
        self._running_tids = {each.tid for each in process.threads if each.state == "running"}
        self._frames_with_secrets: list[RawFrame] = []
        """The frames that `secrets` searches: those of failed tasks, and then the threads'."""
        self.readings: dict[int, Reading] = {}
        """The key is a thread's id or a task's address."""

    def read(self, threads: list[Thread], thorough: bool) -> None:
        """Read these threads, and all that belongs to the process as a whole.

        A `thorough` look adds what only a diagnosis needs, and not the judging of progress.
        """
        # The frames depend on the handlers and the cells, so those come first.
        _run_each(self._read_agent_notes, self._read_handlers, self._read_notebook_cells)
        stacks = {}
        for thread in threads:
            with contextlib.suppress(Unreadable):
                stacks[thread.tid] = self._read_stack(thread.tid)
                self._add_frames(thread, stacks[thread.tid], thorough)
        name_threads = functools.partial(self._name_threads, threads)
        _run_each(name_threads, self._read_asyncio_tasks, self._read_other_tasks)
        if thorough:
            _run_each(self._read_main_globals, self._read_deaths, self._read_past)
        # A futex is matched against the objects copied so far, so the waits come late.
        for thread in threads:
            with contextlib.suppress(Unreadable):
                self._read_wait(thread, stacks.get(thread.tid, []))
        if thorough:
            self._builder.mark_library_holds(threads)
            self._builder.mark_claims()
            self._builder.mark_dispatchers()
        self._process.objects |= self._shapes.copies
        self._count_unfinished_tasks()

    def sample(self, key: int, closely: bool) -> Reading | None:
        """Take a fresh reading of one thread by its id, or of one asyncio task by its address."""
        self._objects.forget()
        with contextlib.suppress(Unreadable):
            task = tasks.read_task(self._interpreter, key) if key > LARGEST_THREAD_ID else None
            stack = task.frames if task else self._read_stack(key)
            if not stack:
                return None
            reading = self._reading_taker.take(stack, is_task=task is not None)
            if closely:
                owner = self._innermost_user_coroutine(stack) if task else self._states[key].address
                reading.contents = self._reading_taker.take_contents(stack, exception_owner=owner)
            return reading
        return None

    def _innermost_user_coroutine(self, stack: list[RawFrame]) -> int:
        """From 3.11 on, a coroutine's frame lies inside the coroutine's own struct."""
        frame = next((raw for raw in stack if self._files.is_users_file(raw.code.file)), stack[0])
        return frame.address - self._interpreter.layout.gi_frame

    def secrets(self) -> set[str]:
        """Return the secrets that an exception, the output or a child's arguments may repeat."""
        return secrets.secrets_in_frames(self._program, self._frames_with_secrets)

    def spawned_files(self) -> dict[int, list[str]]:
        return agent_state.read_spawned_files(self._interpreter)

    def environment(self) -> dict[str, str] | None:
        return installation.read_environment(self._program)

    def describe_interpreter(self, system: System) -> list[str]:
        """Fill in the interpreter's details, and return its `sys.path`."""
        return installation.describe_interpreter(self._program, system)

    def rank(self) -> tuple[int, int] | None:
        """Return the rank and the world size that a library has been given."""
        all_facts = self._facts_from(self._loaded_libraries)
        return next((facts.rank for facts in all_facts if facts.rank), None)

    # Threads

    def _read_stack(self, tid: int) -> list[RawFrame]:
        if tid not in self._states:
            return []
        is_running = tid in self._running_tids
        return self._interpreter.consistent_stack(self._states[tid].address, is_running)

    def _add_frames(self, thread: Thread, stack: list[RawFrame], thorough: bool) -> None:
        self._frames_with_secrets += stack
        may_spin_in_library = thorough and thread.state == "running"
        thread.frames = self._builder.build_stack(stack, with_library_loops=may_spin_in_library)
        if thread.main:
            self._builder.mark_interrupt_catches(stack, thread.frames, in_task=False)
        if stack:
            thread.request = read_request(self._program, stack)
            self.readings[thread.tid] = self._reading_taker.take(stack)

    def _name_threads(self, threads: list[Thread]) -> None:
        python_threads = [thread for thread in threads if thread.tid in self._states]
        for thread in python_threads:
            thread.ident = self._states[thread.tid].ident
            if thread.main:
                thread.name = "MainThread"
        thread_objects = agent_state.read_integer_table(self._interpreter, "threading", "_active")
        starts = agent_state.read_integer_table(self._interpreter, agent.MODULE, "STARTS")
        excused = agent_state.read_integer_table(self._interpreter, agent.MODULE, "EXCUSED")
        for thread in threads:  # A thread that Python does not know goes by the kernel's id.
            thread.excused = (thread.ident if thread.tid in self._states else thread.tid) in excused
        for thread in python_threads:
            # After a fork, the main thread's name and start are those of the thread that forked.
            if not (thread.main and self._process.forked):
                self._describe_thread(
                    thread, thread_objects.get(thread.ident, 0), starts.get(thread.ident, 0)
                )

    def _describe_thread(self, thread: Thread, thread_object: int, start: int) -> None:
        """Use a `threading.Thread`, and the agent's note of its start. Either may be 0."""
        objects = self._objects
        if start:
            file, line, function = objects.items(start, 3) or (0, 0, 0)
            thread.started = self._files.frame(
                objects.text(file), objects.integer(line) or 0, objects.text(function)
            )
        attributes = objects.attributes(thread_object) if thread_object else {}
        thread.daemon = not thread.main  # Shutdown waits only for the threads of `threading`.
        if "_name" in attributes:
            thread.name = objects.text(attributes["_name"], 200)
            thread.daemon = bool(objects.integer(attributes.get("_daemonic", 0)))

    def _read_wait(self, thread: Thread, stack: list[RawFrame]) -> None:
        """Find out whether a thread's futex is the GIL's, a Python lock's or native code's."""
        call = thread.syscall
        may_poll_natively = call and call.call == "sleep" and self._has_polling_library
        # A driver may spin, sleep or block while it waits for its device.
        if self._has_device_driver or may_poll_natively:
            self._builder.add_native_calls(stack[:1], thread.frames)
        if not call or call.call != "futex":
            return
        # A wait for the GIL always has a time limit, which is the switch interval.
        holder = self._interpreter.gil_holder(call.address, self._states) if call.timed else None
        if holder is not None:
            thread.wants_gil = True
            for other in self._process.threads:
                other.has_gil = other.tid == holder
        elif stack:
            operands = self._interpreter.operands(stack[0])
            thread.lock = self._shapes.lock_behind_futex(call.address, operands)
            if thread.lock:  # This overrides the guess at a native lock from the futex's words.
                thread.mutex_owner = 0
                thread.native_lock = ""
                thread.awaits_temporary = not call.timed and self._awaits_temporary(thread.frames)
            elif not call.timed:
                self._builder.add_native_calls(stack, thread.frames)

    def _awaits_temporary(self, frames: list[Frame], tasks_future: int = 0) -> bool:
        """Return True if only the wait itself refers to what is awaited, as in `Event().wait()`."""
        is_machinery = self._program.is_machinery
        caller = next((i for i, frame in enumerate(frames) if not is_machinery(frame.module)), None)
        if caller is None:
            return False
        if caller == 0:  # The task has a reference to a bare future, and so has the `await`.
            return bool(tasks_future) and self._objects.reference_count(tasks_future) <= 2
        awaited = frames[caller - 1].refs.get("self", 0)
        if not awaited or awaited in frames[caller].refs.values():
            return False
        # Up to 3.10, the caller's value stack keeps a reference of its own during a call.
        caller_has_one = not tasks_future and not self._interpreter.layout.has_interpreter_frames
        return self._objects.reference_count(awaited) <= (2 if caller_has_one else 1)

    # Tasks

    def _read_asyncio_tasks(self) -> None:
        process = self._process
        addresses = tasks.task_addresses(self._interpreter, self._states)
        process.tasks = []
        process.has_unread_tasks = len(addresses) > tasks.MOST_TASKS
        main_frames = (frame for each in process.threads if each.main for frame in each.frames)
        main_references = {key for frame in main_frames for key in frame.refs.values()}
        crowds = Crowds(self._program) if self._samples_crowds else None
        for address in addresses[: tasks.MOST_TASKS]:
            with contextlib.suppress(Unreadable):
                raw = tasks.read_task(self._interpreter, address)
                if raw is None:
                    self._shapes.copy(address)  # A finished task may have an exception to show.
                elif not (crowds and crowds.leaves_out(raw)):
                    task = self._add_asyncio_task(raw, may_get_interrupt=address in main_references)
                    if crowds and task:
                        crowds.note_read(raw, task)
        if crowds:
            for raw in crowds.take_back(self._shapes.copies):
                with contextlib.suppress(Unreadable):
                    self._add_asyncio_task(raw, may_get_interrupt=raw.address in main_references)
            crowds.count_left_out()
        process.tasks.sort(key=lambda task: (len(task.name), task.name))  # Task-2 before Task-10

    def _add_asyncio_task(self, raw: tasks.RawTask, may_get_interrupt: bool) -> Task | None:
        address = raw.address
        if (obj := self._shapes.copy(address)) is None:
            return None
        awaits = raw.awaits if self._shapes.copy(raw.awaits) else 0
        frames = self._builder.build_stack(raw.frames)
        self.readings[address] = self._reading_taker.take(raw.frames, is_task=True)
        task = Task(address, raw.name, obj.link("loop"), awaits, frames)
        task.request = read_request(self._program, raw.frames)
        task.awaits_temporary = bool(awaits) and self._awaits_temporary(frames, awaits)
        if may_get_interrupt:
            self._builder.mark_interrupt_catches(raw.frames, frames, in_task=True)
        self._process.tasks.append(task)
        if task.loop and not self._shapes.copies[task.loop].type.startswith("asyncio"):
            task.thread = tasks.thread_of_native_loop(self._interpreter, task.loop, self._states)
        return task

    def _read_other_tasks(self) -> None:
        """Read the tasks of the libraries that have a scheduler of their own."""
        reader = SchedulerReader(self._program, self._shapes)
        name_counts: Counter[str] = Counter()
        for scheduler in reader.find_schedulers(self._process.threads, self._read_stack):
            if scheduler.is_on_stack and (reading := self.readings.get(scheduler.tid)):
                reading.works_only_in_tasks = not scheduler.library.runs_callbacks
                reading.library_values["tasks"] = hash(
                    frozenset(each.key for each in scheduler.tasks)
                )
            for suspended in scheduler.tasks:
                with contextlib.suppress(Unreadable):
                    stack = suspended_stack(self._interpreter, suspended.body)
                    frames = self._builder.build_stack(stack)
                    if task := reader.make_task(scheduler, suspended, stack, frames):
                        task.request = read_request(self._program, stack)
                        name_counts[task.name] += 1
                        if name_counts[task.name] > 1:
                            task.name += f"-{name_counts[task.name]}"
                        self.readings[task.key] = self._reading_taker.take(stack, is_task=True)
                        self._process.tasks.append(task)
        self._process.has_unread_tasks |= reader.has_skipped_tasks

    def _count_unfinished_tasks(self) -> None:
        """A task that awaits many others makes progress when one of those finishes."""
        copies = self._shapes.copies
        unfinished = {task.key for task in self._process.tasks}
        for task in self._process.tasks:
            keys = {task.awaits, *(key for frame in task.frames for key in frame.refs.values())}
            for links in [copies[key].links for key in keys if key in copies]:
                keys.update(links.get("children", ()), links.get("tasks", ()))
            self.readings[task.key].library_values["unfinished"] = len(keys & unfinished)

    # The process as a whole

    def _read_agent_notes(self) -> None:
        agent_state.add_agent_notes(self._interpreter, self._process)

    def _read_handlers(self) -> None:
        if found := handlers.read_handlers(self._program, self._process):
            self._process.handlers = found.name_by_signal
            self._builder.signal_by_handler_code = found.signal_by_code

    def _read_notebook_cells(self) -> None:
        for facts in self._facts_from(self._program.libraries.all):
            self._files.note_cells(facts.cells, self._lines_in_linecache)

    def _lines_in_linecache(self, file: str) -> list[str]:
        """A cell has no file. Its entry in `linecache` is (size, time, lines, name)."""
        heap = ProcessHeap(self._program)
        entry = heap.items(heap.entry(heap.member("linecache", "cache"), file))
        lines = self._objects.items(entry[2], _MOST_CELL_LINES) if len(entry) == 4 else None
        return [self._objects.text(line, 2000).rstrip("\n") for line in lines or ()]

    def _facts_from(self, libraries: list[Library]) -> list[ProcessFacts]:
        heap = ProcessHeap(self._program, lambda: self._read_stack(self._process.pid))
        return [facts for each in libraries if (facts := heap.ask(each, each.read_process))]

    def _read_main_globals(self) -> None:
        """Find what the main script keeps, to which no frame leads once its code has ended."""
        for name, address in list(self._interpreter.main_globals().items())[:_MOST_GLOBALS]:
            with contextlib.suppress(Unreadable):
                values = {name: address}
                kind = self._objects.type_of(address)
                if kind.is_python_class and kind.name.startswith("__main__."):
                    attributes = self._objects.attributes(address).items()
                    values |= {f"{name}.{attribute}": value for attribute, value in attributes}
                for expression, value in values.items():
                    if obj := self._shapes.copy(value):
                        obj.name = obj.name or expression
                        self._process.globals[expression] = value

    def _read_deaths(self) -> None:
        """Find the tasks and futures that ended in an exception, which no one may have seen."""
        for future, exception in list(self._shapes.exception_by_future.items())[:_MOST_DEATHS]:
            traceback = self._interpreter.traceback(exception)
            self._frames_with_secrets[:0] = [raw for raw, _ in traceback]
            death = past.unnoticed_death(self._program, self._builder, future, exception, traceback)
            if death:
                self._process.deaths.append(death)

    def _read_past(self) -> None:
        self._process.past = past.thread_events(self._program)
        # From 3.14 on the interpreter lists no finished task, but a frame may still lead to one.
        pending = {task.key for task in self._process.tasks}
        copies = self._shapes.copies.items()
        finished = [
            key for key, obj in copies if obj.type == "_asyncio.Task" and key not in pending
        ]
        self._process.past[:0] = past.cancellations(self._interpreter, self._builder, finished)
