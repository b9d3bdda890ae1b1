"""File locks, as /proc/locks and a descriptor's fdinfo list them. See proc_locks(5)."""

from hangcheck.observe.linux import proc

Lock = tuple[bytes, ...]
"""A file lock's sort, mode, access, pid, device and inode, and its first and last byte."""


def blocking(pid: int, inode: str) -> set[Lock]:
    """The locks behind which this process waits for that file. Each heads its waiters' lines.

    With no `inode`, those of any file count.
    """
    held: dict[bytes, Lock] = {}
    found = set()
    # A lock and all its waiters are one record (locks_show in fs/locks.c).
    table = proc.read("/proc/locks", has_long_records=True)
    for number, *words in map(bytes.split, table.splitlines()):
        if words[0] != b"->":
            held[number] = tuple(words)
        elif (not inode or words[5].endswith(f":{inode}".encode())) and int(words[4]) in (pid, -1):
            found.add(held.get(number, ()))  # The lock of an open file description has no pid.
    return found


def through(pid: int, fd: int) -> set[Lock]:
    """The locks that are held through this descriptor."""
    lines = proc.read(f"/proc/{pid}/fdinfo/{fd}").splitlines()
    return {tuple(line.split()[2:]) for line in lines if line.startswith(b"lock:")}


def any_held() -> bool:
    return bool(proc.read("/proc/locks"))
