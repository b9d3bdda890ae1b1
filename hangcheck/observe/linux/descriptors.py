"""What each awaited descriptor is, and who is at its other end."""

import contextlib
import fcntl
import functools
import os
import re
import stat
from collections.abc import Iterator

from hangcheck.model.hosts import Connection
from hangcheck.model.snapshot import Descriptor, Process
from hangcheck.observe.linux import locks, proc, rings, sockets
from hangcheck.observe.linux.maps import Maps
from hangcheck.observe.linux.namespaces import namespace

_STREAMS = {0: "stdin", 1: "stdout", 2: "stderr"}
_TERMINAL = re.compile(r"/dev/(tty|pts/|ptmx|console)")
_ACCELERATOR = re.compile(r"/dev/(nvidia|accel|kfd|dri/|vfio|neuron|hl\d|infiniband|dxg|davinci)")
_EVENT = "anon_inode:[eventfd]"
_MASTER = "master of /dev/pts/"
_MOST, _FEW = 4096, 8


def _info(pid: int, fd: int, name: str) -> str:
    found = re.search(rf"^{name}:\s*(.*)", proc.read(f"/proc/{pid}/fdinfo/{fd}").decode(), re.M)
    return found[1] if found else ""


def open_on(pid: int, fd: int) -> str:
    """What a descriptor is open on. All eventfds, and all terminals' masters, have one link."""
    link = proc.link(f"/proc/{pid}/fd/{fd}")
    if link in ("/dev/ptmx", "/dev/pts/ptmx"):
        return _MASTER + _info(pid, fd, "tty-index")
    return link + _info(pid, fd, "eventfd-id") if link == _EVENT else link


def data_passed(pid: int, fd: int) -> str:
    """A file's position. A pipe has none, so there it is all that the process has read."""
    flags = int(_info(pid, fd, "flags") or "0", 8)
    if open_on(pid, fd).startswith("pipe:") and not flags & os.O_WRONLY:
        return proc.read(f"/proc/{pid}/io").decode().partition("\n")[0]
    return "" if flags & os.O_APPEND else _info(pid, fd, "pos")


def _open_files(pid: int) -> Iterator[tuple[int, str]]:
    return ((fd, open_on(pid, fd)) for fd in proc.numbers(f"/proc/{pid}/fd"))


def open_devices(pid: int) -> list[str]:
    """The accelerators that one process has open."""
    return sorted({name for _, name in _open_files(pid) if _ACCELERATOR.match(name)})


class Descriptors:
    """The open files of a tree, read once for one look. `given` came to it from outside."""

    def __init__(self, processes: list[Process], given: set[str], thorough: bool) -> None:
        self._processes, self._given, self._thorough = processes, given, thorough
        self._networks: dict[int, sockets.Sockets] = {}

    def _sockets(self, pid: int) -> sockets.Sockets:
        return self._networks.setdefault(namespace(pid, "net"), sockets.Sockets(pid))

    @functools.cached_property
    def _holders(self) -> dict[str, list[tuple[int, int]]]:
        found: dict[str, list[tuple[int, int]]] = {}
        for process in self._processes:
            for fd, target in _open_files(process.pid):
                found.setdefault(target, []).append((process.pid, fd))
        return found

    @functools.cached_property
    def _outsiders(self) -> list[int]:
        inside = {process.pid for process in self._processes}
        everyone = proc.numbers("/proc") if self._thorough else []
        return [pid for pid in everyone if pid not in inside]

    @functools.cached_property
    def _held_outside(self) -> dict[str, tuple[int, int]]:
        return {target: (pid, fd) for pid in self._outsiders for fd, target in _open_files(pid)}

    def _is_outside(self, target: str) -> bool:
        return target in self._given or target in self._held_outside

    def fill(self) -> None:
        shared = []
        for process in self._processes:
            calls = [thread.syscall for thread in process.threads if thread.syscall]
            shared += [call for call in calls if call.shared]
            direct = {fd for c in calls if c.call != "poll" for fd in c.fds + c.write_fds}
            wanted = sorted({fd for call in calls for fd in call.fds + call.write_fds})
            process.descriptors = {
                fd: self._describe(process.pid, fd, fd in direct) for fd in wanted[:_MOST]
            }
            timed = (c.fds for c in calls if c.call == "poll" and c.timed and len(c.fds) <= _FEW)
            for fd in {fd for fds in timed for fd in fds} & process.descriptors.keys():
                if (end := process.descriptors[fd]).kind == "network":
                    end.received = self._received(process.pid, fd, end)
        if self._thorough:
            self._find_devices()
            self._find_unmapped_rings()
            self._find_locks()
            if any(process.descriptors for process in self._processes):
                self._find_exposure()
        if shared:
            mapped = {file for pid in self._outsiders for *_, file in Maps(pid).shared()}
            for call in shared:
                call.outside = call.shared.rpartition("+")[0] in mapped

    def tcp_connections(self) -> list[Connection]:
        found, networks = [], {}
        for target in (name for name in self._holders if name.startswith("socket:")):
            for pid, fd in self._holders[target][:_FEW]:
                table = networks[id(self._sockets(pid))] = self._sockets(pid)
                if addresses := table.tcp_addresses.get(int(target[8:-1])):
                    found.append(Connection(*addresses, pid, fd))
        return found + [Connection(*each) for n in networks.values() for each in n.unaccepted]

    def _received(self, pid: int, fd: int, end: Descriptor) -> int:
        """Borrowing one socket is cheaper than listing all, but Docker's seccomp forbids it."""
        if (count := sockets.received(pid, fd)) is not None:
            return count
        return self._sockets(pid).received.get(int(end.ends[-1][8:-1]), 0)

    def _find_devices(self) -> None:
        devices = {name: self._pids(name) for name in self._holders if _ACCELERATOR.match(name)}
        for process in self._processes:
            process.devices = [name for name, pids in devices.items() if process.pid in pids]

    def _find_unmapped_rings(self) -> None:
        """A ring made with IORING_SETUP_NO_MMAP (io_uring/io_uring.c) shows in no mapping."""
        holders = self._holders.get(rings.RING, ())
        pids = {pid for pid, fd in holders if not rings.is_empty_batch(pid, fd)}
        for process in self._processes:
            process.async_io |= process.pid in pids

    def _find_locks(self) -> None:
        """One who polls for a file's lock is not among its waiters, so only the holders show."""
        processes = {process.pid: process for process in self._processes}
        for process in self._processes:
            process.locked, process.locked_out = {}, {}
        files = [name for name in self._holders if name.startswith("/") and name[:5] != "/dev/"]
        for name in files[:_MOST] if locks.any_held() else ():
            holders = {each: bool(locks.through(*each)) for each in self._holders[name]}
            for pid, fd in holders if any(holders.values()) else ():
                process = processes[pid]
                (process.locked if holders[pid, fd] else process.locked_out)[fd] = name

    def _find_exposure(self) -> None:
        """Descriptors travel over Unix sockets. One is out of sight while it waits in a queue, and
        once it has reached a process that cannot be read."""
        exposed = set()
        for target in (
            t for t in self._holders if t.startswith("socket:") and t not in self._given
        ):
            pid, fd = self._holders[target][0]
            found = self._sockets(pid).get(int(target[8:-1]))
            peer = f"socket:[{found.peer}]"
            # Older kernels lack this count (unix_show_fdinfo), so any message may hold one there.
            queued = _info(pid, fd, "scm_fds")
            if queued != "0" if queued else found.has_unread_data:
                exposed.add(pid)
            elif found.kind == "unix" and found.is_connected and peer not in self._holders:
                holder = self._held_outside.get(peer)
                if holder is None or _info(*holder, "scm_fds") != "0":
                    exposed.add(pid)
        for process in self._processes:
            process.exposed = process.pid in exposed

    def _describe(self, pid: int, fd: int, direct: bool) -> Descriptor:
        target = open_on(pid, fd)
        found = self._sort(pid, fd, target, direct)
        found.ends.append(target)
        return found

    def _sort(self, pid: int, fd: int, target: str, direct: bool) -> Descriptor:
        if target.startswith("pipe:"):
            return self._pipe(pid, fd, target)
        if target.startswith("socket:"):
            return self._socket(pid, fd, target, direct)
        if target.startswith(_EVENT):
            pids, outside = self._pids(target), target == _EVENT or self._is_outside(target)
            return Descriptor("event", target, "", pids, pids, outside)
        if target.startswith(_MASTER):
            path = "/dev/pts/" + target.removeprefix(_MASTER)
            pids = self._pids(path)
            return Descriptor("terminal", path, path, pids, pids, outside=True)
        if target == "anon_inode:[timerfd]":
            return Descriptor("timer", timed=_info(pid, fd, "it_value") != "(0, 0)")
        if target == "anon_inode:[pidfd]":
            return Descriptor("pidfd", pid=int(_info(pid, fd, "Pid") or 0))
        if target == "anon_inode:[signalfd]":
            return Descriptor("signal")
        if _TERMINAL.match(target):
            readers = self._pids(_MASTER + target.removeprefix("/dev/pts/"))
            return Descriptor("terminal", target, target, readers, outside=True)
        if target.startswith("/dev/") and not target.startswith("/dev/shm/"):
            return Descriptor("device", target, target, outside=True)
        if not target.startswith("/"):
            return Descriptor("other", target, target, outside=True)
        return self._file(pid, fd, target)

    def _pids(self, target: str) -> list[int]:
        return sorted({pid for pid, _ in self._holders.get(target, ())})

    def _ends(self, target: str, mode: int) -> list[int]:
        pids = set()
        for pid, fd in self._holders.get(target, ()):
            with contextlib.suppress(OSError):
                if os.lstat(f"/proc/{pid}/fd/{fd}").st_mode & mode:
                    pids.add(pid)
        return sorted(pids)

    def _pipe(self, pid: int, fd: int, target: str) -> Descriptor:
        numbers = [fd, *(number for _, number in self._holders.get(target, ()))]
        stream = next((_STREAMS[number] for number in numbers if number in _STREAMS), "")
        readers, writers = self._ends(target, stat.S_IRUSR), self._ends(target, stat.S_IWUSR)
        outside = not readers or not writers or self._is_outside(target)
        capacity = self._capacity(pid, fd) if self._thorough else 0
        return Descriptor("pipe", target, stream, readers, writers, outside, capacity=capacity)

    def _capacity(self, pid: int, fd: int) -> int:
        with sockets.borrowed(pid, fd) as copy, contextlib.suppress(OSError, ValueError):
            return fcntl.fcntl(copy, fcntl.F_GETPIPE_SZ)
        return 0

    def _socket(self, pid: int, fd: int, target: str, direct: bool) -> Descriptor:
        inode = int(target[8:-1])
        kind, peer, address, settled, accepted, *_ = self._sockets(pid).get(inode)
        other = f"socket:[{peer}]"
        pids = self._pids(other)
        outside = not pids or self._is_outside(target) or self._is_outside(other)
        # Data in flight has the kernel's own timers behind it.
        has_limit = sockets.has_timeout(pid, fd) if direct else False
        timed = not settled or has_limit
        key = f"socket:[{min(inode, peer or inode)}]"
        found = Descriptor(kind, key, address, pids, pids, outside, timed, ends=[other])
        found.only_in_flight = not (settled or has_limit)
        found.accepted, found.peers = accepted, self._holders.get(other, [])[:_FEW]
        for listener in () if peer else self._sockets(pid).listeners(inode):
            found.servers += self._pids(f"socket:[{listener}]")
        return found

    def _file(self, pid: int, fd: int, target: str) -> Descriptor:
        # A file must not be borrowed: closing the copy would wait for its server (fuse_flush).
        if proc.is_fifo(f"/proc/{pid}/fd/{fd}"):
            writers = self._ends(target, stat.S_IWUSR)
            readers = self._ends(target, stat.S_IRUSR)
            return Descriptor("fifo", target, target, readers, writers, outside=True)
        found = Descriptor("file", target, target, outside=self._is_outside(target))
        inode = _info(pid, fd, "ino")  # Before Linux 5.14 there is none, so the name must do.
        blockers = locks.blocking(pid, inode)
        taken = [
            (holder, lock)
            for name, holders in self._holders.items()
            if blockers and (name.startswith("/") if inode else name == target)
            for holder in holders
            for lock in blockers & locks.through(*holder)
        ]
        found.lock_holders = list(dict.fromkeys(holder for holder, _ in taken))
        names = {open_on(*holder) for holder in found.lock_holders}
        found.ends = sorted(names - {target})
        found.outside |= not taken or blockers != {lock for _, lock in taken}
        found.outside |= any(map(self._is_outside, names))
        return found
