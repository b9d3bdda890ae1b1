"""Catch threads at rest, since the kernel shows a thread's system call only while it is blocked.

A thread that wakes often, as one that wants the GIL does, is often seen between two waits. So a
thread that is found running is read again a few times. On a loaded machine such a thread spends
most of its time queued for a CPU, and needs many more tries.
"""

import time

from hangcheck.model.snapshot import Thread
from hangcheck.observe.cpython.memory import Memory
from hangcheck.observe.inspection import View
from hangcheck.observe.linux import kernel

_SHORT_TURN_NS = 300_000
"""A thread whose turns on a CPU are shorter than this does little but wake and wait again."""
_QUICK_TRIES = 2
_THOROUGH_TRIES = 8
_EXTRA_TRIES_PER_LOOK = 100
"""All processes share these, so that a large tree takes no longer."""
_PAUSE_SECONDS = 0.002
_MOST_THREADS_PER_TRY = 32


def threads_with_short_turns(view: View, last: View) -> set[int]:
    """Return the threads that have had only short turns on a CPU since the last look."""
    tids = set()
    for tid, totals in view.scheduler_totals.items():
        before = last.scheduler_totals.get(tid, totals)
        if totals.running_ns - before.running_ns < _SHORT_TURN_NS * (totals.turns - before.turns):
            tids.add(tid)
    return tids


class RestCatcher:
    """Reads running threads again, within the budget of one look."""

    def __init__(self) -> None:
        self._extra_tries = _EXTRA_TRIES_PER_LOOK

    def reread_running(
        self, pid: int, threads: list[Thread], memory: Memory, thorough: bool, brief_tids: set[int]
    ) -> None:
        """Replace each running thread in the list by a later reading.

        Only the threads in `brief_tids`, which are known for short turns, get the extra tries.
        """
        usual_tries = _THOROUGH_TRIES if thorough else _QUICK_TRIES
        for attempt in range(usual_tries + self._extra_tries):
            is_extra = attempt >= usual_tries
            running = [
                index
                for index, thread in enumerate(threads)
                if thread.state == "running" and (not is_extra or thread.tid in brief_tids)
            ]
            if not running:
                return
            if is_extra:
                self._extra_tries -= 1
            time.sleep(_PAUSE_SECONDS)
            for index in running[:_MOST_THREADS_PER_TRY]:
                threads[index] = kernel.read_thread(pid, threads[index].tid, memory)
