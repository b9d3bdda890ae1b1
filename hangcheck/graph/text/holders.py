"""Who holds the lock that a pasted thread waits for, going by where the other threads are."""

from collections.abc import Hashable
from dataclasses import replace

from hangcheck.graph.text import reentry
from hangcheck.graph.text.calls import logged
from hangcheck.model.snapshot import Frame
from hangcheck.scene.actors import Actor, package
from hangcheck.scene.index import Scene, per_scene
from hangcheck.scene.usage import last_name
from hangcheck.scene.waits import Resource, Wait

_MOST_STACKS = 200
_FORMATS = ("getMessage", "format", "formatMessage")


def infer_hidden_lock(scene: Scene, actor: Actor) -> Wait | None:
    """With no source, a `with lock:` looks like any line. Other frames may give it away."""
    lock = Wait("lock", "waits for a lock", Resource("a lock"), basis="text")
    if reentry.breaks_into_primitive(actor) or reentry.locks_in_native_handler(actor):
        note = "A finaliser or a signal handler runs in the middle of the code that holds the lock."
        return replace(lock, blocked_by=[actor], relation="interrupted", notes=[note])
    is_hidden = _is_opaque(actor) and _hides_lock(actor, _distinct_stacks(scene, actor.process.pid))
    return lock if is_hidden else None


def infer(scene: Scene, actor: Actor) -> Wait | None:
    wait = actor.wait
    if wait.kind != "lock" or not actor.frames or wait.relation == "interrupted":
        return None
    is_plain = not reentry.awaits_rlock(actor)
    if is_plain and (frame := reentry.reentering_frame(actor)):
        note = f"{frame.name}() has interrupted the locked code, as a handler or a finaliser does."
        return replace(wait, blocked_by=[actor], relation="interrupted", notes=[note])
    if is_plain and reentry.enters_twice(actor):
        return replace(wait, blocked_by=[actor])
    if wait.blocked_by:
        return None
    holders = _holders(scene, _first_alike(scene, actor.process.pid)[_stack(actor)])
    if not holders and is_plain and reentry.calls_own_method(actor) and _has_no_rival(scene, actor):
        holders = [actor]
    return replace(wait, blocked_by=holders) if holders else None


def is_within(peer: Actor, waiter: Actor) -> bool:
    """Whether the peer is in code that could hold the waiter's lock: of its file or package."""
    asking = _asking_frame(waiter)
    start = reentry.asking_depth(peer) + 1 if peer.wait.kind == "lock" else 0
    frames = peer.frames[start : reentry.DEPTH]
    if asking.user:
        return any(frame.user for frame in frames)
    return any(
        frame.file == asking.file or package(frame) == package(asking) != "threading"
        for frame in frames
        if frame.name != "<module>"
    )


def _stack(actor: Actor) -> Hashable:
    return tuple((frame.file, frame.line, frame.function) for frame in actor.frames)


@per_scene
def _first_alike(scene: Scene, pid: int) -> dict[Hashable, Actor]:
    """One thread stands for all that have the same stack."""
    found: dict[Hashable, Actor] = {}
    for actor in scene.by_process[pid]:
        if actor.frames:
            found.setdefault(_stack(actor), actor)
    return found


@per_scene
def _distinct_stacks(scene: Scene, pid: int) -> list[Actor]:
    actors = _first_alike(scene, pid).values()
    return sorted(actors, key=lambda actor: actor.wait.kind != "lock")[:_MOST_STACKS]


def _asking_frame(actor: Actor) -> Frame:
    return actor.frames[reentry.asking_depth(actor)]


def _lock_of(actor: Actor) -> Hashable:
    """What two waiters for one lock have in common."""
    lock, asking = actor.wait.resource, _asking_frame(actor)
    if actor.wait.library:
        return lock.name
    if lock.expression.startswith("self."):  # Every class has its own `_lock`.
        return asking.file, lock.expression
    return last_name(lock.expression) or asking.module or (asking.file, asking.function)


def _rivals(scene: Scene, waiter: Actor) -> list[Actor]:
    """The other stacks, but for those that wait for the same lock."""
    peers, lock = _distinct_stacks(scene, waiter.process.pid), _lock_of(waiter)
    return [peer for peer in peers if peer.wait.kind != "lock" or _lock_of(peer) != lock]


def _has_no_rival(scene: Scene, waiter: Actor) -> bool:
    """Whether every thread is listed, and no other is where it could hold the lock."""
    rivals = (peer for peer in _rivals(scene, waiter) if peer.wait.kind != "join")
    return logged(waiter).among_all and not any(is_within(peer, waiter) for peer in rivals)


@per_scene
def _holders(scene: Scene, waiter: Actor) -> list[Actor]:
    if waiter not in _distinct_stacks(scene, waiter.process.pid):
        return []
    asking, rivals = _asking_frame(waiter), _rivals(scene, waiter)
    for peer in rivals:
        if any(reentry.is_past(frame, asking) for frame in peer.frames[: reentry.DEPTH]):
            return [peer]
    within = [peer for peer in rivals if is_within(peer, waiter)]
    # Whoever waits for one lock from inside the code of another is the likeliest to hold that.
    if nested := [peer for peer in within if peer.wait.kind == "lock"]:
        return [min(nested, key=lambda peer: waiter not in peer.wait.blocked_by)]
    busy = (
        p for p in within if p.wait.kind in ("outside", "running", "write") and not p.wait.is_idle
    )
    if in_file := [peer for peer in busy if any(f.file == asking.file for f in peer.frames)]:
        return in_file if len(in_file) == 1 else []
    return [peer for peer in rivals if _may_have_nested(peer, waiter)][:1]


def _may_have_nested(peer: Actor, waiter: Actor) -> bool:
    """Whether the peer waits in the same file for another lock, or in a method for a thread."""
    file = _asking_frame(waiter).file
    if peer.wait.kind == "lock":
        return _asking_frame(peer).file == file and bool(peer.wait.resource.expression)
    joiner = peer.caller if peer.wait.kind == "join" and not waiter.is_main else None
    is_method = joiner is not None and joiner.source.startswith("self.") and joiner.file == file
    return is_method and waiter.wait.resource.expression.startswith("self.")


def _is_opaque(actor: Actor) -> bool:
    """Whether nothing at all says what a thread's innermost line does."""
    if not actor.frames or actor.wait.kind != "unknown":
        return False
    return not (actor.waiting_frames or actor.frames[0].source or logged(actor).active)


def _came_through(actor: Actor, other: Actor) -> bool:
    """Whether an actor has passed, on its way, through the file in which the other stands."""
    file, outer = other.frames[0].file, actor.frames[1 : reentry.DEPTH]
    is_elsewhere = actor.frames[0].file != file
    return is_elsewhere and any(frame.file == file and frame.name != "<module>" for frame in outer)


def _hides_lock(actor: Actor, peers: list[Actor]) -> bool:
    if entry := reentry.reentering_frame(actor):
        # A handler with nothing above it is most often the one that has printed the dump.
        may_have_dumped = entry is actor.frames[0] and logged(actor).active is None
        return reentry.looks_like_finaliser(entry) or not may_have_dumped
    if actor.frames[0].module == "logging":
        return False
    waiters = [peer for peer in peers if peer.wait.kind == "lock" and actor in peer.wait.blocked_by]
    if waiters and actor.runs_in("logging", *_FORMATS):
        return True
    # Two threads that each stand in the file which the other came through have crossed.
    crossing = (peer for peer in peers if _is_opaque(peer) and _came_through(actor, peer))
    return any(_came_through(peer, actor) for peer in (*waiters, *crossing))
