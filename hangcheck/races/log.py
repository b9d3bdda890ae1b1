"""Read what the probe has logged.

`agent/_hangcheck_probe/log.py` writes the log. `order.py` beside it explains the words *stretch*,
*bit*, *mask* and *epoch*, by which the probe says what must have happened before what.
"""

import contextlib
import io
import marshal
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from hangcheck.agent._hangcheck_probe.log import LOG_FILE

Site = tuple[str, int, str]
"""A file, a line and a function."""
Stack = list[Site]
"""A few of the innermost frames, followed by the nearest frame of the user's code, if any."""
LockKey = tuple[str, str]
"""A lock's sort ("thread", "task" or "process"), and a name that a forked child's copy has too."""
PlannedPause = tuple[int, int, int]
"""A place, an arrival and a length, as `agent/_hangcheck_probe/seeds.py` spells them."""


class HeldLock(NamedTuple):
    lock: LockKey
    taken_at: Stack


@dataclass(slots=True)
class Fact:
    """Something that an actor did, and what is known to have come before it."""

    pid: int
    time: float
    actor: str
    epoch: int
    bit: int
    """The bit of the stretch in which the actor did it."""
    mask: int
    """The bits of the stretches that came before it, in the same process."""
    last_message_time: float
    """The time at which the process had last got something from another process."""
    stack: Stack
    held: list[HeldLock]


@dataclass(slots=True)
class TakeFact(Fact):
    """An actor asked for a lock."""

    lock: LockKey
    made_at: Stack
    can_hang: bool
    """False if the actor only tried the lock, or had a time limit."""


@dataclass(slots=True)
class WaitFact(Fact):
    """An actor waited with no time limit, while it held a lock."""

    awaited: str
    """Words such as "an event"."""
    needed_bits: int
    """The stretches that had to pass for the wait to end."""


@dataclass(slots=True)
class ForkFact(Fact):
    number: int
    """A process numbers its forks from 1."""
    runtimes: dict[str, Stack]
    """Each native runtime that had started, with the stack that started it if that is known."""


class Reentry(NamedTuple):
    """A callback handed work to the runtime that had called it."""

    library: str
    call: Stack
    callback_given_at: Stack


class Birth(NamedTuple):
    time: float
    parent: int
    fork_number: int
    """The number of the parent's fork that made this process, or 0 for a new interpreter."""


class Visit(NamedTuple):
    """An actor has come to one of the user's lines."""

    time: float
    actor: tuple[int, str]
    """The pid, and a name that is unique in that process."""
    file: str
    line: int
    function: str
    places: list[int]
    """The places at which a pause can be made: one before the line, then any inside it."""
    next_actions: list[str]
    """For each place, what follows it: "call", "store", "return" or "suspend". The first is ""."""

    @property
    def pid(self) -> int:
        return self.actor[0]


@dataclass(slots=True)
class LoggedPause:
    visit: Visit
    place_index: int
    """An index of `visit.places`."""
    planned: PlannedPause
    resumed: float | None = None
    """The time at which the pause ended, or None if the program ended first."""


@dataclass
class Log:
    takes: list[TakeFact] = field(default_factory=list)
    waits: list[WaitFact] = field(default_factory=list)
    forks: list[ForkFact] = field(default_factory=list)
    reentries: list[Reentry] = field(default_factory=list)
    signal_locks: set[LockKey] = field(default_factory=set)
    """The locks that one actor takes and another releases. Such a lock guards nothing."""
    births: dict[int, Birth] = field(default_factory=dict)
    """The birth of each process, by pid."""
    start_times: dict[int, float] = field(default_factory=dict)
    """For each child's pid, the time at which its parent set out to start it."""
    join_times: dict[int, list[float]] = field(default_factory=dict)
    """For each pid, the times at which that process joined a child."""
    visits: list[Visit] = field(default_factory=list)
    pauses: list[LoggedPause] = field(default_factory=list)
    patched: set[str] = field(default_factory=set)
    """The modules that a remedy was applied to."""
    is_cut_short: bool = False
    """True if the probe, or the search for hazards, has come to its limit."""

    def add_record(self, kind: str, pid: int, time: float, *fields: Any) -> None:
        match kind:
            case "take" | "wait" | "fork":
                self._add_fact(kind, pid, time, *fields)
            case "line":
                actor, line = fields
                self.visits.append(Visit(time, (pid, actor), *line))
            case "pause":
                actor, line, place_index, planned = fields
                visit = Visit(time, (pid, actor), *line)
                self.pauses.append(LoggedPause(visit, place_index, planned))
            case "resume":
                actor = (pid, fields[0])
                pause = next(each for each in reversed(self.pauses) if each.visit.actor == actor)
                pause.resumed = time
            case "process":
                self.births.setdefault(pid, Birth(time, *fields))
            case "started":
                child, began = fields
                self.start_times[child] = began
            case "joined":
                self.join_times.setdefault(pid, []).append(time)
            case "patched":
                self.patched.add(fields[0])
            case "signal":
                self.signal_locks.add(fields[0])
            case "reentry":
                self.reentries.append(Reentry(*fields))
            case "full":
                self.is_cut_short = True

    def _add_fact(self, kind: str, pid: int, time: float, *fields: Any) -> None:
        actor, (epoch, bit, mask, last_message_time), stack, held, *details = fields
        held = [HeldLock(*each) for each in held]
        common = (pid, time, actor, epoch, bit, mask, last_message_time, stack, held)
        if kind == "take":
            self.takes.append(TakeFact(*common, *details))
        elif kind == "fork":
            self.forks.append(ForkFact(*common, *details))
        else:
            awaited, needed_bits, epoch_of_bits = details
            if epoch_of_bits == epoch:  # Logging the wait may itself have begun a new epoch.
                self.waits.append(WaitFact(*common, awaited, needed_bits))


def _records(data: bytes) -> Iterator[Any]:
    stream = io.BytesIO(data)
    with contextlib.suppress(EOFError, ValueError, TypeError):  # The last may be half written.
        while True:
            yield marshal.load(stream)


def read(folder: str) -> Log:
    """Read the log in the probe's folder. A missing log is empty, and a bad record is skipped."""
    data = b""
    with contextlib.suppress(OSError), open(os.path.join(folder, LOG_FILE), "rb") as file:
        data = file.read()
    log = Log()
    for record in _records(data):
        with contextlib.suppress(TypeError, ValueError, StopIteration):
            log.add_record(*record)
    log.visits.sort(key=lambda visit: visit.time)  # A process may have buffered its records.
    return log
