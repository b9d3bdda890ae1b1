"""Join the snapshots of several hosts into one, along the TCP connections between them."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from hangcheck.model.hosts import Connection, HostReply
from hangcheck.model.leads import Leads
from hangcheck.model.report import Report
from hangcheck.model.snapshot import Descriptor, Process, Snapshot

PID_STEP = 10_000_000
"""Two hosts may use one pid. Then each host's have another multiple of this added."""
_LOOPBACK = ("127.", "[::1]")


@dataclass(eq=False)
class Part:
    """One tree of processes on one host."""

    host: str
    report: Report
    snapshot: Snapshot


class HostLink(NamedTuple):
    """A connection that a thread of `part` waits on, and its far end."""

    part: Part
    process: Process
    end: Descriptor
    key: str
    far_part: Part
    far: Connection
    """If this is a listener, the connection has not been accepted yet."""


def find_links(replies: list[HostReply], parts: list[Part]) -> Iterator[HostLink]:
    owners = {(part.host, p.pid): (part, p) for part in parts for p in part.snapshot.processes}
    ends: dict[tuple[str, str, str], list[tuple[str, Connection]]] = defaultdict(list)
    listeners: dict[tuple[str, str], list[Connection]] = defaultdict(list)

    def scope(host: str, each: Connection) -> str:
        """Every host has the same loopback addresses."""
        return host if each.local.startswith(_LOOPBACK) else ""

    connections = [(reply.name, each) for reply in replies for each in reply.connections]
    for host, each in connections:
        if each.remote:
            ends[scope(host, each), each.local, each.remote].append((host, each))
        else:
            listeners[host, each.local.rpartition(":")[2]].append(each)
    for host, each in connections:
        part, process = owners.get((host, each.pid), (None, None))
        if not (part and process and each.remote and (end := process.descriptors.get(each.fd))):
            continue
        for far_host, far in ends.get((scope(host, each), each.remote, each.local), ()):
            for one in [far] if far.pid else listeners[far_host, far.local.rpartition(":")[2]]:
                far_part, _ = owners.get((far_host, one.pid), (part, None))
                if far_part is not part:
                    key = " ".join(sorted([each.local, each.remote]))
                    yield HostLink(part, process, end, key, far_part, one)


def join(parts: list[Part], links: list[HostLink]) -> Snapshot:
    """The first part leads. The parts' own snapshots are changed, and become parts of this one."""
    pids = [process.pid for part in parts for process in part.snapshot.processes]
    step = PID_STEP if len(set(pids)) < len(pids) else 0
    shifts = {part: number * step for number, part in enumerate(parts, 1)}
    for part in parts:
        own = {process.pid for process in part.snapshot.processes}
        for process in part.snapshot.processes:
            _make_unique(process, part.host, shifts[part], own)
    for link in links:
        end, pid = link.end, link.far.pid + shifts[link.far_part]
        end.key = link.key
        if link.far.remote:
            end.readers = end.writers = [*end.readers, pid]
            end.peers, end.outside = [*end.peers, (pid, link.far.fd)], False
        else:
            end.servers = [*end.servers, pid]
    # The hosts were read at different moments, so nothing can be proven of them together.
    whole = replace(parts[0].snapshot, processes=[], sites=[], notes=[], leads=Leads())
    whole.complete = whole.closed = False
    for snapshot in (part.snapshot for part in parts):
        whole.processes += snapshot.processes
        whole.sites += snapshot.sites
        whole.notes += [note for note in snapshot.notes if note not in whole.notes]
        for file, lines in list(snapshot.sources.items()):
            whole.sources[file] = lines | whole.sources.get(file, {})
        _add_leads(whole.leads, snapshot.leads)
    return whole


def _make_unique(process: Process, host: str, shift: int, own: set[int]) -> None:
    """Pids, and the kernel's names for pipes and shared memory, mean nothing on another host."""

    def pid(number: int) -> int:
        return number + shift if number in own else number and number + PID_STEP * 100

    def name(key: str) -> str:
        return key and f"{host} {key}"

    process.host, process.pid, process.ppid = host, pid(process.pid), pid(process.ppid)
    for obj in process.objects.values():
        obj.shared = name(obj.shared)
    for party in process.threads_and_tasks:
        party.reach = None  # It was read for a proof.
    for call in (thread.syscall for thread in process.threads if thread.syscall):
        call.shared, call.pid = name(call.shared), pid(call.pid)
    for end in process.descriptors.values():
        end.key, end.ends, end.pid = name(end.key), list(map(name, end.ends)), pid(end.pid)
        end.readers, end.writers = list(map(pid, end.readers)), list(map(pid, end.writers))
        end.servers = list(map(pid, end.servers))
        end.peers = [(pid(number), fd) for number, fd in end.peers]
        end.lock_holders = [(pid(number), fd) for number, fd in end.lock_holders]


def _add_leads(whole: Leads, more: Leads) -> None:
    shift = len(whole.statements)
    for statement in more.statements:
        whole.statements.append(replace(statement, callers=[n + shift for n in statement.callers]))
    for need in more.needs:
        suppliers = {index + shift: match for index, match in need.suppliers.items()}
        whole.needs.append(replace(need, suppliers=suppliers))
