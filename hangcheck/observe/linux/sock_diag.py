"""List the sockets of a network namespace, as the kernel has them. See sock_diag(7).

Only netlink names a Unix socket's peer. It also lists TCP sockets more cheaply than /proc/net
does, but is out of reach in some sandboxes. A list that cannot be had is empty, or ends early.
"""

import contextlib
import os
import socket
import struct
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from hangcheck.observe.linux import proc
from hangcheck.observe.linux.namespaces import is_in_our_network

# The states of TCP. Unix sockets use the same numbers.
ESTABLISHED = 1
_FIN_WAIT1 = 4
_FIN_WAIT2 = 5
_TIME_WAIT = 6
LISTENING = 10

# A request names the states that it wants, by one bit each.
_ANY_STATE = 2**32 - 1
_RECEIVING_STATES = 1 << ESTABLISHED | 1 << _FIN_WAIT1 | 1 << _FIN_WAIT2
_UNCLOSED_STATES = sum(1 << state for state in range(1, 13) if state != _TIME_WAIT)

_NETLINK_SOCK_DIAG = 4
_SOCK_DIAG_BY_FAMILY = 20
_DUMP_REQUEST = 0x301  # NLM_F_REQUEST | NLM_F_DUMP
_NETLINK_HEADER = struct.Struct("IHHII")

_UNIX_REQUEST = struct.Struct("BBHIII8x")  # struct unix_diag_req
_UNIX_MESSAGE = struct.Struct("xBBxI8x")  # The type, state and inode in struct unix_diag_msg.
_SHOW_NAME_PEER_AND_QUEUES = 0x01 | 0x04 | 0x10
_UNIX_DIAG_NAME = 0
_UNIX_DIAG_PEER = 2
_UNIX_DIAG_RQLEN = 4
_UNIX_DIAG_SHUTDOWN = 6
_SHUT_DOWN_BOTH_WAYS = b"\3"

_INET_REQUEST = struct.Struct("BBBxI48x")  # struct inet_diag_req_v2
_INET_MESSAGE = struct.Struct("xB2x2s2s16s16s20xI4xI")
"""These are the state, both ports, both hosts, the unsent bytes and the inode in inet_diag_msg."""
_INET_DIAG_INFO = 2

_BYTES_RECEIVED_OFFSET = 128
TCP_INFO_BYTES = _BYTES_RECEIVED_OFFSET + 8
"""This much of struct tcp_info includes `tcpi_bytes_received`."""


class UnixSocketRow(NamedTuple):
    inode: int
    type: int
    state: int
    name: str
    peer: int
    """The inode of the other end, which is 0 until a listener has accepted the connection."""
    is_connected: bool
    has_unread_data: bool


class InternetSocketRow(NamedTuple):
    local: str
    remote: str
    state: int
    unsent: int
    """The bytes that the other end has not yet acknowledged."""
    inode: int
    """This is 0 until a listener has accepted the connection."""


def list_unix_sockets(pid: int) -> Iterator[UnixSocketRow]:
    request = _UNIX_REQUEST.pack(socket.AF_UNIX, 0, 0, _ANY_STATE, 0, _SHOW_NAME_PEER_AND_QUEUES)
    with contextlib.suppress(OSError, struct.error):
        for message in _query(pid, request):
            socket_type, state, inode = _UNIX_MESSAGE.unpack_from(message)
            attributes = _parse_attributes(message[_UNIX_MESSAGE.size :])
            is_shut_down = attributes.get(_UNIX_DIAG_SHUTDOWN) == _SHUT_DOWN_BOTH_WAYS
            yield UnixSocketRow(
                inode,
                socket_type,
                state,
                name=os.fsdecode(attributes.get(_UNIX_DIAG_NAME, b"")).strip("\0"),
                peer=int.from_bytes(attributes.get(_UNIX_DIAG_PEER, b""), sys.byteorder),
                is_connected=_UNIX_DIAG_PEER in attributes and not is_shut_down,
                has_unread_data=any(attributes.get(_UNIX_DIAG_RQLEN, b"")[:4]),
            )


def list_tcp_sockets(pid: int) -> list[InternetSocketRow]:
    """A busy server leaves closed connections by the ten thousand, which only netlink can skip."""
    rows = list(_query_tcp_sockets(pid)) if is_in_our_network(pid) else []
    return rows or list(_read_proc_tables(pid, "tcp"))


def list_udp_sockets(pid: int) -> Iterator[InternetSocketRow]:
    return _read_proc_tables(pid, "udp")


def list_tcp_bytes_received(pid: int) -> dict[int, int]:
    """Return how many bytes have come in on each TCP connection, by its inode."""
    received = {}
    with_info = 1 << (_INET_DIAG_INFO - 1)
    for family in (socket.AF_INET, socket.AF_INET6):
        request = _INET_REQUEST.pack(family, socket.IPPROTO_TCP, with_info, _RECEIVING_STATES)
        with contextlib.suppress(OSError, struct.error):
            for message in _query(pid, request):
                inode = _INET_MESSAGE.unpack_from(message)[-1]
                attributes = _parse_attributes(message[_INET_MESSAGE.size :])
                received[inode] = bytes_received_in(attributes.get(_INET_DIAG_INFO, b""))
    return received


def bytes_received_in(tcp_info: bytes) -> int:
    return int.from_bytes(tcp_info[_BYTES_RECEIVED_OFFSET:TCP_INFO_BYTES], sys.byteorder)


def _query_tcp_sockets(pid: int) -> Iterator[InternetSocketRow]:
    for family, host_bytes in ((socket.AF_INET, 4), (socket.AF_INET6, 16)):
        request = _INET_REQUEST.pack(family, socket.IPPROTO_TCP, 0, _UNCLOSED_STATES)
        with contextlib.suppress(OSError, struct.error):
            for message in _query(pid, request):
                fields = _INET_MESSAGE.unpack_from(message)
                state, local_port, remote_port, local_host, remote_host, unsent, inode = fields
                local = _format_address(local_host[:host_bytes], int.from_bytes(local_port, "big"))
                remote = _format_address(
                    remote_host[:host_bytes], int.from_bytes(remote_port, "big")
                )
                yield InternetSocketRow(local, remote, state, unsent, inode)


def _read_proc_tables(pid: int, protocol: str) -> Iterator[InternetSocketRow]:
    for table in (protocol, f"{protocol}6"):
        for line in proc.read(f"/proc/{pid}/net/{table}").decode().splitlines()[1:]:
            _, local, remote, state, queues, _, _, _, _, inode, *_ = line.split()
            unsent = int(queues.partition(":")[0], 16)
            yield InternetSocketRow(
                _parse_address(local), _parse_address(remote), int(state, 16), unsent, int(inode)
            )


def _parse_address(text: str) -> str:
    """/proc prints a host as native 32-bit words, so that `0100007F:0050` is `127.0.0.1:80`."""
    host, port = text.split(":")
    words = [int(host[start : start + 8], 16) for start in range(0, len(host), 8)]
    return _format_address(struct.pack(f"{len(words)}I", *words), int(port, 16))


def _format_address(host: bytes, port: int) -> str:
    """An IPv4 address inside an IPv6 one is made plain, so that a connection's two ends match."""
    family = socket.AF_INET if len(host) == 4 else socket.AF_INET6
    name = socket.inet_ntop(family, host).removeprefix("::ffff:")
    return f"[{name}]:{port}" if ":" in name else f"{name}:{port}"


def _query(pid: int, request: bytes) -> Iterator[bytes]:
    """Send one request, and yield the answer's messages, each of which describes one socket."""
    size = _NETLINK_HEADER.size
    header = _NETLINK_HEADER.pack(size + len(request), _SOCK_DIAG_BY_FAMILY, _DUMP_REQUEST, 1, 0)
    with _open_netlink(pid) as netlink:
        netlink.settimeout(1)
        netlink.send(header + request)
        while data := netlink.recv(1 << 16):
            while data:
                length, message_type = struct.unpack_from("IH", data)
                if message_type != _SOCK_DIAG_BY_FAMILY:
                    return  # This is the end of the list, or an error.
                yield data[size:length]
                data = data[_padded(length) :]


def _open_netlink(pid: int) -> socket.socket:
    """A netlink socket tells of the network in which it was made, and a thread can enter one."""

    def open_here() -> socket.socket:
        return socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, _NETLINK_SOCK_DIAG)

    def enter_and_open() -> socket.socket:
        with open(f"/proc/{pid}/ns/net", "rb") as network:
            # Only root may enter. Others stay here, and so find none of the process's sockets.
            proc.call_libc("setns", network.fileno(), 0)
        return open_here()

    if is_in_our_network(pid):
        return open_here()
    with ThreadPoolExecutor(1) as spare_thread:
        return spare_thread.submit(enter_and_open).result()


def _parse_attributes(data: bytes) -> dict[int, bytes]:
    attributes = {}
    while data:
        length, key = struct.unpack_from("HH", data)
        attributes[key] = data[4:length]
        data = data[max(_padded(length), 4) :]
    return attributes


def _padded(length: int) -> int:
    return (length + 3) & ~3
