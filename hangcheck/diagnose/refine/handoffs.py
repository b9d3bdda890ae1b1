"""A library hands work to another thread or task, and waits on a future or event of its own."""

from dataclasses import replace

from hangcheck.scene.actors import Actor, Wait, package
from hangcheck.scene.index import Scene


def _runners(scene: Scene, actor: Actor) -> list[Actor]:
    """Those in whose frames the same library keeps the other side of it."""
    wait, names = actor.wait, {package(frame) for frame in actor.below}
    if not (names := names - scene.libraries.machinery - {"asyncio"}):
        return []
    found = [
        other
        for other, frame in scene.referrers(actor.process, wait.key)[:64]
        if package(frame) in names
        if other is not actor and other.wait.key != wait.key and not other.wait.idle
    ]
    # A task that is running is on its thread's stack too.
    return list(dict.fromkeys(a for a in found if set(found).isdisjoint(a.wait.turn)))


def _blocked_loop(scene: Scene, actor: Actor) -> list[Actor]:
    """Work for an event loop does not even begin while that loop's thread is blocked."""
    key = (actor.process.pid, "blocked loops")
    if key not in scene.memo:
        peers = (a for a in scene.by_process[actor.process.pid] if a.thread and a.frames)
        scene.memo[key] = [a for a in peers if a.host and a.host.loop and a.syscall]
    named = set(actor.caller.refs.values()) if actor.caller and actor.thread else ()
    return [a for a in scene.memo[key] if a is not actor and a.host and a.host.loop in named]


def refine(scene: Scene, actor: Actor) -> Wait | None:
    wait = actor.wait
    if wait.kind not in ("future", "event") or not wait.key or wait.on or wait.idle:
        return None
    found = _runners(scene, actor) or ([] if wait.may else _blocked_loop(scene, actor))
    return replace(wait, on=found, may=[]) if found else None
