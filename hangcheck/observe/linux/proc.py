"""Small reads of /proc, and the few calls that Python's standard library lacks."""

import functools
import os


def read(path: str, has_long_records: bool = False) -> bytes:
    """A whole file; empty if it is gone or forbidden.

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


def stat_fields(path: str) -> list[bytes]:
    """A `stat` file's fields, at the indexes that proc(5) numbers them by; [] if it is gone."""
    head, _, tail = read(path).rpartition(b") ")
    pid, _, name = head.partition(b" (")
    return [b"", pid, name, *tail.split()] if tail else []


@functools.cache
def has_scheduler_totals() -> bool:
    """Return whether `schedstat` files count anything. This process has surely had a turn.

    An older kernel that has no CONFIG_SCHEDSTATS and is booted with `nodelayacct` prints "0 0 0"
    for every thread (proc_pid_schedstat in fs/proc/base.c), as if none ever ran.
    """
    return read("/proc/self/schedstat").split() not in ([], [b"0", b"0", b"0"])


def numbers(folder: str) -> list[int]:
    try:
        return sorted(int(name) for name in os.listdir(folder) if name.isdigit())
    except OSError:
        return []


def link(path: str) -> str:
    try:
        return os.readlink(path)
    except OSError:
        return ""


def libc(function: str, *arguments: int) -> int:
    import ctypes

    return int(getattr(ctypes.CDLL(None), function)(*map(ctypes.c_long, arguments)))
