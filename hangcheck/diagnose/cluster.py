"""One verdict from the replies of many hosts.

Ranks of a job are compared with each other. Other programs are joined where one waits on a
connection to another, and the group with the clearest fault leads.
"""

import copy
import itertools
import re
from collections import Counter, defaultdict
from dataclasses import replace

from hangcheck import causes
from hangcheck.causes.finding import listed, plural
from hangcheck.diagnose.job import blame_by_counts, diagnose_job, spans
from hangcheck.diagnose.joining import PID_STEP, HostLink, Part, find_links, join
from hangcheck.diagnose.ranks import Rank, state_of
from hangcheck.diagnose.verdict import diagnose
from hangcheck.model.diagnosis import PLAIN_WAITS, Diagnosis
from hangcheck.model.hosts import HostReply
from hangcheck.model.report import Report
from hangcheck.model.snapshot import Snapshot

_MOST_JOINED, _MOST_GROUPS, _MOST_SNAPSHOTS, _MOST_NAMED = 32, 32, 12, 5
_SHIFTED_PID = re.compile(r"(?<![\d.])\d{8,10}\b")


def diagnose_hosts(replies: list[HostReply]) -> Report | None:
    """None if no host has a process to tell of."""
    reports = ((reply.name, report) for reply in replies for report in reply.reports)
    parts = [Part(host, each, each.snapshot) for host, each in reports if each.snapshot]
    if not parts:
        return None
    ranks = [part for part in parts if part.report.job and part.report.job.world > 1]
    behind = next(filter(None, (reply.ranks_behind for reply in replies)), [])
    report = _of_job(ranks, behind) if ranks else _of_programs(replies, parts)
    assert report.diagnosis and report.snapshot
    _add_silent_hosts(report.diagnosis, [reply for reply in replies if reply.failure])
    notes = [f"{reply.name}: {note}" for reply in replies for note in reply.notes]
    report.snapshot.notes += notes[:_MOST_NAMED]
    return replace(report, job=None)


def _add_silent_hosts(diagnosis: Diagnosis, silent: list[HostReply]) -> None:
    """Most hangs of large jobs come from a machine, so one that is silent is a suspect."""
    if not silent:
        return
    names = [reply.name for reply in silent]
    diagnosis.summary += f" No answer came from {listed(names, _MOST_NAMED)}."
    diagnosis.evidence += [f"{each.name} {each.failure}." for each in silent[:_MOST_NAMED]]
    diagnosis.silent_hosts = names
    if diagnosis.kind in PLAIN_WAITS or not diagnosis.hosts:
        diagnosis.hosts, diagnosis.idle, diagnosis.is_healthy = names, False, False


def _of_job(parts: list[Part], behind: list[int]) -> Report:
    jobs = [(part.report.job, part) for part in parts if part.report.job]
    (name, world), _ = Counter((job.id, job.world) for job, _ in jobs).most_common(1)[0]
    present = {job.state.rank: (job, part) for job, part in reversed(jobs) if job.id == name}
    ranks = [Rank(job.state, part.report.diagnosis) for job, part in present.values()]
    absent = (rank for rank in range(world) if rank not in present)
    text = "on none of the hosts that answered"
    diagnosis = diagnose_job(
        ranks + [Rank(state_of(n, "missing", "is", "are", text)) for n in absent]
    )
    blame_by_counts(diagnosis, behind)
    culprits = [rank for rank in diagnosis.ranks if rank in present]
    diagnosis.hosts = list(dict.fromkeys(present[rank][1].host for rank in culprits))
    if culprits:
        who = f"Rank {culprits[0]} runs" if len(culprits) == 1 else f"Ranks {spans(culprits)} run"
        diagnosis.summary += f" {who} on {listed(diagnosis.hosts, _MOST_NAMED)}."
    elif diagnosis.ranks:
        diagnosis.fixes = []  # That for a missing rank speaks of a shared folder.
    firsts = [group.first for group in diagnosis.groups if group.first in present]
    shown = [present[rank] for rank in firsts[:_MOST_SNAPSHOTS] or [min(present)]]
    lead = shown[0][1]
    snapshot = Snapshot(
        [], "merge", lead.snapshot.time, lead.snapshot.cwd, system=lead.snapshot.system
    )
    for job, part in shown:
        for process in part.snapshot.processes:
            process.rank, process.world, process.host = job.state.rank, world, part.host
        snapshot.processes += part.snapshot.processes
        for file, lines in part.snapshot.sources.items():
            snapshot.sources.setdefault(file, {}).update(lines)
    return replace(lead.report, diagnosis=diagnosis, snapshot=snapshot)


def _of_programs(replies: list[HostReply], parts: list[Part]) -> Report:
    links: dict[Part, list[HostLink]] = defaultdict(list)
    for link in find_links(replies, parts):
        links[link.part].append(link)
    parts.sort(key=lambda part: (not links[part], _urgency(part.report)))
    found: list[tuple[Report, str]] = []
    joins = 0
    done: set[Part] = set()

    for part in (part for part in parts if part not in done):
        group = [part]
        for member in group if joins < _MOST_GROUPS else ():  # The list grows.
            awaited = dict.fromkeys(link.far_part for link in links[member])
            new = (each for each in awaited if each not in group)
            group += itertools.islice(new, _MOST_JOINED - len(group))
        done.update(group)
        inner = [link for each in group for link in links[each] if link.far_part in group]
        if len(group) > 1:
            snapshot = join(*copy.deepcopy((group, inner)))
            found.append(
                (replace(part.report, snapshot=snapshot, diagnosis=diagnose(snapshot)), "")
            )
            joins += 1
        # A host's own diagnosis stands too: its stuck threads may be none that others wait for.
        found += [(each.report, each.host) for each in group]
    return _located(*min(found, key=lambda pair: _urgency(pair[0])))


def _urgency(report: Report) -> tuple[bool, bool, int]:
    diagnosis = report.diagnosis or Diagnosis("unknown", "unknown", "")
    is_vague = diagnosis.kind in PLAIN_WAITS
    return diagnosis.idle, is_vague, 0 if is_vague else causes.EARLIEST_FIRST.index(diagnosis.kind)


def _located(report: Report, host: str) -> Report:
    """Name the hosts in a diagnosis, and give each process its own pid back."""
    assert report.diagnosis and report.snapshot
    diagnosis, processes = report.diagnosis, report.snapshot.processes
    hosts = {f"p{process.pid}": host or process.host for process in processes}

    def with_own_pids(text: str) -> str:
        def own(found: re.Match[str]) -> str:
            name = hosts.get(f"p{found[0]}")
            return f"{int(found[0]) % PID_STEP} on {name}" if name else found[0]

        return _SHIFTED_PID.sub(own, text)

    on_chain = []
    for link in diagnosis.chain:
        if name := next(filter(None, map(hosts.get, link.actor.split("-"))), ""):
            on_chain.append(name)
            label = _SHIFTED_PID.sub(lambda found: str(int(found[0]) % PID_STEP), link.label, 1)
            link.label = f"{name}: {label}"
        link.text = with_own_pids(link.text)
    for texts in (diagnosis.evidence, diagnosis.fixes, diagnosis.doubts):
        texts[:] = map(with_own_pids, texts)
    diagnosis.summary = with_own_pids(diagnosis.summary)
    if not diagnosis.idle:
        # A chain ends at its cause. In a ring, every host has a part in it.
        first = next((link.back for link in diagnosis.chain if link.back is not None), -1)
        diagnosis.hosts = list(dict.fromkeys(on_chain[first:])) or [host or processes[0].host]
        count = plural(len(diagnosis.hosts), "host")
        where = f"{count}: " * (len(diagnosis.hosts) > 1) + listed(diagnosis.hosts, _MOST_NAMED)
        diagnosis.summary += f" That is on {where}."
    return report
