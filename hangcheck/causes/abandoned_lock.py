"""abandoned-lock: the holder died, or left without releasing.

    lock.acquire()
    save(record)        # This raises, so the release is skipped.
    lock.release()

The witness is a lock that is taken, while no live actor is in code that would release it.
"""

from hangcheck.causes.finding import Finding, died, failure_of, own_line, waits
from hangcheck.graph.sets import StuckSet
from hangcheck.graph.unknowns import may_be_signal
from hangcheck.graph.walks import named_edges
from hangcheck.model import paths
from hangcheck.model.diagnosis import Place
from hangcheck.model.names import capital
from hangcheck.model.snapshot import Death, Site
from hangcheck.scene.actors import Actor, referred_to
from hangcheck.scene.holders import Holder, holders_of, is_free
from hangcheck.scene.index import Scene
from hangcheck.scene.usage import sites_on
from hangcheck.scene.waits import EXCLUSIVE


def find(stuck: StuckSet, actors: list[Actor]) -> Finding | None:
    for actor in actors:
        if _has_no_holder(stuck, actor) or _was_left_by_holder(stuck.scene, actor):
            return _never_released(stuck.scene, actor)
    kept = (_kept_by_child(stuck, actor) or _kept_by_idler(stuck, actor) for actor in actors)
    return next(filter(None, kept), None)


def find_at_end(stuck: StuckSet, ends: list[Actor]) -> Finding | None:
    """The holder's absence is only inferred, so it counts only where the chain ends in it."""
    for actor in ends:
        missing = actor.wait.missing
        if missing and missing.why == "no holder" and not _has_possible_holder(stuck, actor):
            return _never_released(stuck.scene, actor)
    return None


def _has_no_holder(stuck: StuckSet, actor: Actor) -> bool:
    wait, key = actor.wait, actor.wait.resource.key
    if wait.kind not in ("lock", "semaphore") or named_edges(actor) or is_free(actor, key):
        return False
    if not actor.user_frame and actor.has_time_limit:
        return False  # A library's spare thread rests for a while on a lock that is its signal.
    if may_be_signal(actor) and not dead_holders(stuck.scene, actor):
        return False
    # With no release() anywhere, a semaphore is a signal that never comes, and not a leak.
    if wait.kind == "semaphore" and not (key and sites_on(stuck.scene, wait)):
        return False
    if key or (actor.thread and actor.thread.mutex_owner):
        return not _has_possible_holder(stuck, actor)
    # Memory does not show this lock. Its name must be acquired somewhere, with no one in sight.
    peers = (peer for peer in stuck.scene.peers(actor) if peer.frames)
    is_all_read = all(peer.wait.kind not in ("unknown", "sleep") for peer in peers)
    return is_all_read and bool(sites_on(stuck.scene, wait, ("acquire",)))


def _has_possible_holder(stuck: StuckSet, waiter: Actor) -> bool:
    """A lock taken in one function and released in another is held with no sign on the stack."""
    if waiter in stuck.graph.proven or stuck.snapshot.origin == "dump":
        return False
    lock = waiter.wait.resource
    for peer in stuck.graph.actors if lock.is_shared else stuck.scene.peers(waiter):
        if not peer.frames or peer.wait.kind not in ("running", "sleep") or stuck.graph.ticks(peer):
            continue
        if waiter.request and (not peer.user_frame or (peer.request and peer.age < waiter.waited)):
            continue  # A request that came after the wait began cannot have taken the lock.
        if peer.reach and not peer.reach.gap and not lock.is_shared:
            if peer.reach.has_any({lock.key}):
                return True
            continue
        identities = (stuck.scene.identity(peer.process, key) for key in referred_to(peer.frames))
        if lock.identity in identities or not (peer.loop_frame or peer.is_main):
            return True
    return False


def has_left_block(waiter: Actor, holder: Holder) -> bool:
    """Whether the lock's owner is alive, but in no block that will release it."""
    is_librarys = waiter.frames and waiter.frames[0].module and not waiter.waiting_frames
    if holder.frame or is_librarys:
        return False  # A library's own bare acquire() is not looked for, so it may be in one.
    wait = holder.actor.wait
    return holder.actor is waiter or wait.is_idle or wait.kind in ("get", "join", "child")


def _was_left_by_holder(scene: Scene, actor: Actor) -> bool:
    wait = actor.wait
    is_held = wait.kind == "lock" and wait.resource.key and wait.blocked_by
    holders = holders_of(scene, actor.process, wait.resource.key) if is_held else []
    return bool(holders) and all(has_left_block(actor, holder) for holder in holders)


def dead_holders(scene: Scene, waiter: Actor) -> list[Death]:
    """The deaths of those who could have been holding what an actor awaits."""
    lock = waiter.wait.resource
    return [
        death
        for process, death in scene.deaths
        if (lock.is_shared and death.what == "process" and not death.command)
        or (process is waiter.process and lock.key in death.touched)
    ]


def _never_released(scene: Scene, actor: Actor) -> Finding:
    wait, deaths = actor.wait, dead_holders(scene, actor)
    sites = sites_on(scene, wait, ("acquire",))
    last_seen = {(frame.file, frame.name) for death in deaths for frame in death.frames}
    sites = [site for site in sites if (site.file, site.function) in last_seen] or sites
    site = _leaking_site(actor, sites, deaths)
    how = f"{capital(died(deaths[-1]))}, and the lock was" if deaths else "It was taken and"
    no_holder = wait.missing.text if wait.missing else "no live thread or task is seen to hold it"
    return Finding(
        "abandoned-lock",
        f"{waits(actor)}. {how} never released.",
        [actor, *wait.blocked_by],
        _fix(actor, site, deaths),
        evidence=[
            f"The lock is taken by a bare acquire() at {paths.at(s.file, s.line)}."
            for s in sites[:3]
        ],
        blame=Place(site.file, site.line, site.function) if site else None,
        end="" if wait.blocked_by else no_holder,
        failure=failure_of(deaths[-1]) if deaths else None,
    )


def _fix(waiter: Actor, site: Site | None, deaths: list[Death]) -> str:
    lock = waiter.wait.resource
    if deaths and deaths[-1].signal and (line := own_line(waiter)):
        return (
            f"Do not kill a process that may hold {lock.name}, which {line} needs: ask it to stop, "
            "or replace the lock afterwards."
        )
    if site is None:
        return ""
    return (
        f"Take `{site.target}` at {paths.at(site.file, site.line)} with a `with` block, or release "
        "it in a `finally`, so that every way out releases it."
    )


def _leaking_site(waiter: Actor, sites: list[Site], deaths: list[Death]) -> Site | None:
    """The `acquire()` that was not followed by a release, if only one can be."""
    here = (waiter.user_frame.file, waiter.user_frame.line) if waiter.user_frame else None
    if len(sites) > 1 and deaths:
        sites = [site for site in sites if (site.file, site.line) != here]
    return sites[0] if len(sites) == 1 else None


def _kept_by_child(stuck: StuckSet, actor: Actor) -> Finding | None:
    """A file's lock lasts while any copy of its descriptor is open, as in a child that idles."""
    wait = actor.wait

    def is_stray(holder: Actor) -> bool:
        is_orphan = holder.process.ppid not in stuck.scene.processes
        return holder.wait.is_idle or (is_orphan and holder not in stuck.graph.mains)

    is_by_kernel = wait.kind == "file-lock" and wait.blocked_by and not actor.is_refined
    if not is_by_kernel or not all(map(is_stray, wait.blocked_by)):
        return None
    return Finding(
        "abandoned-lock",
        f"{waits(actor)}. The process that took it has closed the file, but process "
        f"{wait.blocked_by[0].process.pid} inherited the descriptor and keeps it locked.",
        [actor, *wait.blocked_by],
        f"Release {wait.resource.name} with flock(LOCK_UN) before closing the file, or start child "
        "processes outside the lock.",
    )


def _kept_by_idler(stuck: StuckSet, actor: Actor) -> Finding | None:
    """A file's or a database's lock has a holder that has gone back to waiting for work."""
    holders = actor.wait.blocked_by
    is_inferred = actor.wait.kind in EXCLUSIVE and actor.is_refined and actor.wait.basis != "text"
    if not is_inferred or not holders:
        return None
    if any(stuck.graph.roles[holder] not in ("idle worker", "listener") for holder in holders):
        return None
    return Finding(
        "abandoned-lock",
        f"{waits(actor)}. {capital(holders[0].title)} has kept it, and now waits for work.",
        [actor, *holders],
    )
