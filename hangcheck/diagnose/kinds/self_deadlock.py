"""self-deadlock: a thread waits for a lock that it holds."""

from hangcheck.diagnose.kinds import abandoned_lock
from hangcheck.diagnose.sets import StuckSet
from hangcheck.model import paths
from hangcheck.scene.actors import LOCKS, OPEN, Actor
from hangcheck.scene.finding import NO_LOCK_IN_HANDLER, NO_WAIT_IN_HANDLER, Finding, capital, does


def _reentry(actor: Actor) -> tuple[str, str]:
    """How the thread came to ask again, and the cure for that."""
    if frame := actor.handler:
        return (
            f" The {frame.handles} handler {frame.name}() interrupted it.",
            NO_LOCK_IN_HANDLER,
        )
    for frame in actor.frames:
        if frame.name == "__del__" or frame.module == "weakref":
            return (
                " A finaliser ran in the middle of the locked code.",
                "Take no lock in __del__ or a weakref callback: put the work on a "
                "queue.SimpleQueue.",
            )
    if actor.wait.kind == "file-lock":
        return " It has the file open twice.", "Lock through the descriptor that is already open."
    usual = "Use a re-entrant lock (RLock), or call a helper that expects the lock to be held."
    return "", actor.fix("self-deadlock") or usual


def find(stuck: StuckSet, actors: list[Actor]) -> Finding | None:
    for actor in actors:
        found = _own_lock(stuck, actor) or _own_task(actor) or _own_queue(stuck, actor)
        if found := found or _interrupted_code(actor) or _own_work(actor):
            return found
    return None


def _interrupted_code(actor: Actor) -> Finding | None:
    """A signal handler waits for a module's code that it has itself interrupted."""
    wait, handler = actor.wait, actor.handler
    if handler is None or wait.kind not in OPEN or wait.on or any(a is not actor for a in wait.may):
        return None
    beneath = actor.frames[actor.frames.index(handler) + 1 :]
    caller = actor.caller.module if actor.caller else ""
    if not any(wait.key in f.refs.values() or (caller and f.module == caller) for f in beneath):
        return None
    return Finding(
        "self-deadlock",
        f"The {handler.handles} handler {wait.text}. That is up to the code that the handler "
        "interrupted, which cannot go on until it returns.",
        [actor],
        [NO_WAIT_IN_HANDLER],
        [does(actor)],
        end="the interrupted code, further out on this very thread",
    )


def _own_work(actor: Actor) -> Finding | None:
    """It awaits what is done further out on its own stack, as a handler that stops its server."""
    wait = actor.wait
    if wait.kind not in ("event", "reply") or wait.on != [actor] or wait.slot:
        return None
    fix = "Make the call from another thread, and do not wait for it here."
    fix = actor.host.fix if actor.host else fix
    return Finding(
        "self-deadlock",
        f"{capital(actor.title)} {wait.text}. That is up to this very thread, once this call has "
        "returned.",
        [actor],
        [fix],
        [does(actor)],
    )


def _own_lock(stuck: StuckSet, actor: Actor) -> Finding | None:
    wait = actor.wait
    if wait.kind not in LOCKS or wait.on != [actor]:
        return None
    holders = stuck.scene.holders(actor.process, wait.key) if wait.key else []
    if holders and abandoned_lock.is_leak(actor, holders[0]):
        return None
    how, fix = _reentry(actor)
    taken = [
        f"It took it in {h.frame.name}(), "
        f"around {paths.at(h.frame.file, h.hold.line or h.frame.line)}."
        for h in holders[:1]
        if h.frame
    ]
    summary = f"{capital(actor.title)} waits for {wait.name}, which it holds itself.{how}"
    return Finding("self-deadlock", summary, [actor], [fix], [does(actor), *taken])


def _own_task(actor: Actor) -> Finding | None:
    holder = actor.wait.on[0] if len(actor.wait.on) == 1 else None
    if actor.wait.kind != "lock" or not holder or not holder.task:
        return None
    if actor.host is None or holder.task.loop != actor.host.loop:
        return None
    return Finding(
        "self-deadlock",
        f"The event loop's thread blocks on {actor.wait.name}, which {holder.title} on the same "
        "loop holds across an `await`.",
        [actor, holder],
        [actor.fix("self-deadlock")],
        [does(actor)],
    )


def _own_queue(stuck: StuckSet, actor: Actor) -> Finding | None:
    """The only consumer of a bounded queue waits for room in it."""
    wait = actor.wait
    if wait.kind != "put" or wait.shared or any(other.wait.kind != "join" for other in wait.may):
        return None
    for frame in (frame for frame in actor.frames if frame.loop):
        for site in stuck.scene.sites_in(frame):
            if site.method == "get" and frame.refs.get(site.target) == wait.key:
                return Finding(
                    "self-deadlock",
                    f"{capital(actor.title)} waits for room in {wait.name}, which only it empties.",
                    [actor],
                    [
                        (
                            "Leave the queue unbounded, or keep a consumer's follow-up work "
                            "in a local list."
                        )
                    ],
                    [does(actor), f"It takes items at {paths.at(site.file, site.line)}."],
                    end="its own get()",
                )
    return None
