"""`--progress REGEX`: search the program's output, in a process of its own.

A search holds the GIL, and one that backtracks holds it for ever. In a thread it would stop the
watchdog and the copying of the output. Output that could not be searched in time counts as a
possible sign, since a program must never be ended while its signs come.
"""

import contextlib
import fcntl
import mmap
import os
import re
import select
import signal
import time

from hangcheck.files import without_colour
from hangcheck.monitor.pacing import Budget
from hangcheck.monitor.signs import LONG_AGO, Sighting
from hangcheck.watching.helper import end_helper, fork_helper

_CHUNK, _LONGEST_LINE, _BACKLOG = 1 << 16, 1 << 13, 1 << 20
_SEARCH_SECONDS = 0.2
"""The CPU time after which the search of one chunk is given up."""
_REST = 0.05
"""For this long after a match, output is only skipped, which makes a flood of signs cheap."""
_WAIT_STOCK, _WAIT_SHARE, _LONGEST_WAIT = 0.3, 0.2, 0.1
"""The seconds for which the search may hold up the output: at first, as a share, and at a time."""
_MATCHED, _GAVE_UP, _RESTS_UNTIL = range(3)


class _TooSlow(Exception):
    pass


class _PatternSearch:
    """The helper process's side. It writes its findings to `times`, which is shared memory."""

    def __init__(self, pattern: re.Pattern[str], times: "memoryview[float]") -> None:
        self._search, self._times = pattern.search, times
        self._is_searching = False

    def serve(self, readers: list[int]) -> None:
        signal.signal(signal.SIGVTALRM, self._give_up)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGVTALRM])
        unfinished = dict.fromkeys(readers, b"")
        while True:
            for reader in select.select(readers, [], [])[0]:
                if not (data := os.read(reader, _CHUNK)):
                    return  # The watchdog is gone.
                before, unfinished[reader] = unfinished[reader], b""
                if time.monotonic() >= self._times[_RESTS_UNTIL]:
                    unfinished[reader] = self._take(before + data)[-_LONGEST_LINE:]

    def _give_up(self, *_: object) -> None:
        if self._is_searching:
            raise _TooSlow

    def _take(self, text: bytes) -> bytes:
        """Search a chunk, and return the part of its last line that the next chunk continues."""
        lines, _, last = text.replace(b"\r", b"\n").rpartition(b"\n")
        try:
            # A bar's line is ended only by the next one, so it is searched as far as it goes.
            if self._has_match(last):
                last = b""  # It must not count again when it grows.
            elif not self._has_match(lines):
                return last
        except _TooSlow:
            self._times[_GAVE_UP] = time.monotonic()
            return b""
        now = time.monotonic()
        self._times[_MATCHED], self._times[_RESTS_UNTIL] = now, now + _REST
        return last

    def _has_match(self, text: bytes) -> bool:
        lines = set(without_colour(text.decode(errors="replace")).split("\n")) - {""}
        signal.setitimer(signal.ITIMER_VIRTUAL, _SEARCH_SECONDS)
        self._is_searching = True
        try:
            return any(map(self._search, lines))
        finally:
            self._is_searching = False


class Matcher:
    def __init__(self, pattern: str) -> None:
        """Call this before any thread is started, since it forks."""
        self._times = memoryview(mmap.mmap(-1, 3 * 8)).cast("d")
        for index in range(len(self._times)):
            self._times[index] = LONG_AGO
        self._dropped = LONG_AGO
        # Each stream has a pipe of its own, so that their lines do not run into each other.
        pipes = {stream: os.pipe() for stream in (1, 2)}
        readers = [reader for reader, _ in pipes.values()]
        search = _PatternSearch(re.compile(pattern), self._times)
        self.pid = fork_helper("output-matcher", readers, lambda: search.serve(readers))
        self._writers = {stream: writer for stream, (_, writer) in pipes.items()}
        self._budgets = {s: Budget(time.monotonic(), _WAIT_STOCK, _WAIT_SHARE) for s in pipes}
        for reader, writer in pipes.values():
            os.close(reader)
            os.set_blocking(writer, False)
            with contextlib.suppress(AttributeError, OSError):  # Only Linux can do this.
                fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, _BACKLOG)

    def feed(self, stream: int, data: bytes) -> None:
        """Hand over some output, or drop it if the search is too far behind."""
        rest = memoryview(data)
        with contextlib.suppress(BrokenPipeError):
            while rest:
                try:
                    rest = rest[os.write(self._writers[stream], rest) :]
                except BlockingIOError:
                    if not self._wait_for_room(stream):
                        break
        if rest:
            self._dropped = time.monotonic()

    def _wait_for_room(self, stream: int) -> bool:
        budget, began = self._budgets[stream], time.monotonic()
        if not budget.allows(began):
            return False
        select.select([], [self._writers[stream]], [], _LONGEST_WAIT)
        budget.spend(time.monotonic() - began)
        return True

    @property
    def has_skipped(self) -> bool:
        """True once some output has gone unsearched because the search was too slow."""
        return max(self._dropped, self._times[_GAVE_UP]) > LONG_AGO

    def read(self) -> Sighting:
        matched, gave_up, rests_until = self._times
        return Sighting(matched, max(gave_up, rests_until, self._dropped))

    def close(self) -> None:
        end_helper(self.pid)
