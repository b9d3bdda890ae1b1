"""Record, inside the watched interpreter, what cannot be seen later from outside.

The agent wraps a few built-in functions, which `install` lists. It adds no thread, and wraps no
lock and no call that waits. Events go to a journal, one Python literal a line, which
`observe/journal.py` reads.

Nothing here may raise into the program, or use anything that the program can patch. So
sitecustomize.py keeps this module out of `sys.modules`, and the module works with copies of the
modules that it needs. Every watched Python loads this file at start-up, which is why it imports
next to nothing, not even `typing`.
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

    Stack = list[tuple[str, int, str]]  # each frame's file, line and function, the innermost first
    ThreadStart = tuple[str, str, int, str, float]  # a thread's name, file, line, function and time
    Hook = Callable[..., Any] | None
    Replacement = tuple[Any, tuple[Any, ...]] | None  # a function to call, and its arguments


def _copy_module(name: str) -> "Any":
    """Copy a module before anyone patches it. The copy has the module itself as `_real`.

    The module stays in `sys.modules` only if it was there already.
    """
    was_imported = name in sys.modules
    copy = type(sys)(name)
    vars(copy).update(vars(__import__(name)), _real=sys.modules[name])
    if not was_imported:
        del sys.modules[name]
    return copy


__builtins__ = vars(_copy_module("builtins"))
if not TYPE_CHECKING:
    _thread = _copy_module("_thread")
    gc = _copy_module("gc")
    os = _copy_module("posix")
    time = _copy_module("time")
    faulthandler = _copy_module("faulthandler")
_signal = _copy_module("_signal")
getframe = sys._getframe
_current_frames = sys._current_frames
_public_os = __import__("os")
"""The `os` that the program uses, in which the agent puts its wrappers."""
_FOLDER = _public_os.path.dirname(vars().pop("__file__"))

FunctionType = type(_copy_module)
_CodeType = type(_copy_module.__code__)
_ModuleType = type(sys)

# The watchdog finds the next nine tables by name, and reads them straight from memory.
STARTS: "dict[int, tuple[str, int, str]]" = {}
"""For each thread's ident, the file, line and function of the user's code that started it."""
HANDLERS: "dict[int, Any]" = {}
"""For each signal, the handler that the program has set."""
ALARM = [0]
"""The second since 1970 by which the real-time timer is due: 0 if it is unset, -1 if it repeats."""
EXCUSED: "dict[int, None]" = {}
"""The idents of the threads that only keep a test's time limit."""
ALONE = [True]
"""True until the process starts a thread or forks."""
SPAWNED: "dict[int, tuple[Any, ...]]" = {}
"""For the pid of each recent child, the files that the process tried to execute."""
FAILING = [0, 0]
"""How often in a row a child has failed with the same status as the last one, and that status."""
BEGUN: "list[ThreadStart]" = []
"""The latest threads to begin."""
ENDED: "list[tuple[ThreadStart, float]]" = []
"""The latest threads to end, each with the time of its end."""

SEEKS_PYTEST: "list[bool]" = []
"""Not empty under `run --pytest`, until pytest has begun. Meanwhile every child is handed the
agent, because tox or nox may start their pytest through a shell or uv."""

children: "Any" = None
"""The module `_hangcheck_children`, which sitecustomize.py puts here."""
past: "Any" = None
"""The module `_hangcheck_past`, which sitecustomize.py puts here."""

STANDARD_LIBRARY = (_public_os.path.dirname(_public_os.__file__), "<")
"""The prefixes of the standard library's file names. `<` covers frozen modules and the agent."""
_NEWEST_READABLE_PYTHON = (3, 15)
"""The newest release whose memory the watchdog can read."""
_MOST_DEATHS = 200
_MOST_FRAMES = 200
_MOST_SPAWNED = 256
_MOST_ALARMS = 3
_MOST_LOST_THREADS = 64
_LONGEST_TEXT = 2000
_PR_SET_PTRACER = 0x59616D61
_PRIMITIVE_PACKAGES = (
    "_thread", "threading", "queue", "_queue", "concurrent", "multiprocessing", "asyncio",
    "_asyncio", "socket", "subprocess",
)  # fmt: skip
"""The packages whose objects a thread can wait on."""
_ENDS_WORKERS_ON_PURPOSE = ("_terminate_pool", "kill_workers")
"""multiprocessing calls the first as `with Pool()` is left, and loky the second after an error."""


class _AgentState:
    journal = ""
    """The folder that events are written to. It is empty while the agent is not installed."""
    ask_signal = 0
    dump_all_signal = 0
    dump_one_signal = 0
    ptracer = 0
    pid_namespace = 0
    deaths = 0
    """How many deaths of threads and children this process has seen."""
    alarms_recorded = 0
    dump_file: "tuple[int, os.stat_result] | None" = None
    """faulthandler's descriptor, and the file that it stood for when the agent opened it."""
    last_fork: "dict[str, Any] | None" = None
    """The parent describes each fork here just before it, and the child records that."""
    child_variables: "dict[bytes, bytes]"
    """The environment variables that make a child's Python load the agent."""
    has_fork_hooks = False
    time_limit_handler: "Any" = None
    """The SIGALRM handler that only keeps a test's time limit."""


# Wrapping functions

REPLACED: "list[tuple[Any, str, Any]]" = []
"""The owner, name and wrapper of each attribute that `uninstall` has to put back."""


class _HookedFunction:
    """A function with a hook before each call, and one after each call that succeeds.

    `before(function, args)` may return another function and arguments, to be called instead.
    `after(result, *args)` finds the program's frame as `getframe(2)`.

    The wrapper is an object because a plain function would become a method if the program put it
    in a class, which a built-in function does not.
    """

    def __init__(self, real: "Any", after: "Hook", before: "Hook") -> None:
        self.__wrapped__ = real
        self.__doc__ = real.__doc__
        self.__module__ = real.__module__
        self._after = after
        self._before = before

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
            # Take this frame out of the traceback, which the program may print.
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


def wrap(module: "Any", name: str, after: "Hook" = None, before: "Hook" = None) -> None:
    """Replace a module's function with a `_HookedFunction`, if this Python has that function."""
    real = getattr(module, name, None)
    if real is None:
        return
    wrapper = _HookedFunction(real, after, before)
    setattr(module, name, wrapper)
    REPLACED.append((module, name, wrapper))
    # The first three modules copy functions at import, and a .pth file or pytest may have imported
    # them already. `posix` is the home of the functions in `os`, and pickle refuses a function
    # that is not the one in its home module.
    for other in map(sys.modules.get, ("threading", "signal", "subprocess", "posix")):
        if not other:
            continue
        for key, value in list(vars(other).items()):
            if value is real:
                setattr(other, key, wrapper)
                REPLACED.append((other, key, wrapper))
    for functions in (_public_os.supports_fd, _public_os.supports_dir_fd):
        if real in functions:
            functions.add(wrapper)


# The journal


def journal() -> str:
    """Return the journal's folder, or an empty string while the agent is not installed."""
    return _AgentState.journal


def journal_path(suffix: str) -> str:
    """Return the path of one of this process's files. A pid is unique only in its namespace."""
    return "%s/%d-%d.%s" % (_AgentState.journal, os.getpid(), _AgentState.pid_namespace, suffix)


def write_event(
    event: str,
    data: "dict[str, Any]",
    mode: int = os.O_APPEND,
    suffix: str = "log",
) -> None:
    """Add a line to the journal. The file is not kept open, since the program could see that."""
    try:
        fd = os.open(journal_path(suffix), os.O_WRONLY | os.O_CREAT | mode, 0o600)
        try:
            os.write(fd, (ascii((event, time.time(), data)) + "\n").encode())
        finally:
            os.close(fd)
    except OSError:
        pass


# Threads and forks


def _stack_from(frame: "FrameType | None") -> "Stack":
    stack: "Stack" = []
    while frame is not None and len(stack) < _MOST_FRAMES:
        stack.append((frame.f_code.co_filename, frame.f_lineno or 0, frame.f_code.co_name))
        frame = frame.f_back
    return stack


def _describe_threads(current_frame: "FrameType | None") -> "list[tuple[int, str, bool, Stack]]":
    """Return each Python thread's ident, name, daemon flag and stack.

    The calling thread's stack is taken from `current_frame`, to leave out the agent's own frames.
    """
    was_collecting = gc.isenabled()
    gc.disable()  # A collection inside _current_frames can deadlock (cpython#106883).
    try:
        frames: "dict[int, FrameType | None]" = dict(_current_frames())
    finally:
        if was_collecting:
            gc.enable()
    frames[_thread.get_ident()] = current_frame
    threads_by_ident = getattr(sys.modules.get("threading"), "_active", {})
    descriptions = []
    for ident, frame in frames.items():
        thread = threads_by_ident.get(ident)
        name = str(getattr(thread, "_name", ""))
        is_daemon = bool(getattr(thread, "_daemonic", False))
        descriptions.append((ident, name, is_daemon, _stack_from(frame)))
    return descriptions


def _before_fork() -> None:
    """Describe the threads that the child is about to lose."""
    if not _AgentState.journal:
        return
    ALONE[:] = [False]
    try:
        try:
            # The folder has two links of its own, and one for each thread, native ones included.
            thread_count = os.stat("/proc/self/task").st_nlink - 2
        except OSError:
            thread_count = 0
        caller = getframe().f_back
        threads = _describe_threads(None) if _thread._count() else []
        lost = [thread for thread in threads if thread[0] != _thread.get_ident()]
        _AgentState.last_fork = {
            "stack": _stack_from(caller),
            "threads": max(thread_count, len(lost) + 1),
            "lost": lost[:_MOST_LOST_THREADS],
        }
    except Exception:
        _AgentState.last_fork = None


def _after_fork_in_child() -> None:
    if not _AgentState.journal:
        return
    try:
        ALARM[0] = 0  # A child inherits no timer.
        _AgentState.deaths = 0
        _AgentState.alarms_recorded = 0
        past.forget(is_forked=True)
        _announce_process()
        if _AgentState.last_fork:
            write_event("fork", _AgentState.last_fork)
    except Exception:
        pass


def _after_thread_start(result: "Any", *_: "Any") -> None:
    """Note the innermost line of the user's code that led to the new thread."""
    ALONE[:] = [False]
    frame: "FrameType | None" = getframe(2)
    while frame is not None:
        file = frame.f_code.co_filename
        if not file.startswith(STANDARD_LIBRARY) and "-packages" not in file:
            break
        frame = frame.f_back
    # start_joinable_thread returns a handle, and start_new_thread the ident itself.
    ident = getattr(result, "ident", result)
    if frame is None:
        STARTS.pop(ident, None)  # An ended thread may have had the same ident.
    else:
        STARTS[ident] = (frame.f_code.co_filename, frame.f_lineno, frame.f_code.co_name)


# Describing an exception. `_hangcheck_past` does so too, for healthy programs. So these functions
# go by `type()` and by the built-in types' own methods, which run none of the program's code.


def describe_exception(error: "Any") -> "tuple[str, Stack, list[FrameType]]":
    """Return an exception's text, its stack, and its frames with the outermost first."""
    frames = []
    stack = []
    entry = BaseException.__traceback__.__get__(error)  # type: ignore[union-attr]
    while entry is not None:
        frames.append(entry.tb_frame)
        code = entry.tb_frame.f_code
        stack.append((code.co_filename, entry.tb_lineno or 0, code.co_name))
        entry = entry.tb_next
    # Only plain arguments are shown, since str() of the exception would run the program's code.
    arguments = BaseException.args.__get__(error)  # type: ignore[attr-defined]
    plain_arguments = [each for each in arguments if type(each) in (str, int)]
    text = ": ".join([type(error).__name__, *map(str, plain_arguments)])
    if len(text) > _LONGEST_TEXT:
        text = text[:_LONGEST_TEXT].rpartition(" ")[0]
    if len(stack) > _MOST_FRAMES:
        half = _MOST_FRAMES // 2
        stack[half:-half] = [("<omitted>", 0, "%d more frames" % (len(stack) - _MOST_FRAMES))]
    return text, stack[::-1], frames


def describe_causes(error: "Any") -> "tuple[list[tuple[str, Stack]], list[FrameType]]":
    """Return the exceptions that led to this one, the nearest first, and their innermost frames."""
    descriptors = vars(BaseException)
    causes = []
    inner_frames = []
    for _ in range(4):
        is_explicit = descriptors["__suppress_context__"].__get__(error)
        error = descriptors["__cause__" if is_explicit else "__context__"].__get__(error)
        if error is None:
            break
        text, stack, frames = describe_exception(error)
        causes.append((text, stack))
        inner_frames += frames[-20:]
    return causes, inner_frames


def _is_huge(item: "Any") -> bool:
    """Listing all that a data set holds would cost a healthy program time and memory."""
    containers: "tuple[Any, ...]" = (dict, list, tuple, set)
    return any(issubclass(type(item), each) and each.__len__(item) > 10_000 for each in containers)


def _globals_named_by(code: "Any", scope: "dict[str, Any]") -> "list[Any]":
    """Return the values of the globals that this code names, or a function directly inside it."""
    inner = [constant for constant in code.co_consts if type(constant) is _CodeType]
    return [scope[name] for each in [code, *inner] for name in each.co_names if name in scope]


def reachable_primitives(frames: "list[FrameType]") -> "list[int]":
    """Return the addresses of the locks, queues and the like that these frames' code could reach.

    The search goes breadth first, and its depth and width are limited to keep it quick.
    """
    level = []
    for frame in frames:
        if not frame.f_code.co_filename.startswith(STANDARD_LIBRARY):
            level += list(frame.f_locals.values())
            level += _globals_named_by(frame.f_code, frame.f_globals)
    seen: "dict[int, Any]" = {}
    addresses = []
    for _ in range(6):
        next_level = []
        for item in level[:2000]:
            kind = type(item)
            if id(item) in seen or issubclass(kind, (type, _ModuleType)):
                continue
            seen[id(item)] = item
            if kind is FunctionType:
                if not item.__code__.co_filename.startswith(STANDARD_LIBRARY):
                    next_level += _globals_named_by(item.__code__, item.__globals__)
                    next_level += [item.__closure__]
                continue
            bases = kind.__mro__
            if any(str(base.__module__).partition(".")[0] in _PRIMITIVE_PACKAGES for base in bases):
                addresses.append(id(item))
            if not _is_huge(item):
                next_level += gc.get_referents(item)[:100]
        level = next_level
    return addresses[:500]


def shared_variables(frames: "list[FrameType]") -> "tuple[list[int], list[str]]":
    """Return what these frames' code was given from outside, which another thread may be polling.

    The first list has the addresses of its arguments, free variables and globals. The second has
    the names of the free variables and globals.
    """
    objects = []
    names = []
    for frame in frames:
        code = frame.f_code
        scope = frame.f_globals
        variables = frame.f_locals
        global_names = [name for name in code.co_names if name in scope]
        given_names = code.co_varnames[: code.co_argcount] + code.co_freevars
        names += [*global_names, *code.co_freevars]
        objects += [variables[name] for name in given_names if name in variables]
        objects += [scope[name] for name in global_names]
    return [id(item) for item in objects][:300], sorted(set(names))[:300]


def _has_plain_dict(kind: type) -> bool:
    """A proxy may have a property for its `__dict__`, which would run the program's own code."""
    if not kind.__dictoffset__ or issubclass(kind, (type, _ModuleType, FunctionType)):
        return False
    getter = next((vars(base)["__dict__"] for base in kind.__mro__ if "__dict__" in vars(base)), 0)
    return type(getter).__name__ in ("getset_descriptor", "member_descriptor")


def quoted_values(frames: "list[FrameType]", text: str) -> "list[tuple[str, str]]":
    """Return the strings that an exception's text repeats, each with the name that holds it.

    The watchdog masks those whose name says that they are secret, such as `password`.
    """
    level: "list[tuple[Any, Any]]" = []
    for frame in frames:
        scope = frame.f_globals
        level += frame.f_locals.items()
        level += [(name, scope[name]) for name in frame.f_code.co_names if name in scope]
    quoted = set()
    for _ in range(4):
        next_level: "list[tuple[Any, Any]]" = []
        for name, value in level[:5000]:
            kind = type(value)
            if kind in (str, bytes):
                string = value if kind is str else value[:4000].decode("latin-1")
                if type(name) is str and len(string) > 3 and string in text:
                    quoted.add((name, string))
            elif kind in (list, tuple):
                next_level += [(name, item) for item in value[:100]]
            elif issubclass(kind, dict):
                next_level += [pair for _, pair in list(zip(range(200), dict.items(value)))]
            elif _has_plain_dict(kind):
                next_level += list(object.__getattribute__(value, "__dict__").items())[:200]
        level = next_level
    return sorted(quoted)[:100]


# The deaths of threads and children


def thread_died(_: None, hook_arguments: "Any") -> None:
    """Record a thread's uncaught exception. `hook_arguments` is what `threading.excepthook` got."""
    past.thread_died()
    _AgentState.deaths += 1
    if _AgentState.deaths > _MOST_DEATHS:
        return
    text, stack, frames = describe_exception(hook_arguments.exc_value)
    causes, frames_of_causes = describe_causes(hook_arguments.exc_value)
    outer_frames = frames[:20]
    shared_objects, shared_names = shared_variables(
        [each for each in outer_frames if not each.f_code.co_filename.startswith(STANDARD_LIBRARY)]
    )
    death = {
        "name": str(getattr(hook_arguments.thread, "_name", "")),
        "cause": text,
        "stack": stack,
        "earlier": causes,
        "touched": reachable_primitives(outer_frames) + shared_objects,
        "names": shared_names,
    }
    all_text = " ".join([text, *(cause for cause, _ in causes)])
    try:
        death["values"] = quoted_values(outer_frames + frames[-20:] + frames_of_causes, all_text)
    except Exception:
        pass  # The death is worth recording without them.
    write_event("thread", death)


def _after_status_decoded(_: int, status: int) -> None:
    """Record a child that has failed.

    The agent wraps no call that waits, such as `waitpid`. But whoever reaps a child decodes its
    status next, and that call does not block.
    """
    is_same_failure = status and status == FAILING[1]
    FAILING[:] = [FAILING[0] + 1 if is_same_failure else 0, status]
    if not status or _AgentState.deaths >= _MOST_DEATHS:
        return
    caller = getframe(2)
    if any(function in _ENDS_WORKERS_ON_PURPOSE for _, _, function in _stack_from(caller)):
        return
    _AgentState.deaths += 1
    pid = 0
    if caller.f_code.co_filename.startswith(STANDARD_LIBRARY):
        variables = caller.f_locals
        pid = variables.get("pid") or getattr(variables.get("self"), "pid", 0)
    is_command = caller.f_globals.get("__name__", "").startswith(("subprocess", "asyncio"))
    write_event("child", {"pid": int(pid), "status": int(status), "command": is_command})


# Signals and timers


def _note_handler(_: "Any", number: int, handler: "Any") -> None:
    if callable(handler):
        HANDLERS[int(number)] = handler
    else:
        HANDLERS.pop(int(number), None)


def _before_getsignal(_: "Any", args: "tuple[Any, ...]") -> "Replacement":
    """Answer SIG_DFL for the agent's own handler, so that a program that lists them finds none."""
    number = _AgentState.ask_signal
    if args == (number,) and _signal.getsignal(number) is _answer_watchdog:
        return int, (_signal.SIG_DFL,)
    return None


def _note_timer(*_: "Any") -> None:
    """Bring `ALARM` up to date with the real-time timer."""
    seconds_left, interval = _signal.getitimer(_signal.ITIMER_REAL)
    excused_handler = _AgentState.time_limit_handler
    if excused_handler and _signal.getsignal(_signal.SIGALRM) is excused_handler:
        ALARM[0] = 0
    elif interval:
        ALARM[0] = -1
    elif seconds_left:
        ALARM[0] = int(time.time() + seconds_left) + 2  # This rounds up, with a second to spare.
    else:
        ALARM[0] = 0
    # A forked child may exec another program, which keeps the timer but not this memory.
    if ALARM[0] and _AgentState.last_fork and _AgentState.alarms_recorded < _MOST_ALARMS:
        _AgentState.alarms_recorded += 1
        write_event("alarm", {"due": ALARM[0]})


def excuse_alarm() -> None:
    """Ignore the alarm that is set now. It can only fail the test, so it ends no wait usefully."""
    _AgentState.time_limit_handler = HANDLERS.pop(_signal.SIGALRM, None)
    _note_timer()


def _answer_watchdog(_: int, frame: "FrameType | None") -> None:
    """Handle the ASK signal: do what the watchdog asks, on the main thread, while that is blocked.

    The question is a file with an id, followed by any of the words `stacks`, `stdout` and `stderr`.
    """
    try:
        fd = os.open(journal_path("ask"), os.O_RDONLY)
        words = os.read(fd, 100).decode().split()
        os.close(fd)
        _note_timer()
        answer: "dict[str, Any]" = {"id": words[0], "alarm": bool(ALARM[0])}
        if "stacks" in words:
            answer["threads"] = _describe_threads(frame)
        for name in ("stdout", "stderr"):
            stream = getattr(sys, "__%s__" % name)
            if name in words and stream is not None:
                stream.flush()
        write_event("answer", answer)
    except Exception:
        pass


def _close_dump_file() -> None:
    for number in (_AgentState.dump_all_signal, _AgentState.dump_one_signal):
        if number:
            faulthandler.unregister(number)
    if not _AgentState.dump_file:
        return
    fd, opened = _AgentState.dump_file
    _AgentState.dump_file = None
    try:
        # The program may have closed the descriptor, and be using its number for another file.
        current = os.fstat(fd)
        if (current.st_ino, current.st_dev) == (opened.st_ino, opened.st_dev):
            os.close(fd)
    except OSError:
        pass


def _open_dump_file() -> None:
    """Give faulthandler a file, on a descriptor far above those that programs count on."""
    _close_dump_file()
    high_fd = min(os.sysconf("SC_OPEN_MAX"), 1024) - 7
    is_short_of_descriptors = high_fd < 200
    if not _AgentState.dump_all_signal or is_short_of_descriptors:
        return
    try:
        os.fstat(high_fd)
        return  # The program is using that descriptor.
    except OSError:
        pass
    fd = os.open(journal_path("dump"), os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_APPEND, 0o600)
    try:
        os.dup2(fd, high_fd, inheritable=False)
    finally:
        os.close(fd)
    _AgentState.dump_file = (high_fd, os.fstat(high_fd))
    # Closing the descriptor drops this lock, which tells the watchdog not to ask for a dump.
    os.lockf(high_fd, os.F_TLOCK, 0)
    faulthandler.register(_AgentState.dump_all_signal, high_fd, all_threads=True)
    if _AgentState.dump_one_signal:
        faulthandler.register(_AgentState.dump_one_signal, high_fd, all_threads=False)


# Starting other programs


def _environment_for_child(environment: "Any") -> "dict[bytes, bytes]":
    """Add the agent to the environment that a child was to get. None means the inherited one."""
    encode = children.fsencode
    if environment is None:
        encoded = children.inherited_environment()
    else:
        encoded = {encode(name): encode(value) for name, value in environment.items()}
    return dict(children.with_agent(encoded, encode(_FOLDER), _AgentState.child_variables))


def _before_fork_exec(function: "Any", args: "tuple[Any, ...]") -> "Replacement":
    """subprocess and multiprocessing pass the files to try, and a list of `NAME=value` or None."""
    argv, files, _, _, working_folder, entries = args[:6]
    prefix = b"" if working_folder is None else children.fsencode(working_folder) + b"/"
    paths = [file if file.startswith(b"/") else prefix + file for file in files]
    if not (SEEKS_PYTEST or children.loads_agent(paths, argv)):
        return None
    environment = None if entries is None else dict(entry.split(b"=", 1) for entry in entries)
    entries = [name + b"=" + value for name, value in _environment_for_child(environment).items()]
    return function, (*args[:5], entries, *args[6:])


def _before_execve(function: "Any", args: "tuple[Any, ...]") -> "Replacement":
    """This hook also serves posix_spawn, whose first three arguments are the same."""
    path, argv, environment = args[:3]
    if not (SEEKS_PYTEST or children.loads_agent([path], argv)):
        return None
    return function, (path, argv, _environment_for_child(environment), *args[3:])


def _before_execv(_: "Any", args: "tuple[Any, ...]") -> "Replacement":
    """execv takes no environment, so execve is called in its place."""
    return _before_execve(os.execve, (*args, None))


def _note_spawned(pid: int, files: "tuple[Any, ...]") -> None:
    SPAWNED[pid] = tuple(map(children.fsencode, files))
    if len(SPAWNED) > _MOST_SPAWNED:
        del SPAWNED[next(iter(SPAWNED))]


def _after_posix_spawn(pid: int, path: "Any", *_: "Any") -> None:
    _note_spawned(pid, (path,))


def _after_fork_exec(pid: int, _argv: "Any", files: "tuple[Any, ...]", *_: "Any") -> None:
    _note_spawned(pid, files)


def keep_from_children(variable: str) -> None:
    """Stop passing one of hangcheck's environment variables on to children."""
    _AgentState.child_variables.pop(variable.encode(), None)


# Installing


def _announce_process() -> None:
    """Begin this process's journal, and let the watchdog's tools look at the process."""
    try:
        _AgentState.pid_namespace = os.stat("/proc/self/ns/pid").st_ino
    except OSError:
        _AgentState.pid_namespace = 0
    start = {"version": sys.version, "executable": sys.executable, "path": list(sys.path)}
    write_event("start", start, os.O_TRUNC)
    if _AgentState.ptracer:
        # Under Yama only ancestors may read a process, and py-spy and pystack are siblings.
        ctypes = __import__("ctypes")
        ctypes.CDLL(None).prctl(_PR_SET_PTRACER, ctypes.c_ulong(_AgentState.ptracer), 0, 0, 0)
    _open_dump_file()


def _read_settings(variables: "dict[str, str]") -> None:
    """Parse the value that `hangcheck.agent.variables` has made."""
    *numbers, _AgentState.journal = variables["HANGCHECK_AGENT"].split(",", 4)
    _AgentState.ask_signal, dump_all, dump_one, _AgentState.ptracer = map(int, numbers)
    is_known_python = (
        sys.implementation.name == "cpython" and sys.version_info[:2] <= _NEWEST_READABLE_PYTHON
    )
    # A minus sign says that the watchdog can read this process's memory, and so needs no dumps.
    needs_dumps = dump_all >= 0 or not is_known_python
    _AgentState.dump_all_signal = abs(dump_all) if needs_dumps else 0
    _AgentState.dump_one_signal = dump_one if needs_dumps else 0
    _AgentState.child_variables = {
        name.encode(): children.fsencode(value) for name, value in variables.items()
    }


def install(variables: "dict[str, str]") -> None:
    """Start recording. `variables` are hangcheck's own environment variables.

    A guard calls this in a program that is already running, and may do so again after `uninstall`.
    """
    _read_settings(variables)
    for number in range(1, _signal.NSIG):  # The program may have set handlers already.
        _note_handler(None, number, _signal.getsignal(number))
    _signal.signal(_AgentState.ask_signal, _answer_watchdog)
    ALARM[:] = [0]
    _note_timer()  # A timer survives exec.
    if not _AgentState.has_fork_hooks:  # These cannot be removed, so they are added only once.
        _AgentState.has_fork_hooks = True
        os.register_at_fork(before=_before_fork, after_in_child=_after_fork_in_child)

    signals = _signal._real
    wrap(signals, "signal", after=_note_handler)
    wrap(signals, "getsignal", before=_before_getsignal)
    wrap(signals, "alarm", after=_note_timer)
    wrap(signals, "setitimer", after=_note_timer)

    threads = sys.modules["_thread"]
    wrap(threads, "start_new_thread", after=_after_thread_start)
    wrap(threads, "start_joinable_thread", after=_after_thread_start)
    wrap(threads, "_excepthook", after=thread_died)

    wrap(_public_os, "waitstatus_to_exitcode", after=_after_status_decoded)
    wrap(_public_os, "WTERMSIG", after=_after_status_decoded)
    wrap(_public_os, "execv", before=_before_execv)
    wrap(_public_os, "execve", before=_before_execve)
    for name in ("posix_spawn", "posix_spawnp"):
        wrap(_public_os, name, before=_before_execve, after=_after_posix_spawn)
    subprocesses = __import__("_posixsubprocess")
    wrap(subprocesses, "fork_exec", before=_before_fork_exec, after=_after_fork_exec)

    past.install()
    _announce_process()


def uninstall() -> None:
    """Stop recording, and put the wrapped functions back.

    A wrapper that the program has copied, or has wrapped in turn, stays and only passes calls on.
    """
    _AgentState.journal = ""
    while REPLACED:
        owner, name, wrapper = REPLACED.pop()
        wrapper._after = wrapper._before = None
        if vars(owner).get(name) is wrapper:
            setattr(owner, name, wrapper.__wrapped__)
    past.uninstall()
    _close_dump_file()
    _signal.signal(_AgentState.ask_signal, _signal.SIG_DFL)
    # An empty ALARM tells the watchdog that the agent has left.
    for table in (STARTS, HANDLERS, EXCUSED, ALARM, ALONE, SPAWNED):
        table.clear()
