"""What kind of socket an inode is, who its peer is, and whether it has a time limit."""

import contextlib
import functools
import os
import socket
import struct
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from hangcheck.model.snapshot import DescriptorKind
from hangcheck.observe.linux import proc
from hangcheck.observe.linux.namespaces import namespace

_NETLINK_SOCK_DIAG, _SOCK_DIAG_BY_FAMILY, _DUMP_REQUEST = 4, 20, 0x301
_SHOW, _NAME, _PEER, _QUEUES, _SHUTDOWN = 0x15, 0, 2, 4, 6
_BYTES_RECEIVED = 128  # in struct tcp_info
_INFO, _INODE = 2, 68  # INET_DIAG_INFO, and the last field of struct inet_diag_msg
_ESTABLISHED, _FIN_WAIT1, _FIN_WAIT2, _LISTENING = 1, 4, 5, 10
_ANY_STATE, _RECEIVING = 2**32 - 1, 1 << _ESTABLISHED | 1 << _FIN_WAIT1 | 1 << _FIN_WAIT2
_NOT_CLOSED = 0x1FFE & ~(1 << 6)  # All states from 1 to 12, but for TIME_WAIT.
_PIDFD_OPEN, _PIDFD_GETFD = 434, 438


class Socket(NamedTuple):
    kind: DescriptorKind
    peer: int = 0
    address: str = ""
    settled: bool = True
    """Nothing is on its way between the two ends."""
    accepted: bool = False
    is_connected: bool = False
    """The socket has a peer on this machine, though that has no inode until it is accepted."""
    has_unread_data: bool = False
    """This is known only of a Unix socket."""


class _Row(NamedTuple):
    """One internet socket, as the kernel lists it."""

    local: str
    remote: str
    state: int
    unsent: int
    inode: int


def _address(host: bytes, port: int) -> str:
    family = socket.AF_INET if len(host) == 4 else socket.AF_INET6
    name = socket.inet_ntop(family, host).removeprefix("::ffff:")
    return f"[{name}]:{port}" if ":" in name else f"{name}:{port}"


def _parsed_address(text: str) -> str:
    host, port = text.split(":")
    words = [int(host[i : i + 8], 16) for i in range(0, len(host), 8)]
    return _address(struct.pack(f"{len(words)}I", *words), int(port, 16))


def _rows_in_proc(pid: int, protocol: str) -> Iterator[_Row]:
    for table in (protocol, f"{protocol}6"):
        for row in proc.read(f"/proc/{pid}/net/{table}").decode().splitlines()[1:]:
            _, local, remote, state, queues, _, _, _, _, inode, *_ = row.split()
            numbers = int(state, 16), int(queues.partition(":")[0], 16), int(inode)
            yield _Row(_parsed_address(local), _parsed_address(remote), *numbers)


def _tcp_rows(pid: int) -> list[_Row]:
    """A busy server leaves closed connections by the ten thousand, which only sock_diag can skip.

    That is out of reach in another network namespace, and in some sandboxes.
    """
    rows, is_ours = [], namespace(pid, "net") in (0, namespace("self", "net"))
    for family, size in ((socket.AF_INET, 4), (socket.AF_INET6, 16)) if is_ours else ():
        request = struct.pack("BBBxI48x", family, socket.IPPROTO_TCP, 0, _NOT_CLOSED)
        with contextlib.suppress(OSError, struct.error):
            for message in _messages(pid, request):
                own_port, far_port = struct.unpack_from("!HH", message, 4)
                local = _address(message[8 : 8 + size], own_port)
                remote = _address(message[24 : 24 + size], far_port)
                unsent, _, inode = struct.unpack_from("III", message, _INODE - 8)
                rows.append(_Row(local, remote, message[1], unsent, inode))
    return rows or list(_rows_in_proc(pid, "tcp"))


def _diagnostics(pid: int) -> socket.socket:
    """A socket tells of the network namespace in which it was made, and a thread can enter one."""

    def make() -> socket.socket:
        return socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, _NETLINK_SOCK_DIAG)

    def make_there() -> socket.socket:
        with open(f"/proc/{pid}/ns/net", "rb") as network:
            proc.libc("setns", network.fileno(), 0)  # Only root may. Others then find none of its.
        return make()

    if namespace(pid, "net") in (0, namespace("self", "net")):
        return make()
    with ThreadPoolExecutor(1) as visitor:
        return visitor.submit(make_there).result()


def _messages(pid: int, request: bytes) -> Iterator[bytes]:
    """The kernel's answer to a request of sock_diag(7), one message for each socket."""
    header = struct.pack("IHHII", 16 + len(request), _SOCK_DIAG_BY_FAMILY, _DUMP_REQUEST, 1, 0)
    with _diagnostics(pid) as link:
        link.settimeout(1)
        link.send(header + request)
        while data := link.recv(1 << 16):
            while data:
                length, kind = struct.unpack_from("IH", data)
                if kind != _SOCK_DIAG_BY_FAMILY:
                    return
                yield data[16:length]
                data = data[(length + 3) & ~3 :]


def _attributes(data: bytes) -> dict[int, bytes]:
    found = {}
    while data:
        length, key = struct.unpack_from("HH", data)
        found[key], data = data[4:length], data[max(length + 3, 4) & ~3 :]
    return found


def _bytes_received(tcp_info: bytes) -> int:
    return int.from_bytes(tcp_info[_BYTES_RECEIVED : _BYTES_RECEIVED + 8], sys.byteorder)


class Sockets:
    def __init__(self, pid: int) -> None:
        self._pid = pid

    @functools.cached_property
    def _unix(self) -> dict[int, Socket]:
        found = {}
        request = struct.pack("BBHIII8x", socket.AF_UNIX, 0, 0, _ANY_STATE, 0, _SHOW)
        with contextlib.suppress(OSError, struct.error):
            for message in _messages(self._pid, request):
                _, kind, state, _, inode = struct.unpack_from("BBBBI", message)
                extra = _attributes(message[16:])
                name = os.fsdecode(extra.get(_NAME, b"")).strip("\0")
                peer = int.from_bytes(extra.get(_PEER, b""), "little")
                is_open = _PEER in extra and extra.get(_SHUTDOWN) != b"\3"
                # Anyone can send to a datagram socket that has a name.
                listens = state == _LISTENING or (kind == socket.SOCK_DGRAM and bool(name))
                found[inode] = Socket(
                    "listener" if listens else "unix",
                    peer,
                    name,
                    is_connected=is_open,
                    has_unread_data=any(extra.get(_QUEUES, b"")[:4]),
                )
        return found

    @functools.cached_property
    def _tcp(self) -> list[_Row]:
        return _tcp_rows(self._pid)

    @functools.cached_property
    def tcp_addresses(self) -> dict[int, tuple[str, str]]:
        """By inode, a socket's own address and its peer's, which is empty for a listener."""
        return {r.inode: (r.local, "" if r.state == _LISTENING else r.remote) for r in self._tcp}

    @property
    def unaccepted(self) -> list[tuple[str, str]]:
        return [(r.local, r.remote) for r in self._tcp if r.state == _ESTABLISHED and not r.inode]

    @functools.cached_property
    def _internet(self) -> dict[int, Socket]:
        found, ends = {}, {}
        for row in _rows_in_proc(self._pid, "udp"):
            is_open = row.remote.endswith(":0")  # Anyone can send to it.
            kind: DescriptorKind = "listener" if is_open else "network"
            found[row.inode] = Socket(kind, 0, row.local if is_open else row.remote)
        for row in self._tcp:
            if row.state == _LISTENING or row.remote.endswith(":0"):
                found[row.inode] = Socket("listener", 0, row.local)
            else:
                is_calm = row.state == _ESTABLISHED and not row.unsent
                ends[row.local, row.remote] = (row.inode, is_calm)
        ports = {s.address.rpartition(":")[2] for s in found.values() if s.kind == "listener"}
        for (local, remote), (number, calm) in ends.items():
            peer, peer_calm = ends.get((remote, local), (0, False))
            accepted, is_local = local.rpartition(":")[2] in ports, (remote, local) in ends
            found[number] = Socket("network", peer, remote, calm and peer_calm, accepted, is_local)
        return found

    @functools.cached_property
    def received(self) -> dict[int, int]:
        """The bytes that have come in on each TCP connection, by its inode."""
        found, extension = {}, 1 << (_INFO - 1)
        for family in (socket.AF_INET, socket.AF_INET6):
            request = struct.pack("BBBxI48x", family, socket.IPPROTO_TCP, extension, _RECEIVING)
            with contextlib.suppress(OSError, struct.error):
                for message in _messages(self._pid, request):
                    (inode,) = struct.unpack_from("I", message, _INODE)
                    found[inode] = _bytes_received(
                        _attributes(message[_INODE + 4 :]).get(_INFO, b"")
                    )
        return found

    def listeners(self, inode: int) -> list[int]:
        """The sockets of this machine that listen on the port at a TCP connection's far end."""
        client = self._internet.get(inode)
        if client is None or not client.is_connected or client.accepted:
            return []
        port = client.address.rpartition(":")[2]
        found = ((number, s) for number, s in self._internet.items() if s.kind == "listener")
        return [number for number, s in found if s.address.rpartition(":")[2] == port]

    def get(self, inode: int) -> Socket:
        return self._unix.get(inode) or self._internet.get(inode) or Socket("other")


@contextlib.contextmanager
def borrowed(pid: int, fd: int) -> Iterator[int]:
    """A copy of another process's descriptor, for asking about; -1 where that is forbidden."""
    copy = -1
    # By number, since builds made for old systems, such as conda's, lack os.pidfd_open.
    if (handle := proc.libc("syscall", _PIDFD_OPEN, pid, 0)) >= 0:
        copy = proc.libc("syscall", _PIDFD_GETFD, handle, fd, 0)
        os.close(handle)
    try:
        yield copy
    finally:
        if copy >= 0:
            os.close(copy)


def _options(pid: int, fd: int, level: int, *names: int) -> list[bytes] | None:
    with borrowed(pid, fd) as copy, contextlib.suppress(OSError, ValueError):
        # Under a default timeout, Python would set O_NONBLOCK, which the program's own descriptor
        # shares. It leaves the flag alone if it is told that the socket has it already.
        handle = socket.socket(type=socket.SOCK_STREAM | socket.SOCK_NONBLOCK, fileno=copy)
        try:
            return [handle.getsockopt(level, name, _BYTES_RECEIVED + 8) for name in names]
        finally:
            handle.detach()
    return None


def has_timeout(pid: int, fd: int) -> bool | None:
    """SO_RCVTIMEO and SO_SNDTIMEO make a call timed without showing in its arguments."""
    limits = _options(pid, fd, socket.SOL_SOCKET, socket.SO_RCVTIMEO, socket.SO_SNDTIMEO)
    return None if limits is None else any(map(any, limits))


def received(pid: int, fd: int) -> int | None:
    """The bytes that have come in on a TCP connection; None where that cannot be asked."""
    answers = _options(pid, fd, socket.IPPROTO_TCP, socket.TCP_INFO)
    return _bytes_received(answers[0]) if answers else None
