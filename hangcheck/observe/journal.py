"""Read what the agent in each process has recorded: its start, forks, deaths and answers.

The agent appends to a file of its own in the journal's folder. Each line is the `repr` of a tuple:
the name of an event, its time, and a dict of details.
"""

import ast
import contextlib
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from hangcheck.model.paths import PROBE
from hangcheck.model.secrets import inferred
from hangcheck.model.snapshot import Death, Fork, Frame, LostThread, Raised
from hangcheck.observe.files import Files
from hangcheck.observe.signals import death_of

DAMAGED_LINE_ERRORS = (SyntaxError, ValueError, TypeError, KeyError)
"""Parsing raises one of these for a line that is half written, or cut short by a full disk."""

RecordedStack = list[tuple[str, int, str]]
"""The file, line and function of each frame."""

FileVersion = tuple[int, int]
"""A file's size and time. While they stay the same, it is not parsed again."""

_MOST_CHARACTERS = 8 << 20


@dataclass(slots=True)
class JournalEntries:
    """All that one process has recorded."""

    start: dict[str, Any] = field(default_factory=dict)
    """The interpreter's version, executable and import path."""
    started_at: float = 0.0
    alarm_due_at: int = 0
    """The time of an alarm that was set after a fork, or -1 if that alarm repeats."""
    fork: Fork | None = None
    deaths: list[Death] = field(default_factory=list)
    answer: dict[str, Any] = field(default_factory=dict)
    """The answer to the latest question from `asking.py`."""
    secrets: set[str] = field(default_factory=set)
    """The secrets that the text of an exception repeats."""

    def has_alarm_after(self, time: float) -> bool:
        return self.alarm_due_at < 0 or self.alarm_due_at > time


class Journal:
    """The agents' folder. `name_of` returns what the agent in a process calls its files."""

    def __init__(self, folder: str, files: Files, name_of: Callable[[int], str]) -> None:
        self.folder = folder
        self._files = files
        self._name_of = name_of
        self._names: dict[int, str] = {}
        self._parsed: dict[int, tuple[FileVersion, JournalEntries]] = {}

    def name(self, pid: int) -> str:
        """Return what the agent in a live process calls its files."""
        if pid not in self._names:
            self._names[pid] = self._name_of(pid)
        return self._names[pid]

    def path(self, pid: int, suffix: str) -> str:
        return os.path.join(self.folder, f"{self.name(pid)}.{suffix}")

    def read_entries(self, pid: int) -> JournalEntries | None:
        """Return what the process has recorded, or None if it has no agent."""
        try:
            with open(self.path(pid, "log"), encoding="ascii", errors="replace") as file:
                info = os.fstat(file.fileno())
                version = (info.st_size, info.st_mtime_ns)
                if pid not in self._parsed or self._parsed[pid][0] != version:
                    self._parsed[pid] = (version, self._parse(file.read(_MOST_CHARACTERS)))
        except OSError:
            return None
        return self._parsed[pid][1]

    def forget_all_but(self, pids: set[int]) -> None:
        self._parsed = {pid: parsed for pid, parsed in self._parsed.items() if pid in pids}
        self._names = {pid: name for pid, name in self._names.items() if pid in pids}

    def frames_of(self, stack: RecordedStack) -> list[Frame]:
        """Return the frames of a recorded stack, without those of hangcheck's own probe."""
        make_frame = self._files.frame
        return [make_frame(file, line, function) for file, line, function in stack if file != PROBE]

    def earlier_exceptions(self, chain: list[tuple[str, RecordedStack]]) -> list[Raised]:
        return [Raised(text, self.frames_of(stack)) for text, stack in chain]

    def _parse(self, text: str) -> JournalEntries:
        entries = JournalEntries()
        for line in text.splitlines():
            with contextlib.suppress(*DAMAGED_LINE_ERRORS):
                self._add_event(entries, *ast.literal_eval(line))
        return entries

    def _add_event(
        self, entries: JournalEntries, event: str, time: float, details: dict[str, Any]
    ) -> None:
        if event == "start":
            entries.start = details
            entries.started_at = time
        elif event == "alarm":
            entries.alarm_due_at = details["due"]
        elif event == "answer":
            entries.answer = details
        elif event == "fork":
            entries.fork = self._parse_fork(time, details)
        elif event == "thread":
            entries.deaths.append(self._parse_thread_death(time, details))
            entries.secrets |= inferred(details.get("values", ()))
        elif event == "child":
            if not any(death.pid and death.pid == details["pid"] for death in entries.deaths):
                death = death_of(details["pid"], details["status"])
                death.time = time
                death.command = details["command"]
                entries.deaths.append(death)

    def _parse_fork(self, time: float, details: dict[str, Any]) -> Fork:
        lost_threads = [
            LostThread(name or f"thread {ident:#x}", ident, self.frames_of(stack))
            for ident, name, _, stack in details["lost"]
        ]
        return Fork(time, self.frames_of(details["stack"]), details["threads"], lost_threads)

    def _parse_thread_death(self, time: float, details: dict[str, Any]) -> Death:
        return Death(
            "thread",
            details["name"] or "a thread",
            details["cause"],
            time,
            frames=self.frames_of(details["stack"]),
            touched=details["touched"],
            names=details["names"],
            earlier=self.earlier_exceptions(details.get("earlier", [])),
        )
