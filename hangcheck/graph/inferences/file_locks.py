"""Polling for a file's lock is waiting for it, whichever library or loop does the polling."""

from hangcheck.scene.actors import Actor, referred_to
from hangcheck.scene.holders import polled_file_lock
from hangcheck.scene.index import Scene
from hangcheck.scene.waits import Wait


def infer(scene: Scene, actor: Actor) -> Wait | None:
    locked_out = actor.process.locked_out
    # `claims` may have seen that the actor polls for a lock, and found no holder in any frame.
    polls = actor.exact_wait.kind == "sleep" and (actor.polls or actor.library_frames)
    if (
        not polls
        or not locked_out
        or actor.wait.awaited
        or actor.wait.kind not in ("sleep", "lock")
    ):
        return None
    # Only the frames that do the polling say which file it is about.
    keys = actor.with_wrapped(referred_to(actor.library_frames or actor.frames[:1]))
    numbers = (actor.obj(key).values.get("fd", -1) for key in keys)
    path = next(filter(None, map(locked_out.get, numbers)), "")
    return polled_file_lock(scene, path, _has_descriptor) if path else None


def _has_descriptor(actor: Actor, fd: int) -> bool:
    return fd in actor.used_descriptors
