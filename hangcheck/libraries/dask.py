"""Dask's distributed scheduler: each worker runs tasks on a bounded pool of threads."""

from collections.abc import Iterator

from hangcheck.model.snapshot import Obj
from hangcheck.scene.actors import Actor
from hangcheck.scene.farms import Farm
from hangcheck.scene.index import Scene, per_scene
from hangcheck.scene.library import Mark
from hangcheck.scene.shapes import Shape

_POOL = "distributed.threadpoolexecutor"
_WORKER = "distributed.worker"


def _executor(worker: Actor) -> Obj:
    frame = worker.runs_in(_POOL, "_worker")
    return worker.obj(frame.refs.get("executor", 0) if frame else 0)


def _has_seceded(worker: Actor) -> bool:
    threads = _executor(worker).links.get("threads")
    idents = {worker.obj(key).values.get("ident") for key in threads or ()}
    return bool(threads and worker.thread and worker.thread.ident not in idents)


def _keeps_house(actor: Actor) -> bool:
    """Whether an actor is an event loop, a task or the profiler, in none of the user's code."""
    is_loop = actor.task or actor.runs_in("asyncio", "run_forever")
    return bool(is_loop or actor.runs_in("distributed.profile", "_watch")) and not actor.user_frame


@per_scene
def _loops_only_tick(scene: Scene) -> bool:
    """Whether Dask's loops have no real work, so that its workers' threads tell all progress.

    They do have work while they schedule a flood of short tasks, or move data between workers.
    Where the workers are outside the tree, the loops are all that can be seen of them.
    """
    own = [actor for actor in scene.actors if "distributed" in actor.packages]
    if any(_keeps_house(a) and (a.is_busy or a.runs_in(_WORKER, "gather_dep")) for a in own):
        return False
    return any(actor.runs_in(_WORKER, "handle_scheduler") for actor in own)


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
    shapes = {
        f"{_POOL}.ThreadPoolExecutor": Shape("_threads _max_workers"),
        # Heartbeats change these, which must not pass for the progress of a caller that has one.
        "distributed.client.Client": Shape(),
        "distributed.deploy.cluster.Cluster": Shape(),
    }
    cures = {
        "pool-starvation": (
            "Submit and wait inside `with worker_client() as client:`, which gives the task's "
            "thread back to the worker meanwhile; or call secede() before waiting."
        )
    }

    def marks(self, scene: Scene, actor: Actor) -> Iterator[Mark]:
        """Heartbeats keep the scheduler and each worker's loop moving, whether or not tasks do."""
        if _keeps_house(actor) and _loops_only_tick(scene):
            yield "supervisor"
        yield from super().marks(scene, actor)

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
        workers = (a for a in scene.actors if a.runs_in(_WORKER, "handle_scheduler"))
        return any(worker.process.pid not in pids for worker in workers)
