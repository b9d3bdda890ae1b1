"""Turn a live process tree into a Verdict, reading no more of it than the question needs."""

import gc
import time
from collections.abc import Hashable

from hangcheck.diagnose.verdict import Stall, Verdict
from hangcheck.model.snapshot import Process, Snapshot, Syscall, Task, Thread
from hangcheck.monitor import deadline
from hangcheck.monitor.clocks import ThreadClocks
from hangcheck.monitor.evidence import NATIVE_SECONDS, Evidence, main_thread
from hangcheck.monitor.long_waits import LongWaits
from hangcheck.monitor.schedule import NOTICE_AFTER
from hangcheck.observe.asking import (
    AgentAsker,
    may_return_partial_data,
    poll_until,
    resumes_after_signal,
)
from hangcheck.observe.collect import StackCollector, resumes_after_ptrace_stop
from hangcheck.observe.observer import Observer

_NATIVE_RETRY_SECONDS, _NATIVE_PAUSE = 16.0, 30.0
_MOST_ROUNDS, _MOST_IDLE_PLACES = 6, 2000
_SECOND_WALK, _SECOND_SNAPSHOT = 0.1, 1.0
_VAGUE_KINDS = ("unknown", "busy-loop", "external-wait", "orphaned-wait")


def _answering_call(thread: Thread) -> Syscall | None:
    """Return the thread's wait, if a signal handler can run in it and leave it as it was."""
    call = thread.syscall
    if call is None or not resumes_after_signal(thread) or may_return_partial_data(call):
        return None
    return call if call.call != "futex" or thread.lock else None


class Examiner:
    def __init__(self, observer: Observer, notice: float = NOTICE_AFTER) -> None:
        self.observer = observer
        gc.freeze()  # The modules need no collecting, which makes each collection cheap.
        gc.set_threshold(50_000)  # A step makes many objects, and next to no garbage until its end.
        deadline.scale_by(lambda: self.observer.inspector.most_tasks)
        self._collector = StackCollector(observer)
        self._asker = AgentAsker(observer.tree, observer.journal) if observer.journal else None
        self._may_signal = observer.origin != "attach"
        self.evidence = Evidence(observer, self._collector, self._asker)
        self._main_worked = False
        self._idle_places: set[Hashable] = set()
        """Places at which idle workers, tickers and listeners have been seen to wait."""
        self.long_waits = LongWaits(observer, notice, self._idle_places)
        self._places: dict[tuple[int, int, int], Hashable] = {}
        self._native_misses, self._next_native = 0, 0.0

    def check_progress(self) -> Verdict:
        gc.collect()  # Old wait graphs are cycles, and would keep their snapshots alive.
        verdict = Verdict(self.observer.take_quick_snapshot())
        self._main_worked = verdict.main_works
        if len(self._idle_places) > _MOST_IDLE_PLACES:
            self._idle_places.clear()
        self._idle_places.update(self.observer.tracker.position(*each) for each in verdict.idlers)
        return verdict

    def without_idle_threads(self, resting: ThreadClocks) -> ThreadClocks:
        """Return the threads that run Python code, and rest at a place not known to be idle."""
        self._places = {key: place for key, place in self._places.items() if key in resting}
        new: dict[int, dict[int, int]] = {}
        for pid, tid, clock in resting - self._places.keys():
            new.setdefault(pid, {})[tid] = clock
        for pid, clocks in new.items():
            places = self.observer.inspector.read_thread_positions(pid, set(clocks))
            for tid, clock in clocks.items():
                self._places[pid, tid, clock] = "unread" if places is None else places.get(tid)
        idle = self._idle_places
        return {key for key, at in self._places.items() if at is not None and at not in idle}

    def main_still_works(self) -> bool:
        """Return True if a working main thread has come to a new state. This is very cheap."""
        observer, root = self.observer, self.observer.tree.root
        found = (
            observer.inspector.sample(root, [root], observer.files, False)
            if self._main_worked
            else {}
        )
        self._main_worked = root in found and observer.tracker.shows_new_state(
            root, root, found[root]
        )
        return self._main_worked

    def take_snapshot(self) -> Verdict:
        return Verdict(self.observer.take_snapshot())

    def profile(self) -> Verdict:
        return self.with_reach(self.sample_and_snapshot())

    def sample_and_snapshot(self) -> Verdict:
        return Verdict(self.observer.take_profile())

    def moved_during_profile(self, stall: Stall) -> bool:
        """Check before and after the profile's snapshot. Under load, the rest takes seconds."""
        earlier, self.observer.before_profile = map(Verdict, self.observer.before_profile), []
        if any(verdict.progresses_despite(stall) for verdict in earlier):
            return True
        last = self.check_progress()
        return last.has_moved_on(stall.chain) and last.progressing

    def try_proof(self) -> Verdict:
        verdict = self.take_snapshot()
        if verdict.only_native_missing:  # Native frames may leave no live actor to walk.
            verdict = self.evidence.unwind(verdict)
        verdict = self.with_reach(verdict)
        if verdict.only_native_missing:
            verdict = self.with_native(verdict)
        return self.rule_out_alarms(verdict)

    def judge_without_history(self) -> Verdict:
        """Judge a program that was not watched before, as quickly as its state allows."""
        verdict = self.evidence.unwind(self.take_snapshot())
        if not verdict.obstacles or (verdict.dormant and not verdict.wants_native):
            return verdict
        verdict = self.profile()
        is_vague = not verdict.progressing and verdict.diagnosis.kind in _VAGUE_KINDS
        if verdict.obstacles and not verdict.proven and (is_vague or verdict.has_stalled_locks):
            time.sleep(_SECOND_SNAPSHOT)  # A slow poller or stepper needs longer to show itself.
            verdict = self.with_reach(self.take_snapshot())
        return verdict

    def with_reach(self, verdict: Verdict) -> Verdict:
        """Read the reach of live actors, for as long as that could decide something.

        Live actors change the heap while it is read, so they are walked twice before anything is
        proven, and the candidates must have stood still through both walks. A ring of `with` blocks
        needs no second walk if the source has no stray release.
        """
        if processes := verdict.wants_handler_reach:
            for process in processes:
                self.observer.read_reach(process, [], briefly=False)
            self.observer.mark_still_threads(verdict.snapshot)
            verdict = Verdict(verdict.snapshot)
        if not verdict.obstacles or not (verdict.wants_reach or verdict.candidates):
            return verdict
        snapshot, briefly = verdict.snapshot, verdict.needs_only_holders
        for _ in range(_MOST_ROUNDS):
            if not (wanted := [actor.thread_or_task for actor in verdict.wants_reach]):
                break
            self._read_reach(snapshot, wanted, briefly)
            verdict = Verdict(snapshot)
        surveyed = [
            p for p in snapshot.processes if any(party.reach for party in p.threads_and_tasks)
        ]
        by_source = briefly and all(process.stray_release is False for process in surveyed)
        if verdict.candidates and not by_source:
            time.sleep(_SECOND_WALK)
            walked = [
                party for p in snapshot.processes for party in p.threads_and_tasks if party.reach
            ]
            self._read_reach(snapshot, walked, briefly, with_tasks=True)
        self.observer.mark_still_threads(snapshot)
        return Verdict(snapshot)

    def _read_reach(
        self,
        snapshot: Snapshot,
        parties: list[Thread | Task],
        briefly: bool,
        with_tasks: bool = False,
    ) -> None:
        wanted = set(map(id, parties))
        for process in snapshot.processes:
            own = [party for party in process.threads_and_tasks if id(party) in wanted]
            if own or (with_tasks and process.tasks):
                self.observer.read_reach(process, own, briefly)

    def with_native(self, verdict: Verdict, force: bool = False) -> Verdict:
        """Judge again with native frames, where they are needed and reading them goes unnoticed."""
        if not force and (verdict.progressing or not verdict.wants_native):
            return verdict
        could_prove, again = verdict.only_native_missing, self.evidence.unwind(verdict)
        to_stop = list(filter(resumes_after_ptrace_stop, again.wants_native))
        if force or (to_stop and time.monotonic() >= self._next_native):
            self._read_native(verdict.snapshot.processes if force else to_stop)
            again = self.take_snapshot() if could_prove else again
        elif len(again.wants_native) == len(verdict.wants_native):
            return again
        again = self.with_reach(again) if could_prove else again
        is_proof = could_prove and (again.hung or again.proven)
        return again if is_proof else Verdict(verdict.snapshot)

    def _read_native(self, processes: list[Process]) -> None:
        """Each try stops the program, so tries that run out of time get longer and rarer."""
        seconds = _NATIVE_RETRY_SECONDS if self._native_misses else NATIVE_SECONDS
        began = time.monotonic()
        has_answered = False
        try:
            self._collector.run_pystack(processes, seconds)
            has_answered = time.monotonic() - began < seconds
        finally:  # On a loaded machine, the time of the whole step may run out before pystack's.
            if not has_answered:
                self._next_native = time.monotonic() + _NATIVE_PAUSE * self._native_misses
                self._native_misses += 1

    def rule_out_alarms(self, verdict: Verdict) -> Verdict:
        """The agent sees alarms set from Python. For one set from C it must ask the kernel."""
        if not verdict.hung and not verdict.proven:
            return verdict
        agents = [p for p in verdict.snapshot.processes if p.agent and p.pid in verdict.stuck_mains]
        able = {p.pid: (p, call) for p in agents if (call := _answering_call(main_thread(p)))}
        site = self.observer.tree.wait_site
        requests = [(p, "") for pid, (p, call) in able.items() if site(pid, pid) == call.site]
        answers = self._asker.ask(requests, 0.5) if self._asker and self._may_signal else {}
        if not poll_until(
            lambda: all(site(pid, pid) == c.site for pid, (_, c) in able.items()), 0.3
        ):
            verdict.snapshot.complete = verdict.snapshot.closed = False
        for process in agents:
            process.alarm = answers.get(process.pid, {}).get("alarm")
        return Verdict(verdict.snapshot)
