"""The fix for a ring of waits, in the user's own names and lines."""

from hangcheck.causes.finding import is_own_wait, listed, own_line
from hangcheck.model import paths
from hangcheck.scene.actors import Actor
from hangcheck.scene.holders import taken_at
from hangcheck.scene.index import Scene
from hangcheck.scene.naming import distinct_name
from hangcheck.scene.waits import LOCKS


def ring_fix(scene: Scene, ring: list[Actor]) -> str:
    """Each actor of the ring holds what the actor before it awaits."""
    askers = [actor for actor in ring if actor.wait.kind in LOCKS]
    if not all(map(own_line, askers or ring)):
        return ""
    if caller := next((actor for actor in askers if actor.wait.resource.owner), None):
        return _around_library(askers, caller)
    # A dump knows a lock only by its expression, so there two locks may look like one.
    if len(askers) == len(ring) or len({actor.wait.resource.identity for actor in askers}) > 1:
        return _same_order(scene, ring)
    if askers:
        holder = ring[(ring.index(askers[0]) + 1) % len(ring)]
        line = own_line(holder)
        return line and f"Release {askers[0].wait.resource.name} before the wait at {line}."
    if all(map(is_own_wait, ring)):
        lines = " or ".join(dict.fromkeys(map(own_line, ring[:3])))
        return f"Before the wait at {lines}, signal the other side or hand over its result."
    return ""


def _same_order(scene: Scene, ring: list[Actor]) -> str:
    pairs = zip(ring[-1:] + ring[:-1], ring, strict=True)
    taken = [frame for waiter, holder in pairs if (frame := taken_at(scene, waiter, holder))]
    if len(taken) < len(ring) or not all(actor.wait.kind == "lock" for actor in ring):
        lines = listed(filter(None, map(own_line, ring)))
        return f"Take the locks in the same order on the way to {lines}."
    where = f"{taken[-1].name}() ({paths.at(taken[-1].file, taken[-1].line)})"
    held, wanted = (_short_name(scene, actor) for actor in ring[-2:])
    if len({(frame.file, frame.line) for frame in taken}) < len(ring) or held == wanted:
        is_shared = ring[-1].wait.resource.is_shared
        key = "a key that is the same in every process" if is_shared else "id"
        return (
            f"{where} takes its locks in the order of its arguments. Take them in the same order "
            f"for all arguments: sort them first, by {key}."
        )
    model = f"the same order as in {taken[0].name}()"
    why = model if len(ring) == 2 else "so that all use the same order"
    return f"Take {wanted} before {held} in {where}, {why}."


def _short_name(scene: Scene, waiter: Actor) -> str:
    lock = waiter.wait.resource
    name = distinct_name(scene, waiter, lock.key, lock.expression)
    return f"`{name}`" if name else lock.name


def _around_library(askers: list[Actor], caller: Actor) -> str:
    """The user cannot reorder a library's locks, only their own calls."""
    locks, name = [actor.wait.resource for actor in askers], caller.wait.resource.owner
    if own := [actor.wait.resource.name for actor in askers if is_own_wait(actor)]:
        return (
            f"The other lock belongs to {name}. Release {listed(own)} before calling it"
            f"{caller.where}, or do not take it in the code that {name} calls."
        )
    if len({lock.identity for lock in locks}) > 1:
        if len(set(map(own_line, askers))) < len(askers):
            return ""  # All make the same call, so the order is not the user's doing.
        return (
            f"These locks belong to {name}. Make the calls that lead to "
            f"{listed(map(own_line, askers))} in the same order everywhere, or put one lock of "
            "your own around them."
        )
    return (
        f"The lock belongs to {name}. End the call or transaction that holds it before waiting for "
        f"the thread that needs it{caller.where}, or collect that work and do it afterwards."
    )
