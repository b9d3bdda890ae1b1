"""A library hands work to another thread or task, and waits on a future or event of its own."""

from dataclasses import replace

from hangcheck.scene.actors import Actor, package, referred_to
from hangcheck.scene.index import Scene, per_scene
from hangcheck.scene.waits import Wait

_MOST_REFERRERS = 64


def infer(scene: Scene, actor: Actor) -> Wait | None:
    wait = actor.wait
    if wait.kind not in ("future", "event") or not wait.resource.key:
        return None
    if wait.blocked_by or wait.is_idle or wait.relation != "direct":
        return None
    found = _runners(scene, actor) or ([] if wait.possible_wakers else _blocked_loops(scene, actor))
    if found:
        return replace(wait, blocked_by=found, possible_wakers=[], basis="memory")
    tasks = [] if wait.possible_wakers else _tasks_beside(scene, actor)
    return replace(wait, possible_wakers=tasks, basis="memory") if tasks else None


def _tasks_beside(scene: Scene, actor: Actor) -> list[Actor]:
    """A library starts a task, and has a callback pass its result on to a future of its own."""
    key = actor.wait.resource.key
    futures = [key, *actor.obj(key).links.get("tied", ())] if actor.called_package else []
    referrers = (pair for each in futures for pair in scene.referrers(actor.process, each))
    frames = [frame for _, frame in referrers if package(frame) == actor.called_package]
    keys = dict.fromkeys(referred_to(frames[:_MOST_REFERRERS]))
    tasks = (task for each in keys for task in scene.find(actor.process, "task", each))
    return [task for task in tasks if task is not actor]


def _runners(scene: Scene, actor: Actor) -> list[Actor]:
    """The actors in whose frames the same library keeps the other side of the future or event."""
    key = actor.wait.resource.key
    packages = set(map(package, actor.library_frames)) - scene.libraries.machinery
    referrers = scene.referrers(actor.process, key)[:_MOST_REFERRERS] if packages else []
    found = {
        other: None
        for other, frame in referrers
        if package(frame) in packages
        if other is not actor and other.wait.resource.key != key and not other.wait.is_idle
    }
    # A task that is running is on its thread's stack too, and the thread shows what it does.
    return [other for other in found if found.keys().isdisjoint(other.wait.loop_thread)]


def _blocked_loops(scene: Scene, actor: Actor) -> list[Actor]:
    """Work for an event loop does not even begin while that loop's thread is blocked."""
    named = actor.caller.refs.values() if actor.caller and actor.thread else ()
    by_loop = _blocked_threads_by_loop(scene, actor.process.pid) if named else {}
    return [by_loop[key] for key in set(named) if by_loop.get(key, actor) is not actor]


@per_scene
def _blocked_threads_by_loop(scene: Scene, pid: int) -> dict[int, Actor]:
    found: dict[int, Actor] = {}
    for thread in (a for a in scene.by_process[pid] if "blocks loop" in a.marks and a.syscall):
        loops = {each.task.loop for each in thread.tasks if each.task}  # uvloop leaves no frame.
        loops.update(referred_to(f for f in thread.frames if f.name == "run_forever" and f.module))
        found |= dict.fromkeys(loops, thread)
    return found
