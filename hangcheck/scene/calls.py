"""A table of a library's blocking functions, for library modules that need no more than that."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple

from hangcheck.model.snapshot import Frame
from hangcheck.scene.actors import Actor
from hangcheck.scene.holders import holders_of
from hangcheck.scene.index import Scene
from hangcheck.scene.kernel import descriptor_wait
from hangcheck.scene.library import Library
from hangcheck.scene.objects import descriptor_in, object_wait
from hangcheck.scene.waits import Wait, WaitKind, join_wait


class Call(NamedTuple):
    """What a function waits for.

    `join` is a wait for the tasks that hold the object, and `read` and `write` for its socket.
    """

    kind: WaitKind
    variable: str = "self"
    """The function's variable with the awaited object."""
    name: str = ""
    """What to call the resource, if not what the user's code does."""


Calls = Mapping[tuple[str, str], Call]
"""The key is a module, or a package above it, and a function."""


def find_call(actor: Actor, calls: Calls) -> tuple[Frame, Call] | None:
    """The outermost of the actor's library frames that the table has."""
    for frame in reversed(actor.library_frames):
        module = frame.module
        while module and (module, frame.name) not in calls:
            module = module.rpartition(".")[0]
        if module:
            return frame, calls[module, frame.name]
    return None


def call_wait(scene: Scene, actor: Actor, call: Call, key: int) -> Wait | None:
    kind, process = call.kind, actor.process
    if kind == "sleep":
        return Wait("sleep", "sleeps")
    if kind in ("read", "write"):
        fd = descriptor_in(actor, key)
        is_known = fd in process.descriptors
        return descriptor_wait(scene, actor, fd, kind == "write") if is_known else None
    if kind == "join":
        members = [holder.actor for holder in holders_of(scene, process, key) if not holder.frame]
        members = members or scene.find(process, "task", key)
        return join_wait([member for member in members if member is not actor])
    if kind in ("lock", "event"):  # Semaphores `acquire` too, and conditions `wait`.
        kind = actor.shape(key).wait or kind
    return object_wait(scene, actor, kind, key, call.name)


def wait_by_table(scene: Scene, actor: Actor, calls: Calls) -> Wait | None:
    if found := find_call(actor, calls):
        frame, call = found
        return call_wait(scene, actor, call, frame.refs.get(call.variable, 0))
    return None


class Blocking(Library):
    """A library whose functions block on a condition or future that stands for something else."""

    calls: Calls = MappingProxyType({})

    def refine(self, scene: Scene, actor: Actor) -> Wait | None:
        is_waiting = actor.wait.kind not in ("running", "loop")
        return wait_by_table(scene, actor, self.calls) if is_waiting else None
