"""The watchdog of a pytest session. It runs in hangcheck's Python, which may have no pytest."""

import os
import time
from collections import Counter
from typing import TYPE_CHECKING, Any

from hangcheck import console, files
from hangcheck.guard.channel import Mailbox, Phase
from hangcheck.guard.looks import Looks, is_news
from hangcheck.guard.watchdog import Watchdog
from hangcheck.model.names import capital
from hangcheck.monitor.incidents import Event
from hangcheck.monitor.schedule import NEVER, TICK
from hangcheck.observe.tree import Member
from hangcheck.watching.ending import end_tree

if TYPE_CHECKING:
    from hangcheck.diagnose import Verdict
    from hangcheck.model.report import Outcome, Report
    from hangcheck.monitor.examiner import Examiner
    from hangcheck.render.publish import Publisher

_MOST_TRIES, _MOST_LEFT = 5, 8
_OF_A_TEST = ("setup", "call", "teardown")
_NO_TEST = ("start-up", "finish", "exit")
_LEAD = 4.0
"""Seconds before pytest-timeout's limit at which the diagnosis is begun, or else at its half."""
_SETTLE = 1.1


def _deadlocks_in(verdict: "Verdict") -> list[tuple[list[int], str]]:
    """The ids of the threads in each, and its description."""
    return [
        (tids, found.summary + (f" See {found.blame} ({found.kind})." if found.blame else ""))
        for tids, found in verdict.deadlocks
    ]


def _left_waiting(verdict: "Verdict", tids: list[int]) -> list[str]:
    """A line for each of these threads that stands still, and does not merely wait for work."""
    threads = (actor for actor in verdict.actors if actor.thread and actor.thread.tid in tids)
    return [
        f"{capital(actor.title)} {actor.wait.text}{actor.where}."
        for actor in threads
        if verdict.role(actor) == "work" and not (actor.has_moved or actor.wait.is_idle)
        if actor.wait.kind not in ("sleep", "running", "gil")
    ]


class PytestWatchdog(Watchdog):
    _looked_at = _answered = _told = 0
    _ready: "tuple[Phase, Report, Publisher] | None" = None
    """For a test whose time limit may end pytest at once. It is saved only if that happens."""

    def watch(self) -> None:
        self.options = self.options._replace(
            out=os.path.relpath(self.options.out or "hangcheck-reports")
        )
        self._looks = Looks(self.monitor, lambda: self.channel.phase() == self.phase)
        self.monitor.examine(lambda _: None)  # A limit of a second leaves no time for the import.
        super().watch()
        if self._ready and self._ready[0] == self.channel.phase():
            self._ready[2].publish(self._ready[1])

    def wants_monitor(self) -> bool:
        """Do what pytest has asked for first, which then takes the place of the monitor's tick."""
        phase = self.phase
        if phase.what == "question":
            if self._answered != phase.number and (question := self.channel.take("question")):
                self._answered = phase.number
                self.channel.post(f"answer-{phase.number}", self._answer(**question))
                self.restart_timer()
            return False
        if phase.what in _OF_A_TEST and not phase.defers:
            if self._looked_at != phase.number:
                self._looked_at = phase.number
                self._looks.begin(time.time() - self.entered)
            self._looks.take_if_due(phase.node)
            limit = phase.cut_off or NEVER
            is_prepared = self._ready and self._ready[0] == phase
            if self.seconds >= max(limit - _LEAD, limit / 2) and not is_prepared:
                self._prepare()
            if self._looks.come_first and self.monitor.time_left > 0:
                return False
        return super().wants_monitor()

    def _prepare(self) -> None:
        if verdict := self.monitor.examine(lambda examiner: examiner.profile()):
            self._looks.add(verdict)
        report = self.report(["pytest", self.phase.node], "observed", verdict, is_final=False)
        self._ready = (self.phase, *report)

    def _answer(self, about: str, **details: Any) -> list[Any]:
        work = self._explain_failure if about == "failure" else self._deadlocks
        return self.monitor.survive(lambda: work(**details)) or []

    def _explain_failure(
        self, is_timeout: bool, threads: list[int], failed_at: float
    ) -> list[tuple[str, str]]:
        """Return the sections to add to the test's failure, each with its title."""
        from hangcheck.render import text

        sections = []
        for look, has_run_out in self._looks.of_failure(self.phase.node, is_timeout, failed_at):
            look.snapshot.is_overdue = has_run_out
            if is_news(verdict := self.without_leftovers(look, is_final=False), has_run_out):
                command = ["pytest", self.phase.node]
                report, publisher = self.report(command, "observed", verdict, is_final=False)
                publisher.tell_github(report := publisher.save(report))
                words = text.render(
                    report,
                    console.width(2),
                    everything=self.options.show_all,
                    folder=publisher.folder,
                )
                sections.append(("hangcheck: just before the failure", words))
                break
        if threads and (now := self.monitor.examine(lambda examiner: examiner.profile())):
            now = self.without_leftovers(now, is_final=True)
            lines = _left_waiting(now, threads)[:_MOST_LEFT]
            if not sections:
                lines += [words for tids, words in _deadlocks_in(now) if set(tids) & set(threads)]
            if lines:
                sections.append(("hangcheck: left waiting", self._masked("\n".join(lines))))
        return sections

    def _deadlocks(self) -> list[tuple[list[int], str]]:
        def look(examiner: "Examiner") -> "Verdict":
            verdict = examiner.sample_and_snapshot()
            if verdict.awaits_locks:  # Only a second look tells a deadlock from contention.
                time.sleep(_SETTLE)
                verdict = examiner.sample_and_snapshot()
            # Reading what pytest's own threads can reach takes seconds, and a ring needs none.
            return verdict if verdict.deadlocks else examiner.with_reach(verdict)

        verdict = self.monitor.examine(look)
        found = _deadlocks_in(verdict) if verdict else []
        return [(tids, self._masked(words)) for tids, words in found]

    def _masked(self, words: str) -> str:
        from hangcheck.render.redact import local_redactor

        if self.options.redact:
            words = local_redactor(self.monitor.examiner.observer.secrets).text(words)
        return console.inert(console.plain_lines(words))

    def _message(self, outcome: "Outcome", verdict: "Verdict | None") -> str:
        """Save the report, the first time that this phase hangs."""
        from hangcheck.render import text

        report, publisher = self.report(["pytest", self.phase.node], outcome, verdict)
        report = publisher.masked(report) if self.tries > 1 else publisher.save(report)
        if self.tries == 1:
            publisher.tell_github(report)
        return text.render(
            report, console.width(2), everything=self.options.show_all, folder=publisher.folder
        )

    def _own_children(self, verdict: "Verdict | None") -> list[Member]:
        """Return the hung test's own children. A fixture's server may have later tests to serve."""
        members = self.tree.members()[1:]
        if self.phase.what in _NO_TEST or verdict is None:
            return members if self.phase.what in _NO_TEST else []
        born = {p.pid for p in verdict.snapshot.processes if p.started >= self.entered - TICK}
        awaited = born if self.phase.what == "call" else born & verdict.awaited
        return [member for member in members if member.pid in awaited - verdict.helpers]

    def act(self, outcome: "Outcome", verdict: "Verdict | None") -> None:
        phase = self.phase
        if verdict and phase.what in ("finish", "exit") and verdict.diagnosis.kind == "slow":
            return  # The tests are over, and what remains is real work.
        if phase.what == "between":
            # An xdist worker waits here for its next test. No exception could make pytest go on.
            if verdict and (verdict.hung or verdict.main_awaits_lock):
                self._give_up(phase, self._message(outcome, verdict))
            else:
                self.tries = 0
            return
        message, children = self._message(outcome, verdict), self._own_children(verdict)
        if phase.what in _NO_TEST:
            console.say(f"\nhangcheck: pytest hangs in {phase.node}\n{message}")
        if self.tries <= _MOST_TRIES and self.interrupt(message=message):
            self._end_children(children)
        elif self.channel.phase() == phase:
            self._give_up(phase, message)
        self.channel.take("verdict")

    def tell(self, event: Event) -> None:
        """With no proof and no limit the run is left alone, but it must not stand in silence."""
        if self.phase.what == "between" and event.verdict and event.verdict.main_awaits_lock:
            if self._told != self.phase.number and self.monitor.seconds_without_progress > _SETTLE:
                self._told = self.phase.number
                report, publisher = self.report(["pytest"], "observed", event.verdict, False)
                console.say(f"\nhangcheck: pytest itself waits for a lock, after {self.phase.node}")
                publisher.publish(report)

    def _end_children(self, members: list[Member]) -> None:
        for member in members:
            self.tree.send_signal(member, 9)

    def _give_up(self, phase: Phase, message: str) -> None:
        """End pytest, and write for it what it no longer can."""
        if self.more["controller"]:
            crash = {"node": phase.node, "message": message}
            Mailbox(self.more["controller"]).post(f"crash-{self.root.pid}", crash)
            if phase.what == "between":  # The worker may have no test left to take the blame.
                console.say(f"\nhangcheck: a worker hangs after {phase.node}\n{message}")
        elif phase.what != "exit":
            self._write_results(phase, message)
        members = self.tree.members()  # Once pytest is gone, its children are not found.
        self._end_children(members[1:])
        end_tree(self.tree, lambda: None, set())

    def _write_results(self, phase: Phase, message: str) -> None:
        from hangcheck.render import junit

        cases = []
        for node, when, outcome, seconds, details in [
            *self.channel.results(),
            [phase.node, "call", "failed", self.seconds, message],
        ]:
            *parents, name = node.split("::")
            classname = ".".join(parents).replace(".py", "", 1).replace("/", ".")
            result: Any = (
                outcome if outcome != "failed" else "failure" if when == "call" else "error"
            )
            cases.append(
                junit.Case(classname, name, seconds, result, details.partition("\n")[0], details)
            )
        if self.more["junit"]:
            files.write_atomically(self.more["junit"], junit.suite("pytest", cases))
        counts = Counter(case.result.replace("failure", "failed") for case in cases)
        failed = [
            f"FAILED {c.classname}::{c.name}" for c in cases if c.result in ("failure", "error")
        ]
        lines = [
            f"hangcheck: {phase.node} hangs where it cannot be interrupted, so the run ends here.",
            *failed,
            ", ".join(f"{count} {result}" for result, count in sorted(counts.items())),
        ]
        told = "" if phase.what in _NO_TEST else f"\n{message}\n"
        console.say(f"\n{told}\n" + console.inert("\n".join(map(console.plain, lines))))


WATCHDOG = PytestWatchdog
