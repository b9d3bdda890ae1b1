"""anyio on asyncio, and so Starlette and FastAPI. On trio it wraps trio's own primitives."""

from hangcheck.scene.actors import Actor
from hangcheck.scene.calls import Blocking, Call
from hangcheck.scene.index import Scene
from hangcheck.scene.objects import object_wait
from hangcheck.scene.shapes import Shape
from hangcheck.scene.waits import Wait, idle_wait

_BACKEND = "anyio._backends._asyncio"
_IN_THREAD = "run_sync_in_worker_thread"
_STREAM = Shape(stands_for="_state")


def _is_called_by(actor: Actor, name: str) -> bool:
    return actor.caller is not None and (actor.caller.module, actor.caller.name) == (_BACKEND, name)


class Anyio(Blocking):
    name = "anyio"
    modules = ("anyio",)
    traits = {
        "varies": modules,
        "time limit": (f"{_BACKEND}.CancelScope", "anyio.CancelScope", "trio.CancelScope"),
    }
    calls = {
        (_BACKEND, "acquire"): Call("lock"),
        (_BACKEND, "acquire_on_behalf_of"): Call("semaphore"),
        (_BACKEND, "__aexit__"): Call("join"),
        (_BACKEND, "receive"): Call("read"),
        (_BACKEND, "send"): Call("write"),
        ("anyio._core._synchronization", "acquire"): Call("lock"),
        ("anyio._core._synchronization", "wait"): Call("event"),
        ("anyio.streams.memory", "receive"): Call("get"),
        ("anyio.streams.memory", "send"): Call("put"),
    }
    shapes = {
        "anyio.Lock": Shape(held=True, holders="_owner_task"),
        "anyio.LockAdapter": Shape(stands_for="_internal_lock"),
        "anyio.Semaphore": Shape("_value", held=True, wait="semaphore"),
        "anyio.SemaphoreAdapter": Shape(stands_for="_internal_semaphore"),
        "anyio.CapacityLimiter": Shape(held=True, wait="semaphore", holders="_borrowers"),
        "anyio.CapacityLimiterAdapter": Shape(stands_for="_internal_limiter"),
        "anyio.Event": Shape(stands_for="_event"),
        "anyio.Condition": Shape("_lock", wait="condition"),
        "anyio.TaskGroup": Shape(holders="_tasks"),
        "anyio.MemoryObjectSendStream": _STREAM,
        "anyio.MemoryObjectReceiveStream": _STREAM,
        "anyio.MemoryObjectStreamState": Shape("max_buffer_size", queue=True),
        "anyio._MemoryObjectStreamState": Shape("max_buffer_size", queue=True),
        "anyio.SocketStream": Shape("_transport", plain=True),
    }
    cures = {
        "pool-starvation": (
            "Do not hold a token, or a worker thread, while waiting for work that needs another: "
            "pass the inner call a CapacityLimiter of its own, or do both steps in one call."
        )
    }

    def wait(self, scene: Scene, actor: Actor) -> Wait | None:
        is_spare_worker = _is_called_by(actor, "run") and actor.waits_in("queue", "get")
        return idle_wait() if is_spare_worker else None

    def refine(self, scene: Scene, actor: Actor) -> Wait | None:
        if not actor.task or actor.task.runtime:
            return None
        if _is_called_by(actor, _IN_THREAD):
            return object_wait(scene, actor, "future", actor.task.awaits, "a worker thread's call")
        wait = super().refine(scene, actor)
        if wait and wait.kind == "semaphore" and actor.calls_into(_BACKEND, _IN_THREAD):
            wait.resource.name = "anyio's worker threads"
            wait.text = "waits for a free worker thread"
        return wait
