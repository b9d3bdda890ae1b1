"""joblib and loky: `Parallel` polls for the results of workers that are processes or threads."""

from hangcheck.model.snapshot import Frame
from hangcheck.scene.actors import Actor
from hangcheck.scene.farms import Farm
from hangcheck.scene.index import Scene
from hangcheck.scene.shapes import Shape
from hangcheck.scene.waits import Wait, idle_wait

_LOKY = ("loky", "joblib.externals.loky")
_FUTURE = Shape(future=True, member=True, quiet="done running cancelled")


def _in_loky(actor: Actor, module: str, function: str) -> Frame | None:
    frames = (actor.calls_into(f"{loky}.{module}", function) for loky in _LOKY)
    return next(filter(None, frames), None)


class Joblib(Farm):
    name = "joblib"
    modules = ("joblib", "loky")
    traits = {"polls": ("joblib._retrieve",)}
    awaits = (("joblib.parallel", "_retrieve retrieve"),)
    workers = (*((loky, "_process_worker") for loky in _LOKY), ("multiprocessing.pool", "worker"))
    jobs = (
        *((f"{loky}.process_executor", "__call__") for loky in _LOKY),
        ("joblib._utils", "__call__"),
    )
    shares_workers = False
    result = "a result from joblib's workers"
    shapes = {"loky.Future": _FUTURE, "joblib.Future": _FUTURE}

    def is_waiting(self, actor: Actor) -> bool:
        """loky's own futures are those of concurrent.futures, with no runner in this process."""
        is_lokys = actor.obj(actor.wait.resource.key).type in self.shapes
        return (is_lokys and not actor.wait.blocked_by) or super().is_waiting(actor)

    def wait(self, scene: Scene, actor: Actor) -> Wait | None:
        is_tracker = _in_loky(actor, "backend.resource_tracker", "main")
        is_manager = _in_loky(actor, "process_executor", "wait_result_broken_or_wakeup")
        is_worker = _in_loky(actor, "process_executor", "_process_worker")
        is_spare = is_worker and actor.waits_in("multiprocessing.queues", "get")
        return idle_wait() if is_tracker or is_manager or is_spare else None
