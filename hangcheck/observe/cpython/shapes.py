"""Copy the shape of locks, queues, futures and the like out of a process: no program data.

Libraries say which types these are. Only the interpreter's own structs are known here.
"""

import contextlib
from collections.abc import Callable

from hangcheck.model.snapshot import Obj
from hangcheck.observe.cpython import fields
from hangcheck.observe.cpython.heap import ProcessHeap
from hangcheck.observe.cpython.memory import Unreadable
from hangcheck.observe.cpython.program import Program
from hangcheck.observe.cpython.referents import simple_queue_items
from hangcheck.scene.shapes import Shape

_MOST_LINKS = 2000


class Shapes:
    """The objects copied so far, by address."""

    def __init__(self, program: Program, shared_key: Callable[[int], str]) -> None:
        interpreter, self._heap = program.interpreter, ProcessHeap(program, list)
        self._interpreter, self._known = interpreter, program.known
        self._objects, self._memory = interpreter.objects, interpreter.memory
        self._parks = interpreter.layout.parks
        self._shared_key = shared_key
        self.found: dict[int, Obj] = {}
        self.failures: dict[int, int] = {}
        """Futures and tasks that hold an exception, and that exception."""
        self._unfilled: list[int] = []
        self._by_type: dict[int, Shape] = {}

    def name(self, address: int) -> str:
        return self._interpreter.shape_name(self._objects.type_of(address), self._known)

    def shape(self, address: int) -> Shape:
        kind = self._objects.type_of(address)
        if (shape := self._by_type.get(kind.address)) is None:
            shape = self._by_type[kind.address] = self._interpreter.shape(kind, self._known)
        return shape

    def is_resource(self, address: int) -> bool:
        return bool(self.name(address)) and not self.shape(address).plain

    def meant(self, address: int) -> int:
        """The object that this one stands for, which is mostly itself."""
        name = self.shape(address).stands_for
        return (name and self._objects.attribute(address, name)) or address

    def add(self, address: int) -> Obj | None:
        """Copy this object and all that it links to, if it is of a listed type."""
        obj = self._reserve(address)
        while self._unfilled:
            with contextlib.suppress(Unreadable):
                self._fill(self._unfilled.pop())
        return obj

    def _reserve(self, address: int) -> Obj | None:
        if address and address not in self.found:
            with contextlib.suppress(Unreadable):
                if name := self.name(address):
                    self.found[address] = Obj(name)
                    self._unfilled.append(address)
        return self.found.get(address)

    def _link(self, obj: Obj, name: str, addresses: list[int]) -> None:
        if linked := [self.meant(address) for address in addresses if self._reserve(address)]:
            for address in linked:
                self._reserve(address)
            obj.links[name] = linked

    def _fill(self, address: int) -> None:
        obj, objects = self.found[address], self._objects
        shape, kind = self._known.shape(obj.type), objects.type_of(address)
        attributes = objects.attributes(address) if kind.python or shape.plain else {}
        for name in (*shape.attributes.split(), shape.holders):
            if value := attributes.get(name):
                if (number := objects.integer(value)) is not None:
                    obj.values[name.lstrip("_")] = number
                else:
                    members = objects.items(value, _MOST_LINKS)
                    self._link(obj, name.lstrip("_"), [value] if members is None else members)
        holder, name = attributes.get(shape.holders), shape.holders.lstrip("_")
        if holder and objects.type_of(holder).python and name not in obj.links:
            obj.values[name] = 1  # The lock is taken, though its record of the owner is no task.
        if shape.read and (library := self._known.of_type(obj.type)):
            self._heap.ask(library, shape.read, address, obj)
            for name in list(obj.links):
                self._link(obj, name, obj.links.pop(name))
        if obj.type in ("_thread.lock", "_thread.RLock"):
            self._lock(address, obj)
        elif obj.type == "_multiprocessing.SemLock":
            self._semaphore(address, obj)
        elif obj.type == "_queue.SimpleQueue":
            self._simple_queue(address, obj)
        elif shape.future:
            self._future(address, obj, attributes)
        elif obj.type == "_socket.socket":
            obj.values["fd"] = self._memory.signed(address + objects.header, 4)
        elif shape.identity in attributes:
            obj.shared = f"manager {objects.text(attributes[shape.identity])}"
        elif shape.descriptor in attributes:
            number = objects.integer(attributes[shape.descriptor])
            obj.values["fd"] = -1 if number is None else number
        elif obj.type == "_io._IOBase":
            self._file(address, obj)
        elif shape.name in attributes:
            obj.name = objects.text(attributes[shape.name])
        elif content := attributes.get("queue") or attributes.get("_queue"):
            obj.values["size"] = objects.length(content)

    def _file(self, address: int, obj: Obj) -> None:
        objects = self._objects
        for layer in ("buffer", "raw"):
            address = objects.attributes(address).get(layer, address)
        if objects.type_of(address).name == "_io.FileIO":
            obj.values["fd"] = self._memory.signed(address + objects.header, 4)

    def _lock(self, address: int, obj: Obj) -> None:
        first = self._objects.field(address, fields.LOCK_HANDLE)
        if first < 256:  # a PyMutex, inside the object
            obj.values |= {"futex": address + self._objects.header, "locked": first & 1}
        else:  # a pointer to a POSIX semaphore
            obj.values |= {"futex": first, "locked": int(self._memory.signed(first, 4) <= 0)}
        if obj.type == "_thread.RLock":
            obj.values["owner"] = self._objects.field(address, fields.LOCK_OWNER)

    def _semaphore(self, address: int, obj: Obj) -> None:
        handle, start = (
            self._objects.field(address, fields.LOCK_HANDLE),
            address + self._objects.header,
        )
        obj.shared = self._shared_key(handle)
        held = self._memory.signed(start + 16, 4) > 0
        obj.values |= {
            "futex": handle,
            "locked": int(self._memory.signed(handle, 4) <= 0),
            "owner": self._objects.field(address, fields.LOCK_OWNER) if held else 0,
            "most": self._memory.signed(start + 20, 4),
        }

    def _simple_queue(self, address: int, obj: Obj) -> None:
        inside = address + self._objects.header
        obj.values["futex"] = inside if self._parks else self._memory.word(inside)
        items = simple_queue_items(self._interpreter, address, _MOST_LINKS)
        obj.values["size"] = len(items)
        self._link(obj, "items", items)

    def _future(self, address: int, obj: Obj, attributes: dict[str, int]) -> None:
        objects = self._objects
        if obj.type.startswith("_asyncio"):
            self._link(obj, "loop", [objects.field(address, fields.FUTURE_LOOP)])
            callbacks = [objects.field(address, fields.FUTURE_CALLBACK)]
            error = objects.field(address, fields.FUTURE_ERROR)
            more = objects.field(address, fields.FUTURE_CALLBACKS)
            pairs = objects.items(more, 8) if more else None
            callbacks += [(objects.items(pair, 1) or [0])[0] for pair in pairs or ()]
        else:
            callbacks = self._heap.items(attributes.get("_done_callbacks", 0))[:8]
            error = attributes.get("_exception", 0)
            state = objects.text(attributes["_state"]) if "_state" in attributes else ""
            obj.values["done"] = int(state not in ("PENDING", "RUNNING"))
        if error and "BaseException" in objects.type_of(error).bases:
            self.failures[address] = error
        # wrap_future, run_coroutine_threadsafe and shield tie two futures together by closures.
        tied = [value for call in callbacks if call for value in objects.captured(call)]
        self._link(obj, "tied", [v for v in tied if v != address and self.shape(v).future])

    def waited_on(self, futex: int, candidates: list[int]) -> int:
        """The Python lock behind a futex, among those copied and these possibly stale objects."""
        objects, keys = self._objects, {futex}
        if self._parks:  # A parked thread notes the address that it waits on just before.
            with contextlib.suppress(Unreadable):
                keys.add(parked := self._memory.word(futex - 8))
                candidates = [parked - objects.header, *candidates]
        for candidate in candidates:
            with contextlib.suppress(Unreadable):
                address = objects.bound_to(candidate) or candidate
                near = {objects.field(address, fields.LOCK_HANDLE), address + objects.header}
                if keys & near and (obj := self.add(address)) and obj.values.get("futex") in keys:
                    return address
        return next((a for a, obj in self.found.items() if obj.values.get("futex") in keys), 0)
