"""Parse /proc/PID/maps: the files, the shared memory and the heaps of a process.

A line has the addresses, the permissions, the offset in the file, its device, inode and name:

    7f3a1c000000-7f3a1c021000 r-xp 00000000 08:01 5243    /usr/lib/libpython3.12.so.1.0

The text is kept whole, and each question runs one regular expression over it.
"""

import os
import re
from bisect import bisect
from collections.abc import Callable, Iterable
from typing import NamedTuple

from hangcheck.observe.linux import proc

DELETED_SUFFIX = " (deleted)"
"""The kernel adds this to the name of a file that was removed or replaced, as by an upgrade."""

_FILE_START_LINE = re.compile(rb"^(\w+)-\w+ ...p 0+ \S+ \d+ +(/.*)$", re.MULTILINE)
_SHARED_LINE = re.compile(rb"^(\w+)-(\w+) ...s (\w+) (\S+ \d+)", re.MULTILINE)
_CODE_LINE = re.compile(rb"^(\w+)-(\w+) ..x. \w+ \S+ \d+ +(/.*)$", re.MULTILINE)
_HEAP_LINE = re.compile(rb"^(\w+)-(\w+) rw-p 0+ \S+ 0 +(?:\[heap\]|\[anon:.*)?$", re.MULTILINE)
_PYTHONS_OWN_FILE = re.compile(rb"/lib-dynload/|/libpython")


class SharedMapping(NamedTuple):
    start: int
    end: int
    offset: int
    file: str
    """The device and the inode, which anonymous shared memory has too."""


class Maps:
    """The mappings of one process, as they were when this object was made."""

    def __init__(self, pid: int) -> None:
        self._pid = pid
        self._text = proc.read(f"/proc/{pid}/maps")
        self._file_starts: dict[str, int] = {}

    def file_starts(self) -> dict[str, int]:
        """Return the address at which each privately mapped file starts."""
        if not self._file_starts:
            for start, name in _FILE_START_LINE.findall(self._text):
                self._file_starts.setdefault(os.fsdecode(name), int(start, 16))
        return self._file_starts

    def interpreter_candidates(self) -> dict[str, str]:
        """Return the files that may hold CPython, each with a path by which we can open it."""
        executable = f"/proc/{self._pid}/exe"
        libraries = self.openable_paths(name for name in self.file_starts() if "/libpython" in name)
        return {proc.read_link(executable): executable, **libraries}

    def openable_paths(self, names: Iterable[str]) -> dict[str, str]:
        """Return a path for each mapped file that works from outside the process's container."""
        root = f"/proc/{self._pid}/root"
        chroot = proc.read_link(root).rstrip("/")
        return {
            name: self._path_if_deleted(name) or root + name.removeprefix(chroot) for name in names
        }

    def _path_if_deleted(self, name: str) -> str:
        """A deleted file can still be opened through its mapping, though only by root."""
        if not name.endswith(DELETED_SUFFIX):
            return ""
        # The names in map_files are ranges of addresses, with no leading zeros.
        line = re.search(rb"^0*(%x-)0*(\w+)" % self.file_starts()[name], self._text, re.MULTILINE)
        return f"/proc/{self._pid}/map_files/{(line[1] + line[2]).decode()}" if line else ""

    def has_deleted_libpython(self) -> bool:
        names = self.file_starts()
        return any("/libpython" in name and name.endswith(DELETED_SUFFIX) for name in names)

    def foreign_code_test(self) -> Callable[[int], bool]:
        """Return a test for addresses in native code that is not the interpreter's own."""
        executable = os.fsencode(proc.read_link(f"/proc/{self._pid}/exe"))
        # Starts and ends alternate, so an address is inside a range if it sorts after a start.
        bounds = [
            int(bound, 16)
            for start, end, file in _CODE_LINE.findall(self._text)
            if file != executable and not _PYTHONS_OWN_FILE.search(file)
            for bound in (start, end)
        ]
        return lambda address: bisect(bounds, address) % 2 == 1

    def heaps(self) -> list[range]:
        """Return the private, writable memory that belongs to no file."""
        return [
            range(int(start, 16), int(end, 16)) for start, end in _HEAP_LINE.findall(self._text)
        ]

    def has_aio_ring(self) -> bool:
        return b" /[aio]" in self._text

    def count_io_uring_mappings(self) -> int:
        return self._text.count(b" anon_inode:[io_uring]")

    def shared_mappings(self) -> list[SharedMapping]:
        likely_lines = [line for line in self._text.split(b"\n") if b"s " in line]
        return [
            SharedMapping(int(start, 16), int(end, 16), int(offset, 16), file.decode())
            for start, end, offset, file in _SHARED_LINE.findall(b"\n".join(likely_lines))
        ]


def shared_key(mappings: list[SharedMapping], address: int) -> str:
    """Return a name for an address that is the same in every process that maps its memory.

    The name has the form `FILE+OFFSET`. An address in private memory has the empty name.
    """
    for start, end, offset, file in mappings:
        if start <= address < end:
            return f"{file}+{offset + address - start}"
    return ""
