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
from collections.abc import Iterator
from typing import NamedTuple

from hangcheck.model.snapshot import Claim, Frame
from hangcheck.observe.cpython import context_managers
from hangcheck.observe.cpython.interpreter import RawFrame
from hangcheck.observe.cpython.memory import Unreadable
from hangcheck.observe.cpython.program import LoadedProgram, is_in_standard_library, package_of
from hangcheck.observe.cpython.shapes import Shapes
from hangcheck.observe.cpython.sources import FrameSources

_DEEPEST_CALL = 16
"""A lock may put this many frames between the line that asks for it and its wait."""
_MOST_LINKS = 2
"""This many attributes may lie between a context manager and the lock that it stands for."""
_NAME_TYPES = {"str", "pathlib.PurePath", "pathlib._local.PurePath"}
_MOST_NEARBY_OBJECTS = 60
_MOST_NAME_PARTS = 20


class FramePair(NamedTuple):
    """One frame, both as it lies in memory and as the snapshot has it."""

    raw: RawFrame
    frame: Frame


def _outside_acquiring_call(stack: list[FramePair]) -> list[FramePair]:
    """A block that a lock's own code enters on the way to its wait is no claim on that lock."""
    asker = next((depth for depth, pair in enumerate(stack) if pair.frame.wants), 0)
    return stack[asker:]


def _short_hash(*parts: str) -> int:
    """Python salts the hash of a string anew in each run, so the number gives no text away."""
    return hash(parts) & 0xFFFFFFFF


class ClaimFinder:
    def __init__(self, program: LoadedProgram, shapes: Shapes, sources: FrameSources) -> None:
        self._interpreter = program.interpreter
        self._objects = program.objects
        self._referents = program.referents
        self._shapes = shapes
        self._sources = sources
        self._asking_packages: set[str] = set()
        self._nearby: dict[int, set[int]] = {}

    def mark_stacks(self, stacks: list[list[FramePair]]) -> None:
        """Set `Frame.wants` and `Frame.claims` in all the stacks of one process."""
        wanted: set[int] = set()
        for stack in stacks:
            with contextlib.suppress(Unreadable):
                wanted.update(self._mark_asking_frame(stack[:_DEEPEST_CALL]))
        askers = (frame for stack in stacks for _, frame in stack if frame.wants)
        self._asking_packages = {package_of(frame.module) for frame in askers}
        for stack in stacks:
            for raw, frame in _outside_acquiring_call(stack):
                # The user's claims are kept even with no waiter here: another process may have one.
                if frame.user or (wanted and not is_in_standard_library(frame.module)):
                    with contextlib.suppress(Unreadable):
                        frame.claims = list(self._claims_of(raw, frame, wanted))

    def _may_be_lock(self, address: int) -> bool:
        """Return True for an instance of any Python class but the standard library's primitives.

        A class that a library module describes counts too, in case a release outruns the module.
        """
        kind = self._objects.type_of(address)
        is_instance = kind.is_python_class and "type" not in kind.bases
        return is_instance and not is_in_standard_library(self._shapes.shape_name(address))

    # The waiter

    def _mark_asking_frame(self, stack: list[FramePair]) -> list[int]:
        """Mark the frame that is trying to enter or acquire something. Return what it wants."""
        depth = self._depth_of_acquiring_call(stack) or self._depth_of_with_item(stack)
        inside = [raw for raw, frame in stack[:depth] if not is_in_standard_library(frame.module)]
        receivers = dict.fromkeys(self._interpreter.variables(raw).get("self", 0) for raw in inside)
        wanted = [each for each in receivers if each and self._may_be_lock(each)]
        if wanted:
            asker = stack[depth].frame
            subject = wanted[-1]
            wanted += [part for part in self._parts_of(wanted[0]) if part not in wanted]
            asker.wants = self._make_claim(subject, wanted, asker, asker.line)
        return wanted

    def _depth_of_acquiring_call(self, stack: list[FramePair]) -> int:
        """Return the number of frames inside the call that takes a lock, or 0 with no such call."""
        depth = 0
        for index, (_, frame) in enumerate(stack[:-1]):
            if frame.name in ("__enter__", "__aenter__") or frame.name.startswith("acquire"):
                depth = index + 1
            elif frame.user and depth:
                # A generator's body is inside `__enter__` too, when contextlib drives it.
                if stack[index + 1].frame.module != "contextlib":
                    break
        return depth

    def _depth_of_with_item(self, stack: list[FramePair]) -> int:
        """`with engine.connect():` blocks before there is anything to enter."""
        for index, (_, frame) in enumerate(stack):
            if frame.user:
                scope = self._sources.scope_of(frame)
                items = scope.with_items_around(frame.line) if scope else []
                return index if any(item.line == frame.line for item in items) else 0
        return 0

    def _parts_of(self, lock: int) -> list[int]:
        """Return the attributes whose classes come from the lock's own module.

        A reader and a writer may be separate objects, which share the lock's state in this way.
        """
        module = self._module_of_class(lock)
        candidates = filter(self._may_be_lock, self._objects.attributes(lock).values())
        return [each for each in candidates if self._module_of_class(each) == module]

    def _module_of_class(self, instance: int) -> str:
        return self._objects.type_of(instance).name.rpartition(".")[0]

    # The holder

    def _claims_of(self, raw: RawFrame, frame: Frame, wanted: set[int]) -> Iterator[Claim]:
        for taken, line in self._entered_and_acquired(raw, frame):
            for subject in filter(self._may_be_lock, self._subjects_of(taken)):
                wanted_by_others = sorted(wanted & self._objects_near(subject)) if wanted else []
                if wanted_by_others or frame.user:
                    yield self._make_claim(subject, wanted_by_others, frame, line)

    def _entered_and_acquired(self, raw: RawFrame, frame: Frame) -> list[tuple[int, int]]:
        """Return each object that the frame has taken, with the line, or 0 if that is unknown."""
        # A library's source is parsed only if that library is itself asking for a lock.
        is_worth_parsing = frame.user or package_of(frame.module) in self._asking_packages
        scope = self._sources.scope_of(frame) if is_worth_parsing else None
        items = scope.with_items_around(frame.line) if scope else []
        taken = [
            (manager, items[index].line if index < len(items) else 0)
            for index, manager in enumerate(self._interpreter.open_context_managers(raw))
        ]
        if scope and (acquired := scope.acquired_before(frame.line)):
            values = self._sources.values_in(raw, scope)
            taken += [(values[text], line) for text, line in acquired.items() if text in values]
        if frame.user and self._asking_packages:
            variables = self._interpreter.variables(raw).values()
            for paused in context_managers.driven_generators(self._interpreter, raw, variables):
                taken += [(each, 0) for each in self._interpreter.open_context_managers(paused)]
        return taken

    def _subjects_of(self, manager: int) -> list[int]:
        """A context manager made from a generator stands for its `self`, or else its variables."""
        if not context_managers.is_made_from_generator(self._objects.type_of(manager)):
            return [manager]
        raw = context_managers.paused_frame(self._interpreter, manager)
        if raw is None:
            return []
        variables = self._interpreter.variables(raw)
        subjects = [variables["self"]] if "self" in variables else list(variables.values())
        for inner_manager in self._interpreter.open_context_managers(raw):
            subjects += self._subjects_of(inner_manager)
        return subjects

    def _objects_near(self, address: int) -> set[int]:
        """Return an object, and the instances that it reaches through a few attributes."""
        if address not in self._nearby:
            distances = {address: 0}
            queue = [address]
            for each in queue:  # The queue grows as it is walked.
                if distances[each] < _MOST_LINKS and len(distances) < _MOST_NEARBY_OBJECTS:
                    unseen = set(self._objects.attributes(each).values()) - distances.keys()
                    neighbours = list(filter(self._may_be_lock, unseen))
                    distances |= dict.fromkeys(neighbours, distances[each] + 1)
                    queue += neighbours
            self._nearby[address] = set(distances)
        return self._nearby[address]

    # Both sides

    def _make_claim(self, subject: int, objects: list[int], frame: Frame, line: int) -> Claim:
        """The subject's class and the method on the line tell a read lock from a write lock."""
        scope = self._sources.scope_of(frame) if frame.user else None
        callees = scope.callees.get(line, []) if scope else []
        methods = [callee.method for callee in callees[:1] if callee.method]
        way = _short_hash(self._objects.type_of(subject).name, *methods)
        return Claim(subject, objects, self._likeness(subject), line, way)

    def _likeness(self, address: int) -> int:
        """Two objects stand for one lock outside Python if they have the same path, key or name."""
        objects = self._objects
        texts: set[str] = set()
        for value in objects.attributes(address).values():
            # A lock's own containers hold its state, which differs between holder and waiter.
            if not _NAME_TYPES.isdisjoint(objects.type_of(value).bases):
                texts |= self._texts_inside(value, depth=2)  # A path has a list of strings.
        return _short_hash(objects.type_of(address).name, *sorted(texts)) if texts else 0

    def _texts_inside(self, address: int, depth: int) -> set[str]:
        kind = self._objects.type_of(address)
        if kind.name == "str":
            return {self._objects.text(address)}
        if depth == 0 or "type" in kind.bases:
            return set()
        members = self._referents.contents(address, kind, _MOST_NAME_PARTS)
        return set().union(*(self._texts_inside(member, depth - 1) for member in members))
