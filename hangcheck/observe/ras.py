"""Ask NCCL's RAS service which ranks have called fewer collectives than their peers.

From NCCL 2.28.7 on it answers in JSON. Any one host's service knows of the whole job.
"""

import contextlib
import json
import os
import socket
import time
from dataclasses import dataclass, field

from hangcheck.model import codec
from hangcheck.observe.platform import tcp_connections

_PORT, _SECONDS, _LARGEST = "28028", 8, 64 << 20
_QUESTION = b"TIMEOUT 5\nSET FORMAT json\nSTATUS\n"


@dataclass
class _Rank:
    rank: int
    host: str
    pid: int
    collective_counts: dict[str, int] = field(default_factory=dict)


@dataclass
class _Communicator:
    size: int
    ranks: list[_Rank]
    missing_ranks: list[_Rank] = field(default_factory=list)


@dataclass
class _Status:
    communicators: list[_Communicator]


def _ask(address: str) -> _Status:
    host, _, port = address.rpartition(":")
    due, reply = time.monotonic() + _SECONDS, b""
    with socket.create_connection((host.strip("[]"), int(port)), _SECONDS) as link:
        link.sendall(_QUESTION)
        while len(reply) < _LARGEST and time.monotonic() < due and (more := link.recv(1 << 20)):
            reply += more
    return codec.validate(_Status, json.loads(reply[reply.index(b"{") :]))


def _behind(status: _Status) -> list[int]:
    """The largest communicator is the whole job's, and its numbers are the job's ranks."""
    whole = max(status.communicators, key=lambda each: each.size)
    numbers = {(each.host, each.pid): each.rank for each in whole.ranks + whole.missing_ranks}
    behind, waiting = set(), set()
    for communicator in status.communicators:
        counts = {(r.host, r.pid): sum(r.collective_counts.values()) for r in communicator.ranks}
        fewest = min(counts.values(), default=0)
        if ahead := {process for process, count in counts.items() if count > fewest}:
            waiting |= ahead
            behind |= counts.keys() - ahead
    # A rank that is behind in one group, but waits in another, is not where the fault began.
    return sorted(numbers[process] for process in (behind - waiting) & numbers.keys())


def ranks_behind(pids: list[int]) -> list[int]:
    """Only a port that one of these processes listens on is asked, and only in its own network."""
    for each in tcp_connections(pids):
        if not each.remote and each.local.rpartition(":")[2] == _PORT:
            with contextlib.suppress(OSError, ValueError, codec.FormatError):
                if os.path.samefile(f"/proc/{each.pid}/ns/net", "/proc/self/ns/net"):
                    return _behind(_ask(each.local))
    return []
