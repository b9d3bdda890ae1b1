"""Fork a small process that works for the watchdog, in the program's process group."""

import contextlib
import os
import signal
from collections.abc import Callable, Collection

from hangcheck.files import open_descriptors


def _take_name(name: str) -> None:
    """`pkill hangcheck` must miss a helper, or the witness would take it for a group's signal."""
    with contextlib.suppress(OSError, IndexError):
        with open("/proc/self/comm", "w") as comm:
            comm.write(name)
        with open("/proc/self/stat", "rb") as stat:
            start, end = map(int, stat.read().rpartition(b") ")[2].split()[45:47])
        with open("/proc/self/mem", "r+b", buffering=0) as memory:
            memory.seek(start)
            memory.write(name.encode()[: end - start - 1].ljust(end - start, b"\0"))


def fork_helper(name: str, descriptors: Collection[int], work: Callable[[], None]) -> int:
    """Return the helper's pid. It has every signal blocked, and only these descriptors open."""
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    if (pid := os.fork()) == 0:
        try:
            signal.set_wakeup_fd(-1)
            for fd in set(open_descriptors()).difference(descriptors):
                with contextlib.suppress(OSError):
                    os.close(fd)
            os.chdir("/")
            _take_name(name)
            work()
        finally:
            os._exit(0)
    signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    return pid


def end_helper(pid: int) -> None:
    with contextlib.suppress(OSError):
        if os.waitpid(pid, os.WNOHANG)[0] == 0:  # It has not been reaped, so the pid is still its.
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)
