"""Read the little that is needed of a 64-bit ELF file: its segments and a few of its symbols.

pyelftools takes longer to import than a look takes, and seconds for jaxlib's symbol table. The
structs are those of elf(5). Offsets in the file are not checked, so callers catch
`DAMAGED_FILE_ERRORS`.
"""

import functools
import itertools
import mmap
import struct
from collections.abc import Callable, Collection, Iterator
from typing import Literal, NamedTuple

DAMAGED_FILE_ERRORS = (OSError, ValueError, IndexError, TypeError, OverflowError, struct.error)
"""The errors that reading a missing or damaged file can raise."""

_MAGIC_64_BIT_LITTLE_ENDIAN = b"\x7fELF\x02\x01"
_SEGMENT_TABLE = struct.Struct("<32xQ14xHH")  # Elf64_Ehdr: e_phoff, e_phentsize, e_phnum
_SECTION_TABLE = struct.Struct("<40xQ10xHH")  # Elf64_Ehdr: e_shoff, e_shentsize, e_shnum
_SEGMENT = struct.Struct("<I4xQQ")  # Elf64_Phdr: p_type, p_offset, p_vaddr
_SECTION = struct.Struct("<4xI16xQQI")  # Elf64_Shdr: sh_type, sh_offset, sh_size, sh_link
_SYMBOL = struct.Struct("<IBxHQQ")  # Elf64_Sym, without st_other
_PT_LOAD = 1
_PT_GNU_EH_FRAME = 0x6474E550
_SHT_SYMTAB = 2
_SHT_DYNSYM = 11
_FUNCTION_TYPES = (2, 10)  # STT_FUNC and STT_GNU_IFUNC


class SymbolSpan(NamedTuple):
    address: int
    size: int


class ElfSegment(NamedTuple):
    address: int
    offset: int
    """The segment's position in the file."""


class _SymbolEntry(NamedTuple):
    name_offset: int
    info: int
    section: int
    """This is 0 for a symbol that the file only imports."""
    value: int
    size: int


class _SymbolTable(NamedTuple):
    """The parts of the file that hold a table's entries and their names."""

    entries: slice
    names: slice


class Elf:
    """One ELF file. All addresses count from the start of the file's first mapping."""

    def __init__(self, path: str) -> None:
        with open(path, "rb") as file:
            self.data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        if self.data[:6] != _MAGIC_64_BIT_LITTLE_ENDIAN:
            raise ValueError(f"{path} is not a 64-bit ELF file")
        headers = self._read_headers(_SEGMENT_TABLE, _SEGMENT)
        first = min(ElfSegment(address, at) for kind, at, address in headers if kind == _PT_LOAD)
        self._base = first.address - first.offset
        """The address that the file itself gives to its first byte."""
        segments = [(kind, ElfSegment(address - self._base, at)) for kind, at, address in headers]
        self._loaded_segments = [segment for kind, segment in segments if kind == _PT_LOAD]
        self.frame_index = next((each for kind, each in segments if kind == _PT_GNU_EH_FRAME), None)
        """The section .eh_frame_hdr, which lists the unwinding rules by function."""

    def _read_headers(self, table: struct.Struct, header: struct.Struct) -> list[tuple[int, ...]]:
        start, size, count = table.unpack_from(self.data)
        return [header.unpack_from(self.data, start + index * size) for index in range(count)]

    def offset_of(self, address: int) -> int:
        """Return the position in the file of what is mapped at an address."""
        segment = max(each for each in self._loaded_segments if each.address <= address)
        return segment.offset + address - segment.address

    def _symbol_tables(self, *section_types: int) -> Iterator[_SymbolTable]:
        sections = self._read_headers(_SECTION_TABLE, _SECTION)
        spans = [slice(offset, offset + size) for _, offset, size, _ in sections]
        for wanted_type in section_types:
            for span, (section_type, _, _, names_section) in zip(spans, sections, strict=True):
                if section_type == wanted_type:
                    yield _SymbolTable(span, spans[names_section])

    def _defined_symbols(
        self, table: _SymbolTable, field: Literal["name", "value"], wanted: Collection[int]
    ) -> Iterator[_SymbolEntry]:
        """Yield the symbols whose name's offset, or whose value, is among those wanted.

        A table may be huge. So one column is sliced out of it, and the scan runs entirely in C.
        """
        rows = memoryview(self.data)[table.entries]
        column = rows.cast("I")[::6] if field == "name" else rows.cast("Q")[1::3]
        for index in itertools.compress(itertools.count(), map(wanted.__contains__, column)):
            symbol = _SymbolEntry(*_SYMBOL.unpack_from(rows, index * _SYMBOL.size))
            if symbol.section:
                yield symbol

    def find_symbols(self, names: Collection[bytes]) -> dict[bytes, SymbolSpan]:
        """Look these names up, in the first symbol table that defines any of them."""
        for table in self._symbol_tables(_SHT_DYNSYM, _SHT_SYMTAB):
            name_by_offset = {}
            for name in names:
                position = self.data.find(name + b"\0", table.names.start, table.names.stop)
                if position >= 0:
                    name_by_offset[position - table.names.start] = name
            symbols = self._defined_symbols(table, "name", name_by_offset) if name_by_offset else ()
            spans = {
                name_by_offset[symbol.name_offset]: SymbolSpan(
                    symbol.value - self._base, symbol.size
                )
                for symbol in symbols
            }
            if spans:
                return spans
        return {}

    def function_names(self, starts: Collection[int]) -> dict[int, str]:
        """Return the name of the function that starts at each address, where it has one."""
        names: dict[int, str] = {}
        for table in self._symbol_tables(_SHT_SYMTAB, _SHT_DYNSYM):
            unnamed = {start + self._base for start in starts if start not in names}
            if not unnamed:
                break
            for symbol in self._defined_symbols(table, "value", unnamed):
                start = symbol.value - self._base
                if symbol.info & 15 in _FUNCTION_TYPES and start not in names:
                    position = table.names.start + symbol.name_offset
                    names[start] = _demangled(self.data[position : self.data.find(b"\0", position)])
        return names


@functools.cache
def _load_demangler() -> Callable[[bytes], bytes | None]:
    import ctypes  # Few looks meet a C++ name, so the others need not load this.

    runtime = ctypes.CDLL("libstdc++.so.6")
    runtime.free.argtypes = [ctypes.c_void_p]
    cxa_demangle = runtime["__cxa_demangle"]
    cxa_demangle.restype = ctypes.c_void_p

    def demangle(name: bytes) -> bytes | None:
        text = cxa_demangle(name, None, None, None)
        try:
            return ctypes.string_at(text) if text else None
        finally:
            runtime.free(text)

    return demangle


def _demangled(name: bytes) -> str:
    """Spell out a C++ name, without any suffix such as ".cold" that the compiler has added."""
    if name.startswith(b"_Z"):
        name = _load_demangler()(name.partition(b".")[0]) or name
    return name.decode(errors="replace")
