"""The connections that a port has had, which linger in the kernel for a minute after they close."""

from hangcheck.observe.linux import proc


def recent_clients(pid: int, port: int) -> frozenset[bytes]:
    """Both ends of each TCP connection to this port, in the process's network namespace."""
    wanted, found = b":%04X" % port, set()
    for table in ("tcp", "tcp6"):
        for row in proc.read(f"/proc/{pid}/net/{table}").splitlines():
            if wanted in row:
                _, local, remote, *_ = row.split()
                found.update([local + remote] * (wanted in (local[-5:], remote[-5:])))
    return frozenset(found)
