"""`attach --follow` and `attach --check`: watch a program that another has started.

Neither ever signals or ends it.
"""

import contextlib
import signal
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from hangcheck import console
from hangcheck.errors import HangcheckError
from hangcheck.watching.attach import Target
from hangcheck.watching.options import Options
from hangcheck.watching.reporter import Reporter, publisher_for

if TYPE_CHECKING:
    from hangcheck.alerts.sender import Sender

_SEARCH_PAUSE = 2.0
_CHECK_MARGIN = 3.0
_RINGS = ("lock-cycle", "self-deadlock")


class Follower:
    def __init__(self, options: Options, sender: "Sender | None") -> None:
        self._options, self._sender, self._is_stopping = options, sender, False
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, self._stop)

    def _stop(self, *_: object) -> None:
        self._is_stopping = True

    def follow(self, target: Target) -> None:
        """Tell each incident, until the process ends or hangcheck is told to stop."""
        monitor = target.monitor
        target.check_readable(monitor.examiner.take_snapshot())
        reporter = Reporter(target.command, self._options, target.started, monitor)
        reporter.sender = self._sender

        def wait(seconds: float) -> bool:
            time.sleep(seconds)
            return not self._is_stopping and target.is_alive

        for event in monitor.watch(wait):
            reporter.tell(event)
        if not self._is_stopping:  # Otherwise the hangs go on, and only the watch is over.
            for event in monitor.incidents.close(exited_by_itself=False):
                reporter.tell(event)

    def follow_each(self, find: Callable[[], int]) -> None:
        """Follow whichever process `find` gives, as a sidecar must when its program restarts."""
        told = ""
        while not self._is_stopping:
            try:
                self.follow(Target(find(), self._options))
                told = ""
            except HangcheckError as error:
                if str(error) != told:
                    console.complain(f"{(told := str(error))}; still looking")
                time.sleep(_SEARCH_PAUSE)


def check(target: Target, options: Options) -> bool:
    """Return whether something is stuck, and if so show it.

    One look settles most cases. A wait that may yet end is watched until it does, or until it has
    lasted for --notice.
    """
    monitor, began = target.monitor, time.monotonic()
    verdict = target.verdict(native=False)
    diagnosis, doubtful = verdict.diagnosis, frozenset(verdict.held_up)
    is_stuck = verdict.hung or bool(verdict.proven)
    is_stuck |= verdict.dormant and diagnosis.kind in _RINGS
    stands = not verdict.progressing and not diagnosis.idle and not verdict.is_server
    first_seen = time.monotonic()

    def wait(seconds: float) -> bool:
        time.sleep(seconds)
        if time.monotonic() > first_seen + options.notice + _CHECK_MARGIN or not target.is_alive:
            return False
        if (latest := monitor.latest) is None:
            return True
        age = latest.snapshot.time - verdict.snapshot.time
        return latest.still_holds(doubtful, age - 0.1) or (stands and not latest.progressing)

    actors = frozenset[tuple[str, str]]()
    if not is_stuck and (doubtful or stands):
        monitor.time_limit, monitor.schedule.last_progress = float("inf"), began
        monitor.schedule.waits.has_open_incident = True  # So it looks often, whatever the program.
        with contextlib.suppress(StopIteration):
            event = next(each for each in monitor.watch(wait) if each.verdict)
            is_stuck, verdict, actors = True, event.verdict or verdict, event.actors
    if not is_stuck:
        console.show("hangcheck: nothing is stuck")
        publisher_for(options).write_requested(
            Reporter(target.command, options, target.started, monitor).blank("observed")
        )
        return False
    report = target.report_of(verdict)
    report.diagnosis = verdict.about(actors)
    publisher = publisher_for(options)
    publisher.secrets |= target.examiner.observer.secrets
    publisher.answer_once(report)
    return True
