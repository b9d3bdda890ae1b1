"""Find what an object refers to, for any type that the interpreter itself provides.

`gc.get_referents` calls each type's own code, which cannot be done from outside. So containers and
functions are decoded. In any other native struct, each word that looks like a live object counts.
"""

import contextlib
from collections.abc import Callable
from typing import NamedTuple

from hangcheck.observe.cpython import fields
from hangcheck.observe.cpython.code import CodeObject
from hangcheck.observe.cpython.interpreter import Interpreter
from hangcheck.observe.cpython.memory import Unreadable
from hangcheck.observe.cpython.objects import TypeObject

LEAF_TYPES = {
    "str", "bytes", "int", "float", "bool", "complex", "NoneType", "ellipsis", "bytearray", "range",
    "NotImplementedType", "code", "frame", "traceback", "object", "re.Pattern", "method_descriptor",
    "wrapper_descriptor", "getset_descriptor", "member_descriptor", "classmethod_descriptor",
}  # fmt: skip
"""These types lead nowhere. A frame object does, but only for code that looks things up in it."""
COLLECTION_TYPES = ("tuple", "list", "dict", "set", "collections.deque")
"""The types in which a program may keep its jobs."""

_CONTAINER_TYPES = (*COLLECTION_TYPES, "frozenset", "frozendict")
_WEAK_REFERENCE_TYPES = (
    "weakref", "weakproxy", "weakcallableproxy",
    "weakref.ReferenceType", "weakref.ProxyType", "weakref.CallableProxyType",
)  # fmt: skip
_CALLABLE_TYPES = ("function", "method", "functools.partial")
_MOST_STRUCT_WORDS = 200
_MOST_WEAK_REFERENCES = 100
_LOWEST_ADDRESS = 1 << 16
_HIGHEST_ADDRESS = 1 << 56


class PythonFunction(NamedTuple):
    code: CodeObject
    globals: int
    closure: dict[str, int]
    defaults_and_dict: list[int]
    """The default values of the function's parameters, and its `__dict__`."""


class BuiltinFunction(NamedTuple):
    name: str
    owner: int
    """The function's `self` or its module; 0 if it has neither."""
    is_third_party: bool


class NativeBase(NamedTuple):
    """The native type with whose struct the instances of some class begin."""

    kind: TypeObject
    is_third_party: bool
    """A third party's native code makes or frees the instances, so they may hide anything."""


class Referents:
    def __init__(
        self, interpreter: Interpreter, is_third_party_code: Callable[[int], bool]
    ) -> None:
        """`is_third_party_code` tells whether an address lies in a third party's native code."""
        self._interpreter = interpreter
        self._objects = interpreter.objects
        self._memory = interpreter.memory
        self._layout = interpreter.layout
        self._is_third_party_code = is_third_party_code
        self._native_bases: dict[int, NativeBase] = {}

    def mro(self, type_address: int) -> list[int]:
        """Return the addresses of a type and of those that it inherits from."""
        return self._objects.items(self._objects.field(type_address, fields.TYPE_MRO)) or []

    def class_namespace(self, type_address: int) -> dict[str, int]:
        """Return what a class itself defines, without what it inherits."""
        class_dict = self._objects.field(type_address, fields.TYPE_DICT)
        return self._objects.namespace(class_dict) if class_dict else {}

    def native_base(self, kind: TypeObject) -> NativeBase:
        if kind.address not in self._native_bases:
            bases = [self._objects.type_at(base) for base in self.mro(kind.address)]
            native_bases = (base for base in bases if not base.is_python_class)
            native_functions = (
                self._objects.field(base.address, slot)
                for base in bases
                for slot in (fields.TYPE_DEALLOC, fields.TYPE_NEW)
            )
            self._native_bases[kind.address] = NativeBase(
                max(native_bases, key=lambda base: base.size),
                any(map(self._is_third_party_code, native_functions)),
            )
        return self._native_bases[kind.address]

    def is_live_object(self, address: int) -> bool:
        """Return True if a word, which may be stale or no pointer at all, leads to an object."""
        if address % 8 or not _LOWEST_ADDRESS < address < _HIGHEST_ADDRESS:
            return False
        try:
            self._objects.type_of(address)
            first_word = self._memory.word(address)
        except Unreadable:
            return False
        if self._layout.free_threaded:  # The first word is no reference count there.
            return True
        # In a freed block, the reference count gives way to 0 or to a nearby free block's address.
        return first_word != 0 and first_word >> 20 != address >> 20

    def may_carry_work(self, address: int, is_in_user_code: bool = False) -> bool:
        """Return True if the object is a callable or an instance, or was one when it was freed.

        In the user's code, a job may just as well be a dict or a tuple.
        """
        try:
            kind = self._objects.type_of(address)
        except Unreadable:
            return False
        if kind.is_python_class or kind.name in _CALLABLE_TYPES:
            return True
        return is_in_user_code and kind.name in COLLECTION_TYPES

    def function_at(self, address: int) -> PythonFunction:
        objects = self._objects
        code = self._interpreter.code_at(objects.field(address, self._layout.func_code // 8))
        closure_index = self._layout.func_closure // 8
        cells = self._items_of_field(address, closure_index)
        free_variables = code.variables[len(code.variables) - len(cells) :]
        cell_values = (objects.field(cell, fields.CELL_VALUE) for cell in cells)
        return PythonFunction(
            code,
            globals=objects.field(address, self._layout.func_globals // 8),
            closure=dict(zip(free_variables, cell_values, strict=False)),
            defaults_and_dict=[
                *self._items_of_field(address, closure_index - 2),  # func_defaults
                *self._items_of_field(address, closure_index - 1),  # func_kwdefaults
                self._memory.word(address + objects.type_of(address).dict_offset),
            ],
        )

    def _items_of_field(self, address: int, index: int) -> list[int]:
        container = self._objects.field(address, index)
        return (self._objects.items(container) or []) if container else []

    def builtin_at(self, address: int) -> BuiltinFunction:
        method_def = self._objects.field(address, fields.METHOD_FUNCTION)
        name, native_code = self._memory.words(method_def, 2)
        owner = self._objects.field(address, fields.METHOD_SELF)
        is_third_party = self._is_third_party_code(native_code)
        return BuiltinFunction(self._memory.c_string(name), owner, is_third_party)

    def weak_callbacks(self, address: int, kind: TypeObject) -> list[int]:
        """Return the callbacks of the weak references to an object, which run when it is freed."""
        type_fields = kind.address + self._layout.header
        offset = self._memory.signed(type_fields + 8 * fields.TYPE_WEAK_LIST_OFFSET)
        reference = self._memory.word(address + offset) if offset else 0
        callbacks: list[int] = []
        while reference and len(callbacks) < _MOST_WEAK_REFERENCES:
            callbacks.append(self._objects.field(reference, fields.WEAK_CALLBACK))
            reference = self._objects.field(reference, fields.WEAK_NEXT)
        return [callback for callback in callbacks if callback]

    def contents(self, address: int, kind: TypeObject, limit: int) -> list[int]:
        """Return the objects that an object keeps in its native part, but not its attributes."""
        objects = self._objects
        native = self.native_base(kind).kind
        if "dict" in kind.bases:
            items = [part for pair in objects.dict_pairs(address, limit) for part in pair]
        elif native.name in _WEAK_REFERENCE_TYPES:
            return [objects.field(address, fields.WEAK_TARGET)]
        elif native.name == "_queue.SimpleQueue":
            return simple_queue_items(self._interpreter, address, limit)
        else:
            items = objects.items(address, limit) or []
        if native.name in _CONTAINER_TYPES or native.name in LEAF_TYPES or "tuple" in kind.bases:
            return items
        return items + self._objects_in_struct(address, native)

    def _objects_in_struct(self, address: int, native: TypeObject) -> list[int]:
        objects = self._objects
        count = (native.size - objects.header) // 8
        ends_in_pointer_array = objects.field(native.address, fields.TYPE_ITEM_SIZE) == 8
        if ends_in_pointer_array:
            count += objects.field(address, fields.SIZE)
        words = self._memory.words(address + objects.header, min(count, _MOST_STRUCT_WORDS))
        # The weak references to an object belong to others, and the object does not use them.
        weak_list_offset = objects.field(native.address, fields.TYPE_WEAK_LIST_OFFSET)
        if weak_list_offset >= objects.header:
            with contextlib.suppress(IndexError):
                words[(weak_list_offset - objects.header) // 8] = 0
        return [word for word in words if self.is_live_object(word)]


def simple_queue_items(interpreter: Interpreter, address: int, limit: int) -> list[int]:
    """Return the first items that wait in a `queue.SimpleQueue`."""
    objects = interpreter.objects
    if not interpreter.layout.has_parking_lot:
        first = objects.field(address, fields.QUEUE_FIRST)
        items = objects.items(objects.field(address, fields.QUEUE_LIST), first + limit) or []
        return items[first:]
    first = objects.field(address, fields.RING_FIRST)
    ring = objects.field(address, fields.RING_ITEMS)
    capacity = objects.field(address, fields.RING_CAPACITY)
    count = min(objects.field(address, fields.RING_COUNT), capacity, limit)
    indexes = ((first + step) % capacity for step in range(count))
    return [interpreter.memory.word(ring + 8 * index) for index in indexes]
