"""Run the probe's code when a module is imported, and around each call of one of its functions.

The probe imports no library only in order to wrap it. A function is named by a path such as
"queue:Queue.get", and is wrapped if and when the program imports that module.
"""

from __future__ import annotations

import sys
from functools import update_wrapper

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

    Hook = Callable[..., Any] | None

CO_COROUTINE = 0x80
_import_callbacks: dict[str, list[Callable[[Any], None]]] = {}


def safely(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a function, and return None if it raises, so that the program sees no error of ours."""
    try:
        return function(*arguments)
    except Exception:
        return None


class _ImportWatcher:
    """A finder that finds nothing itself, but hooks the loader that the other finders find."""

    @classmethod
    def find_spec(cls, name: str, path: Any = None, target: Any = None) -> Any:
        if name not in _import_callbacks:
            return None
        finders = (each for each in sys.meta_path if each is not cls and hasattr(each, "find_spec"))
        spec = next(filter(None, (each.find_spec(name, path, target) for each in finders)), None)
        loader: Any = spec and spec.loader
        if getattr(loader, "name", None) == name:  # Other loaders serve many modules.

            def exec_module(module: Any) -> None:
                del loader.exec_module  # This uncovers the loader's real method.
                loader.exec_module(module)
                for callback in _import_callbacks[name]:
                    safely(callback, module)

            loader.exec_module = exec_module
        return spec


def on_import(name: str, callback: Callable[[Any], None]) -> None:
    """Call `callback(module)` once the module has been imported, which may be right now."""
    if name in sys.modules:
        safely(callback, sys.modules[name])
        return
    if not _import_callbacks:
        sys.meta_path.insert(0, _ImportWatcher)
    _import_callbacks.setdefault(name, []).append(callback)


def _with_hooks(real: Any, before: Hook, after: Hook) -> Any:
    def call(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True  # pytest leaves this frame out of a failure's traceback.
        state = safely(before, args, kwargs) if before else None
        result = None
        try:
            result = real(*args, **kwargs)
            return result
        finally:
            if after:
                safely(after, state, args, result)
            del args, kwargs, result  # A traceback keeps this frame, and would keep these alive.

    async def call_and_await(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        state = safely(before, args, kwargs) if before else None
        result = None
        try:
            result = await real(*args, **kwargs)
            return result
        finally:
            if after:
                safely(after, state, args, result)
            del args, kwargs, result

    is_coroutine = getattr(getattr(real, "__code__", None), "co_flags", 0) & CO_COROUTINE
    return update_wrapper(call_and_await if is_coroutine else call, real)


def _replace_on_import(path: str, make_wrapper: Callable[[Any], Any]) -> None:
    module_name, _, dotted = path.partition(":")

    def replace(owner: Any) -> None:
        *outer_names, name = dotted.split(".")
        for outer_name in outer_names:
            owner = getattr(owner, outer_name)
        setattr(owner, name, make_wrapper(getattr(owner, name)))

    on_import(module_name, replace)


def around(path: str, before: Hook = None, after: Hook = None) -> None:
    """Run hooks around each call of the function "module:Class.function".

    The hooks are called as `state = before(args, kwargs)` and `after(state, args, result)`. If the
    function raises, `after` still runs, with None for the result.
    """
    _replace_on_import(path, lambda real: _with_hooks(real, before, after))


def around_callbacks(path: str, before: Hook = None, after: Hook = None) -> None:
    """Run hooks, as `around` does, around each callback that is this function's second argument."""

    def make_wrapper(real: Any) -> Any:
        def call(*args: Any, **kwargs: Any) -> Any:
            callback_if_any = [_with_hooks(each, before, after) for each in args[1:2]]
            return real(*args[:1], *callback_if_any, *args[2:], **kwargs)

        return update_wrapper(call, real)

    _replace_on_import(path, make_wrapper)
