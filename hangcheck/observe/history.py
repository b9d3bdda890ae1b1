"""Add to a snapshot the exceptions that the agent recorded, those of ended processes too."""

import ast
import contextlib
import os
from dataclasses import dataclass, replace
from typing import Any

from hangcheck import agent
from hangcheck.model.secrets import inferred
from hangcheck.model.snapshot import Death, PastEvent, Process, Raised, Snapshot
from hangcheck.observe.journal import Journal

_MOST_EVENTS = 128
_LARGEST = 4 << 20
_CLOCK_SLACK = 2.0
"""The kernel gives a process's start time only roughly."""


@dataclass(slots=True)
class _Record:
    event: PastEvent
    earlier: list[Raised]
    parent: int
    is_forked: bool
    """The process began as a copy of its parent, so their older objects have equal addresses."""
    has_left_main: bool
    """The exception has left all of the user's code on the main thread."""


class History:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._cache: dict[str, tuple[tuple[int, int], list[_Record]]] = {}
        self.secrets: set[str] = set()
        """The secrets that the text of an exception repeats."""

    def add_to(self, snapshot: Snapshot) -> None:
        """Give each process its exceptions, and those of its children that have ended."""
        records = self._read()
        live = [process for process in snapshot.processes if process.state != "zombie"]
        found = {p.pid: records.pop(self._journal.name(p.pid), []) for p in live}
        ended = {_pid(name): group for name, group in records.items()}
        for process in snapshot.processes:
            process.deaths = [_explained(d, ended.get(d.pid, [])) for d in process.deaths]
        events = {pid: [record.event for record in group] for pid, group in found.items()}
        for pid, group in ended.items():
            for record in group:
                if record.parent in events:
                    events[record.parent].append(_of_child(pid, record, record.is_forked))
                elif live and snapshot.origin == "run":  # A shell in between has ended too.
                    events[live[0].pid].append(_of_child(pid, record, False))
        deaths = [death for process in snapshot.processes for death in process.deaths]
        for process in live:
            _merge(process, events[process.pid], deaths)

    def last_uncaught(self) -> PastEvent | None:
        """The latest exception that has ended a process."""
        events = (r.event for group in self._read().values() for r in group if r.event.is_fatal)
        return max(events, key=lambda event: event.time, default=None)

    def _read(self) -> dict[str, list[_Record]]:
        """The records of each process, the oldest first, by the name that it gives its files."""
        cache, self._cache = self._cache, {}
        found: dict[str, list[_Record]] = {}
        with contextlib.suppress(OSError):
            for entry in os.scandir(self._journal.folder):
                name, _, suffix = entry.name.partition(".")
                if suffix not in agent.RAISED:
                    continue
                with contextlib.suppress(OSError):
                    info = entry.stat()
                    version, known = (info.st_size, info.st_mtime_ns), cache.get(entry.name)
                    records = known[1] if known and known[0] == version else self._parse(entry.path)
                    self._cache[entry.name] = (version, records)
                    found.setdefault(name, []).extend(records)
        return {name: sorted(group, key=lambda r: r.event.time) for name, group in found.items()}

    def _parse(self, path: str) -> list[_Record]:
        records = []
        with open(path, encoding="ascii", errors="replace") as file:
            for line in file.read(_LARGEST).splitlines():
                # A line may be half written, or cut short by a full disk.
                with contextlib.suppress(SyntaxError, ValueError, TypeError, KeyError):
                    _, time, data = ast.literal_eval(line)
                    records.append(self._record(time, data))
        return records

    def _record(self, time: float, data: dict[str, Any]) -> _Record:
        self.secrets |= inferred(data["values"])
        frames = self._journal.frames(data["stack"])
        event = PastEvent("exception", data["name"], time, frames, data["cause"])
        event.touched, event.names = data["touched"], data["names"]
        event.is_fatal = data["uncaught"]
        earlier = [Raised(text, self._journal.frames(stack)) for text, stack in data["earlier"]]
        has_left_main = data["main"] and event.has_escaped
        return _Record(event, earlier, data["parent"], data["forked"], has_left_main)


def _pid(name: str) -> int:
    return int(name.partition("-")[0])


def _explained(death: Death, records: list[_Record]) -> Death:
    """A child's death, with the exception that caused it if one did.

    A library that runs a worker catches the exception itself, prints it and exits with status 1.
    """
    if death.signal or death.frames or not records:
        return death
    causes = (
        r for r in reversed(records) if r.event.is_fatal or (r.has_left_main and death.status == 1)
    )
    if (last := next(causes, None)) is None:
        return death
    return replace(death, cause=last.event.cause, frames=last.event.frames, earlier=last.earlier)


def _of_child(pid: int, record: _Record, shares_addresses: bool) -> PastEvent:
    touched = record.event.touched if shares_addresses else []
    return replace(record.event, pid=pid, touched=touched)


def _merge(process: Process, exceptions: list[PastEvent], deaths: list[Death]) -> None:
    """An earlier process with the same pid may have left records, and a death is told only once."""
    told = {(death.pid, death.cause) for death in deaths}
    events = [event for event in process.past if event.what != "exception"]
    events += [
        event
        for event in exceptions
        if event.time >= process.started - _CLOCK_SLACK and (event.pid, event.cause) not in told
    ]
    process.past = sorted(events, key=lambda event: event.time)[-_MOST_EVENTS:]
