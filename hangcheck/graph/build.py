"""Turn a snapshot into a scene in which every actor has its wait."""

from hangcheck.graph import exact, inferences
from hangcheck.model.snapshot import Snapshot
from hangcheck.scene.actors import Actor
from hangcheck.scene.index import Scene
from hangcheck.scene.library import Libraries, Library
from hangcheck.scene.usage import SUPPLIES, suppliers


def build_scene(snapshot: Snapshot, libraries: Libraries) -> Scene:
    scene = Scene(snapshot, libraries)
    for actor in scene.actors:
        _add_marks(scene, actor)
    for actor in scene.actors:
        actor.wait = actor.exact_wait = exact.exact_wait(scene, actor)
    _add_suppliers(scene, scene.actors)
    for infer in inferences.rules_for(snapshot):
        # A rule sees the graph as the earlier rules left it, so the order of the actors is moot.
        answers = [(actor, infer(scene, actor)) for actor in scene.actors]
        changes = {actor: wait for actor, wait in answers if wait}
        for actor, wait in changes.items():
            wait.loop_thread, actor.wait = actor.wait.loop_thread, wait
            actor.inferred_by.append(f"{infer.__module__.rpartition('.')[2]}.{infer.__name__}")
        _add_suppliers(scene, list(changes))
    return scene


def _add_marks(scene: Scene, actor: Actor) -> None:
    def ask(library: Library) -> None:
        for mark in library.marks(scene, actor):
            actor.marks.setdefault(mark, library)

    if actor.thread and actor.thread.excused:
        actor.marks = {"harmless": None, "supervisor": None}
        return
    for library in actor.relevant_libraries:
        scene.libraries.ask(library, ask, library)


def _add_suppliers(scene: Scene, actors: list[Actor]) -> None:
    """Link each wait on a queue, event or future to the actors whose code would end it."""
    for wait in (actor.wait for actor in actors):
        is_open = wait.kind in SUPPLIES and wait.kind != "lock" and not wait.is_idle
        if is_open and wait.resource.key and not wait.awaited:
            wait.possible_wakers = suppliers(scene, wait.resource.identity, wait.kind)
