"""collective-mismatch: peers wait at a barrier or collective that one of them never reaches.

    if rank != 0:
        barrier.wait()

The witness is a waiter at the barrier, while no missing party is on its way there. The ranks of a
job are compared in `diagnose/job.py`.
"""

from hangcheck.causes.finding import Finding, is_own_wait, own_line, waits
from hangcheck.graph.sets import StuckSet
from hangcheck.model.names import capital
from hangcheck.scene.actors import Actor
from hangcheck.scene.waits import Collective


def find(stuck: StuckSet, ends: list[Actor]) -> Finding | None:
    # A paste of several ranks has no launcher that waits for them.
    pasted = stuck.others if stuck.snapshot.origin == "dump" else []
    for actor in (*stuck.awaited, *pasted):
        if isinstance(operation := actor.wait.resource, Collective):
            return _collective(actor, operation)
    waiter = next((a for a in (*stuck.awaited, *stuck.others) if a.wait.kind == "barrier"), None)
    if waiter is None or (waiter.has_time_limit and stuck.snapshot.origin == "dump"):
        return None
    absent = waiter.wait.possible_wakers
    is_only_late = any(each.wait.kind == "outside" or stuck.graph.can_move(each) for each in absent)
    return None if is_only_late else _barrier(stuck, waiter)


def _collective(actor: Actor, operation: Collective) -> Finding:
    is_local = operation.is_among_devices and actor.process.world <= 1
    peers = "devices" if is_local else "ranks"
    run_all = "Run every rank under `hangcheck run --job DIR` to see which one is missing."
    return Finding(
        "collective-mismatch",
        f"{waits(actor)}, which not all of its {peers} have reached.",
        [actor],
        evidence=[] if is_local else [run_all],
        end=f"the {peers} that have not arrived",
    )


def _barrier(stuck: StuckSet, waiter: Actor) -> Finding:
    barrier, absent = waiter.wait.resource, waiter.wait.possible_wakers
    at_barrier = (actor for actor in stuck.graph.actors if actor.wait.kind == "barrier")
    arrived = [actor for actor in at_barrier if actor.wait.resource.identity == barrier.identity]
    parties = waiter.obj(barrier.key).values.get("parties")
    count = f"{len(arrived)} of {parties}" if parties else str(len(arrived))
    fix = (
        f"Make every party reach {barrier.name} at {own_line(waiter)} the same number of times, or "
        "have one that leaves early call its abort()."
    )
    rest = "wait for something else" if absent else "have ended, or never come to it"
    return Finding(
        "collective-mismatch",
        f"{capital(barrier.name)} was reached by only {count} parties. The others {rest}.",
        [*arrived, *absent],
        fix if is_own_wait(waiter) else "",
        end="" if absent else "the parties that never arrive",
    )
