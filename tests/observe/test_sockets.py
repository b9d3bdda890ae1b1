"""What the kernel's socket diagnostics tell, on connections of the test's own."""

import os
import socket

import pytest

from hangcheck.model.snapshot import Process, Syscall, Thread
from hangcheck.observe.linux import borrowing, sock_diag
from hangcheck.observe.linux.descriptors import DescriptorReader


@pytest.mark.parametrize("may_borrow", [True, False])
def test_received_bytes_are_counted_even_where_no_socket_can_be_borrowed(monkeypatch, may_borrow):
    if not may_borrow:
        monkeypatch.setattr(borrowing, "_PIDFD_GETFD", -1)
    with (
        socket.create_server(("127.0.0.1", 0)) as server,
        socket.create_connection(server.getsockname()) as client,
        server.accept()[0] as peer,
    ):
        peer.sendall(b"x" * 300)
        client.recv(300, socket.MSG_WAITALL)
        call = Syscall("poll", timed=True, fds=[client.fileno()])
        process = Process(os.getpid(), threads=[Thread(1, syscall=call)])
        DescriptorReader([process], set(), thorough=False).fill_in()
        assert process.descriptors[client.fileno()].received == 300


def test_a_borrowed_socket_stays_blocking_under_a_default_timeout():
    with socket.socket(socket.AF_UNIX) as theirs:
        socket.setdefaulttimeout(5)
        try:
            assert not borrowing.socket_has_timeout(os.getpid(), theirs.fileno())
        finally:
            socket.setdefaulttimeout(None)
        assert os.get_blocking(theirs.fileno())


def test_netlink_and_proc_list_a_connection_alike(monkeypatch):
    with (
        socket.create_server(("127.0.0.1", 0)) as server,
        socket.create_connection(server.getsockname()) as client,
    ):
        inode = os.fstat(client.fileno()).st_ino
        local, remote = ("{}:{}".format(*end.getsockname()) for end in (client, server))
        expected = (local, remote, sock_diag.ESTABLISHED, 0, inode)
        assert expected in sock_diag.list_tcp_sockets(os.getpid())
        monkeypatch.setattr(sock_diag, "is_in_our_network", lambda _: False)
        assert expected in sock_diag.list_tcp_sockets(os.getpid())
