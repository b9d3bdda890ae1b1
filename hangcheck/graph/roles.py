"""What each actor is there for: to work, or to wait for work, for a timer or for clients."""

from typing import Literal

from hangcheck.scene.actors import Actor
from hangcheck.scene.index import Scene
from hangcheck.scene.usage import SUPPLIES, feeders, targets_in

Role = Literal["work", "idle worker", "ticker", "listener"]


def find_roles(scene: Scene) -> dict[Actor, Role]:
    tickers = {actor for actor in scene.actors if _ticks(scene, actor)}

    def role(actor: Actor) -> Role:
        if listens(actor) or (actor.wait.is_idle and actor.wait.kind == "outside"):
            return "listener"
        if actor in tickers or (tickers and _is_fed_by(scene, actor, tickers)):
            return "ticker"
        if "serving" in actor.marks:
            return "listener"
        return "idle worker" if _awaits_work(scene, actor) else "work"

    return {actor: role(actor) for actor in scene.actors}


def listens(actor: Actor) -> bool:
    """Whether a thread awaits clients or a person."""
    ends = map(actor.process.descriptors.get, actor.syscall.fds if actor.syscall else ())
    is_outward = any(end and end.kind in ("listener", "terminal") for end in ends)
    return is_outward and actor.wait.kind != "get"  # A library may listen for its own workers.


def _is_in_background(actor: Actor) -> bool:
    """Whether the program would end without waiting for this actor."""
    return not actor.task.runtime if actor.task else bool(actor.thread and actor.thread.daemon)


def _inboxes(scene: Scene, actor: Actor) -> list[int]:
    """The queues that the user's code in this actor takes from."""
    keys = (key for frame in actor.user_frames for key in targets_in(scene, frame, SUPPLIES["put"]))
    return [key for key in keys if actor.shape(key).queue]


def _ticks(scene: Scene, actor: Actor) -> bool:
    """Whether an actor goes round on a timer with no work to finish, as a heartbeat does."""
    wait, call = actor.wait, actor.syscall
    is_timed = bool(call and call.timed)
    if not actor.frames:
        return is_timed and not actor.is_main
    if wait.kind == "sleep" and wait.is_idle:
        return not actor.is_main
    pauses = wait.kind == "sleep" or (wait.kind in ("event", "condition") and is_timed)
    if not actor.user_frame:
        if wait.kind != "sleep":
            return pauses
        # A threading.Timer "sleeps" on a condition, and has work to do when that runs out.
        return bool(call and call.call == "sleep") and _is_in_background(actor)
    outermost = next((frame for frame in reversed(actor.user_frames) if frame.loop), None)
    if outermost is None or outermost.loop is None or _inboxes(scene, actor):
        return False
    # `while not stop.wait(1):` and `while True: sleep(1)` are tickers in any thread.
    if (
        pauses
        and outermost is actor.user_frame
        and (wait.kind != "sleep" or outermost.loop.endless)
    ):
        return True
    is_awake = actor.is_busy or wait.kind in ("running", "gil")
    return _is_in_background(actor) and (pauses or (is_awake and outermost.loop.paced))


def _is_fed_by(scene: Scene, actor: Actor, tickers: set[Actor]) -> bool:
    """Whether all of an actor's work comes from tickers, as that of a metrics exporter does."""
    wait = actor.wait
    inboxes = _inboxes(scene, actor) + ([wait.resource.key] if wait.kind == "get" else [])
    has_backlog = any(actor.obj(key).values.get("size", 0) > 1 for key in inboxes)
    if not _is_in_background(actor) or has_backlog:
        return False
    if wait.kind == "read" and actor.loop_frame and not inboxes:
        return bool(wait.blocked_by) and tickers.issuperset(wait.blocked_by)
    if wait.kind not in ("get", "running", "gil", "sleep") and not actor.has_moved:
        return False  # It is held up in the middle of an item.
    identities = (scene.identity(actor.process, key) for key in inboxes)
    sources = {feeder for each in identities for feeder in feeders(scene, each)} - {actor}
    return bool(sources) and sources <= tickers


def _awaits_work(scene: Scene, actor: Actor) -> bool:
    """Whether an actor waits at the top of its own loop, and holds nothing that others need."""
    wait, frames = actor.wait, actor.user_frames
    if wait.is_idle:
        return True
    is_root = actor.is_main and actor.process is scene.snapshot.processes[0]
    if is_root or actor.is_at_a_job or "in callback" in actor.marks:
        return False
    if wait.kind not in ("get", "condition", "event", "semaphore") or wait.relation != "direct":
        return False
    if wait.kind == "get" and any(frame.holds for frame in frames):
        return False
    # The wait is in the actor's only function, in a loop, or in a helper that its loop calls.
    is_at_top = len(frames) <= 1 or frames[0].loop or (len(frames) == 2 and frames[1].loop)
    return bool(is_at_top) and (wait.kind == "get" or not frames or bool(actor.loop_frame))
