"""The cheapest readings of a process tree: CPU clocks, and the calls that threads are blocked in.

A healthy program is watched with little else, so this module must stay light to import.
"""

import contextlib
import os
import time

from hangcheck import agent
from hangcheck.monitor.load import LoadHistory
from hangcheck.monitor.schedule import ProcessClocks
from hangcheck.observe.tree import Tree

ThreadClocks = set[tuple[int, int, int]]
"""Each entry is a process id, a thread id and that thread's CPU clock."""

_RELIST_SECONDS, _SOCKET_SECONDS = 5.0, 3.0
_MOST_SEARCHED = 4
_MOST_EXCEPTION_FILES = 32


class Clocks:
    def __init__(self, tree: Tree, journal: str) -> None:
        self._tree, self._journal = tree, journal
        self._pids, self._listed_at = list[int](), time.monotonic()
        self.load = LoadHistory()
        self._aliases: dict[int, str] = {}
        self._blockers: dict[tuple[int, int, str], None] = {}
        """The last few waits that stood in the way of a proof, the latest last."""
        self._sample: ThreadClocks = set()
        self._recently_active: ThreadClocks = set()
        self._has_sockets, self._next_socket_search = False, time.monotonic() + _SOCKET_SECONDS

    @property
    def pids(self) -> list[int]:
        return self._pids or [self._tree.root]

    def relist(self) -> bool:
        """List the tree's processes again, and return whether they have changed."""
        before, self._listed_at, began = self.pids, time.monotonic(), time.time()
        self._pids = [member.pid for member in self._tree.members()]
        with contextlib.suppress(OSError):
            self._remove_dead_journals(began)
        return before != self._pids

    def _remove_dead_journals(self, listed_at: float) -> None:
        """Keep the journal files of short-lived children from filling the disk."""
        self._aliases = {
            pid: self._aliases.get(pid) or self._tree.journal_name(pid) for pid in self._pids
        }
        alive = set(self._aliases.values())
        our_namespace = self._tree.journal_name(os.getpid()).partition("-")[2]
        exceptions = []
        for entry in os.scandir(self._journal):
            owner, _, suffix = entry.name.partition(".")
            pid, _, namespace = owner.partition("-")
            if not pid.isdigit() or owner in alive:
                continue
            # The owner may have begun since the listing. In another namespace only age can tell.
            if namespace == our_namespace and self._tree.process_clock(int(pid)) is not None:
                continue
            if suffix in agent.EXCEPTION_SUFFIXES:  # They may tell why a child has ended.
                exceptions.append((entry.stat().st_mtime, entry.path))
            elif namespace == our_namespace or entry.stat().st_mtime < listed_at - 1:
                os.unlink(entry.path)
        for _, path in sorted(exceptions)[:-_MOST_EXCEPTION_FILES]:
            os.unlink(path)

    def read_process_clocks(self) -> ProcessClocks:
        if time.monotonic() - self._listed_at > _RELIST_SECONDS:
            self.relist()
        clocks = tuple((pid, self._tree.process_clock(pid)) for pid in self.pids)
        if not self._has_sockets and (now := time.monotonic()) >= self._next_socket_search:
            self._next_socket_search = now + _SOCKET_SECONDS
            self._has_sockets = any(map(self._tree.has_sockets, self.pids[:_MOST_SEARCHED]))
        self.load.note(self._tree, clocks)
        return ProcessClocks(clocks, self._tree.main_thread_clock(), self._has_sockets)

    def note_blocker(self, pid: int, tid: int) -> None:
        if (pattern := self._tree.wait_pattern(pid, tid)) not in ("", "running"):
            self._blockers = dict.fromkeys([*list(self._blockers)[-3:], (pid, tid, pattern)])

    def is_blocked_as_before(self) -> bool:
        pattern = self._tree.wait_pattern
        return any(pattern(pid, tid) == known for pid, tid, known in reversed(self._blockers))

    def sample_cpu_clocks(self) -> int:
        """Note which threads have run since the last sample, and return how many there are."""
        sample = self._tree.thread_clocks(self.pids)
        self._sample, self._recently_active = sample, sample - self._sample
        return len(sample)

    def find_resting_threads(self) -> ThreadClocks:
        """Return the threads that have not run since the sample. Only active ones are reread."""
        return self._sample - self.those_that_ran(self._recently_active)

    def those_that_ran(self, threads: ThreadClocks) -> ThreadClocks:
        clock = self._tree.thread_clock
        return {(pid, tid, was) for pid, tid, was in threads if clock(pid, tid) != was}
