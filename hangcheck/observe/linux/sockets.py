"""Say what kind of socket an inode is, and which socket is at its other end.

The kernel names the peer of a Unix socket. The two ends of a TCP connection within one machine are
matched here, by their addresses.
"""

import functools
import socket
from typing import NamedTuple

from hangcheck.model.snapshot import DescriptorKind
from hangcheck.observe.linux import sock_diag
from hangcheck.observe.linux.sock_diag import ESTABLISHED, LISTENING, InternetSocketRow


class SocketEnd(NamedTuple):
    kind: DescriptorKind
    peer: int = 0
    """The inode of the other end, or 0 if that has none on this machine."""
    address: str = ""
    """The far address of an internet connection. Any other socket has its own address here."""
    is_settled: bool = True
    """Nothing is on its way between the two ends."""
    is_accepted: bool = False
    """The socket is the server's end of a TCP connection."""
    is_connected: bool = False
    """The socket has a peer on this machine, though that has no inode until it is accepted."""
    has_unread_data: bool = False
    """This is known only of a Unix socket."""


class SocketTable:
    """The sockets of one process's network namespace. Each list is read once, when it is needed."""

    def __init__(self, pid: int) -> None:
        self._pid = pid

    def look_up(self, inode: int) -> SocketEnd:
        return self._unix.get(inode) or self._internet.get(inode) or SocketEnd("other")

    def listeners_for(self, client_inode: int) -> list[int]:
        """Return the inodes that listen on the port at the far end of a local TCP connection."""
        client = self._internet.get(client_inode)
        if client is None or not client.is_connected or client.is_accepted:
            return []
        port = _port_of(client.address)
        return [
            inode
            for inode, end in self._internet.items()
            if end.kind == "listener" and _port_of(end.address) == port
        ]

    @functools.cached_property
    def tcp_addresses(self) -> dict[int, tuple[str, str]]:
        """Each TCP socket's own address and its peer's, by inode. A listener's peer is empty."""
        return {
            row.inode: (row.local, "" if row.state == LISTENING else row.remote)
            for row in self._tcp_rows
        }

    @property
    def unaccepted_connections(self) -> list[tuple[str, str]]:
        """The server's and the client's address of each connection that waits to be accepted."""
        rows = self._tcp_rows
        return [
            (row.local, row.remote) for row in rows if row.state == ESTABLISHED and not row.inode
        ]

    @functools.cached_property
    def tcp_bytes_received(self) -> dict[int, int]:
        return sock_diag.list_tcp_bytes_received(self._pid)

    @functools.cached_property
    def _tcp_rows(self) -> list[InternetSocketRow]:
        return sock_diag.list_tcp_sockets(self._pid)

    @functools.cached_property
    def _unix(self) -> dict[int, SocketEnd]:
        ends = {}
        for row in sock_diag.list_unix_sockets(self._pid):
            # Anyone can send to a datagram socket that has a name.
            is_named_datagram = row.type == socket.SOCK_DGRAM and bool(row.name)
            ends[row.inode] = SocketEnd(
                "listener" if row.state == LISTENING or is_named_datagram else "unix",
                row.peer,
                row.name,
                is_connected=row.is_connected,
                has_unread_data=row.has_unread_data,
            )
        return ends

    @functools.cached_property
    def _internet(self) -> dict[int, SocketEnd]:
        ends = {}
        for row in sock_diag.list_udp_sockets(self._pid):
            if _has_no_peer(row):  # Anyone can send to it.
                ends[row.inode] = SocketEnd("listener", address=row.local)
            else:
                ends[row.inode] = SocketEnd("network", address=row.remote)
        connections = {}
        for row in self._tcp_rows:
            if row.state == LISTENING or _has_no_peer(row):
                ends[row.inode] = SocketEnd("listener", address=row.local)
            else:
                connections[row.local, row.remote] = row
        server_ports = {_port_of(end.address) for end in ends.values() if end.kind == "listener"}
        for row in connections.values():
            peer = connections.get((row.remote, row.local))
            ends[row.inode] = SocketEnd(
                "network",
                peer.inode if peer else 0,
                row.remote,
                is_settled=peer is not None and _has_sent_all(row) and _has_sent_all(peer),
                is_accepted=_port_of(row.local) in server_ports,
                is_connected=peer is not None,
            )
        return ends


def _port_of(address: str) -> str:
    return address.rpartition(":")[2]


def _has_no_peer(row: InternetSocketRow) -> bool:
    return row.remote.endswith(":0")


def _has_sent_all(row: InternetSocketRow) -> bool:
    return row.state == ESTABLISHED and not row.unsent
