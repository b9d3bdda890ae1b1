"""Pause where the seed says, and log which actor ran which of the user's lines when.

A pause blocks its thread, as a busy machine would. So it never makes an order that the program
could not have had. An event loop's ready callbacks, for one, keep theirs.
"""

from __future__ import annotations

import atexit
import os
import sys
from os import SEEK_CUR
from posix import (
    O_APPEND,
    O_CREAT,
    O_RDONLY,
    O_WRONLY,
    close,
    getpid,
    listdir,
    lseek,
    read,
    utime,
    write,
)
from posix import open as open_file
from time import sleep, time

from . import log, points, seeds, tasks
from .holds import get_ident, threads_by_ident
from .hooks import safely

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType, FrameType
    from typing import Any

_MOST_LOGGED_VISITS = 300
"""A line's later visits are logged only while some actor is paused."""
_MOST_LINE_EVENTS = 5000
"""A function that has run this many lines is no longer traced, unless it has a pause to come."""
_MOST_BUFFERED = 2000
_FIRST_ARRIVALS = 5
"""A pause whose arrival is 0 is made this many times."""
_MOST_PAUSED_SECONDS = 6.0
_SHORTEST_EXTENDED_PAUSE = 0.05
_POLL_SECONDS = 0.005


class _ShakeState:
    seed = ""
    spelt_pauses: list[seeds.Pause] | None = None
    """The pauses that the seed spells, or None if it picks them by chance."""
    paused_seconds = 0.0
    paused_actors = 0
    functions: dict[int, TracedFunction] = {}  # noqa: RUF012
    """Each traced function, by the id of its code."""
    is_buffered = False
    buffer: list[tuple[Any, ...]] = []  # noqa: RUF012


class TracedFunction:
    """One of the user's functions, with the pauses that the present seed has for it."""

    def __init__(self, code: CodeType) -> None:
        self.code = code
        self.lines = points.lines_of(code)
        self.line_events = 0
        self.pauses: dict[int, list[seeds.Pause]] = {}
        """The pauses that are still to come, by place."""
        self.inner_places: dict[int, tuple[points.PausableLine, int]] = {}
        """For the offset of each pause inside a line: that line, and the index among its places."""
        for line in self.lines.values():
            for place in line.places:
                pauses = _pauses_at(place)
                if pauses:
                    self.pauses[place] = pauses
            for step, offset in enumerate(line.inner_offsets, 1):
                if line.places[step] in self.pauses:
                    self.inner_places[offset] = (line, step)

    def at_line(self, frame: FrameType, number: int) -> bool:
        """Handle a line that is about to run. Return False once the tracing can stop."""
        self.line_events += 1
        line = self.lines.get(number)
        if line and (line.entry_offsets is None or frame.f_lasti in line.entry_offsets):
            line.visits += 1
            if line.places[0] in self.pauses:
                self._arrive(frame, line, 0)
            if line.visits <= _MOST_LOGGED_VISITS or _ShakeState.paused_actors:
                _log(("line", getpid(), time(), _current_actor(), line.for_log))
        return self.line_events < _MOST_LINE_EVENTS or bool(self.pauses)

    def at_instruction(self, frame: FrameType, offset: int) -> None:
        if offset in self.inner_places:
            line, step = self.inner_places[offset]
            if line.places[step] in self.pauses:
                self._arrive(frame, line, step)

    def _arrive(self, frame: FrameType, line: points.PausableLine, step: int) -> None:
        """Count an arrival at a place that has pauses, and make the one that is due, if any."""
        place = line.places[step]
        began = time()
        pauses = self.pauses.get(place, [])
        arrival = _count_arrival(place)
        if all(arrival >= (wanted or _FIRST_ARRIVALS) for _, wanted, _ in pauses):
            self.pauses.pop(place, None)
        for _, wanted, length in pauses:
            is_due = arrival == wanted if wanted else arrival <= _FIRST_ARRIVALS
            if is_due and _ShakeState.paused_seconds < _MOST_PAUSED_SECONDS:
                _make_pause(line, step, (place, wanted, length), began)
                if sys.version_info < (3, 11) or "locals" in self.code.co_names:
                    # After a tracer's call, its copy of the variables is written back (bpo-30744).
                    # Reading refreshes the copy, which another thread may have made stale.
                    frame.f_locals  # noqa: B018
                return


def _pauses_at(place: int) -> list[seeds.Pause]:
    if _ShakeState.spelt_pauses is None:
        return seeds.by_chance(_ShakeState.seed, place)
    return [pause for pause in _ShakeState.spelt_pauses if pause[0] == place]


def _current_actor() -> str:
    """Return the actor's name, with a number that tells it from others of that name."""
    task = safely(tasks.current_task)
    if task:
        return "%s/%d" % (task.get_name() if hasattr(task, "get_name") else "a task", id(task))
    thread = threads_by_ident.get(get_ident())
    return "%s/%d" % (getattr(thread, "_name", "a native thread"), id(thread) + get_ident())


def _log(record: tuple[Any, ...]) -> None:
    """Buffer a record if possible. A write would hand the GIL over, and hide the usual order."""
    _ShakeState.buffer.append(record)
    if not _ShakeState.is_buffered or len(_ShakeState.buffer) > _MOST_BUFFERED:
        flush()


def flush() -> None:
    records, _ShakeState.buffer = _ShakeState.buffer, []
    if records:
        log.write_records(*records)


def _count_arrival(place: int) -> int:
    """Count an arrival at a place, and return its number among those of all the run's processes.

    Each arrival appends one byte to a file, and the offset after the write is its number.
    """
    path = "%s/probe.at-%d" % (log.RunPaths.folder, place)
    fd = open_file(path, O_WRONLY | O_CREAT | O_APPEND, 0o600)
    try:
        write(fd, b".")
        return lseek(fd, 0, SEEK_CUR)
    finally:
        close(fd)


def _make_pause(line: points.PausableLine, step: int, pause: seeds.Pause, began: float) -> None:
    """Pause this thread. The log is flushed on both sides, since the program may hang next."""
    _ShakeState.paused_actors += 1
    _log(("pause", getpid(), began, _current_actor(), line.for_log, step, pause))
    flush()
    try:
        _sleep_for_others(seeds.LENGTHS[pause[2]])
    finally:
        _ShakeState.paused_actors -= 1
        _ShakeState.paused_seconds += time() - began
    _log(("resume", getpid(), time(), _current_actor()))
    flush()


def _sleep_for_others(seconds: float) -> None:
    """Sleep, for up to three times as long if other threads are still running.

    On a busy machine they need more time, and a seed should do the same there.
    """
    latest = time() + 3 * seconds
    safely(_announce_pause, latest)
    sleep(seconds)
    while seconds >= _SHORTEST_EXTENDED_PAUSE and time() < latest and safely(_other_threads_run):
        sleep(_POLL_SECONDS)


def _announce_pause(until: float) -> None:
    """Tell the watchdog how long the pause may last, so that it does not take that for a stall."""
    fd = open_file(log.RunPaths.folder + "/" + log.PAUSED_FILE, O_WRONLY | O_CREAT, 0o600)
    try:
        utime(fd, (until, max(until, os.fstat(fd).st_mtime)))
    finally:
        close(fd)


def _other_threads_run() -> bool:
    running = 0
    for tid in listdir("/proc/self/task")[:64]:
        fd = open_file("/proc/self/task/%s/stat" % tid, O_RDONLY)
        try:
            state = read(fd, 200).rpartition(b") ")[2][:1]
        finally:
            close(fd)
        if state in b"RD":  # The thread can run, or waits for the disk.
            running += 1
    return running > 1  # One of them is this thread.


def traced_function(code: CodeType) -> TracedFunction | None:
    """Return the function for this code, or None if it is not the user's or needs no tracing."""
    function = _ShakeState.functions.get(id(code))
    if function is None and _ShakeState.seed and log.is_user_file(code.co_filename):
        function = _ShakeState.functions[id(code)] = TracedFunction(code)
    if function and (function.line_events < _MOST_LINE_EVENTS or function.pauses):
        return function
    return None


def set_seed(seed: str, is_buffered: bool) -> None:
    """Begin a run with this seed. An empty seed turns the shaking off."""
    flush()
    _ShakeState.seed = seed
    _ShakeState.spelt_pauses = seeds.pauses_of(seed)
    _ShakeState.paused_seconds = 0.0
    _ShakeState.functions = {}
    _ShakeState.is_buffered = is_buffered


def _after_fork_in_child() -> None:
    _ShakeState.buffer = []  # The parent will write these records.
    _ShakeState.is_buffered = False  # A child may end without running its exit handlers.
    _ShakeState.paused_actors = 0


def install() -> None:
    atexit.register(flush)
    os.register_at_fork(after_in_child=_after_fork_in_child)
