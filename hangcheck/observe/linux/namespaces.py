"""Translate the ids and the paths of a process in a container into ours.

A process in a pid namespace has two ids. /proc gives us the *outer* one, while the process's own
memory and system calls hold the *inner* one. A snapshot has only outer ids.
"""

import contextlib
import os
import re
from typing import TYPE_CHECKING

from hangcheck.observe.linux import proc

if TYPE_CHECKING:  # Dataclasses are slow to import, and a busy program is watched without them.
    from hangcheck.model.snapshot import Process
    from hangcheck.observe.root import Root

_NSPID_LINE = re.compile(rb"^NSpid:(.*)", re.MULTILINE)


def namespace_id(pid: int | str, kind: str) -> int:
    """Return the inode of the process's "pid", "mnt" or "net" namespace, or 0 if it is hidden."""
    with contextlib.suppress(OSError):
        return os.stat(f"/proc/{pid}/ns/{kind}").st_ino
    return 0


def is_in_our_network(pid: int) -> bool:
    """A process whose network namespace is hidden from us is taken to be in ours."""
    return namespace_id(pid, "net") in (0, namespace_id("self", "net"))


def _ids_in_each_namespace(tid: int) -> list[int]:
    """Return a thread's id in each pid namespace, from ours inward to its own."""
    line = _NSPID_LINE.search(proc.read(f"/proc/{tid}/status"))
    return list(map(int, line[1].split())) if line else [tid]


def journal_name(pid: int) -> str:
    """Return what the agent in a process calls its files: its inner pid, and its namespace."""
    *outer_ids, inner_id = _ids_in_each_namespace(pid)
    return f"{inner_id}-{namespace_id(pid if outer_ids else 'self', 'pid')}"


def root_of(pid: int) -> "Root | None":
    """Return the process's root folder, or None if it sees the same files as we do."""
    from hangcheck.observe.root import Root

    path = f"/proc/{pid}/root"
    mounts = namespace_id(pid, "mnt")
    chroot = proc.read_link(path)
    has_our_files = mounts == namespace_id("self", "mnt") and chroot in ("/", "")
    if not mounts or has_our_files:
        return None
    cwd = proc.read_link(f"/proc/{pid}/cwd").removeprefix(chroot.rstrip("/")) or "/"
    return Root(path, cwd, f"{mounts}{chroot}")


class IdTranslator:
    """The inner ids by which one process knows its threads and the other processes of the tree."""

    def __init__(self, pid: int) -> None:
        self._pid = pid
        self._depth = len(_ids_in_each_namespace(pid)) - 1
        self._inner_by_outer: dict[int, int] = {}
        self._outer_by_inner: dict[int, int] = {}

    @property
    def is_nested(self) -> bool:
        """True if the process is in a pid namespace below ours. Otherwise no id differs."""
        return self._depth > 0

    def set_known_ids(self, outer_ids: list[int]) -> None:
        """Take these for all the threads and processes that the process could name."""
        if self.is_nested:
            cached = self._inner_by_outer
            self._inner_by_outer = {
                tid: cached.get(tid) or self._read_inner(tid) for tid in outer_ids
            }
            pairs = self._inner_by_outer.items()
            self._outer_by_inner = {inner: outer for outer, inner in pairs if inner}

    def add_known_ids(self, outer_ids: set[int]) -> None:
        if self.is_nested and not outer_ids <= self._inner_by_outer.keys():
            self.set_known_ids([*self._inner_by_outer, *outer_ids])

    def _read_inner(self, outer_id: int) -> int:
        ids = _ids_in_each_namespace(outer_id)
        return ids[self._depth] if len(ids) > self._depth else 0

    def visible_processes(self, parents: dict[int, int]) -> list[int]:
        """Return the processes that are in the process's namespace, or in one below that.

        `parents` gives the parent of each process of the tree, and lists parents first.
        """
        namespace = namespace_id(self._pid, "pid")
        visible: set[int] = set()
        for pid, parent in parents.items():
            if parent in visible or namespace_id(pid, "pid") == namespace:
                visible.add(pid)
        return sorted(visible)

    def to_outer(self, inner_id: int) -> int:
        """Return our id for an inner one. The id of a thread that has ended stays as it is."""
        return self._outer_by_inner.get(inner_id, inner_id)

    def translate(self, process: "Process", tids: set[int], object_keys: set[int]) -> None:
        """Put outer ids into these threads and objects. Each must be translated only once."""
        for thread in process.threads:
            if thread.tid in tids:
                thread.mutex_owner = self.to_outer(thread.mutex_owner)
                if thread.syscall:
                    thread.syscall.pid = self.to_outer(thread.syscall.pid)
        for key in object_keys:
            values = process.objects[key].values
            if "pid" in values:
                values["pid"] = self.to_outer(values["pid"])
