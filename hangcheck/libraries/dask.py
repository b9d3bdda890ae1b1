"""Dask's distributed scheduler: each worker runs tasks on a bounded pool of threads."""

from hangcheck.model.snapshot import Obj
from hangcheck.scene.actors import Actor
from hangcheck.scene.farms import Farm
from hangcheck.scene.index import Scene
from hangcheck.scene.shapes import Shape

_POOL = "distributed.threadpoolexecutor"


def _executor(worker: Actor) -> Obj:
    frame = worker.runs_in(_POOL, "_worker")
    return worker.obj(frame.refs.get("executor", 0) if frame else 0)


def _has_seceded(worker: Actor) -> bool:
    threads = _executor(worker).links.get("threads")
    idents = {worker.obj(key).values.get("ident") for key in threads or ()}
    return bool(threads and worker.thread and worker.thread.ident not in idents)


class Dask(Farm):
    name = "Dask"
    modules = ("distributed", "dask")
    awaits = (
        ("distributed.client", "result gather wait get __next__"),
        ("distributed.actor", "result"),
    )
    workers = ((_POOL, "_worker"),)
    jobs = (("distributed._concurrent_futures_thread", "run"),)
    result = "a result from Dask's workers"
    shapes = {f"{_POOL}.ThreadPoolExecutor": Shape("_threads _max_workers")}
    cures = {
        "pool-starvation": (
            "Submit and wait inside `with worker_client() as client:`, which gives the task's "
            "thread back to the worker meanwhile; or call secede() before waiting."
        )
    }

    def crew(self, scene: Scene, actor: Actor) -> list[Actor]:
        """A worker has another pool for Dask's actors, which takes no tasks."""
        crew = super().crew(scene, actor)
        return [each for each in crew if "Actor" not in each.name and not _has_seceded(each)]

    def can_grow(self, scene: Scene, crew: list[Actor]) -> bool:
        pools = map(_executor, crew)
        if any(len(p.links.get("threads", ())) < p.values.get("max_workers", 0) for p in pools):
            return True
        # A worker that has had no task yet has no thread for one.
        pids = {each.process.pid for each in crew}
        workers = (a for a in scene.actors if a.runs_in("distributed.worker", "handle_scheduler"))
        return any(worker.process.pid not in pids for worker in workers)
