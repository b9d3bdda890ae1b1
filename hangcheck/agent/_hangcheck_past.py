"""Keep a short history: the threads that began and ended, and the exceptions that were handled.

Threads go into two rings, which the watchdog reads from memory. Exceptions go to a file, so that
they outlive the process. An exception is recorded when a future is given it, and when it is printed
or formatted. That is what logging, asyncio, a queue's feeder and a pool's worker all do with one.

Healthy programs handle exceptions too. So unlike the record of a death, this one must run none of
the program's code, and keep none of its objects alive.
"""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType
    from typing import Any

agent: "Any" = None  # the module `_hangcheck_agent`, which sitecustomize.py puts here

_MOST_THREADS = 32
_PER_FILE = 24  # exceptions; the file before the current one is kept too
_BURST, _SECONDS_EACH = 24, 2.0  # After a burst of exceptions, one more is recorded this often.
_REPEAT_SECONDS = 5.0
_USUAL_SECONDS = 0.01
_MOST_PLACES = 500
_IS_FUNCTION = 1  # the flag CO_OPTIMIZED
_USES_OWN_LOCALS = frozenset(["locals", "vars", "exec", "eval"])
_IMPORTED = "import {!r} # {!r}"
_FORMATTERS = {
    "traceback": ("print_exception", "format_exception"),
    "multiprocessing.queues": ("info",),  # While its process exits, a feeder only logs its error.
}
_FUTURES = "concurrent.futures._base"
_FUNCTION = type(lambda: None)

_importlib: "Any" = sys.modules["_frozen_importlib"]
_log_import, _is_verbose = _importlib._verbose_message, sys.flags.verbose
_getprofile, _getrefcount = sys.getprofile, sys.getrefcount


class _State:
    local: "Any" = None
    count = 0
    is_forked = False
    allowance, counted_at = float(_BURST), 0.0


_PLACES: "dict[tuple[Any, ...], float]" = {}  # when an exception from each was last recorded
_AWAITED: "set[str]" = set()  # the modules to observe, once the program has imported them
_CALLBACKS: "dict[str, Any]" = {}  # for those among them that are not the standard library's


class _Token:
    """A token lies in a thread's local storage, and notes the time when the thread lets go of it.

    Each has its own finaliser, made only of builtins. Python code would set off the thread's
    tracer at a moment when `threading` has already forgotten the thread.
    """

    __slots__ = ("__del__",)


def _code_of(thread: "Any") -> "Any":
    """The code that a thread is to run, or None if that is not written in Python."""
    target = thread._target
    if type(target) is _FUNCTION:  # This is the usual case, and every thread pays for the rest.
        return target.__code__
    if type(thread).__module__ == "threading" and type(thread).__name__ == "Timer":
        target = thread.function
    if target is None:
        target = type(thread).run
    while (type(target).__module__, type(target).__name__) == ("functools", "partial"):
        target = target.func
    if type(target).__name__ == "method":
        target = target.__func__
    return target.__code__ if type(target) is _FUNCTION else None


def _thread_began(_: "Any") -> None:
    caller = agent._getframe(2)
    if caller.f_back.f_code.co_name != "_bootstrap_inner":
        return
    thread = caller.f_locals["self"]
    if thread._ident != agent._thread.get_ident():
        return  # gevent or eventlet has made it a greenlet, which has no storage of its own.
    code, clock = _code_of(thread), agent.time.time
    place = (code.co_filename, code.co_firstlineno, code.co_name) if code else ("", 0, "")
    start = (str(thread._name), *place, clock())
    agent.BEGUN.append(start)
    del agent.BEGUN[:-_MOST_THREADS], agent.ENDED[:-_MOST_THREADS]
    token: "Any" = _Token()
    token.__del__ = map(agent.ENDED.append, zip([start], iter(clock, None))).__next__
    _State.local.token = token


def thread_died() -> None:
    """The current thread's end is recorded as a death, and so is left out of the ring."""
    token = getattr(_State.local, "token", None)
    if token is not None:
        token.__del__ = int


class _FrameCopy:
    """A frame's variables, read so that the frame keeps no second reference to their values.

    Up to 3.12, `f_locals` fills a dict that stays with the frame, where an object would outlive
    its `del`. So that dict is emptied again. Where that is not safe, nothing is read.
    """

    def __init__(self, frame: "FrameType", own_stack: "set[int]") -> None:
        self.f_code, self.f_globals = frame.f_code, frame.f_globals
        self.f_locals: "dict[str, Any]" = {}
        self.is_read = True
        if not self.f_code.co_flags & _IS_FUNCTION:
            return  # A module's variables are its globals.
        if sys.version_info >= (3, 13):
            self.f_locals = dict(frame.f_locals)
        elif _can_empty_locals(frame, own_stack):
            variables = frame.f_locals
            self.f_locals = dict(variables)
            if _getrefcount(variables) <= 3:  # the frame's, this function's and the argument's
                variables.clear()
        else:
            self.is_read = False


def _can_empty_locals(frame: "FrameType", own_stack: "set[int]") -> bool:
    """After a tracer's call, the interpreter copies that dict back into the running frame."""
    if not _USES_OWN_LOCALS.isdisjoint(frame.f_code.co_names):
        return False
    if id(frame) in own_stack:
        return frame.f_trace is None and _getprofile() is None
    return bool(agent.gc.is_tracked(frame))  # The collector takes a frame on once it has finished.


def _own_stack() -> "set[int]":
    frame, found = agent._getframe(1).f_back, set()
    while frame is not None:
        found.add(id(frame))
        frame = frame.f_back
    return found


def _is_uncaught(error: BaseException, outermost: "FrameType") -> bool:
    """The interpreter stores an exception in `sys` before it calls a hook. So do pytest and pdb."""
    stored = vars(sys).get("last_exc", vars(sys).get("last_value"))
    return stored is error and outermost.f_back is None


def _is_due(error: BaseException) -> bool:
    """Whether to record an exception. A program that raises many pays only for this test."""
    first = last = BaseException.__traceback__.__get__(error)  # type: ignore[union-attr]
    if first is None:
        return False
    while last.tb_next is not None:
        last = last.tb_next
    catcher, raiser = first.tb_frame.f_code, last.tb_frame.f_code
    place = (id(type(error)), catcher.co_name, first.tb_lasti, raiser.co_filename, last.tb_lineno)
    now, before = agent.time.monotonic(), _PLACES.get(place)
    if before is not None and now - before < _REPEAT_SECONDS:
        return False
    earned = (now - _State.counted_at) / _SECONDS_EACH
    _State.allowance, _State.counted_at = min(_BURST, _State.allowance + earned), now
    # Repeats leave half of the allowance to new places, and a process's last exception needs none.
    ends_worker = catcher.co_name == "_bootstrap" and catcher.co_filename.startswith(agent._LIBRARY)
    is_last = ends_worker or _is_uncaught(error, first.tb_frame)
    if _State.allowance < (1 if before is None else _BURST / 2) and not is_last:
        return False
    _State.allowance -= 1
    if len(_PLACES) >= _MOST_PLACES:
        _PLACES.clear()
    _PLACES[place] = now
    return True


def _record(error: BaseException) -> None:
    cause, stack, frames = agent._raised(error)
    earlier, earlier_frames = agent._earlier(error)
    own_stack, ends = _own_stack(), frames[:20] + frames[20:][-20:]
    copies = [_FrameCopy(frame, own_stack) for frame in ends + earlier_frames]
    own = [each for each in copies if not each.f_code.co_filename.startswith(agent._LIBRARY)]
    if all(each.is_read for each in own):
        values = agent._quoted_values(copies, " ".join([cause, *(text for text, _ in earlier)]))
    else:  # The text may repeat a secret that could not be looked for.
        cause, earlier, values = type(error).__name__, [], []
    functions = [c for c in own if c in copies[: len(ends)] and c.f_code.co_flags & _IS_FUNCTION]
    shared, names = agent._shared(functions)
    if not own and copies:  # The library's own work has failed, as in the feeder of a queue.
        shared = [id(value) for value in copies[0].f_locals.values()]
    ident = agent._thread.get_ident()
    threading = sys.modules.get("threading")
    thread = getattr(threading, "_active", {}).get(ident)
    is_main = thread is getattr(threading, "_main_thread", None)
    event = {
        "name": str(getattr(thread, "_name", "MainThread" if is_main else "")),
        "main": is_main,
        "uncaught": _is_uncaught(error, frames[0]),
        "parent": agent.os.getppid(),
        "forked": _State.is_forked,
        "cause": cause,
        "stack": stack,
        "earlier": earlier,
        "values": values,
        "touched": agent._reachable(functions) + shared,
        "names": names,
    }
    if _State.count and _State.count % _PER_FILE == 0:
        try:
            agent.os.rename(agent._path("raised"), agent._path("raised-before"))
        except OSError:
            pass
    _State.count += 1
    agent._record("exception", event, suffix="raised")


def _before_formatting(_: "Any", args: "tuple[Any, ...]") -> None:
    """A formatter takes the exception first, or second after its type or a message."""
    for error in args[:2]:
        if issubclass(type(error), BaseException) and _is_due(error):
            began = agent.time.monotonic()
            _record(error)
            # One that was slow to record, among many objects, counts as several.
            seconds = agent.time.monotonic() - began
            _State.allowance -= min(_BURST / 2, seconds // _USUAL_SECONDS)


class _FutureFinished:
    """This stands for the method that a future calls once it is done.

    It acts when the method is looked up, and so is on no stack while the future's callbacks run.
    """

    def __init__(self, real: "Any") -> None:
        self.__wrapped__ = real

    def __get__(self, future: "Any", kind: "Any" = None) -> "Any":
        try:
            if future is not None and future._exception is not None and agent.journal():
                _before_formatting(None, (future._exception,))
        except Exception:
            pass
        return self.__wrapped__.__get__(future, kind)


def _observe_module(name: str) -> None:
    module: "Any" = sys.modules[name]
    if not module.__file__.startswith(agent._LIBRARY):
        return  # The program has a module of its own by that name.
    _AWAITED.discard(name)
    for function in _FORMATTERS.get(name, ()):
        agent._observe(module, function, before=_before_formatting)
    if name == _FUTURES:
        finished = _FutureFinished(vars(module.Future)["_invoke_callbacks"])
        module.Future._invoke_callbacks = finished
        agent._REPLACED.append((module.Future, "_invoke_callbacks", finished))


def _on_import_message(message: str, *args: "Any", verbosity: int = 1) -> None:
    """importlib logs each module that it has run, for `python -v`.

    Listening there needs no finder, costs what the logging did, and adds no frame to an import.
    """
    if message == _IMPORTED:
        try:
            if args[0] in _AWAITED:
                _CALLBACKS.pop(args[0], lambda: _observe_module(args[0]))()
        except Exception:
            pass
    if _is_verbose:
        _log_import(message, *args, verbosity=verbosity)


def after_import(name: str, callback: "Any") -> None:
    _AWAITED.add(name)
    _CALLBACKS[name] = callback
    if name in sys.modules:  # A .pth file was earlier.
        _CALLBACKS.pop(name)()


def forget(is_forked: bool) -> None:
    """A forked child begins with no past, though its parent's threads have just seemed to end."""
    del agent.BEGUN[:], agent.ENDED[:]
    _PLACES.clear()
    _State.count, _State.allowance, _State.is_forked = 0, _BURST, is_forked


def uninstall() -> None:
    """The agent itself puts back the functions that were observed."""
    _AWAITED.clear()
    if _importlib._verbose_message is _on_import_message:
        _importlib._verbose_message = _log_import
    _State.local = None
    forget(is_forked=False)


def install() -> None:
    _State.local = agent._thread._local()
    # `threading` calls these in each new thread. The first is private, and is gone from 3.13 on.
    threads = sys.modules["_thread"]
    name = "_set_sentinel" if hasattr(threads, "_set_sentinel") else "get_native_id"
    agent._observe(threads, name, _thread_began)
    # Programs compare the two hooks, to see whether anyone has set one.
    is_default = sys.excepthook is sys.__excepthook__
    agent._observe(sys, "__excepthook__", before=_before_formatting)
    if is_default:
        sys.excepthook = sys.__excepthook__
        agent._REPLACED.append((sys, "excepthook", sys.excepthook))
    _AWAITED.update([*_FORMATTERS, _FUTURES])
    _importlib._verbose_message = _on_import_message
    for name in _AWAITED.intersection(sys.modules):
        _on_import_message(_IMPORTED, name, None, verbosity=sys.maxsize)
