"""pool-starvation: every slot of a bounded pool waits for work that needs a slot.

    pool = ThreadPoolExecutor(1)
    def outer():
        return pool.submit(inner).result()
    pool.submit(outer).result()

The witness is a ring, with no lock in it, through a wait for a slot. A pool that has lent out all
that it has is a witness too, if no one is on the way to give anything back.
"""

from hangcheck.causes.finding import Finding, own_line, waits
from hangcheck.graph.sets import StuckSet
from hangcheck.graph.walks import Edges, named_edges, rings, sure_edges
from hangcheck.scene.actors import Actor
from hangcheck.scene.waits import EXCLUSIVE


def find(stuck: StuckSet, actors: list[Actor]) -> Finding | None:
    return _find_ring(stuck, actors, _strong_edges)


def find_at_end(stuck: StuckSet, ends: list[Actor]) -> Finding | None:
    """That a pool's workers wait for queued work is only inferred, so a dead worker comes first."""
    if finding := _find_ring(stuck, [*stuck.awaited, *stuck.others], named_edges):
        return finding
    for actor in (actor for actor in ends if actor.wait.kind == "stock"):
        summary = f"{waits(actor)}, and all are in use."
        return Finding("pool-starvation", summary, [actor], end="a slot that no one gives back")
    return None


def _strong_edges(actor: Actor) -> list[Actor]:
    """A wait on a plain event or queue may be for anything, but these kinds are for a slot."""
    return named_edges(actor) if actor.wait.kind in ("stock", "native") else sure_edges(actor)


def _find_ring(stuck: StuckSet, actors: list[Actor], edges: Edges) -> Finding | None:
    for ring in rings(actors, edges):
        if any(actor.wait.kind in EXCLUSIVE for actor in ring) or stuck.graph.can_move(ring[0]):
            continue
        for actor in (actor for actor in ring if actor.wait.relation == "slot"):
            return _slots(actor) if actor.wait.kind == "stock" else _workers(actor)
        # Permits of two semaphores in a ring are a lock cycle, and a lone holder deadlocks itself.
        askers = [actor for actor in ring if actor.wait.kind == "semaphore"]
        is_alone = len(ring) == 1 and len(ring[0].wait.blocked_by) == 1
        if len({actor.wait.resource.identity for actor in askers}) == 1 and not is_alone:
            return _slots(askers[0])
    return None


def _workers(waiter: Actor) -> Finding:
    workers = sorted(waiter.wait.awaited, key=lambda worker: worker is not waiter)
    count = len(workers)
    who = "The pool's only worker waits" if count == 1 else f"All {count} workers of a pool wait"
    summary = f"{who} for work that is queued on the same pool, and no worker is left to run it."
    fix = (
        f"Give the work that is awaited at {own_line(waiter)} a pool of its own, or call it "
        "directly. More workers only raise the load at which it hangs."
    )
    return Finding("pool-starvation", summary, workers, fix if waiter.user_frame else "")


def _slots(waiter: Actor) -> Finding:
    holders = waiter.wait.awaited
    who = "a caller that waits" if len(holders) == 1 else f"{len(holders)} callers that wait"
    fix = (
        f"Release a slot before asking for another at {own_line(waiter)}, "
        "or pass on the one that is held. A larger limit only raises the load at which it hangs."
    )
    return Finding(
        "pool-starvation",
        f"Every slot of {waiter.wait.resource.name} is taken by {who} for work that needs another "
        "slot.",
        [waiter, *holders],
        fix if waiter.user_frame else "",
    )
