"""`--progress-file PATH`: note when a file, or a folder's entries, change.

A thread does the polling, since a `stat` on a dead network mount never returns, and that is one of
the hangs that must be told.
"""

import contextlib
import os
import threading
import time
from collections.abc import Iterator

from hangcheck.monitor.schedule import NEVER, NOTICE_AFTER
from hangcheck.monitor.signs import LONG_AGO, Sighting

_PAUSE, _SHARE = 0.5, 0.002
"""The usual pause between polls, and the share of a core that a large folder may take."""
_POLLS_A_LIMIT = 5


def _stamp(path: str) -> tuple[int, ...]:
    try:
        status = os.stat(path)
    except OSError:
        return ()  # It may be yet to come.
    return status.st_ino, status.st_mtime_ns, status.st_size


def _state(path: str) -> int:
    names: list[str] = []
    with contextlib.suppress(OSError):
        names = sorted(os.listdir(path))
    return hash((_stamp(path), *((name, _stamp(f"{path}/{name}")) for name in names)))


class ProgressFile:
    def __init__(self, path: str, stall: float | None) -> None:
        self._path = os.path.abspath(path)
        self._longest_pause = min(stall or NEVER, NOTICE_AFTER) / _POLLS_A_LIMIT
        self._own_writes_until = LONG_AGO
        self._polled_at, self._state = time.monotonic(), _state(self._path)
        self._sighting = Sighting()

    def start(self) -> None:
        threading.Thread(target=self._keep_polling, daemon=True).start()

    def _keep_polling(self) -> None:
        while True:
            began = time.thread_time()
            self._poll()
            cost = time.thread_time() - began
            time.sleep(min(max(_PAUSE, cost / _SHARE), self._longest_pause))

    def _poll(self) -> None:
        previous, self._polled_at = self._polled_at, time.monotonic()
        before, self._state = self._state, _state(self._path)
        if self._state == before:
            return
        if previous < self._own_writes_until:
            self._sighting = self._sighting._replace(possible=time.monotonic())
        else:
            self._sighting = Sighting(time.monotonic())

    @contextlib.contextmanager
    def own_writes(self) -> Iterator[None]:
        """A change during this block is no sure sign: the notice may go to that very log."""
        self._own_writes_until = NEVER
        try:
            yield
        finally:
            self._own_writes_until = time.monotonic()

    def read(self) -> Sighting:
        return self._sighting
