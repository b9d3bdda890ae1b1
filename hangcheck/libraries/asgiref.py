"""asgiref, and so Django's async views: all thread-sensitive code shares one thread."""

from hangcheck.model.diagnosis import Kind
from hangcheck.scene.actors import Actor
from hangcheck.scene.index import Scene
from hangcheck.scene.library import Library
from hangcheck.scene.objects import object_wait
from hangcheck.scene.waits import Wait


class Asgiref(Library):
    name = "asgiref"
    modules = ("asgiref",)
    cures = {
        "pool-starvation": (
            "All sync_to_async calls share one thread, and this one waits for another. Pass "
            "thread_sensitive=False to the call that blocks, or make it a coroutine."
        )
    }

    def refine(self, scene: Scene, actor: Actor) -> Wait | None:
        """`async_to_sync` waits for a coroutine, which has the future of its result."""
        frame = actor.calls_into("asgiref.current_thread_executor", "run_until_future")
        key = frame.refs.get("future", 0) if frame and actor.wait.kind != "running" else 0
        name = "async_to_sync's coroutine"
        return object_wait(scene, actor, "future", key, name) if key else None

    def fix(self, actor: Actor, kind: Kind) -> str:
        is_sync_thread = actor.runs_in("asgiref.sync", "thread_handler", "run_until_future")
        return self.cures.get(kind, "") if is_sync_thread else ""
