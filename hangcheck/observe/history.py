"""Add to a snapshot the exceptions that the agents have recorded.

The files outlive their processes. So the exception of a child that has ended can explain its
death, or else goes into the past of its parent.
"""

import ast
import contextlib
import os
from dataclasses import dataclass, replace
from typing import Any

from hangcheck import agent
from hangcheck.model.secrets import inferred
from hangcheck.model.snapshot import Death, PastEvent, Process, Raised, Snapshot
from hangcheck.observe.journal import DAMAGED_LINE_ERRORS, FileVersion, Journal

START_TIME_SLACK_SECONDS = 2.0
"""The kernel gives a process's start time only roughly. A record that is older by more than this
was left by an earlier process with the same pid."""

_MOST_EVENTS = 128
_MOST_CHARACTERS = 4 << 20


@dataclass(slots=True)
class _RecordedException:
    event: PastEvent
    earlier: list[Raised]
    parent_pid: int
    is_from_fork: bool
    """The process began as a copy of its parent, so their older objects have equal addresses."""
    has_left_main: bool
    """The exception has left all of the user's code on the main thread."""

    def explains(self, death: Death) -> bool:
        """A library that runs a worker catches the exception itself, and exits with status 1."""
        return self.event.is_fatal or (self.has_left_main and death.status == 1)

    def as_event_of_child(self, pid: int, shares_addresses: bool) -> PastEvent:
        return replace(self.event, pid=pid, touched=self.event.touched if shares_addresses else [])


class ExceptionHistory:
    def __init__(self, journal: Journal) -> None:
        self.secrets: set[str] = set()
        """The secrets that the text of an exception repeats."""
        self._journal = journal
        self._parsed: dict[str, tuple[FileVersion, list[_RecordedException]]] = {}

    def add_to(self, snapshot: Snapshot) -> None:
        """Give each process its exceptions, and those of its children that have ended."""
        by_name = self._read_all()
        live = [process for process in snapshot.processes if process.state != "zombie"]
        events_by_pid = {
            process.pid: [each.event for each in by_name.pop(self._journal.name(process.pid), [])]
            for process in live
        }
        # The names that are left are of ended processes. Each begins with the pid.
        of_ended = {int(name.partition("-")[0]): records for name, records in by_name.items()}
        for process in snapshot.processes:
            process.deaths = [
                _with_cause(each, of_ended.get(each.pid, [])) for each in process.deaths
            ]
        for pid, records in of_ended.items():
            for record in records:
                if record.parent_pid in events_by_pid:
                    event = record.as_event_of_child(pid, record.is_from_fork)
                    events_by_pid[record.parent_pid].append(event)
                elif live and snapshot.origin == "run":  # A shell in between has ended too.
                    events_by_pid[live[0].pid].append(record.as_event_of_child(pid, False))
        deaths = [death for process in snapshot.processes for death in process.deaths]
        for process in live:
            _set_past_exceptions(process, events_by_pid[process.pid], deaths)

    def last_uncaught(self) -> PastEvent | None:
        """Return the latest exception that has ended a process."""
        events = (record.event for records in self._read_all().values() for record in records)
        fatal = (event for event in events if event.is_fatal)
        return max(fatal, key=lambda event: event.time, default=None)

    def _read_all(self) -> dict[str, list[_RecordedException]]:
        """Return each process's records, the oldest first, by the name that it gives its files."""
        parsed_before = self._parsed
        self._parsed = {}
        by_name: dict[str, list[_RecordedException]] = {}
        with contextlib.suppress(OSError):
            for entry in os.scandir(self._journal.folder):
                name, _, suffix = entry.name.partition(".")
                if suffix not in agent.EXCEPTION_SUFFIXES:
                    continue
                with contextlib.suppress(OSError):
                    info = entry.stat()
                    version = (info.st_size, info.st_mtime_ns)
                    old_version, records = parsed_before.get(entry.name, (None, []))
                    if version != old_version:
                        records = self._parse_file(entry.path)
                    self._parsed[entry.name] = (version, records)
                    by_name.setdefault(name, []).extend(records)
        for records in by_name.values():
            records.sort(key=lambda record: record.event.time)
        return by_name

    def _parse_file(self, path: str) -> list[_RecordedException]:
        records = []
        with open(path, encoding="ascii", errors="replace") as file:
            for line in file.read(_MOST_CHARACTERS).splitlines():
                with contextlib.suppress(*DAMAGED_LINE_ERRORS):
                    _, time, details = ast.literal_eval(line)
                    records.append(self._parse_exception(time, details))
        return records

    def _parse_exception(self, time: float, details: dict[str, Any]) -> _RecordedException:
        self.secrets |= inferred(details["values"])
        event = PastEvent(
            "exception",
            details["name"],
            time,
            frames=self._journal.frames_of(details["stack"]),
            cause=details["cause"],
            touched=details["touched"],
            names=details["names"],
            is_fatal=details["uncaught"],
        )
        return _RecordedException(
            event,
            earlier=self._journal.earlier_exceptions(details["earlier"]),
            parent_pid=details["parent"],
            is_from_fork=details["forked"],
            has_left_main=details["main"] and event.has_escaped,
        )


def _with_cause(death: Death, records: list[_RecordedException]) -> Death:
    """Return a child's death with the exception that caused it, if one did."""
    if death.signal or death.frames:
        return death
    for record in reversed(records):
        if record.explains(death):
            event = record.event
            return replace(death, cause=event.cause, frames=event.frames, earlier=record.earlier)
    return death


def _set_past_exceptions(
    process: Process, exceptions: list[PastEvent], deaths: list[Death]
) -> None:
    """Replace the exceptions in the process's past. One that explains a death is not told twice."""
    told_as_death = {(death.pid, death.cause) for death in deaths}
    earliest = process.started - START_TIME_SLACK_SECONDS
    events = [event for event in process.past if event.what != "exception"]
    events += [
        event
        for event in exceptions
        if event.time >= earliest and (event.pid, event.cause) not in told_as_death
    ]
    process.past = sorted(events, key=lambda event: event.time)[-_MOST_EVENTS:]
