"""The schedule's bookkeeping: how much CPU is left, when to retry, and what has stopped running."""

from collections.abc import Hashable

_FIRST_RETRY, _LONGEST_RETRY = 1.0, 60.0
_BUSY_SHARE = 0.3
"""A main thread that uses more than this share of a core counts as computing."""


class Budget:
    """CPU seconds to spend: a stock at first, and then a share of the time that passes."""

    def __init__(self, now: float, stock: float, share: float) -> None:
        self._left, self._most, self._time, self.share = stock, stock, now, share

    def allows(self, now: float) -> bool:
        self._left = min(self._left + (now - self._time) * self.share, self._most)
        self._time = now
        return self._left > 0

    def spend(self, cost: float) -> None:
        self._left -= cost


class Backoff:
    """Lets a new question be asked at once, and the same one ever more rarely."""

    def __init__(self) -> None:
        self._question: Hashable = None
        self._due = self._pause = 0.0

    def is_due(self, question: Hashable, now: float) -> bool:
        return bool(question) and (question != self._question or now >= self._due)

    def ask(self, question: Hashable, now: float) -> bool:
        """Return whether the question is due, and if so count it as asked."""
        if not self.is_due(question, now):
            return False
        longer = min(2 * self._pause, _LONGEST_RETRY) if question == self._question else 0.0
        self._question, self._pause = question, max(longer, _FIRST_RETRY)
        self._due = now + self._pause
        return True


class StartUp:
    """Tracks --startup, before whose end a program that has made no progress is not overdue."""

    def __init__(self, until: float) -> None:
        self.until, self._times_noted = until, 0

    def note_progress(self) -> None:
        # The first check takes progress for granted, and the second may see Python's own start.
        self._times_noted += 1
        if self._times_noted > 2:
            self.until = 0.0


class Stillness:
    """Tracks whether the whole tree has stopped, and whether a proof was tried in that state."""

    def __init__(self, now: float) -> None:
        self.last_ran = now
        self._clocks: Hashable = ()
        self._tried: Hashable = ()

    def is_still(self, clocks: Hashable, now: float) -> bool:
        before, self._clocks = self._clocks, clocks
        if clocks != before:
            self.last_ran = now
        return clocks == before

    @property
    def is_tried(self) -> bool:
        return self._clocks == self._tried

    def mark_tried(self) -> None:
        self._tried = self._clocks


class MainThread:
    """Tracks the main thread's CPU clock, to tell when it computes and when it comes to rest."""

    def __init__(self, now: float) -> None:
        self._cpu: int | None = None
        self._rests_since, self._checks = now, 0
        self._last_judged = (now, 0)

    def changed_pace(self, cpu: int | None, now: float, has_full_snapshot: bool) -> bool:
        """Return True if the thread has just come to rest, or woken and made a snapshot stale."""
        if cpu != self._cpu:
            rested = now - self._rests_since
            self._cpu, self._rests_since, self._checks = cpu, now, 0
            return has_full_snapshot and rested > 1
        if has_full_snapshot or self._checks >= 2:  # It takes two checks to see that nothing moves.
            return False
        is_due = now - self._rests_since > 0.6 * (self._checks + 1)
        self._checks += is_due
        return is_due

    def computes(self, now: float) -> bool:
        """Return whether the thread has been busy since the last call."""
        (then, before), self._last_judged = self._last_judged, (now, self._cpu or 0)
        return (self._cpu or 0) - before > _BUSY_SHARE * (now - then) * 1e9
