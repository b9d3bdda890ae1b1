"""Edges between pasted threads that memory would show: to a future's runner, the GIL's keeper, a
pipe's reader."""

import re
from collections import defaultdict
from dataclasses import replace

from hangcheck.graph.text import lines, symbols
from hangcheck.graph.text.calls import logged
from hangcheck.scene.actors import Actor
from hangcheck.scene.index import Scene, per_scene
from hangcheck.scene.waits import OPEN, Wait

_PIPED = re.compile(r"std(out|err) ?= ?[\w.]*PIPE")
_MOST_RUNNERS = 64


@per_scene
def _executors(scene: Scene, pid: int) -> dict[str, list[Actor]]:
    """The workers of each thread pool, by the start of their names."""
    pools = defaultdict(list)
    for worker in scene.running(scene.processes[pid], "concurrent.futures.thread", "_worker"):
        prefix, _, number = worker.name.rpartition("_")
        pools[prefix if number.isdigit() else ""].append(worker)
    return pools


@per_scene
def _runners(scene: Scene, pid: int) -> list[Actor]:
    workers = (worker for pool in _executors(scene, pid).values() for worker in pool)
    return [w for w in workers if not w.wait.is_idle and w.wait.kind != "future"][:_MOST_RUNNERS]


@per_scene
def _starved_pools(scene: Scene, pid: int) -> dict[Actor, list[Actor]]:
    """Each worker of a pool in which all wait for a future, with that pool."""
    pools = _executors(scene, pid).values()
    starved = (pool for pool in pools if all(worker.wait.kind == "future" for worker in pool))
    return {worker: pool for pool in starved for worker in pool}


def infer_runner(scene: Scene, actor: Actor) -> Wait | None:
    """A future's runner is one of the busy workers, unless an event loop was handed the work."""
    wait, pid = actor.wait, actor.process.pid
    if wait.kind != "future" or wait.blocked_by:
        return None
    if runners := _runners(scene, pid):
        is_loops = "in callback" in actor.marks and "in cell" not in actor.marks
        return None if is_loops else replace(wait, blocked_by=runners, basis="text")
    pool = _starved_pools(scene, pid).get(actor)
    return replace(wait, blocked_by=pool, relation="slot", basis="text") if pool else None


@per_scene
def _gil_keeper(scene: Scene, pid: int) -> Actor | None:
    """The thread that keeps the GIL in one native call, where the dump does not say so outright."""
    peers = scene.by_process[pid]
    is_wanted = any(peer.wait.kind == "gil" for peer in peers)
    if holder := next((peer for peer in peers if peer.thread and peer.thread.has_gil), None):
        searches = symbols.runs_regex(holder) or any(map(lines.searches, holder.frames[:1]))
        is_blocked = symbols.is_blocked(holder) or (is_wanted and logged(holder).active is False)
        return holder if searches or is_blocked else None
    if not is_wanted or any(p.wait.kind == "running" and not symbols.runs_regex(p) for p in peers):
        return None
    keepers = [peer for peer in peers if peer.wait.kind != "gil" and symbols.may_keep_gil(peer)]
    return next((each for each in keepers if symbols.is_blocked(each) or len(keepers) == 1), None)


def infer_gil_holder(scene: Scene, actor: Actor) -> Wait | None:
    wait, keeper = actor.wait, _gil_keeper(scene, actor.process.pid)
    if keeper is None and wait.kind == "gil" and not wait.blocked_by:
        running = [peer for peer in scene.peers(actor) if peer.wait.kind == "running"]
        return replace(wait, possible_wakers=running)
    if keeper is None or keeper is actor or not (actor.frames or wait.kind == "gil"):
        return None
    # Few tools say who wants the GIL. Any other thread would need it to go on.
    return Wait("gil", "needs the GIL to go on", blocked_by=[keeper], basis="text")


def infer_pipe_reader(scene: Scene, actor: Actor) -> Wait | None:
    """A write to a file does not last, so a blocked one is to a pipe, which a parent would read."""
    wait, frame = actor.wait, actor.user_frame
    if wait.kind == "write" and not wait.blocked_by:
        others = (a for a in scene.actors if a.process is not actor.process)
        return replace(wait, blocked_by=[a for a in others if a.wait.kind == "child"][:1])
    if wait.kind != "child" or not frame or not actor.waiting_frames:
        return None
    above = lines.source_of(scene, frame.file, frame.line - 6, frame.line - 1) + frame.source
    if actor.waiting_frames[-1].name in ("wait", "call", "check_call") and _PIPED.search(above):
        note = "The child's output goes to a pipe, which the dump does not show."
        return replace(wait, relation="full pipe", basis="text", notes=[note])
    return None


def infer_blocked_callback(scene: Scene, actor: Actor) -> Wait | None:
    """A callback waits for a result, or blocks an event loop while every other thread waits too."""
    wait = actor.wait
    if "in callback" not in actor.marks or wait.relation != "direct":
        return None
    if "blocks loop" in actor.marks:
        is_candidate = (
            wait.kind == "event" and logged(actor).among_all and "in cell" not in actor.marks
        )
        waits = (peer.wait for peer in scene.actors)
        is_own = is_candidate and all(w.is_idle or w.kind in (*OPEN, "join") for w in waits)
    else:
        is_own = wait.kind in ("future", "result")
    return (
        replace(wait, blocked_by=[actor], relation="dispatcher", basis="text") if is_own else None
    )


@per_scene
def _at_work(scene: Scene) -> list[Actor]:
    resting = ("get", "join", "child")
    return [
        a
        for a in scene.actors
        if a.user_frame and not a.wait.is_idle and a.wait.kind not in resting
    ]


def infer_waker_outside(scene: Scene, actor: Actor) -> Wait | None:
    """Anyone could end this wait, and every other thread with work to do awaits a peer."""
    wait = actor.wait
    if (
        wait.kind not in OPEN
        or wait.awaited
        or wait.missing
        or wait.is_idle
        or actor.has_time_limit
    ):
        return None
    if wait.kind in ("stock", "barrier") or wait.relation != "direct":
        return None
    others = (other for other in _at_work(scene) if other is not actor)
    if not all(other.wait.kind == "outside" for other in others):
        return None
    wakers = [other for other in _at_work(scene) if other is not actor]
    return replace(wait, possible_wakers=wakers, basis="text") if wakers else None
