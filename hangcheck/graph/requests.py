"""Which waits of a server are worth a word once they have lasted.

A request is held up if it blocks an event loop, waits for something inside the program, or waits
for anything at all while no worker is left. A wait for its own client never counts. Nor does a
subscription, such as a long poll's wait for news, which is meant to last.
"""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from hangcheck.graph.graph import Graph
from hangcheck.graph.inferences.request_parts import passes_on
from hangcheck.graph.progress import advances
from hangcheck.graph.walks import follow, sure_edges
from hangcheck.scene.actors import Actor
from hangcheck.scene.usage import sites_on
from hangcheck.scene.waits import LOCKS

Reason = Literal["blocks loop", "queues", "waits inside", "circles", "no worker left"]

_OUTWARD = ("outside", "reply", "native", "unknown", "sleep", "running", "gil", "signal")
_NEWS = ("event", "condition", "get", "future")


class HoldUp(NamedTuple):
    head: Actor
    """The actor that has the request, or else the waiter itself."""
    waiter: Actor
    """The actor whose wait it is: the head, or one to which the head has handed its work."""
    reason: Reason
    seconds: float


def is_server(graph: Graph) -> bool:
    """Whether the program is there to take requests. A metrics thread does not make it so."""
    mains = (actor for actor in graph.actors if actor.is_main or actor.task)
    return any(map(_serves, mains)) or any(map(has_request, graph.actors))


def _serves(actor: Actor) -> bool:
    ends = map(actor.process.descriptors.get, actor.syscall.fds if actor.syscall else ())
    listens = any(end and end.kind == "listener" for end in ends)
    return any(listens or actor.libraries.is_frame("serves", frame) for frame in actor.frames)


def has_request(actor: Actor) -> bool:
    """A test is left out: it is the main thread's own work, and is judged as that."""
    return bool(actor.request and actor.request.sort != "test" and actor.user_frame)


def hold_ups(graph: Graph) -> list[HoldUp]:
    """All waits of these sorts, however young. The caller decides how long is too long."""
    found = list(_blocked_loops(graph)) if is_server(graph) else []
    blockers = {each.waiter for each in found}
    for actor in graph.actors:
        if (
            actor in blockers
            or actor.was_reported
            or not blockers.isdisjoint(actor.wait.blocked_by)
        ):
            continue
        if actor.request and actor.request.sort != "test":
            found += _of_request(graph, actor)
        elif actor.user_frame and _queues(actor) and _is_behind_the_outside(actor):
            found.append(HoldUp(actor, actor, "queues", actor.waited))
    return found


def _blocked_loops(graph: Graph) -> Iterator[HoldUp]:
    """A loop's thread that never runs is blocked. So is one that stays in a single request."""
    for thread in (a for a in graph.actors if "blocks loop" in a.marks and a.user_frame):
        tasks = [peer for peer in graph.scene.peers(thread) if peer.task]
        is_alone = not any(task.has_moved for task in tasks if task.task and task.task.awaits)
        in_request = thread.request.seconds if thread.request and is_alone else 0
        yield HoldUp(thread, thread, "blocks loop", max(thread.waited, in_request))


def _of_request(graph: Graph, head: Actor) -> Iterator[HoldUp]:
    doers = follow([head], _handed_to)
    ends = [actor for actor in doers if not _handed_to(actor)]
    if not ends:  # The work has been handed round in a ring.
        yield HoldUp(head, head, "waits inside", head.waited)
    is_limited = any(map(_has_time_limit, doers))
    for waiter in ends:
        if _awaits_client(waiter) or waiter.wait.is_idle or passes_on(waiter):
            continue
        seconds = min(head.age, waiter.waited)
        if reason := _reason(graph, head, waiter, is_limited):
            yield HoldUp(head, waiter, reason, seconds)
        elif _is_parked_on_others(waiter) and (crew := _crew(graph, head)):
            yield HoldUp(head, waiter, "no worker left", min(seconds, *(a.age for a in crew)))


def _handed_to(actor: Actor) -> list[Actor]:
    """The tasks, threads or children that do this actor's work, as opposed to being in its way."""
    is_end = _queues(actor) or actor.wait.relation == "dispatcher" or _awaits_client(actor)
    return [] if is_end else actor.wait.blocked_by


def _queues(actor: Actor) -> bool:
    wait = actor.wait
    is_turn = wait.kind in (*LOCKS, "stock", "put") or wait.relation in ("slot", "holder")
    return is_turn and not wait.is_idle


def _reason(graph: Graph, head: Actor, waiter: Actor, is_limited: bool) -> Reason | None:
    wait, activity = waiter.wait, waiter.activity
    if _queues(waiter):
        return "queues"
    # A long poll meets an exception each time that its own short wait runs out.
    fails = activity and activity.failure not in ("", "CancelledError") and wait.kind not in _NEWS
    is_stream = head.request and head.request.is_stream
    if waiter.circles and (waiter.is_busy or fails) and not is_stream:
        return "circles"
    if wait.kind in _OUTWARD or wait.relation == "relay" or wait.kind == "loop":
        return None
    if wait.kind in _NEWS and _subscribes(graph, head, waiter, is_limited):
        return None
    return None if any(map(advances, wait.possible_wakers)) else "waits inside"


def _subscribes(graph: Graph, head: Actor, waiter: Actor, is_limited: bool) -> bool:
    """Whether a wait for an event or a message may be meant to last until there is news."""
    wait, process = waiter.wait, waiter.process
    if any(wait.resource.key in death.touched for death in process.deaths):
        return False
    if head.request and head.request.is_stream:
        return True
    if waiter.caller and not waiter.caller.user and not wait.resource.expression:
        return False  # A library waits for a thing of its own, such as a connection from its pool.
    if is_limited or wait.kind in ("get", "condition") or any(f.loop for f in waiter.user_frames):
        return True
    # An event that the whole module shares is a broadcast, if there is code that sets it.
    sites = sites_on(graph.scene, wait, only_sure=True)
    return any(site.scope == "<module>" for site in sites)


def _has_time_limit(actor: Actor) -> bool:
    is_in_wait_for = any(actor.libraries.is_frame("time limit", f) for f in actor.frames)
    return (
        actor.has_time_limit
        or is_in_wait_for
        or bool(actor.request and actor.request.has_time_limit)
    )


def _awaits_client(actor: Actor) -> bool:
    end = actor.wait.descriptor
    is_in_server = any(actor.libraries.is_frame("awaits client", f) for f in actor.library_frames)
    return is_in_server or bool(end and end.accepted)


def _is_parked_on_others(actor: Actor) -> bool:
    """Computing is work, and so is a plain sleep. A poll that comes to nothing is a wait."""
    if actor.wait.kind in ("sleep", "running", "gil"):
        return actor.circles
    return actor.circles or not advances(actor) or actor.activity is None


def _crew(graph: Graph, worker: Actor) -> list[Actor]:
    """All who could take the next request in this one's place; none if more would be started."""
    if worker.thread is None or worker.request is None or "blocks loop" in worker.marks:
        return []
    if worker.is_main:
        process, entry = worker.process, _entry(worker)
        siblings = (a for a in graph.actors if a.is_main and a.process.ppid == process.ppid)
        return [each for each in siblings if _entry(each) == entry]
    peers = [a for a in graph.scene.peers(worker) if a.thread and _entry(a) == _entry(worker)]
    if "pooled" in worker.marks:  # The process may have other pools, whose workers look the same.
        busy = [a for a in peers if a.request]
        return busy if len(busy) >= worker.request.most_workers > 0 else []
    is_standing = any(worker.libraries.is_frame("standing worker", f) for f in worker.frames)
    return peers if is_standing else []


def _entry(actor: Actor) -> list[str]:
    """The outermost functions, which all workers of one sort have in common."""
    return [frame.function for frame in actor.frames[-3:]]


def _is_behind_the_outside(actor: Actor) -> bool:
    """Whether those in the way of a waiter with no request only wait, for the outside."""
    ends = [each for each in follow([actor], sure_edges) if not each.wait.blocked_by]
    return all(
        each.wait.kind == "outside" and not (each.wait.is_idle or each.has_moved) for each in ends
    ) and bool(ends)
