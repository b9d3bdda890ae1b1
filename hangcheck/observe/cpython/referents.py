"""What an object refers to, for any type that the interpreter itself provides."""

import contextlib
from collections.abc import Callable
from typing import NamedTuple

from hangcheck.observe.cpython import fields
from hangcheck.observe.cpython.code import Code
from hangcheck.observe.cpython.interpreter import Interpreter
from hangcheck.observe.cpython.memory import Unreadable
from hangcheck.observe.cpython.objects import Type

LEAVES = {
    "str", "bytes", "int", "float", "bool", "complex", "NoneType", "ellipsis", "bytearray", "range",
    "NotImplementedType", "code", "frame", "traceback", "object", "re.Pattern", "method_descriptor",
    "wrapper_descriptor", "getset_descriptor", "member_descriptor", "classmethod_descriptor",
}  # fmt: skip
"""These types lead nowhere. A frame object does, but only for code that looks things up."""

_WEAK = (
    "weakref", "weakproxy", "weakcallableproxy",
    "weakref.ReferenceType", "weakref.ProxyType", "weakref.CallableProxyType",
)  # fmt: skip
_CONTAINERS = ("tuple", "list", "dict", "set", "frozenset", "frozendict", "collections.deque")
COLLECTIONS = ("tuple", "list", "dict", "set", "collections.deque")
_CALLABLES = ("function", "method", "functools.partial")
_MOST_WORDS = 200


class Function(NamedTuple):
    code: Code
    globals: int
    closure: dict[str, int]
    extras: list[int]
    """The function's defaults and its attributes."""


class Referents:
    def __init__(self, interpreter: Interpreter, is_foreign: Callable[[int], bool]) -> None:
        """`is_foreign` tells whether an address lies in a third party's native code."""
        self._interpreter, self._objects = interpreter, interpreter.objects
        self._memory, self._layout = interpreter.memory, interpreter.layout
        self.is_foreign = is_foreign
        self._bases: dict[int, tuple[Type, bool]] = {}

    def lineage(self, kind: int) -> list[int]:
        return self._objects.items(self._objects.field(kind, fields.TYPE_MRO)) or []

    def members(self, kind: int) -> dict[str, int]:
        scope = self._objects.field(kind, fields.TYPE_DICT)
        return self._objects.scope(scope) if scope else {}

    def native_base(self, kind: Type) -> tuple[Type, bool]:
        """The native type whose struct its instances start with, and whether that is foreign."""
        if kind.address not in self._bases:
            field = self._objects.field
            bases = [self._objects.type_at(base) for base in self.lineage(kind.address)]
            slots = (
                field(base.address, slot)
                for base in bases
                for slot in (fields.TYPE_DEALLOC, fields.TYPE_NEW)
            )
            native = max((base for base in bases if not base.python), key=lambda base: base.size)
            self._bases[kind.address] = (native, any(map(self.is_foreign, slots)))
        return self._bases[kind.address]

    def is_object(self, address: int) -> bool:
        """Whether a word that may be anything, or stale, points to a live object."""
        if address % 8 or not 1 << 16 < address < 1 << 56:
            return False
        try:
            self._objects.type_of(address)
            count = self._memory.word(address)
        except Unreadable:
            return False
        # A freed block starts with nothing, or with the address of the next in its pool.
        return self._layout.free_threaded or (count != 0 and count >> 20 != address >> 20)

    def carries_work(self, address: int, is_users: bool = False) -> bool:
        """Whether the object is a callable or an instance, or was one when it was freed.

        Where the user's code has it, a job may just as well be a dict or a tuple.
        """
        try:
            kind = self._objects.type_of(address)
        except Unreadable:
            return False
        return kind.python or kind.name in _CALLABLES or (is_users and kind.name in COLLECTIONS)

    def function(self, address: int) -> Function:
        objects, closure = self._objects, self._layout.func_closure // 8
        code = self._interpreter.code(objects.field(address, self._layout.func_code // 8))
        cells = objects.items(held) or [] if (held := objects.field(address, closure)) else []
        names = code.variables[len(code.variables) - len(cells) :]
        held_by = (objects.field(cell, fields.CELL_VALUE) for cell in cells)
        values = dict(zip(names, held_by, strict=False))
        groups = (objects.field(address, index) for index in (closure - 2, closure - 1))
        defaults = [value for group in groups if group for value in objects.items(group) or ()]
        defaults.append(self._memory.word(address + objects.type_of(address).dict_offset))
        return Function(
            code, objects.field(address, self._layout.func_globals // 8), values, defaults
        )

    def builtin(self, address: int) -> tuple[str, int, bool]:
        """A native function's name, its `self` or module, and whether it is foreign."""
        name, body = self._memory.words(self._objects.field(address, fields.METHOD_FUNCTION), 2)
        owner = self._objects.field(address, fields.METHOD_SELF)
        return self._memory.c_string(name), owner, self.is_foreign(body)

    def weak_callbacks(self, address: int, kind: Type) -> list[int]:
        """What is called when the object is let go."""
        offset = self._memory.signed(kind.address + self._layout.header + 8 * fields.TYPE_WEAK_LIST)
        reference, found = self._memory.word(address + offset) if offset else 0, list[int]()
        while reference and len(found) < 100:
            found.append(self._objects.field(reference, fields.WEAK_CALLBACK))
            reference = self._objects.field(reference, fields.WEAK_NEXT)
        return [callback for callback in found if callback]

    def contents(self, address: int, kind: Type, most: int) -> list[int]:
        """All that an object keeps in its native part: items, or any word that is an object."""
        objects, native = self._objects, self.native_base(kind)[0]
        if "dict" in kind.bases:
            found = [part for pair in objects.pairs(address, most) for part in pair]
        elif native.name in _WEAK:
            return [objects.field(address, fields.WEAK_TARGET)]
        elif native.name == "_queue.SimpleQueue":
            return simple_queue_items(self._interpreter, address, most)
        else:
            found = objects.items(address, most) or []
        if native.name in _CONTAINERS or native.name in LEAVES or "tuple" in kind.bases:
            return found
        count = (native.size - objects.header) // 8
        if (
            objects.field(native.address, fields.TYPE_ITEM_SIZE) == 8
        ):  # It ends in an array of pointers.
            count += objects.field(address, fields.SIZE)
        words = self._memory.words(address + objects.header, min(count, _MOST_WORDS))
        with contextlib.suppress(IndexError):
            if (weak := objects.field(native.address, fields.TYPE_WEAK_LIST)) >= objects.header:
                words[(weak - objects.header) // 8] = 0
        return found + [word for word in words if self.is_object(word)]


def simple_queue_items(interpreter: Interpreter, address: int, most: int) -> list[int]:
    objects = interpreter.objects
    if not interpreter.layout.parks:
        first, items = (objects.field(address, i) for i in (fields.QUEUE_FIRST, fields.QUEUE_LIST))
        return (objects.items(items, first + most) or [])[first:]
    members = (fields.RING_FIRST, fields.RING_ITEMS, fields.RING_ROOM, fields.RING_COUNT)
    first, ring, room, count = (objects.field(address, index) for index in members)
    places = ((first + index) % room for index in range(min(count, room, most)))
    return [interpreter.memory.word(ring + 8 * place) for place in places]
