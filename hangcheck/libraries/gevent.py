"""gevent: its greenlets, and the locks, queues and pools that are compiled and leave no frame."""

from hangcheck.model.snapshot import Obj
from hangcheck.scene.actors import Actor
from hangcheck.scene.calls import Call, call_wait, find_call
from hangcheck.scene.index import Scene
from hangcheck.scene.library import Library
from hangcheck.scene.naming import quoted_name
from hangcheck.scene.objects import object_wait
from hangcheck.scene.schedulers import Scheduler
from hangcheck.scene.shapes import Heap, Shape
from hangcheck.scene.waits import Wait, join_wait, listener_wait

_QUEUE = Shape(queue=True, wait="get")
_READS = ("recv", "recv_into", "recvfrom", "accept", "read")


def _read_size(heap: Heap, queue: int, obj: Obj) -> None:
    deques = [key for key in heap.contents(queue) if heap.type_name(key).endswith(".deque")]
    obj.values["size"] = heap.length(deques[0]) if deques else 0


def _pool_wait(scene: Scene, actor: Actor, pool: int) -> Wait:
    name = f"the pool {quoted_name(scene, actor, pool)}".strip()
    wait = object_wait(scene, actor, "semaphore", pool, name)
    wait.text, wait.relation = f"waits for a free slot of {name}", "slot"
    return wait


def _compiled_wait(scene: Scene, actor: Actor, key: int) -> Wait | None:
    """With no frame of gevent's, the object and the method on the user's line tell the wait."""
    top, kind = actor.frames[0], actor.shape(key).wait
    methods = {name.rpartition(".")[2] for name in top.calls}
    if kind == "join":  # `joinall` and `wait` are linked to each of their greenlets.
        alike = [each for each in top.refs.values() if actor.obj(each).type == actor.obj(key).type]
        keys = [key] if methods & {"join", "get"} else dict.fromkeys([key, *alike])
        tasks = [task for each in keys for task in scene.find(actor.process, "task", each)]
        return join_wait([task for task in tasks if task is not actor])
    if kind == "get":
        kind = "put" if "put" in methods else "drain" if "join" in methods else "get"
    return call_wait(scene, actor, Call(kind), key) if kind else None


class Greenlet(Library):
    name = "greenlet"
    native = "/_greenlet"
    traits = {"switches stacks": (name,)}
    shapes = {"greenlet.greenlet": Shape(member=True)}


class Gevent(Scheduler):
    name = "gevent"
    modules = ("gevent",)
    traits = {"machinery": modules, "varies": modules, "pauses": ("gevent.hub.sleep",)}
    hub = "gevent.hub"
    loop = "gevent's hub"
    unblock = (
        "Call gevent.monkey.patch_all() before any other import, or use gevent's own locks and "
        "queues: this one blocks every greenlet of the thread."
    )
    loop_frame = ("gevent.hub", "run")
    calls = {
        ("gevent.hub", "sleep"): Call("sleep"),
        ("gevent.pool", "join"): Call("join"),
        ("gevent.lock", "acquire"): Call("lock"),
        **{(m, f): Call("read") for m in ("gevent._socketcommon", "gevent.ssl") for f in _READS},
        ("gevent._socket3", "accept"): Call("read"),
        ("gevent._socketcommon", "send"): Call("write"),
    }
    shapes = {
        "gevent.Greenlet": Shape(member=True, wait="join"),
        "gevent.Semaphore": Shape(held=True, wait="semaphore"),
        "gevent.LockType": Shape(held=True, wait="lock"),
        "gevent.RLock": Shape(held=True, holders="_owner"),
        "gevent.Event": Shape(wait="event"),
        "gevent.AsyncResult": Shape(wait="future"),
        "gevent.Queue": Shape(queue=True, wait="get", read=_read_size),
        "gevent.SimpleQueue": _QUEUE,
        "gevent.Channel": _QUEUE,
        "gevent.Group": Shape(holders="greenlets"),
        "gevent.SocketMixin": Shape("_sock", plain=True),
        "gevent.WSGIHandler": Shape("socket", plain=True),
    }
    cures = {
        "pool-starvation": (
            "Do not spawn into a full Pool from one of its own greenlets: put the inner work in a "
            "gevent.pool.Group, which has no limit, or in a pool of its own."
        ),
    }

    def task_wait(self, scene: Scene, actor: Actor) -> Wait | None:
        if actor.calls_into("gevent.baseserver", "serve_forever"):
            return listener_wait()
        if frame := actor.calls_into("gevent.pool", "add", "wait_available"):
            return _pool_wait(scene, actor, frame.refs.get("self", 0))
        if find_call(actor, self.calls):
            return super().task_wait(scene, actor)
        return _compiled_wait(scene, actor, actor.task.awaits) if actor.task else None
