"""If a native lock records no owner, the owner is taken to be the thread that is running one of
that library's callbacks."""

from hangcheck.graph.locks import native_lock
from hangcheck.graph.text import symbols
from hangcheck.graph.walks import all_edges, follow
from hangcheck.scene.actors import Actor, called_package
from hangcheck.scene.index import Scene
from hangcheck.scene.waits import Wait

_MOST_PEERS = 200


def infer(scene: Scene, actor: Actor) -> Wait | None:
    thread, wait = actor.thread, actor.wait
    if not thread or not actor.frames or wait.kind != "native" or thread.has_gil:
        return None
    if wait.awaited or wait.resource.owner or actor.has_time_limit:
        return None
    peers = scene.peers(actor)[:_MOST_PEERS]
    by_symbols = _package_in_symbols(actor, peers)
    name = by_symbols or called_package(actor.frames[0])
    if not name or name in scene.libraries.machinery:
        return None
    # Only a callback that in turn waits for this actor is evidence enough.
    called_back = (peer for peer in peers if _was_called_by(peer, name))
    holders = [peer for peer in called_back if actor in follow([peer], all_edges)]
    if not holders or (holders == [actor] and not thread.native_lock):
        return None
    holders = [holder for holder in holders if holder is not actor] or holders
    lock = native_lock(
        actor, (actor.process.pid, thread.syscall.address if thread.syscall else name)
    )
    lock.owner = by_symbols or lock.owner
    lock.name = lock.name if thread.native_lock else f"a lock inside {lock.owner}"
    note = f"That lock records no holder, but {lock.owner} has called {holders[0].title}."
    return Wait("lock", f"waits for {lock.name}", lock, holders, basis="text", notes=[note])


def _was_called_by(actor: Actor, name: str) -> bool:
    """Whether a package is further out on the stack, and has called code that is not its own."""
    names = [called_package(frame) for frame in actor.frames]
    if name not in names[1:]:
        return False
    outermost = len(names) - 1 - names[::-1].index(name)
    return any(frame.user or called_package(frame) != name for frame in actor.frames[:outermost])


def _package_in_symbols(actor: Actor, peers: list[Actor]) -> str:
    """A collection can enter a library from any line, and then only native frames name it."""
    if not symbols.takes_lock(actor):
        return ""
    text, names = " ".join(symbols.innermost(actor)), set[str]().union(*(p.packages for p in peers))
    # A mangled name has the length of each of its parts before that part.
    return max((name for name in names if name and f"{len(name)}{name}" in text), default="")
