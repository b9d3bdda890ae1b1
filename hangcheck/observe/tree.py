"""A process tree that can be listed and signalled, and whose clocks can be read."""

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
    """A root process and its descendants."""

    root = 0
    ignored: set[int]
    """hangcheck's own helpers."""

    def __init__(self) -> None:
        self.ignored = set()
        self._reaped = 0

    def note_reaped(self, pid: int) -> None:
        """hangcheck has waited for a child of its own, other than the root."""
        self._reaped += pid not in self.ignored

    def ended_orphans(self, members: list[Member]) -> int:
        """How many members have so far outlived their parents, and then ended."""
        ours = (each for each in members if each.ppid == os.getpid() and each.pid != self.root)
        return self._reaped + sum(each.zombie for each in ours)

    @abstractmethod
    def adopt_orphans(self) -> dict[str, str]:
        """Before the root starts: keep in the tree what detaches from it.

        Return the variables, if any, that the root must be given for that.
        """

    @abstractmethod
    def members(self) -> list[Member]:
        """The tree as it is now: the root first, parents before their children."""

    @abstractmethod
    def cpu(self, pid: int) -> int | None:
        """Nanoseconds of CPU that a process has used; None once it is gone."""

    @abstractmethod
    def send(self, member: Member, number: int) -> None:
        """Signal a member, unless its pid now belongs to another process."""

    def alias(self, pid: int) -> str:
        """The name that the agent in a process gives its files."""
        return f"{pid}-0"

    def given(self) -> set[str]:
        """What the descriptors that came to the root from outside are open on."""
        return set()

    def thread_clocks(self, pids: list[int]) -> set[tuple[int, int, int]]:
        """Each thread of these processes as its pid, its id and its CPU clock."""
        return set()

    def thread_clock(self, pid: int, tid: int) -> int | None:
        return None

    def resident(self, pid: int) -> int:
        """The bytes of memory that a process has in RAM; 0 where that is not known."""
        return 0

    def has_sockets(self, pid: int) -> bool:
        """Whether a process has a socket among its first descriptors, as any server does."""
        return True

    def main_cpu(self) -> int | None:
        """Nanoseconds of CPU used by the root's main thread, where the platform tells."""
        return None

    def wait_site(self, pid: int, tid: int) -> str:
        """Where a blocked thread is blocked (see `Syscall.site`); empty if it runs."""
        return ""

    def wait_pattern(self, pid: int, tid: int) -> str:
        """The same for each wait of one kind that a thread makes from one place."""
        return ""

    def has_dropped(self, pid: int, number: int) -> bool:
        """Whether it is seen, just now, to have no handler for this signal."""
        return False

    def can_read(self, child: int) -> bool:
        """Whether the memory and the waits of this child of ours can be read from outside."""
        return False

    def yama_scope(self) -> int:
        """0: anyone of this user may read a process; 1: only its ancestors; more: only root."""
        return 0

    def ptracer(self) -> int:
        """The pid that the program must name for py-spy and pystack to read it, or 0."""
        return os.getpid() if self.yama_scope() == 1 else 0

    def _descend(self, tops: list[Member], everyone: list[Member]) -> list[Member]:
        children: dict[int, list[Member]] = {}
        for member in sorted(everyone, key=lambda member: (member.start, member.pid)):
            children.setdefault(member.ppid, []).append(member)
        found = sorted(tops, key=lambda member: (member.pid != self.root, member.start))
        seen = {member.pid for member in found} | self.ignored
        for member in found:  # grows as it goes
            new = [child for child in children.get(member.pid, ()) if child.pid not in seen]
            seen.update(child.pid for child in new)
            found += new
        return found
