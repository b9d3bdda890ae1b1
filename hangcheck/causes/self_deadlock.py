"""self-deadlock: a thread waits for a lock that it holds, or for its own work further out.

    def walk(node):
        with lock:
            for child in node.children:
                walk(child)

The witness is a ring that never leaves one thread.
"""

from hangcheck.causes.abandoned_lock import has_left_block
from hangcheck.causes.finding import Finding, is_own_wait, own_line, waits
from hangcheck.graph.sets import StuckSet
from hangcheck.graph.text.reentry import is_finaliser
from hangcheck.model import paths
from hangcheck.model.names import capital
from hangcheck.scene.actors import Actor
from hangcheck.scene.holders import holders_of
from hangcheck.scene.index import Scene
from hangcheck.scene.waits import LOCKS

_OWN_WORK = ("direct", "holder", "interrupted")
"""A ring of one with another relation is a callback's, a pool's or a pipe's."""


def find(stuck: StuckSet, actors: list[Actor]) -> Finding | None:
    for actor in actors:
        wait = actor.wait
        if wait.awaited == [actor] and wait.kind in LOCKS:
            if finding := _own_lock(stuck.scene, actor):
                return finding
        elif wait.kind == "lock" and len(wait.awaited) == 1:
            if actor in wait.awaited[0].wait.loop_thread:
                return _own_task(actor, wait.awaited[0])
        elif wait.awaited == [actor] and wait.kind != "join" and wait.relation in _OWN_WORK:
            return _own_work(actor)
    return None


def _own_lock(scene: Scene, actor: Actor) -> Finding | None:
    lock = actor.wait.resource
    holders = holders_of(scene, actor.process, lock.key)[:1] if lock.key else []
    if any(has_left_block(actor, holder) for holder in holders):
        return None
    how, fix = _how_it_came_back(actor), _fix(actor)
    evidence = [
        f"It took the lock in {frame.name}(), near {paths.at(frame.file, hold.line or frame.line)}."
        for _, frame, hold in holders
        if frame
    ]
    summary = f"{capital(actor.title)} waits for {lock.name}, which it holds itself. {how}"
    return Finding("self-deadlock", summary.rstrip(), [actor], fix, evidence=evidence)


def _how_it_came_back(actor: Actor) -> str:
    if handler := actor.signal_handler:
        return f"The {handler.handles} handler {handler.name}() interrupted it."
    if any(map(is_finaliser, actor.frames)):
        return "A finaliser ran in the middle of the locked code."
    return "It has the file open twice." if actor.wait.kind == "file-lock" else ""


def _fix(actor: Actor) -> str:
    wait, frame, line = actor.wait, actor.user_frame, own_line(actor)
    finaliser = next(filter(is_finaliser, actor.frames), None)
    if frame is None or (finaliser and not finaliser.user):
        return ""
    if finaliser:
        return f"Take no lock in the finaliser at {line}: put the work on a queue.SimpleQueue."
    if actor.signal_handler or wait.relation == "interrupted":
        return (
            f"Take no lock in the signal handler at {line}: set a flag, or put on a "
            "queue.SimpleQueue, and do the work outside."
        )
    if wait.kind == "file-lock" and is_own_wait(actor):
        return f"At {line}, use the lock or descriptor that is already open, and lock only once."
    if is_own_wait(actor) and actor.obj(wait.resource.key).type == "_thread.lock":
        return (
            f"Make {wait.resource.name} a threading.RLock, or let {frame.name}() at {line} expect "
            "it to be held."
        )
    if _is_held_inside_call(actor):
        return ""  # The package asks twice within one call, which its user cannot change.
    if owner := wait.resource.owner or (not wait.resource.expression and actor.called_package):
        return (
            f"The lock belongs to {owner}, and is not re-entrant. Do not call it "
            f"again at {line}: note what is needed and do it once the outer call has returned, "
            "or use the connection or transaction that is already open."
        )
    return f"Leave the outer block, which holds the same lock, before asking for it at {line}."


def _is_held_inside_call(actor: Actor) -> bool:
    key = actor.wait.resource.key
    return any(hold.lock == key for frame in actor.library_frames for hold in frame.holds)


def _own_task(thread: Actor, holder: Actor) -> Finding:
    lock = thread.wait.resource.name
    return Finding(
        "self-deadlock",
        f"The event loop's thread blocks on {lock}, which {holder.title} on the same loop holds "
        "while it is suspended.",
        [thread, holder],
        f"Replace {lock} with the loop's own sort of lock, which lets the holder run meanwhile."
        if is_own_wait(thread)
        else "",
    )


def _own_work(actor: Actor) -> Finding:
    wait, line = actor.wait, own_line(actor)
    if wait.relation == "interrupted":
        fix = f"Do not wait in the signal handler at {line}: set a flag, or start a thread for it."
    elif wait.kind == "put":
        fix = f"Leave {wait.resource.name} unbounded, or keep the work of {line} in a local list."
    else:
        fix = f"Make the call at {line} from another thread, and do not wait for it here."
    summary = (
        f"{waits(actor)}. Only this same thread can end the wait, after this call has returned."
    )
    end = "the code further out on its stack"
    return Finding("self-deadlock", summary, [actor], fix if line else "", end=end)
