"""The watchdog of a pytest session."""

import time
from collections import Counter
from typing import TYPE_CHECKING, Any

from hangcheck import console, files
from hangcheck.guard.channel import Channel, Phase
from hangcheck.guard.watchdog import Watchdog, main
from hangcheck.observe.tree import Member
from hangcheck.watching.ending import end_tree

if TYPE_CHECKING:
    from hangcheck.diagnose import Verdict
    from hangcheck.model.report import Outcome, Report
    from hangcheck.render.publish import Publisher

_MOST_TRIES = 5
_NO_TEST = ("start-up", "finish", "exit")
_LEAD = 4.0
"""Seconds before pytest-timeout's limit at which the diagnosis is begun, or else at its half."""
_SETTLE = 1.1


class PytestWatchdog(Watchdog):
    _audited = 0
    _ready: "tuple[str, Report, Publisher] | None" = None
    """For the test that pytest-timeout is about to end. It is saved only if that happens."""

    def watch(self) -> None:
        super().watch()
        if self._ready and (ready := self.channel.take("ready")):
            if self.channel.phase().node == ready["node"] and self.channel.phase().cut_off:
                self._ready[2].publish(self._ready[1])  # Its thread has ended pytest at once.

    def wants_monitor(self) -> bool:
        """Do what pytest has asked for first, which then takes the place of the monitor's tick."""
        self._save_if_used()
        phase = self.phase
        is_near = phase.cut_off and self.seconds >= max(phase.cut_off - _LEAD, phase.cut_off / 2)
        is_prepared = self._ready and self._ready[0] == phase.node
        if phase.what == "audit":
            self._audit()
        elif phase.what != "idle" and is_near and not is_prepared:
            self._prepare()
        else:
            return super().wants_monitor()
        return False

    def _prepare(self) -> None:
        from hangcheck.render import text

        node, verdict = self.phase.node, self.monitor.examine(lambda examiner: examiner.profile())
        report, publisher = self.report(["pytest", node], "observed", verdict, is_final=False)
        self._ready = (node, report, publisher)
        self.channel.post("ready", {"node": node, "message": text.render(publisher.masked(report))})

    def _save_if_used(self) -> None:
        if self._ready and self.channel.take("used") == self._ready[0]:
            from hangcheck.render import text

            _, report, publisher = self._ready
            publisher.tell_github(report := publisher.save(report))
            self.channel.post("saved", text.render(report, folder=publisher.folder))

    def _audit(self) -> None:
        if self._audited == self.phase.number:
            return
        self._audited, verdict = self.phase.number, self.monitor.examine(lambda e: e.profile())
        if verdict and verdict.awaits_locks and not verdict.proven:
            time.sleep(_SETTLE)
            verdict = self.monitor.examine(lambda examiner: examiner.profile())
        found = []
        for tids, diagnosis in verdict.deadlocks if verdict else ():
            where = f" See {diagnosis.blame} ({diagnosis.kind})." if diagnosis.blame else ""
            found.append((tids, console.plain(diagnosis.summary + where)))
        self.channel.post("leftovers", found)

    def _message(self, outcome: "Outcome", verdict: "Verdict | None") -> str:
        """Save the report, the first time that this phase hangs."""
        from hangcheck.render import text

        report, publisher = self.report(["pytest", self.phase.node], outcome, verdict)
        report = publisher.masked(report) if self.tries > 1 else publisher.save(report)
        if self.tries == 1:
            publisher.tell_github(report)
        return text.render(report, everything=self.options.show_all, folder=publisher.folder)

    def _own_children(self, verdict: "Verdict | None") -> list[Member]:
        """Return the hung test's own children. A fixture's server may have later tests to serve."""
        members = self.tree.members()[1:]
        if self.phase.what in _NO_TEST or verdict is None:
            return members if self.phase.what in _NO_TEST else []
        born = {p.pid for p in verdict.snapshot.processes if p.started >= self.entered}
        awaited = born if self.phase.what == "call" else born & verdict.awaited
        return [member for member in members if member.pid in awaited - verdict.helpers]

    def act(self, outcome: "Outcome", verdict: "Verdict | None") -> None:
        phase = self.phase
        if verdict and phase.what in ("finish", "exit") and verdict.diagnosis.kind == "slow":
            return  # The tests are over, and what remains is real work.
        message, children = self._message(outcome, verdict), self._own_children(verdict)
        if phase.what in _NO_TEST:
            console.say(f"\nhangcheck: pytest hangs in {phase.node}\n{message}")
        if self.tries <= _MOST_TRIES and self.interrupt(message=message):
            self._end_children(children)
        elif self.channel.phase() == phase:
            self._give_up(phase, message)
        self.channel.take("verdict")

    def _end_children(self, members: list[Member]) -> None:
        for member in members:
            self.tree.send(member, 9)

    def _give_up(self, phase: Phase, message: str) -> None:
        """End pytest, and write for it what it no longer can."""
        if self.more["controller"]:
            crash = {"node": phase.node, "message": message}
            Channel(self.more["controller"]).post(f"crash-{self.root.pid}", crash)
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


if __name__ == "__main__":
    main(PytestWatchdog)
