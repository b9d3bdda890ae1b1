"""A library has called the user's code, and that code waits inside the same library again.

    def on_message(client, message):
        client.publish("seen").wait_for_publish()    # Only this very thread would send it.

The threads that a library starts for such calls are its crew. If they all sit in such a wait, no
one is left to do the awaited work. One thread is a dispatcher, and several are a pool.
"""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import replace

from hangcheck.graph.inferences.clients import socket_readers
from hangcheck.scene.actors import Actor, package
from hangcheck.scene.index import Scene, per_scene
from hangcheck.scene.waits import OPEN, Relation, Wait


def infer(scene: Scene, actor: Actor) -> Wait | None:
    if not (name := _reentered_package(scene, actor)):
        return None
    pid, entry = actor.process.pid, _entry(actor)
    crew = _crews(scene, pid)[entry] if actor.thread else [actor]
    blocked = _blocked_members(scene, pid, entry) if actor.thread else [actor]
    if _is_pool(actor, crew):
        return crew_wait(actor, name, crew, "slot") if len(blocked) == len(crew) else None
    if len(blocked) > 1:  # Each serves an object of its own, so they have called one another.
        return crew_wait(actor, name, [each for each in blocked if each is not actor], "holder")
    return crew_wait(actor, name, [actor], "dispatcher")


def crew_wait(actor: Actor, name: str, crew: list[Actor], relation: Relation) -> Wait:
    """The actor's wait inside a package, with edges to the crew that would have to end it."""
    return replace(
        actor.wait,
        resource=replace(actor.wait.resource, owner=name),
        possible_wakers=crew,
        relation=relation,
        notes=[f"{name} has called this code, which waits for {name} again."],
    )


def _reentered_package(scene: Scene, actor: Actor) -> str:
    """The package that has called an actor and in which the actor now waits; empty if none."""
    wait = actor.wait
    is_open = wait.kind in OPEN and wait.kind != "stock"
    if not is_open or wait.awaited or wait.missing or wait.is_idle:
        return ""
    if "pooled" in actor.marks or actor.has_moved:
        return ""  # A known pool's worker is one of many, and its library draws the edges.
    machinery = actor.libraries.machinery
    callers = [f for f in actor.outer_frames if f.module and package(f) not in machinery]
    is_networked = socket_readers(scene, actor.process.pid, actor.called_package)
    if actor.task or actor.is_main or is_networked:
        # Any framework calls its user's code, and a server may give each client a thread. Only a
        # loop over messages keeps others waiting.
        callers = [frame for frame in callers if frame.dispatches]
    called = set(map(package, actor.library_frames))
    # A future's done-callback runs on the library's thread, and may wait on a plain future.
    is_done_callback = wait.kind == "future" and "in callback" in actor.marks
    return next((package(f) for f in callers if package(f) in called or is_done_callback), "")


def _entry(actor: Actor) -> Hashable:
    """What the threads of one crew have in common: the library's function that each one runs."""
    return (actor.entry_frame.file, actor.entry_frame.name) if actor.entry_frame else None


@per_scene
def _crews(scene: Scene, pid: int) -> dict[Hashable, list[Actor]]:
    found = defaultdict(list)
    for actor in scene.by_process[pid]:
        if actor.thread:
            found[_entry(actor)].append(actor)
    return found


@per_scene
def _blocked_members(scene: Scene, pid: int, entry: Hashable) -> list[Actor]:
    return [member for member in _crews(scene, pid)[entry] if _reentered_package(scene, member)]


def _is_pool(actor: Actor, crew: list[Actor]) -> bool:
    """Whether a crew shares its work. An actor framework has a thread and an inbox for each."""
    frames = (frame for frame in actor.outer_frames if frame.module and actor.thread)
    names = " ".join(f"{frame.module}.{frame.name}" for frame in frames).lower()
    is_alike = len({member.where for member in crew}) == 1
    return "pool" in names or (len(crew) > 1 and ("worker" in names or is_alike))
