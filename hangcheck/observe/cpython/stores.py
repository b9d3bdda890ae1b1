"""All that a loop could be keeping its work in, read closely once its variables show no change.

That is whatever its variables lead to, the globals of the user's functions that it calls, the
contents of arrays and databases, and the names of files.
"""

import contextlib
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field

from hangcheck.observe.cpython import buffers, bytecode, fields
from hangcheck.observe.cpython.digest import is_constant
from hangcheck.observe.cpython.memory import Unreadable
from hangcheck.observe.cpython.objects import Type
from hangcheck.observe.cpython.program import Program
from hangcheck.observe.cpython.shapes import Shapes

_MOST_OBJECTS, _MOST_ITEMS, _MOST_TEXTS = 1500, 100, 60
_LONGEST_PATH = 250
_HIGHEST_FD, _MOST_FDS = 256, 12
_PLAIN = ("int", "bool", "float", "str", "bytes", "NoneType")


def _is_self_contained(kind: Type) -> bool:
    """Whether all the state of a native type is in its struct, as a number's is."""
    is_number = not {"int", "float", "complex", "numpy.number"}.isdisjoint(kind.bases)
    return (
        is_number or kind.name.startswith(("itertools.", "datetime.")) or "_iterator" in kind.name
    )


@dataclass(slots=True)
class Contents:
    """Digests, by the name from which each was reached."""

    own: dict[Hashable, int] = field(default_factory=dict)
    """The user's objects, and the data in any array or database."""
    foreign: dict[Hashable, int] = field(default_factory=dict)
    """What libraries' objects keep for themselves, much of which changes with every call."""
    passing: dict[Hashable, int] = field(default_factory=dict)
    """The same, where only the frame of a library's call leads to it."""
    texts: dict[str, None] = field(default_factory=dict)
    """The strings that may name a file or a folder."""
    descriptors: set[int] = field(default_factory=set)
    """The files that the user's code has open, but for its standard streams."""
    numbers: set[int] = field(default_factory=set)
    """The user's small numbers, any of which may be a bare descriptor."""
    is_complete: bool = True
    is_backing_off: bool = False
    """The innermost frame is in the `except` clause of a loop, as between two tries."""
    failure: tuple[str, int] | None = None
    """The type and the address of an exception that was come across."""


class Stores:
    def __init__(self, program: Program, shapes: Shapes, ignored: set[str]) -> None:
        """`ignored` has the attributes, keys and globals whose changes are mere motion."""
        self._ignored = ignored
        self._program, self._objects, self._shapes = program, program.objects, shapes
        self.contents = Contents()
        self._seen: set[int] = set()

    def add(self, key: Hashable, address: int, is_own: bool) -> None:
        """Walk all that one variable leads to."""
        parts: dict[bool, list[Hashable]] = {True: [], False: []}
        queue = [(address, is_own)]
        for each, own in queue:  # The queue grows as it is walked.
            try:
                value, inner, stays_own = self._read(each, own)
            except Unreadable:
                continue  # It was freed just now, and whatever held it has changed.
            # A library's call makes arrays for its own use, which is no storing.
            is_data = isinstance(value, buffers.Data) and (is_own or self._is_shaped(each))
            parts[own or is_data].append(value)
            queue += [(address, own and stays_own) for address in inner if address]
        self.contents.own[key] = hash(tuple(parts[True]))
        (self.contents.foreign if is_own else self.contents.passing)[key] = hash(
            tuple(parts[False])
        )

    def _is_shaped(self, address: int) -> bool:
        with contextlib.suppress(Unreadable):
            return bool(self._shapes.name(address))
        return False

    def add_texts(self, texts: Iterable[str]) -> None:
        for text in texts:
            if len(self.contents.texts) < _MOST_TEXTS and 0 < len(text) < _LONGEST_PATH:
                self.contents.texts[text] = None

    def _read(self, address: int, own: bool) -> tuple[Hashable, list[int], bool]:
        """An object's own value, what it leads to, and whether that is still the user's."""
        objects, kind = self._objects, self._objects.type_of(address)
        if kind.name in _PLAIN:
            return self._plain(address, kind, own), [], own
        if address in self._seen:
            return None, [], own
        self._seen.add(address)
        if len(self._seen) > _MOST_OBJECTS:
            self.contents.is_complete = False
            return None, [], own
        if "BaseException" in kind.bases:
            self.contents.failure = (kind.name.rpartition(".")[2], address)
            return kind.name, [], own
        if kind.name in ("function", "method"):
            return None, self._named_by(address), own
        if data := buffers.read(objects, address, kind):
            self.contents.is_complete &= data.is_whole
            return data, [], own
        if self._shapes.name(address):
            return self._shaped(address, own)
        if any(base.startswith("pathlib.") for base in kind.bases):
            return None, self._path(address), own
        # Chance is no progress, but a search by chance does not repeat itself either.
        self.contents.is_complete &= "_random.Random" not in kind.bases
        if is_constant(kind) or kind.name.startswith(("weakref.", "_collections._tuplegetter")):
            return kind.name, [], own
        return self._container(address, kind)

    def _plain(self, address: int, kind: Type, own: bool) -> Hashable:
        objects = self._objects
        if kind.name == "str":
            text = objects.text(address)
            self.add_texts([text] if own else [])
            return objects.length(address), text
        if kind.name == "bytes":
            return objects.length(address), objects.raw_bytes(address, 4096)
        if kind.name == "float":
            return objects.field(address, fields.FLOAT_VALUE)
        number = objects.integer(address)
        if own and number and 2 < number < _HIGHEST_FD and len(self.contents.numbers) < _MOST_FDS:
            self.contents.numbers.add(number)
        return number

    def _container(self, address: int, kind: Type) -> tuple[Hashable, list[int], bool]:
        objects = self._objects
        is_own = not kind.python or self._program.is_own(kind)
        if frame := self._program.interpreter.generator_frame(address):
            return frame.offset, list(self._program.interpreter.variables(frame).values()), True
        named = objects.attributes(address) if kind.python else {}
        inner = [value for name, value in named.items() if name not in self._ignored]
        if (items := objects.items(address)) is None:
            # A native object may keep its state behind a pointer, where it cannot be compared.
            size = min(kind.native_size - objects.header, 128)
            self.contents.is_complete &= size <= 0 or _is_self_contained(kind)
            return objects.memory.read(address + objects.header, max(size, 0)), inner, is_own
        if len(items) > _MOST_ITEMS:  # Where each item lies tells when one has been replaced.
            self.contents.is_complete &= objects.type_of(items[0]).name in (*_PLAIN, "tuple")
            return hash(tuple(items)), inner + items[:: len(items) // _MOST_ITEMS], is_own
        if "dict" in kind.bases:
            pairs = (
                pair for pair in objects.pairs(address) if objects.key(pair[0]) not in self._ignored
            )
            items = [part for pair in pairs for part in pair]
        return len(items), inner + items, is_own

    def _shaped(self, address: int, own: bool) -> tuple[Hashable, list[int], bool]:
        """What is waited on changes with each wait. A file's position or a database's do not."""
        obj, shape = self._shapes.add(address), self._shapes.shape(address)
        if obj is None or not shape.plain:
            is_file = obj is not None and obj.type == "_io._IOBase" and own
            if is_file and obj and obj.values.get("fd", 3) > 2:
                self.contents.descriptors.add(obj.values.get("fd", 0))
                return buffers.stream_state(self._objects, address), [], own
            return None, [], own
        links = [key for keys in obj.links.values() for key in keys]
        return buffers.Data(obj.values.get("changes", 0), is_whole=True), links, False

    def _named_by(self, function: int) -> list[int]:
        """The globals and the closure of one of the user's functions."""
        objects, owner = self._objects, self._objects.bound_to(function)
        function = objects.field(function, fields.METHOD_FUNCTION) if owner else function
        if objects.type_of(function).name != "function":
            return [owner]
        found = self._program.referents.function(function)
        if not self._program.module(found.globals).own:
            return [owner, *found.closure.values()]  # A decorator's wrapper leads to the user's.
        scope, names = objects.scope(found.globals), bytecode.names_in(objects, found.code)
        constants = bytecode.constants(objects, found.code)
        self.add_texts(objects.key(each) for each in constants)
        # A method that is called on `self` shows among the names, but not among the globals.
        methods = [
            objects.attribute(owner, name) for name in names if owner and name not in self._ignored
        ]
        variables = [v for name, v in found.closure.items() if name not in self._ignored]
        return [
            owner,
            *methods,
            *variables,
            *(scope.get(n, 0) for n in names if n not in self._ignored),
        ]

    def _path(self, address: int) -> list[int]:
        """A path keeps its text as a list of parts, under a name that differs between releases."""
        attributes = self._objects.attributes(address)
        parts = attributes.get("_parts") or attributes.get("_raw_paths")
        texts = (
            [self._objects.key(part) for part in self._objects.items(parts) or ()] if parts else []
        )
        self.add_texts(["/".join(texts)])
        return []
