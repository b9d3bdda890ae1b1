"""Notice when a steady rhythm stops: that of a progress bar, or of one of the main thread's loops.

A program that computes is otherwise taken to make progress, so an endless computation in the
middle of a training loop would never be told. A broken rhythm only ever leads to the notice.
This module reads no clock and no process.
"""

from collections.abc import Hashable
from typing import NamedTuple

from hangcheck.monitor.schedule import NOTICE_AFTER
from hangcheck.scene.beats import Beats

_EARLY_PAUSE, _EARLY_UNTIL = 0.5, 9.0
_PAUSE, _SHARE = 2.0, 0.0001
"""The shortest pause between later readings, and the share of a core that they may take."""
_FEWEST_STEPS, _TIMES_A_STEP = 4, 10
_MOST_MISSES = 2
"""A running thread's stack is sometimes read in part, so one reading cannot show a loop left."""


class Break(NamedTuple):
    """A rhythm that has stopped."""

    key: Hashable
    name: str
    """What a step is, in words that can follow "no"."""
    since: float
    step: float
    is_loop: bool = False


class _Loop:
    """The steps of one loop, as far as readings that may be slower than the loop can show them."""

    def __init__(self, name: str, state: int, now: float) -> None:
        self.name, self._state, self.misses = name, state, 0
        self.changed_at = self._read_at = now
        self.steps = 0
        self._shortest, self._longest = float("inf"), 0.0

    def note(self, state: int, now: float) -> None:
        if state != self._state:
            gap = now - self.changed_at
            self._shortest = min(self._shortest, gap)
            # A change at every reading measures the readings' pause, and not the loop's step.
            if self._read_at > self.changed_at:
                self._longest = max(self._longest, gap)
            self._state, self.changed_at, self.steps = state, now, self.steps + 1
        self._read_at, self.misses = now, 0

    @property
    def step(self) -> float:
        return self._longest or self._shortest


class Rhythms:
    def __init__(self, now: float, notice: float = NOTICE_AFTER) -> None:
        self._started = self.next_reading = now
        self._loops: dict[Hashable, _Loop] = {}
        self._least_silence = notice
        self.broken: Break | None = None
        """The break that `note` has returned, for as long as it lasts."""

    def note(self, beats: Beats, cost: float, now: float, resumed: float) -> Break | None:
        """Take in a reading, and return a new break. The program was paused until `resumed`."""
        is_early = now - self._started < _EARLY_UNTIL
        self.next_reading = now + (_EARLY_PAUSE if is_early else max(_PAUSE, cost / _SHARE))
        self._follow_loops(beats, now)
        steady = self._steady(beats, now)
        if self.broken:
            if not any(self._continues(each, self.broken) for each in steady):
                # The program has pauses of this length, as for an evaluation after each epoch.
                self._least_silence, self.broken = 3 * (now - self.broken.since), None
            return None
        for each in steady:
            due = max(each.since, resumed) + max(_TIMES_A_STEP * each.step, self._least_silence)
            if now >= due:
                self.broken = each
                return each
            self.next_reading = min(self.next_reading, due)
        return None

    @staticmethod
    def _continues(latest: Break, told: Break) -> bool:
        """A bar's time is worked out anew at each reading, so it never repeats exactly."""
        return latest.key == told.key and latest.since < told.since + NOTICE_AFTER / 2

    def _follow_loops(self, beats: Beats, now: float) -> None:
        for loop in self._loops.values():
            loop.misses += 1
        for key, name, state in beats.loops:
            self._loops.setdefault(key, _Loop(name, state, now)).note(state, now)
        self._loops = {k: loop for k, loop in self._loops.items() if loop.misses < _MOST_MISSES}

    def _steady(self, beats: Beats, now: float) -> list[Break]:
        """Return each steady rhythm, as the break that it would be if no more steps came."""
        bars = [
            Break(bar.key, f"step of the {bar.name}", now - beats.time + bar.last_step, bar.step)
            for bar in beats.bars
            if bar.steps >= _FEWEST_STEPS
        ]
        told = self.broken and self.broken.key
        return bars + [
            Break(key, f"step of the loop at {loop.name}", loop.changed_at, loop.step, is_loop=True)
            for key, loop in self._loops.items()
            if loop.steps >= _FEWEST_STEPS and (not loop.misses or key == told)
        ]
