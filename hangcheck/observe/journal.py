"""Read what the agent recorded: forks, deaths and answers."""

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

_LARGEST = 8 << 20


@dataclass(slots=True)
class Entries:
    """One process's journal."""

    start: dict[str, Any] = field(default_factory=dict)
    time: float = 0.0
    alarm: int = 0
    """When an alarm set after a fork is due; -1 if it repeats."""
    fork: Fork | None = None
    deaths: list[Death] = field(default_factory=list)
    answer: dict[str, Any] = field(default_factory=dict)
    secrets: set[str] = field(default_factory=set)
    """The secrets that the text of an exception repeats."""


class Journal:
    def __init__(self, folder: str, files: Files, alias: Callable[[int], str]) -> None:
        self.folder, self._files, self._alias = folder, files, alias
        self._names: dict[int, str] = {}
        self._cache: dict[int, tuple[tuple[int, int], Entries]] = {}

    def name(self, pid: int) -> str:
        """What the agent in a live process calls its files."""
        if pid not in self._names:
            self._names[pid] = self._alias(pid)
        return self._names[pid]

    def path(self, pid: int, suffix: str) -> str:
        return os.path.join(self.folder, f"{self.name(pid)}.{suffix}")

    def frames(self, stack: list[tuple[str, int, str]]) -> list[Frame]:
        return [
            self._files.frame(file, line, function)
            for file, line, function in stack
            if file != PROBE
        ]

    def entries(self, pid: int) -> Entries | None:
        """None if the process has no agent."""
        try:
            with open(self.path(pid, "log"), encoding="ascii", errors="replace") as file:
                info = os.fstat(file.fileno())
                version = (info.st_size, info.st_mtime_ns)
                if pid not in self._cache or self._cache[pid][0] != version:
                    self._cache[pid] = (version, self._parse(file.read(_LARGEST)))
        except OSError:
            return None
        return self._cache[pid][1]

    def keep_only(self, pids: set[int]) -> None:
        self._cache = {pid: value for pid, value in self._cache.items() if pid in pids}
        self._names = {pid: name for pid, name in self._names.items() if pid in pids}

    def _parse(self, text: str) -> Entries:
        entries = Entries()
        for line in text.splitlines():
            # A line may be half written, or cut short by a full disk.
            with contextlib.suppress(SyntaxError, ValueError, TypeError, KeyError):
                self._add(entries, *ast.literal_eval(line))
        return entries

    def _add(self, entries: Entries, event: str, time: float, data: dict[str, Any]) -> None:
        if event == "start":
            entries.start, entries.time = data, time
        elif event == "alarm":
            entries.alarm = data["due"]
        elif event == "answer":
            entries.answer = data
        elif event == "fork":
            lost = [
                LostThread(name or f"thread {ident:#x}", ident, self.frames(stack))
                for ident, name, _, stack in data["lost"]
            ]
            entries.fork = Fork(time, self.frames(data["stack"]), data["threads"], lost)
        elif event == "thread":
            frames = self.frames(data["stack"])
            name = data["name"] or "a thread"
            entries.deaths.append(
                Death(
                    "thread", name, data["cause"], time, 0, frames, data["touched"], data["names"]
                )
            )
            entries.secrets |= inferred(data.get("values", ()))
            chain = data.get("earlier", ())
            entries.deaths[-1].earlier = [Raised(text, self.frames(stack)) for text, stack in chain]
        elif event == "child" and not any(d.pid and d.pid == data["pid"] for d in entries.deaths):
            death = death_of(data["pid"], data["status"])
            death.time, death.command = time, data["command"]
            entries.deaths.append(death)
