"""Whether a process has asynchronous I/O that could finish while none of its threads waits."""

from hangcheck.observe.linux import proc
from hangcheck.observe.linux.maps import Maps

RING = "anon_inode:[io_uring]"
_EPOLL_BATCH = b"0xff"
"""libuv's ring for epoll_ctl has 256 entries. Its ring for files has 64, and a kernel thread."""


def is_empty_batch(pid: int, fd: int) -> bool:
    """libuv waits for each batch as it submits it. Before Linux 5.18, fdinfo does not tell."""
    lines = proc.read(f"/proc/{pid}/fdinfo/{fd}").splitlines()
    info = {name: value.strip() for name, _, value in (line.partition(b":") for line in lines)}
    counts = {info.get(name) for name in (b"SqHead", b"SqTail", b"CqHead", b"CqTail")}
    is_batch = info.get(b"SqMask") == _EPOLL_BATCH and info.get(b"SqThread") == b"-1"
    return is_batch and len(counts) == 1 and None not in counts


def has_async_io(pid: int, maps: Maps) -> bool:
    if maps.has_aio_ring():
        return True
    if not (mapped := maps.io_urings()):
        return False
    if not any("/uvloop/" in name for name in maps.files()):
        return True
    fds = (
        fd for fd in proc.numbers(f"/proc/{pid}/fd") if proc.link(f"/proc/{pid}/fd/{fd}") == RING
    )
    # Each of libuv's rings is mapped in two parts. Any other part is of a ring that is unknown.
    return mapped != 2 * sum(is_empty_batch(pid, fd) for fd in fds)
