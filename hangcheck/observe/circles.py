"""Whether an actor gets anywhere, or only goes round in circles.

An actor makes progress when it comes to a state that it has not been in before: a new line of the
user's code, a new value in a variable, new data in a file or an array. It circles if it has come
back to the same places several times, and nothing has been new. That covers a poll, a retry that
fails the same way, pages that come round again, a spin and a livelock.

A thread that uses the CPU is held to more, since a mistake would end a computation. It circles only
if all of its state could be compared, or if it meets the same exception again and again.
"""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any

from hangcheck.model.snapshot import Activity
from hangcheck.observe.cpython.readings import Reading

BUSY = 0.15
_COMMAND = "failure of a command"
_MOST_FACTS = 600
_SHORTEST, _FEWEST_ROUNDS, _FEWEST_CLOSE = 1.5, 3, 2
_FEWEST_WHOLE = 10
"""The close readings of a busy thread that must agree, with nothing left out of them."""


class _Memory(dict[int, None]):
    """The hashes of the latest facts."""

    def is_new(self, *fact: Hashable) -> bool:
        is_new = self.pop(key := hash(fact), True) is True
        self[key] = None  # The oldest is forgotten first, so this one goes to the back.
        if len(self) > _MOST_FACTS:
            del self[next(iter(self))]
        return is_new

    def has_new(self, sort: str, values: Mapping[Any, Hashable]) -> bool:
        """A variable's first value is no change."""
        is_new = False
        for key, value in values.items():
            is_known = not self.is_new(sort, key)
            is_new |= self.is_new(sort, key, value) and is_known
        return is_new


@dataclass(slots=True)
class _Run:
    """What has been seen since the last new state."""

    since: float
    rounds: int = 0
    close_readings: int = 0
    whole_readings: int = 0
    failure: str = ""
    failures: int = 0


@dataclass(slots=True)
class Course:
    """The states that one actor has been seen in."""

    _run: _Run
    _own: _Memory = field(default_factory=_Memory)
    _foreign: _Memory = field(default_factory=_Memory)
    """Libraries have so many passing values that they would crowd out the user's."""
    _last: Reading | None = None
    _last_failure: tuple[str, int] | None = None
    _is_astray: bool = False
    _circles: bool = False
    is_stale: bool = False
    """The actor has run, and its variables have shown nothing new, so a close reading is due."""

    @classmethod
    def beginning(cls, now: float) -> "Course":
        return cls(_Run(now))

    def _is_elsewhere(self, position: Hashable) -> bool:
        """A loop has brief lines that are seldom caught, so one sight of those is no leaving it."""
        was_astray, self._is_astray = self._is_astray, hash(("at", position)) not in self._own
        if self._is_astray and self._circles and not was_astray:
            return False
        return self._own.is_new("at", position)

    def note_variables(self, reading: Reading, now: float) -> bool:
        """Return True if the user's own code is at a new line, or has a new value."""
        is_elsewhere = self._is_elsewhere(reading.own_position)
        if is_new := self._own.has_new("own", reading.own_values) or is_elsewhere:
            self._run = _Run(now)
        return is_new

    def add(self, reading: Reading, files: dict[str, Hashable], is_busy: bool, now: float) -> bool:
        """Take in one reading. Return True if something that the actor stores has changed."""
        run, last, self._last = self._run, self._last, reading
        has_new_variables = self.note_variables(reading, now)
        has_stored = self._own.has_new("file", files)
        is_new_inside = self._foreign.is_new("in", reading.position)
        is_new_inside |= self._foreign.has_new("library", reading.values)
        if contents := reading.contents:
            has_stored |= self._own.has_new("stored", contents.own)
            is_new_inside |= is_busy and self._foreign.has_new("foreign", contents.foreign)
            run.close_readings += 1
            run.whole_readings = (run.whole_readings + 1) * contents.is_complete
            self._count_failure(contents.failure)
        else:
            self.is_stale = not has_new_variables
        # What a library does is progress within one call. The next call's details always differ.
        is_same_call = last is not None and last.own_position == reading.own_position
        is_call_at_work = is_new_inside and (is_same_call or is_busy) and not self._keeps_failing
        if has_new_variables or has_stored or is_call_at_work:
            # A recurring exception is counted across a library's news, to show them worthless.
            self._run = _Run(now)
            if not (has_new_variables or has_stored):
                self._run.failure, self._run.failures = run.failure, run.failures
        elif last and last.instruction != reading.instruction:
            run.rounds += 1
        return has_stored

    def _count_failure(self, failure: tuple[str, int] | None) -> None:
        run, before, self._last_failure = self._run, self._last_failure, failure
        if run.failure == _COMMAND:
            return  # The exception only reports the command's failure.
        if failure and failure[0] != run.failure:
            run.failure, run.failures = failure[0], 0
        run.failures += failure is not None and failure != before

    def note_failed_commands(self, count: int) -> None:
        if self._run.failure != _COMMAND:
            self._run.failure, self._run.failures = _COMMAND, 0
        self._run.failures += count

    @property
    def _keeps_failing(self) -> bool:
        return self._run.failures >= _FEWEST_ROUNDS

    def note_data(self, now: float) -> None:
        """The actor has taken in data from outside, which only failing makes worthless."""
        if not self._keeps_failing:
            self._run = _Run(now, failure=self._run.failure, failures=self._run.failures)

    def judge(self, activity: Activity, wakeups: int, now: float) -> None:
        run, is_busy = self._run, activity.cpu >= BUSY
        run.rounds += 0 if is_busy else wakeups
        has_gone_round = run.rounds >= _FEWEST_ROUNDS and run.close_readings >= _FEWEST_CLOSE
        repeats_exactly = run.whole_readings >= _FEWEST_WHOLE
        has_lasted = now - run.since >= _SHORTEST and (self._keeps_failing or not is_busy)
        self._circles = has_gone_round and (repeats_exactly or has_lasted)
        if self._circles:
            activity.circles = max(round(now - run.since, 3), 0.001)
            activity.failure, activity.failures = run.failure, run.failures
