"""tqdm: its monitor thread wakes now and then, only to redraw bars."""

from collections.abc import Iterable

from hangcheck.scene.actors import Actor
from hangcheck.scene.index import Scene
from hangcheck.scene.library import Library, Mark
from hangcheck.scene.waits import Wait


class Tqdm(Library):
    name = "tqdm"
    modules = ("tqdm",)
    traits = {"re-entrant": modules, "exit handler": ("tqdm._monitor.exit",)}

    def marks(self, scene: Scene, actor: Actor) -> Iterable[Mark]:
        is_monitor = actor.caller and actor.caller.module == "tqdm._monitor"
        return ["harmless"] if is_monitor and actor.waits_in("threading", "wait") else []

    def wait(self, scene: Scene, actor: Actor) -> Wait | None:
        is_monitor = actor.marks.get("harmless") is self
        return Wait("sleep", "waits to redraw progress bars", is_idle=True) if is_monitor else None
