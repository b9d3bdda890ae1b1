"""Where the trail ends in something that is not understood.

An Unknown is a node of the graph like any other, so that no pattern can step over it. "No edge
leads on from here" shows that no one will end a wait only if the wait is understood.
"""

import re
from collections.abc import Hashable
from dataclasses import dataclass

from hangcheck.scene.actors import Actor, is_outside_python, package
from hangcheck.scene.index import Scene, per_scene
from hangcheck.scene.waits import OPEN

_SUPPLY_CALL = re.compile(
    r"_*(?:a?get|put|a?wait|join|result|a?next|receive|recv|read|send|write|take|pop|flush|drain)"
)
"""The names under which any library offers a queue, a stream, an event or a future."""


@dataclass(frozen=True)
class Unknown:
    package: str
    function: str

    def __str__(self) -> str:
        return f"{self.package}, in {self.function}" if self.package else "native code"


def unknown_at(scene: Scene, actor: Actor) -> Unknown | None:
    """The Unknown that an actor's wait leads to; None if the wait is understood."""
    wait, caller = actor.wait, actor.caller
    if wait.blocked_by or wait.relation != "direct" or wait.is_idle:
        return None
    is_opaque = wait.kind in ("native", "unknown") and not wait.missing
    hides_more = may_be_signal(actor) or (wait.kind in OPEN and _stands_for_more(scene, actor))
    if not is_opaque and not hides_more:
        return None
    if caller is None or caller.user:
        calls, owners = caller.calls if caller else [], ("?", actor.called_package)
        named = (name for name in calls if name.startswith(owners) and not name.endswith("?"))
        return Unknown(actor.called_package, next(named, "native code").removeprefix("?."))
    return Unknown(actor.called_package, f"{caller.module}.{caller.name}")


def may_be_signal(actor: Actor) -> bool:
    """Whether a library may use the awaited lock as a signal, which no one is meant to hold.

    That is how events and barriers are built: the waiter takes a new lock twice, and whoever wakes
    it releases the lock. So a library's lock with no holder is no sign of a forgotten release,
    unless it is entered by `with`, or the user's code names it or is acquiring its owner.
    """
    wait, caller = actor.wait, actor.caller
    if wait.kind != "lock" or wait.missing or wait.resource.expression:
        return False
    if caller is None or not caller.module or not is_outside_python(caller):
        return False
    return not re.match(r"with\b", caller.source) and not any(each.wants for each in actor.frames)


def _stands_for_more(scene: Scene, actor: Actor) -> bool:
    """Whether a library may mean something else by its condition, queue or future."""
    wait, caller = actor.wait, actor.caller
    if caller is None or not caller.module or wait.kind in ("barrier", "stock"):
        return False
    if wait.library and wait.library is scene.libraries.of_module(caller.module):
        return False  # The library's own module has said what the wait is.
    if any(frame.wants for frame in actor.frames):
        return True  # It is entering or acquiring something, whose holder was not found.
    # A condition or a semaphore may be a part of anything, but a queue, event or future is what it
    # seems if the library has nothing else going on.
    is_plain = wait.kind not in ("condition", "semaphore")
    is_supply_call = _SUPPLY_CALL.match(actor.library_frames[-1].name)
    if not actor.user_frame or not (is_plain or is_supply_call):
        return True
    name, pid = actor.called_package, actor.process.pid
    # Any callback may complete a future, so the library's other callers may be what it waits for.
    has_other_futures = wait.kind == "future" and len(_awaited_futures(scene, pid, name)) > 1
    return has_other_futures or _has_busy_actor(scene, pid, name)


@per_scene
def _awaited_futures(scene: Scene, pid: int, name: str) -> set[Hashable]:
    callers = (a for a in scene.by_process[pid] if a.user_frame and a.called_package == name)
    return {actor.wait.resource.identity for actor in callers if actor.wait.kind == "future"}


@per_scene
def _has_busy_actor(scene: Scene, pid: int, name: str) -> bool:
    """Whether some actor does something inside a library that may yet supply its callers."""
    inside = (a for a in scene.by_process[pid] if name in map(package, a.library_frames))
    return any(a.wait.kind in ("native", "unknown", "outside", "read", "write") for a in inside)
