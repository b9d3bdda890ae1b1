"""Reduce a variable to something comparable, to tell whether a loop changes anything."""

import contextlib
from collections.abc import Hashable

from hangcheck.observe.cpython import buffers, fields
from hangcheck.observe.cpython.interpreter import RawFrame
from hangcheck.observe.cpython.memory import Unreadable
from hangcheck.observe.cpython.objects import Type
from hangcheck.observe.cpython.program import Program
from hangcheck.observe.cpython.shapes import Shapes

_CONSTANT = {
    "NoneType", "module", "function", "type", "builtin_function_or_method", "builtin_method",
    "method", "code", "object", "range", "re.Pattern", "_struct.Struct",
    "_socket.socket", "select.poll", "select.epoll", "BaseException", "logging.Logger",
    "pathlib.PurePath", "pathlib._local.PurePath", "property", "staticmethod", "classmethod",
    "method_descriptor", "wrapper_descriptor", "getset_descriptor", "member_descriptor",
    "_random.Random", "numpy.dtype", "numpy.ufunc", "numpy._ArrayFunctionDispatcher",
}  # fmt: skip
_IN_MEMORY = {"_io.BytesIO", "_io.StringIO"}
_VALUES = {"complex", "numpy.number", "numpy.bool", "numpy.bool_"}
_SAMPLE = 8
_LARGEST_ARRAY = 1 << 18


def is_constant(kind: Type) -> bool:
    """Whether no change in an object of this type is anyone's work."""
    return not _CONSTANT.isdisjoint(kind.bases[:-1] or kind.bases)


class Digester:
    def __init__(self, program: Program, shapes: Shapes) -> None:
        self._interpreter, self._objects = program.interpreter, program.objects
        self._shapes = shapes
        self.ignored: set[str] = set()
        """The attributes and keys whose changes are mere motion."""
        self.instances = True
        """Look into instances. For one who has not been seen to run, others change those."""

    def user(self, address: int) -> int:
        return self._guarded(address, 2, True)

    def library(self, address: int, deeper: bool) -> int:
        """Shallow and without floats, which in a library's waits are clock readings."""
        return self._guarded(address, int(deeper), False)

    def iterators(self, raw: RawFrame, loops: int) -> int:
        """How far the `for` loops around a line have got, even over items that are all alike."""
        positions: list[Hashable] = [*self._interpreter.counters(raw, 4 * loops)[:loops]]
        for address in filter(None, self._interpreter.operands(raw, 4 * loops)):
            with contextlib.suppress(Unreadable):
                name = self._objects.type_of(address).name
                if len(positions) < loops and name.endswith(("_iterator", "enumerate", ".repeat")):
                    positions.append(self._objects.memory.read(address + self._objects.header, 16))
        return hash(tuple(positions))

    def _guarded(self, address: int, depth: int, exact: bool) -> int:
        try:
            return hash(self._digest(address, depth, exact))
        except Unreadable:
            return 0

    def _digest(self, address: int, depth: int, exact: bool) -> Hashable:
        objects = self._objects
        kind = objects.type_of(address)
        if "int" in kind.bases:
            return objects.integer(address)
        if kind.name == "float":
            return objects.field(address, fields.FLOAT_VALUE) if exact else None
        if kind.name == "str":
            return objects.length(address), objects.text(address, 256)
        if kind.name == "bytes":
            return objects.length(address), objects.raw_bytes(address, 256)
        if kind.name == "bytearray":
            size = objects.length(address)
            return size, size and objects.memory.read(
                objects.field(address, fields.BYTEARRAY_START), min(size, 256)
            )
        is_waited_on = self._shapes.is_resource(address) and _IN_MEMORY.isdisjoint(kind.bases)
        if is_waited_on or is_constant(kind):
            return kind.name
        if self._shapes.shape(address).plain and self._shapes.shape(address).read:
            obj = self._shapes.add(address)  # Its library has said what counts in it.
            return obj and tuple(obj.values.values())
        if depth and self.ignored and "dict" in kind.bases:
            pairs = objects.pairs(address, _SAMPLE)
            kept = (value for key, value in pairs if objects.key(key) not in self.ignored)
            return objects.length(address), *(self._digest(v, depth - 1, exact) for v in kept)
        if (items := objects.items(address, _SAMPLE if depth else 0)) is not None:
            return objects.length(address), *(self._digest(i, depth - 1, exact) for i in items)
        if not depth or (kind.python and not self.instances):
            return kind.name
        if kind.name == "numpy.ndarray" and (content := self._array(address)) is not None:
            return content
        if not _VALUES.isdisjoint(kind.bases):
            return objects.memory.read(
                address + objects.header, min(kind.size - objects.header, 16)
            )
        if frame := self._interpreter.generator_frame(address):
            inner = list(self._interpreter.variables(frame).values())
        elif kind.python:
            inner = [v for n, v in objects.attributes(address).items() if n not in self.ignored]
            size = min(kind.native_size - objects.header, 128)
            parts = tuple(self._digest(value, depth - 1, exact) for value in inner[:40])
            # A subclass of BytesIO has its position in its native part.
            return objects.memory.read(address + objects.header, size), parts
        else:
            size = min(kind.size - objects.header, 128)
            return address, objects.memory.read(address + objects.header, size)
        return tuple(self._digest(value, depth - 1, exact) for value in inner[:40])

    def _array(self, address: int) -> bytes | None:
        """The content of a small array."""
        span = buffers.array_span(self._objects, address)
        return self._objects.memory.read(*span) if span and span[1] <= _LARGEST_ARRAY else None
