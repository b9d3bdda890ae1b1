"""Find where the walk of an actor starts: its frames, and whatever else may run on its thread.

Besides its own code, a thread runs trace functions, the interpreter's hooks and finalisers, and a
main thread runs the signal handlers. None of those shows in a frame until it runs.
"""

import contextlib
from typing import NamedTuple

from hangcheck.model.snapshot import Process, Task, Thread
from hangcheck.observe.cpython import fields, handlers
from hangcheck.observe.cpython.heap import ProcessHeap
from hangcheck.observe.cpython.interpreter import RawFrame, ThreadState
from hangcheck.observe.cpython.memory import Unreadable
from hangcheck.observe.cpython.objects import BUILTIN_FUNCTION_TYPES
from hangcheck.observe.cpython.program import LoadedProgram
from hangcheck.observe.cpython.schedulers import suspended_stack
from hangcheck.observe.cpython.shapes import Shapes
from hangcheck.observe.cpython.tasks import read_task, task_addresses
from hangcheck.observe.cpython.walk import Walk
from hangcheck.observe.signals import signal_name

_RUN_UNTIL_COMPLETE = ("asyncio.base_events", "run_until_complete")
_THREAD_STATE_WORDS = 40
_HOOKS = {
    "gc": ("callbacks",),
    "sys": (
        "meta_path", "path_hooks", "excepthook", "unraisablehook", "displayhook", "breakpointhook",
        "stderr",
    ),
    "threading": ("excepthook", "_trace_hook", "_profile_hook"),
    "warnings": ("showwarning", "formatwarning"),
}  # fmt: skip
"""The interpreter calls these globals by itself, on any thread."""


class _SplitStack(NamedTuple):
    """The frames from `run_until_complete` outwards go on only when its task has finished.

    So what they can do belongs to the reach of that task, and not to that of the thread.
    """

    thread_frames: list[RawFrame]
    frames_after_task: list[RawFrame]
    task: int


class WalkRoots:
    def __init__(self, program: LoadedProgram, process: Process, shapes: Shapes) -> None:
        self._program = program
        self._interpreter = program.interpreter
        self._objects = program.objects
        self._process = process
        self._shapes = shapes
        self.thread_states: dict[int, ThreadState] = {}
        """The Python threads at the last listing."""
        self.asyncio_tasks: list[int] = []
        """The tasks at the last listing."""

    def list_actors(self, tids: set[int]) -> None:
        self._objects.forget()
        self.thread_states = self._interpreter.thread_states(tids)
        self.asyncio_tasks = task_addresses(self._interpreter, self.thread_states)

    def frames_of(self, actor: Thread | Task) -> list[RawFrame]:
        """Read an actor's frames as they are now. An actor that has ended has none."""
        if isinstance(actor, Thread):
            is_listed = actor.tid in self.thread_states
            return self._split_stack(actor.tid).thread_frames if is_listed else []
        if actor.body:
            return suspended_stack(self._interpreter, actor.body)
        task = read_task(self._interpreter, actor.key) if actor.key in self.asyncio_tasks else None
        return task.frames if task else []

    def add_actor(self, walk: Walk, actor: Thread | Task) -> None:
        try:
            if isinstance(actor, Thread):
                self._add_thread(walk, actor)
            elif actor.body:
                self._add_frames(walk, suspended_stack(self._interpreter, actor.body))
            elif actor.key in self.asyncio_tasks:
                self._add_asyncio_task(walk, actor.key)
        except Unreadable:
            walk.record_gap("its frames could not be read")

    def add_signal_handlers(self, walk: Walk) -> None:
        program_handlers = self._process.handlers or {}
        table = handlers.python_handlers(self._interpreter)
        if table is None or handlers.NATIVE_HANDLER in program_handlers.values():
            walk.record_gap("its process has a signal handler that hangcheck cannot look into")
            return
        walk.hand_on(
            each for number, each in table.items() if signal_name(number) in program_handlers
        )
        if program_handlers:  # asyncio keeps the callbacks of `add_signal_handler` in its loop.
            heap = ProcessHeap(self._program, self._read_main_stack)
            loop = heap.main_variable("asyncio.base_events", "run_forever", "self")
            walk.hand_on([heap.attribute(loop, "_signal_handlers")])

    def add_hooks_and_finalisers(self, walk: Walk) -> None:
        """Any thread may set off a hook, or a collection that finalises what is unreachable."""
        objects = self._objects
        for module, names in _HOOKS.items():
            for name in names:
                with contextlib.suppress(Unreadable):
                    if hook := self._interpreter.module_global(module, name):
                        walk.hand_on(filter(self._may_be_user_hook, objects.items(hook) or [hook]))
        with contextlib.suppress(Unreadable):
            if finalize := self._interpreter.module_global("weakref", "finalize"):
                for entry in objects.items(objects.attribute(finalize, "_registry")) or ():
                    # The weak reference leads only to the object whose end is awaited.
                    parts = objects.attributes(entry).items()
                    walk.hand_on(value for name, value in parts if name != "weakref")

    def _may_be_user_hook(self, address: int) -> bool:
        """Return True for a callable or an instance that the user may have put where it is."""
        kind = self._objects.type_of(address)
        if kind.name == "function":
            function = self._program.referents.function_at(address)
            return self._program.module_with_globals(function.globals).is_user_code
        if kind.name in BUILTIN_FUNCTION_TYPES:  # This may be a method such as `lock.release`.
            owner = self._objects.field(address, fields.METHOD_SELF)
            return bool(self._shapes.shape_name(owner or address))
        return kind.name in ("method", "functools.partial") or self._program.is_user_class(kind)

    def _add_thread(self, walk: Walk, thread: Thread) -> None:
        if thread.tid not in self.thread_states:
            # The thread has ended. An actor that it woke has run, and one that it started is new.
            return
        stack = self._split_stack(thread.tid).thread_frames
        if not stack and not self._has_ended(thread.tid):
            walk.record_gap("it runs native code")
        # A forked worker never returns into its parent's frames, or into the one that forked it.
        inherited = len(thread.frames) - self._program.libraries.count_own_frames(thread.frames)
        if inherited:
            stack = stack[: -inherited - 1]
        self._add_frames(walk, stack, skip=self._count_quiet_frames(stack))
        # The thread's state has its context variables, and any trace or profile function.
        state = self.thread_states[thread.tid].address
        words = self._interpreter.memory.words(state, _THREAD_STATE_WORDS)
        for word in filter(self._program.referents.is_live_object, words):
            if self._objects.type_of(word).short_name == "Context" or self._may_be_user_hook(word):
                walk.hand_on([word])
        if thread.main:
            self.add_signal_handlers(walk)

    def _add_asyncio_task(self, walk: Walk, task: int) -> None:
        walk.visit_instance(task, self._objects.type_of(task), is_actor=True)
        for thread in self._process.threads:
            runs_a_task = any((f.module, f.name) == _RUN_UNTIL_COMPLETE for f in thread.frames)
            if runs_a_task and thread.tid in self.thread_states:
                stack = self._split_stack(thread.tid)
                if stack.task == task:
                    self._add_frames(walk, stack.frames_after_task)

    def _add_frames(self, walk: Walk, stack: list[RawFrame], skip: int = 0) -> None:
        """Walk a stack, but for its innermost `skip` frames.

        A frame that only starts a thread does nothing more once it has called `run`. Until `run`
        has called the thread's target, only the thread object says what that is.
        """
        has_passed_run = False
        for index, raw in enumerate(stack):
            if not self._program.libraries.has_trait("starts actor", *self._module_and_name(raw)):
                has_passed_run |= raw.code.name == "run"
                if index >= skip:
                    walk.visit_frame(raw, callee=stack[index - 1] if index else None)
            elif thread_object := self._interpreter.variables(raw).get("self"):
                has_called_target = has_passed_run and stack[0].code.name != "run"
                if not has_called_target:
                    kind = self._objects.type_of(thread_object)
                    walk.visit_instance(thread_object, kind, is_actor=True)

    def _module_and_name(self, raw: RawFrame) -> tuple[str, str]:
        return self._program.module_of_frame(raw).name, raw.code.name

    def _split_stack(self, tid: int) -> _SplitStack:
        stack = self._interpreter.consistent_stack(self.thread_states[tid].address)
        for index, raw in enumerate(stack):
            if self._module_and_name(raw) == _RUN_UNTIL_COMPLETE:
                future = self._interpreter.variables(raw).get("future", 0)
                if any(future == task.key for task in self._process.tasks):
                    return _SplitStack(stack[:index], stack[index:], future)
        return _SplitStack(stack, [], 0)

    def _count_quiet_frames(self, stack: list[RawFrame]) -> int:
        """Count the innermost frames that only carry out a call which wakes no one."""
        count = 0
        for index, raw in enumerate(stack):
            if not self._program.is_machinery(self._program.module_of_frame(raw).name):
                break
            if owner := self._interpreter.variables(raw).get("self"):
                if raw.code.name in self._shapes.shape(owner).quiet.split():
                    count = index + 1
        return count

    def _has_ended(self, tid: int) -> bool:
        self._objects.forget()
        return tid not in self._interpreter.thread_states({tid})

    def _read_main_stack(self) -> list[RawFrame]:
        state = self.thread_states.get(self._process.pid)
        return self._interpreter.consistent_stack(state.address) if state else []
