"""Decode CPython's built-in objects: types, strings, numbers, containers and instances.

Nearly every read of the watched process passes through here, so results are cached, and the inner
loops avoid needless calls. The structs are those of CPython's `Include/` folder.
"""

import operator
import struct
from collections.abc import Iterable
from dataclasses import dataclass, field

from hangcheck.observe.cpython import fields
from hangcheck.observe.cpython.layout import Layout
from hangcheck.observe.cpython.memory import Memory, Unreadable

BUILTIN_FUNCTION_TYPES = ("builtin_function_or_method", "builtin_method")
_BOUND_METHOD_TYPES = ("method", *BUILTIN_FUNCTION_TYPES)

_TPFLAGS_INLINE_VALUES = 1 << 2
_TPFLAGS_MANAGED_DICT = 1 << 4
_TPFLAGS_HEAPTYPE = 1 << 9

_MEMBER_DEF_SIZE = 40  # sizeof(PyMemberDef)
_OBJECT_MEMBER_CODES = (6, 16)  # T_OBJECT and T_OBJECT_EX
_INT_MEMBER_CODE = 1  # T_INT

_ENCODING_BY_WIDTH = {1: "latin-1", 2: "utf-16-le", 4: "utf-32-le"}
_DELETED_ENTRY_HASH = 2**64 - 1
"""A set marks the slot of a removed member with the hash -1."""
_DEQUE_BLOCK_LENGTH = 64

# Any length that is read may be garbage, so each loop and each cache has a limit.
_MOST_ITEMS = 100_000
_MOST_BASES = 500
_MOST_MEMBERS = 100
_MOST_CACHED = 5000
_LARGEST_INSTANCE = 1 << 20

_pick_type_fields = operator.itemgetter(
    fields.TYPE_NAME, fields.TYPE_SIZE, fields.TYPE_FLAGS, fields.TYPE_MEMBERS, fields.TYPE_DICT,
    fields.TYPE_DICT_OFFSET, fields.TYPE_MRO,
)  # fmt: skip
_last_address_of_name: dict[str, int] = {}
"""A name's string mostly stays where it was from look to look, and in forked processes."""


@dataclass(slots=True)
class TypeObject:
    """A type in the watched process. A variable that holds one is called `kind`."""

    address: int
    name: str
    """The dotted name, as in "threading.Event". A built-in type has a bare name, as in "dict"."""
    flags: int
    size: int
    dict_offset: int
    is_python_class: bool = False
    """A class statement made the type, and not native code."""
    bases: tuple[str, ...] = ()
    """The type's own name, and then the names of the types that it inherits from."""
    native_size: int = 0
    """The size of the part of an instance that belongs to a native type."""
    object_members: dict[str, int] = field(default_factory=dict)
    """The offsets of the attributes that lie in the instance itself, as those of `__slots__` do."""
    int_members: dict[str, int] = field(default_factory=dict)
    """The offsets of the attributes that are C integers."""

    @property
    def short_name(self) -> str:
        """The name without its module."""
        return self.name.rpartition(".")[2]


TypeCache = dict[tuple[int, ...], TypeObject]
"""A cache that outlives a look. A freed type's address may be reused, so the key has more words."""


class Objects:
    """Every method may raise Unreadable, since the program may run while it is read."""

    def __init__(self, memory: Memory, layout: Layout, types: TypeCache) -> None:
        self.memory = memory
        self.layout = layout
        self.header = layout.header
        self._types_of_earlier_looks = types
        self._types: dict[int, TypeObject] = {}
        self._short_texts: dict[int, str] = {}
        # The caches below hold what the program can change, so `forget` empties them.
        self._namespaces: dict[int, dict[str, int]] = {}
        self._attributes: dict[int, dict[str, int]] = {}
        self._dict_entries: dict[int, dict[int, int]] = {}
        self._keys_by_length: dict[int, dict[int, list[int]]] = {}
        self._lookups: dict[tuple[int, str], int] = {}
        self.code_objects: dict[int, object] = {}
        """The cache of `Interpreter.code_at`, which lies here to be emptied with the others."""

    def forget(self) -> None:
        """Drop what was read of anything that can change, so that it is read anew."""
        self.memory.forget()
        self.code_objects.clear()
        self._namespaces.clear()
        self._attributes.clear()
        self._dict_entries.clear()
        self._keys_by_length.clear()
        self._lookups.clear()

    def field(self, address: int, index: int) -> int:
        """Return the word at this index after the object's header. `fields.py` has the indexes."""
        return self.memory.word(address + self.header + 8 * index)

    def reference_count(self, address: int) -> int:
        if not self.layout.free_threaded:
            return self.memory.signed(address, 4)
        owning_threads_count = self.memory.signed(address + 12, 4)  # ob_ref_local
        other_threads_count = self.memory.signed(address + 16) >> 2  # ob_ref_shared, less its flags
        return owning_threads_count + other_threads_count

    # Types

    def type_of(self, address: int) -> TypeObject:
        """Return the type of the object at an address."""
        type_address = self.memory.word(address + self.header - 8)
        return self._types.get(type_address) or self._read_type(type_address)

    def type_at(self, address: int) -> TypeObject:
        """Return the type that itself lies at an address."""
        return self._types.get(address) or self._read_type(address)

    def _read_type(self, address: int) -> TypeObject:
        words = self.memory.words(address + self.header, fields.TYPE_MRO + 1)
        name, size, flags, member_defs, class_dict, dict_offset, mro = _pick_type_fields(words)
        identity = (address, name, size, class_dict, mro)
        if cached := self._types_of_earlier_looks.get(identity):
            self._types[address] = cached
            return cached
        # Callers probe arbitrary words. A real type is known by being the first in its own MRO.
        ancestry = self._tuple_items(mro, _MOST_BASES) if 0 < size < _LARGEST_INSTANCE else []
        if ancestry[:1] != [address] or len(ancestry) == _MOST_BASES:
            raise Unreadable("not a type")
        kind = TypeObject(address, self.memory.c_string(name), flags, size, dict_offset)
        self._types[address] = kind  # Reading the class's dict comes back here, for `str`.
        # A native type has its module in its name. A class has it in `__module__`.
        if flags & _TPFLAGS_HEAPTYPE and "." not in kind.name and class_dict:
            module = self.lookup(class_dict, "__module__")
            if module and self.type_of(module).name == "str":
                kind.name = f"{self.text(module)}.{kind.name}"
                kind.is_python_class = True
        self._inherit(kind, [self.type_at(base) for base in ancestry[1:]])
        self._read_members(kind, member_defs)
        if len(self._types_of_earlier_looks) > _MOST_CACHED:
            self._types_of_earlier_looks.clear()
        self._types_of_earlier_looks[identity] = kind
        return kind

    @staticmethod
    def _inherit(kind: TypeObject, parents: list[TypeObject]) -> None:
        kind.bases = (kind.name, *(parent.name for parent in parents))
        if kind.name == "frozendict":  # This is no subclass of dict, but its struct starts as one.
            kind.bases = (kind.name, "dict", "object")
        kind.native_size = max(each.size for each in (kind, *parents) if not each.is_python_class)
        for parent in parents:
            kind.object_members |= parent.object_members
            kind.int_members |= parent.int_members

    def _read_members(self, kind: TypeObject, member_def: int) -> None:
        """Read an array of PyMemberDef, each of which starts with a name, a code and an offset."""
        memory = self.memory
        while member_def and (name := memory.word(member_def)):
            if len(kind.object_members) >= _MOST_MEMBERS:
                return
            code = memory.signed(member_def + 8, 4)
            if code in _OBJECT_MEMBER_CODES:
                kind.object_members[memory.c_string(name)] = memory.word(member_def + 16)
            elif code == _INT_MEMBER_CODE:
                kind.int_members[memory.c_string(name)] = memory.word(member_def + 16)
            member_def += _MEMBER_DEF_SIZE

    # Strings and numbers

    def text(self, address: int, limit: int = 4096) -> str:
        """Return the first `limit` characters of a string."""
        length = self.field(address, fields.SIZE)
        state = self.field(address, fields.TEXT_STATE) >> self.layout.text_state_shift
        width = state & 7
        is_compact = state & 8
        is_ascii = state & 16
        if width not in _ENCODING_BY_WIDTH:
            raise Unreadable("not a string")
        start = address + self.header
        start += self.layout.ascii_data if is_compact and is_ascii else self.layout.compact_data
        if not is_compact:  # The characters lie elsewhere, and the struct ends in a pointer.
            start = self.memory.word(start)
        data = self.memory.read(start, min(length, limit) * width)
        return data.decode(_ENCODING_BY_WIDTH[width], "replace")

    def short_text(self, address: int) -> str:
        """Return the start of a string, or "" for any other object.

        This is meant for names. Many dicts and code objects share those, so the result is cached.
        """
        if (text := self._short_texts.get(address)) is None:
            is_text = self.type_of(address).name == "str"
            text = self._short_texts[address] = self.text(address, 200) if is_text else ""
        return text

    def raw_bytes(self, address: int, limit: int = 1 << 22) -> bytes:
        """Return the content of a bytes object, which follows its size and its hash."""
        size = min(self.field(address, fields.SIZE), limit)
        return self.memory.read(address + self.header + 16, size)

    def integer(self, address: int) -> int | None:
        """Return the low 120 bits of an integer or a boolean, or None for any other object."""
        if not address or "int" not in self.type_of(address).bases:
            return None
        size = self.memory.signed(address + self.header)  # The number of digits, with the sign.
        if self.layout.int_is_tagged:
            sign = 1 - (size & 3)  # The tag's low bits are 0 if positive, 1 if zero, 2 if negative.
            size = sign * (size >> 3)
        digits = self.memory.read(address + self.header + 8, min(abs(size), 4) * 4)
        value = sum(digit << 30 * i for i, digit in enumerate(memoryview(digits).cast("I")))
        return -value if size < 0 else value

    def float_value(self, address: int) -> float:
        return float(struct.unpack("d", self.memory.read(address + self.header, 8))[0])

    # Containers

    def length(self, address: int) -> int:
        is_set = self.type_of(address).name in ("set", "frozenset")
        return self.field(address, fields.SET_USED if is_set else fields.SIZE)

    def items(self, address: int, limit: int = _MOST_ITEMS) -> list[int] | None:
        """Return a container's members or a dict's values, or None for any other object."""
        bases = self.type_of(address).bases
        if "tuple" in bases:
            return self._tuple_items(address, limit)
        if "list" in bases:
            count = min(self.field(address, fields.SIZE), limit)
            return self.memory.words(self.field(address, fields.LIST_ITEMS), count) if count else []
        if "dict" in bases:
            return [value for _, value in self.dict_pairs(address, limit)]
        if "set" in bases or "frozenset" in bases:
            return self._set_items(address, limit)
        if "collections.deque" in bases:
            return self._deque_items(address, limit)
        return None

    def _tuple_items(self, address: int, limit: int = _MOST_ITEMS) -> list[int]:
        first = address + self.header + self.layout.tuple_items
        return self.memory.words(first, min(self.field(address, fields.SIZE), limit))

    def _set_items(self, address: int, limit: int) -> list[int]:
        """A set's table has a key and a hash in each slot, and most slots may be empty."""
        slot_count = min(self.field(address, fields.SET_MASK) + 1, limit * 8)
        table = self.memory.words(self.field(address, fields.SET_TABLE), slot_count * 2)
        slots = zip(table[::2], table[1::2], strict=True)
        return [key for key, key_hash in slots if key and key_hash != _DELETED_ENTRY_HASH][:limit]

    def _deque_items(self, address: int, limit: int) -> list[int]:
        """A deque is a chain of blocks. Each has a link back, its items, and a link forward."""
        count = min(self.field(address, fields.SIZE), limit)
        block = self.field(address, fields.DEQUE_LEFT_BLOCK)
        first = self.field(address, fields.DEQUE_LEFT_INDEX) % _DEQUE_BLOCK_LENGTH
        items: list[int] = []
        while len(items) < count:
            words = self.memory.words(block + 8, _DEQUE_BLOCK_LENGTH + 1)
            items += words[first:-1]
            block = words[-1]
            first = 0
        return items[:count]

    # Dicts

    def _read_entries(self, keys: int, split_values: int, limit: int) -> list[tuple[int, int]]:
        """Read a PyDictKeysObject, which has a header, then a hash table, and then its entries.

        An entry ends in a key and a value. In a split dict, whose keys are shared among the
        instances of a class, the values lie in the array `split_values` instead.
        """
        memory = self.memory
        if self.layout.keys_form == "logarithmic":
            log2_table_bytes, has_only_text_keys = memory.read(keys + 9, 2)
            count = memory.word(keys + 24)
            start = keys + 32 + (1 << log2_table_bytes)
            entry_words = 2 if has_only_text_keys else 3  # A string keeps its own hash.
        else:
            table_size = memory.word(keys + 8)
            count = memory.word(keys + 32)
            index_bytes = 1 if table_size <= 0xFF else 2 if table_size <= 0xFFFF else 4
            start = keys + 40 + table_size * index_bytes
            entry_words = 3
        count = min(count, limit)
        entries = memory.words(start, count * entry_words)
        if split_values:
            values = self._read_split_values(split_values, count)
        else:
            values = entries[entry_words - 1 :: entry_words]
        pairs = zip(entries[entry_words - 2 :: entry_words], values, strict=False)
        return [(key, value) for key, value in pairs if key and value]

    def _read_split_values(self, address: int, count: int) -> list[int]:
        """An instance made before its class's keys grew has fewer values than there are keys."""
        if self.layout.values_form == "headed":  # The header's first byte is the capacity.
            return self.memory.words(address + 8, min(count, self.memory.read(address, 1)[0]))
        if self.layout.values_form == "prefixed":
            # The prefix ends in its own size. It has a byte for each value, and two more.
            count = min(count, self.memory.read(address - 1, 1)[0] - 2)
        return self.memory.words(address, max(0, count))

    def dict_pairs(self, address: int, limit: int = _MOST_ITEMS) -> list[tuple[int, int]]:
        """Return the addresses of a dict's keys and values."""
        keys = self.field(address, fields.DICT_KEYS)
        return self._read_entries(keys, self.field(address, fields.DICT_VALUES), limit)

    def namespace(self, address: int) -> dict[str, int]:
        """Read a whole dict whose keys are strings, such as a module's globals."""
        if (namespace := self._namespaces.get(address)) is None:
            namespace = {self.short_text(key): value for key, value in self.dict_pairs(address)}
            self._namespaces[address] = namespace
        return namespace

    def lookup(self, address: int, name: str) -> int:
        """Return one value of a dict, or 0. For a large dict this is cheaper than `namespace`."""
        if (value := self._lookups.get((address, name))) is None:
            if (entries := self._dict_entries.get(address)) is None:
                entries = self._dict_entries[address] = dict(self.dict_pairs(address))
            key = _last_address_of_name.get(name, 0)
            if key not in entries or self.short_text(key) != name:
                key = self._search_for_key(address, entries, name)
            value = self._lookups[address, name] = entries.get(key, 0)
        return value

    def _search_for_key(self, address: int, keys: Iterable[int], name: str) -> int:
        """Find a name among a dict's keys, and decode only those that have the right length."""
        if (by_length := self._keys_by_length.get(address)) is None:
            by_length = {}
            for key in keys:
                by_length.setdefault(self.memory.word(key + self.header), []).append(key)
            self._keys_by_length[address] = by_length
        for key in by_length.get(len(name), ()):
            if self.short_text(key) == name:
                if len(_last_address_of_name) < _MOST_CACHED:
                    _last_address_of_name[name] = key
                return key
        return 0

    # Instances, modules and functions

    def _attribute_storage(self, address: int, kind: TypeObject) -> tuple[int, int]:
        """Return an instance's dict and its bare array of values. Either or both may be 0.

        From 3.11 on, an instance has only the array until some code asks for its `__dict__`.
        """
        form = self.layout.managed_dict
        if form == "none" or not kind.flags & _TPFLAGS_MANAGED_DICT:
            has_dict = 0 < kind.dict_offset < _LARGEST_INSTANCE
            return (self.memory.word(address + kind.dict_offset) if has_dict else 0), 0
        pointer = self.memory.word(address - self.layout.dict_before)
        if form == "pair":  # The dict and the array each have a pointer before the instance.
            return pointer, self.memory.word(address - 32)
        if form == "tagged":  # One pointer serves for both. The array's is one less than true.
            return (0, pointer + 1) if pointer & 1 else (pointer, 0)
        # The array follows the instance, and the fourth byte of its header says if it is valid.
        values = address + kind.size
        is_valid = kind.flags & _TPFLAGS_INLINE_VALUES and self.memory.read(values + 3, 1)[0]
        return pointer, (values if is_valid else 0)

    def attributes(self, address: int) -> dict[str, int]:
        """Return the attributes of an instance itself, without those of its class."""
        if (attributes := self._attributes.get(address)) is not None:
            return attributes
        kind = self.type_of(address)
        instance_dict, values = self._attribute_storage(address, kind)
        if instance_dict:
            attributes = dict(self.namespace(instance_dict))
        elif values:
            keys = self.memory.word(kind.address + self.header + self.layout.cached_keys)
            pairs = self._read_entries(keys, values, 64)
            attributes = {self.short_text(key): value for key, value in pairs}
        else:
            attributes = {}
        for name, offset in kind.object_members.items():
            if value := self.memory.word(address + offset):
                attributes[name] = value
        self._attributes[address] = attributes
        return attributes

    def attribute(self, address: int, name: str) -> int:
        """Return an attribute of a module, a class, or an instance or its class; else 0.

        No code of the program runs, so a property gives the property object and not its value.
        """
        kind = self.type_of(address)
        if kind.name == "module":
            return self.lookup(self.module_dict(address), name)
        if "type" in kind.bases:
            return self._lookup_in_class(address, name)
        if value := self.attributes(address).get(name):
            return value
        if kind.is_python_class:
            # The last class in the MRO is `object`.
            for base in self._tuple_items(self.field(kind.address, fields.TYPE_MRO))[:-1]:
                if value := self._lookup_in_class(base, name):
                    return value
        return 0

    def _lookup_in_class(self, address: int, name: str) -> int:
        class_dict = self.field(address, fields.TYPE_DICT)
        return self.lookup(class_dict, name) if class_dict else 0

    def module_dict(self, module: int) -> int:
        return self.field(module, fields.MODULE_DICT)

    def bound_self(self, address: int) -> int:
        """Return the `self` of a bound method, or 0 for any other object."""
        is_bound = self.type_of(address).name in _BOUND_METHOD_TYPES
        return self.field(address, fields.METHOD_SELF) if is_bound else 0

    def closure_values(self, address: int) -> list[int]:
        """Return the first values in a function's closure, or nothing for any other object."""
        if self.type_of(address).name != "function":
            return []
        closure = self.memory.word(address + self.header + self.layout.func_closure)
        cells = self._tuple_items(closure, 20) if closure else []
        return [value for cell in cells if (value := self.field(cell, fields.CELL_VALUE))]
