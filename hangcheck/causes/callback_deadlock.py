"""callback-deadlock: a callback on a runtime's own thread waits for work that only it can do.

    async def main():
        loop = asyncio.get_running_loop()
        asyncio.run_coroutine_threadsafe(work(), loop).result()    # This blocks that very loop.

The witness is a ring, with no lock in it, through a thread that a runtime needs back. Such a thread
is known in one of two ways: a library module marks it `in callback`, or a general rule gives its
wait the relation `dispatcher`.
"""

from hangcheck.causes.finding import Finding, own_line, waits
from hangcheck.graph.inferences.native_crews import is_native_thread, may_belong_to
from hangcheck.graph.sets import StuckSet
from hangcheck.graph.walks import all_edges, follow
from hangcheck.model.names import capital
from hangcheck.scene.actors import Actor
from hangcheck.scene.waits import EXCLUSIVE, OPEN


def find(stuck: StuckSet, actors: list[Actor]) -> Finding | None:
    for actor in actors:
        wait = actor.wait
        if wait.relation == "dispatcher" and actor in wait.awaited:
            if not stuck.graph.can_move(actor):
                return _describe(actor, [])
        elif (ring := _ring_through_callback(actor)) is not None:
            return _describe(actor, ring)
    return None


def _ring_through_callback(actor: Actor) -> list[Actor] | None:
    """The actors whom a callback waits for, if they in turn wait for its thread."""
    wait = actor.wait
    if "in callback" not in actor.marks or "exiting" in actor.marks or wait.is_idle:
        return None
    if wait.kind not in (*OPEN, "join"):
        return None
    reached = follow(wait.awaited, all_edges)
    if any(other.wait.kind in EXCLUSIVE for other in reached):
        return None  # A lock in the ring makes it a lock cycle.
    # Work that a loop's own thread hands to that loop has not even become a task.
    is_unscheduled = "blocks loop" in actor.marks and wait.kind == "future" and not wait.blocked_by
    return list(reached) if actor in reached or is_unscheduled else None


def _describe(actor: Actor, ring: list[Actor]) -> Finding:
    library = actor.marks.get("in callback")
    runtime = actor.wait.resource.owner or (library.name if library else "")
    worker, line = "task" if actor.task else "thread", own_line(actor)
    return Finding(
        "callback-deadlock",
        f"{capital(actor.title)} runs a callback{f' for {runtime}' if runtime else ''}, and "
        f"{actor.wait.text}. That needs this same {worker}, which is busy with the callback.",
        list(dict.fromkeys([actor, *ring])),
        f"Return from the callback at once, and make the call at {line} in another {worker}."
        if line
        else "",
        end="" if actor in ring else f"this very {worker}, once the callback has returned",
    )


def find_behind_spinner(stuck: StuckSet, workers: list[Actor]) -> Finding | None:
    """A native call spins until its own thread is done, whose callback needs that call's lock."""
    (holder, *others), name = workers, workers[0].called_package
    if others or not name or not (holder.activity and holder.activity.pinned):
        return None
    for actor in stuck.scene.peers(holder):
        needs_lock = actor.thread and actor.thread.mutex_owner and actor.wait.blocked_by == [holder]
        if not needs_lock or actor.called_package != name:
            continue
        if is_native_thread(actor) and may_belong_to(actor, name):
            return Finding(
                "callback-deadlock",
                f"{waits(actor)}, in a callback on a thread of {name}. {capital(holder.title)} "
                f"keeps that lock until its own call{holder.where} is done.",
                [actor, holder],
                f"In the callback{actor.where}, use another connection or object of {name}'s.",
                evidence=[f"{capital(holder.title)} uses the CPU, but stays in that one call."],
            )
    return None
