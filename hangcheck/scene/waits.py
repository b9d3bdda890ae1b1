"""What an actor waits for. A `Wait` holds all the edges that leave one actor of the graph."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from hangcheck.model.snapshot import Descriptor, DescriptorKind

if TYPE_CHECKING:
    from hangcheck.scene.actors import Actor
    from hangcheck.scene.library import Library

WaitKind = Literal[
    # The actor needs no other actor, or nothing is known of what it needs.
    "running", "stopped", "sleep", "signal", "outside", "native", "unknown",
    # The resource has a holder. A stock is a bounded set of things to borrow, such as connections.
    "lock", "file-lock", "semaphore", "stock", "gil",
    # Another actor must supply the resource. "drain" is `Queue.join`, and "result" is a pool's.
    "event", "condition", "barrier", "get", "put", "drain", "future", "result", "collective",
    # Another actor must end, get on with its work, or serve the other end of a connection.
    "join", "child", "loop", "read", "write", "reply",
]  # fmt: skip

OPEN = (
    "event", "condition", "barrier", "get", "put", "drain", "future", "result", "semaphore", "stock"
)  # fmt: skip
"""The waits that any actor with a reference to the resource could end."""

EXCLUSIVE = ("lock", "file-lock")
LOCKS = (*EXCLUSIVE, "semaphore")

Basis = Literal["kernel", "memory", "library", "text"]
"""Where an edge comes from. The weakest is `text`: the names of functions, and source lines."""

Relation = Literal["direct", "holder", "slot", "dispatcher", "interrupted", "full pipe", "relay"]
"""Why the awaited actors stand in the waiter's way. The kinds tell rings apart by this.

direct: they hold the resource, or would do the awaited work.
holder: they are inferred to hold the resource, which does not itself name them.
slot: they fill every slot of a bounded pool, and the awaited work needs a slot.
dispatcher: they block the one thread or loop that would deliver the result.
interrupted: a signal handler or a finaliser has interrupted the code that would end the wait.
full pipe: the awaited work cannot go on until they read its output.
relay: no actor is in the way. A library would pass on the answer of a peer outside the program.
"""


@dataclass(eq=False)
class Resource:
    """A lock, queue, future or the like."""

    name: str = ""
    """What a sentence calls the resource, as in "the lock `self._lock`"."""
    key: int = 0
    """The key of the resource in `Process.objects`, or 0 if memory does not show it."""
    identity: Hashable = None
    """Equal for all who wait for the same resource, in any process."""
    expression: str = ""
    """What the user's code calls the resource."""
    owner: str = ""
    """The library or runtime that the resource belongs to, if it is not the user's own."""
    is_shared: bool = False
    """Other processes take part."""


@dataclass(eq=False)
class Channel(Resource):
    """A pipe, socket, terminal or file."""

    medium: DescriptorKind = "network"
    descriptor: Descriptor | None = None
    """What the kernel says of the channel. A pasted dump has only the `medium`."""


@dataclass(eq=False)
class Collective(Resource):
    """An operation that returns only once every participant has called it."""

    is_paired: bool = False
    """The peer must make the opposite call, as a send needs a receive."""
    is_among_devices: bool = False
    """The participants may be the devices of one process, and not ranks."""


class Device(Resource):
    """The work that is queued on a GPU or TPU. Its name reads as in "for the device in item()"."""


class LoopTest(Resource):
    """The condition of a loop, which the actor waits for by trying again."""


@dataclass(frozen=True)
class Missing:
    """The actor that would end a wait is known to be absent."""

    why: Literal["stayed in parent", "no holder", "no supplier", "lost job"]
    text: str
    """What a sentence calls the absent actor, as in "an XLA thread pool"."""
    runtime: str = ""
    """The native runtime whose thread is absent, if it is such a thread."""


@dataclass(eq=False)
class Wait:
    kind: WaitKind
    text: str
    """What the actor does, as in "waits for the lock `self._lock`"."""
    resource: Resource = field(default_factory=Resource)
    blocked_by: list[Actor] = field(default_factory=list)
    """The actors that must act first. Any one of them is enough, unless `needs_all` is set."""
    possible_wakers: list[Actor] = field(default_factory=list)
    """The actors that look as if they would end the wait. Others may be able to as well."""
    relation: Relation = "direct"
    basis: Basis = "library"
    missing: Missing | None = None
    needs_all: bool = False
    loop_thread: list[Actor] = field(default_factory=list)
    """For a task: the thread that must run the task, whatever else it awaits."""
    is_idle: bool = False
    """The actor is meant to wait: a worker with no work, or a server or prompt with no user."""
    spins: bool = False
    """The wait uses the CPU, so what the thread does meanwhile is no progress."""
    library: Library | None = None
    """The library module that recognised the wait."""
    notes: list[str] = field(default_factory=list)
    """Sentences for the evidence, on what else was seen."""

    @property
    def awaited(self) -> list[Actor]:
        return self.blocked_by or self.possible_wakers

    @property
    def descriptor(self) -> Descriptor | None:
        return self.resource.descriptor if isinstance(self.resource, Channel) else None


def idle_wait(text: str = "waits for work") -> Wait:
    """The wait of a library's own thread that has nothing to do."""
    return Wait("get", text, is_idle=True)


def outside_wait(text: str, medium: DescriptorKind = "network", is_idle: bool = False) -> Wait:
    """A wait for something outside the program, through a descriptor that is not known."""
    return Wait("outside", text, Channel(medium=medium), is_idle=is_idle)


def listener_wait(text: str = "serves clients") -> Wait:
    return outside_wait(text, "listener", is_idle=True)


def collective_wait(name: str, runtime: str, is_paired: bool = False) -> Wait:
    operation = Collective(name, owner=runtime, is_paired=is_paired)
    return Wait("collective", f"waits in {name}", operation)


def join_wait(tasks: list[Actor]) -> Wait | None:
    if not tasks:
        return None
    awaited = tasks[0].title if len(tasks) == 1 else f"{len(tasks)} tasks"
    return Wait("join", f"awaits {awaited}", blocked_by=tasks)
