"""Locks that report when they are taken: threading's, and so logging's, and multiprocessing's.

The locks inside queues, events, futures and pools are left as they are. `handovers.py` follows the
use of those objects instead.

The watchdog must see through a wrapper to the real lock. So `libraries/threading.py` and
`observe/cpython/walk.py` know the names `Lock`, `RLock` and `_lock` of this module.
"""

from __future__ import annotations

import threading
from types import MethodType

from . import hooks, log
from .holds import LockTag, thread

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_MACHINERY = ("threading", "queue", "concurrent", "multiprocessing", "asyncio", "_threading_local")
"""The packages whose own locks are not wrapped."""


def _should_wrap(maker: Any) -> bool:
    """Decide by the frame that makes a lock whether the probe follows it.

    `Condition()` and a multiprocessing context make a lock for their caller, so that one decides.
    """
    while maker is not None:
        module = str(maker.f_globals.get("__name__"))
        is_condition = module == "threading" and "_is_owned" in maker.f_code.co_names
        is_probe = maker.f_code.co_filename == log.PROBE_FILENAME
        if not (is_condition or is_probe or module == "multiprocessing.context"):
            return module.partition(".")[0] not in _MACHINERY
        maker = maker.f_back
    return False


def _reporting_methods(real: Any, tag: LockTag, no_timeout: Any) -> dict[str, Any]:
    """Make a lock's four methods. `no_timeout` is the default of its `acquire` for `timeout`.

    The methods are bound to the real lock, since the watchdog tells what a `with` block holds by
    the object of its `__exit__`. They are closures, and repeat each other, to keep each call cheap.
    """
    real_acquire = real.acquire
    real_release = real.release
    this_thread = thread

    def __enter__(_: Any) -> Any:
        held = this_thread.held[tag]  # This logs the step first, since the next line may hang.
        real_acquire()
        this_thread.held = held
        return True

    def __exit__(_: Any, kind: Any = None, error: Any = None, traceback: Any = None) -> None:
        real_release()
        held = this_thread.held
        this_thread.held = held.outer if held.tag is tag else held.without(tag)

    def acquire(_: Any, *args: Any, **kwargs: Any) -> Any:
        # threading names the first argument `blocking`, and multiprocessing `block`.
        blocks = args[0] if args else kwargs.get("blocking", kwargs.get("block", True))
        timeout = args[1] if len(args) > 1 else kwargs.get("timeout", no_timeout)
        held = this_thread.held[tag if blocks and timeout == no_timeout else tag.tried]
        result = real_acquire(*args, **kwargs)
        if result:
            this_thread.held = held
        return result

    methods = {
        "__enter__": __enter__,
        "__exit__": __exit__,
        "acquire": acquire,
        "release": __exit__,
    }
    return {name: MethodType(function, real) for name, function in methods.items()}


class Lock:
    """A wrapper that passes for the real lock, except to `type()`."""

    # `with` looks its methods up on the class. As slots they can still differ for each lock.
    __slots__ = ("__dict__", "__enter__", "__exit__", "__weakref__", "acquire", "release")

    def __init__(self, real: Any) -> None:
        self._lock = real
        self._tag = LockTag("thread")
        for name, method in _reporting_methods(real, self._tag, no_timeout=-1).items():
            setattr(self, name, method)

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return type(self._lock)

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_lock"), name)

    def __repr__(self) -> str:
        return repr(self._lock)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self._lock.__reduce_ex__(protocol)

    def _at_fork_reinit(self) -> None:
        """A forked child resets some locks, such as logging's. Such a lock is as good as new."""
        self._lock._at_fork_reinit()
        self._tag.renew_key()
        if any(node.tag is self._tag for node in thread.held.path()):
            thread.held = thread.held.without(self._tag, every_level=True)


class RLock(Lock):
    """A condition calls these two methods to release every level of the lock while it waits."""

    __slots__ = ()

    def _release_save(self) -> Any:
        depth = sum(node.tag is self._tag for node in thread.held.path())
        state = self._lock._release_save()
        thread.held = thread.held.without(self._tag, every_level=True)
        return state, depth

    def _acquire_restore(self, saved: Any) -> None:
        state, depth = saved
        held = thread.held
        for _ in range(depth):
            held = held[self._tag]
        self._lock._acquire_restore(state)
        thread.held = held


def _lock_factory(real: Any, wrapper: type[Lock]) -> Any:
    """Make the stand-in for `threading.Lock` or `threading.RLock`.

    The stand-in is a class, because a function would become a method if the program put it in a
    class, and because from Python 3.13 on `threading.Lock` can be given to `isinstance`.
    """

    class Factory(type):
        def __call__(cls, *args: Any, **kwargs: Any) -> Any:
            lock = real(*args, **kwargs)
            return wrapper(lock) if hooks.safely(_should_wrap, log.caller()) else lock

        def __instancecheck__(cls, other: Any) -> bool:
            return isinstance(other, real)

    # pickle must find it by name, as when a spawned manager is given the types that it serves.
    names = {"__module__": "threading", "__qualname__": wrapper.__name__, "__doc__": real.__doc__}
    return Factory(real.__name__, (), names)


def _follow_process_lock(_: Any, args: Any, __: Any) -> None:
    """Replace the methods that a multiprocessing lock has just made with reporting ones."""
    lock = args[0]
    maker = log.caller()
    while maker is not None and maker.f_code.co_name == "__init__":
        if maker.f_globals.get("__name__") != "multiprocessing.synchronize":
            break
        maker = maker.f_back
    is_unpickled = maker is not None and maker.f_code.co_name == "__setstate__"
    if type(lock).__name__ in ("Lock", "RLock") and (is_unpickled or _should_wrap(maker)):
        tag = LockTag("process", lock._semlock.name or "")
        methods = _reporting_methods(lock._semlock, tag, no_timeout=None)
        lock.acquire = methods["acquire"]
        lock.release = methods["release"]


def _route_with_through_acquire(module: Any) -> None:
    """multiprocessing's own `__enter__` goes straight to the semaphore, past the probe."""

    def __enter__(self: Any) -> Any:
        return self.acquire()

    def __exit__(self: Any, *_: Any) -> None:
        self.release()

    for kind in (module.Lock, module.RLock):
        kind.__enter__ = __enter__
        kind.__exit__ = __exit__


def install() -> None:
    for name, wrapper in (("Lock", Lock), ("RLock", RLock)):
        setattr(threading, name, _lock_factory(getattr(threading, name), wrapper))
    hooks.around("multiprocessing.synchronize:SemLock._make_methods", after=_follow_process_lock)
    hooks.on_import("multiprocessing.synchronize", _route_with_through_acquire)
