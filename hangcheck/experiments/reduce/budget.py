"""Keep a reduction to its `--budget`, whatever it is doing when the time is up.

An alarm raises an exception in the main thread. So no step has to look at the clock, and the wait
for a long trial is cut short too.
"""

import contextlib
import math
import signal
import time
from collections.abc import Iterator
from typing import NoReturn

# This much is held back, to end the trials that are under way and to write the reports.
_MOST_CLOSING_SECONDS = 4.0
_MOST_CLOSING_SHARE = 0.25
_SHORTEST_ALARM = 0.01  # `setitimer` takes 0 to mean no alarm at all.


class _BudgetSpent(BaseException):
    """Like Ctrl-C, this passes every handler of errors, and ends the trial that is awaited."""


def _raise_budget_spent(*_: object) -> NoReturn:
    raise _BudgetSpent


class TimeBudget:
    """The time that the whole command may take, counted from the making of this object."""

    def __init__(self, seconds: float | None) -> None:
        self.seconds = seconds or math.inf
        closing_seconds = min(_MOST_CLOSING_SECONDS, _MOST_CLOSING_SHARE * self.seconds)
        self._deadline = time.monotonic() + self.seconds - closing_seconds
        self.ran_out = False

    @contextlib.contextmanager
    def limit(self, reserve: float = 0.0) -> Iterator[None]:
        """Leave the block once only `reserve` seconds are left. Call this in the main thread."""
        if self.seconds == math.inf:
            yield
            return
        previous_handler = signal.signal(signal.SIGALRM, _raise_budget_spent)
        try:
            # The alarm can also come during the inner `finally`, so the `except` lies outside it.
            try:
                seconds_left = self._deadline - reserve - time.monotonic()
                signal.setitimer(signal.ITIMER_REAL, max(seconds_left, _SHORTEST_ALARM))
                yield
            finally:
                signal.setitimer(signal.ITIMER_REAL, 0)
        except _BudgetSpent:
            self.ran_out = True
        finally:
            signal.signal(signal.SIGALRM, previous_handler)
