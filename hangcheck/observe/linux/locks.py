"""Find who holds the file lock that a process waits for. See proc_locks(5).

/proc/locks lists each held lock, and under it the requests that it blocks:

    1: FLOCK  ADVISORY  WRITE 812 08:01:5243 0 EOF
    1: -> FLOCK  ADVISORY  WRITE 813 08:01:5243 0 EOF

The pid there is that of the process which took the lock, and a child may have inherited it since.
So the holders are found by the same line in the fdinfo of their descriptors.
"""

from hangcheck.observe.linux import proc

FileLock = tuple[bytes, ...]
"""The words of a lock's line: its type, mode, access, pid, device and inode, and range of bytes."""

_NO_PID = -1
"""The lock of an open file description (F_OFD_SETLKW) belongs to no process."""


def locks_blocking(pid: int, inode: str) -> set[FileLock]:
    """Return the locks for which the process waits on that file, or with no `inode` on any."""
    held: dict[bytes, FileLock] = {}
    blocking = set()
    # A lock and all its waiters are one record (locks_show in fs/locks.c).
    table = proc.read("/proc/locks", has_long_records=True)
    for number, *words in map(bytes.split, table.splitlines()):
        if words[0] != b"->":
            held[number] = tuple(words)
            continue
        waiter, file = words[4:6]
        is_that_file = not inode or file.endswith(f":{inode}".encode())
        if is_that_file and int(waiter) in (pid, _NO_PID):
            blocking.add(held.get(number, ()))
    return blocking


def locks_held_through(pid: int, fd: int) -> set[FileLock]:
    lines = proc.read(f"/proc/{pid}/fdinfo/{fd}").splitlines()
    return {tuple(line.split()[2:]) for line in lines if line.startswith(b"lock:")}


def is_any_lock_held() -> bool:
    return bool(proc.read("/proc/locks"))
