"""What each actor is there for: work, or waiting for work, for a timer or for clients."""

from typing import Literal

from hangcheck.model.snapshot import Frame
from hangcheck.scene.actors import BUSY, Actor
from hangcheck.scene.index import SUPPLIES, Scene

Role = Literal["work", "idle worker", "ticker", "listener"]


def listens(actor: Actor) -> bool:
    """It awaits clients or a person. A library's listener for its own workers serves no one."""
    ends = map(actor.process.descriptors.get, actor.syscall.fds if actor.syscall else ())
    outward = any(end and end.kind in ("listener", "terminal") for end in ends)
    return outward and actor.wait.kind != "get"


def _in_background(actor: Actor) -> bool:
    return not actor.task.runtime if actor.task else bool(actor.thread and actor.thread.daemon)


def _inboxes(scene: Scene, actor: Actor, frame: Frame) -> list[int]:
    """The queues that a frame takes from."""
    keys = (
        frame.refs.get(s.target, 0) for s in scene.sites_in(frame) if s.method in SUPPLIES["put"]
    )
    return [key for key in keys if actor.is_queue(key)]


def _ticks(scene: Scene, actor: Actor) -> bool:
    """It goes round on a timer, as a heartbeat, spinner or sampler does, with no work to finish."""
    wait, call = actor.wait, actor.syscall
    timed = bool(call and call.timed)
    if not actor.frames:
        return not actor.is_main and timed
    if wait.kind == "sleep" and wait.idle:
        return not actor.is_main
    pauses = wait.kind == "sleep" or (wait.kind in ("event", "condition") and timed)
    if not actor.own:
        # A library's own loop. A threading.Timer, whose pause is no sleep, has work to do.
        is_timer = wait.kind == "sleep" and not (call and call.call == "sleep")
        return pauses and not is_timer and (wait.kind != "sleep" or _in_background(actor))
    own = [frame for frame in actor.frames if frame.user]
    looped = next((frame for frame in reversed(own) if frame.loop), None)
    if looped is None or looped.loop is None or any(_inboxes(scene, actor, f) for f in own):
        return False
    directly = pauses and looped is actor.own
    if directly and (wait.kind != "sleep" or looped.loop.endless):
        return True
    is_busy = actor.activity is not None and actor.activity.cpu >= BUSY
    awake = (is_busy or wait.kind in ("running", "gil")) and looped.loop.paced
    return _in_background(actor) and (pauses or awake)


def _awaits_work(scene: Scene, actor: Actor) -> bool:
    """It waits at the top of its own loop, and holds nothing that another could need."""
    wait = actor.wait
    if wait.idle:
        return True
    if actor.is_main and actor.process is scene.snapshot.processes[0]:
        return False
    own = [frame for frame in actor.frames if frame.user]
    if wait.kind not in ("get", "condition", "event", "semaphore") or wait.borrowed:
        return False
    if wait.kind == "get" and any(frame.holds for frame in own):
        return False
    in_job = actor.is_at_a_job or actor.host is not None
    repeats = not own or own[-1] is own[0] or bool(own[0].loop) or bool(own[1].loop and not own[2:])
    return not in_job and repeats and (wait.kind == "get" or not own or bool(actor.looped))


def _exports(scene: Scene, actor: Actor, tickers: set[Actor]) -> bool:
    """All its work comes from tickers, so it only ticks along with them."""
    own = [frame for frame in actor.frames if frame.user]
    keys = [key for frame in own for key in _inboxes(scene, actor, frame)]
    keys += [actor.wait.key] if actor.wait.kind == "get" else []
    if not _in_background(actor) or any(actor.obj(k).values.get("size", 0) > 1 for k in keys):
        return False
    if actor.wait.kind == "read" and actor.looped and not keys:
        return bool(actor.wait.on) and tickers.issuperset(actor.wait.on)
    has_moved = actor.activity is not None and actor.activity.moved
    if actor.wait.kind not in ("get", "running", "gil", "sleep") and not has_moved:
        return False  # It is held up in the middle of an item.
    feeders = {peer for key in keys for peer in scene.feeders(actor.process, key)} - {actor}
    return bool(feeders) and feeders <= tickers


def roles(scene: Scene) -> dict[Actor, Role]:
    tickers = {actor for actor in scene.actors if _ticks(scene, actor)}

    def role(actor: Actor) -> Role:
        if listens(actor) or (actor.wait.idle and actor.wait.kind == "outside"):
            return "listener"
        if actor in tickers or (tickers and _exports(scene, actor, tickers)):
            return "ticker"
        if "serving" in actor.marks:
            return "listener"
        return "idle worker" if _awaits_work(scene, actor) else "work"

    return {actor: role(actor) for actor in scene.actors}
