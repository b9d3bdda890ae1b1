"""Keep a reduction to its time, whatever it is doing when that is up."""

import contextlib
import math
import signal
import time
from collections.abc import Iterator
from typing import NoReturn

_CLOSING_SECONDS, _CLOSING_SHARE = 4.0, 0.25


class _OutOfTime(BaseException):
    """Like Ctrl-C, this passes every handler of errors, and ends the trial that is awaited."""


def _expire(*_: object) -> NoReturn:
    raise _OutOfTime


class Budget:
    def __init__(self, seconds: float | None) -> None:
        self.seconds = seconds or math.inf
        # The trials under way have yet to be ended by then, and the reports to be written.
        closing = min(_CLOSING_SECONDS, _CLOSING_SHARE * self.seconds)
        self._due = time.monotonic() + self.seconds - closing
        self.ran_out = False

    @contextlib.contextmanager
    def limit(self, reserve: float = 0.0) -> Iterator[None]:
        """Leave the block when only `reserve` seconds are left. Only the main thread may ask."""
        if self.seconds == math.inf:
            yield
            return
        before = signal.signal(signal.SIGALRM, _expire)
        try:
            try:
                left = self._due - reserve - time.monotonic()
                signal.setitimer(signal.ITIMER_REAL, max(left, 0.01))
                yield
            finally:
                signal.setitimer(signal.ITIMER_REAL, 0)
        except _OutOfTime:
            self.ran_out = True
        finally:
            signal.signal(signal.SIGALRM, before)
