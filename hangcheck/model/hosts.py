"""What the collector on one host sends back to `hangcheck attach --via` and its kin."""

from dataclasses import dataclass, field

from hangcheck.model.report import Report


@dataclass(slots=True)
class Connection:
    """One end of a TCP connection, or a listener, which has no `remote`."""

    local: str
    remote: str = ""
    pid: int = 0
    """0 for a connection that no one has accepted yet."""
    fd: int = 0


@dataclass(slots=True)
class HostReply:
    name: str = ""
    reports: list[Report] = field(default_factory=list)
    """One for each tree of processes."""
    connections: list[Connection] = field(default_factory=list)
    ranks_behind: list[int] = field(default_factory=list)
    """Those of the whole job that have called the fewest collectives, if NCCL tells."""
    notes: list[str] = field(default_factory=list)
    failure: str = ""
    """Why the host gave no answer, if it gave none."""
