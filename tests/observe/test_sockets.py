"""What the kernel's socket diagnostics tell, on connections of the test's own."""

import os
import socket

import pytest

from hangcheck.model.snapshot import Process, Syscall, Thread
from hangcheck.observe.linux import sockets
from hangcheck.observe.linux.descriptors import Descriptors


@pytest.mark.parametrize("may_borrow", [True, False])
def test_received_bytes_are_counted_even_where_no_socket_can_be_borrowed(monkeypatch, may_borrow):
    if not may_borrow:
        monkeypatch.setattr(sockets, "_PIDFD_GETFD", -1)
    with (
        socket.create_server(("127.0.0.1", 0)) as server,
        socket.create_connection(server.getsockname()) as client,
        server.accept()[0] as peer,
    ):
        peer.sendall(b"x" * 300)
        client.recv(300, socket.MSG_WAITALL)
        call = Syscall("poll", timed=True, fds=[client.fileno()])
        process = Process(os.getpid(), threads=[Thread(1, syscall=call)])
        Descriptors([process], set(), thorough=False).fill()
        assert process.descriptors[client.fileno()].received == 300


def test_a_borrowed_socket_stays_blocking_under_a_default_timeout():
    with socket.socket(socket.AF_UNIX) as theirs:
        socket.setdefaulttimeout(5)
        try:
            assert not sockets.has_timeout(os.getpid(), theirs.fileno())
        finally:
            socket.setdefaulttimeout(None)
        assert os.get_blocking(theirs.fileno())
