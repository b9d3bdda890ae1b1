"""The time between SIGTERM and SIGKILL, which a program gets for as long as its handler works."""

import time
from typing import TYPE_CHECKING

from hangcheck import console
from hangcheck.diagnose.shutdown import Shutdown
from hangcheck.durations import format_duration
from hangcheck.monitor.loop import Monitor
from hangcheck.watching.options import Options

if TYPE_CHECKING:
    from hangcheck.diagnose import Verdict

_CHECK_SECONDS = 5.0


class Grace:
    def __init__(self, monitor: Monitor, before: "Verdict | None", options: Options) -> None:
        """Call this just before SIGTERM is sent. `before` is a recent verdict, if there is one."""
        before = before or monitor.examine(lambda e: e.check_progress(), _CHECK_SECONDS)
        self._monitor, self._limit = monitor, options.kill_after
        self._shutdown = monitor.survive(lambda: Shutdown(before)) if before else None
        pause = self._shutdown.longest_pause(self._limit) if self._shutdown else 0
        self._sure_until = time.monotonic() + pause + 1 if pause else 0
        self._worked, self._is_told = False, options.quiet

    def is_needed(self) -> bool:
        """Call this once a second. A program that cannot be examined gets its time."""
        now = self._monitor.examine(lambda e: e.check_progress(), _CHECK_SECONDS)
        if now is None or (shutdown := self._shutdown) is None:
            return True
        if not shutdown.has_handlers(now):
            return False
        # One check can fall between two steps of the work, so it takes two to give up on it.
        worked = self._worked
        self._worked = self._monitor.survive(lambda: shutdown.is_at_work(now)) is not False
        if self._worked and not self._is_told:
            self._is_told, limit = True, format_duration(self._limit)
            console.complain(f"the program is handling SIGTERM, and has {limit} (--kill-after)")
        return worked or self._worked or time.monotonic() < self._sure_until
