"""Small reads of /proc, and the few system calls that Python's standard library lacks.

A process can end at any moment, and may be closed to us. So the readers here never raise: they
return an empty result for a file that is gone or forbidden.
"""

import functools
import os
import stat

# The fields of a `stat` file, by the numbers that proc(5) gives them.
STAT_NAME = 2
STAT_STATE = 3
STAT_PARENT = 4
STAT_FLAGS = 9
STAT_USER_TICKS = 14
STAT_SYSTEM_TICKS = 15
STAT_THREAD_COUNT = 20
STAT_START_TICKS = 22
STAT_EXIT_CODE = 52

_STATX_NUMBERS = {"x86_64": 332, "aarch64": 291}
_AT_FDCWD = -100
_AT_STATX_DONT_SYNC = 0x4000
_STATX_TYPE = 1
_STATX_BYTES = 256
_STATX_MODE_OFFSET = 28


def read(path: str, has_long_records: bool = False) -> bytes:
    """Return the whole of a file, with one `read` where that is enough.

    A read gives as many whole records as fit in a page (seq_read in fs/seq_file.c). So a first read
    of under half a page has reached the end, unless a record can be longer than that.
    """
    try:
        fd = os.open(path, os.O_RDONLY | os.O_CLOEXEC)
    except OSError:
        return b""
    try:
        chunks = [os.read(fd, 4096)]
        may_have_more = has_long_records or len(chunks[0]) > 2048
        while may_have_more and (chunk := os.read(fd, 1 << 16)):
            chunks.append(chunk)
        return b"".join(chunks)
    except OSError:
        return b""
    finally:
        os.close(fd)


def read_stat(path: str) -> list[bytes]:
    """Return the fields of a `stat` file, to be indexed by the `STAT_` constants."""
    # The name is in parentheses, and may itself hold spaces and parentheses.
    head, _, tail = read(path).rpartition(b") ")
    pid, _, name = head.partition(b" (")
    return [b"", pid, name, *tail.split()] if tail else []


def read_wait_site(pid: int, tid: int) -> str:
    """Return the stack pointer and program counter of a thread that is in a system call.

    They are the last two words of `syscall`, after the call's number and its six arguments.
    """
    words = read(f"/proc/{pid}/task/{tid}/syscall").split()
    return b" ".join(words[7:]).decode()


@functools.cache
def has_scheduler_totals() -> bool:
    """Return whether `schedstat` files count anything. This process has surely had a turn.

    An older kernel that has no CONFIG_SCHEDSTATS and is booted with `nodelayacct` prints "0 0 0"
    for every thread (proc_pid_schedstat in fs/proc/base.c), as if none ever ran.
    """
    return read("/proc/self/schedstat").split() not in ([], [b"0", b"0", b"0"])


def list_numbers(folder: str) -> list[int]:
    """Return a folder's numbered entries in order, such as pids, thread ids or descriptors."""
    try:
        return sorted(int(name) for name in os.listdir(folder) if name.isdigit())
    except OSError:
        return []


def read_link(path: str) -> str:
    try:
        return os.readlink(path)
    except OSError:
        return ""


def is_fifo(path: str) -> bool:
    """Return whether a path leads to a FIFO, without asking a file server that may be dead.

    FUSE answers from its cache under AT_STATX_DONT_SYNC (fuse_update_get_attr in fs/fuse/dir.c).
    The call is made by number, since an older C library has no `statx`.
    """
    import ctypes

    if (number := _STATX_NUMBERS.get(os.uname().machine)) is None:
        return False
    name = ctypes.create_string_buffer(os.fsencode(path))
    answer = ctypes.create_string_buffer(_STATX_BYTES)
    arguments = ctypes.addressof(name), _AT_STATX_DONT_SYNC, _STATX_TYPE, ctypes.addressof(answer)
    if call_libc("syscall", number, _AT_FDCWD, *arguments) != 0:
        return False
    return stat.S_ISFIFO(ctypes.c_uint16.from_buffer(answer, _STATX_MODE_OFFSET).value)


def call_libc(function: str, *arguments: int) -> int:
    """Call a function of the C library whose arguments and result are all integers."""
    import ctypes

    return int(getattr(ctypes.CDLL(None), function)(*map(ctypes.c_long, arguments)))
