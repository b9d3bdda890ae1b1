"""The import system's lock on each module that is being imported."""

from hangcheck.model.diagnosis import Kind
from hangcheck.scene.actors import Actor
from hangcheck.scene.index import Scene
from hangcheck.scene.library import Library
from hangcheck.scene.objects import object_wait
from hangcheck.scene.shapes import Shape
from hangcheck.scene.waits import Wait

_BOOTSTRAP = "importlib._bootstrap"


class Importlib(Library):
    name = "importlib"
    modules = ("importlib",)
    traits = {
        "machinery": modules,
        "re-entrant": modules,
        "signals by lock": ("importlib.acquire",),
    }
    shapes = {"_frozen_importlib._ModuleLock": Shape("owner", name="name")}

    def wait(self, scene: Scene, actor: Actor) -> Wait | None:
        top = actor.frames[0]
        if (top.module, top.name) != (_BOOTSTRAP, "acquire"):
            return None
        lock = actor.obj(key := top.refs.get("self", 0))
        name = f"the import lock of `{lock.name}`" if lock.name else "an import lock"
        wait = object_wait(scene, actor, "lock", key, name)
        if key:
            wait.blocked_by = scene.find(actor.process, "ident", lock.values.get("owner", 0))
        else:
            importers = scene.running(actor.process, _BOOTSTRAP, "_load_unlocked")
            wait.blocked_by = [importer for importer in importers if importer is not actor]
        return wait

    def fix(self, actor: Actor, kind: Kind) -> str:
        if kind == "lock-cycle" and actor.wait.library is self:
            return (
                "Do not wait for a thread while a module is being imported: start it from a "
                "function that runs afterwards."
            )
        return ""
