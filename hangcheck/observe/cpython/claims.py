"""Find locks of any class.

    with table.write_lock():    # One thread is inside this block: it has a claim on `table`.
        ...
    with table.read_lock():     # Another is blocked in `__enter__`: it wants `table`.

The two context managers are different objects, and what they have in common may lie a few
attributes deep. So a waiter is described by the `self` of each frame that it is blocked in, and a
holder by those of these objects that its context manager leads to. `graph/inferences/claims.py`
draws the edge between them.
"""

import contextlib
import sys
from collections.abc import Callable, Iterator
from typing import NamedTuple

from hangcheck.model.snapshot import Claim, Frame
from hangcheck.observe.cpython.interpreter import RawFrame
from hangcheck.observe.cpython.memory import Unreadable
from hangcheck.observe.cpython.program import Program
from hangcheck.observe.cpython.shapes import Shapes
from hangcheck.observe.source.scope import Scope

_DEEPEST_CALL = 16
"""How many frames a lock may put between the line that asks for it and its wait."""
_LINKS = 2
"""How many attributes may lie between a context manager and the lock that it stands for."""
_NAME_HOLDERS = {"str", "pathlib.PurePath", "pathlib._local.PurePath"}
_MOST_OBJECTS, _MOST_TEXTS = 60, 20


class Call(NamedTuple):
    """One frame, both as it lies in memory and as the snapshot has it."""

    raw: RawFrame
    frame: Frame


def is_standard(name: str) -> bool:
    return name.partition(".")[0] in sys.stdlib_module_names


def _outside_acquiring_call(stack: list[Call]) -> list[Call]:
    """What a lock's own code enters on the way to its wait is no claim on that lock."""
    return stack[next((depth for depth, call in enumerate(stack) if call.frame.wants), 0) :]


class Claims:
    def __init__(
        self,
        program: Program,
        shapes: Shapes,
        scope_of: Callable[[Frame], Scope | None],
        values_in: Callable[[RawFrame, Scope], dict[str, int]],
    ) -> None:
        self._interpreter, self._objects = program.interpreter, program.objects
        self._referents = program.referents
        self._shapes, self._scope_of, self._values_in = shapes, scope_of, values_in
        self._asking_packages: set[str] = set()
        self._neighbours: dict[int, set[int]] = {}

    def fill(self, stacks: list[list[Call]]) -> None:
        """Set `Frame.wants` and `Frame.claims` in all the stacks of one process."""
        wanted: set[int] = set()
        for stack in stacks:
            with contextlib.suppress(Unreadable):
                wanted.update(self._note_wanted(stack[:_DEEPEST_CALL]))
        askers = (frame for stack in stacks for _, frame in stack if frame.wants)
        self._asking_packages = {frame.module.partition(".")[0] for frame in askers}
        for raw, frame in (call for stack in stacks for call in _outside_acquiring_call(stack)):
            # The user's claims are kept even with no waiter here: another process may have one.
            if frame.user or (wanted and not is_standard(frame.module)):
                with contextlib.suppress(Unreadable):
                    frame.claims = list(self._claims(raw, frame, wanted))

    def _may_be_lock(self, address: int) -> bool:
        """Whether an object is an instance of any Python class but the standard library's locks.

        A class that a library module describes counts too, in case a release outruns the module.
        """
        kind, shape = self._objects.type_of(address), self._shapes.name(address)
        return kind.python and "type" not in kind.bases and not is_standard(shape)

    def _parts(self, address: int) -> list[int]:
        """A reader and a writer may be objects of their own, which share the lock's state."""
        module = self._objects.type_of(address).name.rpartition(".")[0]
        values = filter(self._may_be_lock, self._objects.attributes(address).values())
        return [v for v in values if self._objects.type_of(v).name.rpartition(".")[0] == module]

    def _note_wanted(self, stack: list[Call]) -> list[int]:
        """Mark the frame that is trying to enter or acquire something, if there is one."""
        depth = self._depth_of_acquiring_call(stack)
        inside = [call for call in stack[:depth] if not is_standard(call.frame.module)]
        receivers = [self._interpreter.variables(call.raw).get("self", 0) for call in inside]
        objects = [each for each in dict.fromkeys(receivers) if each and self._may_be_lock(each)]
        if objects:
            asker = stack[depth].frame
            subject = objects[-1]
            objects += [part for part in self._parts(objects[0]) if part not in objects]
            asker.wants = self._claim(subject, objects, asker, asker.line)
        return objects

    def _depth_of_acquiring_call(self, stack: list[Call]) -> int:
        """How many frames are inside the call that takes a lock; 0 if there is no such call."""
        depth = 0
        for index, (_, frame) in enumerate(stack[:-1]):
            if frame.name in ("__enter__", "__aenter__") or frame.name.startswith("acquire"):
                depth = index + 1
            elif frame.user and depth:
                # A generator's body is inside `__enter__` too, when contextlib drives it.
                if stack[index + 1].frame.module != "contextlib":
                    break
        return depth or self._depth_of_with_item(stack)

    def _depth_of_with_item(self, stack: list[Call]) -> int:
        """`with engine.connect():` blocks before there is anything to enter."""
        for index, (_, frame) in enumerate(stack):
            if frame.user:
                scope = self._scope_of(frame)
                items = scope.entered(frame.line) if scope else []
                return index if any(line == frame.line for line, _ in items) else 0
        return 0

    def _claims(self, raw: RawFrame, frame: Frame, wanted: set[int]) -> Iterator[Claim]:
        # A library's source is parsed only if that library is itself asking for a lock.
        is_read = frame.user or frame.module.partition(".")[0] in self._asking_packages
        scope = self._scope_of(frame) if is_read else None
        lines = [line for line, _ in scope.entered(frame.line)] if scope else []
        taken = [
            (manager, lines[index] if index < len(lines) else 0)
            for index, manager in enumerate(self._interpreter.managers(raw))
        ]
        if scope and (acquired := scope.acquired_before(frame.line)):
            values = self._values_in(raw, scope)
            taken += [(values[text], at) for text, at in acquired.items() if text in values]
        for manager, line in taken:
            for subject in filter(self._may_be_lock, self._subjects(manager)):
                shared = sorted(wanted & self._near(subject)) if wanted else []
                if shared or frame.user:
                    yield self._claim(subject, shared, frame, line)

    def _claim(self, subject: int, objects: list[int], frame: Frame, line: int) -> Claim:
        scope = self._scope_of(frame) if frame.user else None
        methods = [method for _, method in scope.callees.get(line, ())[:1]] if scope else []
        way = hash((self._objects.type_of(subject).name, *filter(None, methods))) & 0xFFFFFFFF
        return Claim(subject, objects, self._likeness(subject), line, way)

    def _subjects(self, manager: int) -> list[int]:
        """A context manager made from a generator stands for its `self`, or else its variables."""
        if "contextlib._GeneratorContextManagerBase" not in self._objects.type_of(manager).bases:
            return [manager]
        generator = self._objects.attributes(manager).get("gen")
        raw = self._interpreter.generator_frame(generator) if generator else None
        if raw is None:
            return []
        variables = self._interpreter.variables(raw)
        own = [variables["self"]] if "self" in variables else list(variables.values())
        inner = (self._subjects(each) for each in self._interpreter.managers(raw))
        return own + [subject for subjects in inner for subject in subjects]

    def _near(self, address: int) -> set[int]:
        """An object, and the instances that it reaches through a few attributes."""
        if address not in self._neighbours:
            distances = {address: 0}
            for each in (queue := [address]):  # The queue grows as it is walked.
                if distances[each] < _LINKS and len(distances) < _MOST_OBJECTS:
                    values = set(self._objects.attributes(each).values()) - distances.keys()
                    new = list(filter(self._may_be_lock, values))
                    distances |= dict.fromkeys(new, distances[each] + 1)
                    queue += new
            self._neighbours[address] = set(distances)
        return self._neighbours[address]

    def _likeness(self, address: int) -> int:
        """Two objects stand for one lock outside Python if they have the same path, key or name.

        Python salts the hash of a string anew in each run, so the number gives no text away.
        """
        objects, texts = self._objects, set[str]()
        for value in objects.attributes(address).values():
            # A lock's own containers hold its state, which differs between holder and waiter.
            if not _NAME_HOLDERS.isdisjoint(objects.type_of(value).bases):
                texts |= self._texts(value, links=2)
        return hash((objects.type_of(address).name, *sorted(texts))) & 0xFFFFFFFF if texts else 0

    def _texts(self, address: int, links: int) -> set[str]:
        kind = self._objects.type_of(address)
        if kind.name == "str":
            return {self._objects.text(address)}
        if not links or "type" in kind.bases:
            return set()
        members = self._referents.contents(address, kind, _MOST_TEXTS)
        return set().union(*(self._texts(member, links - 1) for member in members))
