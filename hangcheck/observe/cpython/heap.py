"""Answer the few questions that a library module may ask of the watched interpreter's memory.

`scene/shapes.py` declares these as the `Heap` protocol, so that library modules need not import the
observer. Most methods accept the address 0, and so calls can be chained with no check in between.
"""

import contextlib
from collections.abc import Callable

from hangcheck.observe.cpython import fields
from hangcheck.observe.cpython.interpreter import RawFrame
from hangcheck.observe.cpython.memory import Unreadable
from hangcheck.observe.cpython.program import LoadedProgram
from hangcheck.observe.cpython.tasks import MOST_TASKS
from hangcheck.scene.library import Answer, Library

_MOST_CONTENTS = 200
# A free-threaded build has no lists of objects, but a flag in each object's header.
_GC_BITS_OFFSET = 11
_GC_BITS_TRACKED = 1


class ProcessHeap:
    def __init__(
        self, program: LoadedProgram, main_stack: Callable[[], list[RawFrame]] = list
    ) -> None:
        """`main_stack` reads the main thread's frames. Only `main_variable` needs those."""
        self._program = program
        self._objects = program.objects
        self._read_main_stack = main_stack

    def ask(self, library: Library, hook: Callable[..., Answer], *args: object) -> Answer | None:
        """Call a library module's hook with this heap. Return None if the hook fails.

        Unreadable memory is no fault of the module's, so that alone leaves no note in the report.
        """

        def call_hook() -> Answer | None:
            with contextlib.suppress(Unreadable):
                return hook(self, *args)
            return None

        return self._program.libraries.ask(library, call_hook)

    def member(self, module: str, name: str) -> int:
        """Return a global of a module."""
        return self._program.interpreter.module_global(module, name)

    def attribute(self, address: int, name: str) -> int:
        return self._objects.attribute(address, name) if address else 0

    def attributes(self, address: int) -> dict[str, int]:
        return self._objects.attributes(address) if address else {}

    def referent(self, reference: int) -> int:
        """Return the target of a weak reference, which is the `None` object once that has died."""
        return self._objects.field(reference, fields.WEAK_TARGET)

    def real(self, address: int) -> float | None:
        """Return the value of a float or an integer."""
        is_float = address and "float" in self._objects.type_of(address).bases
        return self._objects.float_value(address) if is_float else self._objects.integer(address)

    def integer(self, address: int) -> int | None:
        return self._objects.integer(address)

    def text(self, address: int) -> str:
        return self._objects.short_text(address) if address else ""

    def items(self, address: int) -> list[int]:
        """Return a container's members. One more than `MOST_TASKS` shows that some are left out."""
        if not address:
            return []
        return self._objects.items(address, MOST_TASKS + 1) or []

    def captured(self, function: int) -> list[int]:
        """Return the values in a function's closure."""
        return self._objects.closure_values(function) if function else []

    def main_variable(self, module: str, function: str, name: str) -> int:
        """Return a variable of the main thread's innermost call of a function."""
        for frame in self._read_main_stack():
            if frame.code.name == function and self._program.module_of_frame(frame).name == module:
                return self._program.interpreter.variables(frame).get(name, 0)
        return 0

    def type_name(self, address: int) -> str:
        return self._objects.type_of(address).name if address else ""

    def number(self, address: int, member: str) -> int | None:
        """Return a C `int` that a native type shows as an attribute."""
        offset = self._objects.type_of(address).int_members.get(member)
        return None if offset is None else self._objects.memory.signed(address + offset, 4)

    def length(self, address: int) -> int:
        return self._objects.length(address) if address else 0

    def entry(self, table: int, key: str) -> int:
        """Return one value of a dict."""
        return self._objects.lookup(table, key) if self.type_name(table) == "dict" else 0

    def entries(self, table: int) -> dict[str, int]:
        """Return all of a dict whose keys are strings."""
        return self._objects.namespace(table) if self.type_name(table) == "dict" else {}

    def contents(self, address: int) -> list[int]:
        """Return the objects in an instance's native part."""
        if not address:
            return []
        kind = self._objects.type_of(address)
        return self._program.referents.contents(address, kind, _MOST_CONTENTS)

    def native_part(self, address: int) -> bytes:
        """Return an instance's C struct, without the header."""
        if not address:
            return b""
        header = self._objects.header
        return self.read(address + header, self._objects.type_of(address).native_size - header)

    def read(self, address: int, size: int) -> bytes:
        """Return raw memory, or no bytes where nothing is mapped."""
        with contextlib.suppress(Unreadable):
            return self._objects.memory.read(address, size)
        return b""

    def instances(self, kind: int) -> list[int] | None:
        """Find the instances of a class and its subclasses, which the collector must track.

        The heap is searched for pointers to these classes. If it is too large, the result is None.
        """
        if not kind:
            return None
        classes = self._with_subclasses(kind)
        pointers = self._program.find_words(frozenset(classes))
        if pointers is None:
            return None
        # An object's pointer to its type is the last word of its header.
        candidates = (pointer + 8 - self._objects.header for pointer in pointers)
        return [address for address in candidates if self._is_live_instance(address, classes)]

    def _with_subclasses(self, kind: int) -> list[int]:
        classes = [kind]
        for each in classes:  # The list grows as it is walked.
            references = self.items(self._objects.field(each, fields.TYPE_SUBCLASSES))
            classes += set(map(self.referent, references)).difference(classes)
        return classes

    def _is_live_instance(self, address: int, classes: list[int]) -> bool:
        """A freed block or a tuple may point to the class too, so the collector must agree."""
        memory = self._objects.memory
        gc_head_size = self._objects.layout.gc_head_size
        with contextlib.suppress(Unreadable):
            if self._objects.type_of(address).address not in classes:
                return False
            if not gc_head_size:
                return bool(memory.read(address + _GC_BITS_OFFSET, 1)[0] & _GC_BITS_TRACKED)
            # The next object in the collector's list must link back. The low bits are flags.
            gc_head = address - gc_head_size
            next_head = memory.word(gc_head) & ~3
            return memory.word(next_head + 8) & ~3 == gc_head
        return False
