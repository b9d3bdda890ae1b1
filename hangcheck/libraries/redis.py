"""redis-py: its lock is polled for, and one name is one lock in every process."""

from hangcheck.model.snapshot import Obj
from hangcheck.scene.actors import Actor
from hangcheck.scene.index import Scene
from hangcheck.scene.library import Library
from hangcheck.scene.objects import object_wait
from hangcheck.scene.shapes import Heap, Shape
from hangcheck.scene.waits import Wait, outside_wait

_PREFIX = "redis "
_SERVERS = ("redis-server", "valkey-server")


def _read_name(heap: Heap, lock: int, obj: Obj) -> None:
    if name := heap.text(heap.attribute(lock, "name")):
        obj.shared = _PREFIX + name


class Redis(Library):
    name = "Redis"
    modules = ("redis",)
    traits = {"polls": ("redis.acquire",)}
    shapes = {"redis.Lock": Shape(held=True, read=_read_name)}
    cures = {
        "abandoned-lock": (
            "Give the lock an expiry, as in client.lock(name, timeout=30): Redis keeps it when its "
            "holder dies. Take it with a `with` block."
        ),
        "self-deadlock": "A Redis lock is not re-entrant: call a helper that expects it held.",
        "pool-starvation": (
            "Give each connection back before taking another: close pubsub objects and pipelines, "
            "best with `with`."
        ),
    }

    def refine(self, scene: Scene, actor: Actor) -> Wait | None:
        frames = (actor.calls_into(m, "acquire") for m in ("redis.lock", "redis.asyncio.lock"))
        frame = next(filter(None, frames), None)
        if frame is None or not (actor.wait.kind == "sleep" or actor.polls):
            return None
        key = frame.refs.get("self", 0)
        label = actor.obj(key).shared.removeprefix(_PREFIX)
        name = f"the Redis lock `{label}`" if label else "a Redis lock"
        wait = object_wait(scene, actor, "lock", key, name)
        wait.text = f"polls for {name}"
        # With a server of someone else's, the holder may be on any host.
        has_own_server = any(process.name in _SERVERS for process in scene.snapshot.processes)
        if wait.blocked_by or (key and (has_own_server or scene.deaths)):
            return wait
        return outside_wait(f"{wait.text}, whose holder was not found")
