"""Any context manager, and any object with an `acquire`, is a lock.

    with table.write_lock():    # An open block has a claim on `table`.
        ...
    with table.read_lock():     # A thread that is blocked in `__enter__` waits for that claim.

The waiter may be blocked on a condition, a future or a sleep inside the lock's own code. Which it
is does not matter. `observe/cpython/claims.py` reads the claims from memory.
"""

import re
from collections import defaultdict
from collections.abc import Hashable
from dataclasses import replace
from typing import NamedTuple

from hangcheck.model import paths
from hangcheck.model.snapshot import Claim, Frame
from hangcheck.scene.actors import Actor
from hangcheck.scene.index import Scene, per_scene
from hangcheck.scene.usage import sites_in
from hangcheck.scene.waits import OPEN, Missing, Resource, Wait

_ASKS = re.compile(r"^(?:async )?with ([\w.]+(?:\([^()]{0,40}\))?)(?: as \w+)?:|([\w.]+)\.acquire")


class Claimant(NamedTuple):
    actor: Actor
    frame: Frame
    claim: Claim


def asking_frame(actor: Actor) -> Frame | None:
    """The frame that is trying to enter or acquire an object of an undescribed class."""
    return next((frame for frame in actor.frames if frame.wants), None)


def infer(scene: Scene, actor: Actor) -> Wait | None:
    wait, frame = actor.wait, asking_frame(actor)
    is_unexplained = wait.kind in (*OPEN, "lock", "sleep", "native", "unknown")
    is_unexplained &= not wait.blocked_by and not _is_described(actor)
    if frame is None or frame.wants is None or not is_unexplained or wait.is_idle:
        return None
    want, polls = frame.wants, wait.kind == "sleep"
    claimants = _claimants(scene, actor, want, polls)
    lock = _resource(actor, frame, want, polls)
    text = f"{'polls' if polls else 'waits'} for {lock.name}"
    slot = f"waits for a free slot of {lock.name}"
    if not claimants and wait.kind == "get":  # What is acquired from a queue is one of a stock.
        return Wait("stock", slot, lock, basis="memory")
    if not claimants:
        is_lock = wait.kind not in ("stock", "lock") and _may_have_lost_holder(scene, actor, frame)
        missing = Missing("no holder", "no live thread, task or process is seen to hold it")
        return Wait("lock", text, lock, missing=missing, basis="memory") if is_lock else None
    holders = list(dict.fromkeys(each.actor for each in claimants))
    if holders == [actor] and claimants[0].claim.way == want.way:
        # A fair lock admits no second reader, not even the same one, once a writer has queued.
        holders = _queued_otherwise(scene, actor, want) or holders
    notes = [_taken(each) for each in claimants[:3] if each.frame.user and each.claim.line]
    if wait.kind == "stock":
        return replace(wait, possible_wakers=holders, relation="slot", notes=notes)
    found = Wait("lock", text, lock, [], holders, "holder", "memory", notes=notes)
    # Several actors got in by the same call that blocks this one, so there are that many slots.
    has_slots = len(holders) > 1 and all(each.claim.way == want.way for each in claimants)
    if has_slots or wait.kind == "get":
        found.kind, found.relation = "stock", "slot"
        found.text = slot
    return found


def claimants_for(scene: Scene, waiter: Actor) -> list[Claimant]:
    """Return the open blocks that keep an actor out of what it is entering or acquiring."""
    frame = asking_frame(waiter)
    if frame is None or frame.wants is None:
        return []
    # Of the locks that are found here, only one that is polled for is shared.
    return _claimants(scene, waiter, frame.wants, polls=waiter.wait.resource.is_shared)


def _is_described(actor: Actor) -> bool:
    """Whether the module of the very library that is being called has explained the wait."""
    library = actor.wait.library
    return library is not None and library is actor.libraries.of_module(actor.called_package)


def _queued_otherwise(scene: Scene, actor: Actor, want: Claim) -> list[Actor]:
    """The actors that ask for the same lock in another way, as a writer does beside a reader."""
    wants = ((peer, frame.wants) for peer in scene.peers(actor) for frame in peer.frames)
    rivals = ((peer, other) for peer, other in wants if other and other.way != want.way)
    return [peer for peer, other in rivals if not set(other.objects).isdisjoint(want.objects)]


@per_scene
def _claims_by_key(scene: Scene) -> dict[Hashable, list[Claimant]]:
    found: dict[Hashable, list[Claimant]] = defaultdict(list)
    for actor in scene.actors:
        for frame in actor.frames:
            for claim in frame.claims:
                keys = [(actor.process.pid, address) for address in claim.objects]
                for key in (*keys, claim.likeness):
                    found[key].append(Claimant(actor, frame, claim))
    return found


def _claimants(scene: Scene, actor: Actor, want: Claim, polls: bool) -> list[Claimant]:
    """A lock that is polled for lives outside Python, so equal objects stand for one lock."""
    by_key = _claims_by_key(scene)
    if polls and want.likeness:
        return by_key.get(want.likeness, [])
    groups = (by_key.get((actor.process.pid, address), []) for address in want.objects)
    # `with pool:` holds nothing that `with pool.connection():` needs, though it leads to the pool.
    used = set(want.objects) - {want.subject}
    filtered = ([each for each in group if each.claim.subject not in used] for group in groups)
    return next(filter(None, filtered), [])


def _resource(actor: Actor, frame: Frame, want: Claim, polls: bool) -> Resource:
    found = _ASKS.search(frame.source) if frame.user else None
    expression = found[1] or found[2] if found else ""
    unnamed = f"a lock inside {actor.called_package}" if actor.called_package else "a lock"
    name = f"the lock `{expression}`" if expression else unnamed
    identity = want.likeness if polls and want.likeness else (actor.process.pid, want.objects[0])
    return Resource(name, identity=identity, expression=expression, is_shared=polls)


def _taken(claimant: Claimant) -> str:
    place = paths.at(claimant.frame.file, claimant.claim.line)
    return f"It was taken at {place}, by {claimant.actor.title}."


def _may_have_lost_holder(scene: Scene, actor: Actor, frame: Frame) -> bool:
    """Whether someone may have taken the lock and not given it back.

    Without such a sign, a `with` block that blocks may as well be connecting or starting up.
    """
    if actor.wait.kind == "sleep" and any(death.what == "process" for _, death in scene.deaths):
        return True
    # A hand-made lock that misses a `notify` is not abandoned, and its code can be read.
    is_librarys = bool(actor.called_package)
    has_bare_acquire = any(site.method == "acquire" for site in scene.snapshot.sites)
    asks_by_name = any(site.line == frame.line for site in sites_in(scene, frame))
    return is_librarys and has_bare_acquire and (asks_by_name or frame.user)
