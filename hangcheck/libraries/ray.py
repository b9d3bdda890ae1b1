"""Ray on one machine: `ray.get` waits in native code, among daemons that never rest."""

from collections.abc import Iterator

from hangcheck.scene.actors import Actor
from hangcheck.scene.farms import Farm
from hangcheck.scene.index import Scene
from hangcheck.scene.library import Mark
from hangcheck.scene.shapes import Shape
from hangcheck.scene.waits import Wait, idle_wait

_WORKER = "ray._private.worker"
_HANDLE = "ray.ActorHandle"


def _calls_ray_actor(actor: Actor) -> bool:
    keys = actor.user_frame.refs.values() if actor.user_frame else ()
    return any(actor.obj(key).type == _HANDLE for key in keys)


class Ray(Farm):
    name = "Ray"
    modules = ("ray",)
    native = "/_raylet"
    programs = ("raylet", "gcs_server")
    traits = {"polls": ("ray.get_objects", "ray.wait")}
    awaits = ((_WORKER, "get_objects wait"),)
    workers = ((_WORKER, "main_loop"),)
    result = "a result from Ray"
    shapes = {_HANDLE: Shape(plain=True)}
    cures = {
        "lock-cycle": (
            "An actor runs one call at a time. Return the ObjectRef instead of calling ray.get() "
            "inside the actor, or make its methods `async` and await it."
        ),
        "self-deadlock": "An actor runs one call at a time: call its own method directly.",
        "pool-starvation": (
            "A task that waits in ray.get() gives back only its CPUs, and an actor nothing. Ask "
            "for fewer resources in the outer call, or return the ObjectRef."
        ),
    }

    def is_busy(self, actor: Actor) -> bool:
        return bool(actor.user_frame and actor.runs_in(_WORKER, "main_loop"))

    def marks(self, scene: Scene, actor: Actor) -> Iterator[Mark]:
        """Ray's daemons and its own threads send heartbeats, whether or not any task runs."""
        is_rays = not actor.frames or (actor.is_in("ray") and not actor.user_frame)
        if is_rays and not actor.is_busy and not actor.runs_in(_WORKER, "main_loop"):
            yield "supervisor"
        yield from super().marks(scene, actor)

    def refine(self, scene: Scene, actor: Actor) -> Wait | None:
        if actor.calls_into(_WORKER, "main_loop") and actor.wait.kind != "running":
            return idle_wait()
        if not self.is_waiting(actor) or not (crew := self.crew(scene, actor)):
            return None
        wait, busy = self.result_wait(), [worker for worker in crew if self.is_busy(worker)]
        if not busy:
            wait.kind, wait.text = "unknown", f"{wait.text}, which runs no task for it"
            wait.notes = ["`ray status` shows tasks and actors that lack the resources to start."]
        elif not all(map(self.is_waiting, busy)):
            wait.possible_wakers = [worker for worker in busy if not self.is_waiting(worker)]
        elif actor in busy and all(map(_calls_ray_actor, busy)):
            wait.kind = "reply"
            wait.blocked_by = [other for other in busy if other is not actor] or busy
        else:
            wait.blocked_by, wait.relation = busy, "slot" if actor in busy else "direct"
        return wait
