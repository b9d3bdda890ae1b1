"""How a library module describes a type whose instances hangcheck reads from memory."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from hangcheck.model.snapshot import Obj
from hangcheck.scene.waits import WaitKind


class Heap(Protocol):
    """The watched interpreter's objects, by address. The address 0 stands for "not there"."""

    def member(self, module: str, name: str) -> int: ...
    def attribute(self, address: int, name: str) -> int: ...
    def attributes(self, address: int) -> dict[str, int]: ...
    def referent(self, reference: int) -> int: ...
    def real(self, address: int) -> float | None: ...
    def integer(self, address: int) -> int | None: ...
    def text(self, address: int) -> str: ...
    def items(self, address: int) -> list[int]: ...
    def captured(self, function: int) -> list[int]: ...
    def main_variable(self, module: str, function: str, name: str) -> int: ...
    def type_name(self, address: int) -> str: ...
    def number(self, address: int, member: str) -> int | None: ...
    def length(self, address: int) -> int: ...
    def entry(self, table: int, key: str) -> int: ...
    def entries(self, table: int) -> dict[str, int]: ...
    def contents(self, address: int) -> list[int]: ...
    def native_part(self, address: int) -> bytes: ...
    def read(self, address: int, size: int) -> bytes: ...
    def instances(self, kind: int) -> list[int] | None: ...


@dataclass(frozen=True, slots=True)
class Shape:
    """Where a field lists attributes or methods, spaces separate their names."""

    attributes: str = ""
    """The attributes to copy. Integers become values, and objects with a shape become links."""

    # What the type is

    held: bool = False
    """A `with` block or an `acquire()` makes an actor the object's holder."""
    queue: bool = False
    future: bool = False
    member: bool = False
    """Programs keep many such objects in a list or set, and wait for them together."""
    plain: bool = False
    """The object is read only for its links. A change in it is progress, as in any other object."""
    wait: WaitKind | None = None
    """The kind of a wait for the object, where the function that waits does not tell."""

    # The attributes that have a meaning

    descriptor: str = ""
    """The attribute with the number of the object's descriptor."""
    identity: str = ""
    """A text attribute that is the same in every process that has a copy of the object."""
    name: str = ""
    """A text attribute to call the object by."""
    holders: str = ""
    """The attribute with the task or tasks that hold the object."""
    stands_for: str = ""
    """The attribute with the object that is really awaited, as both ends of a channel share one."""
    read: Callable[[Heap, int, Obj], None] | None = None
    """A function that adds to the copy whatever these fields cannot express."""

    # What limits an actor's reach. A mistake in these can lead to a false proof.

    quiet: str = ""
    """The methods that wake no one, and hand nothing on."""
    sealed: bool = False
    """The object leads only to those who wait for it or run as it, so reach ends here."""
    spent: str = ""
    """For a thread: the attributes that it was started with, which no one else will use."""
