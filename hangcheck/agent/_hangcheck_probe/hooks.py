"""Be told when a module is imported, and when one of its functions is called."""

from __future__ import annotations

import sys
from functools import update_wrapper

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

    Hook = Callable[..., Any] | None

_waiting: dict[str, list[Callable[[Any], None]]] = {}


def safely(function: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return function(*arguments)
    except Exception:
        return None


class _Finder:
    """This finder finds nothing itself, and follows the loader that the others find."""

    @classmethod
    def find_spec(cls, name: str, path: Any = None, target: Any = None) -> Any:
        if name not in _waiting:
            return None
        others = (f for f in sys.meta_path if f is not cls and hasattr(f, "find_spec"))
        spec = next(filter(None, (f.find_spec(name, path, target) for f in others)), None)
        loader: Any = spec and spec.loader
        if getattr(loader, "name", None) == name:  # It serves this one module.

            def exec_module(module: Any) -> None:
                del loader.exec_module
                loader.exec_module(module)
                for callback in _waiting[name]:
                    safely(callback, module)

            loader.exec_module = exec_module
        return spec


def on_import(name: str, callback: Callable[[Any], None]) -> None:
    if name in sys.modules:
        safely(callback, sys.modules[name])
        return
    if not _waiting:
        sys.meta_path.insert(0, _Finder)
    _waiting.setdefault(name, []).append(callback)


def _followed(real: Any, before: Hook, after: Hook) -> Any:
    def call(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        state, result = before and safely(before, args, kwargs), None
        try:
            result = real(*args, **kwargs)
            return result
        finally:
            if after:
                safely(after, state, args, result)
            del args, kwargs, result  # A traceback keeps this frame.

    async def awaited(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        state, result = before and safely(before, args, kwargs), None
        try:
            result = await real(*args, **kwargs)
            return result
        finally:
            if after:
                safely(after, state, args, result)
            del args, kwargs, result

    is_coroutine = getattr(getattr(real, "__code__", None), "co_flags", 0) & 0x80
    return update_wrapper(awaited if is_coroutine else call, real)


def _replace(path: str, change: Callable[[Any], Any]) -> None:
    name, _, dotted = path.partition(":")

    def replace(owner: Any) -> None:
        *outer, last = dotted.split(".")
        for part in outer:
            owner = getattr(owner, part)
        setattr(owner, last, change(getattr(owner, last)))

    on_import(name, replace)


def around(path: str, before: Hook = None, after: Hook = None) -> None:
    """`path` is "module:Class.function". `before` gets the call's arguments, as a tuple and a dict.
    `after` gets what `before` returned, the arguments and the result, which is None after an error.
    """
    _replace(path, lambda real: _followed(real, before, after))


def around_callbacks(path: str, before: Hook = None, after: Hook = None) -> None:
    """The same, for each callback that this function is given as its second argument."""

    def change(real: Any) -> Any:
        def call(*args: Any, **kwargs: Any) -> Any:
            given = [_followed(each, before, after) for each in args[1:2]]
            return real(*args[:1], *given, *args[2:], **kwargs)

        return update_wrapper(call, real)

    _replace(path, change)
