"""`hangcheck run`: one program under the watchdog, from its start to its exit status."""

import contextlib
import functools
import os
import signal
import time
from typing import TYPE_CHECKING

from hangcheck import agent, console, files
from hangcheck.errors import ENDED
from hangcheck.observe.platform import new_tree
from hangcheck.watching import handover, launch
from hangcheck.watching.options import Options
from hangcheck.watching.relay import INTERRUPTS, Relay
from hangcheck.watching.witness import Witness

if TYPE_CHECKING:
    from hangcheck.alerts.sender import Sender
    from hangcheck.diagnose import Verdict
    from hangcheck.model.report import Outcome
    from hangcheck.monitor.incidents import Event
    from hangcheck.monitor.loop import Monitor
    from hangcheck.watching.capture import Capture
    from hangcheck.watching.probing import Probing
    from hangcheck.watching.ranks import RankWatch
    from hangcheck.watching.reporter import Reporter
    from hangcheck.watching.restarts import Tries, TryEnding
    from hangcheck.watching.signs import Signs

_CTRL_C_SECONDS = 2.5
_GATHER_SECONDS = 30.0
_RANK_PAUSE, _PYTEST_PAUSE = 0.1, 0.3


def run(command: list[str], options: Options) -> int:
    """Run a program and return hangcheck's exit status, or -N if the program died of signal N.

    This takes over the calling process.
    """
    timers = launch.take_timers()
    launch.reserve_standard_streams()
    tries, sender = None, None
    if options.restarts:
        from hangcheck.watching.restarts import Tries

        tries = Tries.so_far()
    with contextlib.ExitStack() as lasting:
        if options.has_alerts:
            from hangcheck.alerts.sender import Sender

            known = Sender(*tries.notifier) if tries and tries.notifier else None
            sender = known or Sender.start(options.events, options.on_hang, options.metrics)
            lasting.callback(sender.close)
        status, hang = _try_once(command, options, timers, tries, sender)
        if tries and hang:
            tries.begin_next(hang, sender)
        return status


def _try_once(
    command: list[str],
    options: Options,
    timers: launch.Timers,
    tries: "Tries | None",
    sender: "Sender | None",
) -> "tuple[int, TryEnding | None]":
    """Return the exit status, and the hang if the program is to be started again."""
    journal = files.private_folder()
    witness = Witness(journal)
    with contextlib.ExitStack() as helpers:
        helpers.callback(witness.close)
        resolved, signs = launch.resolve(command, journal), None
        if options.has_sign:
            from hangcheck.watching.signs import Signs

            signs = helpers.enter_context(contextlib.closing(Signs(options)))
        this = _Run(command, options, journal if options.with_agent else "", witness, signs)
        this.tries, this.sender = tries, sender
        this.start(resolved, timers)
        status = this.until_over()
        return status, this.hang_to_restart_from()


class _Run:
    def __init__(
        self,
        command: list[str],
        options: Options,
        journal: str,
        witness: Witness,
        signs: "Signs | None",
    ) -> None:
        self._command, self._options, self._journal = command, options, journal
        self._tree, self._witness = new_tree(), witness
        self._relay = Relay(witness, self._tree.note_reaped)
        self._tree.helper_pids.add(witness.pid)
        self._signs, matcher = signs, signs.matcher if signs else None
        if matcher:
            self._tree.helper_pids.add(matcher.pid)
        self._is_readable = self._tree.can_read(witness.pid)
        self._started, self._started_at = time.monotonic(), time.time()
        self.tries: Tries | None = None
        self.sender: Sender | None = None
        self._hang: TryEnding | None = None
        self._capture: Capture | None = None
        self._rank: RankWatch | None = None
        self._status: int | None = None
        """hangcheck's exit status, once it has ended the program."""
        self._probing: Probing | None = None
        if options.predict or options.shake or options.probe:
            from hangcheck.watching import probing

            self._probing = probing.Probing(options.probe or journal, options)
        if options.capture or matcher:
            from hangcheck.watching import capture

            self._capture = capture.Capture(matcher.feed if matcher else None)
        if options.job is not None:
            from hangcheck.watching import ranks

            self._rank = ranks.RankWatch(options.job, self._monitor, self._reporter, self._linger)

    @functools.cached_property
    def _monitor(self) -> "Monitor":
        """The monitor is imported while the program starts, so that it does not delay it."""
        from hangcheck.monitor.loop import Monitor

        monitor = Monitor(self._tree, self._journal, self._options)
        if self._options.timeout:
            began = self.tries.began if self.tries else self._started
            monitor.time_limit = began + self._options.timeout
        monitor.probe_folder = self._probing.folder if self._probing else ""
        monitor.resumed = lambda: self._relay.resumed
        if self._signs:
            monitor.follow_signs(self._signs, self._started, self._options.startup)
        else:
            monitor.schedule.startup.until = self._started + (self._options.startup or 0)
            if not self._options.is_brief:  # A trial gives no notice.
                monitor.follow_rhythms()
        return monitor

    @functools.cached_property
    def _reporter(self) -> "Reporter":
        from hangcheck.watching.reporter import Reporter

        extras = self._capture, self._probing
        reporter = Reporter(self._command, self._options, self._started_at, self._monitor, *extras)
        reporter.sender = self.sender
        return reporter

    @property
    def _has_reported(self) -> bool:
        """The reporter is costly to import, and a healthy run has no need of it."""
        return "_reporter" in vars(self)

    def _environment(self, command: list[str]) -> dict[str, str]:
        settings = agent.settings_variable(
            self._journal, self._tree.ptracer_pid(), self._is_readable
        )
        settings |= self._probing.variables if self._probing else {}
        if self._options.pytest:
            from hangcheck.watching import with_pytest

            settings |= with_pytest.variables(self._options)
        is_needed = self._probing or self._options.pytest
        if self._journal and (is_needed or handover.takes_agent(command)):
            return agent.environment_with_agent(dict(os.environ), settings)
        return dict(os.environ)

    def start(self, command: list[str], timers: launch.Timers) -> None:
        options, capture = self._options, self._capture
        environment = self._environment(command) | self._tree.adopt_orphans()
        # Reports may be bound for /dev/stdout, and a capture needs somewhere to copy to.
        paths = (path or "" for path in (options.json, options.junit))
        keeps_all = any(path == files.STDOUT or path.startswith("/dev/") for path in paths)
        keeps_all |= bool(options.restarts)  # The next try needs them too.
        given = [fd for fd in launch.inherited_descriptors() if fd != 2 and not keeps_all]
        streams, on_fork = capture.streams if capture else {}, self._witness.note_program
        self._tree.root = launch.spawn(command, environment, streams, timers, on_fork)
        self._relay.started(self._tree.root)
        launch.let_go([fd for fd in given if fd != 1 or not capture])
        if capture:
            capture.start()
        if self._signs:
            self._signs.start()

    def until_over(self) -> int:
        relay, ends_on_term = self._relay, self._options.end_on_term
        relay.hold_interrupts = lambda: ends_on_term  # until the monitor has been imported
        monitor = self._monitor
        relay.hold_interrupts = lambda: ends_on_term or monitor.standing_verdict is not None
        for event in monitor.watch(self._wait):
            with self._signs.own_writes() if self._signs else contextlib.nullcontext():
                self._on_event(event)
        if self._status is not None:
            return self._status
        assert relay.status is not None
        return self._exited(relay.status)

    def _wait(self, seconds: float) -> bool:
        """See to signals and to other ranks between two ticks. Return False once all is over."""
        relay, monitor = self._relay, self._monitor
        if self._rank and self._status is None and relay.status is None:
            seconds = min(seconds, _RANK_PAUSE)  # A rank must answer its peers promptly.
            if outcome := self._rank.answer_peers():
                self._end(outcome, None)
        due = time.monotonic() + seconds
        while self._status is None:
            relay.sleep(due - time.monotonic())
            if relay.interrupts and self._options.end_on_term:
                self._end("interrupted", monitor.standing_verdict)
                break
            if relay.interrupts:
                self._interrupted()
            if relay.status is not None:
                break
            if time.monotonic() >= due and self._leaves_it_to_pytest():
                monitor.note_progress()
                due = time.monotonic() + min(_PYTEST_PAUSE, monitor.time_left)
            elif time.monotonic() >= due:
                if relay.resumed > monitor.schedule.last_progress:
                    monitor.note_progress()  # Time spent under Ctrl-Z is no stall.
                return True
        return False

    def _leaves_it_to_pytest(self) -> bool:
        if not self._options.pytest or self._monitor.time_left <= 0:
            return False
        from hangcheck.watching import with_pytest

        return with_pytest.is_watching(self._journal)

    def _on_event(self, event: "Event") -> None:
        if event.reason is None and self._has_reported:
            self._reporter.tell(event)
        if event.reason is None or (self._options.is_brief and not event.outcome):
            return
        # Often only one rank draws the bar, so its peers have nothing to say of a rhythm.
        is_rhythm = event.reason == "silent" and not self._signs
        if event.reason in ("stuck_set", "likely_set"):
            self._reporter.tell(event)
        elif self._rank and event.outcome != "timeout" and not is_rhythm:
            # The program may be gone by now: after a job's verdict, its launcher is quick too.
            if outcome := self._rank.consult_peers(event):
                self._end(outcome, event.verdict, event)
        elif event.outcome:
            self._relay.reap()
            if self._relay.status is None:  # It may have finished while it was being examined.
                self._end(event.outcome, event.verdict, event)
        else:
            self._reporter.tell(event)

    def _linger(self, past_timeout: bool) -> bool:
        """Wait a moment for other ranks, and return False if there is to be no more waiting."""
        self._relay.sleep(_RANK_PAUSE)
        self._relay.forward_interrupts()
        return self._relay.status is None and (past_timeout or self._monitor.time_left > 0)

    def _may_await(self, number: int) -> bool:
        """The program may be healthy and meant to get this signal, and no hang has been told."""
        verdict, name = self._monitor.standing_verdict, signal.Signals(number).name
        if verdict is None or (self._has_reported and self._reporter.told):
            return False
        return bool(self._monitor.survive(lambda: verdict.may_await(name)))

    def _interrupted(self) -> None:
        """Save what is known of a stuck program, which gets the signal whatever happens here."""
        monitor = self._monitor
        verdict, (number, delivered) = monitor.standing_verdict, self._relay.interrupts[0]
        try:
            verdict = None if self._may_await(number) else verdict
            if verdict and not delivered and not verdict.diagnosis.idle:
                new = monitor.examine(lambda e: e.evidence.gather(e.profile(), 1), _CTRL_C_SECONDS)
                verdict = new if new and new.snapshot.processes else verdict
        finally:
            self._relay.forward_interrupts()
        if verdict:
            verdict.snapshot.is_overdue = True
        if (
            not verdict
            or verdict.described_anew().diagnosis.idle
            or verdict.diagnosis.kind == "slow"
        ):
            return
        if not (report := self._reporter.interrupted):
            report = self._reporter.build("interrupted", verdict)
            incident = monitor.incidents.record("interrupted", verdict).incident
            self._reporter.publish(incident, report, show=self._rank is None)
        if self._rank:
            self._rank.leave(report)

    def _exited(self, status: int) -> int:
        self._relay.release()
        if self._options.pytest:
            from hangcheck.watching import with_pytest

            with_pytest.finish(self._journal)
        if self._capture:
            self._capture.finish(self._options.timeout and max(self._monitor.time_left, 1))
        for event in self._monitor.incidents.close(exited_by_itself=True):
            self._on_event(event)
        if self._options.json or self._options.junit or self._has_reported or self._probing:
            signalled = status - 128 in self._relay.received.intersection(INTERRUPTS)
            report = self._reporter.write_exit("interrupted" if signalled else "exited", status)
            if self._rank:
                self._rank.leave(report)
        return -self._relay.killed_by or status

    def _end(
        self, outcome: "Outcome", found: "Verdict | None", event: "Event | None" = None
    ) -> None:
        """Gather the last evidence, end the program, and report. A rank's round has reported."""
        monitor, verdict, helpers = self._monitor, found, set[int]()
        self._status, self._relay.hold_interrupts = ENDED, lambda: True
        elapsed = time.monotonic() - self._started
        seconds = self._options.timeout if outcome == "timeout" else elapsed
        if found and outcome != "timeout":
            found.snapshot.is_overdue = True
        try:
            if self._rank and event and event.outcome == "timeout":
                self._rank.consult_peers(event)
            elif found and self._options.is_brief:
                verdict = monitor.examine(lambda e: e.evidence.annotate(found))
            elif found and not self._rank:
                verdict = monitor.examine(
                    lambda e: e.evidence.gather_before_end(found), _GATHER_SECONDS
                )
            verdict = verdict or found
            helpers = verdict.helpers if verdict else helpers
            if self.tries and verdict and outcome in ("hung", "stalled"):
                self._hang = self._describe_hang(verdict)
        finally:
            survivors = self._end_tree(verdict, helpers)
        self._relay.reap()
        if self._relay.interrupts or survivors:  # The user has had enough, or the old try lives on.
            self._hang = None
        self._relay.release()
        if self._capture:
            self._capture.finish(2)
        reporter = self._reporter
        if self._options.is_brief:
            reporter.publisher.write_requested(reporter.build(outcome, verdict, seconds))
        elif not self._rank:
            event = event or monitor.incidents.record("interrupted", verdict)
            reporter.publish(event.incident, reporter.build(outcome, verdict, seconds))
        for ended in monitor.incidents.close(exited_by_itself=False):
            self._on_event(ended)
        if survivors:
            console.complain(f"SIGKILL has not ended process {survivors[0]}, stuck in the kernel")

    def _describe_hang(self, verdict: "Verdict") -> "TryEnding | None":
        from hangcheck.watching.restarts import TryEnding

        monitor = self._monitor
        fingerprint = monitor.survive(lambda: verdict.diagnosis.fingerprint) or "unknown"
        landmark = monitor.examine(lambda e: e.observer.read_landmark(verdict.snapshot)) or 0
        gave_sign = monitor.signs.schedule.has_begun if monitor.signs else None
        return TryEnding(fingerprint, landmark, monitor.last_progress - self._started, gave_sign)

    def hang_to_restart_from(self) -> "TryEnding | None":
        """Return the hang, after the pause that is due, if the program is to be started again."""
        if not (self.tries and self._hang):
            return None
        most, time_left = self._options.restarts, self._monitor.time_left
        if (pause := self.tries.pause_before_next(self._hang, most, time_left)) is None:
            return None
        due = time.monotonic() + pause
        while not (is_leaving := self._relay.is_leaving) and time.monotonic() < due:
            self._relay.sleep(due - time.monotonic())
        return None if is_leaving else self._hang

    def _end_tree(self, verdict: "Verdict | None", helpers: set[int]) -> list[int]:
        from hangcheck.watching.ending import end_tree
        from hangcheck.watching.grace import Grace

        relay, options = self._relay, self._options
        grace = Grace(self._monitor, verdict, options)
        interrupts = len(relay.interrupts)

        def needs_time() -> bool:
            """Another Ctrl-C or SIGTERM says that the user will wait no longer."""
            return len(relay.interrupts) == interrupts and grace.is_needed()

        return end_tree(self._tree, relay.reap, helpers, options.kill_after, needs_time)
