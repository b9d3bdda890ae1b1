"""Locks that tell when they are taken: threading's, and so logging's, and multiprocessing's.

Those inside queues, events, futures and pools are left as they are. Their use is `handovers.py`.
"""

from __future__ import annotations

import threading
from types import MethodType

from . import hooks, log
from .holds import Tag, thread

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_MACHINERY = ("threading", "queue", "concurrent", "multiprocessing", "asyncio", "_threading_local")


def _is_wanted(maker: Any) -> bool:
    """A condition's lock is for whoever made the condition, as a context's is."""
    while maker is not None:
        module = str(maker.f_globals.get("__name__"))
        is_condition = module == "threading" and "_is_owned" in maker.f_code.co_names
        is_passing = maker.f_code.co_filename == log.FILE or module == "multiprocessing.context"
        if not is_condition and not is_passing:
            return module.partition(".")[0] not in _MACHINERY
        maker = maker.f_back
    return False


def _methods(real: Any, tag: Tag, no_limit: Any) -> dict[str, Any]:
    """The methods are bound to the real lock, so that a `with` block is seen to hold that."""
    take, give, here = real.acquire, real.release, thread

    def __enter__(_: Any) -> Any:
        held = here.held[tag]
        take()
        here.held = held
        return True

    def __exit__(_: Any, kind: Any = None, error: Any = None, traceback: Any = None) -> None:
        give()
        held = here.held
        here.held = held.outer if held.tag is tag else held.without(tag)

    def acquire(_: Any, *args: Any, **kwargs: Any) -> Any:
        blocks = args[0] if args else kwargs.get("blocking", kwargs.get("block", True))
        limit = args[1] if len(args) > 1 else kwargs.get("timeout", no_limit)
        held = here.held[tag if blocks and limit == no_limit else tag.tried]
        result = take(*args, **kwargs)
        if result:
            here.held = held
        return result

    found = {"__enter__": __enter__, "__exit__": __exit__, "acquire": acquire, "release": __exit__}
    return {name: MethodType(function, real) for name, function in found.items()}


class Lock:
    __slots__ = ("__dict__", "__enter__", "__exit__", "__weakref__", "acquire", "release")

    def __init__(self, real: Any) -> None:
        self._lock, self._tag = real, Tag("thread")
        for name, method in _methods(real, self._tag, -1).items():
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
        self._lock._at_fork_reinit()
        self._tag.renew()
        if any(node.tag is self._tag for node in thread.held.chain()):
            thread.held = thread.held.without(self._tag, wholly=True)


class RLock(Lock):
    """A condition lets go of it wholly while it waits."""

    __slots__ = ()

    def _release_save(self) -> Any:
        depth = sum(node.tag is self._tag for node in thread.held.chain())
        state = self._lock._release_save()
        thread.held = thread.held.without(self._tag, wholly=True)
        return state, depth

    def _acquire_restore(self, saved: Any) -> None:
        held = thread.held
        for _ in range(saved[1]):
            held = held[self._tag]
        self._lock._acquire_restore(saved[0])
        thread.held = held


def _factory(real: Any, wrapper: type[Lock]) -> Any:
    """Like the original it never binds, and from Python 3.13 on it answers `isinstance`."""

    class Factory(type):
        def __call__(cls, *args: Any, **kwargs: Any) -> Any:
            lock = real(*args, **kwargs)
            return wrapper(lock) if hooks.safely(_is_wanted, log.caller()) else lock

        def __instancecheck__(cls, other: Any) -> bool:
            return isinstance(other, real)

    # pickle must find it by name, as when a spawned manager is given the types that it serves.
    names = {"__module__": "threading", "__qualname__": wrapper.__name__, "__doc__": real.__doc__}
    return Factory(real.__name__, (), names)


def _follow_shared(_: Any, args: Any, __: Any) -> None:
    shared, maker = args[0], log.caller()
    while maker is not None and maker.f_code.co_name == "__init__":
        if maker.f_globals.get("__name__") != "multiprocessing.synchronize":
            break
        maker = maker.f_back
    is_copy = maker is not None and maker.f_code.co_name == "__setstate__"
    if type(shared).__name__ in ("Lock", "RLock") and (is_copy or _is_wanted(maker)):
        tag = Tag("process", shared._semlock.name or "")
        methods = _methods(shared._semlock, tag, None)
        shared.acquire, shared.release = methods["acquire"], methods["release"]


def _enter_by_acquire(module: Any) -> None:
    def __enter__(self: Any) -> Any:
        return self.acquire()

    def __exit__(self: Any, *_: Any) -> None:
        self.release()

    for kind in (module.Lock, module.RLock):
        kind.__enter__, kind.__exit__ = __enter__, __exit__


def install() -> None:
    for name, wrapper in (("Lock", Lock), ("RLock", RLock)):
        setattr(threading, name, _factory(getattr(threading, name), wrapper))
    hooks.around("multiprocessing.synchronize:SemLock._make_methods", after=_follow_shared)
    hooks.on_import("multiprocessing.synchronize", _enter_by_acquire)
