"""What a dump shows to be missing: a lock's holder, a queue's supplier, a forked child's threads.

A dump may be partial, so an absence counts only if the dump is known to list every thread, or if
the stack itself shows the fork.
"""

from dataclasses import replace

from hangcheck.graph.text import symbols
from hangcheck.graph.text.calls import logged, takes_lock_file
from hangcheck.graph.text.holders import is_within
from hangcheck.scene.actors import Actor
from hangcheck.scene.index import Scene
from hangcheck.scene.waits import OPEN, Missing, Resource, Wait

_SPAWNS = ("subprocess", "_execute_child")
_SUPERVISING = ("join", "child", "future", "result")
_NO_HOLDER = Missing("no holder", "no thread in the dump is seen to hold it")


def infer(scene: Scene, actor: Actor) -> Wait | None:
    wait = actor.wait
    if wait.missing or wait.relation == "interrupted":
        return None
    if forked := _lock_at_fork(scene, actor) or _lost_team(actor):
        return forked
    if wait.blocked_by or not actor.frames or wait.is_idle:
        return None
    if _is_stale_lock_file(scene, actor) or (wait.kind == "lock" and _has_no_holder(scene, actor)):
        return replace(wait, missing=_NO_HOLDER)
    if wait.kind in OPEN and _has_no_supplier(scene, actor):
        return replace(wait, missing=Missing("no supplier", "every thread in the dump waits too"))
    return None


def _lost_team(actor: Actor) -> Wait | None:
    """A runtime waits for its team of threads, and the process has only this one."""
    # Only a native debugger lists the threads that never ran Python.
    is_alone = actor.process.forked or (len(actor.process.threads) == 1 and not actor.frames)
    for pattern, library in actor.libraries.with_trait("team symbol").items() if is_alone else ():
        if symbols.has(actor, pattern):
            missing = Missing("stayed in parent", library.threads, library.name)
            return Wait("native", f"waits for {library.threads}", missing=missing, basis="text")
    return None


def _lock_at_fork(scene: Scene, actor: Actor) -> Wait | None:
    """Some code runs only right after a fork, and blocks only if a lock was held at the fork."""
    top = (actor.frames[0].module, actor.frames[0].name) if actor.frames else None
    flushes = top == ("multiprocessing.util", "_flush_std_streams") or (
        top == ("multiprocessing.process", "_bootstrap")
        and logged(actor).builtin.endswith(".flush")
    )
    if flushes and actor.process.forked:
        name = "the lock of its output stream"
    elif symbols.is_blocked(actor) and symbols.has(actor, r"^PyOS_AfterFork(?:_Child)?$"):
        name = "a lock"
    elif _is_between_fork_and_exec(scene, actor):
        name = "a lock that is needed between fork and exec"
    else:
        return None
    missing = Missing("stayed in parent", "a holder")
    return Wait("lock", f"waits for {name}", Resource(name), missing=missing, basis="text")


def _is_between_fork_and_exec(scene: Scene, actor: Actor) -> bool:
    """The child has the same stack as its parent, which reads a pipe until the child's exec."""
    if (frame := actor.runs_in(*_SPAWNS)) is None:
        return False
    if frame is not actor.frames[0]:
        return any(
            inner.user for inner in actor.frames[: actor.frames.index(frame)]
        )  # A preexec_fn.
    namesakes = (a for a in scene.actors if a is not actor and a.name == actor.name)
    return "errpipe_read" in frame.source or any(twin.runs_in(*_SPAWNS) for twin in namesakes)


def _is_stale_lock_file(scene: Scene, actor: Actor) -> bool:
    """The system releases a bare flock when its holder dies, but a library's file may stay."""
    if not takes_lock_file(actor):
        return False
    waits = (a.wait for a in scene.actors if a.user_frame and not a.wait.is_idle)
    return all(wait.kind in (actor.wait.kind, *_SUPERVISING) for wait in waits)


def _has_no_holder(scene: Scene, actor: Actor) -> bool:
    """Whether every thread is listed, and each waits for a lock too or is nowhere near this one."""
    if not logged(actor).among_all or actor.has_time_limit or actor.wait.resource.is_shared:
        return False
    peers = (a for a in scene.actors if a.frames and a is not actor)
    if any(p.wait.kind != "lock" and not p.wait.is_idle and is_within(p, actor) for p in peers):
        return False
    # A lone waiter in the user's code may as well hold the lock itself.
    has_company = any(a.wait.kind == "lock" and a.frames and a is not actor for a in scene.actors)
    return has_company or (actor.caller is not None and not actor.caller.user)


def _has_no_supplier(scene: Scene, actor: Actor) -> bool:
    """Whether the dump lists several threads that may be involved, all waiting with no limit."""
    is_shared = actor.wait.resource.is_shared
    if (is_shared and len(scene.processes) < 2) or not (is_shared or logged(actor).among_all):
        return False
    others = [
        a for a in scene.peers(actor) if a.frames and a is not actor and _may_supply(a, actor)
    ]
    if is_shared:
        others += [
            main for main in scene.mains(*scene.processes) if main.process is not actor.process
        ]
    if not others or any(each.has_time_limit for each in (actor, *others)):
        return False
    # A main thread that is parked beside workers with nothing to do is a service at rest.
    is_parked = actor.is_main and actor.wait.kind in ("event", "condition")
    if is_parked and all(other.wait.is_idle or other.wait.kind == "get" for other in others):
        return False
    return all(other.wait.kind in (*OPEN, "join", "child") for other in others)


def _may_supply(peer: Actor, waiter: Actor) -> bool:
    """A thread of some other library goes about its own business."""
    theirs = peer.packages - peer.libraries.machinery
    return bool(peer.user_frame) or not theirs or not theirs.isdisjoint(waiter.packages)
