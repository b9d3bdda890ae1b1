"""Who holds a lock: the lock's own record of its owner, or else the frames that have taken it."""

from collections import defaultdict
from collections.abc import Callable, Hashable
from dataclasses import replace
from typing import NamedTuple

from hangcheck.model.snapshot import Frame, Hold, Obj, Process
from hangcheck.scene.actors import Actor
from hangcheck.scene.index import Scene, per_scene
from hangcheck.scene.waits import Resource, Wait

PLAIN_LOCKS = ("_thread.lock", "_thread.RLock")


class Holder(NamedTuple):
    actor: Actor
    frame: Frame | None
    """The frame that took the lock, or None if only the lock itself names this holder."""
    hold: Hold


def holders_of(scene: Scene, process: Process, key: int) -> list[Holder]:
    """A `with` block is sure to hold its lock. A bare `acquire()` counts only if there is none."""
    found = _all_holders(scene).get(scene.identity(process, key), [])
    return [holder for holder in found if not holder.hold.bare] or found


@per_scene
def _all_holders(scene: Scene) -> dict[Hashable, list[Holder]]:
    found = defaultdict(list)
    for actor in scene.actors:
        for frame in actor.frames:
            for hold in frame.holds:
                if not is_free(actor, hold.lock):
                    found[scene.identity(actor.process, hold.lock)].append(
                        Holder(actor, frame, hold)
                    )
    for process in scene.snapshot.processes:
        for key, obj in process.objects.items():
            if named := _named_holders(scene, process, obj):
                holders = found[scene.identity(process, key)]
                if obj.values.get("owner"):  # An owner is the only holder, whatever frames suggest.
                    holders[:] = [holder for holder in holders if holder.actor in named]
                known = {holder.actor for holder in holders}
                holders += [Holder(actor, None, Hold(key)) for actor in named if actor not in known]
    return found


def _named_holders(scene: Scene, process: Process, obj: Obj) -> list[Actor]:
    """The holders that the object itself records."""
    # A semaphore in shared memory only remembers who acquired it last.
    is_counting = bool(obj.shared) and obj.values.get("most") != 1
    if obj.values.get("locked") and obj.values.get("owner") and not is_counting:
        return scene.find(process, "ident", obj.values["owner"])
    tasks = obj.links.get(scene.libraries.shape(obj.type).holders.lstrip("_"), ())
    return [actor for task in tasks for actor in scene.find(process, "task", task)]


def is_free(actor: Actor, key: int) -> bool:
    """Whether the lock itself says that no one holds it."""
    obj, shape = actor.obj(key), actor.shape(key)
    if shape.holders and shape.held and shape.wait != "semaphore":
        name = shape.holders.lstrip("_")
        return name not in obj.links and name not in obj.values
    return obj.values.get("locked") == 0 and obj.values.get("most", 1) == 1


def has_released_to_wait(actor: Actor, key: int) -> bool:
    """Inside `Condition.wait` the condition's lock is free, though the `with` block goes on."""
    top = next(iter(actor.frames), None)
    if top is None or top.user:
        return False
    if actor.thread and top.name not in ("wait", "acquire", "_acquire_restore"):
        return False
    conditions = (
        frame.refs.get("self", 0) for frame in actor.library_frames if frame.name == "wait"
    )
    locks = filter(None, (actor.obj(condition).link("lock") for condition in conditions))
    return any(key in (lock, actor.obj(lock).link("semlock")) for lock in locks)


def holding_actors(scene: Scene, process: Process, key: int) -> list[Actor]:
    return _holding_actors(scene, process.pid, key)


@per_scene
def _holding_actors(scene: Scene, pid: int, key: int) -> list[Actor]:
    actors = dict.fromkeys(holder.actor for holder in holders_of(scene, scene.processes[pid], key))
    return [actor for actor in actors if not has_released_to_wait(actor, key)]


def taken_at(scene: Scene, waiter: Actor, holder: Actor) -> Frame | None:
    """The holder's frame, set to the line at which it took the lock that the waiter wants."""
    key = waiter.wait.resource.key
    for each in holders_of(scene, waiter.process, key) if key else ():
        if each.actor is holder and each.frame and each.frame.user and each.hold.line:
            return replace(each.frame, line=each.hold.line)
    return None


def polled_file_lock(scene: Scene, path: str, holds: Callable[[Actor, int], bool]) -> Wait:
    """A wait for a file's lock that the kernel does not show, since the waiter only polls.

    The kernel does name the process and the descriptor that have the lock. `holds` picks the actor
    with that descriptor, and if there is none the main thread stands in.
    """
    holders: list[Actor] = []
    for process in scene.snapshot.processes:
        for fd in (fd for fd, locked in process.locked.items() if locked == path):
            found = [actor for actor in scene.by_process[process.pid] if holds(actor, fd)]
            holders += found or scene.mains(process.pid)
    lock = Resource(f"the lock on {path.rpartition('/')[2]}", identity=path, is_shared=True)
    blocked_by = list(dict.fromkeys(holders))
    return Wait("file-lock", f"polls for {lock.name}", lock, blocked_by, basis="kernel")
