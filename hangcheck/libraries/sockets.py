"""socket, ssl, selectors and socketserver. The kernel shows their waits, where it can be asked."""

from collections.abc import Iterable
from dataclasses import replace

from hangcheck.model.diagnosis import Kind
from hangcheck.scene.actors import Actor
from hangcheck.scene.index import Scene
from hangcheck.scene.library import Library, Mark
from hangcheck.scene.shapes import Shape
from hangcheck.scene.waits import Wait, listener_wait, outside_wait

_NETWORK_SYMBOLS = """
    _ssl_ PySSL sock_(?:recv|send|call|connect) internal_(?:connect|select) getaddrinfo gaih_inet
    __res_
"""


class Sockets(Library):
    name = "socket"
    modules = ("socket", "ssl", "selectors", "socketserver")
    traits = {
        "machinery": ("socket", "selectors"),
        "varies": ("selectors",),
        "client": ("socket", "ssl"),
        "network symbol": _NETWORK_SYMBOLS.split(),
    }
    shapes = {"_socket.socket": Shape()}
    cures = {
        "self-deadlock": (
            "shutdown() waits for serve_forever() to return, so call it from another thread: "
            "threading.Thread(target=server.shutdown).start()."
        )
    }

    def marks(self, scene: Scene, actor: Actor) -> Iterable[Mark]:
        is_serving = actor.runs_in("socketserver", "serve_forever", "process_request_thread")
        return ["serving"] if is_serving else []

    def wait(self, scene: Scene, actor: Actor) -> Wait | None:
        if actor.syscall or not actor.frames or actor.task:
            return None
        top = actor.frames[0]
        selects = top.module == "selectors" and actor.runs_in("socketserver", "serve_forever")
        if selects or (top.module, top.name) == ("socket", "accept"):
            return listener_wait("waits for a client")
        if top.module in ("socket", "ssl") or (top.module and top.name == "create_connection"):
            return outside_wait("waits for a socket's peer")
        return None

    def refine(self, scene: Scene, actor: Actor) -> Wait | None:
        if not actor.calls_into("socketserver", "shutdown") or actor.wait.kind != "event":
            return None
        loops = scene.running(actor.process, "socketserver", "serve_forever")
        text, blocked_by = (
            "waits for the server's loop to stop",
            [actor] if actor in loops else loops,
        )
        return replace(actor.wait, text=text, blocked_by=blocked_by, possible_wakers=[])

    def fix(self, actor: Actor, kind: Kind) -> str:
        return self.cures.get(kind, "") if actor.wait.library is self else ""
