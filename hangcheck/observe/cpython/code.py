"""Decode code objects: their names, their line numbers and their exception handlers.

The table formats are those of CPython's `Objects/lnotab_notes.txt`, `InternalDocs/code_objects.md`
and `InternalDocs/exception_handling.md`. The `dis` module is no help, since the watched interpreter
may be of another version than hangcheck's own.
"""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from hangcheck.observe.cpython.layout import Layout
from hangcheck.observe.cpython.memory import Unreadable
from hangcheck.observe.cpython.objects import Objects

_MOST_CACHED = 50_000
_MOST_VARIABLES = 1000

_RANGE_WITHOUT_LINE = 128
# The kinds of entry in a table of locations, from `_PyCodeLocationInfoKind`. The others leave the
# line as it is.
_ONE_LINE_0 = 10
_ONE_LINE_2 = 12
_KINDS_WITH_VARINT = (13, 14)


class ExceptionHandler(NamedTuple):
    offset: int
    """The instruction to which an exception jumps."""
    stack_depth: int
    """The number of slots of the value stack that are kept then."""


@dataclass(slots=True)
class CodeObject:
    """A code object never changes, so this copy also caches what is worked out from it."""

    address: int
    layout: Layout
    file: str
    name: str
    first_line: int
    variables: list[str]
    """The names of the locals, the cells and the free variables, in the order of their slots."""
    stack_size: int
    line_table: bytes
    exception_table: bytes
    first_cell: int
    """Up to 3.10, an instruction counts cells from this index in `variables`. Later it is 0."""
    summary: Any = None
    """The cache of `Program.summary_of`."""
    except_clauses: dict[Hashable, Any] = field(default_factory=dict)
    """The cache of `catches.py`."""
    _lines: dict[int, int] = field(default_factory=dict)
    _handlers: dict[int, ExceptionHandler | None] = field(default_factory=dict)

    def line_at(self, offset: int) -> int:
        """Return the line of the instruction at this byte offset."""
        if offset not in self._lines:
            lines_from_start = _LINE_DECODERS[self.layout.line_table_form]
            self._lines[offset] = self.first_line + lines_from_start(self.line_table, offset)
        return self._lines[offset]

    def handler_at(self, offset: int) -> ExceptionHandler | None:
        """Return the innermost handler around an instruction. Only 3.11 and later have a table."""
        if offset not in self._handlers:
            self._handlers[offset] = _find_handler(self.exception_table, offset)
        return self._handlers[offset]


CodeCache = dict[tuple[int, ...], CodeObject]
"""A cache that outlives a look. A freed object's address is reused, so the key has more words."""


def _signed_byte(byte: int) -> int:
    return byte - 256 if byte > 127 else byte


def _line_by_lnotab(table: bytes, offset: int) -> int:
    """Up to 3.9, each pair of bytes says how far on the line changes, and by how much."""
    line = start = 0
    for distance, change in zip(table[::2], table[1::2], strict=False):
        start += distance
        if start > offset:
            break
        line += _signed_byte(change)
    return line


def _line_by_ranges(table: bytes, offset: int) -> int:
    """In 3.10, each pair of bytes has the length of a range, and the change of line before it."""
    line = end = 0
    for length, change in zip(table[::2], table[1::2], strict=False):
        if change != _RANGE_WITHOUT_LINE:
            line += _signed_byte(change)
        end += length
        if end > offset:
            break
    return line


def _line_by_locations(table: bytes, offset: int) -> int:
    """From 3.11 on, an entry starts with a byte `1KKKKLLL`: its kind, and its length less one."""
    line = end = 0
    for index, byte in enumerate(table):
        if not byte & 128:
            continue
        kind = byte >> 3 & 15
        if kind in _KINDS_WITH_VARINT:
            line += _signed_varint(table[index + 1 : index + 7])
        elif _ONE_LINE_0 <= kind <= _ONE_LINE_2:
            line += kind - _ONE_LINE_0
        end += ((byte & 7) + 1) * 2
        if end > offset:
            break
    return line


def _signed_varint(data: bytes) -> int:
    """Each byte has six bits, the lowest first, and 64 if more follow. Bit 0 is the sign."""
    value = shift = 0
    for byte in data:
        value |= (byte & 63) << shift
        shift += 6
        if not byte & 64:
            break
    return -(value >> 1) if value & 1 else value >> 1


_LINE_DECODERS = {
    "lnotab": _line_by_lnotab,
    "ranges": _line_by_ranges,
    "locations": _line_by_locations,
}


def _exception_table_numbers(table: bytes) -> Iterator[int]:
    """Each byte has six bits, the highest first, and 64 if more follow."""
    value = 0
    for byte in table:
        value = value << 6 | byte & 63
        if not byte & 64:
            yield value
            value = 0


def _find_handler(table: bytes, offset: int) -> ExceptionHandler | None:
    """An entry is four numbers. The table counts in units of two bytes."""
    numbers = _exception_table_numbers(table)
    entries = zip(numbers, numbers, numbers, numbers, strict=False)
    for start, length, target, depth_and_flag in entries:
        if start <= offset // 2 < start + length:
            return ExceptionHandler(2 * target, depth_and_flag >> 1)
    return None


def read_code(objects: Objects, address: int, cache: CodeCache) -> CodeObject:
    layout = objects.layout
    memory = objects.memory
    start = address + layout.header
    file = memory.word(start + layout.co_filename)
    name = memory.word(start + layout.co_name)
    line_table = memory.word(start + layout.co_line_table)
    first_line = memory.signed(start + layout.co_firstline, 4)
    identity = (address, file, name, line_table, first_line)
    if cached := cache.get(identity):
        return cached
    if objects.type_of(address).name != "code":
        raise Unreadable("not a code object")
    if len(cache) > _MOST_CACHED:
        cache.clear()
    name_tuples = [memory.word(start + offset) for offset in layout.co_variables]
    exception_table = b""
    if layout.co_exception_table:
        exception_table = objects.raw_bytes(memory.word(start + layout.co_exception_table))
    code = cache[identity] = CodeObject(
        address,
        layout,
        file=objects.text(file),
        name=objects.text(name),
        first_line=first_line,
        variables=[
            objects.text(variable)
            for names in name_tuples
            for variable in objects.items(names, _MOST_VARIABLES) or ()
        ],
        stack_size=memory.signed(start + layout.co_stacksize, 4),
        line_table=objects.raw_bytes(line_table),
        exception_table=exception_table,
        first_cell=objects.length(name_tuples[0]) if len(name_tuples) > 1 else 0,
    )
    return code
