"""threading and queue, told apart by the shape of the stack so that bare dumps work too."""

from collections.abc import Iterable

from hangcheck.scene.actors import Actor
from hangcheck.scene.index import Scene
from hangcheck.scene.library import Library, Mark
from hangcheck.scene.objects import object_wait
from hangcheck.scene.shapes import Shape
from hangcheck.scene.waits import Wait, WaitKind

QUEUE_WAITS: dict[str, WaitKind] = {"get": "get", "put": "put", "join": "drain"}
_QUEUE = Shape(
    "mutex maxsize unfinished_tasks",
    queue=True,
    quiet="qsize empty full join maxsize unfinished_tasks",
)
_SIGNAL_BY_LOCK = ("wait", "_wait_for_tstate_lock", "join", "_shutdown")


def _join_wait(scene: Scene, actor: Actor, thread: int) -> Wait:
    if thread:
        found = scene.find(actor.process, "ident", actor.obj(thread).values.get("ident", 0))
        text = f"waits for {found[0].title if found else 'a thread'} to end"
        return Wait("join", text, blocked_by=found, basis="memory")
    others = [a for a in scene.peers(actor) if a.frames and a is not actor and not a.is_main]
    return Wait("join", "waits for a thread to end", possible_wakers=others[:64], basis="text")


def _exit_wait(scene: Scene, actor: Actor) -> Wait:
    threads = (peer for peer in scene.peers(actor) if peer.frames and peer is not actor)
    alive = [each for each in threads if each.thread and not each.thread.daemon]
    text = "waits at exit for the threads that are not daemons"
    return Wait("join", text, blocked_by=alive, needs_all=True)


def barrier_wait(scene: Scene, actor: Actor) -> Wait | None:
    outer = actor.waits_in("threading", "wait")
    if outer and actor.waits_in("threading", "_wait", "_enter"):
        return object_wait(scene, actor, "barrier", outer.refs.get("self", 0))
    return None


def is_entering_primitive(actor: Actor) -> bool:
    """Where only frames are to be had: whether it waits for the lock inside a queue or the like."""
    top = next(iter(actor.frames), None)
    if top is None or actor.syscall or actor.process.objects:
        return False
    return top.module == "threading" and top.name in ("__enter__", "_acquire_restore")


def _condition_wait(scene: Scene, actor: Actor) -> Wait | None:
    """Events, semaphores and timers all wait on a condition in the end."""
    waits = [f for f in actor.waiting_frames if (f.module, f.name) == ("threading", "wait")]
    if not waits:
        return None
    if frame := actor.waits_in("threading", "acquire"):
        return object_wait(scene, actor, "semaphore", frame.refs.get("self", 0))
    if not actor.caller and actor.waits_in("threading", "run") and actor.has_time_limit:
        return Wait("sleep", "waits for its timer to run out")
    kind: WaitKind = "event" if len(waits) > 1 else "condition"
    return object_wait(scene, actor, kind, waits[-1].refs.get("self", 0))


class Threading(Library):
    name = "threading"
    modules = ("threading", "queue")
    traits = {
        "machinery": modules,
        "varies": ("threading",),
        "signals by lock": [f"threading.{name}" for name in _SIGNAL_BY_LOCK],
        "registry": ("threading._active", "threading._limbo", "threading._dangling"),
        "finder": ("threading.enumerate",),
        "starts actor": ("threading._bootstrap", "threading._bootstrap_inner"),
    }
    shapes = {
        "_thread.lock": Shape(held=True, sealed=True, quiet="locked"),
        "_thread.RLock": Shape(held=True, sealed=True, quiet="locked"),
        "_queue.SimpleQueue": Shape(queue=True, quiet="qsize empty"),
        "_hangcheck_probe.locks.Lock": Shape("_lock", stands_for="_lock", quiet="locked"),
        "threading._RLock": Shape("_block _owner"),
        "threading.Condition": Shape("_lock"),
        "threading.Event": Shape("_cond _flag", quiet="is_set isSet wait clear"),
        "threading.Semaphore": Shape("_cond _value", held=True),
        "threading.Barrier": Shape("_cond _parties", quiet="parties n_waiting broken"),
        "threading.Thread": Shape(
            "_ident", member=True, quiet="is_alive join name ident", spent="_target _args _kwargs"
        ),
        "queue.Queue": _QUEUE,
        "queue.LifoQueue": _QUEUE,
    }

    def marks(self, scene: Scene, actor: Actor) -> Iterable[Mark]:
        return ["exiting"] if actor.runs_in("threading", "_shutdown", "_exitfunc") else []

    def wait(self, scene: Scene, actor: Actor) -> Wait | None:
        if actor.thread and actor.obj(actor.thread.lock).type == "_queue.SimpleQueue":
            return object_wait(scene, actor, "get", actor.thread.lock)
        if is_entering_primitive(actor):
            return None
        if frame := actor.waits_in("queue", *QUEUE_WAITS):
            return object_wait(scene, actor, QUEUE_WAITS[frame.name], frame.refs.get("self", 0))
        if frame := actor.waits_in("threading", "join", "_wait_for_tstate_lock"):
            return _join_wait(scene, actor, frame.refs.get("self", 0))
        if actor.waits_in("threading", "_shutdown", "_exitfunc"):
            return _exit_wait(scene, actor)
        return barrier_wait(scene, actor) or _condition_wait(scene, actor)
