"""Copy the shape of locks, queues, futures and the like out of a process, but no program data.

Library modules say which types these are, and which attributes matter: see `scene/shapes.py`. This
module applies those descriptions. It also decodes the few types that the interpreter implements in
C, whose state no attribute shows.
"""

import contextlib
from collections.abc import Callable

from hangcheck.model.snapshot import Obj
from hangcheck.observe.cpython import fields
from hangcheck.observe.cpython.heap import ProcessHeap
from hangcheck.observe.cpython.memory import Unreadable
from hangcheck.observe.cpython.program import LoadedProgram
from hangcheck.observe.cpython.referents import simple_queue_items
from hangcheck.scene.shapes import Shape

_MOST_LINKS = 2000
_MOST_CALLBACKS = 8
# The C integers `count` and `maxvalue` in a SemLockObject, counted from the end of its header
_SEMLOCK_COUNT = 16
_SEMLOCK_MAX_VALUE = 20


class Shapes:
    def __init__(self, program: LoadedProgram, shared_key: Callable[[int], str]) -> None:
        """`shared_key` names an address in shared memory alike for every process that maps it."""
        self._program = program
        self._libraries = program.libraries
        self._objects = program.objects
        self._memory = program.objects.memory
        self._has_parking_lot = program.objects.layout.has_parking_lot
        self._heap = ProcessHeap(program)
        self._shared_key = shared_key
        self.copies: dict[int, Obj] = {}
        """The objects copied so far, by address."""
        self.exception_by_future: dict[int, int] = {}
        """The exceptions of the copied futures and tasks that have failed."""
        self._unfilled: list[int] = []
        self._shape_by_type: dict[int, Shape] = {}

    def shape_name(self, address: int) -> str:
        """Return the name under which a library module describes an object's type, or else ""."""
        return self._program.shape_name_of_type(self._objects.type_of(address))

    def shape(self, address: int) -> Shape:
        """Return the description of an object's type. An undescribed type has an empty one."""
        kind = self._objects.type_of(address)
        if (shape := self._shape_by_type.get(kind.address)) is None:
            shape = self._shape_by_type[kind.address] = self._program.shape_of_type(kind)
        return shape

    def is_resource(self, address: int) -> bool:
        """Return True for an object that actors wait for, such as a lock or a queue."""
        return bool(self.shape_name(address)) and not self.shape(address).plain

    def resolve_stand_in(self, address: int) -> int:
        """Return the object that this one stands for, which for most objects is itself."""
        if attribute := self.shape(address).stands_for:
            return self._objects.attribute(address, attribute) or address
        return address

    def copy(self, address: int) -> Obj | None:
        """Copy an object and all that it links to. Return None if its type is not described."""
        obj = self._start_copy(address)
        while self._unfilled:
            with contextlib.suppress(Unreadable):
                self._fill_copy(self._unfilled.pop())
        return obj

    def _start_copy(self, address: int) -> Obj | None:
        """Make an empty copy, to be filled later, so that a chain of links needs no recursion."""
        if address and address not in self.copies:
            with contextlib.suppress(Unreadable):
                if name := self.shape_name(address):
                    self.copies[address] = Obj(name)
                    self._unfilled.append(address)
        return self.copies.get(address)

    def _link(self, obj: Obj, name: str, addresses: list[int]) -> None:
        """Link a copy to those of these objects whose types are described."""
        targets = [self.resolve_stand_in(each) for each in addresses if self._start_copy(each)]
        for target in targets:
            self._start_copy(target)
        if targets:
            obj.links[name] = targets

    def _fill_copy(self, address: int) -> None:
        objects = self._objects
        obj = self.copies[address]
        shape = self._libraries.shape(obj.type)
        has_attributes = objects.type_of(address).is_python_class or shape.plain
        attributes = objects.attributes(address) if has_attributes else {}
        self._copy_described_attributes(obj, shape, attributes)
        if shape.read and (library := self._libraries.of_type(obj.type)):
            self._heap.ask(library, shape.read, address, obj)
            for name in list(obj.links):  # The hook gives bare addresses, with no copies yet.
                self._link(obj, name, obj.links.pop(name))
        if obj.type in ("_thread.lock", "_thread.RLock"):
            self._fill_lock(address, obj)
        elif obj.type == "_multiprocessing.SemLock":
            self._fill_semaphore(address, obj)
        elif obj.type == "_queue.SimpleQueue":
            self._fill_simple_queue(address, obj)
        elif shape.future:
            self._fill_future(address, obj, attributes)
        elif obj.type == "_socket.socket":
            obj.values["fd"] = self._memory.signed(address + objects.header, 4)
        elif shape.identity in attributes:
            obj.shared = f"manager {objects.text(attributes[shape.identity])}"
        elif shape.descriptor in attributes:
            number = objects.integer(attributes[shape.descriptor])
            obj.values["fd"] = -1 if number is None else number
        elif obj.type == "_io._IOBase":
            self._fill_file(address, obj)
        elif shape.name in attributes:
            obj.name = objects.text(attributes[shape.name])
        elif container := queue_container(attributes):
            obj.values["size"] = objects.length(container)

    def _copy_described_attributes(
        self, obj: Obj, shape: Shape, attributes: dict[str, int]
    ) -> None:
        objects = self._objects
        for name in (*shape.attributes.split(), shape.holders):
            if value := attributes.get(name):
                if (number := objects.integer(value)) is not None:
                    obj.values[name.lstrip("_")] = number
                else:
                    members = objects.items(value, _MOST_LINKS)
                    self._link(obj, name.lstrip("_"), [value] if members is None else members)
        holder = attributes.get(shape.holders)
        link_name = shape.holders.lstrip("_")
        if holder and objects.type_of(holder).is_python_class and link_name not in obj.links:
            obj.values[link_name] = (
                1  # The lock is taken, though its record of the owner is no task.
            )

    def _fill_file(self, address: int, obj: Obj) -> None:
        """A text file wraps a buffered one, which wraps the raw file that has the descriptor."""
        objects = self._objects
        for layer in ("buffer", "raw"):
            address = objects.attributes(address).get(layer, address)
        if objects.type_of(address).name == "_io.FileIO":
            obj.values["fd"] = self._memory.signed(address + objects.header, 4)

    def _is_semaphore_taken(self, semaphore: int) -> bool:
        """A POSIX semaphore starts with its value, which is also its futex."""
        return self._memory.signed(semaphore, 4) <= 0

    def _fill_lock(self, address: int, obj: Obj) -> None:
        handle = self._objects.field(address, fields.LOCK_HANDLE)
        if handle < 256:  # This is no pointer to a semaphore, but a PyMutex, which is one byte.
            obj.values |= {"futex": address + self._objects.header, "locked": handle & 1}
        else:
            obj.values |= {"futex": handle, "locked": int(self._is_semaphore_taken(handle))}
        if obj.type == "_thread.RLock":
            obj.values["owner"] = self._objects.field(address, fields.LOCK_OWNER)

    def _fill_semaphore(self, address: int, obj: Obj) -> None:
        handle = self._objects.field(address, fields.LOCK_HANDLE)
        start = address + self._objects.header
        obj.shared = self._shared_key(handle)
        is_held_here = self._memory.signed(start + _SEMLOCK_COUNT, 4) > 0
        obj.values |= {
            "futex": handle,
            "locked": int(self._is_semaphore_taken(handle)),
            "owner": self._objects.field(address, fields.LOCK_OWNER) if is_held_here else 0,
            "most": self._memory.signed(start + _SEMLOCK_MAX_VALUE, 4),
        }

    def _fill_simple_queue(self, address: int, obj: Obj) -> None:
        first_member = address + self._objects.header
        if self._has_parking_lot:
            obj.values["futex"] = first_member
        else:
            obj.values["futex"] = self._memory.word(first_member)
        items = simple_queue_items(self._program.interpreter, address, _MOST_LINKS)
        obj.values["size"] = len(items)
        self._link(obj, "items", items)

    def _fill_future(self, address: int, obj: Obj, attributes: dict[str, int]) -> None:
        objects = self._objects
        if obj.type.startswith("_asyncio"):
            self._link(obj, "loop", [objects.field(address, fields.FUTURE_LOOP)])
            callbacks = self._callbacks_of_native_future(address)
            exception = objects.field(address, fields.FUTURE_EXCEPTION)
        else:
            callbacks = self._heap.items(attributes.get("_done_callbacks", 0))[:_MOST_CALLBACKS]
            exception = attributes.get("_exception", 0)
            state = objects.text(attributes["_state"]) if "_state" in attributes else ""
            obj.values["done"] = int(state not in ("PENDING", "RUNNING"))
        if exception and "BaseException" in objects.type_of(exception).bases:
            self.exception_by_future[address] = exception
        # wrap_future, run_coroutine_threadsafe and shield tie two futures together by closures.
        captured = [value for each in callbacks if each for value in objects.closure_values(each)]
        tied = [value for value in captured if value != address and self.shape(value).future]
        self._link(obj, "tied", tied)

    def _callbacks_of_native_future(self, address: int) -> list[int]:
        """The first callback has a member of its own. The others are in a list, with contexts."""
        objects = self._objects
        callbacks = [objects.field(address, fields.FUTURE_FIRST_CALLBACK)]
        if others := objects.field(address, fields.FUTURE_OTHER_CALLBACKS):
            for callback_and_context in objects.items(others, _MOST_CALLBACKS) or ():
                callbacks += objects.items(callback_and_context, 1) or ()
        return callbacks

    def lock_behind_futex(self, futex: int, candidates: list[int]) -> int:
        """Return the Python lock or simple queue that a blocked thread waits for, or else 0.

        The candidates, which may be stale, are tried first, and then every object copied so far.
        """
        objects = self._objects
        addresses = {futex}
        if self._has_parking_lot:
            # A parked thread sleeps on a semaphore of its own. The word before points to the lock.
            with contextlib.suppress(Unreadable):
                mutex = self._memory.word(futex - 8)
                addresses.add(mutex)
                candidates = [mutex - objects.header, *candidates]
        for candidate in candidates:
            with contextlib.suppress(Unreadable):
                lock = objects.bound_self(candidate) or candidate
                possible_futexes = {objects.field(lock, fields.LOCK_HANDLE), lock + objects.header}
                obj = self.copy(lock) if addresses & possible_futexes else None
                if obj and obj.values.get("futex") in addresses:
                    return lock
        for lock, obj in self.copies.items():
            if obj.values.get("futex") in addresses:
                return lock
        return 0


def queue_container(attributes: dict[str, int]) -> int:
    """Return the deque or list in which a queue of `queue` or `asyncio` keeps its items, or 0."""
    return attributes.get("queue") or attributes.get("_queue", 0)
