"""The interpreter's own functions and types: what code can do with them, and which hide objects."""

from collections.abc import Iterable

from hangcheck.scene.actors import Actor
from hangcheck.scene.index import Scene
from hangcheck.scene.library import Library, Mark
from hangcheck.scene.shapes import Shape
from hangcheck.scene.waits import Wait

_COMPUTES_ONLY = """
    ast bisect copy copyreg decimal _pydecimal difflib fractions heapq json pprint random re regex
    sre_compile sre_parse textwrap tokenize
"""
# Starting a program counts as a signal, since that program may be `kill`.
_SIGNAL = """
    posix.kill posix.killpg posix.system posix.posix_spawn posix.posix_spawnp
    _posixsubprocess.fork_exec posix.fork posix.forkpty _signal.raise_signal _signal.pthread_kill
    _signal.pidfd_send_signal _signal.alarm _signal.setitimer _thread.interrupt_main
    faulthandler.dump_traceback_later resource.setrlimit resource.prlimit
"""
_EXIT = "posix._exit posix.abort posix.execv posix.execve"
_DESCRIPTORS = """
    posix.read posix.readv posix.readinto posix.write posix.writev posix.close posix.closerange
    posix.dup posix.dup2 posix.splice posix.sendfile posix.eventfd_write posix.eventfd_read
    posix.timerfd_settime posix.timerfd_settime_ns posix.set_blocking os.fdopen fcntl.flock
    fcntl.lockf fcntl.fcntl fcntl.ioctl _socket.close _socket.dup
"""
_FILES = "io.open _io.open _io.FileIO posix.open posix.mkdir posix.rename _socket.socket"
_LOOKUP = """
    builtins.eval builtins.exec builtins.globals builtins.locals builtins.vars gc.collect
    gc.get_referents sys._getframe inspect.currentframe inspect.stack inspect.getmodule
"""
_FINDERS = """
    builtins.__import__ importlib.import_module runpy.run_path runpy.run_module _pickle.loads
    _pickle.load _pickle.Unpickler pkgutil.resolve_name pydoc.locate gc.get_objects gc.get_referrers
    sys._current_frames
"""
_COMPUTED = "builtins.getattr operator.attrgetter operator.methodcaller inspect.getmembers"
_OPAQUE = """
    _ctypes.CFuncPtr _ctypes.PyCFuncPtr ctypes.CDLL pyexpat.xmlparser _tkinter.tkapp
"""


class PythonItself(Library):
    name = "Python"
    modules = ("time", "weakref", "contextlib")
    traits = {
        "machinery": ("contextlib",),
        "registry": ("sys.modules",),
        "default handler": ("_signal.default_int_handler",),
        "computes only": _COMPUTES_ONLY.split(),
        "signal": _SIGNAL.split(),
        "exit": _EXIT.split(),
        "descriptors": _DESCRIPTORS.split(),
        "files": _FILES.split(),
        "lookup": _LOOKUP.split(),
        "finder": _FINDERS.split(),
        "computed": _COMPUTED.split(),
        "opaque": _OPAQUE.split(),
    }
    shapes = {
        "_io._IOBase": Shape(),
        "lazy_import": Shape(sealed=True),
        "hangcheck.Guard": Shape(sealed=True),
    }

    def marks(self, scene: Scene, actor: Actor) -> Iterable[Mark]:
        return ["exiting"] if actor.runs_in("weakref", "_exitfunc") else []

    def wait(self, scene: Scene, actor: Actor) -> Wait | None:
        """The kernel no longer shows the sleep of a thread that has just woken."""
        is_awake = actor.thread and (actor.thread.wants_gil or not actor.syscall)
        sleeps = actor.frames and "time.sleep" in actor.frames[0].calls
        return Wait("sleep", "sleeps") if is_awake and sleeps else None
