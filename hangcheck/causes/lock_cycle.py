"""lock-cycle: threads, tasks or processes wait on each other in a ring.

    def pay():                  def audit():
        with accounts:              with ledger:
            with ledger: ...            with accounts: ...

The witness is the ring.
"""

from hangcheck.causes.finding import Finding, listed
from hangcheck.graph.sets import StuckSet
from hangcheck.graph.walks import all_edges, rings, sure_edges
from hangcheck.model import paths
from hangcheck.model.names import capital
from hangcheck.scene.actors import Actor
from hangcheck.scene.holders import taken_at
from hangcheck.scene.index import Scene
from hangcheck.scene.naming import distinct_name, expression_for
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
        f"{capital(listed(actor.title for actor in ring))} wait for each other in a ring, so none "
        "of them can go on.",
        [last, *(actor for actor in ring if actor is not last)],
        _around_library(ring) or _fix(stuck.scene, ring),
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
    alias = expression_for(scene, holder, lock.key) if lock.key and not lock.is_shared else ""
    if alias not in ("", lock.expression):
        return f"{capital(holder.title)} holds {lock.name}, as `{alias}`."
    return "" if taken_at(scene, waiter, holder) else f"{capital(holder.title)} holds {lock.name}."


def _fix(scene: Scene, ring: list[Actor]) -> str:
    locks = [actor.wait.resource for actor in ring if actor.wait.kind in LOCKS]
    if len({lock.identity for lock in locks}) > 1:
        return _same_order(scene, ring)
    if locks:
        return f"Release {locks[0].name} before waiting for something that needs it."
    return (
        "Break the ring: let one party signal, or hand over its result, before it waits for the "
        "other."
    )


def _same_order(scene: Scene, ring: list[Actor]) -> str:
    """Each actor of the ring holds the lock that the actor before it awaits."""
    pairs = zip(ring[-1:] + ring[:-1], ring, strict=True)
    taken = [frame for waiter, holder in pairs if (frame := taken_at(scene, waiter, holder))]
    if len(taken) < len(ring) or not all(actor.wait.kind == "lock" for actor in ring):
        return "Take these locks in the same order everywhere."
    where = f"{taken[-1].name}() ({paths.at(taken[-1].file, taken[-1].line)})"
    if len({(frame.file, frame.line) for frame in taken}) < len(ring):
        is_shared = ring[-1].wait.resource.is_shared
        key = "a key that is the same in every process" if is_shared else "id"
        return (
            f"{where} takes its locks in the order of its arguments. Take them in the same order "
            f"whatever those are: sort them first, by {key}."
        )
    held, wanted = (_short_name(scene, actor) for actor in ring[-2:])
    model = f"the same order as in {taken[0].name}()"
    why = model if len(ring) == 2 else "so that all use the same order"
    return f"Take {wanted} before {held} in {where}, {why}."


def _short_name(scene: Scene, waiter: Actor) -> str:
    lock = waiter.wait.resource
    name = distinct_name(scene, waiter, lock.key, lock.expression)
    return f"`{name}`" if name else lock.name


def _around_library(ring: list[Actor]) -> str:
    """The user cannot reorder a library's locks, only their own calls."""
    locks = [actor.wait.resource for actor in ring if actor.wait.kind in LOCKS]
    caller = next((a for a in ring if a.wait.kind in LOCKS and a.wait.resource.owner), None)
    if caller is None:
        return ""
    name = caller.wait.resource.owner
    if own := [lock.name for lock in locks if not lock.owner]:
        return (
            f"The other lock belongs to {name}. Release {listed(own)} before calling it"
            f"{caller.where}, or do not take it in the code that {name} calls."
        )
    if len({lock.identity for lock in locks}) > 1:
        return (
            f"These locks belong to {name}. Make the calls to it in the same order everywhere, or "
            "put one lock of your own around them."
        )
    return (
        f"The lock belongs to {name}. End the call or transaction that holds it before waiting for "
        f"the thread that needs it{caller.where}, or collect that work and do it afterwards."
    )
