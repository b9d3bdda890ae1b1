"""The story of a run: what happened when, and each process's CPU and memory meanwhile."""

import time
from collections.abc import Iterator
from typing import NamedTuple

from hangcheck.model import paths
from hangcheck.model.diagnosis import Diagnosis
from hangcheck.model.names import actor_key, capital
from hangcheck.model.report import Load, Report
from hangcheck.model.snapshot import Process, Snapshot, Thread
from hangcheck.render import view

_MOST_STARTS, _MOST_PAST = 100, 40
_WIDTH, _LANE = 720, 44
_MOST_LANES, _TICKS = 16, 4


class Moment(NamedTuple):
    time: float
    text: str
    pid: int = 0
    """The process whose lane has it; 0 for the whole program."""
    is_bad: bool = False


def clock(when: float, with_date: bool = False) -> str:
    form = "%Y-%m-%d %H:%M:%S %Z" if with_date else "%H:%M:%S"
    try:
        return time.strftime(form, time.localtime(when))
    except (OverflowError, OSError, ValueError):  # A damaged report may have any number here.
        return "?"


def moments(report: Report) -> list[Moment]:
    if not report.started or (snapshot := report.snapshot) is None:
        return []
    found = [Moment(report.started, "The program starts")]
    found += (each for process in snapshot.processes[1:] for each in _start(process))
    found += _waits(snapshot, report.diagnosis) if report.diagnosis else []
    past = sorted(each for process in snapshot.processes for each in _past(snapshot, process))
    found = sorted(sorted(found)[-_MOST_STARTS:] + past[-_MOST_PAST:])
    found += [Moment(report.last_progress, "Last progress seen")] * bool(report.last_progress)
    verdict = f"Verdict: {view.headline(report)}"
    found.sort()
    found.append(Moment(max(report.started + report.seconds, found[-1].time), verdict, 0, True))
    found += [Moment(report.cleared or 0, "The wait is over")] * bool(report.cleared)
    return [each._replace(time=max(each.time, report.started)) for each in found]


def _start(process: Process) -> Iterator[Moment]:
    if process.fork:
        frame = next((f for f in process.fork.frames if f.user), None)
        where = f" at {paths.at(frame.file, frame.line)}" if frame else ""
        yield Moment(process.fork.time, f"Process {process.pid} is forked{where}", process.pid)
    elif process.started:
        yield Moment(process.started, f"Process {process.pid} ({process.name}) starts", process.pid)


def _waits(snapshot: Snapshot, diagnosis: Diagnosis) -> Iterator[Moment]:
    """When those on the chain began, and when they were first seen where they are."""
    links = {link.actor: link for link in diagnosis.chain}
    for process in snapshot.processes:
        for party in process.threads_and_tasks:
            if not (link := links.get(actor_key(process, party))):
                continue
            if isinstance(party, Thread) and party.born and not party.main:
                at = party.started and f" at {paths.at(party.started.file, party.started.line)}"
                yield Moment(party.born, f"{link.label} is started{at or ''}", process.pid)
            if link.place and diagnosis.kind != "slow":
                waited = max(party.waited, party.activity.quiet if party.activity else 0)
                text = f"From here on, or sooner, {link.label} {link.text} ({link.place})"
                yield Moment(snapshot.time - waited, text, process.pid, True)


def _past(snapshot: Snapshot, process: Process) -> Iterator[Moment]:
    """Deaths, ends and exceptions. Of the starts, `_waits` has those that bear on the hang."""
    for death in (death for death in process.deaths if death.time):
        text = f"Death of {death.name}: {next(iter(death.cause.splitlines()), '')}"
        yield Moment(death.time, text, death.pid or process.pid, True)
    for event in (e for e in process.past if e.time and e.what in ("end", "exception")):
        actor = capital(view.actor_of(process, event, len(snapshot.processes) > 1))
        words = [actor, "raises" if event.cause else "ends", *event.cause.splitlines()[:1]]
        if frame := next((f for f in event.frames if f.user), None):
            words.append(f"({view.frame_title(frame)})")
        yield Moment(event.time, " ".join(words), event.pid or process.pid, bool(event.cause))


def load_words(load: Load) -> str:
    """One process's load in a sentence."""
    cpu = f"up to {max(load.cpu):.0%} of a core, and {load.cpu[-1]:.0%} at the end"
    memory = f"from {load.memory[0]} MB to {load.memory[-1]} MB"
    return f"Since {clock(load.times[0])}, process {load.pid} used {cpu}. Its memory went {memory}."


class Lane(NamedTuple):
    label: str
    y: int
    cpu: str
    """The points of a polygon."""
    memory: str
    """The points of a line."""
    scale: str
    marks: list[tuple[float, Moment]]


class Chart(NamedTuple):
    lanes: list[Lane]
    ticks: list[tuple[float, str]]
    rules: list[tuple[float, Moment]]
    """The moments of the whole program, which cross all lanes."""
    width: int = _WIDTH
    lane_height: int = _LANE


def chart(report: Report, found: list[Moment]) -> Chart | None:
    """A lane for each process, over the minutes for which the load is known, or the whole run."""
    if not found or report.snapshot is None:
        return None
    loads = {load.pid: load for load in report.load if load.times}
    end = max(each.time for each in found)
    start = min((load.times[0] for load in loads.values()), default=report.started)
    start = report.started if start - report.started < 10 else start

    def x(when: float) -> float:
        return round(_WIDTH * min(1, (when - start) / max(end - start, 0.001)), 1)

    shown = [each for each in found if each.time >= start]
    names = {process.pid: process.name for process in report.snapshot.processes}
    pids = [*(each.pid for each in shown if each.is_bad and each.pid), *names, *loads]
    lanes = []
    for index, pid in enumerate(sorted(list(dict.fromkeys(pids))[:_MOST_LANES])):
        cpu = memory = scale = ""
        if load := loads.get(pid):
            cores, size, xs = max(1, *load.cpu), max(1, *load.memory), list(map(x, load.times))
            cpu = _points([xs[0], *xs, xs[-1]], [0, *(each / cores for each in load.cpu), 0])
            memory = _points(xs, [each / size for each in load.memory])
            scale = f"{max(load.cpu):.0%}, {size} MB"
        marks = [(x(each.time), each) for each in shown if each.pid == pid]
        lanes.append(
            Lane(f"{pid} {names.get(pid, '(ended)')}", index * _LANE, cpu, memory, scale, marks)
        )
    steps = (start + (end - start) * step / _TICKS for step in range(_TICKS + 1))
    rules = [(x(each.time), each) for each in shown if not each.pid]
    return Chart(lanes, [(x(when), clock(when)) for when in steps], rules)


def _points(xs: list[float], shares: list[float]) -> str:
    heights = (_LANE - 4 - share * (_LANE - 10) for share in shares)
    return " ".join(f"{x},{y:.1f}" for x, y in zip(xs, heights, strict=False))
