"""Print a digest of a running thread's registers and stack, many times: `registers.py TID`.

Each sample stops the thread for some microseconds. This runs apart, so that the stops are reported
to no one but this process, and so that the kernel lets the thread go if anything fails.
"""

import ctypes
import os
import signal
import sys
import time
import zlib

_SEIZE, _INTERRUPT, _CONTINUE, _GET_REGISTERS = 0x4206, 0x4207, 7, 0x4204
_GENERAL, _FLOATING, _VECTORS = 1, 2, 0x202
_ALL_THREADS, _EVENT_STOP = 0x40000000, 128
_STACK_POINTER = {"x86_64": 19, "aarch64": 31}
"""Its index among the general registers."""
_SAMPLES, _PAUSE, _STACK_BYTES = 600, 0.0002, 2048

_libc = ctypes.CDLL(None, use_errno=True)


def _ptrace(request: int, tid: int, address: int = 0, data: int = 0) -> bool:
    return int(_libc.ptrace(*map(ctypes.c_long, (request, tid, address, data)))) == 0


def _registers(tid: int, group: int) -> bytes:
    buffer = ctypes.create_string_buffer(16384)
    span = (ctypes.c_size_t * 2)(ctypes.addressof(buffer), len(buffer))
    return (
        buffer.raw[: span[1]]
        if _ptrace(_GET_REGISTERS, tid, group, ctypes.addressof(span))
        else b""
    )


def _is_in_own_code(tid: int) -> bool:
    """A stop could make a system call fail, so a thread that has made one is left alone."""
    with open(f"/proc/{tid}/task/{tid}/syscall", "rb") as file:
        return file.read().startswith((b"running", b"-1 "))


def _sample(tid: int, memory: int) -> int | None:
    if not _is_in_own_code(tid) or not _ptrace(_INTERRUPT, tid):
        return None
    _, status = os.waitpid(tid, _ALL_THREADS)
    if not os.WIFSTOPPED(status):
        return None
    if status >> 16 != _EVENT_STOP:  # A signal came first, and is the program's to get.
        _ptrace(_CONTINUE, tid, 0, os.WSTOPSIG(status))
        return None
    if os.WSTOPSIG(status) != signal.SIGTRAP:
        return None  # The whole process is being stopped, and stays so when this one ends.
    general = _registers(tid, _GENERAL)
    pointer = memoryview(general).cast("Q")[_STACK_POINTER[os.uname().machine]]
    state = general + (_registers(tid, _VECTORS) or _registers(tid, _FLOATING))
    state += os.pread(memory, _STACK_BYTES, pointer)
    _ptrace(_CONTINUE, tid)
    return zlib.crc32(state)


def main() -> None:
    signal.alarm(3)
    tid = int(sys.argv[1])
    memory = os.open(f"/proc/{tid}/mem", os.O_RDONLY)
    for _ in range(_SAMPLES if _is_in_own_code(tid) and _ptrace(_SEIZE, tid) else 0):
        if (digest := _sample(tid, memory)) is None:
            break
        print(digest)
        time.sleep(_PAUSE)


if __name__ == "__main__":
    main()
