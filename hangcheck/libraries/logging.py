"""logging: each handler has a lock, and the module has one."""

from collections.abc import Iterable

from hangcheck.model.diagnosis import Kind
from hangcheck.scene.actors import Actor, package
from hangcheck.scene.holders import PLAIN_LOCKS
from hangcheck.scene.index import Scene, per_scene
from hangcheck.scene.library import Library, Mark
from hangcheck.scene.objects import object_wait
from hangcheck.scene.shapes import Shape
from hangcheck.scene.waits import Resource, Wait

_HANDLER, _MODULE = "a logging handler's lock", "logging's module lock"
_TAKE_MODULE_LOCK = ("_acquireLock", "_prepareFork", "getLogger")


def _is_emitting(actor: Actor) -> bool:
    """Whether an actor is in a handler's `emit`, which may be that of a subclass."""
    callers = [*actor.frames[1:], *actor.frames[-1:]]
    return any(
        frame.name == "emit" and "logging" in (package(frame), caller.module)
        for frame, caller in zip(actor.frames, callers, strict=True)
    )


@per_scene
def _emitters(scene: Scene, pid: int) -> list[Actor]:
    return list(filter(_is_emitting, scene.by_process[pid]))[:2]


def _wait_by_frames(scene: Scene, actor: Actor) -> Wait | None:
    """Where only frames are to be had, the holder is whoever is inside a handler."""
    if actor.frames[0].name in _TAKE_MODULE_LOCK:
        name, holders = _MODULE, []
    elif actor.frames[0].name in ("acquire", "handle"):
        name, holders = _HANDLER, _emitters(scene, actor.process.pid)
    else:
        return None
    others = [holder for holder in holders if holder is not actor]  # The lock is re-entrant.
    lock = Resource(name, identity=(actor.process.pid, name))
    return Wait("lock", f"waits for {name}", lock, others[:1], basis="text")


class Logging(Library):
    name = "logging"
    modules = ("logging",)
    traits = {"re-entrant": modules, "exit handler": ("logging.shutdown",)}
    shapes = {"logging.Handler": Shape("lock")}

    def marks(self, scene: Scene, actor: Actor) -> Iterable[Mark]:
        return ["courier"] if actor.runs_in("logging.handlers", "_monitor") else []

    def wait(self, scene: Scene, actor: Actor) -> Wait | None:
        top, lock = actor.frames[0], actor.thread.lock if actor.thread else 0
        if package(top) == "logging" and actor.obj(lock).type in PLAIN_LOCKS:
            is_handler = actor.obj(top.refs.get("self", 0)).type in self.shapes
            return object_wait(scene, actor, "lock", lock, _HANDLER if is_handler else _MODULE)
        has_only_frames = top.module == "logging" and not actor.syscall
        return _wait_by_frames(scene, actor) if has_only_frames else None

    def fix(self, actor: Actor, kind: Kind) -> str:
        if kind == "lock-cycle" and actor.wait.library is self:
            return (
                "Log outside the lock, or make the message before logging, so that formatting "
                "takes no lock."
            )
        return ""
