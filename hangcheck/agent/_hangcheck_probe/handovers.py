"""Follow the places where one thread lets another go on.

These are starts, joins, events, queues, conditions and futures. The object in between is the
*carrier*: the sender leaves its stamp on it, and the receiver picks that up. `order.py` explains
stamps. A wait that is made with a lock held is logged too, since the sender may need that lock.
"""

from __future__ import annotations

import threading
from functools import partial, wraps
from threading import Condition as _RealCondition

from . import hooks, locks, log, order
from .holds import ACTOR_ATTRIBUTE, BIRTH_ATTRIBUTE, HeldLocks, thread

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, Iterator

_FUTURES = "concurrent.futures._base"
_MAY_OVERLAP_ATTRIBUTE = "_hangcheck_apart"
"""A pool's future has this attribute, which is true if the pool has more than one worker."""

_SENDS = (
    "threading:Event.set",
    "threading:Barrier.wait",
    "queue:Queue.put",
    "queue:Queue.task_done",
    _FUTURES + ":Future.set_result",
    _FUTURES + ":Future.set_exception",
)
_RECEIVES = (
    "threading:Event.is_set",
    "threading:Barrier.wait",
    "queue:Queue.empty",
    "queue:Queue.qsize",
    _FUTURES + ":Future.done",
    "threading:Thread.is_alive",
)
"""These methods receive a stamp, but are not logged as waits."""
_WAITS = {
    "threading:Event.wait": ("an event", 1),
    "threading:Thread.join": ("a thread's end", 1),
    "queue:Queue.get": ("an item of a queue", 2),
    "queue:Queue.join": ("a queue to be worked off", 1),
    _FUTURES + ":Future.result": ("a future", 1),
    _FUTURES + ":Future.exception": ("a future", 1),
}
"""For each method that waits: what it waits for, and the index of its `timeout` argument."""
_MESSAGES_FROM_PROCESSES = (
    "multiprocessing.connection:Connection._recv_bytes",
    "multiprocessing.synchronize:Event.wait",
    "multiprocessing.synchronize:Condition.wait",
)


def _running_threads() -> Any:
    return threading._active  # type: ignore[attr-defined]


def _stamp_on(carrier: Any) -> order.Stamp | None:
    """Return the stamp sent through a carrier. A thread that has ended sends its last one."""
    attributes = carrier.__dict__
    stamp: order.Stamp | None = attributes.get(order.STAMP_ATTRIBUTE)
    if ACTOR_ATTRIBUTE in attributes and _running_threads().get(carrier.ident) is not carrier:
        clock = attributes[ACTOR_ATTRIBUTE]
        final = (clock.epoch, clock.mask)
        stamp = order.merge(stamp, final) if stamp else final
    return stamp


def _send(args: Any, _: Any) -> None:
    thread.held.clock.send_through(args[0])


def _receive(_: Any, args: Any, __: Any) -> None:
    thread.held.clock.receive(_stamp_on(args[0]))


def _waits_without_limit(timeout_index: int, args: Any, kwargs: Any) -> bool:
    has_block_argument = timeout_index > 1  # Only `Queue.get(block, timeout)` has one.
    if has_block_argument and not (args[1] if len(args) > 1 else kwargs.get("block", True)):
        return False
    timeout = args[timeout_index] if len(args) > timeout_index else kwargs.get("timeout")
    return timeout is None


def log_wait(held: HeldLocks, what: str, needed_bits: int, released_key: Any = None) -> None:
    """Log a wait that has just ended, if the actor held a lock during it.

    `needed_bits` are the stretches that had to pass for the wait to end. `released_key` is the lock
    that a condition lets go of while it waits.
    """
    if not needed_bits or not held.tag:
        return
    kept = [(key, taken_at) for key, taken_at in held.locks_for_log() if key != released_key]
    if kept and held.admit_fact(what):
        held.clock.record_fact("wait", kept, what, needed_bits, held.clock.epoch)


def _after_wait(what: str, had_no_limit: bool, args: Any, _: Any) -> None:
    new_bits = thread.held.clock.receive(_stamp_on(args[0]))
    if had_no_limit and new_bits:
        log_wait(thread.held, what, new_bits)


def _before_thread_start(args: Any, _: Any) -> None:
    args[0].__dict__[BIRTH_ATTRIBUTE] = thread.held.clock.end_stretch()


def _in_new_thread(args: Any, _: Any) -> None:
    if BIRTH_ATTRIBUTE in args[0].__dict__:
        thread.become_actor(args[0])


def _after_future_made(_: Any, args: Any, __: Any) -> None:
    """Give the future of a thread pool's job the stamp of the actor that submits it."""
    maker = log.caller()
    if maker and maker.f_globals.get("__name__") == "concurrent.futures.thread":
        args[0].__dict__[BIRTH_ATTRIBUTE] = thread.held.clock.end_stretch()
        args[0].__dict__[_MAY_OVERLAP_ATTRIBUTE] = maker.f_locals["self"]._max_workers > 1


def _before_job_runs(args: Any, _: Any) -> None:
    """Make each job an actor of its own. Two jobs could overlap, even if one worker got both."""
    birth = args[0].__dict__.get(BIRTH_ATTRIBUTE)
    held = thread.held
    if birth and args[0].__dict__[_MAY_OVERLAP_ATTRIBUTE] and not held.tag:
        worker = _running_threads()[threading.get_ident()]
        held.clock.send_through(worker)  # Whoever joins the worker comes after its earlier jobs.
        clock = worker.__dict__[ACTOR_ATTRIBUTE] = order.ActorClock(held.clock.name, birth)
        thread.held = HeldLocks(clock, held.fact_counts)
    else:
        held.clock.receive(birth)


def _after_wait_for_futures(_: Any, __: Any, result: Any) -> None:
    for future in result.done:
        thread.held.clock.receive(_stamp_on(future))


def _wrap_as_completed(module: Any) -> None:
    """`as_completed` is a generator, so it receives at each item and not when it is called."""
    real: Callable[..., Iterator[Any]] = module.as_completed

    def receive_from(future: Any) -> Any:
        hooks.safely(_receive, None, (future,), None)
        return future

    def as_completed(*args: Any, **kwargs: Any) -> Iterator[Any]:
        yield from map(receive_from, real(*args, **kwargs))

    module.as_completed = wraps(real)(as_completed)


def _after_condition_made(_: Any, args: Any, __: Any) -> None:
    """Follow a condition only if its lock is followed, which leaves out a queue's or an event's."""
    condition = args[0]
    if issubclass(type(condition._lock), locks.Lock) and type(condition) is _RealCondition:
        condition.__class__ = Condition


class Condition(_RealCondition):
    """A condition that carries stamps from `notify` to its waiters."""

    _lock: locks.Lock

    def __enter__(self) -> Any:
        # A waiter may find that what it needs has happened already, and never call `wait`.
        result = _RealCondition.__enter__(self)
        hooks.safely(_receive, None, (self,), None)
        return result

    def notify(self, n: int = 1) -> None:
        hooks.safely(_send, (self,), None)
        _RealCondition.notify(self, n)

    def wait(self, timeout: float | None = None) -> Any:
        result = _RealCondition.wait(self, timeout)
        new_bits = thread.held.clock.receive(_stamp_on(self))
        if timeout is None:
            hooks.safely(log_wait, thread.held, "a condition", new_bits, self._lock._tag.key)
        return result


def install() -> None:
    for path in _SENDS:
        hooks.around(path, before=_send)
    for path in _RECEIVES:
        hooks.around(path, after=_receive)
    for path, (what, timeout_index) in _WAITS.items():
        hooks.around(path, partial(_waits_without_limit, timeout_index), partial(_after_wait, what))
    for path in _MESSAGES_FROM_PROCESSES:
        hooks.around(path, after=order.note_message)
    hooks.around("threading:Thread.start", before=_before_thread_start)
    hooks.around("threading:Thread._set_ident", before=_in_new_thread)
    hooks.around("threading:Condition.__init__", after=_after_condition_made)
    hooks.around(_FUTURES + ":Future.__init__", after=_after_future_made)
    hooks.around(_FUTURES + ":Future.set_running_or_notify_cancel", before=_before_job_runs)
    hooks.around(_FUTURES + ":wait", after=_after_wait_for_futures)
    hooks.on_import(_FUTURES, _wrap_as_completed)
