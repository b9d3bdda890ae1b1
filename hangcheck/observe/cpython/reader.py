"""Fill in a Process from its interpreter's memory."""

import contextlib
import itertools
import os
import signal
import time
from collections import Counter
from collections.abc import Callable

from hangcheck import agent
from hangcheck.model.snapshot import Death, Frame, Process, System, Task, Thread
from hangcheck.observe.cpython import fields, handlers, past, secrets
from hangcheck.observe.cpython.frames import Frames
from hangcheck.observe.cpython.heap import ProcessHeap
from hangcheck.observe.cpython.interpreter import RawFrame
from hangcheck.observe.cpython.memory import Unreadable
from hangcheck.observe.cpython.program import Program
from hangcheck.observe.cpython.readings import Reading, Readings
from hangcheck.observe.cpython.requests import read_request
from hangcheck.observe.cpython.schedulers import Schedulers, stack_of
from hangcheck.observe.cpython.shapes import Shapes
from hangcheck.observe.cpython.tasks import MOST_TASKS, loop_thread, read_task, task_addresses
from hangcheck.observe.files import Files
from hangcheck.observe.signals import signal_name
from hangcheck.scene.library import Library, ProcessFacts

_MOST_LINES = 10_000
LARGEST_ID = 1 << 22
"""Linux has no larger id for a thread, and no object lies at so low an address."""


class Reader:
    """One look at one interpreter. What cannot be read is left out."""

    def __init__(
        self,
        program: Program,
        process: Process,
        files: Files,
        shared_key: Callable[[int], str],
        with_locals: bool,
    ) -> None:
        interpreter = program.interpreter
        self._program, self._interpreter, self._objects = program, interpreter, program.objects
        self._process, self._files = process, files
        self._shapes = Shapes(program, shared_key)
        self._frames = Frames(program, self._shapes, files, with_locals)
        self._readings = Readings(program, self._shapes, files, self._frames)
        loaded = program.known.of_process(process)
        self._frames.spins = any("spins" in library.traits for library in loaded)
        self._has_pollers = any("polls" in library.traits for library in loaded)
        self._has_driver = bool(program.known.drivers(process))
        self._states = interpreter.threads({thread.tid for thread in process.threads})
        self._running = {thread.tid for thread in process.threads if thread.state == "running"}
        self.readings: dict[int, Reading] = {}
        """By thread id, or by a task's address."""
        self._seen: list[RawFrame] = []
        """The frames of the threads, and of the exceptions that tasks have died of."""

    def _stack(self, tid: int) -> list[RawFrame]:
        if tid not in self._states:
            return []
        return self._interpreter.steady_stack(self._states[tid].address, tid in self._running)

    def sample(self, key: int, closely: bool) -> Reading | None:
        """A fresh reading of one thread by its id, or of one asyncio task by its address."""
        self._objects.forget()
        with contextlib.suppress(Unreadable):
            task = read_task(self._interpreter, key) if key > LARGEST_ID else None
            if raws := task.frames if task else self._stack(key):
                reading = self._readings.take(raws, is_task=bool(task))
                if closely:
                    own = next((raw for raw in raws if self._files.is_own(raw.code.file)), raws[0])
                    coroutine = own.address - self._interpreter.layout.gi_frame
                    holder = coroutine if task else self._states[key].address
                    reading.contents = self._readings.contents(raws, holder)
                return reading
        return None

    def read(self, threads: list[Thread], thorough: bool) -> None:
        """Read these threads, and all that belongs to the process as a whole."""
        stacks = {}
        for first in (self._read_agent, self._read_handlers, self._read_cells):
            with contextlib.suppress(Unreadable):
                first()
        for thread in threads:
            with contextlib.suppress(Unreadable):
                raws = stacks[thread.tid] = self._stack(thread.tid)
                self._seen += raws
                thread.frames = self._frames.stack(raws, thorough and thread.state == "running")
                if thread.main:
                    self._frames.note_catches(raws, thread.frames, in_task=False)
                if raws:
                    thread.request = read_request(self._program, self._files, raws)
                    self.readings[thread.tid] = self._readings.take(raws)
        steps = [self._name_threads, self._read_tasks, self._read_other_tasks]
        steps += [self._name_globals, self._read_deaths, self._read_past] if thorough else []
        for step in steps:
            with contextlib.suppress(Unreadable):
                step(threads)
        for thread in threads:
            with contextlib.suppress(Unreadable):
                self._read_wait(thread, stacks.get(thread.tid, []))
        if thorough:
            self._frames.note_library_holds(threads)
            self._frames.note_claims()
            self._frames.note_dispatchers()
        self._process.objects |= self._shapes.found
        self._count_unfinished()

    def _table(self, module: str, name: str) -> dict[int | None, int]:
        table = self._interpreter.member(module, name)
        pairs = self._objects.pairs(table) if table else []
        return {self._objects.integer(key): value for key, value in pairs}

    def _name_threads(self, threads: list[Thread]) -> None:
        objects = self._objects
        known = [thread for thread in threads if thread.tid in self._states]
        for thread in known:
            thread.ident = self._states[thread.tid].ident
            thread.name = "MainThread" if thread.main else thread.name
        active = self._table("threading", "_active")
        starts = self._table(agent.MODULE, "STARTS")
        excused = self._table(agent.MODULE, "EXCUSED")
        for thread in threads:  # One that Python does not know goes by the kernel's id.
            thread.excused = (thread.ident if thread.tid in self._states else thread.tid) in excused
        for thread in known:
            if thread.main and self._process.forked:
                continue  # Its name and its start are those of the thread that forked.
            if start := starts.get(thread.ident):
                file, line, function = objects.items(start, 3) or (0, 0, 0)
                thread.started = self._files.frame(
                    objects.text(file), objects.integer(line) or 0, objects.text(function)
                )
            attributes = objects.attributes(active[thread.ident]) if thread.ident in active else {}
            thread.daemon = not thread.main
            if "_name" in attributes:
                thread.name = objects.text(attributes["_name"], 200)
                thread.daemon = bool(objects.integer(attributes.get("_daemonic", 0)))

    def _read_wait(self, thread: Thread, raws: list[RawFrame]) -> None:
        call = thread.syscall
        # A driver may spin, sleep or block while it waits for its device.
        if self._has_driver or (call and call.call == "sleep" and self._has_pollers):
            self._frames.add_calls(raws[:1], thread.frames)
        if not call or call.call != "futex":
            return
        holder = self._interpreter.gil_holder(call.address, self._states) if call.timed else None
        if holder is not None:
            thread.wants_gil = True
            for other in self._process.threads:
                other.has_gil = other.tid == holder
        elif raws:
            thread.lock = self._shapes.waited_on(call.address, self._interpreter.operands(raws[0]))
            if thread.lock:
                thread.mutex_owner, thread.native_lock = 0, ""
                thread.awaits_temporary = not call.timed and self._is_temporary(thread.frames)
            elif not call.timed:
                self._frames.add_calls(raws, thread.frames)

    def _is_temporary(self, frames: list[Frame], future: int = 0) -> bool:
        """Whether only the wait itself refers to what is awaited. A task has a `future`."""
        machinery = self._program.known.machinery
        is_waiting = (frame.module.partition(".")[0] in machinery for frame in frames)
        count = sum(itertools.takewhile(bool, is_waiting))
        if count == len(frames):
            return False
        if not count:  # The task has a reference to a bare future, and so has the `await`.
            return bool(future) and self._objects.references(future) <= 2
        awaited = frames[count - 1].refs.get("self", 0)
        # Up to 3.10, the caller's stack keeps its own reference during a call.
        callers = not future and not self._interpreter.layout.split_frames
        is_named = awaited in frames[count].refs.values()
        return bool(awaited) and not is_named and self._objects.references(awaited) <= 1 + callers

    def _read_tasks(self, _: list[Thread]) -> None:
        process = self._process
        process.tasks, addresses = [], task_addresses(self._interpreter, self._states)
        process.has_unread_tasks = len(addresses) > MOST_TASKS
        main_frames = (
            frame for thread in process.threads if thread.main for frame in thread.frames
        )
        main_has = {key for frame in main_frames for key in frame.refs.values()}
        for address in addresses[:MOST_TASKS]:
            with contextlib.suppress(Unreadable):
                obj = self._shapes.add(address)
                if obj and (raw := read_task(self._interpreter, address)):
                    awaits = raw.awaits if self._shapes.add(raw.awaits) else 0
                    frames = self._frames.stack(raw.frames)
                    self.readings[address] = self._readings.take(raw.frames, is_task=True)
                    task = Task(address, raw.name, obj.link("loop"), awaits, frames)
                    task.request = read_request(self._program, self._files, raw.frames)
                    task.awaits_temporary = bool(awaits) and self._is_temporary(frames, awaits)
                    if address in main_has:
                        self._frames.note_catches(raw.frames, frames, in_task=True)
                    self._process.tasks.append(task)
                    if task.loop and not self._shapes.found[task.loop].type.startswith("asyncio"):
                        task.thread = loop_thread(self._interpreter, task.loop, self._states)
        self._process.tasks.sort(key=lambda task: (len(task.name), task.name))

    def _read_other_tasks(self, _: list[Thread]) -> None:
        """Read the tasks of the libraries that have a scheduler of their own."""
        schedulers, names = Schedulers(self._program, self._shapes), Counter[str]()
        for run in schedulers.runs(self._process.threads, self._stack):
            if run.is_idle and (reading := self.readings.get(run.tid)):
                reading.is_whole = not run.library.runs_callbacks
                reading.values["tasks"] = hash(frozenset(each.key for each in run.tasks))
            for each in run.tasks:
                with contextlib.suppress(Unreadable):
                    raws = stack_of(self._interpreter, each.body)
                    if task := schedulers.task(run, each, raws, self._frames.stack(raws)):
                        task.request = read_request(self._program, self._files, raws)
                        names[task.name] += 1
                        task.name += f"-{names[task.name]}" * (names[task.name] > 1)
                        self.readings[task.key] = self._readings.take(raws, is_task=True)
                        self._process.tasks.append(task)
        self._process.has_unread_tasks |= schedulers.has_too_many

    def _count_unfinished(self) -> None:
        """A task that awaits many is getting on when one of them finishes."""
        alive, found = {task.key for task in self._process.tasks}, self._shapes.found
        for task in self._process.tasks:
            keys = {task.awaits, *(key for frame in task.frames for key in frame.refs.values())}
            for links in [found[key].links for key in keys if key in found]:
                keys.update(links.get("children", ()), links.get("tasks", ()))
            self.readings[task.key].values["unfinished"] = len(keys & alive)

    def _read_agent(self) -> None:
        alarm = self._interpreter.member(agent.MODULE, "ALARM")
        if not alarm or not self._objects.items(alarm):  # It is empty once the agent has left.
            return
        due = self._objects.integer((self._objects.items(alarm) or [0])[0]) or 0
        self._process.alarm = due < 0 or due > time.time()
        failing = self._objects.items(self._interpreter.member(agent.MODULE, "FAILING")) or [0]
        self._process.failed_children = self._objects.integer(failing[0]) or 0
        alone = self._objects.items(self._interpreter.member(agent.MODULE, "ALONE"))
        self._process.always_alone = bool(alone and self._objects.integer(alone[0]))

    def _read_handlers(self) -> None:
        if (table := handlers.set_from_python(self._interpreter)) is None:
            return
        found = dict.fromkeys(handlers.set_natively(self._process, table), handlers.NATIVE)
        for number, handler in table.items():
            name, code = self._handler(handler)
            is_default = name in self._program.known.with_trait("default handler")
            if not (is_default and number == signal.SIGINT):
                found[signal_name(number)] = name.rpartition(".")[2]
                self._frames.handlers[code] = signal_name(number)
        self._process.handlers = found

    def _read_cells(self) -> None:
        heap, objects = ProcessHeap(self._program, list), self._objects

        def read(file: str) -> list[str]:
            entry = heap.items(heap.entry(heap.member("linecache", "cache"), file))
            lines = objects.items(entry[2], _MOST_LINES) if len(entry) == 4 else None
            return [objects.text(line, 2000).rstrip("\n") for line in lines or ()]

        for facts in self._facts(self._program.known.all):
            self._files.note_cells(facts.cells, read)

    def _facts(self, libraries: list[Library]) -> list[ProcessFacts]:
        heap = ProcessHeap(self._program, lambda: self._stack(self._process.pid))
        return list(filter(None, (heap.ask(each, each.read_process) for each in libraries)))

    def _handler(self, address: int) -> tuple[str, int]:
        """A handler's dotted name and its code, inside any method or partial that wraps it."""
        objects = self._objects
        while objects.type_of(address).name in ("method", "functools.partial"):
            address = objects.field(address, fields.METHOD_FUNCTION)
        kind = objects.type_of(address)
        if kind.name != "function":
            return self._program.dotted_name(address) or kind.name, 0
        return self._program.dotted_name(address), self._program.referents.function(
            address
        ).code.address

    def _name_globals(self, _: list[Thread]) -> None:
        """Find what the main script keeps, which no frame leads to once its code has ended."""
        for name, address in list(self._interpreter.main_globals().items())[:500]:
            with contextlib.suppress(Unreadable):
                named = {name: address}
                kind = self._objects.type_of(address)
                if kind.python and kind.name.startswith("__main__."):
                    attributes = self._objects.attributes(address).items()
                    named |= {f"{name}.{key}": value for key, value in attributes}
                for text, value in named.items():
                    if obj := self._shapes.add(value):
                        obj.name = obj.name or text
                        self._process.globals[text] = value

    def _read_deaths(self, _: list[Thread]) -> None:
        """Tasks and futures that ended in an exception, which may never have been looked at."""
        objects = self._objects
        for address, error in list(self._shapes.failures.items())[:50]:
            entries = self._interpreter.traceback(error)
            self._seen[:0] = [raw for raw, _ in entries]
            frames: list[Frame] = [self._frames.frame(raw, line) for raw, line in entries]
            cause = objects.type_of(error).name.rpartition(".")[2]
            for argument in objects.items(objects.field(error, fields.EXCEPTION_ARGS), 1) or ():
                if objects.type_of(argument).name == "str":
                    cause += f": {objects.text(argument, 1000)}"
            own = [frame for frame in frames if frame.user]
            touched = [address, *{key for frame in own for key in frame.refs.values()}]
            for frame in frames:
                frame.holds = [hold for hold in frame.holds if hold.bare]
            # An exception that has reached the top level, or a test's runner, has been seen.
            is_seen = not own or own[-1].function == "<module>"
            if not is_seen and not self._program.known.is_frame("ends request", frames[-1]):
                death = Death("task", own[-1].function, cause, frames=frames, touched=touched)
                death.names = sorted({n for frame in own for n in self._frames.names(frame)})
                self._process.deaths.append(death)

    def _read_past(self, _: list[Thread]) -> None:
        self._process.past = past.thread_events(self._interpreter, self._files)
        self._process.past[:0] = past.cancellations(
            self._interpreter, self._frames, self._finished_tasks()
        )

    def _finished_tasks(self) -> list[int]:
        """From 3.14 the interpreter lists no finished task, but a frame may still lead to one."""
        found = self._shapes.found
        pending = {task.key for task in self._process.tasks}
        return [key for key in found if found[key].type == "_asyncio.Task" and key not in pending]

    def spawned(self) -> dict[int, list[str]]:
        """By the pid of a child: the files that it was started to run."""
        objects = self._objects
        with contextlib.suppress(Unreadable):
            return {
                pid or 0: [os.fsdecode(objects.raw_bytes(f)) for f in objects.items(files) or ()]
                for pid, files in self._table(agent.MODULE, "SPAWNED").items()
            }
        return {}

    def secrets(self) -> set[str]:
        """The secrets that an exception's text, the output or a child's arguments may repeat."""
        return secrets.in_frames(self._program, self._seen)

    def environment(self) -> dict[str, str] | None:
        """`os.environ` as it is now, which the kernel does not know."""
        objects = self._objects
        with contextlib.suppress(Unreadable, KeyError):
            data = objects.attributes(self._interpreter.member("os", "environ"))["_data"]
            return {
                os.fsdecode(objects.raw_bytes(key)): os.fsdecode(objects.raw_bytes(value))
                for key, value in objects.pairs(data)
            }
        return None

    def rank(self) -> tuple[int, int] | None:
        """The rank and the world size that a library has been given."""
        loaded = self._program.known.of_process(self._process)
        return next((facts.rank for facts in self._facts(loaded) if facts.rank), None)

    def describe(self, system: System) -> list[str]:
        """Fill in the interpreter's details; return its import path."""
        objects, member = self._objects, self._interpreter.member
        system.imported = []
        with contextlib.suppress(Unreadable):
            heap = ProcessHeap(self._program, list)
            default = member("multiprocessing.context", "_default_context")
            context = heap.attribute(default, "_actual_context")
            names = (
                heap.attribute(each, "_name")
                for each in (context, heap.attribute(default, "_default_context"))
            )
            system.start_method = next(filter(None, map(heap.text, names)), "")
        with contextlib.suppress(Unreadable, KeyError):
            system.python = objects.text(member("sys", "version"))
            system.executable = objects.text(member("sys", "executable"))
            system.imported = [name for name in self._interpreter.module_names() if "." not in name]
            entries = objects.items(member("sys", "path"), 200) or []
            return [objects.text(e) for e in entries if objects.type_of(e).name == "str"]
        return []
