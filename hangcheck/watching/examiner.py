"""The steps from a live tree to a verdict: glance, try for a proof, gather the evidence."""

import gc
import time
from collections.abc import Hashable

from hangcheck.diagnose import Verdict
from hangcheck.diagnose.verdict import Stall
from hangcheck.model.snapshot import Process, Snapshot, Syscall, Task, Thread
from hangcheck.observe.asking import Asker, is_partial, resumes, until
from hangcheck.observe.collect import Collector, stops_unnoticed
from hangcheck.observe.cpython.frames import Reading
from hangcheck.observe.observer import Observer
from hangcheck.observe.tree import Tree
from hangcheck.watching import deadline
from hangcheck.watching.options import Options

_NATIVE_SECONDS, _NATIVE_RETRY_SECONDS = 10.0, 16.0
_NATIVE_PAUSE = 30.0
_SPIED = 4
_MOST_ROUNDS = 6
_SECOND_WALK = 0.1
_MOST_IDLE = 2000

Resting = set[tuple[int, int, int]]
"""Process id, thread id and CPU clock."""


def _main_thread(process: Process) -> Thread:
    return next((thread for thread in process.threads if thread.main), Thread(0))


def _answering_call(thread: Thread) -> Syscall | None:
    """Its wait, if Python's handlers run in it and it then goes on as before."""
    call = thread.syscall
    if call is None or not resumes(thread) or is_partial(call):
        return None
    return call if call.call != "futex" or thread.lock else None


class Examiner:
    def __init__(self, tree: Tree, cwd: str, journal: str, options: Options) -> None:
        self.observer = Observer(tree, cwd, journal, options.with_locals, options.own)
        if options.debug:
            from hangcheck.watching import debug_log

            self.observer.on_secrets = debug_log.add_secrets
        gc.freeze()  # The modules need no collecting, which makes each collection cheap.
        gc.set_threshold(50_000)  # A look makes many objects, and next to no garbage until its end.
        deadline.scale_by(lambda: self.observer.inspector.most_tasks)
        self.collector = Collector(self.observer)
        self.modules: dict[str, str] = {}
        """Their files, by name. They are read last, while the program is still there."""
        self.with_code = options.with_code
        self._main: Reading | None = None
        self._idle: set[Hashable] = set()
        """Places at which idle workers, tickers and listeners have been seen to wait."""
        self._places: dict[tuple[int, int, int], Hashable] = {}
        self._native_misses, self._next_native = 0, 0.0
        journal_reader = self.observer.journal
        self._asker = Asker(tree, journal_reader) if journal_reader else None

    def glance(self) -> Verdict:
        gc.collect()  # Old wait graphs are cycles, and would keep their snapshots alive.
        verdict = Verdict(self.observer.glance())
        self._main = self._sample_main() if verdict.main_works else None
        self._idle = set() if len(self._idle) > _MOST_IDLE else self._idle
        self._idle.update(self.observer.tracker.position(*idler) for idler in verdict.idlers)
        return verdict

    def not_idle(self, resting: Resting) -> Resting:
        """Those of the threads that run Python code, and rest at a place not known to be idle."""
        self._places = {key: place for key, place in self._places.items() if key in resting}
        new: dict[int, dict[int, int]] = {}
        for pid, tid, clock in resting - self._places.keys():
            new.setdefault(pid, {})[tid] = clock
        for pid, clocks in new.items():
            places = self.observer.inspector.positions(pid, set(clocks))
            for tid, clock in clocks.items():
                self._places[pid, tid, clock] = "unread" if places is None else places.get(tid)
        return {key for key, at in self._places.items() if at is not None and at not in self._idle}

    def _sample_main(self) -> Reading | None:
        root = self.observer.tree.root
        return self.observer.inspector.sample(root, [root], self.observer.files).get(root)

    def main_still_works(self) -> bool:
        """Far cheaper than a glance: a main thread that was working has changed its variables."""
        before, self._main = self._main, self._main and self._sample_main()
        if before is None or self._main is None:
            return False
        return any(before.values.get(key, new) != new for key, new in self._main.values.items())

    def look(self) -> Verdict:
        return Verdict(self.observer.look())

    def study(self) -> Verdict:
        return self.with_reach(Verdict(self.observer.study()))

    def moved_during_study(self, stall: Stall) -> bool:
        """In its first glances, or since its look: under load the walks after that take seconds."""
        glances, self.observer.glances = map(Verdict, self.observer.glances), []
        if any(verdict.progresses_despite(stall) for verdict in glances):
            return True
        last = self.glance()
        return last.has_moved_on(stall.chain) and last.progressing

    def with_reach(self, verdict: Verdict) -> Verdict:
        """Read the reach of live actors, for as long as that could decide something.

        They change the heap while it is read, so before anything is proven they are walked again,
        and the suspects must have stood still through both walks. Only where the source has no
        stray release does the proof of a ring rest on no walk.
        """
        if processes := verdict.wants_handler_reach:
            for process in processes:
                self.observer.survey(process, [], briefly=False)
            self.observer.close_bracket(verdict.snapshot)
            verdict = Verdict(verdict.snapshot)
        if not verdict.obstacles or not (verdict.wants_reach or verdict.suspects):
            return verdict
        snapshot, briefly = verdict.snapshot, verdict.needs_only_holders
        for _ in range(_MOST_ROUNDS):
            if not (wanted := [actor.party for actor in verdict.wants_reach]):
                break
            self._survey(snapshot, wanted, briefly)
            verdict = Verdict(snapshot)
        surveyed = [p for p in snapshot.processes if any(party.reach for party in p.parties)]
        by_source = briefly and all(process.stray_release is False for process in surveyed)
        if verdict.suspects and not by_source:
            time.sleep(_SECOND_WALK)
            walked = [party for p in snapshot.processes for party in p.parties if party.reach]
            self._survey(snapshot, walked, briefly, with_tasks=True)
        self.observer.close_bracket(snapshot)
        return Verdict(snapshot)

    def _survey(
        self,
        snapshot: Snapshot,
        parties: list[Thread | Task],
        briefly: bool,
        with_tasks: bool = False,
    ) -> None:
        wanted = set(map(id, parties))
        for process in snapshot.processes:
            own = [party for party in process.parties if id(party) in wanted]
            if own or (with_tasks and process.tasks):
                self.observer.survey(process, own, briefly)

    def with_native(self, verdict: Verdict, force: bool = False) -> Verdict:
        """Look again with native frames, where they are needed and reading them goes unnoticed."""
        if not force and (verdict.progressing or not verdict.wants_native):
            return verdict
        could_prove, again = verdict.only_native_missing, self.unwound(verdict)
        to_stop = list(filter(stops_unnoticed, again.wants_native))
        if force or (to_stop and time.monotonic() >= self._next_native):
            self._read_native(verdict.snapshot.processes if force else to_stop)
            again = self.look() if could_prove else again
        elif len(again.wants_native) == len(verdict.wants_native):
            return again
        again = self.with_reach(again) if could_prove else again
        is_proof = could_prove and (again.hung or again.proven)
        return again if is_proof else Verdict(verdict.snapshot)

    def unwound(self, verdict: Verdict) -> Verdict:
        """With those native frames that it needs, and that can be had with no stop."""
        if not verdict.wants_native:
            return verdict
        self.collector.unwind(verdict.wants_native)
        return Verdict(verdict.snapshot)

    def _read_native(self, processes: list[Process]) -> None:
        """Each try is a stop, so after one that ran out of time, give more, and try ever less."""
        seconds = _NATIVE_RETRY_SECONDS if self._native_misses else _NATIVE_SECONDS
        began = time.monotonic()
        self.collector.native_stacks(processes, seconds)
        if (now := time.monotonic()) - began >= seconds:
            self._next_native = now + _NATIVE_PAUSE * self._native_misses
            self._native_misses += 1

    def prove(self) -> Verdict:
        verdict = self.look()
        if verdict.only_native_missing:  # They may leave no live actor to walk.
            verdict = self.unwound(verdict)
        verdict = self.with_reach(verdict)
        if verdict.only_native_missing:
            verdict = self.with_native(verdict)
        return self._confirm_no_alarm(verdict)

    def last_look(self) -> Verdict:
        """At a program whose time is up."""
        return self._confirm_no_alarm(self.study())

    def _confirm_no_alarm(self, verdict: Verdict) -> Verdict:
        """The agent sees alarms set from Python. For one set from C it must ask the kernel."""
        if not verdict.hung and not verdict.proven:
            return verdict
        agents = [p for p in verdict.snapshot.processes if p.agent and p.pid in verdict.stuck_mains]
        able = {p.pid: (p, call) for p in agents if (call := _answering_call(_main_thread(p)))}
        site = self.observer.tree.wait_site
        requests = [(p, "") for pid, (p, call) in able.items() if site(pid, pid) == call.site]
        answers = self._asker.ask(requests, 0.5) if self._asker else {}
        if not until(lambda: all(site(pid, pid) == c.site for pid, (_, c) in able.items()), 0.3):
            verdict.snapshot.complete = verdict.snapshot.closed = False
        for process in agents:
            process.alarm = answers.get(process.pid, {}).get("alarm")
        return Verdict(verdict.snapshot)

    def gather(self, verdict: Verdict, seconds: float = 5.0) -> Verdict:
        """Add py-spy's stacks, for the first processes and any whose memory told nothing."""
        processes = sorted(verdict.snapshot.processes, key=lambda p: p.pid not in verdict.awaited)
        blind = [p for p in processes[_SPIED:] if not any(thread.frames for thread in p.threads)]
        gains = not all(any(thread.frames for thread in p.threads) for p in processes)
        self.collector.python_stacks(processes[:_SPIED] + blind, seconds)
        closed = self._close(verdict.snapshot)
        return closed if gains else verdict

    def gather_before_end(self, verdict: Verdict) -> Verdict:
        """Add all that the dumpers give, by signals and stops too, and flush what is buffered."""
        snapshot = verdict.snapshot
        self.collector.python_stacks(snapshot.processes, 5.0)
        if self._asker:
            self.collector.signalled_stacks(snapshot.processes, self._asker, 5.0)
            self._flush(self._asker, snapshot)
        # After a proof, native frames are worth their seconds only where they explain a wait.
        is_proven = verdict.hung or verdict.proven
        wanted = self.unwound(verdict).wants_native if is_proven else snapshot.processes
        self.collector.native_stacks(wanted, _NATIVE_SECONDS)
        return self._close(snapshot)

    def _flush(self, asker: Asker, snapshot: Snapshot) -> None:
        safe = [p for p in snapshot.processes if p.agent and resumes(_main_thread(p))]
        streams = self.observer.inspector.outward_streams
        asker.ask([(p, " ".join(streams(p.pid))) for p in safe], 0.25)

    def annotated(self, verdict: Verdict) -> Verdict:
        """With no more than the diagnosis needs."""
        self.collector.close(verdict.snapshot)
        return Verdict(verdict.snapshot)

    def _close(self, snapshot: Snapshot) -> Verdict:
        self.collector.close(snapshot)
        pythons = [process for process in snapshot.processes if process.python]
        # Behind a launcher that is written in Python too, the user's program is the one meant.
        pythons.sort(key=lambda p: not any(f.user for each in p.parties for f in each.frames))
        self.modules = {}
        for process in pythons[:_SPIED]:
            self.modules = self.observer.inspector.modules(process.pid) | self.modules
        return Verdict(snapshot)
