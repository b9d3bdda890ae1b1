"""Whether an actor gets anywhere, or only goes round in circles.

An actor makes progress when it comes to a state that it has not been in before: a new line of the
user's code, a new value in a variable, new data in a file or an array. It circles if it has come
back to the same places several times, and nothing has been new. That covers a poll, a retry that
fails the same way, pages that come round again, a spin and a livelock.

A thread that uses the CPU is held to more, since a mistake would end a computation. It circles only
if all of its state could be compared, or if it fails in the same way again and again.
"""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any

from hangcheck.model.snapshot import Activity
from hangcheck.observe.cpython.readings import Reading
from hangcheck.observe.cpython.stores import Contents

_COMMAND = "failure of a command"
_MOST_FACTS = 600
_SHORTEST, _FEWEST_ROUNDS, _FEWEST_CLOSE = 1.5, 3, 2
_FEWEST_WHOLE = 10
"""The close readings of a busy thread that must agree, with nothing left out of them."""
_TORN_READINGS = 3
"""A running thread may be read in the middle of a change, though hardly so often in a row."""


class _Memory:
    """The hashes of the latest values of each variable."""

    def __init__(self) -> None:
        self._facts: dict[int, None] = {}
        self._doubts: dict[int, int] = {}

    def _remember(self, fact: int) -> bool:
        is_known = self._facts.pop(fact, False) is None
        self._facts[fact] = None  # The oldest is forgotten first, so this one goes to the back.
        if len(self._facts) > _MOST_FACTS:
            del self._facts[next(iter(self._facts))]
        return is_known

    def has_new(self, sort: str, values: Mapping[Any, Hashable], doubt: int = 0) -> bool:
        """A variable's first value is no change. Nor are up to `doubt` new ones in a row."""
        is_new = False
        for key, value in values.items():
            variable, fact = hash((sort, key)), hash((sort, key, value))
            is_unseen = self._remember(variable) and fact not in self._facts
            if is_unseen and (doubts := self._doubts.pop(variable, 0)) < doubt:
                self._doubts[variable] = doubts + 1
                continue
            self._doubts.pop(variable, None)
            self._remember(fact)
            is_new |= is_unseen
        return is_new


@dataclass(slots=True)
class _Run:
    """What has been seen since the last new state."""

    since: float
    rounds: int = 0
    close_readings: int = 0
    whole_readings: int = 0
    native_check_at: float = _SHORTEST
    """The age at which a thread that stays in one native call has its registers looked at."""
    repeats_natively: bool = False


@dataclass(slots=True)
class _Failures:
    """The failures of one sort that have come since the user's variables last changed."""

    name: str = ""
    count: int = 0
    last_at: float = 0.0
    address: int = 0

    def add(self, name: str, count: int, now: float) -> None:
        self.count = count + (self.count if name == self.name else 0)
        self.name, self.last_at = name, now

    def add_exception(self, contents: Contents, now: float) -> None:
        """Each try's exception may lie just where the last did, so its address may not tell."""
        name, address = contents.failure or ("", 0)
        is_another = address != self.address or contents.is_backing_off
        if name and is_another and self.name != _COMMAND:  # It would only report that failure.
            self.add(name, 1, now)
        self.address = address

    def go_on(self, now: float) -> bool:
        """A try that lasts may be the one that succeeds, so old failures cease to count."""
        return self.count >= _FEWEST_ROUNDS and now - self.last_at < 2 * _SHORTEST


@dataclass(slots=True)
class Course:
    """The states that one actor has been seen in."""

    _run: _Run
    _failures: _Failures = field(default_factory=_Failures)
    _own: _Memory = field(default_factory=_Memory)
    _foreign: _Memory = field(default_factory=_Memory)
    """Libraries have so many passing values that they would crowd out the user's."""
    _last: Reading | None = None
    _circles: bool = False
    _repeats: int = 0
    """The close readings in a row in which all that the user's variables lead to was as before."""
    _own_rounds: int = 0
    is_stale: bool = False
    """The actor's variables have shown nothing new, so a close reading is due."""

    @classmethod
    def beginning(cls, now: float) -> "Course":
        return cls(_Run(now))

    def _start_anew(self, now: float) -> None:
        self._run, self._failures, self._circles = _Run(now), _Failures(), False
        self._repeats = self._own_rounds = 0

    def note_variables(self, reading: Reading, now: float, doubt: int = 0) -> bool:
        """Return True if the user's own code is at a new line, or has a new value."""
        # A loop has brief lines that are seldom caught, so one sight of those is no leaving it.
        is_elsewhere = self._own.has_new("at", {0: reading.own_position}, doubt or self._circles)
        if is_new := self._own.has_new("own", reading.own_values, doubt) or is_elsewhere:
            self._start_anew(now)
        return is_new

    def add(self, reading: Reading, files: dict[str, Hashable], is_busy: bool, now: float) -> bool:
        """Take in one reading. Return True if something that the actor stores has changed."""
        last, self._last = self._last, reading
        doubt = _TORN_READINGS if is_busy and self.is_stale else 0
        has_new_variables = self.note_variables(reading, now, doubt)
        has_stored = self._own.has_new("file", files)
        is_new_inside = self._foreign.has_new("at", {0: reading.position}, doubt or self._circles)
        is_new_inside |= self._foreign.has_new("library", reading.values, doubt)
        if contents := reading.contents:
            has_stored |= self._own.has_new("stored", contents.own, doubt)
            has_kept = is_busy and self._foreign.has_new("kept", contents.foreign, doubt)
            is_new_inside |= is_busy and self._foreign.has_new("passing", contents.passing, doubt)
            is_new_inside |= has_kept
            self._repeats = (self._repeats + 1) * (contents.is_complete and not has_kept)
            self._run.close_readings += 1
            self._run.whole_readings = (self._run.whole_readings + 1) * contents.is_complete
            self._failures.add_exception(contents, now)
        else:
            self.is_stale = not has_new_variables
        if has_stored:
            self._start_anew(now)
        # What a library does is progress within one call. The next call's details always differ.
        elif is_new_inside and (is_busy or (last and last.own_position == reading.own_position)):
            self.note_work(now)
        if last and last.instruction != reading.instruction:
            self._run.rounds += 1
            self._own_rounds += last.own_position != reading.own_position
        return has_stored

    def note_failed_commands(self, count: int, now: float) -> None:
        self._failures.add(_COMMAND, count, now)

    def note_work(self, now: float) -> None:
        """Data has come in, or a library has got on, which is worthless if it ends in failure."""
        if not self._failures.go_on(now):
            self._run = _Run(now)

    def check_native_call(self, repeats: Callable[[], bool], now: float) -> None:
        """A healthy call is disturbed ever more rarely, and one that repeats at each look."""
        run = self._run
        if run.rounds <= 1 and run.close_readings and now - run.since >= run.native_check_at:
            run.repeats_natively = repeats()
            run.native_check_at = (now - run.since) * (1 if run.repeats_natively else 4)

    def judge(self, activity: Activity, is_busy: bool, wakeups: int, now: float) -> None:
        run, failures = self._run, self._failures
        run.rounds += 0 if is_busy else wakeups
        has_gone_round = run.rounds >= _FEWEST_ROUNDS and run.close_readings >= _FEWEST_CLOSE
        repeats_exactly = run.whole_readings >= _FEWEST_WHOLE
        has_lasted = now - run.since >= _SHORTEST and (failures.go_on(now) or not is_busy)
        self._circles = has_gone_round and (repeats_exactly or has_lasted)
        self._circles |= run.repeats_natively and is_busy
        activity.repeats = self._repeats >= _FEWEST_WHOLE and self._own_rounds >= _FEWEST_ROUNDS
        if self._circles:
            activity.circles = max(round(now - run.since, 3), 0.001)
            activity.failure, activity.failures = failures.name, failures.count
