"""A library can hold its own lock in ways that no frame shows.

So if no holder is seen, the lock is not called abandoned for as long as someone is in the middle of
that library's code. The likeliest holder is an actor that has got past the line where the waiter
stands, or else one that the library has called back.
"""

from dataclasses import replace

from hangcheck.scene.actors import Actor, is_outside_python, package
from hangcheck.scene.holders import is_free
from hangcheck.scene.index import Scene, per_scene
from hangcheck.scene.waits import Wait


def infer(scene: Scene, actor: Actor) -> Wait | None:
    wait, name = actor.wait, actor.called_package
    if wait.kind != "lock" or wait.awaited or not wait.resource.key or not name:
        return None
    if is_free(actor, wait.resource.key) or wait.missing:
        return None
    inside = _further_on(scene, actor) or _called_back(scene, actor)
    # Another waiter for the same lock does not hold it, but this one may, further out.
    holders = [other for other in inside if other.wait.resource.key != wait.resource.key]
    if not (holders := holders or [each for each in inside if each is actor]):
        return None
    note = f"The lock names no holder, but {holders[0].title} is inside the same library."
    return replace(wait, possible_wakers=holders, relation="holder", basis="text", notes=[note])


def _further_on(scene: Scene, waiter: Actor) -> list[Actor]:
    here = waiter.frames[0]
    pid = None if waiter.wait.resource.is_shared else waiter.process.pid
    return [actor for actor, line in _inside(scene, pid, here.file, here.name) if line > here.line]


@per_scene
def _inside(scene: Scene, pid: int | None, file: str, function: str) -> list[tuple[Actor, int]]:
    """Each actor that is in this function, with its line there."""
    return [
        (actor, frame.line)
        for actor in (scene.actors if pid is None else scene.by_process[pid])
        for frame in actor.frames
        if (frame.file, frame.name) == (file, function)
    ]


def _called_back(scene: Scene, waiter: Actor) -> list[Actor]:
    """One library may take another's lock, so all that the waiter has gone through count."""
    names = dict.fromkeys(map(package, filter(is_outside_python, waiter.library_frames)))
    groups = (_called_by(scene, waiter.process.pid, name) for name in names)
    return list(dict.fromkeys(actor for group in groups for actor in group))


@per_scene
def _called_by(scene: Scene, pid: int, name: str) -> list[Actor]:
    return [actor for actor in scene.by_process[pid] if name in map(package, actor.outer_frames)]
