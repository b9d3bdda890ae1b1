"""A process tree that can be listed and signalled, and whose clocks can be read.

The watchdog polls these cheap questions all the time. They are kept apart from `inspection.py`,
which is costly to import and is not needed while a program keeps computing.
"""

import os
from abc import ABC, abstractmethod
from typing import NamedTuple


class Member(NamedTuple):
    """One process. Its start time tells it from a later one with the same pid."""

    pid: int
    ppid: int
    start: float
    zombie: bool = False


class Tree(ABC):
    """A root process and its descendants. The defaults are for a platform that cannot tell."""

    root = 0
    helper_pids: set[int]
    """The pids of hangcheck's own helpers, which are no part of the tree."""

    def __init__(self) -> None:
        self.helper_pids = set()
        self._reaped_orphans = 0

    @abstractmethod
    def adopt_orphans(self) -> dict[str, str]:
        """Keep in the tree any process that detaches. Call this before the root starts.

        Return the environment variables, if any, that the root must be given for that.
        """

    @abstractmethod
    def members(self) -> list[Member]:
        """Return the tree as it is now: the root first, and parents before their children."""

    @abstractmethod
    def process_clock(self, pid: int) -> int | None:
        """Return the nanoseconds of CPU that a process has used, or None once it is gone."""

    @abstractmethod
    def send_signal(self, member: Member, number: int) -> None:
        """Signal a member, unless its pid now belongs to another process."""

    def note_reaped(self, pid: int) -> None:
        """Record that hangcheck has waited for a child of its own, other than the root."""
        if pid not in self.helper_pids:
            self._reaped_orphans += 1

    def count_ended_orphans(self, members: list[Member]) -> int:
        """Return how many members have so far outlived their parents, and then ended."""
        orphans = (each for each in members if each.ppid == os.getpid() and each.pid != self.root)
        return self._reaped_orphans + len([orphan for orphan in orphans if orphan.zombie])

    def journal_name(self, pid: int) -> str:
        """Return the name that the agent in a process gives its files, as `PID-NAMESPACE`."""
        return f"{pid}-0"

    def inherited_files(self) -> set[str]:
        """Return what the descriptors are open on that came to the root from outside."""
        return set()

    def thread_clocks(self, pids: list[int]) -> set[tuple[int, int, int]]:
        """Return each thread of these processes as its pid, its id and its CPU clock."""
        return set()

    def thread_clock(self, pid: int, tid: int) -> int | None:
        """Return the nanoseconds of CPU that a thread has used, or None if that is not known."""
        return None

    def main_thread_clock(self) -> int | None:
        """Return the `thread_clock` of the root's main thread."""
        return None

    def resident_bytes(self, pid: int) -> int:
        """Return the bytes of memory that a process has in RAM, or 0 if that is not known."""
        return 0

    def has_sockets(self, pid: int) -> bool:
        """Return whether a process has a socket among its first descriptors, as any server does."""
        return True

    def wait_site(self, pid: int, tid: int) -> str:
        """Return where a thread is blocked, as in `Syscall.site`, or "" if it runs."""
        return ""

    def wait_pattern(self, pid: int, tid: int) -> str:
        """Return a text that is equal for all waits of one kind that a thread makes at one site."""
        return ""

    def lacks_handler(self, pid: int, number: int) -> bool:
        """Return True if the process is seen, just now, to have no handler for this signal."""
        return False

    def can_read(self, child: int) -> bool:
        """Return whether the memory and the waits of this child of ours can be read."""
        return False

    def yama_scope(self) -> int:
        """Return who may read a process: 0 for its user, 1 for its ancestors, or else only root."""
        return 0

    def ptracer_pid(self) -> int:
        """Return the pid that the program must name for py-spy and pystack to read it, or 0."""
        return os.getpid() if self.yama_scope() == 1 else 0

    def _with_descendants(self, tops: list[Member], everyone: list[Member]) -> list[Member]:
        """Return `tops` and all that descend from them, in the order that `members` promises."""
        children: dict[int, list[Member]] = {}
        for member in sorted(everyone, key=lambda member: (member.start, member.pid)):
            children.setdefault(member.ppid, []).append(member)
        members = sorted(tops, key=lambda member: (member.pid != self.root, member.start))
        seen = {member.pid for member in members} | self.helper_pids
        for member in members:  # The list grows as it is walked.
            new = [child for child in children.get(member.pid, ()) if child.pid not in seen]
            seen.update(child.pid for child in new)
            members += new
        return members
