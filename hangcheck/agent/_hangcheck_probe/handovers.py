"""Where one thread lets another go on: starts, joins, events, queues, conditions and futures."""

from __future__ import annotations

import threading
from functools import partial, wraps
from threading import Condition as _Plain

from . import hooks, locks, log, order
from .holds import BORN, SELF, Held, thread

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, Iterator

_FUTURES = "concurrent.futures._base:"
_APART = "_hangcheck_apart"
_SENDS = (
    "threading:Event.set", "threading:Barrier.wait", "queue:Queue.put", "queue:Queue.task_done",
    _FUTURES + "Future.set_result", _FUTURES + "Future.set_exception",
)  # fmt: skip
_LOOKS = (
    "threading:Event.is_set", "threading:Barrier.wait", "queue:Queue.empty", "queue:Queue.qsize",
    _FUTURES + "Future.done",
)  # fmt: skip
_WAITS = {  # What is awaited, and where among the arguments its time limit is.
    "threading:Event.wait": ("an event", 1),
    "threading:Thread.join": ("a thread's end", 1),
    "queue:Queue.get": ("an item of a queue", 2),
    "queue:Queue.join": ("a queue to be worked off", 1),
    _FUTURES + "Future.result": ("a future", 1),
    _FUTURES + "Future.exception": ("a future", 1),
}
_HEARS = (
    "multiprocessing.connection:Connection._recv_bytes",
    "multiprocessing.synchronize:Event.wait",
    "multiprocessing.synchronize:Condition.wait",
)


def _send(args: Any, _: Any) -> None:
    thread.held.actor.send_through(args[0])


def _stamp(carrier: Any) -> order.Stamp | None:
    known = carrier.__dict__
    stamp: order.Stamp | None = known.get(order.KEPT)
    if SELF in known and _running().get(carrier.ident) is not carrier:
        last = (known[SELF].epoch, known[SELF].mask)
        stamp = order.merged(stamp, last) if stamp else last
    return stamp


def _running() -> Any:
    return threading._active  # type: ignore[attr-defined]


def _look(_: Any, args: Any, __: Any) -> None:
    thread.held.actor.receive(_stamp(args[0]))


def is_endless(at: int, args: Any, kwargs: Any) -> bool:
    blocks = at == 1 or (args[1] if len(args) > 1 else kwargs.get("block", True))
    return bool(blocks) and (args[at] if len(args) > at else kwargs.get("timeout")) is None


def note_wait(held: Held, what: str, news: int, own: Any = None) -> None:
    """`news`: the stretches that had to pass for the wait to end. `own`: a lock that it let go."""
    kept = [lock for lock in held.locks() if lock[0] != own] if news and held.tag else []
    if kept and held.is_news(what):
        epoch = held.actor.epoch
        held.actor.record("wait", kept, what, news, epoch)


def _waited(what: str, endless: bool, args: Any, _: Any) -> None:
    news = thread.held.actor.receive(_stamp(args[0]))
    if endless and news:
        note_wait(thread.held, what, news)


def _starting(args: Any, _: Any) -> None:
    args[0].__dict__[BORN] = thread.held.actor.send()


def _started(args: Any, _: Any) -> None:
    if BORN in args[0].__dict__:
        thread.begin(args[0])


def _made_future(_: Any, args: Any, __: Any) -> None:
    maker = log.caller()
    if maker and maker.f_globals.get("__name__") == "concurrent.futures.thread":
        args[0].__dict__[BORN] = thread.held.actor.send()
        args[0].__dict__[_APART] = maker.f_locals["self"]._max_workers > 1


def _running_future(args: Any, _: Any) -> None:
    """Two jobs of a pool could overlap, even if one worker happened to get both."""
    born, held = args[0].__dict__.get(BORN), thread.held
    if born and args[0].__dict__[_APART] and not held.tag:
        worker = _running()[threading.get_ident()]
        held.actor.send_through(worker)
        job = worker.__dict__[SELF] = order.Actor(held.actor.name, born)
        thread.held = Held(job, held.counts)
    else:
        held.actor.receive(born)


def _some_done(_: Any, __: Any, result: Any) -> None:
    for future in result.done:
        thread.held.actor.receive(_stamp(future))


def _follow_as_completed(module: Any) -> None:
    real: Callable[..., Iterator[Any]] = module.as_completed

    def seen(future: Any) -> Any:
        hooks.safely(_look, None, (future,), None)
        return future

    def as_completed(*args: Any, **kwargs: Any) -> Iterator[Any]:
        yield from map(seen, real(*args, **kwargs))

    module.as_completed = wraps(real)(as_completed)


def _follow_condition(_: Any, args: Any, __: Any) -> None:
    """A condition's waiter may find the news already there, and never call `wait`."""
    if issubclass(type(args[0]._lock), locks.Lock) and type(args[0]) is _Plain:
        args[0].__class__ = Condition


class Condition(_Plain):
    _lock: locks.Lock

    def __enter__(self) -> Any:
        result = _Plain.__enter__(self)
        hooks.safely(_look, None, (self,), None)
        return result

    def notify(self, n: int = 1) -> None:
        hooks.safely(_send, (self,), None)
        _Plain.notify(self, n)

    def wait(self, timeout: float | None = None) -> Any:
        result = _Plain.wait(self, timeout)
        news = thread.held.actor.receive(_stamp(self))
        if timeout is None:
            hooks.safely(note_wait, thread.held, "a condition", news, self._lock._tag.key)
        return result


def install() -> None:
    for path in _SENDS:
        hooks.around(path, _send)
    for path in (*_LOOKS, "threading:Thread.is_alive"):
        hooks.around(path, after=_look)
    for path, (what, at) in _WAITS.items():
        hooks.around(path, partial(is_endless, at), partial(_waited, what))
    for path in _HEARS:
        hooks.around(path, after=order.hear)
    hooks.around("threading:Thread.start", _starting)
    hooks.around("threading:Thread._set_ident", _started)
    hooks.around("threading:Condition.__init__", after=_follow_condition)
    hooks.around(_FUTURES + "Future.__init__", after=_made_future)
    hooks.around(_FUTURES + "Future.set_running_or_notify_cancel", _running_future)
    hooks.around(_FUTURES + "wait", after=_some_done)
    hooks.on_import(_FUTURES[:-1], _follow_as_completed)
