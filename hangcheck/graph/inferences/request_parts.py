"""One request may be spread over several tasks, as by a middleware.

    response = await call_next(request)    # A task of its own runs the handler.

The outer task waits on a library's private queue, but what it needs is the inner task's answer.
"""

from collections import defaultdict

from hangcheck.scene.actors import Actor
from hangcheck.scene.index import Scene, per_scene
from hangcheck.scene.waits import Wait, join_wait


@per_scene
def _parts(scene: Scene, pid: int) -> dict[int, list[Actor]]:
    found = defaultdict(list)
    for actor in scene.by_process[pid]:
        if actor.task and actor.request and actor.request.key:
            found[actor.request.key].append(actor)
    return found


def passes_on(actor: Actor) -> bool:
    return any(actor.libraries.is_frame("passes request on", f) for f in actor.library_frames)


def infer(scene: Scene, actor: Actor) -> Wait | None:
    if not (actor.task and actor.request and passes_on(actor)) or actor.wait.blocked_by:
        return None
    parts = _parts(scene, actor.process.pid).get(actor.request.key, [])
    inner = [part for part in parts if not passes_on(part) and actor not in part.wait.blocked_by]
    return join_wait(inner)
