"""Watch for the user's sign of progress to stop, or with no such sign, for a steady rhythm to."""

import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Literal, NamedTuple, Protocol, TypeVar

from hangcheck.monitor.signs import Sighting, SignSchedule, SignSource

if TYPE_CHECKING:
    from hangcheck.diagnose import Verdict
    from hangcheck.model.report import Silence
    from hangcheck.monitor.examiner import Examiner
    from hangcheck.monitor.rhythm import Rhythms

T = TypeVar("T")

_FIRST_RHYTHM_READING = 3.0
"""A program that is over by then is spared the import of the examiner."""
_AFTER_FAILURE = 30.0


class Examine(Protocol):
    def __call__(self, work: "Callable[[Examiner], T]") -> T | None: ...


class Overdue(NamedTuple):
    reason: Literal["stalled", "silent"]
    verdict: "Verdict | None"


def _profile(examiner: "Examiner") -> "Verdict":
    return examiner.with_native(examiner.profile())


def _awaits_work(verdict: "Verdict") -> bool:
    """A server's loop stops with its clients, and a prompt's with its user. A sleep is not that."""
    sleeps = any(actor.is_main and actor.wait.kind == "sleep" for actor in verdict.actors)
    return verdict.diagnosis.idle and not sleeps


def _wall_time(monotonic: float) -> float:
    return round(time.time() - time.monotonic() + monotonic, 3)


class SignWatch:
    def __init__(
        self,
        source: SignSource,
        schedule: SignSchedule,
        examine: Examine,
        resumed: Callable[[], float],
    ) -> None:
        """`resumed()` is the end of the latest pause that was not the program's own doing."""
        self._source, self.schedule = source, schedule
        self._examine, self._resumed = examine, resumed

    def _read(self) -> float:
        """Take in the latest signs, and return the time."""
        self.schedule.note(self._source.read())
        self.schedule.note(Sighting(possible=self._resumed()))
        return time.monotonic()

    def check(self) -> Overdue | None:
        if (reason := self.schedule.overdue(self._read())) is None:
            return None
        verdict = self._examine(_profile)
        if reason == "stalled":
            self._flush(verdict)
        if self.schedule.overdue(now := self._read()) != reason:
            return None  # Examining takes a while, in which a sign may come.
        self.schedule.note_told(now)
        return Overdue(reason, verdict)

    def _flush(self, verdict: "Verdict | None") -> None:
        """Python buffers what it prints to a pipe, so a healthy program's signs may lie there.

        This takes a signal, and so is done only to a program that would otherwise be ended.
        """
        if verdict:
            self._examine(lambda examiner: examiner.evidence.flush_output(verdict.snapshot))
        self._source.catch_up()

    def confirms(self, seconds: float, is_fatal: bool) -> bool:
        """Return whether the sign has been missing for this long, as a peer rank has asked."""
        if is_fatal and self.schedule.is_missing_for(seconds, self._read()):
            self._flush(self._examine(lambda examiner: examiner.take_snapshot()))
        return self.schedule.is_missing_for(seconds, self._read())

    @property
    def is_silent(self) -> bool:
        return self.schedule.is_told

    def silence(self) -> "Silence":
        from hangcheck.model.report import Silence

        last = self.schedule.last_sign
        seconds = round(time.monotonic() - last, 3)
        when = _wall_time(last) if self.schedule.has_begun else None
        return Silence(self._source.name, seconds, when, step=None)


class RhythmWatch:
    def __init__(
        self,
        pids: Callable[[], list[int]],
        examine: Examine,
        resumed: Callable[[], float],
        notice: float,
    ) -> None:
        self._notice = notice
        self._pids, self._examine, self._resumed = pids, examine, resumed
        self._due = time.monotonic() + _FIRST_RHYTHM_READING
        self._rhythms: Rhythms | None = None
        self._is_told = False

    def check(self) -> Overdue | None:
        if time.monotonic() < self._due:
            return None
        self._due = time.monotonic() + _AFTER_FAILURE  # A reading that succeeds replaces this.
        return self._examine(self._read)

    def _read(self, examiner: "Examiner") -> Overdue | None:
        from hangcheck.monitor.rhythm import Rhythms

        rhythms = self._rhythms = self._rhythms or Rhythms(time.monotonic(), self._notice)
        began = time.thread_time()
        beats = examiner.observer.read_beats(self._pids())
        broken = rhythms.note(beats, time.thread_time() - began, time.monotonic(), self._resumed())
        self._due = rhythms.next_reading
        self._is_told &= rhythms.broken is not None
        if broken is None:
            return None
        verdict = _profile(examiner)
        if verdict.in_debugger or (broken.is_loop and _awaits_work(verdict)):
            return None
        self._is_told = True
        return Overdue("silent", verdict)

    @property
    def is_silent(self) -> bool:
        return self._is_told

    def silence(self) -> "Silence":
        from hangcheck.model.report import Silence

        broken = self._rhythms.broken if self._rhythms else None
        assert broken
        seconds = round(time.monotonic() - broken.since, 3)
        return Silence(broken.name, seconds, _wall_time(broken.since), round(broken.step, 3))
