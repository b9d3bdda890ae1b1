"""Keep a short history: the threads that began and ended, and the exceptions that were handled.

Threads go into the agent's lists `BEGUN` and `ENDED`, which the watchdog reads from memory.
Exceptions go to a file, so that they outlive the process. An exception is recorded when a future is
given it, and when it is printed or formatted. That is what logging, asyncio, a queue's feeder and a
pool's worker all do with one.

Healthy programs handle exceptions too. So unlike the record of a death, this one must run none of
the program's code, and keep none of its objects alive.
"""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType
    from typing import Any

agent: "Any" = None
"""The module `_hangcheck_agent`, which sitecustomize.py puts here."""

_MOST_THREADS = 32
_EXCEPTIONS_PER_FILE = 24
"""The file before the current one is kept too."""
_BURST = 24
"""This many exceptions can be recorded in quick succession."""
_SECONDS_PER_EXCEPTION = 2.0
"""After a burst, one more exception is recorded this often."""
_REPEAT_SECONDS = 5.0
"""An exception from one place is recorded at most this often."""
_USUAL_SECONDS = 0.01
"""An exception counts as one more for each such span that it took to record."""
_MOST_PLACES = 500

_CO_OPTIMIZED = 1
"""The flag that tells the code of a function from that of a module or a class body."""
_USES_LOCALS_DICT = frozenset(["locals", "vars", "exec", "eval"])
_IMPORTED_MESSAGE = "import {!r} # {!r}"
_FORMATTERS = {
    "traceback": ("print_exception", "format_exception"),
    "multiprocessing.queues": ("info",),  # While its process exits, a feeder only logs its error.
}
_FUTURES = "concurrent.futures._base"
_FunctionType = type(lambda: None)

_importlib: "Any" = sys.modules["_frozen_importlib"]
_real_verbose_message = _importlib._verbose_message
_is_verbose = sys.flags.verbose
_getprofile = sys.getprofile
_getrefcount = sys.getrefcount


class _HistoryState:
    thread_local: "Any" = None
    exceptions_recorded = 0
    is_forked = False
    allowance = float(_BURST)
    """How many more exceptions may be recorded just now. It grows back with time."""
    allowance_updated = 0.0


_LAST_RECORDED: "dict[tuple[Any, ...], float]" = {}
"""For each place, the time at which an exception from there was last recorded."""
_AWAITED_MODULES: "set[str]" = set()
"""The modules to act on once the program has imported them."""
_IMPORT_CALLBACKS: "dict[str, Any]" = {}
"""The callback for each awaited module that was named to `after_import`."""


# Threads


class _ThreadEndToken:
    """A token lies in a thread's local storage, and notes the time when the thread lets go of it.

    Each has its own finaliser, made only of builtins. Python code would set off the thread's
    tracer at a moment when `threading` has already forgotten the thread.
    """

    __slots__ = ("__del__",)


def _target_code(thread: "Any") -> "Any":
    """Return the code that a thread is to run, or None if that is not written in Python."""
    target = thread._target
    if type(target) is _FunctionType:  # Most threads take this quick way out.
        return target.__code__
    if type(thread).__module__ == "threading" and type(thread).__name__ == "Timer":
        target = thread.function
    if target is None:
        target = type(thread).run
    while (type(target).__module__, type(target).__name__) == ("functools", "partial"):
        target = target.func
    if type(target).__name__ == "method":
        target = target.__func__
    return target.__code__ if type(target) is _FunctionType else None


def _note_thread_began(_: "Any") -> None:
    """Add the current thread to `BEGUN`, and arrange for its end to be added to `ENDED`."""
    caller = agent.getframe(2)
    if caller.f_back.f_code.co_name != "_bootstrap_inner":
        return  # The wrapped function has other callers than a thread that is starting.
    thread = caller.f_locals["self"]
    if thread._ident != agent._thread.get_ident():
        return  # gevent or eventlet has made it a greenlet, which has no storage of its own.
    code = _target_code(thread)
    clock = agent.time.time
    place = (code.co_filename, code.co_firstlineno, code.co_name) if code else ("", 0, "")
    start = (str(thread._name), *place, clock())
    agent.BEGUN.append(start)
    del agent.BEGUN[:-_MOST_THREADS], agent.ENDED[:-_MOST_THREADS]
    token: "Any" = _ThreadEndToken()
    # This is `lambda: agent.ENDED.append((start, clock()))`, made of builtins.
    token.__del__ = map(agent.ENDED.append, zip([start], iter(clock, None))).__next__
    _HistoryState.thread_local.token = token


def thread_died() -> None:
    """Keep the current thread out of `ENDED`, since its end is recorded as a death."""
    token = getattr(_HistoryState.thread_local, "token", None)
    if token is not None:
        token.__del__ = int  # This builtin does nothing.


# Exceptions


class _FrameCopy:
    """A frame's variables, read so that the frame keeps no second reference to their values.

    Up to 3.12, `f_locals` fills a dict that stays with the frame, where an object would outlive
    its `del`. So that dict is emptied again. Where that is not safe, nothing is read.
    """

    def __init__(self, frame: "FrameType", running_frames: "set[int]") -> None:
        self.f_code = frame.f_code
        self.f_globals = frame.f_globals
        self.f_locals: "dict[str, Any]" = {}
        self.is_read = True
        if not self.f_code.co_flags & _CO_OPTIMIZED:
            return  # A module's variables are its globals.
        if sys.version_info >= (3, 13):
            self.f_locals = dict(frame.f_locals)
        elif _can_empty_locals(frame, running_frames):
            variables = frame.f_locals
            self.f_locals = dict(variables)
            # The frame, `variables` and the argument make three. A fourth would be the program's.
            if _getrefcount(variables) <= 3:
                variables.clear()
        else:
            self.is_read = False


def _can_empty_locals(frame: "FrameType", running_frames: "set[int]") -> bool:
    """Return True if emptying the frame's `f_locals` cannot change what the program does.

    After a tracer's call, the interpreter copies that dict back into the running frame.
    """
    if not _USES_LOCALS_DICT.isdisjoint(frame.f_code.co_names):
        return False
    if id(frame) in running_frames:
        return frame.f_trace is None and _getprofile() is None
    return bool(agent.gc.is_tracked(frame))  # The collector takes a frame on once it has finished.


def _running_frame_ids() -> "set[int]":
    """Return the ids of the frames that lie beneath the caller's, on this thread's stack."""
    frame = agent.getframe(1).f_back
    ids = set()
    while frame is not None:
        ids.add(id(frame))
        frame = frame.f_back
    return ids


def _is_uncaught(error: BaseException, outermost: "FrameType") -> bool:
    """Return True if the exception has ended the main code.

    The interpreter stores such an exception in `sys` before it calls a hook. So do pytest and pdb,
    but the frame that catches theirs has a caller.
    """
    stored = vars(sys).get("last_exc", vars(sys).get("last_value"))
    return stored is error and outermost.f_back is None


def _admit_exception(error: BaseException) -> bool:
    """Decide whether to record an exception, and charge it to the allowance if so.

    A program that handles many exceptions pays only for this function.
    """
    first = last = BaseException.__traceback__.__get__(error)  # type: ignore[union-attr]
    if first is None:
        return False
    while last.tb_next is not None:
        last = last.tb_next
    catcher = first.tb_frame.f_code
    raiser = last.tb_frame.f_code
    place = (id(type(error)), catcher.co_name, first.tb_lasti, raiser.co_filename, last.tb_lineno)
    now = agent.time.monotonic()
    last_recorded = _LAST_RECORDED.get(place)
    if last_recorded is not None and now - last_recorded < _REPEAT_SECONDS:
        return False

    earned = (now - _HistoryState.allowance_updated) / _SECONDS_PER_EXCEPTION
    _HistoryState.allowance = min(_BURST, _HistoryState.allowance + earned)
    _HistoryState.allowance_updated = now
    # Repeats leave half of the allowance to new places, and a process's last exception needs none.
    needed = 1 if last_recorded is None else _BURST / 2
    ends_worker = catcher.co_name == "_bootstrap" and catcher.co_filename.startswith(
        agent.STANDARD_LIBRARY
    )
    ends_process = ends_worker or _is_uncaught(error, first.tb_frame)
    if _HistoryState.allowance < needed and not ends_process:
        return False

    _HistoryState.allowance -= 1
    if len(_LAST_RECORDED) >= _MOST_PLACES:
        _LAST_RECORDED.clear()
    _LAST_RECORDED[place] = now
    return True


def _record_exception(error: BaseException) -> None:
    text, stack, frames = agent.describe_exception(error)
    causes, frames_of_causes = agent.describe_causes(error)
    running_frames = _running_frame_ids()
    end_frames = frames[:20] + frames[20:][-20:]
    copies = [_FrameCopy(frame, running_frames) for frame in end_frames + frames_of_causes]
    program_frames = [
        copy for copy in copies if not copy.f_code.co_filename.startswith(agent.STANDARD_LIBRARY)
    ]
    if all(copy.is_read for copy in program_frames):
        values = agent.quoted_values(copies, " ".join([text, *(cause for cause, _ in causes)]))
    else:  # The text may repeat a secret that could not be looked for.
        text = type(error).__name__
        causes = []
        values = []

    function_frames = [
        copy
        for copy in copies[: len(end_frames)]
        if copy in program_frames and copy.f_code.co_flags & _CO_OPTIMIZED
    ]
    shared_objects, shared_names = agent.shared_variables(function_frames)
    if copies and not program_frames:  # The library's own work has failed, as in a queue's feeder.
        shared_objects = [id(value) for value in copies[0].f_locals.values()]

    threading = sys.modules.get("threading")
    thread = getattr(threading, "_active", {}).get(agent._thread.get_ident())
    is_main = thread is getattr(threading, "_main_thread", None)
    event = {
        "name": str(getattr(thread, "_name", "MainThread" if is_main else "")),
        "main": is_main,
        "uncaught": _is_uncaught(error, frames[0]),
        "parent": agent.os.getppid(),
        "forked": _HistoryState.is_forked,
        "cause": text,
        "stack": stack,
        "earlier": causes,
        "values": values,
        "touched": agent.reachable_primitives(function_frames) + shared_objects,
        "names": shared_names,
    }
    recorded = _HistoryState.exceptions_recorded
    if recorded and recorded % _EXCEPTIONS_PER_FILE == 0:
        try:
            agent.os.rename(agent.journal_path("raised"), agent.journal_path("raised-before"))
        except OSError:
            pass
    _HistoryState.exceptions_recorded += 1
    agent.write_event("exception", event, suffix="raised")


def _before_formatting(_: "Any", args: "tuple[Any, ...]") -> None:
    """A formatter takes the exception first, or second after its type or a message."""
    for error in args[:2]:
        if issubclass(type(error), BaseException) and _admit_exception(error):
            began = agent.time.monotonic()
            _record_exception(error)
            # An exception that was slow to record, among many objects, counts as several.
            seconds = agent.time.monotonic() - began
            _HistoryState.allowance -= min(_BURST / 2, seconds // _USUAL_SECONDS)


class _FutureFinished:
    """A descriptor in the place of `Future._invoke_callbacks`, which a finished future calls.

    The descriptor acts when the method is looked up, and so is on no stack while the future's
    callbacks run.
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


# Imports


def _wrap_imported_module(name: str) -> None:
    module: "Any" = sys.modules[name]
    if not module.__file__.startswith(agent.STANDARD_LIBRARY):
        return  # The program has a module of its own by that name.
    _AWAITED_MODULES.discard(name)
    for function in _FORMATTERS.get(name, ()):
        agent.wrap(module, function, before=_before_formatting)
    if name == _FUTURES:
        finished = _FutureFinished(vars(module.Future)["_invoke_callbacks"])
        module.Future._invoke_callbacks = finished
        agent.REPLACED.append((module.Future, "_invoke_callbacks", finished))


def _on_import_message(message: str, *args: "Any", verbosity: int = 1) -> None:
    """Stand in for the function by which importlib logs each module that it has run, under -v.

    Listening there needs no finder, costs what the logging did, and adds no frame to an import.
    """
    if message == _IMPORTED_MESSAGE:
        try:
            name = args[0]
            if name in _AWAITED_MODULES:
                if name in _IMPORT_CALLBACKS:
                    _IMPORT_CALLBACKS.pop(name)()
                else:
                    _wrap_imported_module(name)
        except Exception:
            pass
    if _is_verbose:
        _real_verbose_message(message, *args, verbosity=verbosity)


def after_import(name: str, callback: "Any") -> None:
    """Call `callback()` as soon as the program has imported this module."""
    _AWAITED_MODULES.add(name)
    _IMPORT_CALLBACKS[name] = callback
    if name in sys.modules:  # A .pth file has imported it before the agent was loaded.
        _IMPORT_CALLBACKS.pop(name)()


# Installing


def forget(is_forked: bool) -> None:
    """Empty the history. In a forked child, the parent's threads have just seemed to end."""
    del agent.BEGUN[:], agent.ENDED[:]
    _LAST_RECORDED.clear()
    _HistoryState.exceptions_recorded = 0
    _HistoryState.allowance = _BURST
    _HistoryState.is_forked = is_forked


def install() -> None:
    _HistoryState.thread_local = agent._thread._local()
    # `threading` calls both functions in each new thread. The first is gone from 3.13 on.
    threads = sys.modules["_thread"]
    called_at_start = "_set_sentinel" if hasattr(threads, "_set_sentinel") else "get_native_id"
    agent.wrap(threads, called_at_start, after=_note_thread_began)

    # Programs compare the two hooks to see whether anyone has set one, so both get one wrapper.
    has_default_hook = sys.excepthook is sys.__excepthook__
    agent.wrap(sys, "__excepthook__", before=_before_formatting)
    if has_default_hook:
        sys.excepthook = sys.__excepthook__
        agent.REPLACED.append((sys, "excepthook", sys.excepthook))

    _AWAITED_MODULES.update([*_FORMATTERS, _FUTURES])
    _importlib._verbose_message = _on_import_message
    for name in _AWAITED_MODULES.intersection(sys.modules):
        # This verbosity keeps the made-up message from being printed under -v.
        _on_import_message(_IMPORTED_MESSAGE, name, None, verbosity=sys.maxsize)


def uninstall() -> None:
    """Stop listening for imports. The agent itself puts the wrapped functions back."""
    _AWAITED_MODULES.clear()
    if _importlib._verbose_message is _on_import_message:
        _importlib._verbose_message = _real_verbose_message
    _HistoryState.thread_local = None
    forget(is_forked=False)
