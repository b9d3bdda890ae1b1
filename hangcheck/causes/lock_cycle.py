"""lock-cycle: threads, tasks or processes wait on each other in a ring.

    def pay():                  def audit():
        with accounts:              with ledger:
            with ledger: ...            with accounts: ...

The witness is the ring.
"""

from hangcheck.causes.finding import Finding, titles
from hangcheck.causes.lock_order import ring_fix
from hangcheck.graph.sets import StuckSet
from hangcheck.graph.walks import all_edges, rings, sure_edges
from hangcheck.model.names import capital
from hangcheck.scene.actors import Actor
from hangcheck.scene.holders import taken_at
from hangcheck.scene.index import Scene
from hangcheck.scene.naming import expression_for
from hangcheck.scene.waits import LOCKS


def find(stuck: StuckSet, actors: list[Actor]) -> Finding | None:
    candidates = (ring for edges in (sure_edges, all_edges) for ring in rings(actors, edges))
    ring = next((ring for ring in candidates if _is_deadlock(stuck, ring)), None)
    if ring is None:
        return None
    # The last lock along the chain is where the ring closes.
    last = next((a for a in reversed(ring) if a.wait.kind in LOCKS and a.user_frame), ring[-1])
    pairs = list(zip(ring, ring[1:] + ring[:1], strict=True))[:6]
    return Finding(
        "lock-cycle",
        f"{capital(titles(ring))} wait for each other in a ring, so none of them can go on.",
        [last, *(actor for actor in ring if actor is not last)],
        ring_fix(stuck.scene, ring),
        evidence=[line for pair in pairs if (line := _holds(stuck.scene, *pair))],
    )


def _is_deadlock(stuck: StuckSet, ring: list[Actor]) -> bool:
    kinds = {actor.wait.kind for actor in ring}
    if (len(ring) < 2 and kinds != {"join"}) or _has_way_out(stuck, ring):
        return False
    if any(map(_is_on_full_pipe, ring)):
        return False  # The full pipe is the earlier cause.
    is_sure = all(actor.wait.blocked_by for actor in ring)
    if "reply" in kinds and not is_sure:
        return False  # A client that merely knows of a resource is not the one to provide it.
    if kinds.intersection(LOCKS) or all(actor.wait.relation == "holder" for actor in ring):
        return True
    if is_sure:
        return not kinds & {"read", "write"}
    # Each would release the next, if only it got past its own wait.
    is_mutual = len({actor.wait.resource.identity for actor in ring}) > 1
    is_mutual &= all(actor.wait.relation == "direct" for actor in ring)
    return is_mutual and kinds in ({"event"}, {"put"}, {"future"})


def _has_way_out(stuck: StuckSet, ring: list[Actor]) -> bool:
    """Any one holder of a semaphore, or writer of a pipe, could end a wait for it."""
    has_choice = any(len(actor.wait.awaited) > 1 and actor.wait.kind != "join" for actor in ring)
    choosers = (actor for actor in ring if actor.wait.kind in ("semaphore", "stock", "read"))
    return has_choice and any(map(stuck.graph.can_move, choosers))


def _is_on_full_pipe(actor: Actor) -> bool:
    """Whether the full pipe is the fault, as when a parent waits for a child that it never reads.

    It is not if the one reader is held up by something else, such as the writer's lock.
    """
    readers = actor.wait.blocked_by
    is_kept_away = len(readers) == 1 and readers[0].wait.kind not in ("read", "child")
    return actor.wait.kind == "write" and not is_kept_away


def _holds(scene: Scene, waiter: Actor, holder: Actor) -> str:
    """A sentence on who holds a lock; empty if the chain says as much."""
    lock = waiter.wait.resource
    if waiter.wait.kind not in LOCKS or waiter.wait.relation == "holder":
        return ""
    if waiter.wait.basis == "text" and holder.wait.resource.identity == lock.identity:
        return ""  # Both use one expression, and a dump cannot say what it stands for in each.
    alias = expression_for(scene, holder, lock.key) if lock.key and not lock.is_shared else ""
    if alias not in ("", lock.expression):
        return f"{capital(holder.title)} holds {lock.name}, as `{alias}`."
    return "" if taken_at(scene, waiter, holder) else f"{capital(holder.title)} holds {lock.name}."
