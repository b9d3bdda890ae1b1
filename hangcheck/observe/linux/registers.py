"""Print a digest of a running thread's registers and stack, many times: `registers.py TID`.

A thread that spins in native code gives the same few digests, and one that computes does not.

Each sample stops the thread for some microseconds. This runs as a process of its own, so that the
stops are reported to no one else, and so that the kernel lets the thread go if anything fails.
"""

import ctypes
import os
import signal
import sys
import time
import zlib

_PTRACE_CONT = 7
_PTRACE_GETREGSET = 0x4204
_PTRACE_SEIZE = 0x4206
_PTRACE_INTERRUPT = 0x4207
_PTRACE_EVENT_STOP = 128
_WAIT_FOR_ANY_THREAD = 0x40000000  # __WALL

_GENERAL_REGISTERS = 1  # NT_PRSTATUS
_FLOATING_POINT_REGISTERS = 2  # NT_PRFPREG
_X86_VECTOR_REGISTERS = 0x202  # NT_X86_XSTATE
_STACK_POINTER_INDEX = {"x86_64": 19, "aarch64": 31}

_SAMPLES = 600
_PAUSE_SECONDS = 0.0002
_MOST_SECONDS = 3
_STACK_BYTES = 2048

_libc = ctypes.CDLL(None, use_errno=True)


def _ptrace(request: int, tid: int, address: int = 0, data: int = 0) -> bool:
    return int(_libc.ptrace(*map(ctypes.c_long, (request, tid, address, data)))) == 0


def _read_registers(tid: int, register_set: int) -> bytes:
    buffer = ctypes.create_string_buffer(16384)
    iovec = (ctypes.c_size_t * 2)(ctypes.addressof(buffer), len(buffer))
    if not _ptrace(_PTRACE_GETREGSET, tid, register_set, ctypes.addressof(iovec)):
        return b""
    return buffer.raw[: iovec[1]]  # The kernel has put the true length there.


def _is_outside_system_call(tid: int) -> bool:
    """A stop could make a system call fail, so a thread that waits in one is left alone."""
    with open(f"/proc/{tid}/task/{tid}/syscall", "rb") as file:
        return file.read().startswith((b"running", b"-1 "))


def _take_sample(tid: int, memory_fd: int) -> int | None:
    """Stop the thread, digest its state and let it go on. Return None if sampling must end."""
    if not _is_outside_system_call(tid) or not _ptrace(_PTRACE_INTERRUPT, tid):
        return None
    _, status = os.waitpid(tid, _WAIT_FOR_ANY_THREAD)
    if not os.WIFSTOPPED(status):
        return None
    if status >> 16 != _PTRACE_EVENT_STOP:  # A signal came first, and the program must get it.
        _ptrace(_PTRACE_CONT, tid, 0, os.WSTOPSIG(status))
        return None
    if os.WSTOPSIG(status) != signal.SIGTRAP:
        return None  # The whole process is being stopped, and stays so when this one ends.
    general = _read_registers(tid, _GENERAL_REGISTERS)
    stack_pointer = memoryview(general).cast("Q")[_STACK_POINTER_INDEX[os.uname().machine]]
    numeric = _read_registers(tid, _X86_VECTOR_REGISTERS)
    numeric = numeric or _read_registers(tid, _FLOATING_POINT_REGISTERS)
    stack = os.pread(memory_fd, _STACK_BYTES, stack_pointer)
    _ptrace(_PTRACE_CONT, tid)
    return zlib.crc32(general + numeric + stack)


def main() -> None:
    signal.alarm(_MOST_SECONDS)
    tid = int(sys.argv[1])
    memory_fd = os.open(f"/proc/{tid}/mem", os.O_RDONLY)
    if not _is_outside_system_call(tid) or not _ptrace(_PTRACE_SEIZE, tid):
        return
    for _ in range(_SAMPLES):
        if (digest := _take_sample(tid, memory_fd)) is None:
            break
        print(digest)
        time.sleep(_PAUSE_SECONDS)


if __name__ == "__main__":
    main()
