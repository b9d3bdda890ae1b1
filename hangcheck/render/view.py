"""Work out the parts that every format shows: headline, grouped stacks, system and timeline."""

import shlex
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from itertools import groupby

from hangcheck.durations import format_duration
from hangcheck.model import paths
from hangcheck.model.diagnosis import Blame, Diagnosis, Link, StuckActor, Suspect
from hangcheck.model.names import actor_key, actor_label
from hangcheck.model.report import Report, Silence
from hangcheck.model.snapshot import Frame, PastEvent, Process, Task, Thread

_OUTCOMES = {
    "exited": "exited after {}",
    "hung": "ended after {}",
    "stalled": "ended by --stall after {}",
    "timeout": "timed out after {}",
    "interrupted": "interrupted after {}",
}

_MOST_TRACEBACKS = 10
_MOST_HANDLED = 3


@dataclass
class StackGroup:
    """Threads and tasks with equal stacks."""

    frames: list[Frame]
    native: list[str]
    state: str
    labels: list[str] = field(default_factory=list)
    keys: list[str] = field(default_factory=list)
    in_chain: bool = False
    runs_on: bool = False
    """True if a thread or task of the group runs, or wakes now and then."""

    @property
    def title(self) -> str:
        more = f" and {len(self.labels) - 3} more" if len(self.labels) > 3 else ""
        return ", ".join(self.labels[:3]) + more + (f" ({self.state})" if self.state else "")

    @property
    def runs(self) -> list[tuple[bool, list[Frame]]]:
        """The frames, innermost first, in runs of the user's own and of libraries'."""
        return [(user, list(run)) for user, run in groupby(self.frames, lambda frame: frame.user)]

    def lines(self, native_frames: int = 60) -> Iterator[str]:
        for symbol in self.native[:native_frames]:
            yield f"[native] {symbol}"
        for _, run in groupby(self.frames, lambda frame: (frame.file, frame.line, frame.function)):
            frame, *repeats = run
            yield frame_title(frame) + (f" (×{len(repeats) + 1})" if repeats else "")
            if frame.source:
                yield f"    {frame.source}"
            yield from (f"      {name} = {value}" for name, value in frame.locals.items())


def frame_title(frame: Frame) -> str:
    return (
        f"{paths.at(frame.file, frame.line)} in {frame.function}" if frame.line else frame.function
    )


def stuck_elsewhere(diagnosis: Diagnosis) -> list[tuple[str, StuckActor]]:
    """Return the actors stuck in the user's code outside the chain, with one label a place."""
    groups: dict[Hashable, list[StuckActor]] = {}
    for row in diagnosis.others:
        groups.setdefault((str(row.place), row.text), []).append(row)
    return [
        (first.label + (f" and {len(rest)} more" if rest else ""), first)
        for first, *rest in groups.values()
    ]


def stuck_lines(diagnosis: Diagnosis) -> list[str]:
    return [f"{label} at {row.place} {row.text}." for label, row in stuck_elsewhere(diagnosis)]


def request_lines(diagnosis: Diagnosis) -> list[str]:
    lines = []
    for each in diagnosis.requests:
        count = f"{each.count} {each.sort}s" if each.count > 1 else f"a {each.sort}"
        oldest = ", the oldest" if each.count > 1 else ","
        age = f"{oldest} for {format_duration(each.seconds)} or more" if each.seconds >= 1 else ""
        lines.append(f"{each.name}: {count}{age}")
    return lines


def suspect_title(suspect: Suspect) -> str:
    """What follows the place, as in " in Live.stop (rich 10.15.1)"."""
    release = f" ({suspect.package} {suspect.version})".replace(" )", ")") * bool(suspect.package)
    return f" in {suspect.function}{release}"


def news(diagnosis: Diagnosis) -> list[Suspect]:
    """The suspects that say more than the chain does.

    In a ring of the user's own locks, the chain has shown every line already.
    """
    shown = {str(diagnosis.blame), *(str(link.place) for link in diagnosis.chain)}
    is_unmet = diagnosis.kind == "orphaned-wait"
    return [s for s in diagnosis.suspects if str(s) not in shown or s.package or is_unmet]


def source_lines(place: Blame) -> dict[int, str]:
    return place.context or ({place.line: place.source} if place.source else {})


def fix_lines(diagnosis: Diagnosis) -> list[str]:
    """The fixes, or else where the usual causes of this kind are listed."""
    if diagnosis.fixes or diagnosis.kind == "slow" or diagnosis.is_healthy:
        return diagnosis.fixes
    return [
        f"No specific fix was found. The manual has the usual ones: docs/hangs.md#{diagnosis.kind}"
    ]


def shaking_lines(report: Report) -> list[str]:
    if not (shaking := report.shaking) or not shaking.pauses:
        return []
    return [
        f"It hangs when {shaking.words}.",
        f"To see it again, give `--shake {shaking.seed}` to `hangcheck run`.",
    ]


def doubts_title(diagnosis: Diagnosis) -> str:
    return "What still runs" if diagnosis.stuck else "Why it may yet go on"


def silence_title(silence: Silence) -> str:
    what = "no sign of progress" if silence.step is None else "no step of its loop"
    return f"{what} for {format_duration(silence.seconds)}"


def headline(report: Report) -> str:
    """Return the first line of a verdict: the state, the kind, and how the run has ended."""
    diagnosis, seconds = report.diagnosis, format_duration(report.seconds)
    if diagnosis and report.cleared:
        seconds = format_duration(max(0, report.cleared - report.started))
        return f"cleared after {seconds} · {diagnosis.cause} · the wait came to an end"
    ending = _OUTCOMES.get(report.outcome, "").format(seconds)
    if diagnosis is None:
        status = "" if report.exit_status is None else f" with status {report.exit_status}"
        return (ending or report.outcome) + status
    silence = silence_title(report.silence) if report.silence else ""
    return " · ".join(filter(None, [diagnosis.title, silence, ending]))


def command_line(report: Report) -> str:
    return shlex.join(report.command)


def other_commands(report: Report) -> list[str]:
    """The command lines of the program's processes, each once, but for the one that was run."""
    processes = report.snapshot.processes if report.snapshot else []
    others = (process.argv for process in processes if process.argv != report.command)
    return list(dict.fromkeys(shlex.join(argv) for argv in others if argv))


def _state(thread: Thread) -> str:
    if thread.wants_gil:
        return "waits for the GIL"
    if call := thread.syscall:
        return f"in {call.name}{', timed' if call.timed else ''}"
    return "" if thread.state == "unknown" else thread.state


def _runs_on(party: Thread | Task) -> bool:
    is_awake = isinstance(party, Thread) and (
        party.state == "running" or party.wants_gil or bool(party.syscall and party.syscall.timed)
    )
    return is_awake or bool(party.activity and party.activity.moved)


def stack_groups(report: Report) -> list[StackGroup]:
    """Group equal stacks. Groups on the chain come first, then any with the user's code."""
    chain = {link.actor for link in report.diagnosis.chain} if report.diagnosis else set()
    groups: dict[Hashable, StackGroup] = {}
    for process in report.snapshot.processes if report.snapshot else ():
        for party in process.threads_and_tasks:
            native, state = (
                (party.native, _state(party)) if isinstance(party, Thread) else ([], "task")
            )
            lines = tuple((f.file, f.line, f.function, *f.locals.items()) for f in party.frames)
            key = (lines, tuple(native[:8]), state)
            if (group := groups.get(key)) is None:
                group = groups[key] = StackGroup(party.frames, native, state)
            rank = "" if process.rank is None else f"rank {process.rank}: "
            group.labels.append(rank + actor_label(process, party))
            group.keys.append(actor_key(process, party))
            group.in_chain |= group.keys[-1] in chain
            group.runs_on |= _runs_on(party)
    return sorted(
        groups.values(),
        key=lambda g: (not g.in_chain, not any(f.user for f in g.frames), not g.frames),
    )


def _traceback(frames: list[Frame], cause: str) -> Iterator[str]:
    yield "Traceback (most recent call last):"
    for frame in reversed(frames):
        yield f"  {frame_title(frame)}"
        yield from [f"    {frame.source}"] * bool(frame.source)
    yield from cause.splitlines()


def actor_of(process: Process, event: PastEvent, with_pid: bool) -> str:
    """A saved report has no name for a thread that its Markdown does not show."""
    name = f"thread {event.actor}" if event.actor else "a thread"
    return f"{name} of process {event.pid or process.pid}" if with_pid or event.pid else name


def tracebacks(report: Report) -> list[tuple[str, list[str]]]:
    """A title and the lines for each death by an exception, the latest first.

    After those come the latest exceptions that a library caught, and none of the user's code.
    """
    processes = report.snapshot.processes if report.snapshot else []
    deaths = [death for process in processes for death in process.deaths if death.frames]
    found: dict[tuple[str, ...], list[str]] = {}
    for death in sorted(deaths, key=lambda death: -death.time):
        lines: list[str] = []
        for earlier in reversed(death.earlier):
            lines += [*_traceback(earlier.frames, earlier.cause), "", "That led to this one:", ""]
        lines += _traceback(death.frames, death.cause)
        name = f"{death.what} {death.name.removeprefix(f'{death.what} ')}"
        found.setdefault(tuple(lines), []).append(f"Death of {name}")
    escaped = [(p, e) for p in processes for e in p.past if e.what == "exception" and e.has_escaped]
    for process, event in sorted(escaped, key=lambda pair: -pair[1].time)[:_MOST_HANDLED]:
        title = f"Earlier exception in {actor_of(process, event, len(processes) > 1)}"
        found.setdefault(tuple(_traceback(event.frames, event.cause)), []).append(title)
    return [
        (first + f" and {len(rest)} more" * bool(rest), list(lines))
        for lines, (first, *rest) in list(found.items())[:_MOST_TRACEBACKS]
    ]


def sections(report: Report, groups: list[StackGroup]) -> list[tuple[str, list[StackGroup]]]:
    """The stacks under headings that part the stuck from the rest; none where that is unknown."""
    diagnosis, snapshot = report.diagnosis, report.snapshot
    if not diagnosis or not snapshot or diagnosis.kind == "slow" or snapshot.is_one_moment:
        return [("", groups)]
    proven = {row.actor for row in diagnosis.stuck}
    others = {row.actor for row in diagnosis.others}
    others |= set() if proven else {link.actor for link in diagnosis.chain}
    found: dict[str, list[StackGroup]] = {
        title: []
        for title in ("Stuck for good", "Likely stuck", "Still running", "Waiting or idle")
    }
    for group in groups:
        tests = (
            proven.intersection(group.keys),
            others.intersection(group.keys),
            group.runs_on,
            True,
        )
        found[next(title for title, fits in zip(found, tests, strict=True) if fits)].append(group)
    return [(title, members) for title, members in found.items() if members]


def depths(chain: list[Link]) -> list[int]:
    found: list[int] = []
    for link in chain:
        found.append(0 if link.parent is None else found[link.parent] + 1)
    return found


def link_label(link: Link) -> str:
    return link.label + (f" and {link.count - 1} more" if link.count > 1 else "")


def system_lines(report: Report) -> list[str]:
    if report.snapshot is None:
        return []
    system = report.snapshot.system
    first = [name for name in ("jax", "jaxlib", "numpy") if name in system.imported]
    rows = [
        (name, system.packages.get(name, "")) for name in dict.fromkeys(first + system.imported)
    ]
    rows += [
        ("python", system.python),
        ("executable", system.executable),
        ("platform", system.platform),
        ("cores", str(system.cores or "")),
        ("start method", system.start_method),
    ]
    if system.platform:
        devices = sorted({device for p in report.snapshot.processes for device in p.devices})
        rows.append(("accelerator", ", ".join(devices) or "no device open"))
    if (project := report.project) and project.commit:
        state = {True: ", with uncommitted changes", False: ", clean", None: ""}[project.dirty]
        rows.append(("commit", project.commit + state))
    rows.append(("hangcheck", report.version))
    lines = [f"{name}: {value}" for name, value in rows if value]
    return lines + [f"{name}={value}" for name, value in system.environment.items()]


def masked_note(report: Report) -> str:
    if report.masked is None:
        return "Nothing was masked (--no-redact): read this before you post it."
    found = ", ".join(f"{kind} ({count})" for kind, count in sorted(report.masked.items()))
    return f"Masked: {found}." if found else "Masking was on, and found nothing to mask."
