"""uvicorn: the task that runs a request is known by its connection."""

from collections.abc import Iterable

from hangcheck.model.snapshot import Request
from hangcheck.scene.actors import Actor
from hangcheck.scene.index import Scene
from hangcheck.scene.library import Library, Mark
from hangcheck.scene.shapes import Heap, Shape
from hangcheck.scene.waits import Wait, idle_wait, listener_wait

_PARSERS = ("h11", "httptools", "zttp")
_SOCKETS = ("uvicorn.protocols.asgi_receive", "uvicorn.protocols.asgi_send")


class Uvicorn(Library):
    name = "uvicorn"
    modules = ("uvicorn",)
    traits = {
        "varies": modules,
        "serves": ("uvicorn.server", "uvicorn.supervisors"),
        "has request": [f"uvicorn.protocols.http.{name}_impl.run_asgi" for name in _PARSERS],
        "awaits client": ("uvicorn.protocols.receive", "uvicorn.protocols.send", *_SOCKETS),
    }
    shapes = {"uvicorn.RequestResponseCycle": Shape("transport", plain=True)}
    cures = {
        "orphaned-wait": (
            "A request's body is delivered once. If a middleware has read it, pass on a `receive` "
            "that gives it again; else check the client's Content-Length."
        )
    }

    def marks(self, scene: Scene, actor: Actor) -> Iterable[Mark]:
        return ["serving"] if actor.runs_in("uvicorn.protocols", "run_asgi") else []

    def read_request(
        self, heap: Heap, function: str, variables: dict[str, int], request: Request
    ) -> None:
        has_begun = heap.attribute(variables.get("self", 0), "response_started")
        request.is_stream |= bool(heap.integer(has_begun))

    def refine(self, scene: Scene, actor: Actor) -> Wait | None:
        calls_into, sleeps = actor.calls_into, actor.wait.kind == "sleep"
        # The main task wakes ten times a second, only to see whether it should stop.
        if sleeps and calls_into("uvicorn.server", "main_loop"):
            return listener_wait()
        if sleeps and calls_into("uvicorn.server", "_wait_tasks_to_complete"):
            requests = [
                peer for peer in scene.peers(actor) if peer.task and "serving" in peer.marks
            ]
            return Wait("join", "waits for the open requests to end", blocked_by=requests)
        if calls_into("uvicorn.protocols", "receive") and calls_into("starlette", "stream"):
            return Wait("get", "waits for more of the request's body")
        if calls_into("uvicorn.lifespan", "receive"):
            return idle_wait("waits for the server to stop")
        return None
