"""A fork copies one thread. The child may wait for any thread, pool or holder that it lacks."""

from dataclasses import replace
from typing import NamedTuple

from hangcheck.model.snapshot import Process, Thread
from hangcheck.scene.actors import Actor, package, referred_to
from hangcheck.scene.index import Scene
from hangcheck.scene.library import Library
from hangcheck.scene.usage import sites_on
from hangcheck.scene.waits import OPEN, Missing, Wait

HOLDER = Missing("stayed in parent", "a holder")


class Lost(NamedTuple):
    """Which sorts of thread stayed in the parent."""

    python: bool
    native: bool
    is_known: bool
    """The agent saw the fork, or the parent could be read."""


def infer(scene: Scene, actor: Actor) -> Wait | None:
    wait = actor.wait
    is_forked = actor.process.forked or actor.inherited_frames
    if not is_forked or wait.is_idle:
        return None
    lost = _lost(scene, actor.process)
    if wait.kind == "lock":
        missing = HOLDER if _lacks_holder(actor, lost) else None
    elif wait.awaited or not actor.frames:
        missing = None
    else:
        missing = _lost_python_thread(scene, actor, lost) or _lost_runtime(actor, lost)
    return replace(wait, missing=missing) if missing else None


def _parents_threads(scene: Scene, process: Process) -> list[Actor]:
    """The parent's threads that are old enough to have been there at the fork."""
    actors = scene.by_process.get(process.ppid, ())
    return [actor for actor in actors if actor.thread and not _began_after(actor.thread, process)]


def _began_after(thread: Thread, process: Process) -> bool:
    """The kernel keeps start times to a hundredth of a second, and gives out ids in order."""
    return thread.born > 0 and (thread.born, thread.tid) > (process.started, process.pid)


def _lost(scene: Scene, process: Process) -> Lost:
    is_dump = scene.snapshot.origin == "dump"
    if fork := process.fork:
        return Lost(
            python=bool(fork.lost), native=fork.threads - 1 > len(fork.lost), is_known=not is_dump
        )
    threads = _parents_threads(scene, process)
    others = [actor for actor in threads if not actor.is_main]
    python, native = any(a.frames for a in others), any(not a.frames for a in others)
    return Lost(python, native, bool(threads) and not is_dump)


def _lacks_holder(actor: Actor, lost: Lost) -> bool:
    wait, key = actor.wait, actor.wait.resource.key
    if wait.resource.is_shared:
        return False  # The holder in the parent can still release it.
    if any(hold.lock == key for frame in actor.inherited_frames for hold in frame.holds):
        return True  # The forking thread held it, and the child never returns to that block.
    died_here = any(key in death.touched for death in actor.process.deaths)
    had_holder = lost.python or (lost.native and not key) or not lost.is_known
    return had_holder and not wait.awaited and not died_here


def _lost_python_thread(scene: Scene, actor: Actor, lost: Lost) -> Missing | None:
    wait = actor.wait
    if wait.kind in ("future", "result"):  # Only a worker completes these, and the child has none.
        is_local = wait.kind == "result" or not wait.resource.is_shared
        is_missed = is_local and (lost.python or not lost.is_known)
    else:
        is_local = wait.kind in OPEN and not wait.resource.is_shared
        is_missed = is_local and lost.python and _works_with_lost_thread(scene, actor)
    return Missing("stayed in parent", "a thread") if is_missed else None


def _works_with_lost_thread(scene: Scene, actor: Actor) -> bool:
    """Whether a thread that stayed behind has the actor's objects, package or wake-up line."""
    fork, threads = actor.process.fork, _parents_threads(scene, actor.process)
    if fork:
        idents = {thread.ident for thread in fork.lost}
        stayed = [peer for peer in threads if peer.thread and peer.thread.ident in idents]
        if len(stayed) < len(idents):
            return True  # One has ended since, and cannot be asked.
    else:
        stayed = [peer for peer in threads if not peer.is_main]
    frames = [frame for peer in stayed for frame in peer.frames]
    if actor.called_package and actor.called_package in map(package, frames):
        return True
    used = set(referred_to(actor.frames))
    # An idle worker holds no job, but its code shows that it ends such waits.
    running = {(frame.file, frame.name) for frame in frames}
    sites = sites_on(scene, actor.wait, only_sure=True)
    would_wake = any((site.file, site.function) in running for site in sites)
    return not used or not used.isdisjoint(referred_to(frames)) or would_wake


def _lost_runtime(actor: Actor, lost: Lost) -> Missing | None:
    wait, called = actor.wait, actor.libraries.of_module(actor.called_package)
    must_have_had_threads = bool(called and called.threads) and not lost.is_known
    if wait.kind == "native":  # Without the agent, the parent's threads may have ended since.
        had_threads = lost.python or lost.native or not actor.process.fork
    elif wait.kind == "unknown" or (wait.kind in OPEN and not wait.resource.is_shared):
        had_threads = lost.native and bool(actor.called_package)
    else:
        return None
    had_threads = had_threads or must_have_had_threads
    library = _runtime(actor)
    # A child with native threads of its own may be waiting for those, unless the runtime is known.
    has_own_threads = any(not thread.frames for thread in actor.process.threads)
    if not had_threads or (has_own_threads and not library):
        return None
    name = library.name if library else actor.called_package or "a native library"
    return Missing("stayed in parent", (library and library.threads) or f"a thread of {name}", name)


def _runtime(actor: Actor) -> Library | None:
    """The library whose native threads the actor waits for, if it is a known one."""
    known = actor.libraries
    called = known.of_module(actor.called_package)
    if called and called.threads:
        return called
    if actor.wait.resource.owner and actor.wait.library:
        return actor.wait.library
    for frame in actor.native_frames:
        for symbol, library in known.with_trait("symbol").items():
            if symbol in frame:
                return library
    loaded = [library for library in known.of_process(actor.process) if library.threads]
    return loaded[0] if len(loaded) == 1 and not actor.called_package else None
