"""Add to a verdict what only its report needs: the dumpers' stacks, and the loaded modules."""

from hangcheck.diagnose import Verdict
from hangcheck.model.snapshot import Process, Snapshot, Thread
from hangcheck.observe.asking import AgentAsker, resumes_after_signal
from hangcheck.observe.collect import StackCollector
from hangcheck.observe.leads.search import add_leads
from hangcheck.observe.observer import Observer

NATIVE_SECONDS = 10.0
_MOST_PROCESSES = 4


def main_thread(process: Process) -> Thread:
    return next((thread for thread in process.threads if thread.main), Thread(0))


class Evidence:
    def __init__(
        self, observer: Observer, collector: StackCollector, asker: AgentAsker | None
    ) -> None:
        self._inspector, self.collector, self._asker = observer.inspector, collector, asker
        self._files = observer.files
        self.modules: dict[str, str] = {}
        """The modules' files, by name. They are read last, while the program is still there."""

    def unwind(self, verdict: Verdict) -> Verdict:
        """Add the native frames that the verdict needs, as far as that takes no stop."""
        if not verdict.wants_native:
            return verdict
        self.collector.unwind_native_stacks(verdict.wants_native)
        return Verdict(verdict.snapshot)

    def gather(self, verdict: Verdict, seconds: float = 5.0) -> Verdict:
        """Add py-spy's stacks, for the first processes and any whose memory told nothing."""
        processes = sorted(verdict.snapshot.processes, key=lambda p: p.pid not in verdict.awaited)
        unread = [p for p in processes if not any(thread.frames for thread in p.threads)]
        chosen = {process.pid: process for process in processes[:_MOST_PROCESSES] + unread}
        self.collector.run_py_spy(list(chosen.values()), seconds)
        return self.finish(Verdict(verdict.snapshot) if unread else verdict)

    def gather_before_end(self, verdict: Verdict) -> Verdict:
        """Add all that the dumpers give, by signals and stops too, and flush what is buffered."""
        snapshot = verdict.snapshot
        self.collector.run_py_spy(snapshot.processes, 5.0)
        if self._asker:
            self.collector.ask_for_stacks_by_signal(snapshot.processes, self._asker, 5.0)
        self.flush_output(snapshot)
        # After a proof, native frames are worth their seconds only where they explain a wait.
        is_proven = verdict.hung or verdict.proven
        wanted = self.unwind(verdict).wants_native if is_proven else snapshot.processes
        self.collector.run_pystack(wanted, NATIVE_SECONDS)
        return self.finish(Verdict(snapshot))

    def flush_output(self, snapshot: Snapshot) -> None:
        """Have each Python flush its stdout and stderr, where a signal leaves its wait as it is."""
        if self._asker:
            safe = [
                p for p in snapshot.processes if p.agent and resumes_after_signal(main_thread(p))
            ]
            streams = self._inspector.outward_streams
            self._asker.ask([(p, " ".join(streams(p.pid))) for p in safe], 0.25)

    def annotate(self, verdict: Verdict) -> Verdict:
        """Add no more than the diagnosis needs."""
        self.collector.add_notes_and_sources(verdict.snapshot)
        return Verdict(verdict.snapshot)

    def finish(self, verdict: Verdict) -> Verdict:
        """Add the modules and the suspects, which can be read after the program has moved on."""
        snapshot = verdict.snapshot
        self.collector.add_notes_and_sources(snapshot)
        pythons = [process for process in snapshot.processes if process.python]
        # Behind a launcher that is written in Python too, the user's program is the one meant.
        pythons.sort(
            key=lambda p: not any(f.user for each in p.threads_and_tasks for f in each.frames)
        )
        self.modules = {}
        for process in pythons[:_MOST_PROCESSES]:
            self.modules = self._inspector.read_module_files(process.pid) | self.modules
        stacks = [(actor.process, actor.frames) for actor in verdict.wants_leads]
        add_leads(snapshot, stacks, self.modules, self._files, self._inspector)
        return verdict.described_anew()
