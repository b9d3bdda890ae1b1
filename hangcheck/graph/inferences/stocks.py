"""A pool that lends things, such as connections, makes its callers wait when all are lent out."""

import re
from dataclasses import replace

from hangcheck.model.snapshot import Frame
from hangcheck.scene.actors import Actor, package
from hangcheck.scene.holders import holding_actors
from hangcheck.scene.index import Scene
from hangcheck.scene.waits import Wait

_POOL_MODULE = re.compile(r"(?i)pool|connect(?:ion|or)$")
_BORROWS = re.compile(
    r"(?i)_*(?:do_get|check_?out|borrow\w*|acquire|wait_lock|(?:get|wait_for)\w*conn\w*|connect)$"
)
_DEPTH = 3
"""How many of a library's frames may lie between its pool's function and the wait."""


def infer(scene: Scene, actor: Actor) -> Wait | None:
    wait = actor.wait
    is_unexplained = wait.kind in ("get", "condition", "event", "future", "semaphore")
    if not is_unexplained or wait.blocked_by or wait.is_idle:
        return None
    if wait.kind == "get" and (borrowers := _borrowers(scene, actor)):
        return replace(wait, kind="stock", possible_wakers=borrowers, relation="slot")
    frames = actor.library_frames[len(actor.waiting_frames) :][:_DEPTH]
    lender = next(
        (frame for frame in frames if _lends(frame, is_innermost=frame is frames[0])), None
    )
    if lender is None and not (frames and _is_lent_out(actor)):
        return None
    name = f"a pool of {package(lender or frames[0])}"
    pool = replace(wait.resource, name=name)
    text = f"waits for a free connection from {name}"
    return replace(wait, kind="stock", text=text, resource=pool, possible_wakers=[], basis="text")


def _borrowers(scene: Scene, actor: Actor) -> list[Actor]:
    """A plain queue is a stock if the code that takes an item puts that same item back."""
    key = actor.wait.resource.key
    return holding_actors(scene, actor.process, key) if key else []


def _lends(frame: Frame, is_innermost: bool) -> bool:
    # A `connect` that has called on is making a connection, and not waiting for a free one.
    if frame.name == "connect":
        return is_innermost and frame.module.endswith("connector")
    return bool(_POOL_MODULE.search(frame.module) and _BORROWS.match(frame.name))


def _is_lent_out(actor: Actor) -> bool:
    """Whether the awaited queue is a stack that was once full. No one streams through a stack."""
    queue = actor.obj(actor.wait.resource.key)
    was_filled = 0 < queue.values.get("maxsize", 0) <= queue.values.get("unfinished_tasks", 0)
    return actor.wait.kind == "get" and queue.type == "queue.LifoQueue" and was_filled
