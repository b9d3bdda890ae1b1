"""For how long each thread and task has surely been in its wait, and at its request.

A busy server's workers are at the same line in every look, each time for another request. So a
place alone shows nothing. It takes a thread that has not run, or the same task or request.

A snapshot of a busy server is costly. So its marks are also sampled by themselves, far more often,
and a snapshot is taken only once some mark has stood for a while.
"""

import re
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from typing import Literal

from hangcheck.model.snapshot import Process, Task, Thread
from hangcheck.observe.cpython.marks import Marks
from hangcheck.observe.inspection import View

Key = tuple[int, int]
"""A pid, and a thread's id or a task's address."""
Sort = Literal["clock", "request", "wait"]

_NUMBERED = re.compile(r"Task-\d+")


@dataclass(slots=True)
class _Record:
    marks: dict[Sort, tuple[Hashable, float]] = field(default_factory=dict)
    """Each with the time at which it was first seen."""
    is_sampled: bool = True
    """Greenlets and the like are found only by a snapshot."""

    def note(self, sort: Sort, mark: Hashable, now: float) -> None:
        if mark is None:
            self.marks.pop(sort, None)
        elif sort not in self.marks or self.marks[sort][0] != mark:
            self.marks[sort] = mark, now

    def note_marks(self, marks: Marks, now: float) -> None:
        self.note("request", marks.request, now)
        self.note("wait", None if marks.request is None else marks, now)

    def age(self, sort: Sort, now: float) -> float:
        return round(now - self.marks[sort][1], 3) if sort in self.marks else 0.0


class Ages:
    def __init__(self) -> None:
        self._records: dict[Key, _Record] = {}

    def has_run(self, key: Key, clock: int) -> bool:
        record = self._records.get(key)
        return record is None or record.marks.get("clock", (None,))[0] != clock

    def note_sample(self, clocks: dict[Key, int], marks: dict[Key, Marks], now: float) -> None:
        """`marks` has those of all tasks, and of the threads that have run."""
        old = self._records
        self._records = {key: record for key, record in old.items() if not record.is_sampled}
        for key in clocks.keys() | marks.keys():
            record = self._records[key] = old.get(key) or _Record()
            record.note("clock", clocks.get(key), now)
            if key in marks:
                record.note_marks(marks[key], now)

    def older_than(self, seconds: float, now: float) -> Iterator[tuple[Key, Sort, float]]:
        """Each mark that has stood for this long, with the time since when."""
        for key, record in self._records.items():
            for sort, (_, since) in record.marks.items():
                if now - since >= seconds and record.is_sampled:
                    yield key, sort, since

    def update(self, views: list[View], now: float) -> None:
        """Take in a snapshot's marks, and give each of its threads and tasks its ages."""
        old, self._records = self._records, {}
        for view in views:
            for party in view.process.threads_and_tasks:
                key = view.process.pid, party.tid if isinstance(party, Thread) else party.key
                record = self._records[key] = old.get(key) or _Record()
                record.is_sampled = isinstance(party, Thread) or not party.runtime
                counters = view.counters.get(key[1])
                record.note(
                    "clock", None if not counters or counters.is_coarse else counters.run, now
                )
                record.note_marks(_marks_of(party), now)
                party.waited = max(record.age("clock", now), record.age("wait", now))
                if party.request:
                    party.request.seconds = record.age("request", now)
            _relate_tasks(view.process)


def _marks_of(party: Thread | Task) -> Marks:
    """These must equal what `cpython/marks.py` reads."""
    if isinstance(party, Task) and not party.runtime:
        return Marks(party.name, party.awaits)
    lines = tuple(frame.line for frame in party.frames if frame.user)
    if party.request and party.request.identity:
        return Marks(party.request.identity, lines)
    return Marks(party.awaits, lines) if isinstance(party, Task) else Marks()


def _relate_tasks(process: Process) -> None:
    """A library may give its tasks one name, and each the last one's address.

    So those of a request are no older than the server's own task for it, which has a number.
    """
    ages: dict[int, float] = {}
    for task in process.tasks:
        if (request := task.request) and request.key and _NUMBERED.fullmatch(task.name):
            ages[request.key] = max(ages.get(request.key, 0), request.seconds)
    for task in process.tasks:
        if (request := task.request) and request.key in ages:
            request.seconds = ages[request.key]
            task.waited = min(task.waited, request.seconds)
    # A loop's thread has the request of the task that it runs, which is one that awaits nothing.
    running = max((task.waited for task in process.tasks if not task.awaits), default=0.0)
    for request in (t.request for t in process.threads if t.request and t.request.key):
        request.seconds = min(running, ages.get(request.key, running))
