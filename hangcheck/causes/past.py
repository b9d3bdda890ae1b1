"""An earlier exception that cut short the code which would have ended a wait.

    def work():
        try:
            results.put(1 / 0)
        except Exception:
            logging.exception("no result")
    threading.Thread(target=work).start()
    results.get()

No one has died, so the exception changes no kind. It is added to the verdict's summary.
"""

from collections.abc import Hashable
from dataclasses import replace

from hangcheck.causes.dead_worker import could_end_loop
from hangcheck.causes.finding import Failure, Finding, raised
from hangcheck.graph.sets import StuckSet
from hangcheck.model.names import capital
from hangcheck.model.snapshot import PastEvent, Process
from hangcheck.scene.actors import Actor, first_user_frame
from hangcheck.scene.index import Scene
from hangcheck.scene.usage import SUPPLIES, sites_in

_UNEXPLAINED = ("orphaned-wait", "busy-loop", "exit-blocked", "external-wait", "unknown")
"""The kinds that say that something never came, and not why."""
_MOST_WAITERS = 20
_COULD_HAVE = "that code could have ended the wait"


def with_exception(stuck: StuckSet, finding: Finding) -> Finding:
    """The finding, with the latest exception or cancellation that bears on one of its waits."""
    scene = stuck.scene
    events = [(p, e) for p in scene.snapshot.processes for e in p.past if e.cause]
    if not events or finding.kind not in _UNEXPLAINED:
        return finding
    waiters = [a for a in dict.fromkeys([*finding.witness, *stuck.ends]) if not a.wait.is_idle]
    for process, event in sorted(events, key=lambda pair: -pair[1].time):
        for actor in waiters[:_MOST_WAITERS]:
            if why := _connection(scene, actor, process, event):
                pid = event.pid or (process.pid if process is not actor.process else 0)
                sentence = f"Earlier, {raised(event, pid)}. {capital(why)}."
                failure = Failure(
                    event.frames, f"{capital(raised(event, pid))}.", not event.has_escaped
                )
                return replace(finding, summary=f"{finding.summary} {sentence}", failure=failure)
    return finding


def _connection(scene: Scene, actor: Actor, process: Process, event: PastEvent) -> str:
    """What the exception has to do with the actor's wait; empty if nothing."""
    if event.is_fatal and not event.pid:
        return "that ended the main code" if process is actor.process else ""
    if event.what == "exception" and not first_user_frame(event.frames):
        has_parts = not _touched(scene, process, event).isdisjoint(_parts(scene, actor))
        is_lost = has_parts or _lost_request(scene, actor, process, event)
        return "what it was to deliver was lost" if is_lost else ""
    if event.what == "cancellation":  # Programs cancel tasks on purpose, so reach is not enough.
        has_it = process is actor.process and actor.wait.resource.key in event.touched
        return _COULD_HAVE if has_it and _supplies(scene, actor, event) else ""
    if _is_waiters_own(actor, process, event):
        return ""
    if process is actor.process and not event.pid and could_end_loop(actor, event):
        is_cut_short = event.has_escaped or not _is_running(scene, process, event)
    else:
        has_it = actor.wait.resource.identity in _touched(scene, process, event)
        is_cut_short = has_it and (event.has_escaped or _supplies(scene, actor, event))
    return _COULD_HAVE if is_cut_short else ""


def _touched(scene: Scene, process: Process, event: PastEvent) -> set[Hashable]:
    """An ended child had only copies of its parent's objects, but for those in shared memory."""
    found = {scene.identity(process, key) for key in event.touched}
    return {each for each in found if isinstance(each, str)} if event.pid else found


def _parts(scene: Scene, actor: Actor) -> set[Hashable]:
    """The locks and pipes inside the queue in which an actor waits, which its feeder has too."""
    inside = (frame.refs.get("self", 0) for frame in actor.frames if not frame.user)
    queues = [k for k in {actor.wait.resource.key, *inside} if k and actor.shape(k).queue]
    keys = (key for queue in queues for group in actor.obj(queue).links.values() for key in group)
    return {scene.identity(actor.process, key) for key in keys}


def _lost_request(scene: Scene, actor: Actor, process: Process, event: PastEvent) -> bool:
    """Whether a result is awaited from idle workers, and a courier has dropped a message."""
    wait = actor.wait
    if wait.kind != "result" or wait.blocked_by or wait.possible_wakers or event.pid:
        return False
    senders = (each for each in scene.by_process[process.pid] if each.name == event.actor)
    return process is actor.process and any("courier" in each.marks for each in senders)


def _is_waiters_own(actor: Actor, process: Process, event: PastEvent) -> bool:
    """Whether the waiter handled the exception itself, and then went on to wait."""
    if process is not actor.process or event.pid or event.has_escaped:
        return False
    if actor.thread:
        return actor.name == event.actor
    catcher = event.frames[-1]
    return any((f.file, f.name) == (catcher.file, catcher.name) for f in actor.frames)


def _is_running(scene: Scene, process: Process, event: PastEvent) -> bool:
    return any(actor.name == event.actor for actor in scene.by_process[process.pid])


def _supplies(scene: Scene, actor: Actor, event: PastEvent) -> bool:
    """Whether the code that handled an exception has a call that ends such a wait.

    That it can reach the object is not enough: a heartbeat may share `self` with the waiter.
    """
    methods = SUPPLIES.get(actor.wait.kind, ())
    return any(site.method in methods for f in event.frames for site in sites_in(scene, f))
