"""gRPC: its Python frames wait on conditions, for threads of its native core."""

from collections.abc import Iterable

from hangcheck.scene.actors import Actor
from hangcheck.scene.index import Scene
from hangcheck.scene.library import Library, Mark
from hangcheck.scene.waits import Resource, Wait, listener_wait

_SERVER, _CHANNEL = "grpc._server", "grpc._channel"
_CALLS = ("_blocking", "result", "_next", "exception", "initial_metadata")
_JOBS = ("_unary_response_in_pool", "_stream_response_in_pool")


def _handlers(scene: Scene, client: Actor) -> list[Actor]:
    """The busy handlers of the servers in the tree to which a client's process is connected."""
    ends = (end for end in client.process.descriptors.values() if not end.accepted)
    pids = {pid for end in ends if end.kind in ("network", "unix") for pid, _ in end.peers}
    return [a for pid in sorted(pids) for a in scene.running(scene.processes[pid], _SERVER, *_JOBS)]


def _senders(scene: Scene, handler: Actor) -> list[Actor]:
    """If a handler reads a stream of requests: the threads in the tree that feed one."""
    if not handler.calls_into(_SERVER, "_next"):
        return []
    ends = (end for end in handler.process.descriptors.values() if end.accepted)
    clients = (scene.processes[pid] for pid in sorted({p for end in ends for p, _ in end.peers}))
    return [a for p in clients for a in scene.running(p, _CHANNEL, "consume_request_iterator")]


def _is_understood(scene: Scene, handler: Actor) -> bool:
    return bool(handler.wait.blocked_by or handler.wait.resource.key or _senders(scene, handler))


def _has_backlog(handler: Actor) -> bool:
    frame = handler.runs_in("concurrent.futures.thread", "_worker")
    return bool(frame and handler.obj(frame.refs.get("work_queue", 0)).values.get("size"))


class Grpc(Library):
    name = "gRPC"
    modules = ("grpc",)
    native = "/cygrpc"
    threads = "a thread of gRPC"
    traits = {"answered": (_CHANNEL, "grpc._common"), "calls server": (f"{_CHANNEL}._blocking",)}
    cures = {
        "pool-starvation": (
            "Do not call the server from one of its own handlers: call the other method's function "
            "directly. More max_workers only raise the load at which it hangs."
        )
    }

    def marks(self, scene: Scene, actor: Actor) -> Iterable[Mark]:
        return ["serving"] if actor.runs_in(_SERVER, "_call_behavior") else []

    def refine(self, scene: Scene, actor: Actor) -> Wait | None:
        if actor.calls_into(_SERVER, "wait_for_termination"):
            return listener_wait()
        shared = Resource(is_shared=True)
        if senders := _senders(scene, actor):
            text = "waits for the next request of a stream"
            return Wait("get", text, shared, possible_wakers=senders)
        if not actor.calls_into(_CHANNEL, *_CALLS) or actor.wait.kind == "running":
            return None
        if actor.runs_in(_CHANNEL, "channel_spin") or actor.process.forked:
            return None  # It waits for the channel's own thread, which is this one or is gone.
        handlers = _handlers(scene, actor)
        is_full = any(map(_has_backlog, handlers))
        others = [each for each in handlers if is_full or each is not actor]
        if not others or not (is_full or all(_is_understood(scene, each) for each in others)):
            return None
        wait = Wait("reply", "waits for a reply from the program's own gRPC server", shared, others)
        wait.relation = "slot" if is_full and actor in others else "direct"
        return wait
