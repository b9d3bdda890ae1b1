"""Run a command where it can harm nothing: `python confine.py FOLDER PATH... -- COMMAND...`.

It gets namespaces of its own, and a new root that goes with it. Of the machine's files it sees only
the folder, which it can write, and the paths, which it can only read. It has only loopback, sees no
other process, and has no rights to undo this. This file is run by its path, with nothing of
hangcheck's imported.

A read-only mount does not stop a write to a Unix socket or a FIFO. So each folder is shown through
an overlay, which has inodes of its own: no one outside listens on those.
"""

import contextlib
import ctypes
import fcntl
import os
import re
import signal
import socket
import struct
import sys
from typing import NoReturn

REFUSED = 125
# From sched.h, mount.h, prctl.h and sockios.h.
_NEW_USER, _NEW_MOUNT, _NEW_NET, _NEW_PID, _NEW_IPC = 1 << 28, 1 << 17, 1 << 30, 1 << 29, 1 << 27
_READ_ONLY, _BIND, _RECURSIVE, _PRIVATE, _NO_SPECIALS = 1, 1 << 12, 1 << 14, 1 << 18, 2 | 4 | 8
_MOUNT_SETATTR, _AT_RECURSIVE, _HERE = 442, 0x8000, -100
_DEATH_SIGNAL, _DROP_BOUNDING, _NO_NEW_PRIVILEGES = 1, 24, 38
_SET_FLAGS, _UP = 0x8914, 1
_DEVICES = ("null", "zero", "full", "random", "urandom", "nvidia", "accel", "dri", "kfd", "vfio")
_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc", "/nix/store", "/gnu/store")
_MADE_ANEW, _KERNELS_OWN = ("/dev", "/proc", "/sys"), ("/proc/", "/sys/")
_MOST_LINKS = 20_000


def _call(name: str, *arguments: object) -> None:
    words = [os.fsencode(each) if isinstance(each, str) else each for each in arguments]
    words = [ctypes.c_long(each) if isinstance(each, int) else each for each in words]
    if getattr(ctypes.CDLL(None, use_errno=True), name)(*words) < 0:
        raise OSError(ctypes.get_errno(), f"{name}: {os.strerror(ctypes.get_errno())}")


def _mount(source: str, target: str, kind: str | None, flags: int = 0, data: str = "") -> None:
    _call("mount", source, target, kind, flags, data)


def _set_read_only(path: str) -> None:
    change = struct.pack("4Q", _READ_ONLY, 0, 0, 0)
    _call("syscall", _MOUNT_SETATTR, _HERE, path, _AT_RECURSIVE, change, 32)


def _mount_points() -> set[str]:
    with open("/proc/self/mountinfo", errors="surrogateescape") as table:
        paths = [row.split(" ")[4] for row in table]
    return {re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), path) for path in paths}


class _NewRoot:
    """An empty file system in memory, into which the real files are put at their own paths."""

    def __init__(self, path: str) -> None:
        self.path, self._mounts = path, _mount_points()
        self._shown: set[str] = set()
        _mount("tmpfs", path, "tmpfs", 0, "mode=755")
        for folder in ("/dev/shm", "/dev/pts", "/dev/.empty", "/proc", "/tmp", "/var/tmp"):
            os.makedirs(path + folder)

    def bind(self, real: str, is_writable: bool = False) -> None:
        target = self.path + real
        os.makedirs(target if os.path.isdir(real) else os.path.dirname(target), exist_ok=True)
        if not os.path.lexists(target):
            os.mknod(target)
        _mount(real, target, None, _BIND | _RECURSIVE * (not is_writable))
        if not is_writable:
            _set_read_only(target)

    def _overlay(self, real: str) -> None:
        # Descriptors spare the escaping of paths. A read-only overlay needs two layers.
        layers = [os.open(folder, os.O_PATH) for folder in (real, f"{self.path}/dev/.empty")]
        lower = ":".join(f"/proc/self/fd/{fd}" for fd in layers)
        try:
            _mount("overlay", self.path + real, "overlay", _READ_ONLY, f"lowerdir={lower}")
        except OSError as error:
            raise OSError(error.errno, f"no overlay can be made of {real}") from None
        finally:
            for fd in layers:
                os.close(fd)

    def _copy_link(self, real: str) -> None:
        os.makedirs(os.path.dirname(self.path + real), exist_ok=True)
        if not os.path.lexists(self.path + real):
            os.symlink(os.readlink(real), self.path + real)

    def _is_shown(self, real: str) -> bool:
        return any(f"{real}/".startswith(f"{shown.rstrip('/')}/") for shown in self._shown)

    def _put(self, real: str) -> None:
        """A link, a plain file or a folder. Whatever else it is stays out."""
        if real in _MADE_ANEW:
            return
        if os.path.islink(real):
            self._copy_link(real)
        elif os.path.isfile(real):
            self.bind(real)
        elif os.path.isdir(real) and os.access(real, os.R_OK | os.X_OK):
            os.makedirs(self.path + real, exist_ok=True)
            if any(mount.startswith(f"{real.rstrip('/')}/") for mount in self._mounts):
                for name in os.listdir(real):  # An overlay cannot span mounts.
                    self._put(os.path.join(real, name))
            else:
                self._overlay(real)

    def show(self, paths: list[str]) -> None:
        """Show these paths, and the links on the way to them."""
        existing = [path for path in paths if os.path.exists(path)]
        for real in sorted(set(map(os.path.realpath, existing))):  # A folder before what is in it.
            if not self._is_shown(real) and not f"{real}/".startswith(_KERNELS_OWN):
                self._put(real)
                self._shown.add(real)
        for path in existing:  # It grows by the targets of the links.
            while path != "/":
                link = os.path.join(os.path.realpath(os.path.dirname(path)), os.path.basename(path))
                if os.path.islink(link) and not link.startswith(_KERNELS_OWN):
                    self._copy_link(link)
                    target = os.path.join(os.path.dirname(link), os.readlink(link))
                    existing += [os.path.normpath(target)] * (len(existing) < _MOST_LINKS)
                path = os.path.dirname(path)

    def add_devices(self) -> None:
        for name in os.listdir("/dev"):
            if name.startswith(_DEVICES):
                self.bind(f"/dev/{name}")
        links = {"fd": "/proc/self/fd", "ptmx": "pts/ptmx"}
        links |= {f"std{name}": f"fd/{fd}" for fd, name in enumerate(("in", "out", "err"))}
        for name, target in links.items():
            os.symlink(target, f"{self.path}/dev/{name}")
        with contextlib.suppress(OSError):
            _mount("devpts", f"{self.path}/dev/pts", "devpts", 0, "ptmxmode=666")


def _arrange_files(folder: str, paths: list[str]) -> None:
    _mount("none", "/", None, _RECURSIVE | _PRIVATE)
    os.makedirs(place := f"{folder}/.root", exist_ok=True)
    root = _NewRoot(place)
    root.show([*_SYSTEM, *paths])
    root.add_devices()
    root.bind("/sys")
    root.bind(folder, is_writable=True)
    _mount("proc", f"{place}/proc", "proc", _READ_ONLY | _NO_SPECIALS)
    os.chroot(place)
    with contextlib.suppress(OSError):  # Libraries make their caches there.
        os.makedirs(os.path.expanduser("~"))


def _wait_as(child: int) -> NoReturn:
    """Pass SIGTERM on, reap every orphan, and end as the child does."""
    signal.signal(signal.SIGTERM, lambda *_: os.kill(child, signal.SIGTERM))
    while (ended := os.wait())[0] != child:
        pass
    os._exit(os.waitstatus_to_exitcode(ended[1]) & 0xFF)


def _enter(folder: str, paths: list[str], command: list[str]) -> None:
    user, group, cwd = os.geteuid(), os.getegid(), os.getcwd()
    _call("unshare", _NEW_USER | _NEW_MOUNT | _NEW_NET | _NEW_PID | _NEW_IPC)
    maps = {"setgroups": "deny", "uid_map": f"{user} {user} 1", "gid_map": f"{group} {group} 1"}
    for name, text in maps.items():
        with open(f"/proc/self/{name}", "w") as file:
            file.write(text)
    if child := os.fork():
        _wait_as(child)
    _call("prctl", _DEATH_SIGNAL, signal.SIGKILL, 0, 0, 0)  # With process 1, all the others go.
    _arrange_files(folder, paths)
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, _SET_FLAGS, struct.pack("16sh22x", b"lo", _UP))
    with open("/proc/sys/kernel/cap_last_cap") as last:
        for capability in range(int(last.read()) + 1):
            _call("prctl", _DROP_BOUNDING, capability, 0, 0, 0)
    _call("prctl", _NO_NEW_PRIVILEGES, 1, 0, 0, 0)
    os.chdir(cwd)
    if child := os.fork():
        _wait_as(child)
    os.execvp(command[0], command)


if __name__ == "__main__":
    try:
        split = sys.argv.index("--")
        _enter(os.path.realpath(sys.argv[1]), sys.argv[2:split], sys.argv[split + 1 :])
    except (OSError, AttributeError) as error:
        print(f"trials cannot be confined here ({error})", file=sys.stderr, flush=True)
        os._exit(REFUSED)
