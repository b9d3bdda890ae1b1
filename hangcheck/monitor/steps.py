"""Take one of the schedule's steps, and reduce what it shows to an Observation."""

import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from hangcheck.monitor import deadline
from hangcheck.monitor.clocks import Clocks
from hangcheck.monitor.incidents import Incidents
from hangcheck.monitor.schedule import NEVER, Observation, Schedule, Step

if TYPE_CHECKING:
    from hangcheck.diagnose.verdict import Stall, Verdict
    from hangcheck.monitor.examiner import Examiner


class Steps:
    def __init__(
        self,
        clocks: Clocks,
        load_examiner: "Callable[[], Examiner]",
        schedule: Schedule,
        incidents: Incidents,
    ) -> None:
        self._clocks, self._load_examiner, self._incidents = clocks, load_examiner, incidents
        self._told, self._notice = schedule.told, schedule.notice
        self.latest: Verdict | None = None
        """The verdict of the last step that read every actor."""
        self.latest_full: Verdict | None = None
        """The verdict of the last step that took a full snapshot."""
        self._stall: Stall | None = None

    def take(self, step: Step, seconds: float) -> Observation:
        clocks = self._clocks
        if step == "compare_blockers":
            # A tree that has gained or lost a process is not still, so a proof would fail.
            changed = not clocks.is_blocked_as_before() and not clocks.relist()
            return Observation(blockers_changed=changed)
        began = time.process_time()
        if step == "sample_cpu_clocks":
            threads = clocks.sample_cpu_clocks()
            return Observation(time.process_time() - began, threads=threads)
        if step == "find_resting_threads" and not (resting := clocks.find_resting_threads()):
            return Observation(time.process_time() - began)
        cost_so_far = time.process_time() - began
        examiner = self._load_examiner()  # The import is paid once, so no budget is charged for it.
        began = time.process_time()
        with deadline.within(seconds, is_routine=True):
            if step == "find_resting_threads":
                unusual = examiner.without_idle_threads(resting)
                # A thread may have woken just as its stack was read.
                seen = Observation(resting=frozenset(unusual - clocks.those_that_ran(unusual)))
            elif step == "sample_marks":
                seen = Observation(has_old_marks=examiner.long_waits.wants_look(clocks.pids))
            elif step == "check_progress" and examiner.main_still_works():
                seen = Observation(progressing=True)
            else:
                seen = self._observe_all_actors(step, examiner)
        return seen._replace(cost=cost_so_far + time.process_time() - began)

    def _observe_all_actors(self, step: Step, examiner: "Examiner") -> Observation:
        if step in ("take_snapshot", "judge_waits"):
            verdict = self.latest_full = examiner.take_snapshot()
        elif step == "try_proof":
            verdict = self.latest_full = examiner.try_proof()
        elif step == "profile":
            verdict = self.latest_full = examiner.with_native(examiner.profile())
        else:
            verdict = examiner.check_progress()
        examiner.long_waits.note_look(verdict)
        self.latest, obstacles, processes = verdict, verdict.obstacles, verdict.snapshot.processes
        if {process.pid for process in processes} != set(self._clocks.pids):
            self._clocks.relist()
        if step == "try_proof" and verdict.blockers:
            self._clocks.note_blocker(*verdict.blockers[0])
        progressing = self._is_progressing(step, verdict, examiner)
        has_new_candidates = bool(verdict.candidates.difference(*self._told))
        untold = {
            actor: self._notice - seconds
            for actor, seconds in verdict.held_up.items()
            if not self._incidents.covers(actor)
        }
        return Observation(
            progressing=progressing,
            threads=sum(len(process.threads) for process in processes),
            hung=verdict.hung,
            proven=tuple(verdict.proven),
            candidates=verdict.candidates if has_new_candidates else frozenset(),
            candidates_have_settled=verdict.candidates_have_settled,
            candidates_await_holder=verdict.candidates_await_holder,
            has_passing_obstacle=any(obstacle.passing for obstacle in obstacles),
            may_prove=verdict.only_native_missing or all(each.passing for each in obstacles),
            looks_hung=step == "profile" and _looks_hung(verdict),
            parked=step == "profile" and verdict.parked is not None,
            unreadable=any(process.opaque for process in processes),
            is_server=verdict.is_server,
            overdue=frozenset(actor for actor, left in untold.items() if left <= 0),
            next_overdue=min((left for left in untold.values() if left > 0), default=NEVER),
        )

    def _is_progressing(self, step: Step, verdict: "Verdict", examiner: "Examiner") -> bool:
        """Judge progress. What a costly step learnt of a stall corrects the cheap ones after it."""
        if step in ("try_proof", "profile"):
            self._stall = None if verdict.progressing else verdict.stall
            if step == "profile" and self._stall and not verdict.proven:
                return examiner.moved_during_profile(self._stall)
        elif verdict.progressing and self._stall:
            return verdict.progresses_despite(self._stall)
        return verdict.progressing


def _looks_hung(verdict: "Verdict") -> bool:
    diagnosis = verdict.diagnosis
    if diagnosis.kind == "unknown" and any(each.opaque for each in verdict.snapshot.processes):
        return False  # Python that cannot be read may well be making progress.
    if any(each.sort != "test" for each in diagnosis.requests):
        return False  # A request is judged by its own wait, since the server may only lack clients.
    return diagnosis.kind != "slow" and not diagnosis.idle
