"""Find what each descriptor is open on, and who else has that open.

A descriptor's *target* is its link in /proc/PID/fd, such as `pipe:[5243]` or a path. Two
descriptors with one target lead to the same thing, which is how a pipe's other end is found.
"""

import contextlib
import functools
import os
import re
from collections.abc import Iterator

from hangcheck.observe.linux import proc

EVENTFD_PREFIX = "anon_inode:[eventfd]"
TERMINAL_MASTER_PREFIX = "master of /dev/pts/"
ACCELERATOR = re.compile(r"/dev/(nvidia|accel|kfd|dri/|vfio|neuron|hl\d|infiniband|dxg|davinci)")

PidAndFd = tuple[int, int]


def read_fdinfo_field(pid: int, fd: int, name: str) -> str:
    text = proc.read(f"/proc/{pid}/fdinfo/{fd}").decode()
    line = re.search(rf"^{name}:\s*(.*)", text, re.MULTILINE)
    return line[1] if line else ""


def read_target(pid: int, fd: int) -> str:
    """All eventfds have the same link, as do all terminals' masters. So these get a number too."""
    link = proc.read_link(f"/proc/{pid}/fd/{fd}")
    if link in ("/dev/ptmx", "/dev/pts/ptmx"):
        return TERMINAL_MASTER_PREFIX + read_fdinfo_field(pid, fd, "tty-index")
    if link == EVENTFD_PREFIX:
        return link + read_fdinfo_field(pid, fd, "eventfd-id")
    return link


def socket_target(inode: int) -> str:
    return f"socket:[{inode}]"


def socket_inode(target: str) -> int:
    return int(target[len("socket:[") : -1])


def read_transfer_mark(pid: int, fd: int) -> str:
    """Return a text that changes as data passes through the descriptor.

    For a file that is its position. A pipe has none, so there it is the count of all that the
    process has read. A file that is appended to is taken for a log, and its text never changes.
    """
    flags = int(read_fdinfo_field(pid, fd, "flags") or "0", 8)
    if read_target(pid, fd).startswith("pipe:") and not flags & os.O_WRONLY:
        return proc.read(f"/proc/{pid}/io").decode().partition("\n")[0]
    return "" if flags & os.O_APPEND else read_fdinfo_field(pid, fd, "pos")


def list_open_accelerators(pid: int) -> list[str]:
    return sorted({target for _, target in _list_targets(pid) if ACCELERATOR.match(target)})


def _list_targets(pid: int) -> Iterator[tuple[int, str]]:
    return ((fd, read_target(pid, fd)) for fd in proc.list_numbers(f"/proc/{pid}/fd"))


class OpenFileIndex:
    """Who has each target open, inside the tree and outside it. Each list is read once, if needed.

    `inherited` has the targets that came to the tree from outside. The machine's other processes
    are searched only if `with_outsiders` is set.
    """

    def __init__(self, pids: list[int], inherited: set[str], with_outsiders: bool) -> None:
        self.inherited = inherited
        self._pids = pids
        self._with_outsiders = with_outsiders

    @functools.cached_property
    def inside(self) -> dict[str, list[PidAndFd]]:
        """All of the tree's descriptors, by target."""
        holders: dict[str, list[PidAndFd]] = {}
        for pid in self._pids:
            for fd, target in _list_targets(pid):
                holders.setdefault(target, []).append((pid, fd))
        return holders

    @functools.cached_property
    def outsiders(self) -> list[int]:
        members = set(self._pids)
        everyone = proc.list_numbers("/proc") if self._with_outsiders else []
        return [pid for pid in everyone if pid not in members]

    @functools.cached_property
    def outside(self) -> dict[str, PidAndFd]:
        """One descriptor for each target that an outsider has open."""
        return {target: (pid, fd) for pid in self.outsiders for fd, target in _list_targets(pid)}

    def is_open_outside(self, target: str) -> bool:
        return target in self.inherited or target in self.outside

    def pids_with(self, target: str) -> list[int]:
        """Return the processes of the tree that have the target open."""
        return sorted({pid for pid, _ in self.inside.get(target, ())})

    def pids_with_access(self, target: str, permission: int) -> list[int]:
        """Return the processes that have the target open to read (S_IRUSR) or to write (S_IWUSR).

        The permissions of the link in /proc/PID/fd show how the descriptor was opened.
        """
        pids = set()
        for pid, fd in self.inside.get(target, ()):
            with contextlib.suppress(OSError):
                if os.lstat(f"/proc/{pid}/fd/{fd}").st_mode & permission:
                    pids.add(pid)
        return sorted(pids)
