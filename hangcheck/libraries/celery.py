"""Celery: a task that waits for a subtask keeps the slot that the subtask needs."""

import zlib

from hangcheck.model.snapshot import Request
from hangcheck.scene.actors import Actor
from hangcheck.scene.farms import Farm
from hangcheck.scene.index import Scene
from hangcheck.scene.shapes import Heap
from hangcheck.scene.waits import Wait, listener_wait

_TRACE, _THREADS = "celery.app.trace", "concurrent.futures.thread"


class Celery(Farm):
    name = "Celery"
    modules = ("celery", "billiard")
    traits = {
        "polls": ("celery.wait_for_pending", "celery.join", "celery.join_native"),
        "serves": ("celery.worker",),
        "has request": (f"{_TRACE}.trace_task",),
    }
    awaits = (("celery.result", "get join join_native"),)
    workers = (("billiard.pool", "workloop"), (_TRACE, "trace_task"))
    jobs = ((_TRACE, "trace_task"),)
    result = "a result from Celery's workers"
    cures = {
        "pool-starvation": (
            "Do not call get() inside a task. Link the steps with chain() or chord(), or call the "
            "subtask's function directly. More concurrency only puts it off."
        )
    }

    def read_request(
        self, heap: Heap, function: str, variables: dict[str, int], request: Request
    ) -> None:
        if name := heap.text(variables.get("name", 0)):
            request.name, request.sort = name, "task"
            request.identity = zlib.crc32(heap.text(variables.get("uuid", 0)).encode())

    def refine(self, scene: Scene, actor: Actor) -> Wait | None:
        is_consumer = actor.calls_into("celery.worker.loops", "asynloop", "synloop")
        if is_consumer and actor.wait.kind in ("outside", "read", "sleep"):
            return listener_wait("waits for tasks")
        return super().refine(scene, actor)

    def can_grow(self, scene: Scene, crew: list[Actor]) -> bool:
        """With the thread pool, a spare worker has no frame of Celery's."""
        pids = {worker.process.pid for worker in crew if worker.runs_in(_THREADS, "_worker")}
        pools = (scene.running(scene.processes[pid], _THREADS, "_worker") for pid in pids)
        return any(thread.wait.is_idle for pool in pools for thread in pool)
