"""What a process has mapped: files, shared memory, native runtimes."""

import os
import re
from bisect import bisect
from collections.abc import Callable, Iterable

from hangcheck.observe.linux import proc

_FIRST = re.compile(rb"^(\w+)-\w+ ...p 0+ \S+ \d+ +(/.*)$", re.MULTILINE)
_SHARED = re.compile(rb"^(\w+)-(\w+) ...s (\w+) (\S+ \d+)", re.MULTILINE)
_CODE = re.compile(rb"^(\w+)-(\w+) ..x. \w+ \S+ \d+ +(/.*)$", re.MULTILINE)
_HEAP = re.compile(rb"^(\w+)-(\w+) rw-p 0+ \S+ 0 +(?:\[heap\]|\[anon:.*)?$", re.MULTILINE)
_DELETED = " (deleted)"
_STANDARD = re.compile(rb"/lib-dynload/|/libpython")


class Maps:
    def __init__(self, pid: int) -> None:
        self._pid = pid
        self._text = proc.read(f"/proc/{pid}/maps")
        self._files: dict[str, int] = {}

    def files(self) -> dict[str, int]:
        """Where each file starts."""
        for start, name in _FIRST.findall(self._text) if not self._files else ():
            self._files.setdefault(os.fsdecode(name), int(start, 16))
        return self._files

    def interpreters(self) -> dict[str, str]:
        """The files that may hold CPython, and where to open each from outside its container."""
        program = f"/proc/{self._pid}/exe"
        libraries = self.paths(name for name in self.files() if "/libpython" in name)
        return {proc.link(program): program, **libraries}

    def paths(self, names: Iterable[str]) -> dict[str, str]:
        root = f"/proc/{self._pid}/root"
        jail = proc.link(root).rstrip("/")
        return {name: self._if_deleted(name) or root + name.removeprefix(jail) for name in names}

    def _if_deleted(self, name: str) -> str:
        """An upgrade has replaced the file. Only root may open the old one, through its mapping."""
        if not name.endswith(_DELETED):
            return ""
        found = re.search(rb"^0*(%x-)0*(\w+)" % self.files()[name], self._text, re.MULTILINE)
        return f"/proc/{self._pid}/map_files/{(found[1] + found[2]).decode()}" if found else ""

    def has_deleted_python(self) -> bool:
        return any("/libpython" in name and name.endswith(_DELETED) for name in self.files())

    def foreign_code(self) -> Callable[[int], bool]:
        """A test for addresses in native code that is not the interpreter's own."""
        executable = os.fsencode(proc.link(f"/proc/{self._pid}/exe"))
        edges = [
            int(edge, 16)
            for start, end, file in _CODE.findall(self._text)
            if file != executable and not _STANDARD.search(file)
            for edge in (start, end)
        ]
        return lambda address: bisect(edges, address) % 2 == 1

    def heaps(self) -> list[range]:
        """The private memory that is no file's."""
        return [range(int(start, 16), int(end, 16)) for start, end in _HEAP.findall(self._text)]

    def has_aio_ring(self) -> bool:
        return b" /[aio]" in self._text

    def io_urings(self) -> int:
        """The number of mappings that belong to one."""
        return self._text.count(b" anon_inode:[io_uring]")

    def shared(self) -> list[tuple[int, int, int, str]]:
        """Start, end, file offset and file of each shared mapping."""
        rows = [row for row in self._text.split(b"\n") if b"s " in row]
        return [
            (int(start, 16), int(end, 16), int(offset, 16), file.decode())
            for start, end, offset, file in _SHARED.findall(b"\n".join(rows))
        ]


def shared_key(shared: list[tuple[int, int, int, str]], address: int) -> str:
    """A name for an address that is the same in every process that maps it; empty if private."""
    for start, end, offset, file in shared:
        if start <= address < end:
            return f"{file}+{offset + address - start}"
    return ""
