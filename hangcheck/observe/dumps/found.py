"""The dumps found in a text so far, and the limits on their size."""

import functools
from collections.abc import Hashable
from dataclasses import dataclass, field, replace

from hangcheck.errors import HangcheckError
from hangcheck.model.logged import Logged
from hangcheck.model.snapshot import Death, Frame, Thread
from hangcheck.observe.dumps import modules

MOST_THREADS = 100_000
MOST_FRAMES = 2_000_000
DEEPEST = 100_000
MOST_LOOSE, MOST_DEATHS, _MOST_LINES = 64, 1000, 20_000


@dataclass(slots=True)
class Dump:
    """One tool's stacks of one process."""

    form: str
    source: str
    rank: int | None
    pid: int = 0
    ppid: int = 0
    name: str = ""
    python: str = ""
    argv: list[str] = field(default_factory=list)
    threads: list[Thread] = field(default_factory=list)
    seen: dict[tuple[int, int], Thread] = field(default_factory=dict)
    outermost_first: list[Thread] = field(default_factory=list)
    """The threads whose frames are still in the opposite order to the model's."""
    size: int = 0
    loose: bool = False
    """The stack may be a mere part of an error message, so it counts only if it is alone."""


def logged(thread: Thread) -> Logged:
    thread.logged = thread.logged or Logged()
    return thread.logged


def _refuse(what: str) -> HangcheckError:
    return HangcheckError(f"the text has more than {what}: cut the dump that matters out of it")


class Found:
    def __init__(self) -> None:
        self.dumps: dict[Hashable, Dump] = {}
        self.loose: list[Dump] = []
        self.warned: dict[tuple[str, int | None], Logged] = {}
        """What a watchdog has said, by printer and rank."""
        self._counts: dict[str, dict[tuple[str, int], int]] = {}
        """By process group, printer and rank: the number of the last collective that was called."""
        self.sources: dict[str, dict[int, str]] = {}
        self.deaths: dict[tuple[str, str], Death] = {}
        self.crash = ""
        self._threads = self._frames = self._lines = 0
        self.frame = functools.lru_cache(maxsize=50_000)(modules.frame)
        """Equal frames are one object, so they must not be changed in place."""

    def with_source(self, frame: Frame, source: str) -> Frame:
        return self.frame(frame.file, frame.line, frame.function, source[:500])

    def check(self, dump: Dump) -> None:
        if self._threads + len(dump.threads) > MOST_THREADS:
            raise _refuse(f"{MOST_THREADS:,} threads")

    def check_depth(self, depth: int, dump: Dump | None) -> None:
        if depth > DEEPEST:
            raise _refuse(f"{DEEPEST:,} frames in one stack")
        if dump:
            dump.size += 1
            if self._frames + dump.size > MOST_FRAMES:
                raise _refuse(f"{MOST_FRAMES:,} frames")

    def _finish(self, dump: Dump) -> Dump:
        for thread in dump.outermost_first:
            thread.frames.reverse()
            thread.native.reverse()
        threads = [t for t in dump.threads if t.frames or t.native or len(dump.threads) > 1]
        size = sum(len(thread.frames) + len(thread.native) for thread in threads)
        return replace(dump, threads=threads, seen={}, outermost_first=[], size=size)

    def add(self, dump: Dump) -> None:
        """A later dump of a process replaces the earlier, and so does one that only repeats it."""
        dump = self._finish(dump)
        if not dump.size:
            return
        if dump.loose:
            self.loose = [*self.loose[1 - MOST_LOOSE :], dump]
            return
        tids = [thread.tid for thread in dump.threads if thread.tid]
        stacks = tuple((t.ident, *((f.file, f.line) for f in t.frames)) for t in dump.threads)
        key = (dump.source, dump.pid or min(tids, default=0) or (dump.name, hash(stacks)))
        if old := self.dumps.get(key):
            if not any(t.frames for t in dump.threads) and any(t.frames for t in old.threads):
                return
            self._threads, self._frames = self._threads - len(old.threads), self._frames - old.size
        self.check(dump)
        self.check_depth(0, replace(dump))
        self.dumps[key] = dump
        self._threads, self._frames = self._threads + len(dump.threads), self._frames + dump.size

    def died(self, source: str, death: Death) -> None:
        if len(self.deaths) < MOST_DEATHS:
            self.deaths[source, death.name] = death

    def warn(self, source: str, rank: int | None, warning: Logged) -> None:
        if len(self.warned) < MOST_THREADS:
            self.warned.setdefault((source, rank), warning)

    def count(self, group: str, source: str, rank: int, enqueued: int) -> None:
        if len(self._counts) < MOST_DEATHS and len(self._counts.get(group, ())) < MOST_THREADS:
            self._counts.setdefault(group, {})[source, rank] = enqueued

    def compare_counts(self) -> None:
        """Mark the ranks that have not come to the first collective that others are waiting in.

        A rank that is behind in one group but waits in another is not where the fault began.
        """
        waiting: dict[tuple[str, int | None], Logged] = {}
        behind: dict[tuple[str, int | None], Logged] = {}
        for ranks in self._counts.values():
            fewest = min(ranks.values())
            ahead = [key for key, enqueued in ranks.items() if enqueued > fewest]
            named = (self.warned[key].collective for key in ahead if key in self.warned)
            name = next(named, "") or f"collective number {max(fewest, 0) + 1}"
            for key in ranks if ahead else ():
                if ranks[key] > fewest:
                    own = self.warned.get(key, Logged()).collective
                    waiting.setdefault(key, Logged(collective=own or name, watchdog="NCCL"))
                else:
                    behind.setdefault(key, Logged(watchdog="NCCL", not_reached=name))
        self.warned |= behind | waiting

    def quote(self, file: str, number: int, text: str) -> None:
        """A line of source that the dump shows around a frame's own."""
        if self._lines < _MOST_LINES:
            self._lines += 1
            self.sources.setdefault(file, {})[number] = text[:500]
