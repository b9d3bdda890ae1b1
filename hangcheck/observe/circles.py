"""Decide whether an actor gets anywhere, or only goes round in circles.

An actor makes progress when it comes to a state that it has not been in before: a new line of the
user's code, a new value in a variable, new data in a file or an array. It circles if it has come
back to the same places several times, and nothing has been new. That covers a poll, a retry that
fails the same way, pages that come round again, a spin and a livelock.

A thread that uses the CPU is held to more, since a mistake would end a computation. It circles only
if all of its state could be compared, or if it fails in the same way again and again.
"""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from typing import Any

from hangcheck.model.snapshot import Activity
from hangcheck.observe.cpython.readings import Reading
from hangcheck.observe.cpython.stores import Contents

_FAILED_COMMAND = "failure of a command"
_MOST_HASHES_KEPT = 600
_SHORTEST_CIRCLING_SECONDS = 1.5
_FEWEST_ROUNDS = 3
_FEWEST_CLOSE_READINGS = 2
_FEWEST_COMPLETE_READINGS = 10
"""This many close readings of a busy thread must agree, with nothing left out of them."""
MOST_TORN_READINGS = 3
"""A running thread may be read in the middle of a change, though hardly so often in a row."""
_NATIVE_CHECK_BACKOFF = 4


class _SeenValues:
    """Remembers, as hashes, the latest values that each variable has had."""

    def __init__(self) -> None:
        self._hashes: dict[int, None] = {}
        """These are of variables and of values alike, the least recently seen first."""
        self._forgiven: dict[int, int] = {}
        """How many new values in a row each variable has had that were put down to a torn read."""
        self.has_just_forgiven = False
        """The last call of `add` has put a new value down to a torn read."""

    def _remember(self, digest: int) -> bool:
        """Return whether the hash was known already."""
        was_known = digest in self._hashes
        if was_known:
            del self._hashes[digest]
        self._hashes[digest] = None
        if len(self._hashes) > _MOST_HASHES_KEPT:
            del self._hashes[next(iter(self._hashes))]
        return was_known

    def add(self, group: str, values: Mapping[Any, Hashable], tolerance: int = 0) -> bool:
        """Remember the values, and return whether a known variable has one that it never had.

        A variable's first value is no change. Nor are up to `tolerance` new ones in a row.
        """
        has_new_value = self.has_just_forgiven = False
        for name, value in values.items():
            variable = hash((group, name))
            assignment = hash((group, name, value))
            is_new = self._remember(variable) and assignment not in self._hashes
            forgiven = self._forgiven.pop(variable, 0)
            if is_new and forgiven < tolerance:
                self._forgiven[variable] = forgiven + 1
                self.has_just_forgiven = True
                continue
            self._remember(assignment)
            has_new_value |= is_new
        return has_new_value


@dataclass(slots=True)
class _Standstill:
    """All that has been seen of the actor since it last made progress."""

    since: float
    rounds: int = 0
    """How often the actor has woken, or has been found at another instruction."""
    close_readings: int = 0
    complete_readings: int = 0
    """How many close readings in a row have left nothing out."""
    native_check_age: float = _SHORTEST_CIRCLING_SECONDS
    """At this age, a thread that stays in one native call has its registers sampled."""
    repeats_natively: bool = False


@dataclass(slots=True)
class _FailureStreak:
    """The failures of one kind that have come since the user's variables last changed."""

    name: str = ""
    count: int = 0
    last_at: float = 0.0
    exception_address: int = 0

    def add(self, name: str, count: int, now: float) -> None:
        if name != self.name:
            self.name = name
            self.count = 0
        self.count += count
        self.last_at = now

    def add_exception_from(self, contents: Contents, now: float) -> None:
        name, address = contents.failure or ("", 0)
        # Each try's exception may lie just where the last did, so its address may not tell.
        is_another = address != self.exception_address or contents.is_backing_off
        # After a failed command, an exception only reports that same failure.
        if name and is_another and self.name != _FAILED_COMMAND:
            self.add(name, 1, now)
        self.exception_address = address

    def is_ongoing(self, now: float) -> bool:
        """A try that lasts may be the one that succeeds, so old failures cease to count."""
        return self.count >= _FEWEST_ROUNDS and now - self.last_at < 2 * _SHORTEST_CIRCLING_SECONDS


class CircleDetector:
    """Remembers the states in which one actor has been seen, and judges whether it circles."""

    __slots__ = (
        "_failures",
        "_is_circling",
        "_last_reading",
        "_library_values",
        "_standstill",
        "_user_repeats",
        "_user_rounds",
        "_user_values",
        "may_have_stored",
        "needs_close_reading",
    )

    def __init__(self, now: float) -> None:
        self.needs_close_reading = False
        """The actor's variables have shown nothing new, so what they lead to must be read too."""
        self.may_have_stored = False
        """The last close reading has found new data, which may yet prove to be a torn read."""
        self._user_values = _SeenValues()
        self._library_values = _SeenValues()
        """Libraries have so many passing values that they would crowd out the user's."""
        self._last_reading: Reading | None = None
        self._start_anew(now)

    def _start_anew(self, now: float) -> None:
        """Forget all evidence of circling, since the user's own state is new."""
        self._standstill = _Standstill(now)
        self._failures = _FailureStreak()
        self._is_circling = False
        self._user_repeats = 0
        """How many close readings in a row have found the user's whole state unchanged."""
        self._user_rounds = 0
        """How often the actor has been found at another line of the user's code."""

    def _tolerance_for_lines(self, tolerance: int) -> int:
        """A loop has brief lines that are seldom caught, so one sight of those is no leaving it."""
        return max(tolerance, 1) if self._is_circling else tolerance

    def note_variables(self, reading: Reading, now: float) -> bool:
        """Return True if the user's own code is at a new line, or has a new value."""
        return any(self._add_line_and_variables(reading, now, tolerance=0))

    def _add_line_and_variables(
        self, reading: Reading, now: float, tolerance: int
    ) -> tuple[bool, bool]:
        """Return whether the user's line is new, and whether one of the variables' values is."""
        line_tolerance = self._tolerance_for_lines(tolerance)
        is_at_new_line = self._user_values.add("line", {0: reading.user_position}, line_tolerance)
        has_new_value = self._user_values.add("variable", reading.user_values, tolerance)
        if is_at_new_line or has_new_value:
            self._start_anew(now)
        return is_at_new_line, has_new_value

    def add_reading(
        self, reading: Reading, file_states: dict[str, Hashable], is_busy: bool, now: float
    ) -> bool:
        """Take in one reading. Return True if something that the actor stores has changed."""
        last = self._last_reading
        self._last_reading = reading
        may_spin = is_busy and self.needs_close_reading
        tolerance = MOST_TORN_READINGS if may_spin else 0
        is_at_new_line, has_new_value = self._add_line_and_variables(reading, now, tolerance)
        has_stored = self._user_values.add("file", file_states)
        line_tolerance = self._tolerance_for_lines(tolerance)
        library_moved = self._library_values.add("line", {0: reading.position}, line_tolerance)
        library_moved |= self._library_values.add("variable", reading.library_values, tolerance)
        if contents := reading.contents:
            has_stored |= self._user_values.add("stored", contents.user_digests, tolerance)
            self.may_have_stored = self._user_values.has_just_forgiven
            library_moved |= self._add_contents(contents, is_busy, tolerance, now)
        else:
            # The new line of a thread that may be spinning may be one more of the same loop.
            self.needs_close_reading = not has_new_value and (may_spin or not is_at_new_line)

        # What a library does is progress within one call. The next call's details always differ.
        is_same_call = last is not None and last.user_position == reading.user_position
        if has_stored:
            self._start_anew(now)
        elif library_moved and (is_busy or is_same_call):
            self.note_work(now)
        if last and last.instruction != reading.instruction:
            self._standstill.rounds += 1
            if not is_same_call:
                self._user_rounds += 1
        return has_stored

    def _add_contents(self, contents: Contents, is_busy: bool, tolerance: int, now: float) -> bool:
        """Count a close reading. Return True if a busy thread's library objects hold new data."""
        has_kept = is_busy and self._library_values.add(
            "kept", contents.library_object_digests, tolerance
        )
        has_passed = is_busy and self._library_values.add(
            "passing", contents.library_frame_digests, tolerance
        )
        standstill = self._standstill
        standstill.close_readings += 1
        standstill.complete_readings = (
            standstill.complete_readings + 1 if contents.is_complete else 0
        )
        self._user_repeats = self._user_repeats + 1 if contents.is_complete and not has_kept else 0
        self._failures.add_exception_from(contents, now)
        return has_kept or has_passed

    def note_failed_commands(self, count: int, now: float) -> None:
        self._failures.add(_FAILED_COMMAND, count, now)

    def note_work(self, now: float) -> None:
        """Record that data has come in or a library has got on, unless each try ends in failure."""
        if not self._failures.is_ongoing(now):
            self._standstill = _Standstill(now)

    def check_native_call(self, sample_registers: Callable[[], bool], now: float) -> None:
        """If the thread stays in one native call, have `sample_registers` say whether it repeats.

        That disturbs the thread. So a healthy call is checked ever more rarely, and only one that
        repeats is checked at each look.
        """
        standstill = self._standstill
        age = now - standstill.since
        stays_in_one_call = standstill.rounds <= 1 and standstill.close_readings > 0
        if stays_in_one_call and age >= standstill.native_check_age:
            standstill.repeats_natively = sample_registers()
            backoff = 1 if standstill.repeats_natively else _NATIVE_CHECK_BACKOFF
            standstill.native_check_age = age * backoff

    def judge(self, activity: Activity, is_busy: bool, wakeups: int, now: float) -> None:
        """Set the activity's `repeats`, and if the actor circles, `circles` and the failures."""
        if not is_busy:  # A busy thread's turns on a CPU are only the scheduler's doing.
            self._standstill.rounds += wakeups
        self._is_circling = self._shows_circling(is_busy, now)
        activity.repeats = self._shows_repeats
        if self._is_circling:
            activity.circles = max(round(now - self._standstill.since, 3), 0.001)
            activity.failure = self._failures.name
            activity.failures = self._failures.count

    @property
    def _shows_repeats(self) -> bool:
        has_gone_round = self._user_rounds >= _FEWEST_ROUNDS
        return has_gone_round and self._user_repeats >= _FEWEST_COMPLETE_READINGS

    @property
    def may_yet_repeat(self) -> bool:
        """Whether the user's state was last found unchanged, but in too few readings to judge."""
        return self._user_repeats > 0 and not self._shows_repeats

    def _shows_circling(self, is_busy: bool, now: float) -> bool:
        standstill = self._standstill
        if is_busy and standstill.repeats_natively:
            return True
        if standstill.rounds < _FEWEST_ROUNDS or standstill.close_readings < _FEWEST_CLOSE_READINGS:
            return False
        if standstill.complete_readings >= _FEWEST_COMPLETE_READINGS:
            return True
        has_lasted = now - standstill.since >= _SHORTEST_CIRCLING_SECONDS
        return has_lasted and (not is_busy or self._failures.is_ongoing(now))
