"""Who holds the lock on a file, for waits that the kernel does not show."""

from collections.abc import Callable

from hangcheck.scene.actors import Actor, Wait
from hangcheck.scene.index import Scene

Holds = Callable[[Actor, int], bool]
"""Whether an actor is the one of its process that has this descriptor locked."""


def has_descriptor(actor: Actor, fd: int) -> bool:
    return any(actor.obj(key).values.get("fd") == fd for key in actor.uses)


def file_lock_wait(scene: Scene, path: str, holds: Holds) -> Wait:
    """The kernel names a process. Within it, failing a better sign, the main thread stands in."""
    holders: list[Actor] = []
    for process in scene.snapshot.processes:
        for fd in (fd for fd, locked in process.locked.items() if locked == path):
            found = [actor for actor in scene.by_process[process.pid] if holds(actor, fd)]
            holders += found or scene.mains(process.pid)
    name = f"the lock on {path.rpartition('/')[2]}"
    on = list(dict.fromkeys(holders))
    return Wait("file-lock", f"polls for {name}", on, resource=path, name=name, shared=True)
