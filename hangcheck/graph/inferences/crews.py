"""A library has called the user's code, and that code waits inside the same library again.

    def on_message(client, message):
        client.publish("seen").wait_for_publish()    # Only this very thread would send it.

The threads that a library starts for such calls are its crew. If they all sit in such a wait, no
one is left to do the awaited work. One thread is a dispatcher, and several are a pool.
"""

import itertools
from collections import defaultdict
from collections.abc import Hashable
from dataclasses import replace

from hangcheck.scene.actors import Actor, package
from hangcheck.scene.index import Scene, per_scene
from hangcheck.scene.waits import OPEN, Wait


def infer(scene: Scene, actor: Actor) -> Wait | None:
    if not (name := _reentered_package(scene, actor)):
        return None
    crew = _crews(scene, actor.process.pid)[_crew_key(actor)] if actor.thread else [actor]
    if _is_pool(actor, len(crew)):
        if not _is_wholly_blocked(scene, actor.process.pid, _crew_key(actor)):
            return None
        note = f"{name} has called each of these workers, and each calls {name} again."
        return replace(actor.wait, possible_wakers=crew, relation="slot", notes=[note])
    note = f"{name} has called this code, which calls {name} again."
    return replace(actor.wait, possible_wakers=[actor], relation="dispatcher", notes=[note])


def _reentered_package(scene: Scene, actor: Actor) -> str:
    """The package that has called an actor and in which the actor now waits; empty if none."""
    wait = actor.wait
    if not actor.user_frame or wait.awaited or wait.missing or wait.is_idle or actor.has_moved:
        return ""
    if wait.kind == "native":
        return actor.called_package if _was_started_by(scene, actor, actor.called_package) else ""
    if wait.kind not in OPEN or wait.kind == "stock" or "pooled" in actor.marks:
        return ""  # A known pool's worker is one of many, and its library draws the edges.
    callers = [
        f for f in actor.outer_frames if f.module and package(f) not in scene.libraries.machinery
    ]
    if actor.task or actor.is_main:
        # Any framework calls its user's code. Only its loop over messages keeps others waiting.
        callers = [frame for frame in callers if frame.dispatches]
    if not actor.called_package and wait.kind == "future" and "in callback" in actor.marks:
        # A future's done-callback runs on the library's thread, and waits on a plain future.
        return package(callers[0]) if callers and actor.thread and not actor.is_main else ""
    called = set(map(package, actor.library_frames))
    return next((package(frame) for frame in callers if package(frame) in called), "")


def is_native_thread(actor: Actor) -> bool:
    """Whether native code has started this thread, and called Python from it."""
    thread = actor.thread
    if thread is None or thread.main or thread.started or not actor.frames:
        return False
    return thread.state != "unknown" and package(actor.frames[-1]) != "threading"


def symbols_allow(actor: Actor, name: str) -> bool:
    """Whether the native frames beneath the interpreter's, if any were read, name this package."""
    outermost = itertools.takewhile(
        lambda symbol: "PyEval" not in symbol, actor.native_frames[::-1]
    )
    return not actor.native_frames or any(name in symbol.lower() for symbol in outermost)


def _was_started_by(scene: Scene, actor: Actor, name: str) -> bool:
    if not name or not is_native_thread(actor):
        return False
    # A stripped library has no symbols. Then another thread must be waiting for its work.
    waiters = (peer for peer in scene.peers(actor) if not is_native_thread(peer))
    is_asked = any(p.wait.kind == "native" and p.called_package == name for p in waiters)
    return is_asked or (bool(actor.native_frames) and symbols_allow(actor, name))


def _crew_key(actor: Actor) -> Hashable:
    """What the threads of one crew have in common: the library's function that each one runs."""
    entry = actor.entry_frame
    return "native" if is_native_thread(actor) else entry and (entry.file, entry.name)


@per_scene
def _crews(scene: Scene, pid: int) -> dict[Hashable, list[Actor]]:
    found = defaultdict(list)
    for actor in scene.by_process[pid]:
        if actor.thread:
            found[_crew_key(actor)].append(actor)
    return found


@per_scene
def _is_wholly_blocked(scene: Scene, pid: int, key: Hashable) -> bool:
    return all(_reentered_package(scene, member) for member in _crews(scene, pid)[key])


def _is_pool(actor: Actor, size: int) -> bool:
    """Whether a crew shares its work. An actor framework has a thread and an inbox for each."""
    frames = (frame for frame in actor.outer_frames if frame.module and actor.thread)
    names = " ".join(f"{frame.module}.{frame.name}" for frame in frames).lower()
    return "pool" in names or (size > 1 and ("worker" in names or is_native_thread(actor)))
