"""A CPython's threads, frames and modules."""

import contextlib
import time
from collections.abc import Callable
from dataclasses import dataclass

from hangcheck import agent
from hangcheck.observe.cpython import fields
from hangcheck.observe.cpython.code import Code, read_code
from hangcheck.observe.cpython.locate import Runtime
from hangcheck.observe.cpython.memory import Memory, Unreadable
from hangcheck.observe.cpython.objects import Objects, Type
from hangcheck.scene.library import Libraries
from hangcheck.scene.shapes import Shape

GENERATORS = ("generator", "coroutine", "async_generator")
_MOST_THREADS = 100_000
_RESUMABLE = 0x20 | 0x80 | 0x200  # CO_GENERATOR, CO_COROUTINE and CO_ASYNC_GENERATOR
_MOST_FRAMES = 50_000
_TRIES = 40
"""A running thread unwinds under the reader: in a loop of short calls, in most readings."""
_PAUSE, _MOST_PAUSES = 0.005, 100
"""One that lost its CPU in the middle of a call has no whole stack until it gets its next turn."""
_PICKLED = "<dynamic-code>"
"""cloudpickle takes a function's file name from its code, but leaves it in its globals."""
_FIRST_SHIM_OWNER = 3  # FRAME_OWNED_BY_CSTACK and its successors run no Python code
# Where `struct pthread` keeps the kernel's thread id: glibc on x86-64 and aarch64, then musl.
_TID_OFFSETS = (0x2D0, 0xD0, 0x30, 0x20)

Caches = tuple[dict[tuple[int, ...], Type], dict[tuple[int, ...], Code]]


@dataclass(slots=True)
class RawFrame:
    address: int
    code: Code
    offset: int

    @property
    def line(self) -> int:
        return self.code.line(self.offset)


@dataclass(slots=True)
class ThreadState:
    address: int
    ident: int


class Interpreter:
    def __init__(
        self, memory: Memory, runtime: Runtime, caches: Caches, outer_id: Callable[[int], int] = int
    ) -> None:
        """`outer_id` gives our id for a thread, from the one that it has in its pid namespace."""
        assert runtime.layout is not None
        self._outer_id = outer_id
        self.memory, self.runtime, self.layout = memory, runtime, runtime.layout
        self.objects = Objects(memory, self.layout, caches[0])
        self._codes = caches[1]
        self._shapes: dict[int, str] = {}
        self._states: list[int] = []
        self._pauses = 0
        state = memory.word(runtime.address + self.layout.interpreters)
        while state and len(self._states) < 64:
            self._states.append(state)
            state = memory.word(state + self.layout.next_interpreter)
        if not self._states:
            raise Unreadable("the interpreter has not started, or has finished")

    def threads(self, tids: set[int]) -> dict[int, ThreadState]:
        """The thread states, by kernel thread id."""
        found: dict[int, ThreadState] = {}
        for interpreter in self._states:
            state = self.memory.word(interpreter + self.layout.threads)
            for _ in range(_MOST_THREADS):
                if not state:
                    break
                ident = self.memory.word(state + self.layout.ident)
                tid = self._tid(ident, tids)
                if tid and (tid not in found or not self._top(found[tid].address)):
                    found[tid] = ThreadState(state, ident)
                state = self.memory.word(state + self.layout.next_thread)
        return found

    def _tid(self, ident: int, tids: set[int]) -> int:
        for offset in _TID_OFFSETS:
            with contextlib.suppress(Unreadable):
                if (tid := self._outer_id(self.memory.signed(ident + offset, 4))) in tids:
                    return tid
        return 0

    def _top(self, state: int) -> int:
        frame = self.memory.word(state + self.layout.frame)
        if frame and self.layout.cframe is not None:
            return self.memory.word(frame + self.layout.cframe)
        return frame

    def stack(self, state: int) -> list[RawFrame]:
        """A thread's frames, innermost first."""
        return self.stack_from(self._top(state))

    def stack_from(self, address: int) -> list[RawFrame]:
        frames, layout = [], self.layout
        for _ in range(_MOST_FRAMES):
            if not address:
                break
            shim = layout.f_owner and (
                self.memory.read(address + layout.f_owner, 1)[0] >= _FIRST_SHIM_OWNER
            )
            if not shim and (frame := self.frame(address)).code.file != "<shim>":
                frames.append(frame)
            address = self.memory.word(address + layout.f_back)
        return frames

    def mark(self, state: int) -> tuple[int, ...]:
        """A few words that all but fix where a thread is, at a fraction of a stack's cost."""
        layout, word, top = self.layout, self.memory.word, self._top(state)
        back = top and word(top + layout.f_back)
        frames = (frame for frame in (top, back) if frame)
        return (top, *(word(f + at) for f in frames for at in (layout.f_code, layout.f_lasti)))

    def steady_stack(self, state: int, is_running: bool = True) -> list[RawFrame]:
        """The same, read again for as long as it does not hold together."""
        baseless = tries = 0
        while (tries := tries + 1) <= _TRIES or (is_running and self._pause(state)):
            with contextlib.suppress(Unreadable):
                raws = self.stack(state)
                if not is_running or self._has_base(raws) or (baseless := baseless + 1) == 4:
                    return raws
            self.objects.forget()
        return []

    def _has_base(self, raws: list[RawFrame]) -> bool:
        """A coroutine that yields or ends while it is read no longer leads to its caller."""
        if not raws or not self.layout.split_frames:
            return bool(raws)
        flags = raws[-1].code.address + self.layout.header + self.layout.co_constants + 24
        return not self.memory.signed(flags, 4) & _RESUMABLE

    def _pause(self, state: int) -> bool:
        """Let a thread run on, unless it is gone or this look has waited enough."""
        with contextlib.suppress(Unreadable):
            if self._pauses < _MOST_PAUSES and self.memory.read(state, 8):
                self._pauses += 1
                time.sleep(_PAUSE)
                self.objects.forget()
                return True
        return False

    def code(self, address: int) -> Code:
        if (code := self.objects.codes.get(address)) is None:
            code = self.objects.codes[address] = read_code(self.objects, address, self._codes)
        assert isinstance(code, Code)
        return code

    def shape_name(self, kind: Type, known: Libraries) -> str:
        if (name := self._shapes.get(kind.address)) is None:
            name = self._shapes[kind.address] = known.shape_name(kind.bases)
        return name

    def shape(self, kind: Type, known: Libraries) -> Shape:
        return known.shape(self.shape_name(kind, known))

    def frame(self, address: int) -> RawFrame:
        layout, memory = self.layout, self.memory
        code = self.code(memory.word(address + layout.f_code) & ~3)
        if code.file == _PICKLED:
            file = self.objects.lookup(memory.word(address + layout.f_globals), "__file__")
            code.file = self.objects.text(file) if file and self.objects.key(file) else code.file
        if not layout.split_frames:
            offset = memory.signed(address + layout.f_lasti, 4) * layout.lasti_unit
            return RawFrame(address, code, offset)
        bytecode = code.address + layout.header + layout.co_bytecode
        if layout.co_copies:  # The table starts with its size.
            copies = memory.word(code.address + layout.header + layout.co_copies)
            bytecode = memory.word(copies + 8 + 8 * memory.signed(address + layout.f_copy, 4))
        return RawFrame(address, code, memory.word(address + layout.f_lasti) - bytecode)

    def _references(self, address: int, count: int) -> list[int]:
        words = self.memory.words(address, count)
        return [0 if w & 2 else w & ~1 for w in words] if self.layout.tagged else words

    def variables(self, frame: RawFrame) -> dict[str, int]:
        names, found = frame.code.variables, {}
        values = self._references(frame.address + self.layout.f_locals, len(names))
        for name, value in zip(names, values, strict=True):
            try:
                if value and self.objects.type_of(value).name == "cell":
                    value = self.objects.field(value, fields.CELL_VALUE)
            except Unreadable:
                continue
            if value:
                found[name] = value
        return found

    def globals_address(self, frame: RawFrame) -> int:
        return self.memory.word(frame.address + self.layout.f_globals)

    def globals(self, frame: RawFrame) -> dict[str, int]:
        return self.objects.scope(self.globals_address(frame))

    def operands(self, frame: RawFrame, count: int | None = None) -> list[int]:
        """The value stack. Without a count it has stale slots too, which prove nothing."""
        start = frame.address + self.layout.f_locals + 8 * len(frame.code.variables)
        size = min(frame.code.stack_size, 64)
        return self._references(start, size if count is None else min(count, size))

    def counters(self, frame: RawFrame, count: int) -> list[int]:
        """The bare integers low on the value stack, by which a `for` may count through a list."""
        start = frame.address + self.layout.f_locals + 8 * len(frame.code.variables)
        size = min(count, frame.code.stack_size) * self.layout.tagged
        return [word for word in self.memory.words(start, size) if word & 3 == 3]

    def blocks(self, frame: RawFrame) -> list[tuple[int, int]]:
        """Up to 3.10: the handler and the stack depth of each block that the frame is in."""
        signed, start = self.memory.signed, frame.address + self.layout.f_iblock
        count = signed(start, 4)
        entries = range(start + 8, start + 8 + 12 * count, 12) if 0 < count <= 20 else ()
        return [(signed(at + 4, 4) * self.layout.lasti_unit, signed(at + 8, 4)) for at in entries]

    def managers(self, frame: RawFrame) -> list[int]:
        """The objects whose `with` blocks the frame is in: their `__exit__` is on its stack."""
        if self.layout.co_handlers:
            _, depth = frame.code.handler(frame.offset) or (0, 0)
        else:
            _, depth = next(reversed(self.blocks(frame)), (0, 0))
        if depth <= 0:
            return []
        found, operands = [], self.operands(frame, depth)
        for value, following in zip(operands, [*operands[1:], 0], strict=True):
            if not value:
                continue
            if owner := self.objects.bound_to(value):
                found.append(owner)
            elif following and self.objects.type_of(value).name in (
                "function",
                "method_descriptor",
            ):
                found.append(following)  # 3.14 keeps the function and its self side by side.
        return found

    def generator_frame(self, address: int) -> RawFrame | None:
        """The frame of a generator or coroutine that has not finished."""
        if self.objects.type_of(address).name not in GENERATORS:
            return None
        layout, start = self.layout, address + self.layout.header
        if not layout.split_frames:
            frame = self.memory.word(start + layout.gi_frame)
            return self.frame(frame) if frame else None
        is_over = self.memory.signed(start + layout.gi_state, 1) > layout.gi_executing
        return None if is_over else self.frame(start + layout.gi_frame)

    def frame_in(self, address: int) -> int:
        """The frame that a frame object stands for."""
        split = self.layout.split_frames
        return self.objects.field(address, fields.FRAME_DATA) if split else address

    def depth(self, frame: RawFrame) -> int | None:
        """How much of the value stack is in use; None while the frame is in a native call."""
        form, at = self.layout.top_form, frame.address + self.layout.f_top
        first = frame.address + self.layout.f_locals
        base = first + 8 * len(frame.code.variables)
        if form == "pointer":
            top = self.memory.word(at)
        else:
            top = (base if form == "depth" else first) + 8 * self.memory.signed(at, 4)
        return (top - base) // 8 if base <= top <= base + 8 * frame.code.stack_size else None

    def awaited(self, frame: RawFrame) -> int:
        """What a suspended coroutine delegates to: the top of its value stack."""
        depth = max(0, (self.depth(frame) or 0) - self.layout.above_awaited)
        first = frame.address + self.layout.f_locals + 8 * len(frame.code.variables)
        return self._references(first + 8 * depth - 8, 1)[0] if depth else 0

    def traceback(self, exception: int) -> list[tuple[RawFrame, int]]:
        """Frames and lines, innermost first."""
        found: list[tuple[RawFrame, int]] = []
        entry = self.memory.word(exception + self.layout.header + self.layout.traceback)
        while entry and len(found) < 100 and self.objects.type_of(entry).name == "traceback":
            frame = self.frame(self.frame_in(self.objects.field(entry, fields.TRACEBACK_FRAME)))
            offset = self.memory.signed(entry + self.layout.header + 8 * fields.TRACEBACK_LASTI, 4)
            found.append((frame, frame.code.line(offset)))
            entry = self.objects.field(entry, fields.TRACEBACK_NEXT)
        return found[::-1]

    def module_table(self) -> int:
        return self.memory.word(self._states[-1] + self.layout.modules)

    def main_globals(self) -> dict[str, int]:
        module = self.objects.lookup(self.module_table(), "__main__")
        return self.objects.attributes(module) if module else {}

    def member(self, module: str, name: str) -> int:
        """One global of a module, without reading the rest; 0 if there is none."""
        with contextlib.suppress(Unreadable):
            if module == agent.MODULE:
                address = self.member(agent.HOME, module)
            else:
                address = self.objects.lookup(self.module_table(), module)
            return address and self.objects.attribute(address, name)
        return 0

    def members(self, module: str, name: str) -> list[int]:
        """The same global in each interpreter that has it, since each has modules of its own."""
        found = []
        for state in self._states:
            with contextlib.suppress(Unreadable):
                table = self.memory.word(state + self.layout.modules)
                if address := table and self.objects.lookup(table, module):
                    found.append(self.objects.attribute(address, name))
        return list(filter(None, found))

    def module_names(self) -> list[str]:
        return list(self.objects.scope(self.module_table()))

    def module_files(self) -> dict[str, str]:
        objects, found = self.objects, {}
        for name, module in objects.scope(self.module_table()).items():
            with contextlib.suppress(Unreadable):
                if "module" in objects.type_of(module).bases:
                    file = objects.lookup(objects.module_dict(module), "__file__")
                    if file and objects.type_of(file).name == "str":
                        found[name] = objects.text(file, 4096)
        return found

    def gil_holder(self, futex: int, states: dict[int, ThreadState]) -> int | None:
        """If this futex is the GIL's condition variable: the thread that has it, or 0."""
        spans = [(self.runtime.address, self.runtime.size)]
        spans += [(state, self.layout.interpreter_size) for state in self._states]
        if self.layout.free_threaded or not any(0 <= futex - at < size for at, size in spans):
            return None
        # `last_holder` lies a few words before the condition variable.
        near = self.memory.words((futex & ~7) - 72, 9)
        return next((tid for tid, state in states.items() if state.address in near), 0)
