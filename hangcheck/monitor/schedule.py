"""Decide which step to take next, and what to conclude. This module reads no clock and no process.

The loop gives each tick to `Schedule.tick`, takes the step that comes back, and gives what it saw
to `Schedule.after`, until the answer is a Conclusion or None.
"""

from collections.abc import Hashable
from typing import Literal, NamedTuple

from hangcheck.monitor.pacing import Backoff, Budget, MainThread, StartUp, Stillness
from hangcheck.monitor.wait_pace import WaitPace

TICK = 0.1
NOTICE_AFTER = 10.0
NEVER = float("inf")

Step = Literal[  # The cheapest comes first.
    "compare_blockers",  # Has the tree changed, or the wait that stood in the last proof's way?
    "sample_cpu_clocks",  # Which threads have run since the last sample?
    "find_resting_threads",  # Which have now come to rest, at a place not known to be idle?
    "sample_marks",  # Has some request of a server been in hand for a while?
    "check_progress",  # Does anyone make progress? A main thread that works is answer enough.
    "check_all_actors",  # Who makes progress, and who may be stuck?
    "take_snapshot",  # Read everything, between two checks that no thread ran.
    "judge_waits",  # Take a snapshot, to say why some waits have lasted too long.
    "try_proof",  # Take a snapshot, and read what the live actors can reach.
    "profile",  # Sample the busy threads before a snapshot, to tell work from spinning.
]
Hang = Literal[
    "hung",  # The whole program is proven stuck.
    "stalled",  # There has been no progress for as long as --stall allows.
    "likely",  # There has been no progress for a while, but there is no proof.
    "stuck_set",  # Some actors are proven stuck, while the rest runs.
    "likely_set",  # Some actors have waited too long, while the rest runs.
]
Actors = frozenset[tuple[str, str]]
"""A `Signature` of the diagnosis, which is too costly to import here. It is only compared."""

_LONG_TICK, _START_UP = 0.4, 5.0
_FIRST_CHECK, _FOLLOW_UP, _AFTER_FAILURE = 0.5, 0.3, 5.0
_SHARE = 0.001
"""The share of a core for progress checks, and as much again for proofs; more above 100 threads."""
_SAMPLE_SHARE, _SAMPLE_PAUSE, _REST_SECONDS = 0.0012, 0.2, 0.3


class ProcessClocks(NamedTuple):
    all_processes: Hashable
    main_thread: int | None
    has_sockets: bool = False


class Observation(NamedTuple):
    """The facts that one step showed. A cheap step leaves most of them unset."""

    cost: float = 0.0
    """The seconds of CPU that the step took."""
    progressing: bool = False
    blockers_changed: bool = False
    may_prove: bool = False
    """Nothing was seen that rules out a proof about the whole program."""
    resting: frozenset[Hashable] = frozenset()
    threads: int = 0
    """The number of threads, or 0 if only the main thread was read."""
    hung: bool = False
    proven: tuple[Actors, ...] = ()
    candidates: Actors = frozenset()
    """The actors that a proof might show to be stuck."""
    candidates_have_settled: bool = False
    candidates_await_holder: bool = False
    """A candidate waits for a lock or a pool's slot, which a healthy actor seldom does for long."""
    has_passing_obstacle: bool = False
    """Something happened to run, so the next try may prove what this one could not."""
    looks_hung: bool = False
    """The program is neither merely slow nor waiting by design."""
    parked: bool = False
    """The program waits for a signal, and nothing else of it runs."""
    unreadable: bool = False
    """Some Python cannot be read, so there may be progress that is not seen."""
    is_server: bool = False
    has_old_marks: bool = False
    overdue: Actors = frozenset()
    """The actors that have been held up for too long, and are part of no open incident."""
    next_overdue: float = NEVER
    """The seconds until another actor will have been, if its wait lasts."""


class Conclusion(NamedTuple):
    reason: Hang | Literal["parked", "cannot_judge"]
    actors: Actors = frozenset()


Next = Step | Conclusion | None


class Schedule:
    def __init__(
        self,
        now: float,
        stall: float | None,
        end_if_stuck: bool = False,
        may_spin: bool = False,
        notice: float = NOTICE_AFTER,
    ) -> None:
        """If the program's waits `may_spin`, as MPI's do, its use of the CPU is no progress."""
        self.stall, self._end_if_stuck, self._may_spin = stall, end_if_stuck, may_spin
        self.notice = notice
        self.last_progress = self._started = now
        self.has_full_snapshot = False
        """True if one was taken since the last progress. Ctrl-C leaves no time to take one."""
        self.told: list[Actors] = []
        """The stuck sets that have been told."""
        self.startup = StartUp(now)
        self.stillness, self._main = Stillness(now), MainThread(now)
        self._proof_budget = Budget(now, 1.5, _SHARE)
        self._lock_proof_budget = Budget(now, 5.0, _SHARE)
        self._full_check_budget = Budget(now, 0.5, 2 * _SHARE)
        self._resting, self._proofs, self._follow_ups = Backoff(), Backoff(), Backoff()
        self._next_check = now + min(_FIRST_CHECK, (stall or NEVER) / 2)
        self._next_sample, self._next_full_check = now + _SAMPLE_PAUSE, NEVER
        self.waits = WaitPace(now, notice)
        self._sample: Observation | None = None
        """The last sample of the CPU clocks, until the resting threads have been found from it."""
        self._notice_after, self._has_told_park = notice, False

    def note_progress(self, now: float) -> None:
        self.last_progress, self.has_full_snapshot, self._notice_after = now, False, self.notice
        self.startup.note_progress()

    def note_failure(self, now: float) -> None:
        """Hold off after a step that raised an error, since the next may do so too."""
        self._next_check = self._next_sample = now + _AFTER_FAILURE
        self._next_full_check = NEVER
        self.waits.hold_off(self._next_check)
        self.stillness.mark_tried()

    def pause(self, now: float) -> float:
        """Return the seconds until the next tick. Waking is much of what a long run costs."""
        has_just_stopped = now - self.stillness.last_ran > TICK and not self.stillness.is_tried
        if now - self._started < _START_UP or has_just_stopped:
            return TICK
        due = min(self._next_check, self._next_full_check, self._next_sample)
        due = min(due, self.waits.next_look, self.waits.next_sample) - now
        return min(max(due, TICK), _LONG_TICK)

    def tick(self, now: float, clocks: ProcessClocks) -> Next:
        changed_pace = self._main.changed_pace(clocks.main_thread, now, self.has_full_snapshot)
        if changed_pace and self._full_check_budget.allows(now):
            self._next_full_check = now
        is_still = self.stillness.is_still(clocks.all_processes, now)
        self.waits.note_clocks(clocks.has_sockets, has_run=not is_still)
        if is_still and not self.stillness.is_tried and self._proof_budget.allows(now):
            return "compare_blockers"
        return self._routine_step(now)

    def _routine_step(self, now: float) -> Next:
        if now >= min(self._next_full_check, self.waits.next_look):
            return "check_all_actors"
        if now >= self.waits.next_sample:
            return "sample_marks"
        if now >= self._next_check:
            self._next_check = now + self._shortest_check_pause
            if self._may_spin or not self._main.computes(now):
                return "check_progress"
            self.note_progress(now)
        if now < self._next_sample:
            return None
        return "sample_cpu_clocks" if self._sample is None else "find_resting_threads"

    def after(self, step: Step, seen: Observation, now: float) -> Next:
        if step == "compare_blockers":
            return "try_proof" if seen.blockers_changed else self._routine_step(now)
        if step == "sample_cpu_clocks":
            self._sample, self._next_sample = seen, now + _REST_SECONDS
            return None
        if step == "sample_marks":
            self.waits.note_sample(seen.cost, seen.has_old_marks, now)
            return self._routine_step(now)
        if step == "find_resting_threads":
            return self._after_resting_threads(seen, now)
        if seen.progressing:
            self.note_progress(now)
        if step in ("check_progress", "check_all_actors"):
            return self._after_check(step, seen, now)
        self.has_full_snapshot = not seen.progressing
        if step == "judge_waits":
            self.waits.note_judged(seen.cost, bool(seen.overdue))
            return Conclusion("likely_set", seen.overdue) if seen.overdue else None
        if step == "try_proof":
            return self._after_proof(seen, now)
        if seen.hung or any(each not in self.told for each in seen.proven):
            if self._proofs.ask(seen.proven or "hung", now):  # Only try_proof rules out an alarm.
                return "try_proof"
        return self._after_profile(seen, now) if step == "profile" else None

    @property
    def _shortest_check_pause(self) -> float:
        return min(1.0, (self.stall or NEVER) / 3)

    @property
    def _overdue_at(self) -> float:
        """The time at which the lack of progress will have lasted long enough to be told."""
        limit = min(self.stall or NEVER, self._notice_after)
        return max(self.last_progress + limit, self.startup.until)

    def _after_resting_threads(self, seen: Observation, now: float) -> Next:
        sample, self._sample = self._sample or Observation(), None
        # Many threads may make the news of a stuck set late. A slow machine may not.
        longest_cycle = min(max(2.5, sample.threads / 100), 10)
        cycle = min((sample.cost + seen.cost) / _SAMPLE_SHARE, longest_cycle)
        self._next_sample = now + max(_SAMPLE_PAUSE, cycle - _REST_SECONDS)
        if self._full_check_budget.allows(now) and self._resting.ask(seen.resting, now):
            return "check_all_actors"
        return None

    def _after_check(self, step: Step, seen: Observation, now: float) -> Next:
        if seen.threads:
            self._next_full_check = NEVER
            self._proof_budget.share = _SHARE * min(max(1, seen.threads / 100), 5)
        if step == "check_all_actors" and now < self.waits.next_look:
            self._full_check_budget.spend(seen.cost)
        if seen.threads:
            self.waits.note_look(seen.cost, seen.is_server, seen.next_overdue, now)
        pause = min(seen.cost / self._proof_budget.share, (self.stall or 180) / 3)
        pause = max(pause, self._shortest_check_pause)
        if not seen.threads and not self.stall:  # The main thread works, and no limit hangs on it.
            pause = max(pause, min(3 * pause, NOTICE_AFTER))
        if now - self._started < 3:  # Most hangs come early, and the first checks cost the most.
            pause = min(pause, 1.0)
        self._next_check = now + pause
        if not seen.progressing and now < self._overdue_at:
            self._next_check = min(self._next_check, self._overdue_at)
        if self.waits.is_worth_judging(frozenset(place for _, place in seen.overdue), now):
            return "judge_waits"
        if self._is_worth_a_proof(step, seen, now):
            return "try_proof"
        if seen.progressing or self._leaves_it_to_requests(seen):
            return None
        if now >= self._overdue_at:
            return "profile"
        return None if self.has_full_snapshot else "take_snapshot"

    def _is_worth_a_proof(self, step: Step, seen: Observation, now: float) -> bool:
        was_tried = self.has_full_snapshot and self.stillness.is_tried
        if seen.may_prove and not seen.progressing and not was_tried:
            if self._proofs.ask(seen.candidates or "whole", now):
                return True
        if not self._proofs.is_due(seen.candidates, now):
            return False
        is_urgent = seen.candidates_await_holder and self._lock_proof_budget.allows(now)
        if not seen.candidates_have_settled and not (is_urgent and step == "check_all_actors"):
            # The candidates may only be passing through, which another check soon will show.
            if self._full_check_budget.allows(now) and self._follow_ups.ask(seen.candidates, now):
                self._next_full_check = now + _FOLLOW_UP
            return False
        can_afford = is_urgent or self._proof_budget.allows(now) or now >= self._overdue_at
        return can_afford and self._proofs.ask(seen.candidates, now)

    def _after_proof(self, seen: Observation, now: float) -> Next:
        was_urgent = seen.candidates_await_holder and self._lock_proof_budget.allows(now)
        (self._lock_proof_budget if was_urgent else self._proof_budget).spend(seen.cost)
        if not seen.has_passing_obstacle:
            self.stillness.mark_tried()
        if seen.hung or (seen.proven and self._end_if_stuck):
            return Conclusion("hung")
        if untold := [each for each in seen.proven if each not in self.told]:
            self.told.append(untold[0])
            if len(untold) > 1:
                self._next_full_check = now
            return Conclusion("stuck_set", untold[0])
        is_overdue = not seen.progressing and now >= self._overdue_at
        return "profile" if is_overdue and not self._leaves_it_to_requests(seen) else None

    def _leaves_it_to_requests(self, seen: Observation) -> bool:
        """A profile of a busy server takes seconds, and says no more than its held-up requests."""
        has_waits = seen.next_overdue < NEVER or self.waits.has_open_incident
        return seen.is_server and has_waits and not self.stall

    def _after_profile(self, seen: Observation, now: float) -> Next:
        if seen.progressing:
            return None
        if now < self.startup.until:
            return None
        if self.stall and now - self.last_progress >= self.stall:
            if not seen.unreadable:
                return Conclusion("stalled")
            self.stall = None
            return Conclusion("cannot_judge")
        self._notice_after *= 3  # What waits by design now may be stuck later.
        if seen.parked and not self._has_told_park:
            self._has_told_park = True
            return Conclusion("parked")
        return Conclusion("likely") if seen.looks_hung else None
