"""Decide when the user's own sign of progress is overdue. This module reads no clock.

`watching/signs.py` finds the signs. They replace hangcheck's own judgement of progress, so the
main schedule then runs with no --stall, and is left with the proofs.
"""

from typing import Literal, NamedTuple, Protocol

from hangcheck.monitor.schedule import NOTICE_AFTER

LONG_AGO = float("-inf")


class Sighting(NamedTuple):
    """The monotonic times of the latest signs."""

    sure: float = LONG_AGO
    possible: float = LONG_AGO
    """Until this time a sign may have been missed. That defers a limit, but is no recovery."""


class SignSource(Protocol):
    @property
    def name(self) -> str:
        """What a sign is, in words that can follow "no"."""

    def read(self) -> Sighting: ...

    def catch_up(self) -> None:
        """Wait briefly for the signs that were given just now."""


class SignSchedule:
    def __init__(
        self, now: float, stall: float | None, startup: float | None, notice: float = NOTICE_AFTER
    ) -> None:
        self._notice = notice
        self._started, self._stall, self._startup = now, stall, startup or 0.0
        self._sure = self._latest = LONG_AGO
        self._retry_at = LONG_AGO
        self.is_told = False
        """True from a conclusion until the next sign."""

    def note(self, sighting: Sighting) -> None:
        if sighting.sure > self._sure:
            self._sure, self.is_told = sighting.sure, False
        self._latest = max(self._latest, *sighting)

    @property
    def has_begun(self) -> bool:
        return self._sure > LONG_AGO

    @property
    def last_sign(self) -> float:
        """The time of the last sign, or of the start if there has been none."""
        return max(self._sure, self._started)

    def is_missing_for(self, seconds: float, now: float) -> bool:
        is_starting = not self.has_begun and now < self._started + self._startup
        return not is_starting and now - max(self._latest, self._started) >= seconds

    def overdue(self, now: float) -> Literal["stalled", "silent"] | None:
        """Return what is due: the program's end, or the notice."""
        if self._stall and self.is_missing_for(self._stall, now):
            return "stalled" if now >= self._retry_at else None
        return "silent" if not self.is_told and self.is_missing_for(self._notice, now) else None

    def note_told(self, now: float) -> None:
        """A rank outlives its stall if its peers give signs, and must not keep asking them."""
        self.is_told = True
        if self._stall and self.is_missing_for(self._stall, now):
            self._retry_at = now + self._stall
