"""Run a command where it can harm nothing: `python confine.py FOLDER PATH... -- COMMAND...`.

The command gets namespaces of its own, and a new root that ends with it. Of the machine's files it
sees only the folder, which it can write, and the paths, which it can only read. It has no network
but loopback, sees no other process, and has no rights to undo any of this. This file is run by its
path, and imports nothing of hangcheck's.

A read-only mount does not stop a write to a Unix socket or a FIFO. So each folder is shown through
an overlay, which has inodes of its own: no one outside listens on those.

There are three processes. The first stays outside the new PID namespace, which only its children
enter. The second is process 1 in there, and the third becomes the command.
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
"""The exit status if the confinement cannot be set up."""
KILL_ALL = signal.SIGUSR1
"""On this signal every confined process is killed, and this one exits once they have all gone."""

# These have the names and values of the kernel's headers.
_CLONE_NEWNS = 1 << 17
_CLONE_NEWIPC = 1 << 27
_CLONE_NEWUSER = 1 << 28
_CLONE_NEWPID = 1 << 29
_CLONE_NEWNET = 1 << 30
_MS_RDONLY = 1
_MS_NOSUID = 2
_MS_NODEV = 4
_MS_NOEXEC = 8
_MS_BIND = 1 << 12
_MS_REC = 1 << 14
_MS_PRIVATE = 1 << 18
_MOUNT_ATTR_RDONLY = 1
_SYS_MOUNT_SETATTR = 442
_AT_FDCWD = -100
_AT_RECURSIVE = 0x8000
_PR_SET_PDEATHSIG = 1
_PR_CAPBSET_DROP = 24
_PR_SET_NO_NEW_PRIVS = 38
_SIOCSIFFLAGS = 0x8914
_IFF_UP = 1

_DEVICE_PREFIXES = (
    "null", "zero", "full", "random", "urandom", "nvidia", "accel", "dri", "kfd", "vfio",
)  # fmt: skip
_DEVICE_LINKS = {
    "fd": "/proc/self/fd", "ptmx": "pts/ptmx", "stdin": "fd/0", "stdout": "fd/1", "stderr": "fd/2",
}  # fmt: skip
_SYSTEM_FOLDERS = (
    "/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc", "/nix/store", "/gnu/store",
)  # fmt: skip
_FOLDERS_SET_UP_APART = ("/dev", "/proc", "/sys")
_KERNEL_FOLDERS = ("/proc/", "/sys/")
_MOST_PATHS_FOLLOWED = 20_000


def _call_libc(function: str, *arguments: object) -> None:
    converted = [os.fsencode(each) if isinstance(each, str) else each for each in arguments]
    converted = [ctypes.c_long(each) if isinstance(each, int) else each for each in converted]
    if getattr(ctypes.CDLL(None, use_errno=True), function)(*converted) < 0:
        raise OSError(ctypes.get_errno(), f"{function}: {os.strerror(ctypes.get_errno())}")


def _mount(source: str, target: str, kind: str | None, flags: int = 0, options: str = "") -> None:
    _call_libc("mount", source, target, kind, flags, options)


def _set_read_only(path: str) -> None:
    """Make a mount read-only, together with all the mounts below it."""
    mount_attr = struct.pack("4Q", _MOUNT_ATTR_RDONLY, 0, 0, 0)
    arguments = (_AT_FDCWD, path, _AT_RECURSIVE, mount_attr, len(mount_attr))
    _call_libc("syscall", _SYS_MOUNT_SETATTR, *arguments)


def _mount_points() -> set[str]:
    with open("/proc/self/mountinfo", errors="surrogateescape") as table:
        paths = [row.split(" ")[4] for row in table]
    # The table writes a space, for example, as \040.
    return {re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), path) for path in paths}


class _NewRoot:
    """An empty file system in memory, into which the real files are put at their own paths."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._mount_points = _mount_points()
        self._shown: set[str] = set()
        _mount("tmpfs", path, "tmpfs", 0, "mode=755")
        for folder in ("/dev/shm", "/dev/pts", "/dev/.empty", "/proc", "/tmp", "/var/tmp"):
            os.makedirs(path + folder)

    def bind(self, real: str, is_writable: bool = False) -> None:
        target = self.path + real
        os.makedirs(target if os.path.isdir(real) else os.path.dirname(target), exist_ok=True)
        if not os.path.lexists(target):
            os.mknod(target)  # A file can be mounted only on a file.
        if is_writable:
            _mount(real, target, None, _MS_BIND)
        else:
            _mount(real, target, None, _MS_BIND | _MS_REC)
            _set_read_only(target)

    def _overlay(self, real: str) -> None:
        # Descriptors spare the escaping of paths. A read-only overlay needs two layers.
        layers = [os.open(folder, os.O_PATH) for folder in (real, f"{self.path}/dev/.empty")]
        lower = ":".join(f"/proc/self/fd/{fd}" for fd in layers)
        try:
            _mount("overlay", self.path + real, "overlay", _MS_RDONLY, f"lowerdir={lower}")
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

    def _show_entry(self, real: str) -> None:
        """Show a link, a plain file or a folder. Anything else, such as a socket, stays out."""
        if real in _FOLDERS_SET_UP_APART:
            return
        if os.path.islink(real):
            self._copy_link(real)
        elif os.path.isfile(real):
            self.bind(real)
        elif os.path.isdir(real) and os.access(real, os.R_OK | os.X_OK):
            os.makedirs(self.path + real, exist_ok=True)
            if any(mount.startswith(f"{real.rstrip('/')}/") for mount in self._mount_points):
                for name in os.listdir(real):  # An overlay cannot span mounts.
                    self._show_entry(os.path.join(real, name))
            else:
                self._overlay(real)

    def _copy_links_on_the_way(self, paths: list[str]) -> None:
        pending = list(paths)
        for path in pending:  # The list grows by the targets of the links.
            while path != "/":
                link = os.path.join(os.path.realpath(os.path.dirname(path)), os.path.basename(path))
                if os.path.islink(link) and not link.startswith(_KERNEL_FOLDERS):
                    self._copy_link(link)
                    if len(pending) < _MOST_PATHS_FOLLOWED:
                        target = os.path.join(os.path.dirname(link), os.readlink(link))
                        pending.append(os.path.normpath(target))
                path = os.path.dirname(path)

    def show(self, paths: list[str]) -> None:
        """Show these paths, and the links on the way to them."""
        existing = [path for path in paths if os.path.exists(path)]
        for real in sorted(set(map(os.path.realpath, existing))):  # A folder before what is in it.
            if not self._is_shown(real) and not f"{real}/".startswith(_KERNEL_FOLDERS):
                self._show_entry(real)
                self._shown.add(real)
        self._copy_links_on_the_way(existing)

    def add_devices(self) -> None:
        for name in os.listdir("/dev"):
            if name.startswith(_DEVICE_PREFIXES):
                self.bind(f"/dev/{name}")
        for name, target in _DEVICE_LINKS.items():
            os.symlink(target, f"{self.path}/dev/{name}")
        with contextlib.suppress(OSError):
            _mount("devpts", f"{self.path}/dev/pts", "devpts", 0, "ptmxmode=666")


def _enter_namespaces() -> None:
    """Enter new namespaces, as the same user and group."""
    user = os.geteuid()
    group = os.getegid()
    flags = _CLONE_NEWUSER | _CLONE_NEWNS | _CLONE_NEWNET | _CLONE_NEWPID | _CLONE_NEWIPC
    _call_libc("unshare", flags)
    # The kernel takes a `gid_map` from a plain user only once `setgroups` has been denied.
    maps = {"setgroups": "deny", "uid_map": f"{user} {user} 1", "gid_map": f"{group} {group} 1"}
    for name, text in maps.items():
        with open(f"/proc/self/{name}", "w") as file:
            file.write(text)


def _enter_new_root(folder: str, paths: list[str]) -> None:
    _mount("none", "/", None, _MS_REC | _MS_PRIVATE)
    root_path = f"{folder}/.root"
    os.makedirs(root_path, exist_ok=True)
    root = _NewRoot(root_path)
    root.show([*_SYSTEM_FOLDERS, *paths])
    root.add_devices()
    root.bind("/sys")
    root.bind(folder, is_writable=True)
    _mount("proc", f"{root_path}/proc", "proc", _MS_RDONLY | _MS_NOSUID | _MS_NODEV | _MS_NOEXEC)
    os.chroot(root_path)
    with contextlib.suppress(OSError):  # Libraries make their caches in the home folder.
        os.makedirs(os.path.expanduser("~"))


def _bring_loopback_up() -> None:
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, _SIOCSIFFLAGS, struct.pack("16sh22x", b"lo", _IFF_UP))  # An ifreq.


def _give_up_privileges() -> None:
    """See to it that no program which is run from here on has or gains any capability."""
    with open("/proc/sys/kernel/cap_last_cap") as last:
        for capability in range(int(last.read()) + 1):
            _call_libc("prctl", _PR_CAPBSET_DROP, capability, 0, 0, 0)
    _call_libc("prctl", _PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)


def _exit_with(child: int) -> NoReturn:
    """Pass SIGTERM on to a child, reap every orphan, and exit as the child does."""
    signal.signal(signal.SIGTERM, lambda *_: os.kill(child, signal.SIGTERM))
    while True:
        pid, status = os.wait()
        if pid == child:
            os._exit(os.waitstatus_to_exitcode(status) & 0xFF)


def _run_confined(folder: str, paths: list[str], command: list[str]) -> None:
    working_folder = os.getcwd()
    _enter_namespaces()
    if first_inside := os.fork():
        signal.signal(KILL_ALL, lambda *_: os.kill(first_inside, signal.SIGKILL))
        _exit_with(first_inside)
    # This is process 1. When it dies, the kernel kills all the others in its namespace.
    _call_libc("prctl", _PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)
    _enter_new_root(folder, paths)
    _bring_loopback_up()
    _give_up_privileges()
    os.chdir(working_folder)
    if child := os.fork():
        _exit_with(child)
    os.execvp(command[0], command)


if __name__ == "__main__":
    try:
        split = sys.argv.index("--")
        _run_confined(os.path.realpath(sys.argv[1]), sys.argv[2:split], sys.argv[split + 1 :])
    except (OSError, AttributeError) as error:  # The C library may lack a function.
        print(f"trials cannot be confined here ({error})", file=sys.stderr, flush=True)
        os._exit(REFUSED)
