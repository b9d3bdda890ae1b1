"""Ask NCCL's RAS service which ranks have called fewer collectives than their peers.

From NCCL 2.28.7 on, the service answers in JSON. The service of any one host knows of the whole
job. The dataclasses below name the parts of its answer that are used.
"""

import contextlib
import json
import os
import socket
import time
from dataclasses import dataclass, field

from hangcheck.model import codec
from hangcheck.observe.platform import tcp_connections

_RAS_PORT = "28028"
_MOST_SECONDS = 8
_MOST_REPLY_BYTES = 64 << 20
_STATUS_REQUEST = b"TIMEOUT 5\nSET FORMAT json\nSTATUS\n"


@dataclass
class _RasRank:
    rank: int
    host: str
    pid: int
    collective_counts: dict[str, int] = field(default_factory=dict)


@dataclass
class _RasCommunicator:
    size: int
    ranks: list[_RasRank]
    missing_ranks: list[_RasRank] = field(default_factory=list)


@dataclass
class _RasStatus:
    communicators: list[_RasCommunicator]


def ranks_behind(pids: list[int]) -> list[int]:
    """Return the ranks that lag, or [] if none of these processes has a service that answers.

    Only a port on which one of them listens is asked, and only if it is in our own network.
    """
    for connection in tcp_connections(pids):
        is_listener = not connection.remote
        if is_listener and connection.local.rpartition(":")[2] == _RAS_PORT:
            with contextlib.suppress(OSError, ValueError, codec.FormatError):
                if os.path.samefile(f"/proc/{connection.pid}/ns/net", "/proc/self/ns/net"):
                    return _find_lagging_ranks(_request_status(connection.local))
    return []


def _request_status(address: str) -> _RasStatus:
    host, _, port = address.rpartition(":")
    deadline = time.monotonic() + _MOST_SECONDS
    reply = b""
    with socket.create_connection((host.strip("[]"), int(port)), _MOST_SECONDS) as service:
        service.sendall(_STATUS_REQUEST)
        while len(reply) < _MOST_REPLY_BYTES and time.monotonic() < deadline:
            if not (more := service.recv(1 << 20)):
                break
            reply += more
    # The answers to the first two commands come before the JSON.
    return codec.validate(_RasStatus, json.loads(reply[reply.index(b"{") :]))


def _find_lagging_ranks(status: _RasStatus) -> list[int]:
    """Each communicator numbers its own ranks. The largest one's numbers are those of the job."""
    whole_job = max(status.communicators, key=lambda communicator: communicator.size)
    ranks = whole_job.ranks + whole_job.missing_ranks
    job_ranks = {(each.host, each.pid): each.rank for each in ranks}
    lagging: set[tuple[str, int]] = set()
    waiting: set[tuple[str, int]] = set()
    for communicator in status.communicators:
        counts = {
            (each.host, each.pid): sum(each.collective_counts.values())
            for each in communicator.ranks
        }
        fewest = min(counts.values(), default=0)
        if ahead := {process for process, count in counts.items() if count > fewest}:
            waiting |= ahead
            lagging |= counts.keys() - ahead
    # A rank that lags in one group, but waits in another, is not where the fault began.
    return sorted(job_ranks[process] for process in (lagging - waiting) & job_ranks.keys())
