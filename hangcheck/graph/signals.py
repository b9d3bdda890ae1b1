"""Which waits may be meant to last until a signal comes.

A handler can end a wait in two ways. It can act on what is awaited, and `wakers.py` follows that
like any other waker. Or it can raise, as Ctrl-C does. That would end any wait of a main thread, so
here it counts only for waits in which a program could be resting on purpose: not for a deadlock.
"""

from hangcheck.model.snapshot import Process
from hangcheck.scene.actors import Actor
from hangcheck.scene.holders import holders_of
from hangcheck.scene.index import Scene
from hangcheck.scene.waits import OPEN

_FAULTS = ("SIGSEGV", "SIGBUS", "SIGFPE", "SIGILL", "SIGABRT", "SIGTRAP", "SIGSYS", "SIGPIPE")


def handled(scene: Scene, process: Process) -> list[str]:
    """The signals for which a process has a handler of its own, and which may yet come."""
    if process.handlers is not None:
        names = list(process.handlers)
    else:  # Python catches SIGINT by itself, but whose handler that is cannot be seen.
        names = [n for n in process.caught if n not in _FAULTS and not n[3:].isdigit()]
    children = scene.mains(*(child.pid for child in scene.children(process)))
    has_child = any("helper" not in child.marks for child in children)
    return [name for name in names if name != "SIGCHLD" or has_child]


def can_act(scene: Scene, process: Process) -> bool:
    """Whether a Python has a handler that could still run. That takes its main thread."""
    names = handled(scene, process) if process.python else []
    for main in scene.mains(process.pid):
        is_stuck_in_it = main.signal_handler is not None and names == [main.signal_handler.handles]
        if is_stuck_in_it or _is_deaf(main):
            return False
    return bool(names)


def awaited_by(scene: Scene, path: list[Actor], is_end: bool, is_needed: bool) -> list[str]:
    """The signals that an actor may be waiting for. `path` leads from it to those who wait for it.

    The actor `is_end` if it waits for no other, and `is_needed` if the main thread waits for it.
    """
    actor = path[0]
    wait, process = actor.exact_wait, actor.process
    # A supervisor's handler can set its worker's event, write to it or end it.
    overseers = [each.process for each in path if each.process.handlers]
    names = [name for each in (process, *overseers) for name in handled(scene, each)]
    if wait.kind not in ("drain", "put") and _catches_ctrl_c(scene, path):
        names.append("SIGINT")
    is_plain_park = wait.kind in ("event", "future", "loop") and not wait.blocked_by
    could_be = is_plain_park or (is_end and _could_be_resting(scene, actor))
    if wait.kind == "read" and (is_needed or actor.user_frame):
        writers = (scene.processes.get(pid) for pid in _writers(actor) - {process.pid})
        theirs = [n for each in writers if each and each.handlers for n in handled(scene, each)]
        names, could_be = names + theirs, could_be or bool(theirs)
    return list(dict.fromkeys(names)) if could_be and "helper" not in actor.marks else []


def _is_deaf(actor: Actor) -> bool:
    """Whether a thread waits in a runtime's native code, or for a thread that a fork left behind.

    Python runs no handler until such a call returns.
    """
    wait = actor.exact_wait
    is_native = bool(actor.frames) and wait.kind == "native"
    return is_native and bool(wait.resource.owner or actor.process.forked)


def _writers(actor: Actor) -> set[int]:
    """The processes that can write to, or close, something that an actor waits to read."""
    fds = actor.syscall.fds if actor.syscall else ()
    ends = [actor.exact_wait.descriptor, *map(actor.process.descriptors.get, fds)]
    return {pid for end in ends if end for pid in end.writers}


def _could_be_resting(scene: Scene, actor: Actor) -> bool:
    wait = actor.exact_wait
    if actor.signal_handler:
        return False  # It is the handler that is stuck.
    if not actor.frames:
        return wait.kind in ("native", "unknown") or (wait.kind == "read" and not wait.blocked_by)
    if wait.kind == "lock":  # A lock taken twice is an old way to wait for a release.
        holders = holders_of(scene, actor.process, wait.resource.key)
        return bool(wait.resource.key) and all(holder.hold.bare for holder in holders)
    if wait.kind == "read":
        return actor.process.pid in _writers(actor)
    if wait.kind in ("unknown", "native"):  # An eventfd is one such wait.
        return not _is_deaf(actor)
    return wait.kind in OPEN and wait.kind != "result" and not wait.blocked_by


def _catches_ctrl_c(scene: Scene, path: list[Actor]) -> bool:
    """Ctrl-C goes to a process's main thread, and from an event loop on to its main task."""
    mains = scene.mains(*(actor.process.pid for actor in path))
    loops = (m for m in mains if m.exact_wait.kind == "loop" and "exiting" not in m.marks)
    tasks = [task for main in loops for task in main.exact_wait.blocked_by]
    # A test runner catches it only in order to stop, also where the test itself runs in a task.
    stacks = (a.user_frames if "testing" in a.marks else a.frames for a in (*mains, *tasks))
    return any(frame.awaits_interrupt for stack in stacks for frame in stack)
