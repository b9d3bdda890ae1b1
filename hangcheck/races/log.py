"""Read what the probe has logged."""

import contextlib
import io
import marshal
import os
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from hangcheck.agent._hangcheck_probe.log import NAME

Site = tuple[str, int, str]
Stack = list[Site]
"""The innermost frames, and last the first of the user's, if there is one."""


class Hold(NamedTuple):
    lock: Hashable
    taken: Stack


@dataclass(slots=True)
class Fact:
    """Something that an actor did, and what is known to have come before it."""

    pid: int
    time: float
    actor: str
    epoch: int
    bit: int
    mask: int
    heard: float
    stack: Stack
    held: list[Hold]
    lock: Any = None
    """For a lock that it took: the sort, and a name that a forked child knows it by too."""
    made: Stack = field(default_factory=list)
    waits: bool = True
    what: str = ""
    """For a wait: for what."""
    news: int = 0
    """For a wait: the stretches that had to pass for it to end."""
    number: int = 0
    """For a fork: which of the process's it is."""
    runtimes: dict[str, Stack] = field(default_factory=dict)


class Birth(NamedTuple):
    time: float
    parent: int
    fork: int
    """The number of the parent's fork that made this process; 0 if it began anew."""


class Visit(NamedTuple):
    """An actor has come to one of the user's lines."""

    time: float
    actor: tuple[int, str]
    file: str
    line: int
    function: str
    places: list[int]
    """The places at which a pause can be made: one before the line, then any inside it."""
    sorts: list[str]
    """The step after each place inside the line: a call, store, return or task's suspension."""


@dataclass(slots=True)
class Paused:
    at: Visit
    step: int
    pause: tuple[int, int, int]
    until: float | None = None


@dataclass
class Log:
    takes: list[Fact] = field(default_factory=list)
    waits: list[Fact] = field(default_factory=list)
    forks: list[Fact] = field(default_factory=list)
    reentries: list[tuple[str, Stack, Stack]] = field(default_factory=list)
    signals: set[Any] = field(default_factory=set)
    """Locks that one actor takes and another releases."""
    births: dict[int, Birth] = field(default_factory=dict)
    starts: dict[int, float] = field(default_factory=dict)
    """When its parent set out to start each child."""
    joins: dict[int, list[float]] = field(default_factory=dict)
    visits: list[Visit] = field(default_factory=list)
    pauses: list[Paused] = field(default_factory=list)
    patched: set[str] = field(default_factory=set)
    """The modules that a remedy was applied to."""
    is_cut_short: bool = False

    def add(self, kind: str, pid: int, time: float, *rest: Any) -> None:
        if kind in ("take", "wait", "fork"):
            actor, when, stack, held, *own = rest
            fact = Fact(pid, time, actor, *when, stack, [Hold(*each) for each in held])  # type: ignore[call-arg]
            self._add_fact(kind, fact, own)
        elif kind == "line":
            self.visits.append(Visit(time, (pid, rest[0]), *rest[1]))
        elif kind == "pause":
            self.pauses.append(Paused(Visit(time, (pid, rest[0]), *rest[1]), *rest[2:]))
        elif kind == "resume":
            next(p for p in reversed(self.pauses) if p.at.actor == (pid, rest[0])).until = time
        elif kind == "process":
            self.births.setdefault(pid, Birth(time, *rest))
        elif kind == "started":
            self.starts[rest[0]] = rest[1]
        elif kind == "joined":
            self.joins.setdefault(pid, []).append(time)
        elif kind == "patched":
            self.patched.add(rest[0])
        elif kind == "signal":
            self.signals.add(rest[0])
        elif kind == "reentry":
            self.reentries.append(rest)
        self.is_cut_short |= kind == "full"

    def _add_fact(self, kind: str, fact: Fact, own: list[Any]) -> None:
        if kind == "take":
            fact.lock, fact.made, fact.waits = own
            self.takes.append(fact)
        elif kind == "fork":
            fact.number, fact.runtimes = own
            self.forks.append(fact)
        elif own[2] == fact.epoch:
            fact.what, fact.news = own[:2]
            self.waits.append(fact)


def _records(data: bytes) -> Iterator[Any]:
    stream = io.BytesIO(data)
    with contextlib.suppress(EOFError, ValueError, TypeError):  # The last may be half written.
        while True:
            yield marshal.load(stream)


def read(folder: str) -> Log:
    found, data = Log(), b""
    with contextlib.suppress(OSError), open(os.path.join(folder, NAME), "rb") as file:
        data = file.read()
    for record in _records(data):
        with contextlib.suppress(TypeError, ValueError, StopIteration):
            found.add(*record)
    found.visits.sort(key=lambda visit: visit.time)
    return found
