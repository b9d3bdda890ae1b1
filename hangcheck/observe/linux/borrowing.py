"""Ask about another process's socket or pipe through a copy of its descriptor.

/proc shows neither a socket's options nor a pipe's capacity. `pidfd_getfd` gives a copy on which
the usual calls work, though Docker's default seccomp profile forbids it. The copy shares its state
with the program's own descriptor, so nothing here may change it.
"""

import contextlib
import fcntl
import os
import socket
from collections.abc import Iterator

from hangcheck.observe.linux import proc, sock_diag

# The calls are made by number, since builds for old systems, such as conda's, lack os.pidfd_open.
_PIDFD_OPEN = 434
_PIDFD_GETFD = 438


def socket_has_timeout(pid: int, fd: int) -> bool | None:
    """Return whether the socket has a timeout, or None if that cannot be asked.

    SO_RCVTIMEO and SO_SNDTIMEO make a call timed without showing in its arguments.
    """
    timeouts = _socket_options(pid, fd, socket.SOL_SOCKET, socket.SO_RCVTIMEO, socket.SO_SNDTIMEO)
    return None if timeouts is None else any(map(any, timeouts))


def tcp_bytes_received(pid: int, fd: int) -> int | None:
    """Return how many bytes have come in on a TCP connection, or None if that cannot be asked."""
    answers = _socket_options(pid, fd, socket.IPPROTO_TCP, socket.TCP_INFO)
    return sock_diag.bytes_received_in(answers[0]) if answers else None


def pipe_capacity(pid: int, fd: int) -> int:
    """Return how many bytes the pipe holds when it is full, or 0 if that cannot be asked."""
    with _borrow(pid, fd) as copy, contextlib.suppress(OSError, ValueError):
        return fcntl.fcntl(copy, fcntl.F_GETPIPE_SZ)
    return 0


@contextlib.contextmanager
def _borrow(pid: int, fd: int) -> Iterator[int]:
    """Yield a copy of another process's descriptor, or -1 where that is forbidden."""
    copy = -1
    if (pidfd := proc.call_libc("syscall", _PIDFD_OPEN, pid, 0)) >= 0:
        copy = proc.call_libc("syscall", _PIDFD_GETFD, pidfd, fd, 0)
        os.close(pidfd)
    try:
        yield copy
    finally:
        if copy >= 0:
            os.close(copy)


def _socket_options(pid: int, fd: int, level: int, *options: int) -> list[bytes] | None:
    with _borrow(pid, fd) as copy, contextlib.suppress(OSError, ValueError):
        # Under a default timeout, Python would set O_NONBLOCK, which the program's own descriptor
        # shares. It leaves the flag alone if it is told that the socket has it already.
        wrapper = socket.socket(type=socket.SOCK_STREAM | socket.SOCK_NONBLOCK, fileno=copy)
        try:
            return [wrapper.getsockopt(level, each, sock_diag.TCP_INFO_BYTES) for each in options]
        finally:
            wrapper.detach()
    return None
