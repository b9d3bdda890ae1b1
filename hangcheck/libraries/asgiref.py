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
        if not key:
            return None
        wait = object_wait(scene, actor, "future", key, "async_to_sync's coroutine")
        if not any(other.task for other, _ in scene.referrers(actor.process, key)):
            # The coroutine has not begun. It was handed to the loop that this thread works for.
            loops = (peer for peer in scene.peers(actor) if "blocks loop" in peer.marks)
            wait.blocked_by = [loop for loop in loops if loop is not actor and loop.syscall]
        return wait

    def fix(self, actor: Actor, kind: Kind) -> str:
        is_sync_thread = actor.runs_in("asgiref.sync", "thread_handler", "run_until_future")
        return self.cures.get(kind, "") if is_sync_thread else ""
