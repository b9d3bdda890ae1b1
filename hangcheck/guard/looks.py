"""Keep the latest looks at a test that waits, in case a limit of its own is about to fail it.

By the time of the failure, the limit may have cancelled the tasks and killed the children.
"""

import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from hangcheck.monitor.loop import Monitor
from hangcheck.monitor.pacing import Budget
from hangcheck.monitor.schedule import NEVER

if TYPE_CHECKING:
    from hangcheck.diagnose import Verdict
    from hangcheck.monitor.examiner import Examiner

_FIRST_LOOK, _LONGEST_PAUSE, _PROFILE_AFTER = 0.2, 0.6, 2.0
_SHARE, _BUSY_SHARE = 0.1, 0.3
_READING = 0.1
"""About the seconds that a snapshot takes."""
_FRESH = 1.5
"""The most seconds between a look and the failure that it is to explain."""
_OF_ANY_WAIT = ("unknown", "slow", "external-wait", "orphaned-wait")
"""A healthy wait can look like one of these, so they are news only if its limit ran out."""


@dataclass
class Look:
    verdict: "Verdict"
    taken: float
    held_until: float
    """Nothing in the tree had run by this time."""


class Looks:
    def __init__(self, monitor: Monitor, is_still_in_test: Callable[[], bool]) -> None:
        self._is_still_in_test = is_still_in_test
        self._monitor, self._budget = monitor, Budget(time.monotonic(), 3.0, _SHARE)
        self._looks: deque[Look] = deque(maxlen=3)
        self._node = ""
        self.begin(0)

    def begin(self, seconds_ago: float) -> None:
        """A test, or the set-up or teardown of one, has begun."""
        self._looks.clear()
        self._began = self._checked = time.monotonic() - seconds_ago
        self._clocks, self._still_looks = self._monitor.read_clocks(), 0

    def take_if_due(self, node: str) -> None:
        now, self._node = time.monotonic(), node
        age, passed = now - self._began, now - self._checked
        if passed < min(max(_FIRST_LOOK, age / 8), _LONGEST_PAUSE):
            return
        before, self._clocks, self._checked = self._clocks, self._monitor.read_clocks(), now
        self._still_looks *= before == self._clocks
        used = ((self._clocks.main_thread or 0) - (before.main_thread or 0)) / 1e9
        if self._still_looks >= 2:  # It takes two looks to see that nothing moves.
            self._looks[-1].held_until = now
        elif used < _BUSY_SHARE * passed and self._budget.allows(now):
            self._take(is_thorough=age > _PROFILE_AFTER)

    def _take(self, is_thorough: bool) -> None:
        def look(examiner: "Examiner") -> "Verdict":
            # With no earlier look at this test, every thread would seem to be moving on.
            has_moved = not self._looks and examiner.check_progress().progressing
            verdict = examiner.sample_and_snapshot() if is_thorough else examiner.take_snapshot()
            if has_moved or verdict.progressing:  # The monitor's own next look will miss that.
                self._monitor.note_progress()
            return verdict

        began = time.process_time()
        if verdict := self._monitor.examine(look):
            self.add(verdict)
        self._budget.spend(time.process_time() - began)

    @property
    def come_first(self) -> bool:
        """A proof can take a second, which would leave no look at a test with so short a limit."""
        return not self._looks and time.monotonic() - self._began < _LONGEST_PAUSE

    def add(self, verdict: "Verdict") -> None:
        if not self._is_still_in_test():  # The look may have caught pytest's own code.
            return
        self._still_looks += 1
        self._looks.append(Look(verdict, _time_of(verdict), time.monotonic()))

    def of_failure(
        self, node: str, is_timeout: bool, failed_at: float
    ) -> list[tuple["Verdict", bool]]:
        """The looks that may explain it, the latest first, each with whether a limit ran out.

        `failed_at` is by the wall clock. On a busy machine the question comes seconds later.
        """
        failed = time.monotonic() - max(0.0, time.time() - failed_at)
        if failed < self._began:  # The test has faked the clock.
            failed = time.monotonic()
        looks = list(self._looks) if node == self._node else []
        # A long try for a proof leaves no time for looks, but has a snapshot of its own.
        if (verdict := self._monitor.latest_full) and node == self._node:
            taken = _time_of(verdict)
            if max([self._began, *(look.taken for look in looks)]) < taken < failed:
                looks.append(Look(verdict, taken, taken))
        found = []
        for look in reversed(looks):
            deadline = _deadline_of_wait(look)
            has_run_out = deadline <= failed + _READING
            # A wait that lasted until its deadline was still as the look shows it by then.
            held_until = max(look.held_until, deadline) if has_run_out else look.held_until
            if is_timeout or failed - held_until < _FRESH:
                found.append((look.verdict, is_timeout or has_run_out))
        return found


def _time_of(verdict: "Verdict") -> float:
    """Return the monotonic time just after the snapshot was read. It has the wall clock's."""
    return time.monotonic() - (time.time() - verdict.snapshot.time)


def _deadline_of_wait(look: Look) -> float:
    """Return the time limit of the main thread's wait, if it stayed in that and did not poll."""
    main = next((actor for actor in look.verdict.actors if actor.is_main), None)
    if not (main and main.syscall and main.syscall.call == "futex" and main.syscall.left > 0):
        return NEVER
    has_stayed = main.activity is not None and not main.activity.ran
    return look.taken + main.syscall.left if has_stayed else NEVER


def is_news(verdict: "Verdict", has_run_out: bool) -> bool:
    return has_run_out or verdict.diagnosis.kind not in _OF_ANY_WAIT
