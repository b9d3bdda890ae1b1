"""The watching loop: wait, take the steps that the schedule asks for, and emit incident events.

The loop never ends a program or writes a report. The front end that iterates over it does that.
"""

import contextlib
import functools
import gc
import os
import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Literal, Protocol, TypeVar

from hangcheck import agent, console, files
from hangcheck.monitor import deadline
from hangcheck.monitor.clocks import Clocks
from hangcheck.monitor.incidents import Event, Incidents
from hangcheck.monitor.schedule import NEVER, Conclusion, ProcessClocks, Schedule
from hangcheck.monitor.signs import LONG_AGO, SignSchedule, SignSource
from hangcheck.monitor.silences import RhythmWatch, SignWatch
from hangcheck.monitor.steps import Steps
from hangcheck.observe.tree import Tree

if TYPE_CHECKING:
    from hangcheck.diagnose import Verdict
    from hangcheck.model.report import Silence
    from hangcheck.monitor.examiner import Examiner

T = TypeVar("T")

ATTACH_SECONDS = 120
_STEP_SECONDS, _FINAL_STEP_SECONDS = 20.0, 10.0
_MOST_STEPS = 8
"""Slow steps can ask for each other without end, and the front end must get its turn."""
_OVERTIME = 2.0
"""The seconds by which a step may run past the user's time limit."""
_MPI_RANK_VARIABLES = ("OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK", "SLURM_PROCID")


class MonitorOptions(Protocol):
    """The monitor reads only these of the user's options."""

    @property
    def stall(self) -> float | None: ...
    @property
    def notice(self) -> float: ...
    @property
    def end_if_stuck(self) -> bool: ...
    @property
    def quiet(self) -> bool: ...
    @property
    def debug(self) -> bool: ...
    @property
    def with_locals(self) -> bool: ...
    @property
    def own(self) -> tuple[str, ...]: ...


class Monitor:
    def __init__(
        self,
        tree: Tree,
        journal: str,
        options: MonitorOptions,
        *,
        cwd: str = "",
        origin: Literal["run", "attach"] = "run",
        must_finish: bool = False,
    ) -> None:
        """A test or a `watch()` block `must_finish`, so even a deliberate park in one is a hang."""
        self._tree, self._journal, self._options = tree, journal, options
        self._cwd = cwd or files.working_folder()
        self._origin, self._must_finish = origin, must_finish
        may_spin = bool(options.stall) or any(name in os.environ for name in _MPI_RANK_VARIABLES)
        self.schedule = Schedule(
            time.monotonic(), options.stall, options.end_if_stuck, may_spin, options.notice or NEVER
        )
        self.incidents = Incidents(self.schedule, self.survive)
        self._clocks = Clocks(tree, journal)
        self.load = self._clocks.load
        self._steps = Steps(self._clocks, lambda: self.examiner, self.schedule, self.incidents)
        self.time_limit = NEVER
        """The monotonic time from which the loop emits `timeout`. The front end sets it."""
        self.probe_folder = ""
        """The folder in which the probe says when its own pauses end."""
        self.failure: Exception | None = None
        """The latest error in hangcheck's own work."""
        self.resumed: Callable[[], float] = lambda: LONG_AGO
        """Gives the monotonic time at which the program last came back from Ctrl-Z."""
        self.signs: SignWatch | None = None
        self._silences: SignWatch | RhythmWatch | None = None

    def follow_signs(self, source: SignSource, started: float, startup: float | None) -> None:
        """Let the user's signs decide what progress is. The schedule is left with the proofs."""
        schedule = SignSchedule(started, self.schedule.stall, startup, self.schedule.notice)
        self.schedule.stall = None
        self._silences = self.signs = SignWatch(source, schedule, self.examine, self._pause_end)

    def follow_rhythms(self) -> None:
        """Also tell when a steady rhythm stops, even if the program still computes."""
        self._silences = RhythmWatch(
            lambda: self._clocks.pids, self.examine, self._pause_end, self.schedule.notice
        )

    def watch(self, wait: Callable[[float], bool]) -> Iterator[Event]:
        """Yield the events of the program's incidents, until `wait` returns False.

        `wait(seconds)` is the front end's turn. It passes about that much time, and sees to
        whatever else needs attention meanwhile, such as signals.
        """
        while wait(min(self.schedule.pause(time.monotonic()), self.time_left)):
            if self.time_left <= 0:
                yield self.incidents.record("timeout", self._examine_at_time_limit())
                continue
            conclusion, verdict = self.survive(self._take_due_steps), self._steps.latest
            is_silent = self._silences is not None and self._silences.is_silent
            yield from self.incidents.clear_recovered(verdict, is_silent)
            if conclusion and verdict:
                if events := self.survive(functools.partial(self._conclude, conclusion, verdict)):
                    yield from events
                    continue  # The front end may have ended the program.
            if self._silences and (overdue := self.survive(self._silences.check)):
                yield self.incidents.record(*overdue)

    def _take_due_steps(self) -> Conclusion | None:
        """Take each step that the schedule asks for. While a program computes there is none."""
        if self.probe_folder and self._probe_pause_end() > self.schedule.last_progress:
            self.note_progress()
        step = self.schedule.tick(time.monotonic(), self._clocks.read_process_clocks())
        for _ in range(_MOST_STEPS):
            if step is None or isinstance(step, Conclusion):
                break
            seconds = max(0.1, min(_STEP_SECONDS, self.time_left + _OVERTIME))
            step = self.schedule.after(step, self._steps.take(step, seconds), time.monotonic())
        return step if isinstance(step, Conclusion) else None

    def _conclude(self, conclusion: Conclusion, verdict: "Verdict") -> list[Event]:
        """Record a hang. Two conclusions are no hang, and get a line on stderr instead."""
        reason = conclusion.reason
        if self.signs and reason in ("likely", "parked"):
            return []  # Only a missing sign says that the program gets nowhere.
        if reason == "cannot_judge":
            console.complain(f"--stall is off. {' '.join(verdict.snapshot.notes)}")
        elif reason == "parked":
            if (actor := verdict.parked) and not self._options.quiet:
                console.complain(
                    f"{actor.title} waits for a signal{actor.where}; nothing else runs"
                )
        elif reason == "stuck_set" and self._must_finish and verdict.holds_up_main:
            self.schedule.told.clear()  # The next test may hang at the very same place.
            return [self.incidents.record("hung", verdict)]
        elif reason == "likely_set":
            groups = verdict.by_cause(conclusion.actors)
            return [self.incidents.record(reason, verdict, group) for group in groups]
        else:
            return [self.incidents.record(reason, verdict, conclusion.actors)]
        return []

    def _examine_at_time_limit(self) -> "Verdict | None":
        if self._origin == "attach":
            return self.examine(lambda examiner: examiner.judge_without_history(), ATTACH_SECONDS)
        found = self.examine(lambda e: e.rule_out_alarms(e.profile()), _FINAL_STEP_SECONDS)
        return found or self.standing_verdict or self._steps.latest

    def _probe_pause_end(self) -> float:
        """Return the monotonic time at which the probe's latest pause ends. A pause is no stall."""
        with contextlib.suppress(OSError):
            ends = os.stat(f"{self.probe_folder}/{agent.PAUSED}").st_mtime
            return ends - time.time() + time.monotonic()
        return 0.0

    def _pause_end(self) -> float:
        return max(self.resumed(), self._probe_pause_end() if self.probe_folder else LONG_AGO)

    @property
    def time_left(self) -> float:
        return self.time_limit - time.monotonic()

    @property
    def seconds_without_progress(self) -> float:
        return time.monotonic() - self.last_progress

    @property
    def last_progress(self) -> float:
        return self.signs.schedule.last_sign if self.signs else self.schedule.last_progress

    @property
    def stall(self) -> float | None:
        return self._options.stall if self.signs else self.schedule.stall

    def silence(self, is_stalled: bool) -> "Silence | None":
        """Return what has stopped, if anything. A peer's round may find a rank stalled first."""
        watch = self._silences
        return (
            watch.silence() if watch and (watch.is_silent or (is_stalled and self.signs)) else None
        )

    @property
    def latest(self) -> "Verdict | None":
        """The verdict of the last step that read every actor."""
        return self._steps.latest

    @property
    def latest_full(self) -> "Verdict | None":
        """The verdict of the last step that took a full snapshot."""
        return self._steps.latest_full

    @property
    def standing_verdict(self) -> "Verdict | None":
        """The verdict on a full snapshot, if one was taken since the program last made progress."""
        return self._steps.latest_full if self.schedule.has_full_snapshot else None

    def read_clocks(self) -> ProcessClocks:
        return self._clocks.read_process_clocks()

    def note_progress(self) -> None:
        self.schedule.note_progress(time.monotonic())

    @functools.cached_property
    def examiner(self) -> "Examiner":
        """The examiner is costly to import, and a program that keeps computing never needs it."""
        was_collecting = gc.isenabled()
        gc.disable()  # An import makes no garbage.
        try:
            from hangcheck.monitor.examiner import Examiner
            from hangcheck.observe.observer import Observer

            with_locals, own = self._options.with_locals, self._options.own
            observer = Observer(self._tree, self._cwd, self._journal, with_locals, own)
            observer.origin, observer.must_finish = self._origin, self._must_finish
            observer.close_reader.may_stop = bool(self._options.stall)
            if self._options.debug:
                from hangcheck.monitor import debug_log

                observer.on_secrets = debug_log.add_secrets
            return Examiner(observer, self.schedule.notice)
        finally:
            if was_collecting:
                gc.enable()

    def survive(self, work: Callable[[], T]) -> T | None:
        """Return None if the work raises: a fault of hangcheck's must never reach the program."""
        try:
            return work()
        except Exception as error:
            if os.environ.get("HANGCHECK_DEBUG") and not isinstance(error, deadline.OutOfTime):
                raise
            self.failure = error.with_traceback(None)  # Its frames would keep snapshots alive.
            self.schedule.note_failure(time.monotonic())
            return None

    def examine(self, work: "Callable[[Examiner], T]", seconds: float = _STEP_SECONDS) -> T | None:
        """Use the examiner outside the schedule. Return None if that fails or takes too long."""

        def within_deadline() -> T:
            examiner = self.examiner
            with deadline.within(seconds):
                return work(examiner)

        return self.survive(within_deadline)
