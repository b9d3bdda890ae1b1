"""A process in a container has ids and files of its own. These give ours for them."""

import contextlib
import os
import re
from typing import TYPE_CHECKING

from hangcheck.observe.linux import proc

if TYPE_CHECKING:  # Dataclasses are slow to import, and a busy program is watched without them.
    from hangcheck.model.snapshot import Process
    from hangcheck.observe.root import Root

_IDS = re.compile(rb"^NSpid:(.*)", re.MULTILINE)


def namespace(pid: int | str, sort: str) -> int:
    """The namespace's inode; 0 where that may not be read."""
    with contextlib.suppress(OSError):
        return os.stat(f"/proc/{pid}/ns/{sort}").st_ino
    return 0


def ids_of(tid: int) -> list[int]:
    """A thread's id in each pid namespace, from ours to its own."""
    found = _IDS.search(proc.read(f"/proc/{tid}/status"))
    return list(map(int, found[1].split())) if found else [tid]


def alias(pid: int) -> str:
    """What the agent in a process calls it: its own idea of its pid, and where that holds."""
    *outer, inner = ids_of(pid)
    return f"{inner}-{namespace(pid if outer else 'self', 'pid')}"


def root_of(pid: int) -> "Root | None":
    """None if it sees the files that we see."""
    from hangcheck.observe.root import Root

    path, mounts = f"/proc/{pid}/root", namespace(pid, "mnt")
    jail = proc.link(path)
    if not mounts or (mounts == namespace("self", "mnt") and jail in ("/", "")):
        return None
    cwd = proc.link(f"/proc/{pid}/cwd").removeprefix(jail.rstrip("/")) or "/"
    return Root(path, cwd, f"{mounts}{jail}")


class Ids:
    """The ids that one process has for its threads and its relatives."""

    def __init__(self, pid: int) -> None:
        self._pid, self._depth = pid, len(ids_of(pid)) - 1
        self._inner: dict[int, int] = {}
        self._outer: dict[int, int] = {}

    @property
    def is_nested(self) -> bool:
        return self._depth > 0

    def learn(self, tids: list[int]) -> None:
        """Take these for all the threads and processes that it could name."""
        if self.is_nested:
            known = self._inner
            self._inner = {tid: known.get(tid) or self._read(tid) for tid in tids}
            self._outer = {inner: tid for tid, inner in self._inner.items() if inner}

    def add(self, tids: set[int]) -> None:
        if self.is_nested and not tids <= self._inner.keys():
            self.learn([*self._inner, *tids])

    def _read(self, tid: int) -> int:
        ids = ids_of(tid)
        return ids[self._depth] if len(ids) > self._depth else 0

    def relatives(self, parents: dict[int, int]) -> list[int]:
        """Of a tree's processes, parents first, those in its namespace or in one below that."""
        own, found = namespace(self._pid, "pid"), set[int]()
        for pid, parent in parents.items():
            if parent in found or namespace(pid, "pid") == own:
                found.add(pid)
        return sorted(found)

    def outer(self, inner: int) -> int:
        """An id that names no one who lives stays as it is."""
        return self._outer.get(inner, inner)

    def translate(self, process: "Process", tids: set[int], keys: set[int]) -> None:
        """Put our ids in these threads and objects, which have just been read."""
        for thread in (thread for thread in process.threads if thread.tid in tids):
            thread.mutex_owner = self.outer(thread.mutex_owner)
            if thread.syscall:
                thread.syscall.pid = self.outer(thread.syscall.pid)
        for values in (process.objects[key].values for key in keys):
            if "pid" in values:
                values["pid"] = self.outer(values["pid"])
