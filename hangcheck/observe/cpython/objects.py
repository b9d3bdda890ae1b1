"""CPython's built-in objects, by address."""

import operator
import struct
from collections.abc import Iterable
from dataclasses import dataclass, field

from hangcheck.observe.cpython import fields
from hangcheck.observe.cpython.layout import Layout
from hangcheck.observe.cpython.memory import Memory, Unreadable

_INLINE_VALUES, _MANAGED_DICT, _HEAP_TYPE = 1 << 2, 1 << 4, 1 << 9
_OBJECT_MEMBERS = (6, 16)  # T_OBJECT, T_OBJECT_EX
_INT_MEMBER = 1
_MOST = 100_000
MOST_BASES = 500
_TYPE_WORDS = operator.itemgetter(
    fields.TYPE_NAME, fields.TYPE_SIZE, fields.TYPE_FLAGS, fields.TYPE_MEMBERS, fields.TYPE_DICT,
    fields.TYPE_DICT_OFFSET, fields.TYPE_MRO,
)  # fmt: skip
_LAST_SEEN: dict[str, int] = {}
"""Where a name's string was. It stays there from look to look, and in forked processes."""


@dataclass(slots=True)
class Type:
    address: int
    name: str
    flags: int
    size: int
    dict_offset: int
    python: bool
    """A class statement made it."""
    bases: tuple[str, ...] = ()
    """The type's own dotted name, and those of the types that it inherits from."""
    native_size: int = 0
    """The size of the part of an instance that is a native type's."""
    slots: dict[str, int] = field(default_factory=dict)
    numbers: dict[str, int] = field(default_factory=dict)


class Objects:
    """Every method may raise Unreadable, since the program may run while it is read."""

    def __init__(self, memory: Memory, layout: Layout, types: dict[tuple[int, ...], Type]) -> None:
        self.memory, self.layout, self.header = memory, layout, layout.header
        self._lasting_types = types
        self._types: dict[int, Type] = {}
        self._texts: dict[int, str] = {}
        self._scopes: dict[int, dict[str, int]] = {}
        self._entries_of: dict[int, dict[int, int]] = {}
        self._lengths: dict[int, dict[int, list[int]]] = {}
        self._found: dict[tuple[int, str], int] = {}
        self.codes: dict[int, object] = {}

    def forget(self) -> None:
        self.memory.forget()
        self.codes.clear()
        for cache in (self._scopes, self._entries_of, self._lengths, self._found):
            cache.clear()

    def field(self, address: int, index: int) -> int:
        """The word at this index after the object's header."""
        return self.memory.word(address + self.header + 8 * index)

    def references(self, address: int) -> int:
        if not self.layout.free_threaded:
            return self.memory.signed(address, 4)
        # Its owner thread's count, and that of the others above two bits of state.
        return self.memory.signed(address + 12, 4) + (self.memory.signed(address + 16) >> 2)

    def type_of(self, address: int) -> Type:
        kind = self.memory.word(address + self.header - 8)
        return self._types.get(kind) or self._type(kind)

    def type_at(self, address: int) -> Type:
        return self._types.get(address) or self._type(address)

    def _type(self, address: int) -> Type:
        words = self.memory.words(address + self.header, fields.TYPE_MRO + 1)
        name, size, flags, members, scope, offset, mro = _TYPE_WORDS(words)
        identity = (address, name, size, scope, mro)
        if known := self._lasting_types.get(identity):
            self._types[address] = known
            return known
        lineage = self._tuple(mro, MOST_BASES) if 0 < size < 1 << 20 else []
        if lineage[:1] != [address] or len(lineage) == MOST_BASES:
            raise Unreadable("not a type")
        kind = Type(address, self.memory.c_string(name), flags, size, offset, False)
        self._types[address] = kind  # Reading its dict comes back here, for `str`.
        if flags & _HEAP_TYPE and "." not in kind.name and scope:
            module = self.lookup(scope, "__module__")
            if module and self.type_of(module).name == "str":
                kind.name, kind.python = f"{self.text(module)}.{kind.name}", True
        parents = [self._types.get(base) or self._type(base) for base in lineage[1:]]
        kind.bases = (kind.name, *(parent.name for parent in parents))
        if kind.name == "frozendict":  # Its struct starts with a dict's.
            kind.bases = (kind.name, "dict", "object")
        kind.native_size = max(each.size for each in (kind, *parents) if not each.python)
        for parent in parents:
            kind.slots |= parent.slots
            kind.numbers |= parent.numbers
        while members and (member := self.memory.word(members)) and len(kind.slots) < 100:
            if (sort := self.memory.signed(members + 8, 4)) in (*_OBJECT_MEMBERS, _INT_MEMBER):
                table = kind.numbers if sort == _INT_MEMBER else kind.slots
                table[self.memory.c_string(member)] = self.memory.word(members + 16)
            members += 40
        if len(self._lasting_types) > 5000:
            self._lasting_types.clear()
        self._lasting_types[identity] = kind
        return kind

    def text(self, address: int, most: int = 4096) -> str:
        length, state = self.field(address, fields.SIZE), self.field(address, fields.TEXT_STATE)
        state >>= self.layout.text_state_shift
        width, compact, ascii_only = state & 7, state & 8, state & 16
        if width not in (1, 2, 4):
            raise Unreadable("not a string")
        start = address + self.header
        start += self.layout.ascii_data if compact and ascii_only else self.layout.compact_data
        data = self.memory.read(
            start if compact else self.memory.word(start), min(length, most) * width
        )
        return data.decode({1: "latin-1", 2: "utf-16-le", 4: "utf-32-le"}[width], "replace")

    def key(self, address: int) -> str:
        """A name, which many dicts and code objects share; empty for what is not a string."""
        if (name := self._texts.get(address)) is None:
            is_text = self.type_of(address).name == "str"
            name = self._texts[address] = self.text(address, 200) if is_text else ""
        return name

    def raw_bytes(self, address: int, most: int = 1 << 22) -> bytes:
        return self.memory.read(
            address + self.header + 16, min(self.field(address, fields.SIZE), most)
        )

    def integer(self, address: int) -> int | None:
        if not address or "int" not in self.type_of(address).bases:
            return None
        size = self.memory.signed(address + self.header)
        if self.layout.int_is_tagged:
            size = (size >> 3) * (1 - (size & 3))
        digits = self.memory.read(address + self.header + 8, min(abs(size), 4) * 4)
        value = sum(digit << 30 * i for i, digit in enumerate(memoryview(digits).cast("I")))
        return -value if size < 0 else value

    def real(self, address: int) -> float:
        """A float's value."""
        return float(struct.unpack("d", self.memory.read(address + self.header, 8))[0])

    def _tuple(self, address: int, most: int = _MOST) -> list[int]:
        first = address + self.header + self.layout.tuple_items
        return self.memory.words(first, min(self.field(address, fields.SIZE), most))

    def length(self, address: int) -> int:
        is_set = self.type_of(address).name in ("set", "frozenset")
        return self.field(address, fields.SET_USED if is_set else fields.SIZE)

    def items(self, address: int, most: int = _MOST) -> list[int] | None:
        """The members of a container (of a dict, its values); None for anything else."""
        bases = self.type_of(address).bases
        if "tuple" in bases:
            return self._tuple(address, most)
        if "list" in bases:
            count = min(self.field(address, fields.SIZE), most)
            return self.memory.words(self.field(address, fields.LIST_ITEMS), count) if count else []
        if "dict" in bases:
            return [value for _, value in self.pairs(address, most)]
        if "set" in bases or "frozenset" in bases:
            slots = min(self.field(address, fields.SET_MASK) + 1, most * 8)
            table = self.memory.words(self.field(address, fields.SET_TABLE), slots * 2)
            pairs = zip(table[::2], table[1::2], strict=True)
            return [key for key, hashed in pairs if key and hashed != 2**64 - 1][:most]
        if "collections.deque" in bases:
            return self._deque(address, most)
        return None

    def _deque(self, address: int, most: int) -> list[int]:
        count = min(self.field(address, fields.SIZE), most)
        block = self.field(address, fields.DEQUE_LEFT_BLOCK)
        first, found = self.field(address, fields.DEQUE_LEFT_INDEX) % 64, list[int]()
        while len(found) < count:
            words = self.memory.words(block + 8, 65)
            found += words[first:64]
            block, first = words[64], 0
        return found[:count]

    def _entries(self, keys: int, values: int, most: int) -> list[tuple[int, int]]:
        if self.layout.keys_form == "logarithmic":
            index_bits, kind = self.memory.read(keys + 9, 2)
            count, start = self.memory.word(keys + 24), keys + 32 + (1 << index_bits)
            width = 2 if kind else 3
        else:
            size, count, width = self.memory.word(keys + 8), self.memory.word(keys + 32), 3
            start = keys + 40 + size * (1 if size <= 0xFF else 2 if size <= 0xFFFF else 4)
        count = min(count, most)
        table = self.memory.words(start, count * width)
        held = table[width - 1 :: width]
        if values and self.layout.values_form == "headed":
            held = self.memory.words(values + 8, min(count, self.memory.read(values, 1)[0]))
        elif values:
            # An instance made before its class's keys grew has fewer values than there are keys.
            is_prefixed = self.layout.values_form == "prefixed"
            room = self.memory.read(values - 1, 1)[0] - 2 if is_prefixed else count
            held = self.memory.words(values, max(0, min(count, room)))
        return [(k, v) for k, v in zip(table[width - 2 :: width], held, strict=False) if k and v]

    def pairs(self, address: int, most: int = _MOST) -> list[tuple[int, int]]:
        keys = self.field(address, fields.DICT_KEYS)
        return self._entries(keys, self.field(address, fields.DICT_VALUES), most)

    def scope(self, address: int) -> dict[str, int]:
        """A dict with string keys, such as a module's globals."""
        if (found := self._scopes.get(address)) is None:
            found = self._scopes[address] = {self.key(k): v for k, v in self.pairs(address)}
        return found

    def lookup(self, address: int, name: str) -> int:
        """One entry of a large dict. Keys of another length are not decoded."""
        if (found := self._found.get((address, name))) is None:
            if (entries := self._entries_of.get(address)) is None:
                entries = self._entries_of[address] = dict(self.pairs(address))
            key = _LAST_SEEN.get(name, 0)
            if key not in entries or self.key(key) != name:
                keys = self._by_length(address, entries).get(len(name), ())
                key = next((each for each in keys if self.key(each) == name), 0)
                _LAST_SEEN.update({name: key} if key and len(_LAST_SEEN) < 5000 else {})
            found = self._found[address, name] = entries.get(key, 0)
        return found

    def _by_length(self, address: int, keys: Iterable[int]) -> dict[int, list[int]]:
        if (found := self._lengths.get(address)) is None:
            found = {}
            for key in keys:
                found.setdefault(self.memory.word(key + self.header), []).append(key)
            self._lengths[address] = found
        return found

    def _storage(self, address: int, kind: Type) -> tuple[int, int]:
        """An instance's dict, or else its bare array of values."""
        form, word = self.layout.managed_dict, self.memory.word
        if form == "none" or not kind.flags & _MANAGED_DICT:
            return word(address + kind.dict_offset) if 0 < kind.dict_offset < 1 << 20 else 0, 0
        scope = word(address - self.layout.dict_before)
        if form == "pair":
            return scope, word(address - 32)
        if form == "tagged":
            return (0, scope + 1) if scope & 1 else (scope, 0)
        inline = kind.flags & _INLINE_VALUES and self.memory.read(address + kind.size + 3, 1)[0]
        return scope, address + kind.size if inline else 0

    def attributes(self, address: int) -> dict[str, int]:
        if (found := self._scopes.get(-address)) is not None:
            return found
        kind = self.type_of(address)
        scope, values = self._storage(address, kind)
        if scope:
            found = dict(self.scope(scope))
        elif values:
            keys = self.memory.word(kind.address + self.header + self.layout.cached_keys)
            found = {self.key(k): v for k, v in self._entries(keys, values, 64)}
        else:
            found = {}
        for name, offset in kind.slots.items():
            if value := self.memory.word(address + offset):
                found[name] = value
        self._scopes[-address] = found
        return found

    def attribute(self, address: int, name: str) -> int:
        """An instance's attribute or its class's; 0 when neither has it."""
        kind = self.type_of(address)
        if kind.name == "module":
            return self.lookup(self.module_dict(address), name)
        if "type" in kind.bases:
            return (
                self.lookup(scope, name) if (scope := self.field(address, fields.TYPE_DICT)) else 0
            )
        if found := self.attributes(address).get(name):
            return found
        for base in (
            self._tuple(self.field(kind.address, fields.TYPE_MRO))[:-1] if kind.python else ()
        ):
            if (scope := self.field(base, fields.TYPE_DICT)) and (
                found := self.lookup(scope, name)
            ):
                return found
        return 0

    def module_dict(self, module: int) -> int:
        return self.field(module, fields.MODULE_DICT)

    def bound_to(self, address: int) -> int:
        """The `self` of a bound method; 0 for anything else."""
        bound = self.type_of(address).name in ("method", "builtin_function_or_method")
        bound = bound or self.type_of(address).name == "builtin_method"
        return self.field(address, fields.METHOD_SELF) if bound else 0

    def captured(self, address: int) -> list[int]:
        """What a function's closure holds."""
        if self.type_of(address).name != "function":
            return []
        closure = self.memory.word(address + self.header + self.layout.func_closure)
        cells = self._tuple(closure, 20) if closure else []
        return [value for cell in cells if (value := self.field(cell, fields.CELL_VALUE))]
