"""Celery: a task that waits for a subtask keeps the slot that the subtask needs."""

from hangcheck.scene.actors import Actor
from hangcheck.scene.farms import Farm
from hangcheck.scene.index import Scene

_TRACE, _THREADS = "celery.app.trace", "concurrent.futures.thread"


class Celery(Farm):
    name = "Celery"
    modules = ("celery", "billiard")
    traits = {"polls": ("celery.wait_for_pending", "celery.join", "celery.join_native")}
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

    def can_grow(self, scene: Scene, crew: list[Actor]) -> bool:
        """With the thread pool, a spare worker has no frame of Celery's."""
        pids = {worker.process.pid for worker in crew if worker.runs_in(_THREADS, "_worker")}
        pools = (scene.running(scene.processes[pid], _THREADS, "_worker") for pid in pids)
        return any(thread.wait.is_idle for pool in pools for thread in pool)
