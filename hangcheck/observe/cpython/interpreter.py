"""Read a CPython's threads, frames and modules.

This is the only module that knows how a frame is laid out. The threads are not stopped, so a stack
can change while it is read. `Interpreter.consistent_stack` deals with that.
"""

import contextlib
import time
from collections.abc import Callable
from dataclasses import dataclass

from hangcheck import agent
from hangcheck.observe.cpython import fields, musl
from hangcheck.observe.cpython.code import CodeCache, CodeObject, ExceptionHandler, read_code
from hangcheck.observe.cpython.locate import Runtime
from hangcheck.observe.cpython.memory import Memory, Unreadable
from hangcheck.observe.cpython.objects import Objects, TypeCache

GENERATOR_TYPES = ("generator", "coroutine", "async_generator")

# A list that changes while it is read may seem to have no end, so each has a limit.
_MOST_INTERPRETERS = 64
_MOST_THREADS = 100_000
_MOST_FRAMES = 50_000
_MOST_TRACEBACK_ENTRIES = 100
_MOST_OPERANDS = 64
_MOST_BLOCKS = 20  # CO_MAXBLOCKS

_TRIES_WITHOUT_PAUSE = 40
"""A thread in a loop of short calls unwinds under the reader in most readings of its stack."""
_PAUSE_SECONDS = 0.005
"""A thread that lost its CPU in the middle of a call has no whole stack until its next turn."""
_MOST_PAUSES_PER_LOOK = 100
_MOST_STACKS_WITHOUT_BASE = 4
"""A stack may really be empty or start in a coroutine, so after this many it is believed."""

_RESUMABLE_CODE_FLAGS = 0x20 | 0x80 | 0x200  # CO_GENERATOR, CO_COROUTINE and CO_ASYNC_GENERATOR
_FLAGS_AFTER_CONSTANTS = 24  # From 3.11 on: co_consts, co_names, co_exceptiontable, co_flags
_FIRST_SHIM_OWNER = 3  # FRAME_OWNED_BY_CSTACK and its successors run no Python code.
_TRY_BLOCK_SIZE = 12  # A PyTryBlock is three C integers: its type, its handler and its depth.
_UNBOUND_METHOD_TYPES = ("function", "method_descriptor")
_PICKLED_CODE_FILE = "<dynamic-code>"
"""cloudpickle puts this in the place of a function's file name, but keeps `__file__`."""
_TID_OFFSETS = (0x2D0, 0xD0, 0x30, 0x20)
"""The places of the kernel's thread id in `struct pthread`: glibc on x86-64 and aarch64, musl."""

InterpreterCaches = tuple[TypeCache, CodeCache]


@dataclass(slots=True)
class RawFrame:
    """A frame as it lies in the process. `frames.py` makes the snapshot's Frame from it."""

    address: int
    code: CodeObject
    offset: int
    """The byte offset of the current instruction."""

    @property
    def line(self) -> int:
        return self.code.line_at(self.offset)


@dataclass(slots=True)
class ThreadState:
    """One PyThreadState."""

    address: int
    ident: int
    """The value of `threading.get_ident()`, which is the address of the `struct pthread`."""


class Interpreter:
    """The CPython of one process, with any sub-interpreters, for the length of one look."""

    def __init__(
        self,
        memory: Memory,
        runtime: Runtime,
        caches: InterpreterCaches,
        outer_id: Callable[[int], int] = int,
    ) -> None:
        """`outer_id` turns a thread's id in its own pid namespace into its id in hangcheck's."""
        assert runtime.layout is not None
        self.memory = memory
        self.runtime = runtime
        self.layout = runtime.layout
        type_cache, self._code_cache = caches
        self.objects = Objects(memory, self.layout, type_cache)
        self._outer_id = outer_id
        self._pause_count = 0
        self._interpreter_states: list[int] = []
        """The newest comes first, so the main interpreter is the last."""
        state = memory.word(runtime.address + self.layout.first_interpreter)
        while state and len(self._interpreter_states) < _MOST_INTERPRETERS:
            self._interpreter_states.append(state)
            state = memory.word(state + self.layout.next_interpreter)
        if not self._interpreter_states:
            raise Unreadable("the interpreter has not started, or has finished")

    # Threads and their stacks

    def thread_states(self, tids: set[int]) -> dict[int, ThreadState]:
        """Return the states of those of these threads that Python knows, by kernel thread id."""
        states: dict[int, ThreadState] = {}
        for interpreter in self._interpreter_states:
            addresses = self._thread_state_addresses(interpreter)
            # A thread that is asked for alone is mostly the main one, which is last in the list.
            for state in reversed(addresses) if len(tids) == 1 else addresses:
                ident = self.memory.word(state + self.layout.thread_ident)
                tid = self._kernel_id(ident, tids)
                # A thread may have a state in several interpreters. One with frames is preferred.
                if tid and (tid not in states or not self._innermost_frame(states[tid].address)):
                    states[tid] = ThreadState(state, ident)
                    if len(tids) == 1 and self._innermost_frame(state):
                        return states
        return states

    def _thread_state_addresses(self, interpreter: int) -> list[int]:
        addresses: list[int] = []
        state = self.memory.word(interpreter + self.layout.first_thread)
        while state and len(addresses) < _MOST_THREADS:
            addresses.append(state)
            state = self.memory.word(state + self.layout.next_thread)
        return addresses

    def _kernel_id(self, ident: int, tids: set[int]) -> int:
        """The C library is not known, so each offset is tried until one gives a listed thread."""
        for offset in _TID_OFFSETS:
            with contextlib.suppress(Unreadable):
                if (tid := self._outer_id(self.memory.signed(ident + offset, 4))) in tids:
                    return tid
        return 0

    def _innermost_frame(self, state: int) -> int:
        frame = self.memory.word(state + self.layout.current_frame)
        if frame and self.layout.frame_in_cframe is not None:
            return self.memory.word(frame + self.layout.frame_in_cframe)
        return frame

    def stack(self, state: int) -> list[RawFrame]:
        """Read a thread's frames once. As everywhere, the innermost frame comes first."""
        return self.stack_from(self._innermost_frame(state))

    def stack_from(self, address: int) -> list[RawFrame]:
        """Read the frame at an address, and its callers."""
        frames = []
        layout = self.layout
        for _ in range(_MOST_FRAMES):
            if not address:
                break
            owner = self.memory.read(address + layout.f_owner, 1)[0] if layout.f_owner else 0
            if owner < _FIRST_SHIM_OWNER:
                frame = self.frame_at(address)
                if frame.code.file != "<shim>":
                    frames.append(frame)
            address = self.memory.word(address + layout.f_back)
        return frames

    def stack_fingerprint(self, state: int) -> tuple[int, ...]:
        """Return the code and instruction of the two innermost frames.

        These few words all but fix where a thread is, at a fraction of the cost of its stack.
        """
        layout = self.layout
        word = self.memory.word
        innermost = self._innermost_frame(state)
        caller = word(innermost + layout.f_back) if innermost else 0
        fingerprint = [innermost]
        for frame in filter(None, (innermost, caller)):
            fingerprint += (word(frame + layout.f_code), word(frame + layout.f_lasti))
        return tuple(fingerprint)

    def consistent_stack(self, state: int, is_running: bool = True) -> list[RawFrame]:
        """Read a thread's frames, and again for as long as they do not hold together.

        The result is empty if they never do.
        """
        tries = stacks_without_base = 0
        while tries < _TRIES_WITHOUT_PAUSE or (is_running and self._let_thread_run(state)):
            tries += 1
            with contextlib.suppress(Unreadable):
                stack = self.stack(state)
                if not is_running or self._reaches_base(stack):
                    return stack
                stacks_without_base += 1
                if stacks_without_base == _MOST_STACKS_WITHOUT_BASE:
                    return stack
            self.objects.forget()
        return []

    def _reaches_base(self, stack: list[RawFrame]) -> bool:
        """A coroutine that yields or ends while it is read no longer leads to its caller."""
        if not stack or not self.layout.has_interpreter_frames:
            return bool(stack)
        constants = stack[-1].code.address + self.layout.header + self.layout.co_constants
        flags = self.memory.signed(constants + _FLAGS_AFTER_CONSTANTS, 4)
        return not flags & _RESUMABLE_CODE_FLAGS

    def _let_thread_run(self, state: int) -> bool:
        """Pause, and return True, unless the thread is gone or this look has paused enough."""
        if self._pause_count >= _MOST_PAUSES_PER_LOOK:
            return False
        try:
            self.memory.read(state, 8)
        except Unreadable:
            return False
        self._pause_count += 1
        time.sleep(_PAUSE_SECONDS)
        self.objects.forget()
        return True

    def gil_holder(self, futex: int, states: dict[int, ThreadState]) -> int | None:
        """Return None unless the futex is the GIL's. Then return the holder's id, or 0 if unknown.

        A condition variable inside the runtime's or an interpreter's struct is taken for the GIL's.
        """
        structs = [(self.runtime.address, self.runtime.size)]
        structs += [(state, self.layout.interpreter_size) for state in self._interpreter_states]

        def is_inside(address: int) -> bool:
            return any(start <= address < start + size for start, size in structs)

        if self.layout.free_threaded:
            return None
        if is_inside(futex):
            condition = futex & ~7
        elif not (condition := musl.awaited_condition(self.memory, futex, is_inside)):
            return None
        # The GIL's `last_holder` lies shortly before its condition variable.
        words_before = self.memory.words(condition - 9 * 8, 9)
        return next((tid for tid, state in states.items() if state.address in words_before), 0)

    # Frames

    def code_at(self, address: int) -> CodeObject:
        if (code := self.objects.code_objects.get(address)) is None:
            code = read_code(self.objects, address, self._code_cache)
            self.objects.code_objects[address] = code
        assert isinstance(code, CodeObject)
        return code

    def frame_at(self, address: int) -> RawFrame:
        layout = self.layout
        memory = self.memory
        code = self.code_at(memory.word(address + layout.f_code) & ~3)  # The slot may be tagged.
        if code.file == _PICKLED_CODE_FILE:
            file = self.objects.lookup(memory.word(address + layout.f_globals), "__file__")
            if file and self.objects.short_text(file):
                code.file = self.objects.text(file)
        if not layout.has_interpreter_frames:
            offset = memory.signed(address + layout.f_lasti, 4) * layout.lasti_unit
            return RawFrame(address, code, offset)
        bytecode = code.address + layout.header + layout.co_inline_bytecode
        if layout.co_tlbc:  # The table of copies starts with its size.
            copies = memory.word(code.address + layout.header + layout.co_tlbc)
            bytecode = memory.word(copies + 8 + 8 * memory.signed(address + layout.f_tlbc_index, 4))
        return RawFrame(address, code, memory.word(address + layout.f_lasti) - bytecode)

    def unwrap_frame_object(self, address: int) -> int:
        """Return the address of the frame that a Python-level frame object stands for."""
        if self.layout.has_interpreter_frames:
            return self.objects.field(address, fields.FRAME_DATA)
        return address

    def _read_slots(self, address: int, count: int) -> list[int]:
        """Return the objects in some slots of a frame, with 0 for each slot that holds none."""
        words = self.memory.words(address, count)
        if self.layout.has_tagged_slots:
            return [0 if word & 2 else word & ~1 for word in words]
        return words

    def variables(self, frame: RawFrame) -> dict[str, int]:
        """Return the frame's bound variables. For a cell, the value is what the cell holds."""
        names = frame.code.variables
        values = self._read_slots(frame.address + self.layout.f_locals, len(names))
        variables = {}
        for name, value in zip(names, values, strict=True):
            try:
                if value and self.objects.type_of(value).name == "cell":
                    value = self.objects.field(value, fields.CELL_VALUE)
            except Unreadable:
                continue
            if value:
                variables[name] = value
        return variables

    def globals_address(self, frame: RawFrame) -> int:
        return self.memory.word(frame.address + self.layout.f_globals)

    def globals(self, frame: RawFrame) -> dict[str, int]:
        return self.objects.namespace(self.globals_address(frame))

    # A frame's value stack

    def _value_stack_start(self, frame: RawFrame) -> int:
        return frame.address + self.layout.f_locals + 8 * len(frame.code.variables)

    def value_stack_depth(self, frame: RawFrame) -> int | None:
        """Return the number of slots in use, or None while the frame is in a native call."""
        layout = self.layout
        start = self._value_stack_start(frame)
        if layout.top_form == "pointer":
            depth_in_bytes = self.memory.word(frame.address + layout.f_top) - start
        else:
            depth_in_bytes = 8 * self.memory.signed(frame.address + layout.f_top, 4)
            if layout.top_form == "index":
                depth_in_bytes -= 8 * len(frame.code.variables)
        return depth_in_bytes // 8 if 0 <= depth_in_bytes <= 8 * frame.code.stack_size else None

    def operands(self, frame: RawFrame, count: int | None = None) -> list[int]:
        """Return the value stack from its bottom.

        With no count the result includes the unused slots, whose stale contents prove nothing.
        """
        size = min(frame.code.stack_size, _MOST_OPERANDS)
        if count is not None:
            size = min(count, size)
        return self._read_slots(self._value_stack_start(frame), size)

    def bare_integers(self, frame: RawFrame, count: int) -> list[int]:
        """Return the tagged integers in the lowest slots, by which a `for` may index a list."""
        if not self.layout.has_tagged_slots:
            return []
        words = self.memory.words(self._value_stack_start(frame), min(count, frame.code.stack_size))
        return [word for word in words if word & 3 == 3]

    def open_blocks(self, frame: RawFrame) -> list[ExceptionHandler]:
        """Up to 3.10, return the blocks that the frame is in, the outermost first."""
        signed = self.memory.signed
        count = signed(frame.address + self.layout.f_iblock, 4)
        if not 0 < count <= _MOST_BLOCKS:
            return []
        first = frame.address + self.layout.f_iblock + 8
        return [
            ExceptionHandler(signed(block + 4, 4) * self.layout.lasti_unit, signed(block + 8, 4))
            for block in range(first, first + _TRY_BLOCK_SIZE * count, _TRY_BLOCK_SIZE)
        ]

    def open_context_managers(self, frame: RawFrame) -> list[int]:
        """Return the objects whose `with` blocks the frame is in, the outermost first.

        Each block keeps its `__exit__` on the value stack, in the part that the innermost exception
        handler would preserve. That part is sure to be in use, even during a native call.
        """
        if self.layout.co_exception_table:
            handler = frame.code.handler_at(frame.offset)
        else:
            handler = next(reversed(self.open_blocks(frame)), None)
        if handler is None or handler.stack_depth <= 0:
            return []
        managers = []
        operands = self.operands(frame, handler.stack_depth)
        for value, following in zip(operands, [*operands[1:], 0], strict=True):
            if not value:
                continue
            if owner := self.objects.bound_self(value):
                managers.append(owner)
            elif following and self.objects.type_of(value).name in _UNBOUND_METHOD_TYPES:
                managers.append(following)  # 3.14 keeps the function and its `self` side by side.
        return managers

    # Generators and exceptions

    def generator_frame(self, address: int) -> RawFrame | None:
        """Return the frame of an unfinished generator or coroutine, or None for anything else."""
        if self.objects.type_of(address).name not in GENERATOR_TYPES:
            return None
        layout = self.layout
        start = address + layout.header
        if not layout.has_interpreter_frames:
            frame = self.memory.word(start + layout.gi_frame)
            return self.frame_at(frame) if frame else None
        has_finished = self.memory.signed(start + layout.gi_state, 1) > layout.gi_executing
        return None if has_finished else self.frame_at(start + layout.gi_frame)

    def awaited_object(self, frame: RawFrame) -> int:
        """Return what a suspended coroutine awaits, which it keeps on top of its value stack."""
        index = (self.value_stack_depth(frame) or 0) - self.layout.slots_above_awaited - 1
        if index < 0:
            return 0
        return self._read_slots(self._value_stack_start(frame) + 8 * index, 1)[0]

    def traceback(self, exception: int) -> list[tuple[RawFrame, int]]:
        """Return each frame of a traceback with its line at the time, the innermost first."""
        objects = self.objects
        entries: list[tuple[RawFrame, int]] = []
        entry = self.memory.word(exception + objects.header + self.layout.exception_traceback)
        while entry and len(entries) < _MOST_TRACEBACK_ENTRIES:
            if objects.type_of(entry).name != "traceback":
                break
            frame_object = objects.field(entry, fields.TRACEBACK_FRAME)
            frame = self.frame_at(self.unwrap_frame_object(frame_object))
            offset = self.memory.signed(entry + objects.header + 8 * fields.TRACEBACK_LASTI, 4)
            entries.append((frame, frame.code.line_at(offset)))
            entry = objects.field(entry, fields.TRACEBACK_NEXT)
        return entries[::-1]

    # Modules

    def _module_table(self) -> int:
        return self.memory.word(self._interpreter_states[-1] + self.layout.modules)

    def modules(self) -> dict[str, int]:
        """Return the main interpreter's `sys.modules`."""
        return self.objects.namespace(self._module_table())

    def main_globals(self) -> dict[str, int]:
        module = self.objects.lookup(self._module_table(), "__main__")
        return self.objects.attributes(module) if module else {}

    def module_global(self, module: str, name: str) -> int:
        """Return one global of a module without reading the rest, or 0 if there is none."""
        with contextlib.suppress(Unreadable):
            if module == agent.MODULE:  # The agent takes itself out of `sys.modules`.
                address = self.module_global(agent.HOME, module)
            else:
                address = self.objects.lookup(self._module_table(), module)
            if address:
                return self.objects.attribute(address, name)
        return 0

    def module_global_of_each_interpreter(self, module: str, name: str) -> list[int]:
        """Return a global from every interpreter that has it, since each has its own modules."""
        values = []
        for state in self._interpreter_states:
            with contextlib.suppress(Unreadable):
                table = self.memory.word(state + self.layout.modules)
                address = self.objects.lookup(table, module) if table else 0
                if address and (value := self.objects.attribute(address, name)):
                    values.append(value)
        return values

    def module_files(self) -> dict[str, str]:
        """Return the `__file__` of each module that has one."""
        objects = self.objects
        files = {}
        for name, module in self.modules().items():
            with contextlib.suppress(Unreadable):
                if "module" in objects.type_of(module).bases:
                    file = objects.lookup(objects.module_dict(module), "__file__")
                    if file and objects.type_of(file).name == "str":
                        files[name] = objects.text(file)
        return files
