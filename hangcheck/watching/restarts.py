"""`--restarts`: start a program again once hangcheck has ended it for a hang.

hangcheck replaces itself with a new copy for each try. So a try starts as the first one did, with
nothing left of the last one's signals, threads and memory.
"""

import json
import os
import signal
import sys
import time
from typing import TYPE_CHECKING, NamedTuple, NoReturn

from hangcheck import console
from hangcheck.durations import format_duration
from hangcheck.watching import launch

if TYPE_CHECKING:
    from hangcheck.alerts.sender import Sender

_VARIABLE = "HANGCHECK_EARLIER_TRIES"
_FIRST_PAUSE, _LONGEST_PAUSE = 1.0, 60.0
_LONG_TRY = 300.0
"""A try that worked for this many seconds has made progress, whatever its variables show."""


class TryEnding(NamedTuple):
    """How one try ended."""

    fingerprint: str = ""
    landmark: int = 0
    """A checksum of the numbers and names in the user's variables, such as a step's number."""
    seconds_of_work: float = 0.0
    gave_sign: bool | None = None
    """Whether the user's own sign of progress came; None if the user has named none."""

    def repeats(self, earlier: "TryEnding") -> bool:
        """Whether this is the earlier hang again, with no progress between the two."""
        if self.fingerprint != earlier.fingerprint:
            return False
        if self.gave_sign is not None:
            return not self.gave_sign
        return self.landmark == earlier.landmark and self.seconds_of_work < _LONG_TRY


class NotifierLink(NamedTuple):
    """The notifier's process, and the descriptor that leads to it."""

    pid: int
    fd: int


class Tries(NamedTuple):
    """What one copy of hangcheck hands to the next."""

    restarts: int
    began: float
    """The monotonic time of the first start, from which --timeout counts."""
    last: TryEnding = TryEnding()
    notifier: NotifierLink | None = None

    @classmethod
    def so_far(cls) -> "Tries":
        if (text := os.environ.pop(_VARIABLE, None)) is None:
            return cls(0, time.monotonic())
        restarts, began, last, notifier = json.loads(text)
        return cls(restarts, began, TryEnding(*last), notifier and NotifierLink(*notifier))

    def pause_before_next(self, hang: TryEnding, most: int, time_left: float) -> float | None:
        """Return the seconds to wait, or None if there is to be no other try, and say so."""
        pause = min(_FIRST_PAUSE * 2 ** min(self.restarts, 10), _LONGEST_PAUSE)
        if self.restarts >= most:
            why = f"all {most} of --restarts are used up"
        elif hang.repeats(self.last):
            why = "the same hang has come back, with no progress since the last one"
        elif pause >= time_left:
            why = "--timeout leaves no time"
        else:
            number = f"{self.restarts + 1} of {most}"
            console.complain(f"restart {number} in {format_duration(pause)}")
            return pause
        console.complain(f"no restart, since {why}")
        return None

    def begin_next(self, hang: TryEnding, sender: "Sender | None") -> NoReturn:
        notifier = NotifierLink(sender.pid, sender.fd) if sender else None
        environment = dict(os.environ)
        launch.undo_locale_coercion(environment)
        environment[_VARIABLE] = json.dumps(Tries(self.restarts + 1, self.began, hang, notifier))
        if notifier:
            os.set_inheritable(notifier.fd, True)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, (signal.SIGTTOU, signal.SIGTTIN))
        os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], environment)
