"""orphaned-wait: a queue, event, condition or future that no one alive will satisfy.

    for line in lines:
        jobs.put(line)      # The consumer has left its loop, and the queue is full.

The witness is a wait that is understood, and whose would-be suppliers have ended or wait too.
"""

from hangcheck.causes.finding import Finding, is_own_wait, own_line, plural, waits
from hangcheck.graph.sets import StuckSet
from hangcheck.graph.unknowns import unknown_at
from hangcheck.scene.actors import Actor
from hangcheck.scene.holders import is_free
from hangcheck.scene.waits import OPEN


def find(stuck: StuckSet, ends: list[Actor]) -> Finding | None:
    # An actor that sleeps or is not understood may yet be the one to end the other waits.
    is_blind = any(a.frames and a.wait.kind == "unknown" and not a.syscall for a in stuck.others)
    if is_blind or any(actor.wait.kind in ("sleep", "unknown") for actor in ends):
        return None
    waiters = (actor for actor in ends if _needs_supplier(actor))
    actor = next((each for each in waiters if not unknown_at(stuck.scene, each)), None)
    if actor is None or not _suppliers_are_gone(stuck, actor):
        return None
    return _describe(stuck, actor)


def _needs_supplier(actor: Actor) -> bool:
    wait = actor.wait
    has_lost_wakeup = wait.kind == "lock" and is_free(actor, wait.resource.key)
    return (wait.kind in OPEN or has_lost_wakeup) and not wait.is_idle


def _suppliers_are_gone(stuck: StuckSet, actor: Actor) -> bool:
    wait, origin = actor.wait, stuck.snapshot.origin
    if wait.kind in ("event", "future") and _awaits_signal(stuck, actor):
        return False
    if origin == "dump":
        return wait.missing is not None and wait.missing.why == "no supplier"
    if origin == "core":  # A core shows one process at one moment.
        calls = [other.syscall for other in stuck.scene.actors if other.thread and other.user_frame]
        all_wait = all(call and not call.timed and call.call in ("futex", "poll") for call in calls)
        return all_wait and not wait.resource.is_shared and not actor.is_in("multiprocessing")
    return True


def _awaits_signal(stuck: StuckSet, actor: Actor) -> bool:
    """Every Python catches SIGINT, so to someone who attached, that alone is only a doubt."""
    names = stuck.signals.get(actor)
    is_unseen = actor.process.handlers is None and stuck.snapshot.origin in ("attach", "core")
    return bool(names) and not (is_unseen and names == ["SIGINT"]) and not stuck.must_end(actor)


def _describe(stuck: StuckSet, actor: Actor) -> Finding:
    wait, evidence = actor.wait, []
    values = actor.obj(wait.resource.key).values
    if wait.kind == "drain" and "unfinished_tasks" in values:
        left = plural(values["unfinished_tasks"], "item")
        evidence.append(f"Not marked done: {left}. Still in the queue: {values.get('size', 0)}.")
    if wait.kind == "lock":
        evidence.append("The lock is free, so its wake-up was lost.")
    is_servers = wait.kind in ("event", "future", "get") and stuck.graph.has_listener
    return Finding(
        "orphaned-wait",
        f"{waits(actor)}, and no thread or task is on its way to provide that.",
        [actor],
        _fix(actor, values) if is_own_wait(actor) and wait.resource.expression else "",
        evidence=evidence,
        end="no one: all others have ended, or wait too",
        is_idle=is_servers or stuck.parks.get(actor) == "sure",
    )


def _fix(actor: Actor, values: dict[str, int]) -> str:
    """The fixes that the wait alone shows. Others come from a suspect, in `suspects/reasons.py`."""
    kind, name, line = actor.wait.kind, actor.wait.resource.expression, own_line(actor)
    loop = actor.user_frame.loop if actor.user_frame else None
    if kind == "get" and loop:
        return (
            f"When the producers are done, put one end marker on `{name}` for each consumer, from "
            f"a `finally`, and leave the loop at {line} on it."
        )
    if kind == "drain" and values.get("size") == 0:
        return f"Call `{name}.task_done()` for every item that is taken, in a `finally`."
    if kind in ("put", "drain"):
        return (
            f"Keep a consumer of `{name}` running until the call at {line} has returned, or skip "
            "that call once the consumer has stopped."
        )
    if kind == "condition" and not loop and not actor.waits_in("threading", "wait_for"):
        return f"At {line}, use `{name}.wait_for(predicate)`, so that an early notify is not lost."
    return ""
