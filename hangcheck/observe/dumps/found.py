"""All that has been found in a text so far: dumps, deaths, watchdogs' warnings and source lines.

A log may be of any size, so each of these has a limit. Too many threads or frames are refused with
an error, since a verdict on a part of them could be wrong. Of the rest, the excess is dropped.
"""

import functools
from collections.abc import Hashable
from dataclasses import dataclass, field, replace

from hangcheck.errors import HangcheckError
from hangcheck.model.logged import Logged
from hangcheck.model.snapshot import Death, Frame, Thread
from hangcheck.observe.dumps import modules
from hangcheck.observe.dumps.collectives import CollectiveCounts, Speaker

MOST_DOUBTFUL_DUMPS = 64
MOST_DEATHS = 1000
LONGEST_SOURCE_LINE = 500
_MOST_THREADS = 100_000
_MOST_FRAMES = 2_000_000
_DEEPEST_STACK = 100_000
_MOST_RANKS = 100_000
_MOST_PROCESS_GROUPS = 1000
_MOST_SOURCE_LINES = 20_000


@dataclass(slots=True)
class Dump:
    """One tool's stacks of one process."""

    tool: str
    printer: str
    rank: int | None
    pid: int = 0
    ppid: int = 0
    name: str = ""
    python: str = ""
    argv: list[str] = field(default_factory=list)
    threads: list[Thread] = field(default_factory=list)
    threads_by_id: dict[tuple[int, int], Thread] = field(default_factory=dict)
    """The threads by tid and ident. One that comes again shows that a new dump has begun."""
    outermost_first: list[Thread] = field(default_factory=list)
    """The threads whose frames are still in the opposite order to the model's."""
    frame_count: int = 0
    is_doubtful: bool = False
    """The stack may be a mere part of an error message, so it counts only if no other dump does."""

    @property
    def has_python_frames(self) -> bool:
        return any(thread.frames for thread in self.threads)


def logged(thread: Thread) -> Logged:
    """Return the record of what the text says about a thread, which is made if there is none."""
    thread.logged = thread.logged or Logged()
    return thread.logged


def _too_large(limit: str) -> HangcheckError:
    return HangcheckError(f"the text has more than {limit}: cut the dump that matters out of it")


def _finished(dump: Dump) -> Dump:
    """Put the frames in the model's order, and drop a lone thread that has none."""
    for thread in dump.outermost_first:
        thread.frames.reverse()
        thread.native.reverse()
    threads = [each for each in dump.threads if each.frames or each.native or len(dump.threads) > 1]
    count = sum(len(thread.frames) + len(thread.native) for thread in threads)
    return replace(dump, threads=threads, threads_by_id={}, outermost_first=[], frame_count=count)


def _process_key(dump: Dump) -> Hashable:
    """Identify a dump's process: by its pid, else by its lowest tid, else by its very stacks."""
    tids = [thread.tid for thread in dump.threads if thread.tid]
    if number := dump.pid or min(tids, default=0):
        return dump.printer, number
    stacks = tuple(
        (thread.ident, *((frame.file, frame.line) for frame in thread.frames))
        for thread in dump.threads
    )
    return dump.printer, dump.name, hash(stacks)


class FoundDumps:
    def __init__(self) -> None:
        self.dumps: dict[Hashable, Dump] = {}
        """The latest dump of each process."""
        self.doubtful_dumps: list[Dump] = []
        self.warnings: dict[Speaker, Logged] = {}
        """The first thing that a watchdog has said about each printer and rank."""
        self.collectives = CollectiveCounts()
        self.sources: dict[str, dict[int, str]] = {}
        """The source lines that the text quotes, by file and number."""
        self.deaths: dict[tuple[str, str], Death] = {}
        """The workers that have died, by printer and name."""
        self.crash = ""
        """The name of the fatal signal, if faulthandler has reported one."""
        self.frame = functools.lru_cache(maxsize=50_000)(modules.make_frame)
        """This makes a Frame. Equal frames are one object, so they must not be changed in place."""
        self._thread_count = 0
        self._frame_count = 0
        self._source_line_count = 0

    def frame_with_source(self, frame: Frame, source: str) -> Frame:
        return self.frame(frame.file, frame.line, frame.function, source[:LONGEST_SOURCE_LINE])

    def check_threads(self, dump: Dump) -> None:
        """Refuse the text if this dump, which has not been added yet, makes too many threads."""
        if self._thread_count + len(dump.threads) > _MOST_THREADS:
            raise _too_large(f"{_MOST_THREADS:,} threads")

    def count_frame(self, depth: int, dump: Dump | None) -> None:
        """Count a frame that has just been read, and refuse the text if it is one too many."""
        if depth > _DEEPEST_STACK:
            raise _too_large(f"{_DEEPEST_STACK:,} frames in one stack")
        if dump:
            dump.frame_count += 1
            self._check_frames(dump)

    def _check_frames(self, dump: Dump) -> None:
        if self._frame_count + dump.frame_count > _MOST_FRAMES:
            raise _too_large(f"{_MOST_FRAMES:,} frames")

    def add_dump(self, dump: Dump) -> None:
        """Add a complete dump. It replaces an earlier one of the same process."""
        dump = _finished(dump)
        if not dump.frame_count:
            return
        if dump.is_doubtful:
            self.doubtful_dumps = [*self.doubtful_dumps, dump][-MOST_DOUBTFUL_DUMPS:]
            return
        key = _process_key(dump)
        if earlier := self.dumps.get(key):
            if not dump.has_python_frames and earlier.has_python_frames:
                return
            self._thread_count -= len(earlier.threads)
            self._frame_count -= earlier.frame_count
        self.check_threads(dump)
        self._check_frames(dump)
        self.dumps[key] = dump
        self._thread_count += len(dump.threads)
        self._frame_count += dump.frame_count

    def add_death(self, printer: str, death: Death) -> None:
        if len(self.deaths) < MOST_DEATHS:
            self.deaths[printer, death.name] = death

    def add_warning(self, printer: str, rank: int | None, warning: Logged) -> None:
        if len(self.warnings) < _MOST_RANKS:
            self.warnings.setdefault((printer, rank), warning)

    def add_collective_count(self, group: str, printer: str, rank: int, last_called: int) -> None:
        groups = self.collectives.by_group
        if len(groups) < _MOST_PROCESS_GROUPS and len(groups.get(group, ())) < _MOST_RANKS:
            self.collectives.record(group, (printer, rank), last_called)

    def add_source_line(self, file: str, number: int, text: str) -> None:
        """Keep a line of source that the dump shows around a frame's own."""
        if self._source_line_count < _MOST_SOURCE_LINES:
            self._source_line_count += 1
            self.sources.setdefault(file, {})[number] = text[:LONGEST_SOURCE_LINE]
