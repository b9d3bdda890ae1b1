"""The process that watches a guarded one from outside, where a stuck GIL cannot stop it."""

import contextlib
import os
import select
import time
from abc import ABC, abstractmethod
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from hangcheck.agent import WAKE
from hangcheck.guard.channel import Mailbox, Phase
from hangcheck.monitor.incidents import Event
from hangcheck.monitor.loop import Monitor
from hangcheck.monitor.schedule import NEVER, TICK
from hangcheck.observe.tree import Member, Tree
from hangcheck.watching.options import Options

if TYPE_CHECKING:
    from hangcheck.diagnose import Verdict
    from hangcheck.model.report import Outcome, Report
    from hangcheck.render.publish import Publisher

_ANSWER_SECONDS, _CLOCK_STEP = 2.0, 0.01


class Watchdog(ABC):
    def __init__(
        self,
        tree: Tree,
        root: Member,
        folder: str,
        journal: str,
        options: Options,
        more: dict[str, Any],
    ) -> None:
        self.tree, self.root, self.options, self.more = tree, root, options, more
        self.channel = Mailbox(folder)
        self._exit: list[int] = []
        """A descriptor that is ready once the process has exited, if the system has such."""
        with contextlib.suppress(OSError, AttributeError):
            self._exit.append(os.pidfd_open(root.pid))
        self.monitor = Monitor(self.tree, journal, self.options, must_finish=True)
        self.monitor.probe_folder = folder if more.get("shakes") else ""
        self.phase, self._node, self.tries = Phase(), "", 0
        self.began = self.entered = time.time()
        """The times at which the current test or cell began, and its current phase."""
        self._timed_from = self._checked_alive = time.monotonic()
        self._stuck: set[tuple[int, int, str]] = set()

    @abstractmethod
    def act(self, outcome: "Outcome", verdict: "Verdict | None") -> None:
        """Deal with a main thread that hangs, or whose time is up."""

    def tell(self, event: Event) -> None:
        """Deal with a likely hang, or a stuck set beside the main thread."""
        return

    @property
    def seconds(self) -> float:
        """The time since the test or cell began, or was last acted on."""
        return time.monotonic() - self._timed_from

    def watch(self) -> None:
        for event in self.monitor.watch(self._wait):
            if event.outcome:
                self.tries += 1
                in_debugger = event.verdict and event.verdict.in_debugger
                if not in_debugger and self.channel.phase() == self.phase:
                    self.act(event.outcome, event.verdict)
                self.restart_timer()
            elif event.reason:
                self.tell(event)

    def restart_timer(self) -> None:
        self._timed_from = time.monotonic()
        self.monitor.note_progress()

    def _wait(self, _seconds: float) -> bool:
        """Wait until there is something to watch. Phases change fast, so every tick is short."""
        while True:
            if select.select(self._exit, [], [], TICK)[0] or not self._is_alive():
                return False
            self._follow(self.channel.phase())
            self.monitor.time_limit = self._timed_from + (self.phase.timeout or NEVER)
            if self.wants_monitor():
                return True

    def wants_monitor(self) -> bool:
        """Return whether the monitor is to take this tick."""
        is_ours = not self.phase.defers or self.monitor.time_left <= 0
        return self.phase.what != "idle" and is_ours

    def _is_alive(self) -> bool:
        if time.monotonic() - self._checked_alive <= 0.5:
            return self.tree.process_clock(self.root.pid) is not None
        self._checked_alive = time.monotonic()  # A zombie still has a clock, so list the tree too.
        return any(m.pid == self.root.pid and not m.zombie for m in self.tree.members())

    def _follow(self, phase: Phase) -> None:
        if phase.number != self.phase.number:
            zero = time.time() - self.channel.clock() - _CLOCK_STEP
            self.tries, self.entered, self.began = 0, zero + phase.entered, zero + phase.began
            self.monitor.schedule.stall = phase.stall
            is_rerun = phase.what == "setup" and self.more.get("shakes")
            if phase.what != "idle" and (phase.node != self._node or is_rerun):
                self._node, self._timed_from = phase.node, time.monotonic()
        if phase != self.phase:
            self.phase = phase
            self.monitor.note_progress()

    def without_leftovers(self, verdict: "Verdict", is_final: bool) -> "Verdict":
        """Keep the deaths and stuck threads of earlier nodes out of this one's diagnosis."""
        stuck = set()
        for process in verdict.snapshot.processes:
            if self.more.get("forgets_deaths"):
                process.deaths = [d for d in process.deaths if not d.time or d.time >= self.began]
                process.past = [e for e in process.past if not e.time or e.time >= self.began]
            for thread in (t for t in process.threads if not t.main and t.syscall):
                stuck.add(key := (process.pid, thread.tid, str(thread.syscall)))
                thread.reported = key in self._stuck
        self._stuck = stuck if is_final else self._stuck
        return type(verdict)(verdict.snapshot)

    def report(
        self,
        command: list[str],
        outcome: "Outcome",
        verdict: "Verdict | None",
        is_final: bool = True,
    ) -> "tuple[Report, Publisher]":
        """Build a report. Unless it `is_final`, the program may be healthy, and is not stopped."""
        from hangcheck.watching.reporter import Reporter

        if verdict:
            found = self.without_leftovers(verdict, is_final)
            if is_final:
                verdict = self.monitor.examine(lambda e: e.evidence.gather(e.with_native(found)))
            else:
                verdict = self.monitor.examine(lambda e: e.evidence.finish(found))
            verdict = verdict or found
        reporter = Reporter(command, self.options, self.began, self.monitor)
        seconds = self.phase.timeout if outcome == "timeout" else None
        return replace(
            reporter.build(outcome, verdict, seconds), exit_status=None
        ), reporter.publisher

    def interrupt(self, **verdict: Any) -> bool:
        """Python runs a handler only once the main thread comes back from native code."""
        number = self.phase.number
        self.channel.post("verdict", {"number": number, **verdict})
        self.tree.send_signal(self.root, WAKE)
        return bool(self.channel.await_("accepted", _ANSWER_SECONDS) == number)
