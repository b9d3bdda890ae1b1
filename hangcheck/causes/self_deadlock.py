"""self-deadlock: a thread waits for a lock that it holds, or for its own work further out.

    def walk(node):
        with lock:
            for child in node.children:
                walk(child)

The witness is a ring that never leaves one thread.
"""

from hangcheck.causes.abandoned_lock import has_left_block
from hangcheck.causes.finding import Finding, waits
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
_IN_HANDLER = (
    "Take no lock in a signal handler: set a flag, or put on a queue.SimpleQueue, and do the work "
    "outside."
)
_IN_FINALISER = (
    "Take no lock in __del__ or a weakref callback: put the work on a queue.SimpleQueue."
)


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
    how, fix = _how_it_came_back(actor)
    evidence = [
        f"It took it in {frame.name}(), around {paths.at(frame.file, hold.line or frame.line)}."
        for _, frame, hold in holders
        if frame
    ]
    summary = f"{capital(actor.title)} waits for {lock.name}, which it holds itself. {how}"
    return Finding("self-deadlock", summary.rstrip(), [actor], fix, evidence=evidence)


def _how_it_came_back(actor: Actor) -> tuple[str, str]:
    """How the thread came to ask for its lock again, and the advice for that."""
    wait, frame = actor.wait, actor.user_frame
    if handler := actor.signal_handler:
        return f"The {handler.handles} handler {handler.name}() interrupted it.", _IN_HANDLER
    if any(map(is_finaliser, actor.frames)):
        return "A finaliser ran in the middle of the locked code.", _IN_FINALISER
    if wait.relation == "interrupted":
        return "", _IN_HANDLER
    if wait.kind == "file-lock":
        return "It has the file open twice.", "Lock through the descriptor that is already open."
    if wait.resource.owner and frame:  # The user cannot make a library's lock re-entrant.
        inside = "" if frame.name == "<module>" else f" in {frame.name}()"
        return "", (
            f"The lock belongs to {wait.resource.owner}, which holds it while it calls your code. "
            f"Do not call it again{inside} ({paths.at(frame.file, frame.line)}): use a second "
            "connection or object there, or note what is needed and do it once the outer call has "
            "returned."
        )
    return "", "Use a re-entrant lock (RLock), or call a helper that expects the lock to be held."


def _own_task(thread: Actor, holder: Actor) -> Finding:
    return Finding(
        "self-deadlock",
        f"The event loop's thread blocks on {thread.wait.resource.name}, which {holder.title} on "
        "the same loop holds while it is suspended.",
        [thread, holder],
        "Use the loop's own sort of lock, which lets the holder run meanwhile.",
    )


def _own_work(actor: Actor) -> Finding:
    if actor.wait.relation == "interrupted":
        fix = (
            "Do not wait in a signal handler: set a flag, or start a thread that does the waiting."
        )
    elif actor.wait.kind == "put":
        fix = "Leave the queue unbounded, or keep a consumer's follow-up work in a local list."
    else:
        fix = "Make the call from another thread, and do not wait for it here."
    summary = f"{waits(actor)}. That is up to this very thread, once this call has returned."
    return Finding("self-deadlock", summary, [actor], fix, end="the code further out on its stack")
