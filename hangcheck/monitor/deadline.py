"""A time limit on hangcheck's own work, so that a read that never returns cannot hang it."""

import contextlib
import signal
import time
from collections.abc import Callable, Iterator

_TASKS_A_TURN = 2500
"""For each so many tasks that a program has, a step of hangcheck's gets its time once more.

That is ample, because a step that runs out of time on a crowded machine would do so at every try.
"""
_MANY_TASKS = 1000
_HURRIED = 5.0
"""A step with no more time than this has a person waiting for it, and gets no more."""

_limits: list[tuple[float, float, bool]] = []
"""The current step's start, its seconds, and whether it is routine."""
_count_tasks: list[Callable[[], int]] = []


class OutOfTime(Exception):
    def __str__(self) -> str:
        return "it took too long"


def take_alarm() -> bool:
    """Return whether a SIGALRM came from this module's timer. Raise if the time is up."""
    if not _limits:
        return False
    began, seconds, _ = _limits[-1]
    turns = sum(count() for count in _count_tasks) // _TASKS_A_TURN if seconds > _HURRIED else 0
    if time.monotonic() >= began + seconds * (1 + turns):
        raise OutOfTime
    return time.monotonic() >= began + seconds


def should_give_way() -> bool:
    """Return True during a routine step that the program's many tasks make a long one.

    Such a step must not hold up a Ctrl-C or the program's exit, so a handler raises OutOfTime.
    """
    is_routine = bool(_limits) and _limits[-1][2]
    return is_routine and sum(count() for count in _count_tasks) >= _MANY_TASKS


def scale_by(count_tasks: Callable[[], int]) -> None:
    """The work grows with the program's tasks, whose number is known only once a step has begun."""
    _count_tasks[:] = [count_tasks]


@contextlib.contextmanager
def within(seconds: float, is_routine: bool = False) -> Iterator[None]:
    """Raise OutOfTime in the block once the time is up. For the main thread; it does not nest."""
    if not callable(signal.getsignal(signal.SIGALRM)):
        signal.signal(signal.SIGALRM, lambda *_: take_alarm())
    _limits.append((time.monotonic(), seconds, is_routine))
    signal.setitimer(signal.ITIMER_REAL, seconds + 0.01, 1)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        _limits.pop()
