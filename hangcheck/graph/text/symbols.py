"""What a thread's native symbols suggest."""

import re

from hangcheck.scene.actors import Actor
from hangcheck.scene.waits import Collective, Resource, Wait, listener_wait, outside_wait

_DEPTH = 14
"""How far down the symbols still speak of the innermost call."""
_LIBC = r"^_*(?:GI_+)?(?:libc_|interceptor_)?(?:{})(?:64)?(?:_nocancel|_chk)?(?:$|[@.$])"
_READS = re.compile(_LIBC.format("read|recv|recvfrom|recvmsg|p?poll|p?select|connect|send|sendto"))
_SOCKETS = re.compile(_LIBC.format("recv|recvfrom|recvmsg|connect"))
_WRITES = re.compile(_LIBC.format("writev?"))
_INTERPRETS = re.compile(r"_?PyEval_Eval(?:Frame|Code)")
_RELEASES_GIL = re.compile(
    r"take_gil|acquire_timed|PyThread_acquire_lock|lock_PyThread|rlock_acquire|semlock_acquire"
    r"|_PyParkingLot_Park|time_sleep|pysleep|^select_|poll_poll|^sock_|_ssl_|PySSL|^os_|^posix_"
    r"|_Py_(?:read|write)|^fileio_|^_io_|_queue_SimpleQueue|PyOS_Readline|signal_(?:pause|sigw)"
)
_TAKES_LOCK = re.compile(r"PyThread_acquire_lock|pthread_(?:mutex|rwlock)_\w*lock|PyMutex_Lock")
_BLOCKS = re.compile(
    r"futex|pthread_(?:\w*join|cond_|mutex_lock|rwlock)|lll_lock|sem_\w*wait|psynch"
)
_PLUMBING = re.compile(
    r"^(?:\?|_|Py|std::|absl|Absl|nsync|syscall|ffi_|mem|p?thread|sched_|clock_|sem_)"
    r"|vectorcall|_call\b|_call_|futex|[Mm]utex|_gil"
)
"""The symbols of the C library, of the interpreter and of lock libraries."""


def innermost(actor: Actor) -> list[str]:
    """The symbols of the call that the interpreter has made last."""
    top = actor.native_frames[:_DEPTH]
    return top[: next((at for at, name in enumerate(top) if _INTERPRETS.match(name)), _DEPTH)]


def innermost_of_library(actor: Actor) -> str:
    """The innermost symbol of a native call that says more than "it waits"; empty if none does."""
    stays_in_call = actor.wait.kind == "running" and actor.activity and actor.activity.pinned
    if not stays_in_call and actor.wait.kind not in ("native", "unknown"):
        return ""
    names = (symbol.removesuffix(" (inlined)").partition("(")[0] for symbol in innermost(actor))
    return next((name for name in names if not _PLUMBING.search(name)), "")


def has(actor: Actor, pattern: str) -> bool:
    return any(re.search(pattern, symbol) for symbol in actor.native_frames)


def calls(actor: Actor, pattern: str) -> bool:
    """Whether a symbol of the innermost call begins with this pattern."""
    return any(re.match(pattern, symbol) for symbol in innermost(actor))


def is_blocked(actor: Actor) -> bool:
    return any(map(_BLOCKS.search, innermost(actor)[:6]))


def takes_lock(actor: Actor) -> bool:
    return any(map(_TAKES_LOCK.search, innermost(actor)[:6]))


def runs_regex(actor: Actor) -> bool:
    return any(name.lstrip("_").startswith("sre_") for name in innermost(actor)[:4])


def may_keep_gil(actor: Actor) -> bool:
    """Whether a thread runs Python, and is in no call that is known to release the GIL."""
    is_python = bool(actor.frames) or any(map(_INTERPRETS.match, actor.native_frames))
    top = innermost(actor)
    does_io = any(_READS.match(name) or _WRITES.match(name) for name in top[:3])
    return is_python and bool(top) and not does_io and not any(map(_RELEASES_GIL.search, top))


def collective_in(actor: Actor, names: list[str], name: str = "a collective") -> Wait | None:
    """The wait in a collective, if a library knows one of these symbols or watchdogs as such."""
    for trait in ("device collective", "collective symbol"):
        for pattern, library in actor.libraries.with_trait(trait).items():
            if any(re.search(pattern, each) for each in names):
                among_devices = trait == "device collective"
                operation = Collective(name, owner=library.name, is_among_devices=among_devices)
                return Wait("collective", f"waits in {name}", operation)
    return None


def wait_by_symbols(actor: Actor) -> Wait | None:
    top = innermost(actor)
    if wait := collective_in(actor, actor.native_frames[: 2 * _DEPTH]) or _plain_call(actor):
        return wait
    reads, writes = (any(map(call.match, top[:4])) for call in (_READS, _WRITES))
    is_in_client = any(calls(actor, each) for each in actor.libraries.with_trait("network symbol"))
    if is_in_client and (reads or writes or "sock_" in top[0]):
        return outside_wait("waits for a socket's peer")
    if actor.is_main and any(map(_SOCKETS.match, top[:4])):
        return outside_wait("waits for a socket's peer")
    if writes and not (actor.thread and actor.thread.logged and actor.thread.logged.active):
        return Wait("write", "is blocked in a write", Resource("its output"))
    if runs_regex(actor) or any(map(_INTERPRETS.match, actor.native_frames[:1])):
        return Wait("running", "runs")
    return None


def _plain_call(actor: Actor) -> Wait | None:
    if calls(actor, _LIBC.format("accept4?")):
        return listener_wait("waits for a client")
    if calls(actor, _LIBC.format("wait[34]?|waitpid|waitid")):
        return Wait("child", "waits for a child process to end")
    if calls(actor, _LIBC.format("flock|lockf")):
        return lock_file_wait()
    if calls(actor, "time_sleep|pysleep"):
        return Wait("sleep", "sleeps")
    if calls(actor, "select_epoll_poll|select_kqueue_control"):
        return Wait("loop", "runs an event loop", is_idle=True)
    if calls(actor, "builtin_input|PyOS_Readline"):
        return outside_wait("waits for input", "terminal", is_idle=True)
    return None


def lock_file_wait() -> Wait:
    return Wait("file-lock", "waits for a lock file", Resource("a lock file", is_shared=True))
