"""The rule of `crews.py`, for threads that a library's native code has started.

    def read_chunk(domain, out, _):               # This runs on a thread of a C++ pool,
        out[...] = source[domain].read().result()     # and the read needs another.

No frame shows who has called such a thread. Its name, its native frames and the other waiters do.
"""

import itertools
import re
from collections import defaultdict

from hangcheck.graph.inferences.crews import crew_wait
from hangcheck.graph.text import symbols
from hangcheck.graph.walks import all_edges, follow
from hangcheck.scene.actors import Actor, package
from hangcheck.scene.index import Scene, per_scene
from hangcheck.scene.waits import Wait


def infer(scene: Scene, actor: Actor) -> Wait | None:
    name = _awaited_package(actor)
    for crew in _crews(scene, actor.process.pid) if name else ():
        if actor in _waiters_behind(scene, crew, name):
            return crew_wait(actor, name, list(crew), "dispatcher" if crew == (actor,) else "slot")
    return None


def is_native_thread(actor: Actor) -> bool:
    """Whether native code has started this thread, and has called Python from it."""
    thread = actor.thread
    if thread is None or thread.main or thread.started or not actor.frames:
        return False
    return thread.state != "unknown" and package(actor.frames[-1]) != "threading"


def may_belong_to(actor: Actor, name: str) -> bool:
    """Whether the native frames beneath the interpreter's, if any were read, name this package."""
    outermost = itertools.takewhile(lambda each: "PyEval" not in each, actor.native_frames[::-1])
    return not actor.native_frames or any(name in symbol.lower() for symbol in outermost)


def _awaited_package(actor: Actor) -> str:
    """The package in whose native code an actor is blocked, for no known reason; empty if none."""
    wait = actor.wait
    is_unexplained = wait.kind == "native" and not (wait.awaited or wait.missing or wait.is_idle)
    is_at_lock = (actor.thread and actor.thread.native_lock) or symbols.takes_lock(actor)
    return actor.called_package if is_unexplained and not (is_at_lock or actor.has_moved) else ""


@per_scene
def _crews(scene: Scene, pid: int) -> list[tuple[Actor, ...]]:
    """The groups of native threads of one name, in which every thread is running Python code."""
    groups, process_name = defaultdict(list), scene.processes[pid].name
    for actor in (each for each in scene.by_process[pid] if each.thread):
        # A thread that was never named has its process's name, which says nothing of its crew.
        is_spare = not actor.frames and actor.name != process_name
        if is_spare or is_native_thread(actor):
            groups[re.sub(r"\d+", "", actor.name)].append(actor)
    return [tuple(group) for group in groups.values() if all(a.user_frame for a in group)]


@per_scene
def _waiters_behind(scene: Scene, crew: tuple[Actor, ...], name: str) -> set[Actor]:
    """The actors that a crew needs and that wait in a package, if the whole crew is held up."""
    found = set[Actor]()
    for member in crew:
        waiters = {
            other for other in follow([member], all_edges) if _awaited_package(other) == name
        }
        if not waiters:
            return set()
        found |= waiters
    # A stripped library has no symbols. Then some other thread must be waiting for the crew's work.
    outsiders = (peer for peer in scene.peers(crew[0]) if peer not in found)
    is_asked = any(peer.wait.kind == "native" and peer.called_package == name for peer in outsiders)
    is_named = bool(crew[0].native_frames) and may_belong_to(crew[0], name)
    return found if is_asked or is_named else set()
