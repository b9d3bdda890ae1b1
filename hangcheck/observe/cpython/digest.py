"""Reduce a variable to a hash, by which a later look can tell whether it has changed.

This is done for every actor at every look, so a digest is shallow and takes only the first few
items of a container. If the digests show no change, `stores.py` takes a closer look.
"""

import contextlib
from collections.abc import Hashable, Iterable

from hangcheck.observe.cpython import buffers, fields
from hangcheck.observe.cpython.interpreter import RawFrame
from hangcheck.observe.cpython.memory import Unreadable
from hangcheck.observe.cpython.objects import TypeObject
from hangcheck.observe.cpython.program import LoadedProgram
from hangcheck.observe.cpython.shapes import Shapes

_TYPES_WITHOUT_PROGRESS = {
    "NoneType", "module", "function", "type", "builtin_function_or_method", "builtin_method",
    "method", "code", "object", "range", "re.Pattern", "_struct.Struct",
    "_socket.socket", "select.poll", "select.epoll", "BaseException", "logging.Logger",
    "pathlib.PurePath", "pathlib._local.PurePath", "property", "staticmethod", "classmethod",
    "method_descriptor", "wrapper_descriptor", "getset_descriptor", "member_descriptor",
    "_random.Random", "numpy.dtype", "numpy.ufunc", "numpy._ArrayFunctionDispatcher",
}  # fmt: skip
_IN_MEMORY_FILE_TYPES = {"_io.BytesIO", "_io.StringIO"}
_NATIVE_NUMBER_TYPES = {"complex", "numpy.number", "numpy.bool", "numpy.bool_"}
_ITERATOR_NAME_ENDINGS = ("_iterator", "enumerate", ".repeat")
STACK_SLOTS_PER_LOOP = 4
_MOST_ITEMS = 8
_MOST_ATTRIBUTES = 40
_LONGEST_TEXT = 256
_LARGEST_STRUCT = 128
_LARGEST_ARRAY = 1 << 18


def cannot_show_progress(kind: TypeObject) -> bool:
    """Return True if no change in an object of this type is anyone's work."""
    # Every type ends in the base `object`, which counts only for a bare `object()`.
    return not _TYPES_WITHOUT_PROGRESS.isdisjoint(kind.bases[:-1] or kind.bases)


class Digester:
    def __init__(
        self, program: LoadedProgram, shapes: Shapes, motion_names: set[str], enters_instances: bool
    ) -> None:
        """The attributes and keys in `motion_names` are skipped.

        `enters_instances` is False for an actor that may not have run. A change in an instance that
        it refers to would be another actor's work.
        """
        self._interpreter = program.interpreter
        self._objects = program.objects
        self._shapes = shapes
        self._motion_names = motion_names
        self._enters_instances = enters_instances

    def digest_user_value(self, address: int) -> int:
        return self._hash(address, depth=2, with_floats=True)

    def digest_library_value(self, address: int, look_inside: bool) -> int:
        """Floats are left out, since in a library's waits they are clock readings."""
        return self._hash(address, depth=1 if look_inside else 0, with_floats=False)

    def digest_iterators(self, raw: RawFrame, loop_count: int) -> int:
        """Tell how far the `for` loops around a line have got, even over items that are all alike.

        Each loop keeps its iterator or its index low on the frame's value stack.
        """
        slot_count = STACK_SLOTS_PER_LOOP * loop_count
        positions: list[Hashable] = [*self._interpreter.bare_integers(raw, slot_count)[:loop_count]]
        for address in filter(None, self._interpreter.operands(raw, slot_count)):
            with contextlib.suppress(Unreadable):
                is_iterator = self._objects.type_of(address).name.endswith(_ITERATOR_NAME_ENDINGS)
                if is_iterator and len(positions) < loop_count:
                    positions.append(self._objects.memory.read(address + self._objects.header, 16))
        return hash(tuple(positions))

    def _hash(self, address: int, depth: int, with_floats: bool) -> int:
        try:
            return hash(self._state(address, depth, with_floats))
        except Unreadable:
            return 0

    def _state(self, address: int, depth: int, with_floats: bool) -> Hashable:
        """Return a value that changes when the object does, following `depth` references."""
        objects = self._objects
        kind = objects.type_of(address)
        if "int" in kind.bases:
            return objects.integer(address)
        if kind.name == "float":
            return objects.field(address, fields.FLOAT_VALUE) if with_floats else None
        if kind.name == "str":
            return objects.length(address), objects.text(address, _LONGEST_TEXT)
        if kind.name == "bytes":
            return objects.length(address), objects.raw_bytes(address, _LONGEST_TEXT)
        if kind.name == "bytearray":
            return self._state_of_bytearray(address)
        # A lock or a queue changes with each wait, whether or not the wait gets anywhere.
        is_waited_on = self._shapes.is_resource(address)
        if is_waited_on and _IN_MEMORY_FILE_TYPES.isdisjoint(kind.bases):
            return kind.name
        if cannot_show_progress(kind):
            return kind.name
        shape = self._shapes.shape(address)
        if shape.plain and shape.read:  # The type's library module has said what counts in it.
            obj = self._shapes.copy(address)
            return tuple(obj.values.values()) if obj else None
        if (items := self._first_items(address, kind, depth)) is not None:
            return objects.length(address), *self._states(items, depth - 1, with_floats)
        if depth == 0 or (kind.is_python_class and not self._enters_instances):
            return kind.name
        return self._state_of_instance(address, kind, depth, with_floats)

    def _states(
        self, addresses: Iterable[int], depth: int, with_floats: bool
    ) -> tuple[Hashable, ...]:
        return tuple([self._state(address, depth, with_floats) for address in addresses])

    def _state_of_bytearray(self, address: int) -> Hashable:
        if (size := self._objects.length(address)) == 0:
            return 0, 0
        start = self._objects.field(address, fields.BYTEARRAY_START)
        return size, self._objects.memory.read(start, min(size, _LONGEST_TEXT))

    def _first_items(self, address: int, kind: TypeObject, depth: int) -> list[int] | None:
        """Return the members that stand for a container, or None for any other object."""
        objects = self._objects
        if depth and self._motion_names and "dict" in kind.bases:
            pairs = objects.dict_pairs(address, _MOST_ITEMS)
            skipped = self._motion_names
            return [value for key, value in pairs if objects.short_text(key) not in skipped]
        return objects.items(address, _MOST_ITEMS if depth else 0)

    def _state_of_instance(
        self, address: int, kind: TypeObject, depth: int, with_floats: bool
    ) -> Hashable:
        objects = self._objects
        if kind.name == "numpy.ndarray":
            span = buffers.array_span(objects, address)
            if span and span.size <= _LARGEST_ARRAY:
                return objects.memory.read(span.start, span.size)
        start = address + objects.header
        if not _NATIVE_NUMBER_TYPES.isdisjoint(kind.bases):
            return objects.memory.read(start, min(kind.size - objects.header, 16))
        if frame := self._interpreter.generator_frame(address):
            variables = list(self._interpreter.variables(frame).values())
            return self._states(variables[:_MOST_ATTRIBUTES], depth - 1, with_floats)
        if not kind.is_python_class:
            size = min(kind.size - objects.header, _LARGEST_STRUCT)
            return address, objects.memory.read(start, size)
        attributes = objects.attributes(address).items()
        values = [value for name, value in attributes if name not in self._motion_names]
        # A subclass of BytesIO, for one, has its position in its native part.
        native_size = min(kind.native_size - objects.header, _LARGEST_STRUCT)
        states = self._states(values[:_MOST_ATTRIBUTES], depth - 1, with_floats)
        return objects.memory.read(start, native_size), states
