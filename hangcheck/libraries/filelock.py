"""filelock: `acquire` polls, and one path is one lock in every process."""

import posixpath

from hangcheck.model.snapshot import Obj
from hangcheck.scene.actors import Actor
from hangcheck.scene.holders import polled_file_lock
from hangcheck.scene.index import Scene
from hangcheck.scene.library import Library
from hangcheck.scene.objects import object_wait
from hangcheck.scene.shapes import Heap, Shape
from hangcheck.scene.waits import Wait, outside_wait

_PREFIX = "file "


def _read_path(heap: Heap, lock: int, obj: Obj) -> None:
    """A thread-local context keeps the arguments that it was made with, for each new thread."""
    context = heap.attribute(lock, "_context")
    places = [heap.attribute(lock, "_lock_file"), heap.attribute(context, "lock_file")]
    places += (heap.entry(each, "lock_file") for each in heap.contents(context))
    if path := next(filter(None, map(heap.text, places)), ""):
        obj.shared = _PREFIX + posixpath.normpath(path)


class Filelock(Library):
    name = "filelock"
    modules = ("filelock",)
    traits = {
        "polls": ("filelock.acquire",),
        "lock file": ("filelock", "fasteners", "portalocker", "lockfile"),
    }
    shapes = {
        "filelock.BaseFileLock": Shape(held=True, read=_read_path),
        "filelock.SoftFileLock": Shape(held=True, read=_read_path),
        "filelock.AcquireReturnProxy": Shape("lock"),
    }
    cures = {
        "self-deadlock": (
            "Two FileLock objects on one path exclude each other. Share one object, which is "
            "re-entrant, or make them with is_singleton=True."
        ),
        "abandoned-lock": (
            "Take the lock with a `with` block and a timeout. A SoftFileLock outlives a holder "
            "that is killed: use FileLock, which the kernel releases, or delete the stale file."
        ),
    }

    def refine(self, scene: Scene, actor: Actor) -> Wait | None:
        frame = actor.calls_into("filelock", "acquire")
        if frame is None or not (actor.wait.kind == "sleep" or actor.polls):
            return None
        lock = actor.obj(key := frame.refs.get("self", 0))
        file = posixpath.basename(lock.shared.removeprefix(_PREFIX))
        wait = object_wait(scene, actor, "lock", key, f"the lock on {file or 'a file'}")
        wait.text = f"polls for {wait.resource.name}"
        if wait.blocked_by or lock.type == "filelock.SoftFileLock":
            return wait
        # The kernel releases a dead holder's lock, so someone has it.
        locked = (path for process in scene.snapshot.processes for path in process.locked.values())
        if path := next((path for path in locked if posixpath.basename(path) == file), ""):
            return polled_file_lock(scene, path, lambda *_: False)
        return outside_wait(f"{wait.text}, whose holder was not found", "file")
