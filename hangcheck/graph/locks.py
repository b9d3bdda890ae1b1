"""The wait of a thread whose futex belongs to a Python lock or a pthread mutex."""

from collections.abc import Hashable

from hangcheck.model.snapshot import Thread
from hangcheck.scene.actors import Actor, called_package, package
from hangcheck.scene.holders import PLAIN_LOCKS
from hangcheck.scene.index import Scene
from hangcheck.scene.naming import quoted_name
from hangcheck.scene.objects import object_wait
from hangcheck.scene.waits import Resource, Wait, outside_wait

_NATIVE_NAMES = {
    "mutex": "a pthread mutex",
    "read lock": "a pthread rwlock, to read",
    "write lock": "a pthread rwlock, to write",
    "static guard": "the guard of a C++ static",
}


def lock_wait(scene: Scene, actor: Actor) -> Wait | None:
    thread = actor.thread
    if thread and thread.mutex_owner:
        return _mutex_wait(scene, actor, thread)
    if thread and actor.frames and actor.obj(thread.lock).type in PLAIN_LOCKS:
        return _python_lock_wait(scene, actor, thread.lock)
    return None


def _python_lock_wait(scene: Scene, actor: Actor, lock: int) -> Wait | None:
    top, waiting = actor.frames[0], actor.waiting_frames
    is_reentrant = actor.obj(lock).type == "_thread.RLock"
    if not is_reentrant and scene.libraries.is_frame("signals by lock", top):
        return None
    name = ""
    if top.name in ("__enter__", "qsize") and len(waiting) > 1:
        owner = quoted_name(scene, actor, waiting[-1].refs.get("self", 0))
        name = f"the lock inside {owner or waiting[-1].module}"
    elif top.module and not waiting:
        name = f"a lock inside {top.module}"
    wait = object_wait(scene, actor, "lock", lock, name)
    wait.resource.owner = "" if waiting else package(top)
    return wait


def native_lock(actor: Actor, identity: Hashable = None) -> Resource:
    """The native lock on which a thread is blocked, named for the package that it has called."""
    name = _NATIVE_NAMES[actor.thread.native_lock or "mutex"] if actor.thread else ""
    owner = called_package(actor.frames[0]) if actor.frames else ""
    if owner in ("", "ctypes"):
        return Resource(name, identity=identity, owner="the native library")
    return Resource(f"{name} of {owner}", identity=identity, owner=owner)


def _mutex_wait(scene: Scene, actor: Actor, thread: Thread) -> Wait:
    shared_key = thread.syscall.shared if thread.syscall else ""
    address = thread.syscall.address if thread.syscall else 0
    lock = native_lock(actor, shared_key or (actor.process.pid, address))
    processes = scene.snapshot.processes if shared_key else [actor.process]
    owners = [
        each for process in processes for each in scene.find(process, "tid", thread.mutex_owner)
    ]
    if shared_key and not owners:
        return outside_wait(f"waits for {lock.name}, which is held outside")
    return Wait("lock", f"waits for {lock.name}", lock, owners, basis="memory")
