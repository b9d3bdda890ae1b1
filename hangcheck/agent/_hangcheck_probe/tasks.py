"""Follow asyncio's locks, and the hand-overs that keep its tasks apart.

This does for tasks what `locks.py` and `handovers.py` do for threads. Many tasks share a thread, so
what the probe knows of a task is kept in attributes of the task.
"""

from __future__ import annotations

import sys
from functools import partial
from weakref import ref

from . import handovers, hooks, log, order
from .holds import ACTOR_ATTRIBUTE, BIRTH_ATTRIBUTE, HeldLocks, LockTag

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_TAG_ATTRIBUTE = "_hangcheck_tag"
"""The attribute in which an asyncio lock keeps its `LockTag`."""
_IS_PARENT_ATTRIBUTE = "_hangcheck_parent"
"""A task has this attribute once it has created another."""
_TIMEOUTS_ATTRIBUTE = "_hangcheck_timed"
"""The attribute that counts the `asyncio.timeout` blocks that a task is inside."""
_MOST_UNFINISHED = 1000
_modules = sys.modules


class _FinishedTasks:
    """The probe cannot follow a task's end to whoever awaits it.

    So a finished task counts as lying before every task that has created others, and before every
    task that is created later.
    """

    stamp = (0, 0)
    unfinished: list[tuple[Any, order.ActorClock]] = []  # noqa: RUF012
    """A weak reference to each running task that has asked for a lock, with its clock."""


def current_task() -> Any:
    """Return the running asyncio task or None, without importing asyncio."""
    events = _modules.get("asyncio.events")
    loop = events and events._get_running_loop()
    return loop and _modules["asyncio.tasks"].current_task(loop)


def _stamp_of_finished_tasks() -> order.Stamp:
    still_running = []
    for reference, clock in _FinishedTasks.unfinished:
        if reference() is None or reference().done():
            _FinishedTasks.stamp = order.merge(_FinishedTasks.stamp, (clock.epoch, clock.mask))
        else:
            still_running.append((reference, clock))
    _FinishedTasks.unfinished = still_running[-_MOST_UNFINISHED:]
    return _FinishedTasks.stamp


def _held_by(task: Any) -> HeldLocks:
    if not hasattr(task, ACTOR_ATTRIBUTE):
        name = task.get_name() if hasattr(task, "get_name") else "a task"  # 3.7 has no names.
        birth = getattr(task, BIRTH_ATTRIBUTE, None) or order.stamp_after_everything()
        setattr(task, ACTOR_ATTRIBUTE, HeldLocks(order.ActorClock(name, birth), {}))
    held: HeldLocks = getattr(task, ACTOR_ATTRIBUTE)
    return held


def _after_create_task(_: Any, __: Any, task: Any) -> None:
    parent = current_task()
    birth = _stamp_of_finished_tasks()
    if parent:
        setattr(parent, _IS_PARENT_ATTRIBUTE, True)
        birth = order.merge(birth, _held_by(parent).clock.end_stretch())
    setattr(task, BIRTH_ATTRIBUTE, birth)


def _has_time_limit(task: Any) -> bool:
    return bool(getattr(task, _TIMEOUTS_ATTRIBUTE, 0))


def _before_acquire(args: Any, _: Any) -> tuple[Any, HeldLocks]:
    """Log the step, and return the task with what it will hold if it gets the lock."""
    task = current_task()
    attributes = vars(args[0])
    tag = attributes.get(_TAG_ATTRIBUTE) or attributes.setdefault(_TAG_ATTRIBUTE, LockTag("task"))
    held = _held_by(task)
    if hasattr(task, _IS_PARENT_ATTRIBUTE):
        held.clock.receive(_stamp_of_finished_tasks())
    is_first_lock = not held.fact_counts
    if is_first_lock:
        _FinishedTasks.unfinished.append((ref(task), held.clock))
    return task, held[tag.tried if _has_time_limit(task) else tag]


def _after_acquire(state: tuple[Any, HeldLocks], _: Any, has_lock: Any) -> None:
    if has_lock:
        task, held = state
        setattr(task, ACTOR_ATTRIBUTE, held)


def _after_release(_: Any, args: Any, __: Any) -> None:
    task = current_task()
    tag = vars(args[0])[_TAG_ATTRIBUTE]
    if task:
        held = _held_by(task)
        setattr(task, ACTOR_ATTRIBUTE, held.outer if held.tag is tag else held.without(tag))
    else:  # A callback of the loop has released it, so the lock is being used as a signal.
        tag.is_signal = True
        log.record("signal", tag.key)


def _count_timeout(change: int, _: Any, args: Any, __: Any) -> None:
    if args[0].when() is not None:
        task = current_task()
        setattr(task, _TIMEOUTS_ATTRIBUTE, getattr(task, _TIMEOUTS_ATTRIBUTE, 0) + change)


def _send(args: Any, _: Any) -> None:
    _held_by(current_task()).clock.send_through(args[0])


def _receive(what: str, _: Any, args: Any, __: Any) -> None:
    """`what` says what the task has waited for. It is empty for a method that does not wait."""
    task = current_task()
    held = _held_by(task)
    new_bits = held.clock.receive(vars(args[0]).get(order.STAMP_ATTRIBUTE))
    if what and not _has_time_limit(task):
        handovers.log_wait(held, what, new_bits)


def install() -> None:
    hooks.around("asyncio.base_events:BaseEventLoop.create_task", after=_after_create_task)
    hooks.around("asyncio.locks:Lock.acquire", _before_acquire, _after_acquire)
    hooks.around("asyncio.locks:Lock.release", after=_after_release)
    hooks.around("asyncio.timeouts:Timeout.__aenter__", after=partial(_count_timeout, 1))
    hooks.around("asyncio.timeouts:Timeout.__aexit__", after=partial(_count_timeout, -1))
    for path in ("locks:Event.set", "queues:Queue.put_nowait", "queues:Queue.task_done"):
        hooks.around("asyncio." + path, before=_send)
    for path, what in (
        ("locks:Event.wait", "an event"),
        ("locks:Event.is_set", ""),
        ("queues:Queue.get_nowait", ""),
        ("queues:Queue.join", "a queue to be worked off"),
    ):
        hooks.around("asyncio." + path, after=partial(_receive, what))
