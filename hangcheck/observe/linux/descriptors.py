"""Describe each descriptor that a thread waits on, and say who is at its other end.

This is the last step of a look, since the other end may be in any process of the tree. Wherever
that end is in doubt, the descriptor is marked `outside`, and no proof rests on it.
"""

import re
import stat

from hangcheck.model.hosts import Connection
from hangcheck.model.snapshot import Descriptor, Process, Syscall
from hangcheck.observe.linux import borrowing, locks, proc, rings
from hangcheck.observe.linux.maps import Maps
from hangcheck.observe.linux.namespaces import namespace_id
from hangcheck.observe.linux.open_files import (
    ACCELERATOR,
    EVENTFD_PREFIX,
    TERMINAL_MASTER_PREFIX,
    OpenFileIndex,
    read_fdinfo_field,
    read_target,
    socket_inode,
    socket_target,
)
from hangcheck.observe.linux.sockets import SocketTable

_STREAM_NAMES = {0: "stdin", 1: "stdout", 2: "stderr"}
_TERMINAL = re.compile(r"/dev/(tty|pts/|ptmx|console)")
_MOST_DESCRIBED = 4096
_MOST_FILES_SEARCHED_FOR_LOCKS = 4096
_MOST_HOLDERS_LISTED = 8
_MOST_FDS_IN_COUNTED_POLL = 8


class DescriptorReader:
    """Reads the descriptors of a tree for one look.

    `inherited` has the targets that came to the tree from outside. Only a `thorough` look searches
    the machine's other processes, and reads the rest of what a proof needs.
    """

    def __init__(self, processes: list[Process], inherited: set[str], thorough: bool) -> None:
        self._processes = processes
        self._thorough = thorough
        self._open = OpenFileIndex([process.pid for process in processes], inherited, thorough)
        self._socket_tables: dict[int, SocketTable] = {}
        """There is one table for each network namespace."""

    def fill_in(self) -> None:
        """Set each process's `descriptors`, and its other fields that depend on open files."""
        shared_futexes = []
        for process in self._processes:
            calls = [thread.syscall for thread in process.threads if thread.syscall]
            self._describe_awaited(process, calls)
            self._count_received_bytes(process, calls)
            shared_futexes += [call for call in calls if call.shared]
        if self._thorough:
            self._find_accelerators()
            self._find_unmapped_rings()
            self._find_locked_files()
            if any(process.descriptors for process in self._processes):
                self._find_exposed_processes()
        if shared_futexes:
            self._mark_futexes_mapped_outside(shared_futexes)

    def list_tcp_connections(self) -> list[Connection]:
        """Return the tree's TCP sockets, and the unaccepted connections of their networks."""
        connections = []
        for target, holders in self._open.inside.items():
            if target.startswith("socket:"):
                for pid, fd in holders[:_MOST_HOLDERS_LISTED]:
                    if addresses := self._sockets_of(pid).tcp_addresses.get(socket_inode(target)):
                        connections.append(Connection(*addresses, pid, fd))
        for table in self._socket_tables.values():
            connections += [Connection(*addresses) for addresses in table.unaccepted_connections]
        return connections

    def _sockets_of(self, pid: int) -> SocketTable:
        return self._socket_tables.setdefault(namespace_id(pid, "net"), SocketTable(pid))

    def _describe_awaited(self, process: Process, calls: list[Syscall]) -> None:
        awaited = sorted({fd for call in calls for fd in call.fds + call.write_fds})
        awaited_directly = {
            fd for call in calls if call.call != "poll" for fd in call.fds + call.write_fds
        }
        process.descriptors = {}
        for fd in awaited[:_MOST_DESCRIBED]:
            target = read_target(process.pid, fd)
            descriptor = self._describe(process.pid, fd, target, fd in awaited_directly)
            descriptor.ends.append(target)
            process.descriptors[fd] = descriptor

    def _describe(self, pid: int, fd: int, target: str, is_awaited_directly: bool) -> Descriptor:
        if target.startswith("pipe:"):
            return self._describe_pipe(pid, fd, target)
        if target.startswith("socket:"):
            return self._describe_socket(pid, fd, target, is_awaited_directly)
        if target.startswith(EVENTFD_PREFIX):
            pids = self._open.pids_with(target)
            has_no_id = target == EVENTFD_PREFIX  # An older kernel does not tell them apart.
            is_outside = has_no_id or self._open.is_open_outside(target)
            return Descriptor("event", target, "", pids, pids, is_outside)
        if target.startswith(TERMINAL_MASTER_PREFIX):
            path = "/dev/pts/" + target.removeprefix(TERMINAL_MASTER_PREFIX)
            pids = self._open.pids_with(path)
            return Descriptor("terminal", path, path, pids, pids, outside=True)
        if target == "anon_inode:[timerfd]":
            return Descriptor("timer", timed=read_fdinfo_field(pid, fd, "it_value") != "(0, 0)")
        if target == "anon_inode:[pidfd]":
            return Descriptor("pidfd", pid=int(read_fdinfo_field(pid, fd, "Pid") or 0))
        if target == "anon_inode:[signalfd]":
            return Descriptor("signal")
        if _TERMINAL.match(target):
            master = TERMINAL_MASTER_PREFIX + target.removeprefix("/dev/pts/")
            return Descriptor(
                "terminal", target, target, self._open.pids_with(master), outside=True
            )
        if target.startswith("/dev/") and not target.startswith("/dev/shm/"):
            return Descriptor("device", target, target, outside=True)
        if not target.startswith("/"):
            return Descriptor("other", target, target, outside=True)
        # A file must not be borrowed: closing the copy would wait for its server (fuse_flush).
        if proc.is_fifo(f"/proc/{pid}/fd/{fd}"):
            return Descriptor("fifo", target, target, *self._readers_and_writers(target), True)
        return self._describe_file(pid, fd, target)

    def _readers_and_writers(self, target: str) -> tuple[list[int], list[int]]:
        pids_with_access = self._open.pids_with_access
        return pids_with_access(target, stat.S_IRUSR), pids_with_access(target, stat.S_IWUSR)

    def _describe_pipe(self, pid: int, fd: int, target: str) -> Descriptor:
        """A pipe is named after the standard stream that it is, to the waiter or to anyone else."""
        numbers = [fd, *(number for _, number in self._open.inside.get(target, ()))]
        stream = next((_STREAM_NAMES[number] for number in numbers if number in _STREAM_NAMES), "")
        readers, writers = self._readers_and_writers(target)
        # A call blocks only while both ends are open. So an end that the tree lacks is elsewhere.
        is_outside = not readers or not writers or self._open.is_open_outside(target)
        capacity = borrowing.pipe_capacity(pid, fd) if self._thorough else 0
        return Descriptor("pipe", target, stream, readers, writers, is_outside, capacity=capacity)

    def _describe_socket(
        self, pid: int, fd: int, target: str, is_awaited_directly: bool
    ) -> Descriptor:
        inode = socket_inode(target)
        sockets = self._sockets_of(pid)
        end = sockets.look_up(inode)
        peer = socket_target(end.peer)
        peer_pids = self._open.pids_with(peer)
        # A socket's own timeout ends a read or a write, but not a poll.
        has_timeout = borrowing.socket_has_timeout(pid, fd) if is_awaited_directly else False
        descriptor = Descriptor(
            end.kind,
            key=socket_target(min(inode, end.peer or inode)),  # Both ends get the same key.
            path=end.address,
            readers=peer_pids,
            writers=peer_pids,
            outside=not peer_pids or any(map(self._open.is_open_outside, (target, peer))),
            # Data in flight has the kernel's own timers behind it.
            timed=has_timeout if end.is_settled else True,
            only_in_flight=not end.is_settled and not has_timeout,
            ends=[peer],
            accepted=end.is_accepted,
            peers=self._open.inside.get(peer, [])[:_MOST_HOLDERS_LISTED],
        )
        if not end.peer:
            for listener in sockets.listeners_for(inode):
                descriptor.servers += self._open.pids_with(socket_target(listener))
        return descriptor

    def _describe_file(self, pid: int, fd: int, target: str) -> Descriptor:
        """Describe a file, with the holders of any lock on it for which the process waits."""
        descriptor = Descriptor("file", target, target, outside=True)
        inode = read_fdinfo_field(pid, fd, "ino")
        blocking = locks.locks_blocking(pid, inode)
        if not blocking:
            return descriptor
        # A holder may have the file under another name. But before Linux 5.14, fdinfo has no inode
        # to match it by, so the name must do.
        names = [name for name in self._open.inside if name.startswith("/")] if inode else [target]
        held_inside: set[locks.FileLock] = set()
        for name in names:
            for holder in self._open.inside.get(name, ()):
                if held := blocking & locks.locks_held_through(*holder):
                    held_inside |= held
                    descriptor.lock_holders.append(holder)
        held_names = {read_target(*holder) for holder in descriptor.lock_holders}
        descriptor.ends = sorted(held_names - {target})
        is_open_outside = any(map(self._open.is_open_outside, {target, *held_names}))
        descriptor.outside = is_open_outside or held_inside != blocking
        return descriptor

    def _count_received_bytes(self, process: Process, calls: list[Syscall]) -> None:
        """Python reads a socket that has a timeout by polling it. The count shows data arriving."""
        polled = {
            fd
            for call in calls
            if call.call == "poll" and call.timed and len(call.fds) <= _MOST_FDS_IN_COUNTED_POLL
            for fd in call.fds
        }
        for fd in polled & process.descriptors.keys():
            descriptor = process.descriptors[fd]
            if descriptor.kind == "network":
                descriptor.received = self._bytes_received(process.pid, fd, descriptor.ends[-1])

    def _bytes_received(self, pid: int, fd: int, target: str) -> int:
        """Borrowing one socket is cheaper than listing all, but is not allowed everywhere."""
        if (count := borrowing.tcp_bytes_received(pid, fd)) is not None:
            return count
        return self._sockets_of(pid).tcp_bytes_received.get(socket_inode(target), 0)

    def _find_accelerators(self) -> None:
        targets = filter(ACCELERATOR.match, self._open.inside)
        users = {target: self._open.pids_with(target) for target in targets}
        for process in self._processes:
            process.devices = [target for target, pids in users.items() if process.pid in pids]

    def _find_unmapped_rings(self) -> None:
        """A ring made with IORING_SETUP_NO_MMAP (io_uring/io_uring.c) shows in no mapping."""
        holders = self._open.inside.get(rings.IO_URING_LINK, ())
        pids = {pid for pid, fd in holders if not rings.is_empty_epoll_batch(pid, fd)}
        for process in self._processes:
            process.async_io |= process.pid in pids

    def _find_locked_files(self) -> None:
        """List all descriptors on locked files, since one who polls for a lock is no waiter."""
        processes = {process.pid: process for process in self._processes}
        for process in self._processes:
            process.locked = {}
            process.locked_out = {}
        paths = [name for name in self._open.inside if name[:1] == "/" and name[:5] != "/dev/"]
        if not paths or not locks.is_any_lock_held():  # The kernel takes 10 ms to answer that.
            return
        for path in paths[:_MOST_FILES_SEARCHED_FOR_LOCKS]:
            holders = self._open.inside[path]
            lock_holders = {holder for holder in holders if locks.locks_held_through(*holder)}
            if not lock_holders:
                continue
            for pid, fd in holders:
                if (pid, fd) in lock_holders:
                    processes[pid].locked[fd] = path
                else:
                    processes[pid].locked_out[fd] = path

    def _find_exposed_processes(self) -> None:
        exposed = set()
        for target, holders in self._open.inside.items():
            if target.startswith("socket:") and target not in self._open.inherited:
                pid, fd = holders[0]
                if self._may_hide_descriptor(pid, fd, target):
                    exposed.add(pid)
        for process in self._processes:
            process.exposed = process.pid in exposed

    def _may_hide_descriptor(self, pid: int, fd: int, target: str) -> bool:
        """Return whether a descriptor may have been sent over this socket, and be out of sight.

        That is so while it waits in a queue, and once it has reached a process that is unreadable.
        """
        end = self._sockets_of(pid).look_up(socket_inode(target))
        queued = read_fdinfo_field(pid, fd, "scm_fds")
        # Older kernels lack this count (unix_show_fdinfo), so any message may hold one there.
        may_have_queued = queued != "0" if queued else end.has_unread_data
        if may_have_queued:
            return True
        peer = socket_target(end.peer)
        if end.kind != "unix" or not end.is_connected or peer in self._open.inside:
            return False
        outsider = self._open.outside.get(peer)
        return outsider is None or read_fdinfo_field(*outsider, "scm_fds") != "0"

    def _mark_futexes_mapped_outside(self, calls: list[Syscall]) -> None:
        mapped_outside = {
            mapping.file for pid in self._open.outsiders for mapping in Maps(pid).shared_mappings()
        }
        for call in calls:
            call.outside = call.shared.rpartition("+")[0] in mapped_outside
