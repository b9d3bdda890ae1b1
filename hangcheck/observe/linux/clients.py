"""List the connections that a TCP port has had lately, to show that a server still gets clients.

A closed connection stays in the kernel's table for a minute, in the state TIME_WAIT. So even a
request that began and ended between two looks leaves a row there.
"""

from hangcheck.observe.linux import proc


def recent_clients(pid: int, port: int) -> frozenset[bytes]:
    """Return the two addresses of each connection to the port, in the process's network."""
    suffix = b":%04X" % port
    connections = set()
    for table in ("tcp", "tcp6"):
        for row in proc.read(f"/proc/{pid}/net/{table}").splitlines():
            if suffix in row:  # This is far cheaper than splitting every row.
                _, local, remote, *_ = row.split()
                if local.endswith(suffix) or remote.endswith(suffix):
                    connections.add(local + remote)
    return frozenset(connections)
