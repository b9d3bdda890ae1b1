"""Read all that a loop could be keeping its work in, once its variables have shown no change.

That is whatever its variables lead to, the globals of the user's functions that it calls, the
contents of arrays and databases, and the names of files. A loop that is taken for stalled may be
ended, so this close reading also says whether it had to leave anything out.
"""

import contextlib
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field

from hangcheck.observe.cpython import buffers, bytecode, fields
from hangcheck.observe.cpython.digest import cannot_show_progress
from hangcheck.observe.cpython.memory import Unreadable
from hangcheck.observe.cpython.objects import TypeObject
from hangcheck.observe.cpython.program import LoadedProgram
from hangcheck.observe.cpython.shapes import Shapes

_MOST_OBJECTS = 1500
_MOST_ITEMS = 100
_LARGEST_STRUCT = 128
_MOST_PATHS = 60
_LONGEST_PATH = 250
_MOST_BARE_DESCRIPTORS = 12
_STANDARD_ERROR = 2
_LIKELY_DESCRIPTORS = range(_STANDARD_ERROR + 1, 256)
_SCALAR_TYPES = ("int", "bool", "float", "str", "bytes", "NoneType")
_NUMBER_TYPES = {"int", "float", "complex", "numpy.number"}
_COLLECTION_TYPES = {"dict", "list", "tuple", "set", "collections.deque"}
_ITERATOR_TYPES = {"generator", "enumerate", "reversed", "map", "filter", "zip"}
_SKIPPED_TYPE_PREFIXES = ("weakref.", "_collections._tuplegetter")

ObjectState = tuple[Hashable, list[int], bool]
"""An object's own value, the objects that it leads to, and False if those are a library's."""


def _is_self_contained(kind: TypeObject) -> bool:
    """Return True if all the state of a native type is in its struct, as that of a number is."""
    if not _NUMBER_TYPES.isdisjoint(kind.bases):
        return True
    return kind.name.startswith(("itertools.", "datetime.")) or "_iterator" in kind.name


def is_iterator(kind: TypeObject) -> bool:
    return (
        kind.name in _ITERATOR_TYPES
        or kind.name.startswith("itertools.")
        or "iterator" in kind.name
    )


def _may_hold_work(kind: TypeObject) -> bool:
    return kind.name in _COLLECTION_TYPES or is_iterator(kind)


@dataclass(slots=True)
class Contents:
    """The result of a close reading. Each digest's key is the variable that led to it."""

    user_digests: dict[Hashable, int] = field(default_factory=dict)
    """The digests of the user's objects, and of the data in any array or database."""
    library_object_digests: dict[Hashable, int] = field(default_factory=dict)
    """The digests of libraries' objects behind the user's variables. Many change with each call."""
    library_frame_digests: dict[Hashable, int] = field(default_factory=dict)
    """The digests of the objects behind the variables of libraries' frames."""
    possible_paths: dict[str, None] = field(default_factory=dict)
    """The strings that may name a file or a folder, in the order in which they were found."""
    descriptors: set[int] = field(default_factory=set)
    """The files that the user's code has open, but for its standard streams."""
    possible_descriptors: set[int] = field(default_factory=set)
    """The user's small numbers, any of which may be a bare descriptor."""
    is_complete: bool = True
    """Nothing was left out, so two equal readings mean that the state has repeated."""
    is_backing_off: bool = False
    """The innermost frame is in the `except` clause of a loop, as between two tries."""
    failure: tuple[str, int] | None = None
    """The type and the address of an exception that the reading came across."""


class ContentsReader:
    """Builds one Contents. An object that several variables lead to counts for the first."""

    def __init__(self, program: LoadedProgram, shapes: Shapes, motion_names: set[str]) -> None:
        """The attributes, keys and globals in `motion_names` are skipped."""
        self._program = program
        self._objects = program.objects
        self._shapes = shapes
        self._motion_names = motion_names
        self._seen: set[int] = set()
        self.contents = Contents()

    def add_variable(self, key: Hashable, address: int, in_user_frame: bool) -> None:
        """Digest all that one variable leads to."""
        user_values: list[Hashable] = []
        library_values: list[Hashable] = []
        queue = [(address, in_user_frame)]
        for each, is_users in queue:  # The queue grows as it is walked.
            try:
                value, referents, passes_ownership = self._read_object(each, is_users)
            except Unreadable:
                continue  # The object was freed just now, and whatever held it has changed.
            # A library's call makes arrays for its own use, which is not the storing of work.
            is_data = isinstance(value, buffers.DataDigest)
            is_stored_data = is_data and (in_user_frame or self._is_described(each))
            if is_users or is_stored_data:
                user_values.append(value)
            else:
                library_values.append(value)
            queue += [(inner, is_users and passes_ownership) for inner in referents if inner]
        self.contents.user_digests[key] = hash(tuple(user_values))
        library_digests = (
            self.contents.library_object_digests
            if in_user_frame
            else self.contents.library_frame_digests
        )
        library_digests[key] = hash(tuple(library_values))

    def add_possible_paths(self, texts: Iterable[str]) -> None:
        for text in texts:
            if len(self.contents.possible_paths) < _MOST_PATHS and 0 < len(text) < _LONGEST_PATH:
                self.contents.possible_paths[text] = None

    def _is_described(self, address: int) -> bool:
        with contextlib.suppress(Unreadable):
            return bool(self._shapes.shape_name(address))
        return False

    def _read_object(self, address: int, is_users: bool) -> ObjectState:
        kind = self._objects.type_of(address)
        if kind.name in _SCALAR_TYPES:
            return self._read_scalar(address, kind, is_users), [], True
        if address in self._seen:
            return None, [], True
        self._seen.add(address)
        if len(self._seen) > _MOST_OBJECTS:
            self.contents.is_complete = False
            return None, [], True
        if "BaseException" in kind.bases:
            self.contents.failure = (kind.short_name, address)
            return kind.name, [], True
        if kind.name in ("function", "method"):
            return None, self._named_by_function(address), True
        if data := buffers.digest_buffer(self._objects, address, kind):
            self.contents.is_complete &= data.is_whole
            return data, [], True
        if self._shapes.shape_name(address):
            return self._read_described(address, is_users)
        if any(base.startswith("pathlib.") for base in kind.bases):
            self._add_path_object(address)
            return None, [], True
        if "_random.Random" in kind.bases:
            # Chance is no progress, but a search by chance does not repeat itself either.
            self.contents.is_complete = False
        if cannot_show_progress(kind) or kind.name.startswith(_SKIPPED_TYPE_PREFIXES):
            return kind.name, [], True
        return self._read_container_or_instance(address, kind)

    def _read_scalar(self, address: int, kind: TypeObject, is_users: bool) -> Hashable:
        objects = self._objects
        if kind.name == "str":
            text = objects.text(address)
            if is_users:
                self.add_possible_paths([text])
            return objects.length(address), text
        if kind.name == "bytes":
            return objects.length(address), objects.raw_bytes(address, 4096)
        if kind.name == "float":
            return objects.field(address, fields.FLOAT_VALUE)
        number = objects.integer(address)
        may_be_descriptor = is_users and number is not None and number in _LIKELY_DESCRIPTORS
        if (
            number
            and may_be_descriptor
            and len(self.contents.possible_descriptors) < _MOST_BARE_DESCRIPTORS
        ):
            self.contents.possible_descriptors.add(number)
        return number

    def _read_container_or_instance(self, address: int, kind: TypeObject) -> ObjectState:
        objects = self._objects
        interpreter = self._program.interpreter
        if frame := interpreter.generator_frame(address):
            return frame.offset, list(interpreter.variables(frame).values()), True
        passes_ownership = not kind.is_python_class or self._program.is_user_class(kind)
        attributes = objects.attributes(address) if kind.is_python_class else {}
        referents = [value for name, value in attributes.items() if name not in self._motion_names]
        items = objects.items(address)
        if items is None:
            struct = self._read_native_part(address, kind)
            return struct, referents + self._stores_behind(struct), passes_ownership
        if len(items) > _MOST_ITEMS:
            # An item's address tells when it has been replaced, but not when it changes in place.
            are_immutable = objects.type_of(items[0]).name in (*_SCALAR_TYPES, "tuple")
            self.contents.is_complete &= are_immutable
            sample = items[:: len(items) // _MOST_ITEMS]
            return hash(tuple(items)), referents + sample, passes_ownership
        if "dict" in kind.bases:
            items = []
            for key, value in objects.dict_pairs(address):
                if objects.short_text(key) not in self._motion_names:
                    items += (key, value)
        return len(items), referents + items, passes_ownership

    def _read_native_part(self, address: int, kind: TypeObject) -> bytes:
        size = min(kind.native_size - self._objects.header, _LARGEST_STRUCT)
        if size > 0 and not _is_self_contained(kind):
            # A native object may keep its state behind a pointer, where it cannot be compared.
            self.contents.is_complete = False
        return self._objects.memory.read(address + self._objects.header, max(size, 0))

    def _stores_behind(self, struct: bytes) -> list[int]:
        """Return the collections and iterators to which a native object's struct points.

        That is where `itertools.chain` has its position, and `threading.local` its attributes.
        """
        words = memoryview(struct[: len(struct) // 8 * 8]).cast("Q")
        live = filter(self._program.referents.is_live_object, words)
        return [each for each in live if _may_hold_work(self._objects.type_of(each))]

    def _read_described(self, address: int, is_users: bool) -> ObjectState:
        """A lock or a queue changes with each wait, and is skipped. A file or a database counts."""
        obj = self._shapes.copy(address)
        if obj is None:
            return None, [], True
        if self._shapes.shape(address).plain:
            links = [key for keys in obj.links.values() for key in keys]
            return buffers.DataDigest(obj.values.get("changes", 0), is_whole=True), links, False
        descriptor = obj.values.get("fd")  # A file that lies in memory has none.
        is_standard_stream = descriptor is not None and descriptor <= _STANDARD_ERROR
        if obj.type != "_io._IOBase" or not is_users or is_standard_stream:
            return None, [], True
        if descriptor is not None:
            self.contents.descriptors.add(descriptor)
        return buffers.digest_open_file(self._objects, address), [], True

    def _named_by_function(self, address: int) -> list[int]:
        """Return a function's `self` and closure and, for one of the user's, all that it names."""
        objects = self._objects
        owner = objects.bound_self(address)
        if owner:
            address = objects.field(address, fields.METHOD_FUNCTION)
        if objects.type_of(address).name != "function":
            return [owner]
        function = self._program.referents.function_at(address)
        if not self._program.module_with_globals(function.globals).is_user_code:
            return [owner, *function.closure.values()]  # A decorator's wrapper leads to the user's.
        constants = bytecode.constants_of(objects, function.code)
        self.add_possible_paths(map(objects.short_text, constants))
        skipped = self._motion_names
        names = [name for name in bytecode.names_of(objects, function.code) if name not in skipped]
        module_globals = objects.namespace(function.globals)
        # The code's names mix globals and attributes, so each is also tried on `self`.
        attributes = [objects.attribute(owner, name) for name in names] if owner else []
        closure = [value for name, value in function.closure.items() if name not in skipped]
        return [owner, *attributes, *closure, *(module_globals.get(name, 0) for name in names)]

    def _add_path_object(self, address: int) -> None:
        """A path keeps its text as a list of parts, under a name that differs between releases."""
        attributes = self._objects.attributes(address)
        if parts := attributes.get("_parts") or attributes.get("_raw_paths"):
            texts = map(self._objects.short_text, self._objects.items(parts) or ())
            self.add_possible_paths(["/".join(texts)])
