"""Track for how long each thread and task has surely been in its wait, and at its request.

A busy server's workers are at the same line in every look, each time for another request. So a
place alone shows nothing. The evidence is a *mark* that has stayed the same, of which there are
three kinds: a thread's CPU clock, the identity of its request, and its wait within that request.

A snapshot of a busy server is costly. So the marks are also sampled by themselves, far more often,
and a snapshot is taken only once some mark has stood for a while.
"""

import re
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from typing import Literal

from hangcheck.model.snapshot import Process, Task, Thread
from hangcheck.observe.cpython.marks import Marks
from hangcheck.observe.inspection import View

ActorKey = tuple[int, int]
"""A pid, and a thread's id or a task's address."""
MarkKind = Literal["clock", "request", "wait"]

_DEFAULT_TASK_NAME = re.compile(r"Task-\d+")


@dataclass(slots=True)
class _ActorMarks:
    """The current marks of one thread or task."""

    by_kind: dict[MarkKind, tuple[Hashable, float]] = field(default_factory=dict)
    """Each mark comes with the time at which it was first seen."""
    is_sampled: bool = True
    """This is False for greenlets and the like, which only a snapshot finds."""

    def note(self, kind: MarkKind, mark: Hashable, now: float) -> None:
        if mark is None:
            self.by_kind.pop(kind, None)
        elif kind not in self.by_kind or self.by_kind[kind][0] != mark:
            self.by_kind[kind] = mark, now

    def note_request_and_wait(self, marks: Marks, now: float) -> None:
        """A wait is the same only within the same request, so its mark includes the request."""
        self.note("request", marks.request, now)
        self.note("wait", None if marks.request is None else marks, now)

    def age(self, kind: MarkKind, now: float) -> float:
        return round(now - self.by_kind[kind][1], 3) if kind in self.by_kind else 0.0


class AgeTracker:
    def __init__(self) -> None:
        self._actors: dict[ActorKey, _ActorMarks] = {}

    def has_run(self, key: ActorKey, clock: int) -> bool:
        """Return whether the thread's CPU clock differs from the one that was noted last."""
        actor = self._actors.get(key)
        return actor is None or "clock" not in actor.by_kind or actor.by_kind["clock"][0] != clock

    def note_sample(
        self, clocks: dict[ActorKey, int], marks: dict[ActorKey, Marks], now: float
    ) -> None:
        """Take in all threads' clocks, and the marks of all tasks and of the threads that ran."""
        old_actors = self._actors
        self._actors = {key: actor for key, actor in old_actors.items() if not actor.is_sampled}
        for key in clocks.keys() | marks.keys():
            actor = self._actors[key] = old_actors.get(key) or _ActorMarks()
            actor.note("clock", clocks.get(key), now)
            if key in marks:
                actor.note_request_and_wait(marks[key], now)

    def older_than(self, seconds: float, now: float) -> Iterator[tuple[ActorKey, MarkKind, float]]:
        """Yield each sampled mark that has stood for this long, with the time when it began."""
        for key, actor in self._actors.items():
            for kind, (_, since) in actor.by_kind.items():
                if now - since >= seconds and actor.is_sampled:
                    yield key, kind, since

    def update(self, views: list[View], now: float) -> None:
        """Take in a snapshot's marks, and give each of its threads and tasks its ages."""
        old_actors = self._actors
        self._actors = {}
        for view in views:
            for thread_or_task in view.process.threads_and_tasks:
                if isinstance(thread_or_task, Thread):
                    number, is_sampled = thread_or_task.tid, True
                else:
                    number, is_sampled = thread_or_task.key, not thread_or_task.runtime
                key = (view.process.pid, number)
                actor = self._actors[key] = old_actors.get(key) or _ActorMarks()
                actor.is_sampled = is_sampled
                totals = view.scheduler_totals.get(number)
                actor.note(
                    "clock", totals.running_ns if totals and not totals.is_coarse else None, now
                )
                actor.note_request_and_wait(_marks_of(thread_or_task), now)
                thread_or_task.waited = max(actor.age("clock", now), actor.age("wait", now))
                if thread_or_task.request:
                    thread_or_task.request.seconds = actor.age("request", now)
            _limit_to_request_ages(view.process)


def _marks_of(actor: Thread | Task) -> Marks:
    """Return the marks as a snapshot shows them. They must equal what `cpython/marks.py` reads."""
    if isinstance(actor, Task) and not actor.runtime:
        return Marks(actor.name, actor.awaits)
    lines = tuple(frame.line for frame in actor.frames if frame.user)
    if actor.request and actor.request.identity:
        return Marks(actor.request.identity, lines)
    return Marks(actor.awaits, lines) if isinstance(actor, Task) else Marks()


def _limit_to_request_ages(process: Process) -> None:
    """Make no task of a request older than the server's own task for that request.

    A library may give all its tasks one name, and each may get the last one's address. They would
    then look like one old task. The server's own task has a default name, which is never repeated.
    """
    request_ages: dict[int, float] = {}
    for task in process.tasks:
        if (request := task.request) and request.key and _DEFAULT_TASK_NAME.fullmatch(task.name):
            request_ages[request.key] = max(request_ages.get(request.key, 0), request.seconds)
    for task in process.tasks:
        if (request := task.request) and request.key in request_ages:
            request.seconds = request_ages[request.key]
            task.waited = min(task.waited, request.seconds)
    # A loop's thread has the request of the task that it runs, which is one that awaits nothing.
    running_age = max((task.waited for task in process.tasks if not task.awaits), default=0.0)
    for thread in process.threads:
        if (request := thread.request) and request.key:
            request.seconds = min(running_age, request_ages.get(request.key, running_age))
