"""Unwind the native stacks of a process's blocked threads, with no stop and no signal.

The kernel shows a blocked thread's stack pointer and program counter, which is enough to start
from. The thread may wake while its stack is read, so each stack is checked afterwards.
"""

import contextlib
import os

from hangcheck.model.snapshot import Thread
from hangcheck.observe.cpython.memory import LiveMemory, Memory, Unreadable
from hangcheck.observe.linux import proc
from hangcheck.observe.linux.maps import Maps
from hangcheck.observe.native.stacks import NativeFunction, Unwinder

_TRIES = 4


def read_native_stacks(pid: int, threads: list[Thread]) -> dict[int, list[str]]:
    """Return the stack of each blocked thread by its id, or nothing if any cannot be unwound.

    A part of them would mislead, since a wait that no stack shows is taken not to be there.
    """
    if os.uname().machine != "x86_64":
        return {}
    maps = Maps(pid)
    starts = maps.file_starts()
    files = {path: starts[name] for name, path in maps.openable_paths(starts).items()}
    with contextlib.suppress(OSError), contextlib.closing(LiveMemory(pid)) as memory:
        unwinder = Unwinder(files, memory.read)
        stacks = {}
        for thread in threads:
            if thread.syscall and thread.syscall.site:
                stack = _unwind_thread(pid, thread.tid, thread.syscall.site, unwinder, memory)
                if stack is None:
                    return {}
                stacks[thread.tid] = stack
        return unwinder.name_functions(stacks)
    return {}


def _unwind_thread(
    pid: int, tid: int, site: str, unwinder: Unwinder, memory: Memory
) -> list[NativeFunction] | None:
    """Return the stack, None if it cannot be unwound, or [] if the thread does not stay put."""

    def read_clock_and_site() -> tuple[bytes, str]:
        return proc.read(f"/proc/{pid}/task/{tid}/schedstat"), proc.read_wait_site(pid, tid)

    for _ in range(_TRIES):
        before = read_clock_and_site()
        memory.forget()
        try:
            stack = unwinder.unwind(*(int(word, 16) for word in site.split()))
        except Unreadable:
            stack = None
        # The clock is read before the site, so only a second reading covers the time in between.
        if before[1] == site and read_clock_and_site() == before == read_clock_and_site():
            return stack
    return []
