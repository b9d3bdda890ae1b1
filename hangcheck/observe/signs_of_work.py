"""Signs that a thread takes in data, for when its stack and its variables look the same as before.

A download sits in one `recv` at every look, and a server in one `epoll_wait`. Each function here
recognises one such case from the thread's system call, for `activity.py` to weigh.
"""

import sys

from hangcheck.libraries import known
from hangcheck.model.snapshot import Descriptor, Process, Thread
from hangcheck.observe.cpython.readings import Reading


def is_in_untimed_wait(thread: Thread) -> bool:
    """If such a thread has run, then data, a lock or a child's end has come to it."""
    return bool(thread.syscall and not thread.syscall.timed)


def is_woken_only_from_outside(thread: Thread) -> bool:
    """Return whether the thread waits, with no time limit, for data or for another process.

    A private lock does not count. Whoever wakes a thread through one must show progress themselves.
    """
    call = thread.syscall
    if call is None or call.timed:
        return False
    return bool(call.shared) or call.call not in ("futex", "sleep")


def has_woken_early(process: Process, thread: Thread, turns: int, seconds: float) -> bool:
    """Return whether a poll has ended more often than its time limit explains.

    The thread has had `turns` on a CPU within `seconds`. Any surplus is due to data or to clients.
    """
    call = thread.syscall
    if call is None or call.call != "poll" or not call.limit:
        return False
    ends = _awaited_for_reading(process, thread)
    if not call.write_fds and all(end and end.kind == "event" for end in ends):
        return False  # Only its peers wake it, as when gRPC's threads take turns to poll.
    timeouts = seconds / call.limit
    has_surplus = turns > 1.5 * timeouts + 2
    has_woken_long_before_limit = turns > 0 and timeouts < 0.2
    return has_surplus or has_woken_long_before_limit


def count_bytes_received(process: Process, thread: Thread) -> int:
    """Return the bytes that have ever come in on the TCP connections that the thread awaits."""
    return sum(end.received for end in _awaited_for_reading(process, thread) if end)


def count_queued_items(process: Process, thread: Thread) -> int:
    """Return how many items lie in the queues to which the thread's frames refer."""
    keys = {key for frame in thread.frames for key in frame.refs.values()} & process.objects.keys()
    return sum(process.objects[key].values.get("size", 0) for key in keys)


def listening_ports(process: Process, thread: Thread) -> list[int]:
    """Return the ports on which the thread awaits clients."""
    ends = _awaited_for_reading(process, thread)
    ports = (end.path.rpartition(":")[2] for end in ends if end and end.kind == "listener")
    return [int(port) for port in ports if port.isdigit()]


def works_out_of_sight(process: Process, thread: Thread, reading: Reading | None) -> bool:
    """Return whether the thread's timed wait is part of work whose state cannot be read.

    That is so for native code that paces itself, and for a timed read of another process's output.
    Any I/O at all is then taken for progress.
    """
    call = thread.syscall
    if call is None or not call.timed or call.call == "futex":
        return False
    if reading is None or not thread.frames:
        return not process.python and call.call == "sleep"
    if call.call == "sleep":
        called = thread.frames[0].calls
        return bool(called) and "time.sleep" not in called and "select.select" not in called
    ends = _awaited_for_reading(process, thread)
    return any(end and end.kind == "pipe" and end.writers != [process.pid] for end in ends)


def polls_in_native_code(thread: Thread) -> bool:
    """Return whether native code sleeps between two tries for a lock, as SQLite does."""
    if not thread.syscall or thread.syscall.call != "sleep" or not thread.frames:
        return False
    called = (name.rpartition(".") for name in thread.frames[0].calls)
    return any(known().has_trait("polls", owner, method) for owner, _, method in called)


def runs_unread_event_loop(process: Process, thread: Thread, reading: Reading | None) -> bool:
    """Return whether the thread runs a third party's event loop, whose callbacks are not read.

    Its timers may be mere ticks, or all the work that there is. What cannot be judged is no stall.
    """
    call = thread.syscall
    if not call or call.call != "poll" or not call.timed or not thread.frames:
        return False
    if reading and reading.works_only_in_tasks:
        return False
    callers = (frame for frame in thread.frames if frame.module not in ("selectors", "select"))
    module = next(callers, thread.frames[0]).module
    package = module.partition(".")[0]
    library = known().of_module(module)
    if not package or package in sys.stdlib_module_names or (library and library.threads):
        return False
    ends = _awaited_for_reading(process, thread)
    if all(end and end.kind == "pipe" and process.pid not in end.writers for end in ends):
        return False  # The thread only reads a child's output. A loop would be able to wake itself.
    return len(call.fds) > 1 or call.name.startswith("epoll")


def _awaited_for_reading(process: Process, thread: Thread) -> list[Descriptor | None]:
    """A descriptor that has not been described is None in the list."""
    return list(map(process.descriptors.get, thread.syscall.fds)) if thread.syscall else []
