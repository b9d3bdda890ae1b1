"""Tell whether a process has asynchronous I/O, which can finish while none of its threads waits.

Any io_uring or AIO ring rules out a proof, with one exception. libuv, and so uvloop, keeps a ring
only to batch its `epoll_ctl` calls, and that one is harmless while it is empty.
"""

from hangcheck.observe.linux import proc
from hangcheck.observe.linux.maps import Maps

IO_URING_LINK = "anon_inode:[io_uring]"

_EPOLL_BATCH_MASK = b"0xff"
"""libuv's ring for epoll_ctl has 256 entries. Its ring for files has 64, and a kernel thread."""
_MAPPINGS_PER_LIBUV_RING = 2


def has_async_io(pid: int, maps: Maps) -> bool:
    if maps.has_aio_ring():
        return True
    if not (mappings := maps.count_io_uring_mappings()):
        return False
    if not any("/uvloop/" in name for name in maps.file_starts()):
        return True
    empty_batches = [
        fd
        for fd in proc.list_numbers(f"/proc/{pid}/fd")
        if proc.read_link(f"/proc/{pid}/fd/{fd}") == IO_URING_LINK and is_empty_epoll_batch(pid, fd)
    ]
    return mappings != _MAPPINGS_PER_LIBUV_RING * len(empty_batches)


def is_empty_epoll_batch(pid: int, fd: int) -> bool:
    """Return True for libuv's ring, if every request has been submitted, finished and collected.

    Before Linux 5.18, fdinfo does not tell, and no ring passes.
    """
    lines = proc.read(f"/proc/{pid}/fdinfo/{fd}").splitlines()
    info = {name: value.strip() for name, _, value in (line.partition(b":") for line in lines)}
    is_batch = info.get(b"SqMask") == _EPOLL_BATCH_MASK and info.get(b"SqThread") == b"-1"
    positions = {info.get(name) for name in (b"SqHead", b"SqTail", b"CqHead", b"CqTail")}
    return is_batch and len(positions) == 1 and None not in positions
