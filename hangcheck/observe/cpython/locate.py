"""Find CPython's runtime state in a process, from the symbols of the files that it maps.

Everything else is reached from `_PyRuntime`, which lies in the executable or in libpython.
"""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass

from hangcheck.observe.cpython.debug_offsets import layout_at
from hangcheck.observe.cpython.layout import Layout
from hangcheck.observe.cpython.memory import Memory
from hangcheck.observe.native.elf import DAMAGED_FILE_ERRORS, Elf, SymbolSpan

_RUNTIME_SYMBOL = b"_PyRuntime"
_VERSION_SYMBOL = b"Py_Version"
"""This holds `sys.hexversion`, and exists from 3.11 on."""

_symbols_by_file: dict[tuple[int, int, int], dict[bytes, SymbolSpan]] = {}
"""The key is a file's device, inode and modification time."""


@dataclass(frozen=True, slots=True)
class Runtime:
    """The `_PyRuntime` of one process."""

    address: int
    size: int
    minor: int
    layout: Layout | None
    """This is None for a CPython whose memory this release cannot read."""


def _interpreter_symbols(path: str) -> dict[bytes, SymbolSpan]:
    try:
        info = os.stat(path)
        identity = (info.st_dev, info.st_ino, info.st_mtime_ns)
        if identity not in _symbols_by_file:
            _symbols_by_file[identity] = Elf(path).find_symbols((_RUNTIME_SYMBOL, _VERSION_SYMBOL))
        return _symbols_by_file[identity]
    except DAMAGED_FILE_ERRORS:
        return {}


def _minor_in_file_names(names: Iterable[str]) -> int:
    """Take the version from a name such as libpython3.9.so. Return 0 if no name has one."""
    for name in names:
        if match := re.search(r"python-?3\.?(\d+)", name):
            return int(match[1])
    return 0


def locate_runtime(memory: Memory, files: dict[str, int], paths: dict[str, str]) -> Runtime | None:
    """Return the process's runtime, or None if the process is no CPython.

    `files` gives the address at which each mapped file starts. `paths` has the files that may hold
    the interpreter, each with the path by which hangcheck can open it.
    """
    for name, path in paths.items():
        symbols = _interpreter_symbols(path)
        if _RUNTIME_SYMBOL not in symbols or name not in files:
            continue
        if _VERSION_SYMBOL in symbols:
            minor = memory.word(files[name] + symbols[_VERSION_SYMBOL].address) >> 16 & 0xFF
        else:
            minor = _minor_in_file_names((name, *files))
        runtime = symbols[_RUNTIME_SYMBOL]
        address = files[name] + runtime.address
        return Runtime(address, runtime.size, minor, layout_at(memory, address, minor))
    return None
