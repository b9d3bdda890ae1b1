"""orphaned-wait: a queue, event, condition or future that no one alive will satisfy.

    for line in lines:
        jobs.put(line)      # The consumer has left its loop, and the queue is full.

The witness is a wait that is understood, and whose would-be suppliers have ended or wait too.
"""

from hangcheck.causes.finding import Finding, listed, plural, waits
from hangcheck.graph.sets import StuckSet
from hangcheck.graph.unknowns import unknown_at
from hangcheck.model import paths
from hangcheck.scene.actors import Actor
from hangcheck.scene.holders import is_free
from hangcheck.scene.usage import sites_on
from hangcheck.scene.waits import OPEN

_FIXES = {
    "get": (
        "Send an end marker to every consumer on every path, from a `finally` and with a blocking "
        "put()."
    ),
    "put": (
        "Keep a consumer running for as long as anything is put, or stop the producer when the "
        "consumer stops."
    ),
    "drain": (
        "Call task_done() for every get(), in a `finally`, and keep a consumer running until the "
        "queue is empty."
    ),
    "event": (
        "Set the event on every path, from a `finally`, and do not clear it before the waiter has "
        "seen it."
    ),
    "condition": (
        "Wait with wait_for(predicate), so that an early notify is not lost, and use notify_all()."
    ),
    "future": "Give the future a result or an exception on every path, or cancel it.",
    "result": "Give the future a result or an exception on every path, or cancel it.",
    "semaphore": "Release the semaphore on every path, best by taking it with `with`.",
}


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
    return bool(names) and not (is_unseen and names == ["SIGINT"])


def _describe(stuck: StuckSet, actor: Actor) -> Finding:
    wait, evidence = actor.wait, []
    values = actor.obj(wait.resource.key).values
    if wait.kind == "drain" and "unfinished_tasks" in values:
        left = plural(values["unfinished_tasks"], "item")
        evidence.append(f"Not marked done: {left}. Still in the queue: {values.get('size', 0)}.")
    if wait.kind == "lock":
        evidence.append("The lock is free, so its wake-up was lost.")
    elif sites := sites_on(stuck.scene, wait, only_sure=True):
        places = listed(f"{site.method}() at {paths.at(site.file, site.line)}" for site in sites)
        evidence.append(f"It would be ended by {places}.")
    is_servers = wait.kind in ("event", "future", "get") and stuck.graph.has_listener
    return Finding(
        "orphaned-wait",
        f"{waits(actor)}, and no one who could provide that is on the way.",
        [actor],
        _FIXES.get(wait.kind, ""),
        evidence=evidence,
        end="no one: every other party has ended, or waits too",
        is_idle=is_servers or stuck.parks.get(actor) == "sure",
    )
