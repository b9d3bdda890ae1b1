"""The few questions that a library module may ask of the watched interpreter's memory."""

import contextlib
from collections.abc import Callable

from hangcheck.observe.cpython import fields
from hangcheck.observe.cpython.interpreter import RawFrame
from hangcheck.observe.cpython.memory import Unreadable
from hangcheck.observe.cpython.program import Program
from hangcheck.observe.cpython.tasks import MOST_TASKS
from hangcheck.scene.library import Answer, Library

_MOST_ITEMS = 200


class ProcessHeap:
    def __init__(self, program: Program, main_stack: Callable[[], list[RawFrame]]) -> None:
        self._program, self._objects, self._main_stack = program, program.objects, main_stack

    def ask(self, library: Library, hook: Callable[..., Answer], *args: object) -> Answer | None:
        """Let a library module read from this heap. Memory that cannot be read is not its fault."""

        def read() -> Answer | None:
            with contextlib.suppress(Unreadable):
                return hook(self, *args)
            return None

        return self._program.known.ask(library, read)

    def member(self, module: str, name: str) -> int:
        return self._program.interpreter.member(module, name)

    def attribute(self, address: int, name: str) -> int:
        return address and self._objects.attribute(address, name)

    def attributes(self, address: int) -> dict[str, int]:
        return self._objects.attributes(address) if address else {}

    def referent(self, reference: int) -> int:
        """The object that a weak reference leads to, which is `None` once that has died."""
        return self._objects.field(reference, fields.WEAK_TARGET)

    def real(self, address: int) -> float | None:
        """The value of a float or an integer."""
        is_float = address and "float" in self._objects.type_of(address).bases
        return self._objects.real(address) if is_float else self._objects.integer(address)

    def integer(self, address: int) -> int | None:
        return self._objects.integer(address)

    def text(self, address: int) -> str:
        return self._objects.key(address) if address else ""

    def items(self, address: int) -> list[int]:
        return self._objects.items(address, MOST_TASKS + 1) or [] if address else []

    def captured(self, function: int) -> list[int]:
        return self._objects.captured(function) if function else []

    def main_variable(self, module: str, function: str, name: str) -> int:
        interpreter = self._program.interpreter
        for raw in (raw for raw in self._main_stack() if raw.code.name == function):
            if self._program.module(interpreter.globals_address(raw)).name == module:
                return interpreter.variables(raw).get(name, 0)
        return 0

    def type_name(self, address: int) -> str:
        return self._objects.type_of(address).name if address else ""

    def number(self, address: int, member: str) -> int | None:
        """A C `int` that a native type shows as an attribute."""
        offset = self._objects.type_of(address).numbers.get(member)
        return None if offset is None else self._objects.memory.signed(address + offset, 4)

    def length(self, address: int) -> int:
        return address and self._objects.length(address)

    def entry(self, table: int, key: str) -> int:
        return self._objects.lookup(table, key) if self.type_name(table) == "dict" else 0

    def entries(self, table: int) -> dict[str, int]:
        return self._objects.scope(table) if self.type_name(table) == "dict" else {}

    def contents(self, address: int) -> list[int]:
        """The objects in an instance's native part."""
        if not address:
            return []
        kind = self._objects.type_of(address)
        return self._program.referents.contents(address, kind, _MOST_ITEMS)

    def native_part(self, address: int) -> bytes:
        """An instance's struct, after the header."""
        size = address and self._objects.type_of(address).native_size - self._objects.header
        return self.read(address + self._objects.header, size)

    def read(self, address: int, size: int) -> bytes:
        """Empty where nothing is mapped."""
        with contextlib.suppress(Unreadable):
            return self._objects.memory.read(address, size)
        return b""

    def instances(self, kind: int) -> list[int] | None:
        """The instances of a class with garbage collection, and those of its subclasses.

        None if the heap is too large to search.
        """
        kinds = [kind] if kind else []
        for each in kinds:  # grows
            references = self.items(self._objects.field(each, fields.TYPE_SUBCLASSES))
            kinds += {self._objects.field(ref, fields.WEAK_TARGET) for ref in references} - set(
                kinds
            )
        mentions = self._program.census(frozenset(kinds)) if kinds else None
        if mentions is None:
            return None
        starts = (place + 8 - self._objects.header for place in mentions)
        return [address for address in starts if self._is_alive(address, kinds)]

    def _is_alive(self, address: int, kinds: list[int]) -> bool:
        """The collector's list runs through it, which tells it from a freed block or a tuple."""
        memory, layout = self._objects.memory, self._objects.layout
        with contextlib.suppress(Unreadable):
            if self._objects.type_of(address).address not in kinds:
                return False
            if not layout.gc_head:
                return bool(memory.read(address + 11, 1)[0] & 1)
            head = address - layout.gc_head
            return memory.word((memory.word(head) & ~3) + 8) & ~3 == head
        return False
