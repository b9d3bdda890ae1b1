"""Record, inside the watched interpreter, what cannot be seen later from outside.

It adds no thread, wraps no lock and wraps no call that waits. Events go to a journal, one Python
literal a line. Nothing here may raise into the program, or use anything that it can patch:
sitecustomize.py keeps this module out of `sys.modules`, and it works with copies of the rest.
"""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    import _thread
    import faulthandler
    import gc
    import os
    import time
    from types import FrameType
    from typing import Any, Callable

    Stack = list[tuple[str, int, str]]
    Start = tuple[str, str, int, str, float]  # a thread's name, file, line, function and time
    Hook = Callable[..., Any] | None
    Call = tuple[Any, tuple[Any, ...]] | None


def _copy(name: str) -> "Any":
    """A module as it is before anyone patches it. It stays imported only if it was already."""
    was_there = name in sys.modules
    copy = type(sys)(name)
    vars(copy).update(vars(__import__(name)), _real=sys.modules[name])
    if not was_there:
        del sys.modules[name]
    return copy


__builtins__ = vars(_copy("builtins"))
if not TYPE_CHECKING:
    _thread, gc, os, time = map(_copy, ("_thread", "gc", "posix", "time"))
    faulthandler = _copy("faulthandler")
_signal, _getframe, _current_frames = _copy("_signal"), sys._getframe, sys._current_frames
_public_os = __import__("os")
_FOLDER = _public_os.path.dirname(vars().pop("__file__"))

# The watchdog reads these nine straight from memory.
STARTS: "dict[int, tuple[str, int, str]]" = {}  # by thread: the line that started it
HANDLERS: "dict[int, Any]" = {}  # by signal: the handler that the program has set
ALARM = [0]  # when the real-time timer is due, in whole seconds since 1970; -1 if it repeats
EXCUSED: "dict[int, None]" = {}  # by thread: those that only keep a test's time limit
ALONE = [True]  # whether the process has yet to start a thread or to fork
SPAWNED: "dict[int, tuple[Any, ...]]" = {}  # by pid, for the latest children: the files tried
FAILING = [0, 0]  # how many children in a row have ended with one status other than 0, and that
BEGUN: "list[Start]" = []  # the latest threads to begin
ENDED: "list[tuple[Start, float]]" = []  # the latest threads to end, each with the time

# Under `run --pytest`, and until pytest has begun, every child is handed the agent. tox or nox may
# start their pytest through a shell or uv.
SEEKS_PYTEST: "list[bool]" = []

children: "Any" = None  # the module `_hangcheck_children`, which sitecustomize.py puts here
past: "Any" = None  # likewise `_hangcheck_past`

_NEWEST = (3, 15)  # of the releases whose memory the watchdog reads
_MOST_DEATHS = 200
_MOST_FRAMES = 200
_MOST_SPAWNED = 256
_LIBRARY = (_public_os.path.dirname(_public_os.__file__), "<")
_SYNC_PACKAGES = (
    "_thread", "threading", "queue", "_queue", "concurrent", "multiprocessing", "asyncio",
    "_asyncio", "socket", "subprocess",
)  # fmt: skip


class _State:
    folder = ""
    ask = dump_all = dump_one = ptracer = deaths = alarms = space = 0
    dump: "tuple[int, os.stat_result] | None" = None
    fork: "dict[str, Any] | None" = None
    variables: "dict[bytes, bytes]"  # those that make a child's Python load the agent
    has_fork_hooks = False
    time_limit: "Any" = None  # the SIGALRM handler that only keeps a test's time limit


_REPLACED: "list[tuple[Any, str, _Observed]]" = []


class _Observed:
    """A function that tells `after` of each call that succeeded. Like a builtin, it never binds.

    `before` may put another call in its place: it returns a function and its arguments, or None.
    """

    def __init__(self, real: "Any", after: "Hook", before: "Hook") -> None:
        self.__wrapped__ = real
        self.__doc__ = real.__doc__
        self.__module__ = real.__module__
        self._after, self._before = after, before

    def __call__(self, *args: "Any", **kwargs: "Any") -> "Any":
        function = self.__wrapped__
        try:
            if self._before:
                function, args = self._before(function, args) or (function, args)
        except Exception:
            pass  # The call itself will say what is wrong with its arguments.
        try:
            result = function(*args, **kwargs)
        except BaseException as error:
            error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next
            del args, kwargs
            raise
        try:
            if self._after:
                self._after(result, *args)
        except Exception:
            pass
        return result

    def __getattr__(self, name: str) -> "Any":
        return getattr(self.__wrapped__, name)

    def __repr__(self) -> str:
        return repr(self.__wrapped__)

    def __reduce__(self) -> str:
        return str(self.__wrapped__.__name__)


def _observe(module: "Any", name: str, after: "Hook" = None, before: "Hook" = None) -> None:
    real = getattr(module, name, None)
    if real is None:
        return
    observed = _Observed(real, after, before)
    setattr(module, name, observed)
    _REPLACED.append((module, name, observed))
    # Some copy functions at import, which a .pth file or pytest may have done already. And pickle
    # refuses a function that is not the one in its home module, which for `os` is `posix`.
    for copier in map(sys.modules.get, ("threading", "signal", "subprocess", "posix")):
        for key, value in list(vars(copier).items()) if copier else ():
            if value is real:
                setattr(copier, key, observed)
                _REPLACED.append((copier, key, observed))
    for group in (_public_os.supports_fd, _public_os.supports_dir_fd):
        if real in group:
            group.add(observed)


def _path(suffix: str) -> str:
    return "%s/%d-%d.%s" % (_State.folder, os.getpid(), _State.space, suffix)


def _record(
    event: str,
    data: "dict[str, Any]",
    mode: int = os.O_APPEND,
    suffix: str = "log",
) -> None:
    try:
        fd = os.open(_path(suffix), os.O_WRONLY | os.O_CREAT | mode, 0o600)
        try:
            os.write(fd, (ascii((event, time.time(), data)) + "\n").encode())
        finally:
            os.close(fd)
    except OSError:
        pass


def _stack(frame: "FrameType | None") -> "Stack":
    stack: "Stack" = []
    while frame is not None and len(stack) < _MOST_FRAMES:
        stack.append((frame.f_code.co_filename, frame.f_lineno or 0, frame.f_code.co_name))
        frame = frame.f_back
    return stack


def _threads(own: "FrameType | None") -> "list[tuple[int, str, bool, Stack]]":
    """Every Python thread: ident, name, whether it is a daemon, and stack."""
    collecting = gc.isenabled()
    gc.disable()  # A collection inside _current_frames can deadlock (cpython#106883).
    try:
        frames: "dict[int, FrameType | None]" = dict(_current_frames())
    finally:
        if collecting:
            gc.enable()
    frames[_thread.get_ident()] = own
    active = getattr(sys.modules.get("threading"), "_active", {})
    found = []
    for ident, frame in frames.items():
        thread = active.get(ident)
        name, daemon = getattr(thread, "_name", ""), getattr(thread, "_daemonic", False)
        found.append((ident, str(name), bool(daemon), _stack(frame)))
    return found


def _before_fork() -> None:
    if not _State.folder:
        return
    ALONE[:] = [False]
    try:
        try:
            count = os.stat("/proc/self/task").st_nlink - 2
        except OSError:
            count = 0
        caller = _getframe().f_back
        others = _threads(None) if _thread._count() else []
        lost = [thread for thread in others if thread[0] != _thread.get_ident()]
        _State.fork = {
            "stack": _stack(caller),
            "threads": max(count, len(lost) + 1),
            "lost": lost[:64],
        }
    except Exception:
        _State.fork = None


def _after_fork() -> None:
    if not _State.folder:
        return
    try:
        ALARM[0] = _State.deaths = _State.alarms = 0
        past.forget(is_forked=True)
        _begin()
        if _State.fork:
            _record("fork", _State.fork)
    except Exception:
        pass


def _thread_started(result: "Any", *_: "Any") -> None:
    ALONE[:] = [False]
    frame: "FrameType | None" = _getframe(2)
    while frame is not None:
        file = frame.f_code.co_filename
        if not file.startswith(_LIBRARY) and "-packages" not in file:
            break
        frame = frame.f_back
    ident = getattr(result, "ident", result)
    if frame is None:
        STARTS.pop(ident, None)
    else:
        STARTS[ident] = (frame.f_code.co_filename, frame.f_lineno, frame.f_code.co_name)


def _is_huge(item: "Any") -> bool:
    """Listing all that a data set holds would cost a healthy program time and memory."""
    sorts: "tuple[Any, ...]" = (dict, list, tuple, set)
    return any(issubclass(type(item), sort) and sort.__len__(item) > 10_000 for sort in sorts)


def _reachable(frames: "list[FrameType]") -> "list[int]":
    """The addresses of the locks, queues and the like that code in these frames could reach."""
    function, code = type(_reachable), type(_reachable.__code__)

    def named(body: "Any", scope: "dict[str, Any]") -> "list[Any]":
        inner = [c for c in body.co_consts if type(c) is code]
        return [scope[name] for c in [body, *inner] for name in c.co_names if name in scope]

    level = []
    for frame in frames:
        if not frame.f_code.co_filename.startswith(_LIBRARY):
            level += list(frame.f_locals.values()) + named(frame.f_code, frame.f_globals)
    seen: "dict[int, Any]" = {}
    found = []
    for _ in range(6):
        following = []
        for item in level[:2000]:
            kind = type(item)
            if id(item) in seen or issubclass(kind, (type, type(os))):
                continue
            seen[id(item)] = item
            if kind is function:
                if not item.__code__.co_filename.startswith(_LIBRARY):
                    following += [*named(item.__code__, item.__globals__), item.__closure__]
                continue
            if any(str(b.__module__).partition(".")[0] in _SYNC_PACKAGES for b in kind.__mro__):
                found.append(id(item))
            if not _is_huge(item):
                following += gc.get_referents(item)[:100]
        level = following
    return found[:500]


def _shared(frames: "list[FrameType]") -> "tuple[list[int], list[str]]":
    """The objects and variables that this code was given, and which others may be polling."""
    objects, names = [], []
    for frame in frames:
        code, scope, local = frame.f_code, frame.f_globals, frame.f_locals
        outer = [name for name in code.co_names if name in scope]
        names += [*outer, *code.co_freevars]
        given = code.co_varnames[: code.co_argcount] + code.co_freevars
        objects += [local[name] for name in given if name in local] + [scope[n] for n in outer]
    return [id(item) for item in objects][:300], sorted(set(names))[:300]


def _raised(error: "Any") -> "tuple[str, Stack, list[FrameType]]":
    """An exception's text, its stack, and its frames with the outermost first."""
    frames, stack, entry = [], [], BaseException.__traceback__.__get__(error)  # type: ignore[union-attr]
    while entry is not None:
        frames.append(entry.tb_frame)
        code = entry.tb_frame.f_code
        stack.append((code.co_filename, entry.tb_lineno or 0, code.co_name))
        entry = entry.tb_next
    # Only plain arguments: str() of the exception would run the program's own code.
    words = [a for a in BaseException.args.__get__(error) if type(a) in (str, int)]  # type: ignore[attr-defined]
    cause = ": ".join([type(error).__name__, *map(str, words)])
    cause = cause if len(cause) <= 2000 else cause[:2000].rpartition(" ")[0]
    if len(stack) > _MOST_FRAMES:
        half = _MOST_FRAMES // 2
        stack[half:-half] = [("<omitted>", 0, "%d more frames" % (len(stack) - _MOST_FRAMES))]
    return cause, stack[::-1], frames


def _earlier(error: "Any") -> "tuple[list[tuple[str, Stack]], list[FrameType]]":
    """The exceptions that led to this one, the nearest first, and their innermost frames."""
    fields, found, frames = vars(BaseException), [], []
    for _ in range(4):
        is_explicit = fields["__suppress_context__"].__get__(error)
        error = fields["__cause__" if is_explicit else "__context__"].__get__(error)
        if error is None:
            break
        text, stack, its_frames = _raised(error)
        found.append((text, stack))
        frames += its_frames[-20:]
    return found, frames


def _has_plain_dict(kind: type) -> bool:
    """A proxy may have a property for its `__dict__`, which would run the program's own code."""
    if not kind.__dictoffset__ or issubclass(kind, (type, type(os), type(journal))):
        return False
    getter = next((vars(base)["__dict__"] for base in kind.__mro__ if "__dict__" in vars(base)), 0)
    return type(getter).__name__ in ("getset_descriptor", "member_descriptor")


def _quoted_values(frames: "list[FrameType]", text: str) -> "list[tuple[str, str]]":
    """The strings that an exception's text repeats, each with the name under which it is kept.

    The watchdog masks those whose name says that they are secret.
    """
    level: "list[tuple[Any, Any]]" = []
    for frame in frames:
        scope = frame.f_globals
        level += frame.f_locals.items()
        level += [(name, scope[name]) for name in frame.f_code.co_names if name in scope]
    found = set()
    for _ in range(4):
        following: "list[tuple[Any, Any]]" = []
        for name, value in level[:5000]:
            kind = type(value)
            if kind in (str, bytes):
                spelt = value if kind is str else value[:4000].decode("latin-1")
                if type(name) is str and len(spelt) > 3 and spelt in text:
                    found.add((name, spelt))
            elif kind in (list, tuple):
                following += [(name, item) for item in value[:100]]
            elif issubclass(kind, dict):
                following += [pair for _, pair in list(zip(range(200), dict.items(value)))]
            elif _has_plain_dict(kind):
                following += list(object.__getattribute__(value, "__dict__").items())[:200]
        level = following
    return sorted(found)[:100]


def thread_died(_: None, hook: "Any") -> None:
    past.thread_died()
    _State.deaths += 1
    if _State.deaths > _MOST_DEATHS:
        return
    cause, stack, frames = _raised(hook.exc_value)
    earlier, earlier_frames = _earlier(hook.exc_value)
    involved = frames[:20] + frames[-20:] + earlier_frames
    own = [f for f in frames[:20] if not f.f_code.co_filename.startswith(_LIBRARY)]
    shared, names = _shared(own)
    death = {
        "name": str(getattr(hook.thread, "_name", "")),
        "cause": cause,
        "stack": stack,
        "earlier": earlier,
        "touched": _reachable(frames[:20]) + shared,
        "names": names,
    }
    texts = " ".join([cause, *(text for text, _stack in earlier)])
    try:
        death["values"] = _quoted_values(involved, texts)
    except Exception:
        pass  # The death is worth recording without them.
    _record("thread", death)


def _status_decoded(_: int, status: int) -> None:
    """Whoever reaps a child decodes its status next, and that call does not block."""
    FAILING[:] = FAILING[0] + 1 if status and status == FAILING[1] else 0, status
    if status and _State.deaths < _MOST_DEATHS:
        pid, caller = 0, _getframe(2)
        if any(name in ("_terminate_pool", "kill_workers") for _, _, name in _stack(caller)):
            return  # Leaving `with Pool()` ends its workers on purpose, as an error does in loky.
        _State.deaths += 1
        if caller.f_code.co_filename.startswith(_LIBRARY):
            scope = caller.f_locals
            pid = scope.get("pid") or getattr(scope.get("self"), "pid", 0)
        command = caller.f_globals.get("__name__", "").startswith(("subprocess", "asyncio"))
        _record("child", {"pid": int(pid), "status": int(status), "command": command})


def _handler_set(_: "Any", number: int, handler: "Any") -> None:
    if callable(handler):
        HANDLERS[int(number)] = handler
    else:
        HANDLERS.pop(int(number), None)


def _before_getsignal(_: "Any", args: "tuple[Any, ...]") -> "Call":
    """A program that lists its handlers finds none of hangcheck's."""
    is_ours = args == (_State.ask,) and _signal.getsignal(_State.ask) is _answer
    return (int, (_signal.SIG_DFL,)) if is_ours else None


def _timer_set(*_: "Any") -> None:
    left, interval = _signal.getitimer(_signal.ITIMER_REAL)
    if _State.time_limit and _signal.getsignal(_signal.SIGALRM) is _State.time_limit:
        left = interval = 0
    ALARM[0] = -1 if interval else int(time.time() + left) + 2 if left else 0
    if ALARM[0] and _State.fork and _State.alarms < 3:  # It may exec, and the timer goes along.
        _State.alarms += 1
        _record("alarm", {"due": ALARM[0]})


def excuse_alarm() -> None:
    """The alarm that is set now can only fail the test, so it is no reason to wait for it."""
    _State.time_limit = HANDLERS.pop(_signal.SIGALRM, None)
    _timer_set()


def _answer(_: int, frame: "FrameType | None") -> None:
    """Do what the watchdog asks, on the main thread, while that is blocked."""
    try:
        fd = os.open(_path("ask"), os.O_RDONLY)
        words = os.read(fd, 100).decode().split()
        os.close(fd)
        _timer_set()
        answer: "dict[str, Any]" = {"id": words[0], "alarm": bool(ALARM[0])}
        if "stacks" in words:
            answer["threads"] = _threads(frame)
        for name in ("stdout", "stderr"):
            stream = getattr(sys, "__%s__" % name)
            if name in words and stream is not None:
                stream.flush()
        _record("answer", answer)
    except Exception:
        pass


def _close_dump() -> None:
    for number in (_State.dump_all, _State.dump_one):
        if number:
            faulthandler.unregister(number)
    if _State.dump:
        (fd, inherited), _State.dump = _State.dump, None
        try:
            if os.fstat(fd)[1:3] == inherited[1:3]:
                os.close(fd)
        except OSError:
            pass


def _open_dump() -> None:
    """Give faulthandler a file, on a descriptor far above those that programs count on."""
    _close_dump()
    high = min(os.sysconf("SC_OPEN_MAX"), 1024) - 7
    if not _State.dump_all or high < 200:  # With so few descriptors the program needs them all.
        return
    try:
        os.fstat(high)
        return  # The program has it.
    except OSError:
        pass
    fd = os.open(_path("dump"), os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_APPEND, 0o600)
    try:
        os.dup2(fd, high, inheritable=False)
    finally:
        os.close(fd)
    _State.dump = (high, os.fstat(high))
    # Closing the descriptor drops this lock, which tells the watchdog not to ask for a dump.
    os.lockf(high, os.F_TLOCK, 0)
    faulthandler.register(_State.dump_all, high, all_threads=True)
    if _State.dump_one:
        faulthandler.register(_State.dump_one, high, all_threads=False)


def _begin() -> None:
    try:
        _State.space = os.stat("/proc/self/ns/pid").st_ino  # A pid is unique only within that.
    except OSError:
        _State.space = 0
    start = {"version": sys.version, "executable": sys.executable, "path": list(sys.path)}
    _record("start", start, os.O_TRUNC)
    if _State.ptracer:
        # Under Yama only ancestors may read a process, and py-spy and pystack are siblings.
        ctypes = __import__("ctypes")
        ctypes.CDLL(None).prctl(0x59616D61, ctypes.c_ulong(_State.ptracer), 0, 0, 0)
    _open_dump()


def _for_child(environment: "Any") -> "dict[bytes, bytes]":
    """The environment that a Python child was to get, with the agent added."""
    encode = children.fsencode
    if environment is None:
        own = children.inherited()
    else:
        own = {encode(name): encode(value) for name, value in environment.items()}
    return dict(children.with_agent(own, encode(_FOLDER), _State.variables))


def _before_fork_exec(function: "Any", args: "tuple[Any, ...]") -> "Call":
    """subprocess and multiprocessing give the files to try, and a list of `NAME=value`."""
    argv, files, _, _, folder, entries = args[:6]
    start = b"" if folder is None else children.fsencode(folder) + b"/"
    paths = [file if file.startswith(b"/") else start + file for file in files]
    if not (SEEKS_PYTEST or children.loads_agent(paths, argv)):
        return None
    given = None if entries is None else dict(entry.split(b"=", 1) for entry in entries)
    entries = [name + b"=" + value for name, value in _for_child(given).items()]
    return function, (*args[:5], entries, *args[6:])


def _note_spawned(pid: int, files: "tuple[Any, ...]") -> None:
    SPAWNED[pid] = tuple(map(children.fsencode, files))
    if len(SPAWNED) > _MOST_SPAWNED:
        del SPAWNED[next(iter(SPAWNED))]


def _before_execve(function: "Any", args: "tuple[Any, ...]") -> "Call":
    """posix_spawn takes the same three arguments first."""
    path, argv, environment = args[:3]
    if not (SEEKS_PYTEST or children.loads_agent([path], argv)):
        return None
    return function, (path, argv, _for_child(environment), *args[3:])


def _before_execv(_: "Any", args: "tuple[Any, ...]") -> "Call":
    return _before_execve(os.execve, (*args, None))


def keep_from_children(variable: str) -> None:
    _State.variables.pop(variable.encode(), None)


def journal() -> str:
    """Empty while it is not installed."""
    return _State.folder


def uninstall() -> None:
    """A wrapper that someone has copied, or wrapped in turn, stays and only passes calls on."""
    _State.folder = ""
    while _REPLACED:
        owner, name, observed = _REPLACED.pop()
        observed._after = observed._before = None
        if vars(owner).get(name) is observed:
            setattr(owner, name, observed.__wrapped__)
    past.uninstall()
    _close_dump()
    _signal.signal(_State.ask, _signal.SIG_DFL)
    for table in (STARTS, HANDLERS, EXCUSED, ALARM, ALONE, SPAWNED):
        table.clear()


def install(variables: "dict[str, str]") -> None:
    """`variables` are those of hangcheck's that the process came with, or would have."""
    *numbers, _State.folder = variables["HANGCHECK_AGENT"].split(",", 4)
    _State.ask, _State.dump_all, _State.dump_one, _State.ptracer = map(int, numbers)
    _State.variables = {name.encode(): children.fsencode(v) for name, v in variables.items()}
    is_known = sys.implementation.name == "cpython" and sys.version_info[:2] <= _NEWEST
    if _State.dump_all < 0 and is_known:
        _State.dump_all = _State.dump_one = 0
    _State.dump_all = abs(_State.dump_all)
    for number in range(1, _signal.NSIG):  # It may come after the program has set some.
        _handler_set(None, number, _signal.getsignal(number))
    _signal.signal(_State.ask, _answer)
    ALARM[:] = [0]
    _timer_set()  # A timer survives exec.
    if not _State.has_fork_hooks:
        _State.has_fork_hooks = True
        os.register_at_fork(before=_before_fork, after_in_child=_after_fork)
    signals, threads = _signal._real, sys.modules["_thread"]
    _observe(signals, "signal", _handler_set)
    _observe(signals, "getsignal", before=_before_getsignal)
    _observe(signals, "alarm", _timer_set)
    _observe(signals, "setitimer", _timer_set)
    _observe(threads, "start_new_thread", _thread_started)
    _observe(threads, "start_joinable_thread", _thread_started)
    _observe(threads, "_excepthook", thread_died)
    _observe(_public_os, "waitstatus_to_exitcode", _status_decoded)
    _observe(_public_os, "WTERMSIG", _status_decoded)
    _observe(_public_os, "execv", before=_before_execv)
    _observe(_public_os, "execve", before=_before_execve)
    for name in ("posix_spawn", "posix_spawnp"):
        _observe(
            _public_os, name, lambda pid, path, *_: _note_spawned(pid, (path,)), _before_execve
        )
    _observe(
        __import__("_posixsubprocess"),
        "fork_exec",
        lambda pid, _argv, files, *_: _note_spawned(pid, files),
        _before_fork_exec,
    )
    past.install()
    _begin()
