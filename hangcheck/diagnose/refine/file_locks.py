"""Polling for a file's lock is waiting for it, whichever library or loop does the polling."""

from hangcheck.scene.actors import Actor, Wait
from hangcheck.scene.file_locks import file_lock_wait, has_descriptor
from hangcheck.scene.index import Scene


def refine(scene: Scene, actor: Actor) -> Wait | None:
    if actor.wait.kind != "sleep" or not (actor.polls or actor.below):
        return None
    if not actor.process.locked_out:
        return None
    # Only the frames that do the polling say which file it is about.
    near = actor.frames[: len(actor.below) or 1]
    keys = actor.linked(key for frame in near for key in frame.refs.values())
    numbers = (actor.obj(key).values.get("fd", -1) for key in keys)
    path = next(filter(None, map(actor.process.locked_out.get, numbers)), "")
    return file_lock_wait(scene, path, has_descriptor) if path else None
