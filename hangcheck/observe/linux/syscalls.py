"""Decode /proc/PID/task/TID/syscall: in which call a thread is blocked, on what, for how long.

The line has the call's number, its six arguments, the stack pointer and the program counter:

    202 0x55d0c8a0 0x189 0x0 0x0 0x0 0xffffffff 0x7ffc1b2d4e10 0x7f3a1c0893c6

A call that is not listed here becomes "other", on which no proof can rest.
"""

import contextlib
import os
import struct
import time

from hangcheck.model.snapshot import Call, Syscall
from hangcheck.observe.cpython.memory import Unreadable
from hangcheck.observe.linux import proc
from hangcheck.observe.linux.polls import POLL_CALLS, ReadMemory, c_int, decode_poll

# From arch/x86/entry/syscalls/syscall_64.tbl and include/uapi/asm-generic/unistd.h.
NAMES = {
    "x86_64": {
        0: "read", 1: "write", 2: "open", 7: "poll", 19: "readv", 20: "writev", 23: "select",
        34: "pause", 35: "nanosleep", 42: "connect", 43: "accept", 44: "sendto", 45: "recvfrom",
        46: "sendmsg", 47: "recvmsg", 58: "vfork", 61: "wait4", 72: "fcntl", 73: "flock",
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
_CALLS_ON_ONE_DESCRIPTOR: dict[str, Call] = {
    "read": "read", "readv": "read", "recvfrom": "read", "recvmsg": "read", "accept": "accept",
    "accept4": "accept", "connect": "connect", "flock": "file-lock",
}  # fmt: skip
_WRITE_CALLS = ("write", "writev", "sendto", "sendmsg")

_FUTEX_COMMAND_MASK = 0x7F
_FUTEX_WAIT_COMMANDS = (0, 6, 9, 11, 13)  # WAIT, LOCK_PI, WAIT_BITSET, WAIT_REQUEUE_PI, LOCK_PI2
_FUTEX_WAIT_BITSET = 9
_FUTEX_CLOCK_REALTIME = 256
_BLOCKING_LOCK_COMMANDS = (7, 38)  # F_SETLKW, F_OFD_SETLKW
_TIMER_ABSTIME = 1
_P_PID = 1
_MOST_PATH_BYTES = 512


def decode(line: bytes, machine: str, pid: int, tid: int, read: ReadMemory) -> Syscall | None:
    """Return the thread's call, or None if the thread runs or the kernel does not say."""
    words = line.split()
    if len(words) < 3:
        return None
    # A thread that is blocked outside any call, as on a page fault, has only three words. A 32-bit
    # program, which is known by its low stack pointer, numbers its calls differently.
    if len(words) != 9 or int(words[7], 16) < 1 << 32:
        return Syscall("other", "the kernel")
    number = int(words[0])
    name = NAMES.get(machine, {}).get(number, f"system call {number}")
    if name == "restart_syscall":
        name = _name_of_restarted_call(pid, tid)
    try:
        call = _decode_arguments(name, [int(word, 16) for word in words[1:7]], pid, read)
    except Unreadable:
        call = Syscall("other", name)
    call.site = b" ".join(words[7:]).decode()
    return call


def _name_of_restarted_call(pid: int, tid: int) -> str:
    """After a stop, a timed wait goes on as `restart_syscall`, with the old call's arguments.

    The kernel function in which the thread sleeps tells which call that was.
    """
    function = proc.read(f"/proc/{pid}/task/{tid}/wchan")
    names = (name for name in ("futex", "poll", "nanosleep") if name.encode() in function)
    return next(names, "restart_syscall")


def _decode_arguments(name: str, arguments: list[int], pid: int, read: ReadMemory) -> Syscall:
    if name == "futex":
        return _decode_futex(arguments, read)
    if name in POLL_CALLS:
        return decode_poll(name, arguments, pid, read)
    if name in ("nanosleep", "clock_nanosleep"):
        return _decode_sleep(name, arguments, read)
    if name in _CALLS_ON_ONE_DESCRIPTOR:
        return Syscall(_CALLS_ON_ONE_DESCRIPTOR[name], name, fds=[c_int(arguments[0])])
    if name == "fcntl" and c_int(arguments[1]) in _BLOCKING_LOCK_COMMANDS:
        return Syscall("file-lock", name, fds=[c_int(arguments[0])])
    if name in _WRITE_CALLS:
        return Syscall("write", name, write_fds=[c_int(arguments[0])])
    if name == "wait4":  # Zero and negative numbers mean a process group, or any child.
        return Syscall("child", name, pid=max(c_int(arguments[0]), 0))
    if name == "waitid":
        names_one_child = c_int(arguments[0]) == _P_PID
        return Syscall("child", name, pid=c_int(arguments[1]) if names_one_child else 0)
    if name == "pause":
        return Syscall("signal", name)
    if name == "rt_sigtimedwait":
        return Syscall("signal", name, timed=bool(arguments[2]))
    if name == "rt_sigsuspend":
        return Syscall("suspend", name)
    if name in ("open", "openat"):
        return Syscall("open", name, path=_read_path(arguments[0 if name == "open" else 1], read))
    return Syscall("other", name)


def _decode_futex(arguments: list[int], read: ReadMemory) -> Syscall:
    address, operation, _, timeout = arguments[:4]
    command = operation & _FUTEX_COMMAND_MASK
    if command not in _FUTEX_WAIT_COMMANDS:
        return Syscall("other", "futex")
    call = Syscall("futex", "futex", timed=bool(timeout), address=address)
    # The timeout of a plain FUTEX_WAIT is a duration, which does not tell how much is left.
    if timeout and command == _FUTEX_WAIT_BITSET:
        now = time.time() if operation & _FUTEX_CLOCK_REALTIME else time.monotonic()
        call.left = _seconds_to_deadline(timeout, now, read)
    return call


def _decode_sleep(name: str, arguments: list[int], read: ReadMemory) -> Syscall:
    call = Syscall("sleep", name, timed=True)
    if name == "clock_nanosleep" and arguments[:2] == [time.CLOCK_MONOTONIC, _TIMER_ABSTIME]:
        call.left = _seconds_to_deadline(arguments[2], time.monotonic(), read)
    return call


def _seconds_to_deadline(timespec_address: int, now: float, read: ReadMemory) -> float:
    with contextlib.suppress(Unreadable):
        seconds, nanoseconds = map(int, struct.unpack("qq", read(timespec_address, 16)))
        return max(0, round(seconds + nanoseconds / 1e9 - now, 3))
    return 0


def _read_path(address: int, read: ReadMemory) -> str:
    """The read stops at the end of the page, since the next one may not be mapped."""
    data = read(address, min(_MOST_PATH_BYTES, 4096 - address % 4096))
    return os.fsdecode(data.partition(b"\0")[0])
