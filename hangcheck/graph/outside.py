"""What can wake an actor with no help from another: timers, devices, signals, outsiders."""

from collections.abc import Iterator

from hangcheck.model.snapshot import Descriptor, Process
from hangcheck.scene.actors import Actor, package
from hangcheck.scene.index import Scene

_UNDERSTOOD = ("futex", "read", "write", "poll", "child", "file-lock", "suspend")
_DEBUGGERS = ("pdb", "bdb", "debugpy", "pydevd", "_pydevd_bundle")
_SENDERS = ("send_fds", "sendmsg", "send_handle")
_ALARMS = ("alarm", "ualarm", "setitimer")
_THINGS = {
    "listener": "listening socket", "signal": "signal", "other": "descriptor", "fifo": "FIFO",
}  # fmt: skip


def in_debugger(actor: Actor) -> bool:
    return any(package(frame) in _DEBUGGERS for frame in actor.frames)


def how_timed_wait_ends(actor: Actor) -> str:
    """The end of a sentence. A wait for the GIL has a timer only in order to ask for it again."""
    if actor.thread and actor.thread.wants_gil:
        return f"will go on{actor.where} once it gets the GIL"
    return f"will wake on a timer{actor.where}"


def why_free(scene: Scene, actor: Actor) -> str:
    """Why a thread may go on by itself, as the end of a sentence; empty if it cannot.

    This is an allow-list: a thread is free unless its wait is one of the few that are understood.
    """
    call = actor.syscall
    if actor.exact_wait.kind == "stopped":
        return "is stopped, and anyone may continue it"
    if call is None or (
        actor.thread and actor.thread.wants_gil and not actor.exact_wait.blocked_by
    ):
        return f"is running{actor.where}"
    if in_debugger(actor):
        return "is in a debugger"
    if "harmless" in actor.marks:
        return ""
    if call.timed:
        return how_timed_wait_ends(actor)
    if call.call not in _UNDERSTOOD:
        return f"{actor.exact_wait.text}, which something outside could end"
    if call.call in ("child", "suspend"):
        waits_for_child = call.call == "child" or actor.exact_wait.kind == "child"
        return "" if waits_for_child and scene.children(actor.process) else "waits for a signal"
    if call.shared:
        is_lock = actor.thread and actor.shape(actor.thread.lock).held
        return "" if is_lock and not call.outside else "waits on memory that others can reach"
    for fd in call.fds + call.write_fds:
        if text := _why_descriptor_frees(scene, actor.process.descriptors.get(fd), call.call):
            return text
    return ""


def _may_have_sent(scene: Scene) -> bool:
    """The socket that carried a descriptor off may have been closed since."""
    snapshot = scene.snapshot
    sends = any(site.method in _SENDERS for site in snapshot.sites)
    return sends or any(process.exposed for process in snapshot.processes)


def _why_descriptor_frees(scene: Scene, end: Descriptor | None, call: str) -> str:
    if end is None:
        return "waits on a descriptor that could not be read"
    if end.kind == "timer":
        return "waits on an armed timer" if end.timed else ""
    if end.kind == "pidfd":
        return "" if end.pid in scene.processes else "waits for a process outside the program"
    if end.kind not in ("pipe", "unix", "network", "event") and call != "file-lock":
        return f"waits on a {_THINGS.get(end.kind, end.kind)}"
    if end.outside:
        return "waits on something that a process outside the program has open"
    if end.kind != "network" and _may_have_sent(scene):
        return "waits on something that may have been sent to a process that cannot be seen"
    if end.timed is None:
        return "waits on a socket whose timeout could not be read"
    return "waits on a socket with a timeout, or with data in flight" if end.timed else ""


def armed(scene: Scene, process: Process) -> Iterator[str]:
    """Whatever can act in a process while none of its threads does, as ends of sentences."""
    if process.alarm:
        yield "has an alarm set"
    elif process.alarm is None and "SIGALRM" in process.caught:
        if not any("relays alarms" in main.marks for main in scene.mains(process.pid)):
            yield "catches SIGALRM, and may have an alarm set"
    if process.posix_timers:
        yield "may have a POSIX timer"
    if process.devices:
        yield f"has {process.devices[0]} open, and a device can wake it"
    if process.async_io:
        yield "uses io_uring or Linux AIO, and a request that finishes can wake it"
    if process.opaque:
        yield f"runs Python {process.python}, whose memory this release cannot read"
    if process.has_unread_tasks:
        yield "has more tasks than were read"
    if process.traced:
        yield "is under a debugger"
    if process.python and "SIGIO" in process.caught and "SIGIO" in (process.handlers or ["SIGIO"]):
        yield "catches SIGIO, which input can raise"


def may_end_unseen(scene: Scene, waiter: Actor, process: Process) -> bool:
    """Whether a process that the waiter needs could be ended by an alarm that cannot be seen.

    `perl -e 'alarm 5; exec @ARGV' cat` leaves no trace of its alarm in /proc. Launchers are let
    off among themselves: the Python behind them is just as stuck without them.
    """
    snapshot = scene.snapshot
    if process.alarm is not None:
        return False  # An alarm that is set is a waker of its own.
    if process.agent:  # The agent sees an alarm from C only if it can be asked.
        return any(site.method in _ALARMS for site in snapshot.sites)
    has_python = any(each.python for each in snapshot.processes)
    is_among_launchers = has_python and not process.python and not waiter.process.python
    return process.state != "zombie" and not is_among_launchers
