"""filelock: `acquire` polls, and one path is one lock in every process."""

import posixpath

from hangcheck.model.snapshot import Obj
from hangcheck.scene.actors import Actor, Wait
from hangcheck.scene.file_locks import file_lock_wait
from hangcheck.scene.index import Scene
from hangcheck.scene.library import Heap, Library, Shape
from hangcheck.scene.locks import held_wait

_PREFIX = "file "


def _path(heap: Heap, lock: int) -> str:
    """A thread-local context keeps the arguments that it was made with, for each new thread."""
    context = heap.attribute(lock, "_context")
    places = [heap.attribute(lock, "_lock_file"), heap.attribute(context, "lock_file")]
    places += (heap.entry(each, "lock_file") for each in heap.contents(context))
    return next(filter(None, map(heap.text, places)), "")


class Filelock(Library):
    name = "filelock"
    modules = ("filelock",)
    pollers = (("filelock", "acquire"),)
    shapes = {
        "filelock.BaseFileLock": Shape(held=True),
        "filelock.SoftFileLock": Shape(held=True),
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

    def read(self, heap: Heap, address: int, obj: Obj) -> None:
        if obj.type.endswith("FileLock") and (path := _path(heap, address)):
            obj.shared = _PREFIX + posixpath.normpath(path)

    def refine(self, scene: Scene, actor: Actor) -> Wait | None:
        frame = actor.inside("filelock", "acquire")
        if frame is None or not (actor.wait.kind == "sleep" or actor.polls):
            return None
        lock = actor.obj(key := frame.refs.get("self", 0))
        file = lock.shared.removeprefix(_PREFIX).rpartition("/")[2]
        name = f"the lock on {file or 'a file'}"
        wait = held_wait(scene, actor, "lock", key, name)
        wait.text = f"polls for {name}"
        if wait.on or lock.type == "filelock.SoftFileLock":
            return wait
        # The kernel releases a dead holder's lock, so someone has it.
        locked = (path for p in scene.snapshot.processes for path in p.locked.values())
        if path := next((path for path in locked if path.rpartition("/")[2] == file), ""):
            return file_lock_wait(scene, path, lambda *_: False)
        return Wait("outside", f"{wait.text}, whose holder was not found", outside="file")
