"""gunicorn: a master that only keeps house, and workers that take one request at a time."""

import zlib
from collections.abc import Iterable

from hangcheck.model.diagnosis import Kind
from hangcheck.model.snapshot import Request
from hangcheck.scene.actors import Actor
from hangcheck.scene.index import Scene
from hangcheck.scene.library import Library, Mark
from hangcheck.scene.shapes import Heap, Shape
from hangcheck.scene.waits import Resource, Wait, listener_wait

_ARBITER = "gunicorn.arbiter"
_WORKERS = ("sync", "gthread", "base_async")


def _is_worker(actor: Actor) -> bool:
    return bool(actor.runs_in(_ARBITER, "spawn_worker"))


class Gunicorn(Library):
    name = "gunicorn"
    modules = ("gunicorn",)
    traits = {
        "forks": (f"{_ARBITER}.spawn_worker",),
        "starts worker": ("gunicorn.init_process",),
        "serves": (_ARBITER,),
        "has request": [f"gunicorn.workers.{name}.handle_request" for name in _WORKERS],
    }
    shapes = {"gunicorn.TConn": Shape("sock", plain=True)}

    def marks(self, scene: Scene, actor: Actor) -> Iterable[Mark]:
        return ["serving"] if actor.runs_in("gunicorn.workers", "handle_request") else []

    def read_request(
        self, heap: Heap, function: str, variables: dict[str, int], request: Request
    ) -> None:
        if began := variables.get("request_start", 0):
            request.identity = zlib.crc32(heap.native_part(began)[:20])  # The rest is padding.
        request.is_stream |= bool(
            heap.integer(heap.attribute(variables.get("resp", 0), "headers_sent"))
        )

    def refine(self, scene: Scene, actor: Actor) -> Wait | None:
        is_master = actor.calls_into(_ARBITER, "run") and not _is_worker(actor)
        if not is_master or actor.wait.kind == "running":
            return None
        workers = scene.mains(*(child.pid for child in scene.children(actor.process)))
        if busy := [worker for worker in workers if worker.user_frame and not worker.wait.is_idle]:
            text, shared = "looks after its workers", Resource(is_shared=True)
            return Wait("child", text, shared, possible_wakers=busy, is_idle=True)
        return listener_wait()

    def fix(self, actor: Actor, kind: Kind) -> str:
        if kind == "fork-after-init" and _is_worker(actor):
            return "Drop gunicorn's --preload, or start the thread or client in its post_fork hook"
        return ""
