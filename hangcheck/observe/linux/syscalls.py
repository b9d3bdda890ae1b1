"""Decode /proc/PID/task/TID/syscall: in which call a thread is blocked, on what, for how long."""

import contextlib
import os
import re
import struct
import time
from collections.abc import Callable

from hangcheck.model.snapshot import Call, Syscall
from hangcheck.observe.cpython.memory import Unreadable
from hangcheck.observe.linux import proc

# From arch/x86/entry/syscalls/syscall_64.tbl and include/uapi/asm-generic/unistd.h.
NUMBERS = {
    "x86_64": {
        0: "read", 1: "write", 2: "open", 7: "poll", 19: "readv", 20: "writev", 23: "select",
        34: "pause", 35: "nanosleep", 42: "connect", 43: "accept", 44: "sendto", 45: "recvfrom",
        46: "sendmsg", 47: "recvmsg", 61: "wait4", 72: "fcntl", 73: "flock",
        128: "rt_sigtimedwait", 130: "rt_sigsuspend", 202: "futex", 219: "restart_syscall",
        230: "clock_nanosleep", 232: "epoll_wait", 234: "tgkill", 247: "waitid", 257: "openat",
        270: "pselect6", 271: "ppoll", 281: "epoll_pwait", 288: "accept4", 441: "epoll_pwait2",
    },
    "aarch64": {
        22: "epoll_pwait", 25: "fcntl", 32: "flock", 56: "openat", 63: "read", 64: "write",
        65: "readv", 66: "writev", 72: "pselect6", 73: "ppoll", 95: "waitid", 98: "futex",
        101: "nanosleep", 115: "clock_nanosleep", 128: "restart_syscall", 131: "tgkill",
        133: "rt_sigsuspend", 137: "rt_sigtimedwait", 202: "accept", 203: "connect",
        206: "sendto", 207: "recvfrom", 211: "sendmsg", 212: "recvmsg", 242: "accept4",
        260: "wait4", 441: "epoll_pwait2",
    },
}  # fmt: skip
_ON_DESCRIPTOR: dict[str, Call] = {
    "read": "read", "readv": "read", "recvfrom": "read", "recvmsg": "read", "accept": "accept",
    "accept4": "accept", "connect": "connect", "flock": "file-lock",
}  # fmt: skip
_FUTEX_WAITS = (0, 6, 9, 11, 13)  # WAIT, LOCK_PI, WAIT_BITSET, WAIT_REQUEUE_PI, LOCK_PI2
_FUTEX_BY_DEADLINE, _FUTEX_REALTIME = 9, 256
_BLOCKING_LOCKS = (7, 38)  # F_SETLKW, F_OFD_SETLKW
# poll and epoll share these bits, which fs/select.c groups as POLLIN_SET and POLLOUT_SET.
_IN = 0x1 | 0x2 | 0x40 | 0x80  # POLLIN, POLLPRI, POLLRDNORM, POLLRDBAND
_OUT = 0x4 | 0x100 | 0x200  # POLLOUT, POLLWRNORM, POLLWRBAND
_EDGE = 1 << 31  # EPOLLET
_MOST_FDS = 65536
_NO_DESCRIPTOR = -1
"""This stands for an awaited file that cannot be looked up, which rules out a proof."""
_MEMBER = re.compile(rb"^tfd:\s*(\d+) events:\s*(\w+)(?:.* ino:(\w+))?", re.MULTILINE)

Read = Callable[[int, int], bytes]


def _int(value: int) -> int:
    return (value & 0xFFFFFFFF) - (value & 0x80000000) * 2


def _watch(call: Syscall, fd: int, events: int) -> None:
    if events & _OUT:
        call.write_fds.append(fd)
    if events & _IN or not events & _OUT:
        call.fds.append(fd)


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


def _epoll_members(pid: int, fd: int, call: Syscall, depth: int = 0) -> None:
    for number, events, inode in _MEMBER.findall(proc.read(f"/proc/{pid}/fdinfo/{fd}")):
        path = f"/proc/{pid}/fd/{int(number)}"
        link = proc.link(path)
        if inode and _is_another_file(path, link, int(inode, 16)):
            call.fds.append(_NO_DESCRIPTOR)
        elif depth < 4 and link == "anon_inode:[eventpoll]":
            _epoll_members(pid, int(number), call, depth + 1)
        else:
            # An edge-triggered watcher asks for room to write always, and not when it lacks it.
            mask = int(events, 16)
            _watch(call, int(number), mask & ~_OUT if mask & _EDGE and mask & _IN else mask)


def _limit(name: str, args: list[int], read: Read) -> float:
    value = args[3 if name.startswith("epoll") else 2 if name.endswith("poll") else 4]
    if name in ("poll", "epoll_wait", "epoll_pwait"):
        return _int(value) / 1000
    seconds, fraction = struct.unpack("qq", read(value, 16))
    return float(seconds + fraction / (1e6 if name == "select" else 1e9))


def _poll(name: str, args: list[int], pid: int, read: Read) -> Syscall:
    call = Syscall("poll", name)
    if name.startswith("epoll"):
        call.timed = bool(args[3]) if name == "epoll_pwait2" else _int(args[3]) >= 0
        _epoll_members(pid, _int(args[0]), call)
    elif name.endswith("poll"):
        call.timed = bool(args[2]) if name == "ppoll" else _int(args[2]) >= 0
        count = args[1] & 0xFFFFFFFF
        for fd, events, _ in struct.iter_unpack("ihh", read(args[0], count * 8) if count else b""):
            if fd >= 0:
                _watch(call, fd, events)
    else:
        call.timed, count = bool(args[4]), min(_int(args[0]), _MOST_FDS)
        for address, events in zip(args[1:4], (1, _OUT, 2), strict=True):
            bits = int.from_bytes(read(address, (count + 7) // 8), "little") if address else 0
            for fd in (fd for fd in range(count) if bits >> fd & 1):
                _watch(call, fd, events)
    if call.timed:
        call.limit = _limit(name, args, read)
    if not call.fds and not call.write_fds:
        call.call = "sleep" if call.timed else "suspend" if name == "pselect6" else "signal"
    return call


def _left(address: int, is_realtime: bool, read: Read) -> float:
    with contextlib.suppress(Unreadable):
        now = time.time() if is_realtime else time.monotonic()
        seconds, nanoseconds = map(int, struct.unpack("qq", read(address, 16)))
        return max(0, round(seconds + nanoseconds / 1e9 - now, 3))
    return 0


def _decode(name: str, args: list[int], pid: int, read: Read) -> Syscall:
    if name == "futex" and args[1] & 0x7F in _FUTEX_WAITS:
        has_deadline = args[3] and args[1] & 0x7F == _FUTEX_BY_DEADLINE
        left = _left(args[3], bool(args[1] & _FUTEX_REALTIME), read) if has_deadline else 0
        return Syscall("futex", name, timed=bool(args[3]), left=left, address=args[0])
    if name.endswith("nanosleep"):
        has_deadline = name == "clock_nanosleep" and args[:2] == [time.CLOCK_MONOTONIC, 1]
        left = _left(args[2], False, read) if has_deadline else 0  # 1 is TIMER_ABSTIME.
        return Syscall("sleep", name, timed=True, left=left)
    if name in _ON_DESCRIPTOR:
        return Syscall(_ON_DESCRIPTOR[name], name, fds=[_int(args[0])])
    if name == "fcntl" and _int(args[1]) in _BLOCKING_LOCKS:
        return Syscall("file-lock", name, fds=[_int(args[0])])
    if name in ("write", "writev", "sendto", "sendmsg"):
        return Syscall("write", name, write_fds=[_int(args[0])])
    if "poll" in name or "select" in name:
        return _poll(name, args, pid, read)
    if name == "wait4":
        return Syscall("child", name, pid=max(_int(args[0]), 0))
    if name == "waitid":
        return Syscall("child", name, pid=_int(args[1]) if _int(args[0]) == 1 else 0)
    if name in ("pause", "rt_sigtimedwait"):
        return Syscall("signal", name, timed=name != "pause" and bool(args[2]))
    if name == "rt_sigsuspend":
        return Syscall("suspend", name)
    if name in ("open", "openat"):
        address = args[0 if name == "open" else 1]
        path = read(address, min(512, 4096 - address % 4096)).partition(b"\0")[0]
        return Syscall("open", name, path=os.fsdecode(path))
    return Syscall("other", name)


def decode(line: bytes, machine: str, pid: int, tid: int, read: Read) -> Syscall | None:
    """None if the thread runs, or the kernel does not say."""
    words = line.split()
    if len(words) < 3:
        return None
    if len(words) != 9 or int(words[7], 16) < 1 << 32:  # not in a call, or a 32-bit program
        return Syscall("other", "the kernel")
    name = NUMBERS.get(machine, {}).get(int(words[0]), f"system call {int(words[0])}")
    if name == "restart_syscall":  # After a stop. The arguments are still those of the old call.
        where = proc.read(f"/proc/{pid}/task/{tid}/wchan")
        known = (n for n in ("futex", "poll", "nanosleep") if n.encode() in where)
        name = next(known, name)
    try:
        call = _decode(name, [int(word, 16) for word in words[1:7]], pid, read)
    except Unreadable:
        call = Syscall("other", name)
    call.site = b" ".join(words[7:]).decode()
    return call
