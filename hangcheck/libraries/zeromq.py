"""ZeroMQ: a socket's call waits on a mailbox, which the context's own thread fills."""

from hangcheck.model.diagnosis import Kind
from hangcheck.scene.actors import Actor
from hangcheck.scene.index import Scene
from hangcheck.scene.library import Library
from hangcheck.scene.shapes import Shape
from hangcheck.scene.waits import Resource, Wait, outside_wait

_SOCKET = "zmq.Socket"
_CLOSING = ("term", "destroy")


def _verb(actor: Actor) -> str:
    """What the actor has asked ZeroMQ to do: `recv` stands for `recv_json` and the rest."""
    names = [frame.name for frame in actor.library_frames[::-1] if frame.module.startswith("zmq.")]
    names += [name.rpartition(".")[2] for name in actor.frames[0].calls if name.startswith("zmq.")]
    verbs = ("recv", "send", "poll", *_CLOSING)
    return next((verb for name in names for verb in verbs if name.startswith(verb)), "")


def _has_socket(actor: Actor) -> bool:
    return any(actor.obj(key).type == _SOCKET for key in actor.used_objects)


class ZeroMq(Library):
    name = "ZeroMQ"
    modules = ("zmq",)
    native = "/libzmq"
    threads = "ZeroMQ's I/O thread"
    shapes = {_SOCKET: Shape(plain=True)}

    def refine(self, scene: Scene, actor: Actor) -> Wait | None:
        if not actor.syscall or actor.syscall.call != "poll" or not (verb := _verb(actor)):
            return None
        if actor.wait.kind == "result":
            return None  # The library that uses the socket knows what is to come over it.
        process = actor.process
        if process.forked and not any(each.name.startswith("ZMQbg") for each in process.threads):
            return Wait("native", f"waits for {self.threads}", Resource(owner=self.name))
        if verb in _CLOSING:
            return outside_wait("waits for ZeroMQ to close its sockets and deliver their messages")
        text = f"waits {'to send' if verb == 'send' else 'for'} a message on a ZeroMQ socket"
        ends = [end for end in process.descriptors.values() if end.kind in ("network", "unix")]
        peers = [other for other in scene.actors if other is not actor and _has_socket(other)]
        if any(end.outside for end in ends) or not (peers or scene.deaths):
            return outside_wait(text, is_idle=not ends and verb != "send")
        wait = Wait("put" if verb == "send" else "get", text, Resource(is_shared=True))
        wait.possible_wakers = [peer for peer in peers if not _verb(peer)]
        return wait

    def fix(self, actor: Actor, kind: Kind) -> str:
        if actor.wait.library is not self:
            return ""
        if kind == "fork-after-init":
            return "Make a new zmq.Context in the child"
        if _verb(actor) in _CLOSING:
            return (
                "Set a limit before closing, as in socket.close(linger=1000). term() waits for "
                "every socket to be closed, and for every queued message to be delivered."
            )
        return (
            "ZeroMQ never reports a missing peer, and PUB drops what it sends before a subscriber "
            "has joined. Reply on every path, and wait with poll(timeout) or zmq.RCVTIMEO."
        )
