"""Keep each process's CPU time and memory for the last minutes, for a report's timeline."""

import time
from collections import deque
from collections.abc import Sequence

from hangcheck.observe.tree import Tree

Sample = tuple[float, int, int]
"""The time by the clock, the nanoseconds of CPU so far, and the bytes of memory."""

_PAUSE, _SECONDS_KEPT = 2.0, 600.0
_MOST_PROCESSES = 32


class LoadHistory:
    def __init__(self) -> None:
        self.samples: dict[int, deque[Sample]] = {}
        """By pid. A process that has ended stays for as long as there is room."""
        self._due = 0.0

    def note(self, tree: Tree, clocks: Sequence[tuple[int, int | None]]) -> None:
        if time.monotonic() < self._due:
            return
        self._due, now = time.monotonic() + _PAUSE, time.time()
        for pid, cpu in clocks[:_MOST_PROCESSES]:
            if cpu is not None:
                kept = self.samples.setdefault(pid, deque(maxlen=int(_SECONDS_KEPT / _PAUSE)))
                kept.append((now, cpu, tree.resident_bytes(pid)))
        ended = [pid for pid, kept in self.samples.items() if kept[-1][0] < now]
        for pid in ended:  # The earliest come first. One that was seen only once shows no load.
            kept = self.samples[pid]
            is_stale = len(kept) < 2 or kept[-1][0] < now - _SECONDS_KEPT
            if is_stale or len(self.samples) > _MOST_PROCESSES:
                del self.samples[pid]
