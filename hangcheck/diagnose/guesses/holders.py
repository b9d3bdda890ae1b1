"""Whom a pasted thread waits for, going by where the other threads are."""

from collections.abc import Hashable

from hangcheck.diagnose.guesses import reentry
from hangcheck.diagnose.guesses.logged import told
from hangcheck.diagnose.guesses.names import last_name
from hangcheck.model.snapshot import Frame
from hangcheck.scene.actors import Actor, Wait, package
from hangcheck.scene.index import Scene

_MOST_PLACES = _DEPTH = 200
_FORMATS = ("getMessage", "format", "formatMessage")
_EXECUTOR = "concurrent.futures.thread"


def _asks(actor: Actor) -> Frame:
    return actor.frames[reentry.taker(actor)]


def _lock_of(actor: Actor) -> Hashable:
    """What two waiters for one lock have in common."""
    wait, asks = actor.wait, _asks(actor)
    if wait.ring_fix:
        return wait.name
    if wait.expression.startswith("self."):  # Every class has its own `_lock`.
        return asks.file, wait.expression
    return last_name(wait.expression) or (asks.module or (asks.file, asks.function))


def _is_beside(peer: Actor, waiter: Actor) -> bool:
    """Both wait for the same lock."""
    return peer.wait.kind == "lock" and _lock_of(peer) == _lock_of(waiter)


def _may_have_nested(peer: Actor, waiter: Actor) -> bool:
    """It waits in the same file for another lock, or in a method of that file for a thread."""
    if peer.wait.kind == "lock":
        return _asks(peer).file == _asks(waiter).file and bool(peer.wait.expression)
    joiner = peer.caller if peer.wait.kind == "join" and not waiter.is_main else None
    is_method = joiner and joiner.source.startswith("self.") and joiner.file == _asks(waiter).file
    return bool(is_method) and waiter.wait.expression.startswith("self.")


def is_within(peer: Actor, waiter: Actor) -> bool:
    """Whether the peer is in code that could hold the waiter's lock: of its file or package."""
    asks = _asks(waiter)
    start = reentry.taker(peer) + 1 if peer.wait.kind == "lock" else 0
    frames = (f for f in peer.frames[start:_DEPTH] if f.name != "<module>" or asks.user)
    if asks.user:
        return any(frame.user for frame in frames)
    return any(f.file == asks.file or (package(f) == package(asks) != "threading") for f in frames)


def _holder(actor: Actor, peers: list[Actor]) -> list[Actor]:
    asks, others = _asks(actor), [peer for peer in peers if not _is_beside(peer, actor)]
    if past := [p for p in others if any(reentry.is_past(f, asks) for f in p.frames[:_DEPTH])]:
        return past[:1]
    near = [peer for peer in others if is_within(peer, actor)]
    # Whoever waits for one lock from inside code of another is the likeliest to hold that.
    nested = [peer for peer in near if peer.wait.kind == "lock"]
    if nested:
        return sorted(nested, key=lambda peer: actor not in peer.wait.on)[:1]
    busy = [p for p in near if p.wait.kind in ("outside", "running", "write") and not p.wait.idle]
    same_file = [peer for peer in busy if any(f.file == asks.file for f in peer.frames)]
    if same_file:
        return same_file if len(same_file) == 1 else []
    return [peer for peer in others if _may_have_nested(peer, actor)][:1]


def _is_opaque(actor: Actor) -> bool:
    """With no source, a `with lock:` looks like any line."""
    is_read = actor.wait.kind != "unknown" or actor.tail or actor.frames[0].source
    return not is_read and not told(actor).active


def _came_through(actor: Actor, other: Actor) -> bool:
    """On its way it passed through the file in which the other stands."""
    file, frames = other.frames[0].file, actor.frames[1:_DEPTH]
    is_elsewhere = actor.frames[0].file != file
    return is_elsewhere and any(f.file == file and f.name != "<module>" for f in frames)


def _hides_lock(actor: Actor, peers: list[Actor]) -> bool:
    """Its callers, or those of another thread, give away that its line takes a lock."""
    if entry := reentry.interrupter(actor):
        # A handler with nothing above it is most often the one that has printed the dump.
        may_dump = entry is actor.frames[0] and told(actor).active is None
        return reentry.is_finaliser(entry) or not may_dump
    if actor.frames[0].module == "logging":
        return False
    waiters = [peer for peer in peers if peer.wait.kind == "lock" and actor in peer.wait.on]
    if waiters and actor.runs_in("logging", *_FORMATS):
        return True
    crossing = (peer for peer in peers if _is_opaque(peer) and _came_through(actor, peer))
    return any(_came_through(peer, actor) for peer in (*waiters, *crossing))


def _has_no_rival(actor: Actor, peers: list[Actor]) -> bool:
    """Every thread is listed, and no other is where it could hold the lock."""
    rivals = (p for p in peers if p.wait.kind != "join" and not _is_beside(p, actor))
    return told(actor).among_all and not any(is_within(peer, actor) for peer in rivals)


def _link_locks(peers: list[Actor]) -> None:
    for actor in [actor for actor in peers if _is_opaque(actor) and _hides_lock(actor, peers)]:
        actor.wait = Wait("lock", "waits for a lock", name="a lock")
    for actor in (actor for actor in peers if actor.wait.kind == "lock"):
        is_plain = not reentry.is_reentrant(actor)
        if is_plain and (reentry.interrupter(actor) or reentry.enters_twice(actor)):
            actor.wait.on = [actor]
        elif actor.wait.outside == "file":
            continue
        elif not actor.wait.on:
            actor.wait.on = _holder(actor, peers)
        if is_plain and not actor.wait.on and _has_no_rival(actor, peers):
            actor.wait.on = [actor] * reentry.calls_own_method(actor)


def _link_futures(actors: list[Actor]) -> None:
    """A future's runner is one of the busy workers, unless an event loop was handed the work."""
    pools: dict[str, list[Actor]] = {}
    for worker in (actor for actor in actors if actor.runs_in(_EXECUTOR, "_worker")):
        prefix, _, number = worker.party.name.rpartition("_")
        pools.setdefault(prefix if number.isdigit() else "", []).append(worker)
    workers = [worker for pool in pools.values() for worker in pool]
    busy = [w for w in workers if not w.wait.idle and w.wait.kind != "future"][:64]
    for actor in (a for a in actors if a.wait.kind == "future" and not a.wait.on):
        in_kernel = any(package(frame) == "ipykernel" for frame in actor.frames)
        if not actor.host or in_kernel:
            actor.wait.on = busy
    for name, pool in pools.items() if len(pools) > 1 and not busy else ():
        if name and all(worker.wait.kind == "future" for worker in pool):
            for worker in pool:
                worker.wait.on, worker.wait.slot = pool, True


def link(scene: Scene) -> None:
    for actors in scene.by_process.values():
        stacks: dict[Hashable, list[Actor]] = {}
        for actor in (actor for actor in actors if actor.frames):
            places = tuple((frame.file, frame.line, frame.function) for frame in actor.frames)
            stacks.setdefault(places, []).append(actor)
        # One thread stands for all that have the same stack.
        groups = sorted(stacks.values(), key=lambda group: group[0].wait.kind != "lock")
        _link_locks([group[0] for group in groups[:_MOST_PLACES]])
        for first, *alike in groups:
            for actor in (a for a in alike if a.wait.kind == first.wait.kind == "lock"):
                actor.wait.on = actor.wait.on or first.wait.on
        _link_futures(actors)
