"""Who keeps the GIL from the other threads of its process."""

from hangcheck.scene.actors import Actor
from hangcheck.scene.index import Scene, per_scene
from hangcheck.scene.waits import Wait

_STARVED = 1.0
"""The seconds without a turn from which a thread that wants the GIL is starved of it."""


def gil_wait(scene: Scene, actor: Actor) -> Wait:
    """Whoever has the GIL at this moment is awaited only if it keeps it."""
    keepers = [other for other in _keepers(scene, actor.process.pid) if other is not actor]
    if not keepers and actor.activity and actor.activity.quiet >= _STARVED:
        # Python itself never blocks with the GIL, so native code has, however often it wakes.
        keepers = list(filter(_blocks_with_gil, scene.peers(actor)))
    return Wait("gil", "waits for the GIL", blocked_by=keepers, basis="memory")


def _blocks_with_gil(actor: Actor) -> bool:
    thread = actor.thread
    return bool(thread and thread.has_gil and thread.syscall and thread.syscall.call != "futex")


@per_scene
def _keepers(scene: Scene, pid: int) -> list[Actor]:
    return list(filter(_keeps_gil, scene.by_process[pid]))


def _keeps_gil(actor: Actor) -> bool:
    """Whether a thread has the GIL, and stays in one native call."""
    thread, activity = actor.thread, actor.activity
    if not thread or not thread.has_gil or thread.wants_gil:
        return False
    if thread.state == "unknown":  # This is a dump that names both the holder and its waiters.
        return bool(thread.native) and "_PyEval_EvalFrame" not in thread.native[0]
    if activity is None:
        return False
    is_in_wait = actor.frames and (actor.waiting_frames or "time.sleep" in actor.frames[0].calls)
    if actor.polls and is_in_wait:
        return False  # It was caught with the GIL between two waits that release it.
    is_blocked = thread.syscall is not None and not activity.moved and not actor.is_busy
    return is_blocked or activity.pinned
