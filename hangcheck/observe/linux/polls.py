"""Decode a blocked select, poll or epoll_wait: which descriptors it awaits, and for how long.

The descriptors of select and poll are in the process's memory. Those of epoll are in the kernel,
which lists them in fdinfo. A descriptor that is missed here is a waker that a proof overlooks.
"""

import os
import re
import struct
from collections.abc import Callable

from hangcheck.model.snapshot import Syscall
from hangcheck.observe.linux import proc

ReadMemory = Callable[[int, int], bytes]
"""A function that takes an address and a size, and returns those bytes or raises Unreadable."""

_TIMEOUT_ARGUMENT = {
    "select": 4, "pselect6": 4, "poll": 2, "ppoll": 2,
    "epoll_wait": 3, "epoll_pwait": 3, "epoll_pwait2": 3,
}  # fmt: skip
POLL_CALLS = frozenset(_TIMEOUT_ARGUMENT)
_TIMED_IN_MILLISECONDS = ("poll", "epoll_wait", "epoll_pwait")
"""These take a number, which is negative for no limit. The rest take a pointer, or NULL."""

# poll and epoll share these bits, which fs/select.c groups as POLLIN_SET and POLLOUT_SET.
_READABLE = 0x1 | 0x2 | 0x40 | 0x80  # POLLIN, POLLPRI, POLLRDNORM, POLLRDBAND
_WRITABLE = 0x4 | 0x100 | 0x200  # POLLOUT, POLLWRNORM, POLLWRBAND
_EDGE_TRIGGERED = 1 << 31

_POLLFD = struct.Struct("ihh")
_EPOLL_MEMBER_LINE = re.compile(rb"^tfd:\s*(\d+) events:\s*(\w+)(?:.* ino:(\w+))?", re.MULTILINE)
_MOST_EPOLL_NESTING = 4
_MOST_SELECTED_FDS = 65536
_NO_DESCRIPTOR = -1
"""This stands for an awaited file that cannot be looked up, which rules out a proof."""


def c_int(register: int) -> int:
    """Return the signed 32-bit argument in a 64-bit register."""
    return (register & 0xFFFFFFFF) - (register & 0x80000000) * 2


def decode_poll(name: str, arguments: list[int], pid: int, read: ReadMemory) -> Syscall:
    call = Syscall("poll", name)
    if name.startswith("epoll"):
        _add_epoll_members(call, pid, c_int(arguments[0]))
    elif name.endswith("poll"):
        _add_polled(call, arguments, read)
    else:
        _add_selected(call, arguments, read)
    limit = _read_time_limit(name, arguments[_TIMEOUT_ARGUMENT[name]], read)
    if limit is not None:
        call.timed = True
        call.limit = limit
    if not call.fds and not call.write_fds:
        # With no descriptor, the call is a way to sleep, or to wait for a signal.
        if call.timed:
            call.call = "sleep"
        else:
            call.call = "suspend" if name == "pselect6" else "signal"
    return call


def _read_time_limit(name: str, timeout: int, read: ReadMemory) -> float | None:
    """Return the call's limit in seconds, or None if it has none."""
    if name in _TIMED_IN_MILLISECONDS:
        return c_int(timeout) / 1000 if c_int(timeout) >= 0 else None
    if not timeout:
        return None
    seconds, fraction = struct.unpack("qq", read(timeout, 16))
    return float(seconds + fraction / (1e6 if name == "select" else 1e9))


def _add_descriptor(call: Syscall, fd: int, events: int) -> None:
    """A descriptor with neither kind of event still awaits a hang-up, which counts as a read."""
    if events & _WRITABLE:
        call.write_fds.append(fd)
    if events & _READABLE or not events & _WRITABLE:
        call.fds.append(fd)


def _add_polled(call: Syscall, arguments: list[int], read: ReadMemory) -> None:
    if count := arguments[1] & 0xFFFFFFFF:
        for fd, events, _ in _POLLFD.iter_unpack(read(arguments[0], count * _POLLFD.size)):
            if fd >= 0:
                _add_descriptor(call, fd, events)


def _add_selected(call: Syscall, arguments: list[int], read: ReadMemory) -> None:
    """select takes three sets of bits: to read, to write, and for exceptional conditions."""
    count = min(c_int(arguments[0]), _MOST_SELECTED_FDS)
    for address, events in zip(arguments[1:4], (_READABLE, _WRITABLE, _READABLE), strict=True):
        if address:
            bits = int.from_bytes(read(address, (count + 7) // 8), "little")
            for fd in range(count):
                if bits >> fd & 1:
                    _add_descriptor(call, fd, events)


def _add_epoll_members(call: Syscall, pid: int, epoll_fd: int, depth: int = 0) -> None:
    fdinfo = proc.read(f"/proc/{pid}/fdinfo/{epoll_fd}")
    for number, mask, inode in _EPOLL_MEMBER_LINE.findall(fdinfo):
        fd = int(number)
        path = f"/proc/{pid}/fd/{fd}"
        link = proc.read_link(path)
        if inode and _is_another_file(path, link, int(inode, 16)):
            call.fds.append(_NO_DESCRIPTOR)
        elif link == "anon_inode:[eventpoll]" and depth < _MOST_EPOLL_NESTING:
            _add_epoll_members(call, pid, fd, depth + 1)
        else:
            events = int(mask, 16)
            # An edge-triggered reader asks for room to write always, and not when it lacks it.
            if events & _EDGE_TRIGGERED and events & _READABLE:
                events &= ~_WRITABLE
            _add_descriptor(call, fd, events)


def _is_another_file(path: str, link: str, inode: int) -> bool:
    """Return whether a descriptor is no longer open on the file that epoll was given.

    epoll keeps a file for as long as any copy of it is open, and lists it under the number that it
    had then (ep_show_fdinfo in fs/eventpoll.c). A file on disk is not checked: `stat` could block,
    and a wait on one is never proven.
    """
    if link.startswith(("pipe:", "socket:")):
        return not link.endswith(f"[{inode}]")
    try:
        return link.startswith("anon_inode:") and os.stat(path).st_ino != inode
    except OSError:
        return True
