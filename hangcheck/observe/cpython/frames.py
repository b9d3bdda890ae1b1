"""Build the snapshot's frames from those in memory.

Each frame gets its place, the locks and queues that it refers to, the locks that it holds, and the
loop that it is in. Parsing source is slow, so that is done for the user's frames, and for a
library's only where a stack gives a reason. The `mark_` methods look for those reasons, once all
stacks have been built.
"""

import contextlib
import re
import textwrap
from dataclasses import replace

from hangcheck.model import paths
from hangcheck.model.secrets import is_secret_name
from hangcheck.model.snapshot import Frame, Loop, Thread
from hangcheck.observe.cpython.catches import InterruptCatches
from hangcheck.observe.cpython.claims import ClaimFinder, FramePair
from hangcheck.observe.cpython.holds import HoldFinder
from hangcheck.observe.cpython.interpreter import RawFrame
from hangcheck.observe.cpython.memory import Unreadable
from hangcheck.observe.cpython.native_calls import NativeCallFinder
from hangcheck.observe.cpython.objects import BUILTIN_FUNCTION_TYPES
from hangcheck.observe.cpython.program import LoadedProgram, is_in_standard_library, package_of
from hangcheck.observe.cpython.referents import LEAF_TYPES
from hangcheck.observe.cpython.shapes import Shapes
from hangcheck.observe.cpython.sources import FrameSources
from hangcheck.observe.cpython.value_texts import describe_value, describe_variables
from hangcheck.observe.files import omitted_frame_indexes, placeholder_frame
from hangcheck.observe.source.scope import Scope

_MOST_FRAMES_WITH_CALLS = 12
_MOST_MEMBERS = 256
_LONGEST_SQL = 70
_SEARCHED_COLLECTION_TYPES = ("list", "set", "tuple", "dict")
_UNCHANGING_TYPES = {*LEAF_TYPES, *BUILTIN_FUNCTION_TYPES, "module", "function", "method", "type"}
"""A loop that reads such an object does not wait for a change inside it."""
_SHOWN_TYPES = ("int", "bool", "float", "str", "bytes", "NoneType", "list", "dict", "set")


def _without_probe(stack: list[RawFrame]) -> list[RawFrame]:
    return [raw for raw in stack if raw.code.file != paths.PROBE]


def _without_middle(stack: list[RawFrame]) -> list[RawFrame]:
    """Of a very deep stack, only the two ends are kept."""
    left_out = omitted_frame_indexes(len(stack))
    return stack[: left_out.start] + stack[left_out.stop :] if left_out else stack


def _sql_before_values(statement: str) -> str:
    """Cut a statement at its first value, since values are the program's data and may be secret."""
    head, *rest = re.split(r"['$(=]|\b\d", " ".join(statement.split()), maxsplit=1)
    shortened = textwrap.shorten(head, _LONGEST_SQL, placeholder=" …")
    return f"{shortened} …" if rest and len(head) <= _LONGEST_SQL else shortened


class FrameBuilder:
    """Builds the stacks of one process in one look."""

    def __init__(
        self,
        program: LoadedProgram,
        shapes: Shapes,
        sources: FrameSources,
        with_locals: bool,
        has_spinning_library: bool,
    ) -> None:
        """A spinning library's waits use the CPU, so only `Frame.calls` tells them from work."""
        self._program = program
        self._libraries = program.libraries
        self._interpreter = program.interpreter
        self._objects = program.objects
        self._shapes = shapes
        self._sources = sources
        self._holds = HoldFinder(program, shapes, sources)
        self._native_calls = NativeCallFinder(program, sources)
        self._with_locals = with_locals
        self._has_spinning_library = has_spinning_library
        self._references_by_value: dict[int, dict[str, int]] = {}
        self._built_stacks: list[list[FramePair]] = []
        self.signal_by_handler_code: dict[int, str] = {}
        """The caller fills this in first, so that the frame of a signal handler can be marked."""

    def build_stack(self, stack: list[RawFrame], with_library_loops: bool = False) -> list[Frame]:
        stack = _without_probe(stack)
        kept = _without_middle(stack)
        frames = [self.build_frame(raw, raw.line, with_library_loops) for raw in kept]
        self._built_stacks.append(list(map(FramePair, kept, frames)))
        if frames and (frames[0].user or (self._has_spinning_library and frames[0].module)):
            with contextlib.suppress(Unreadable):
                frames[0].calls = self._native_calls.calls_on_line(kept[0], frames[0])
        if left_out := omitted_frame_indexes(len(stack)):
            frames.insert(left_out.start, placeholder_frame(len(left_out)))
        return frames

    def build_frame(self, raw: RawFrame, line: int, with_library_loops: bool = False) -> Frame:
        """The line is given, since in a traceback it may not be the one that the frame is at."""
        place = self._sources.location(raw.code, line)
        frame = Frame(place.file, line, place.function, place.module, place.user, place.source)
        scope = self._sources.scope_of(frame) if frame.user or with_library_loops else None
        frame.loop = scope.loop_at(line) if scope else None
        frame.handles = self.signal_by_handler_code.get(raw.code.address, "")
        with contextlib.suppress(Unreadable):
            variables = self._interpreter.variables(raw)
            if self._with_locals and frame.user:
                frame.locals = describe_variables(self._objects, variables)
            if self._libraries.is_frame("runs SQL", frame):
                statement = variables.get("query") or variables.get("statement", 0)
                frame.statement = _sql_before_values(self._objects.short_text(statement))
            values = self._sources.with_expressions(raw, variables, scope if frame.user else None)
            self._add_references(frame, values)
            frame.holds = self._holds.holds_of(raw, line, scope, values)
            if scope and frame.loop and frame.user:
                frame.loop = self._with_exit_values(frame.loop, line, scope, values)
        return frame

    def shared_names(self, frame: Frame) -> set[str]:
        """Return the attributes, globals and closure variables that a frame's function names."""
        scope = self._sources.scope_of(frame)
        if scope is None:
            return set()
        shared = scope.expressions.keys() - scope.private_variables
        return {expression.rpartition(".")[2] for expression in shared}

    # What one frame refers to

    def _add_references(self, frame: Frame, values: dict[str, int]) -> None:
        """Fill in `Frame.refs`. The user's first name for an object becomes that object's name."""
        for expression, address in values.items():
            if (references := self._references_by_value.get(address)) is None:
                references = self._references_by_value[address] = self._references_in(address)
            for subscript, key in references.items():
                frame.refs[expression + subscript] = key
                if frame.user and not subscript:
                    obj = self._shapes.copies[key]
                    obj.name = obj.name or expression
        if frame.user:
            for expression, key in frame.refs.items():
                self._name_owning_class(key, expression, values)

    def _references_in(self, address: int) -> dict[str, int]:
        """Return {"": the value} if its type is described, or {"[0]": ...} for a list of such."""
        try:
            type_name = self._objects.type_of(address).name
            if type_name in LEAF_TYPES:
                return {}
            target = self._shapes.resolve_stand_in(address)
            if self._shapes.copy(target):
                return {"": target}
            if type_name not in _SEARCHED_COLLECTION_TYPES:
                return {}
            # The first member decides, so that a large collection of data costs one read.
            first = self._objects.items(address, 1)
            if first and self._shapes.shape(first[0]).member:
                members = enumerate(self._objects.items(address, _MOST_MEMBERS) or ())
                return {f"[{index}]": each for index, each in members if self._shapes.copy(each)}
        except Unreadable:
            pass
        return {}

    def _name_owning_class(self, key: int, expression: str, values: dict[str, int]) -> None:
        """Set `Obj.kept_as` to "Ledger.lock" for `self.lock`, where `self` is a Ledger."""
        owner, _, attribute = expression.rpartition(".")
        obj = self._shapes.copies.get(key)
        if obj and not obj.kept_as and owner in values and attribute.isidentifier():
            kind = self._objects.type_of(values[owner])
            if kind.is_python_class:
                obj.kept_as = f"{kind.short_name}.{attribute}"

    def _with_exit_values(
        self, loop: Loop, line: int, scope: Scope, values: dict[str, int]
    ) -> Loop:
        """Return a copy of a loop that also says what must change for the loop to end."""
        objects, variables, subjects = set(), [], set()
        shown = {}
        for expression in scope.exit_expressions.get(loop.line, ()):
            if expression not in values:
                continue
            value = values[expression]
            type_name = self._objects.type_of(value).name
            if type_name not in _UNCHANGING_TYPES:
                objects.add(value)
            is_shared = expression.isidentifier() and expression not in scope.private_variables
            if type_name in LEAF_TYPES and is_shared:
                variables.append(expression)
            if type_name in ("str", "int"):
                subjects.add(value)
            is_showable = type_name in _SHOWN_TYPES and not is_secret_name(expression)
            if is_showable and expression in loop.test:
                shown[expression] = describe_value(self._objects, value)
        return replace(
            loop,
            objects=sorted(objects),
            variables=sorted(variables),
            subjects=sorted(subjects),
            values=shown,
            swallows=any(line in lines for lines in scope.swallowing_lines),
        )

    # Further facts about one stack

    def add_native_calls(self, stack: list[RawFrame], frames: list[Frame]) -> None:
        """Say what a thread that is blocked in native code calls, in its inner frames.

        The user's frames further out count too, since they show if it has re-entered a library.
        """
        stack = _without_probe(stack)
        pairs = zip(stack[:_MOST_FRAMES_WITH_CALLS], frames, strict=False)
        for index, (raw, frame) in enumerate(pairs):
            if frame.user or index == 0:
                frame.calls = self._native_calls.calls_on_line(raw, frame)
        if stack and frames and frames[0].user:
            frames[0].calls += self._native_calls.operator_calls(stack[0])

    def mark_interrupt_catches(
        self, stack: list[RawFrame], frames: list[Frame], in_task: bool
    ) -> None:
        """Mark the frames of a main thread, or of its main task, that would catch Ctrl-C.

        A library's frame counts only if the user's code has called it. A library that has called
        the user's code, as pytest does, catches Ctrl-C only in order to stop.
        """
        catches = InterruptCatches(self._program, in_task)
        gap_file = placeholder_frame(0).file
        real_frames = (frame for frame in frames if frame.file != gap_file)
        has_passed_user_code = False
        for raw, frame in zip(_without_middle(_without_probe(stack)), real_frames, strict=True):
            if not frame.module:
                has_passed_user_code = True
            is_called_library = not (
                has_passed_user_code or self._program.is_machinery(frame.module)
            )
            # A context manager that is used as a decorator is entered in a frame of contextlib's.
            if frame.module in ("", "contextlib") or is_called_library:
                with contextlib.suppress(Unreadable):
                    frame.awaits_interrupt = catches.frame_catches(raw)
        if frames and not in_task:
            with contextlib.suppress(Unreadable):
                frames[-1].awaits_interrupt |= catches.excepthook_catches()

    # Facts that need all the stacks

    def mark_claims(self) -> None:
        """Find who holds and who wants the locks whose classes no library module describes."""
        ClaimFinder(self._program, self._shapes, self._sources).mark_stacks(self._built_stacks)

    def mark_library_holds(self, threads: list[Thread]) -> None:
        """Look for a bare `acquire()` in each library that has a waiter for an unheld lock."""
        pairs = [pair for stack in self._built_stacks for pair in stack]
        held = {hold.lock for _, frame in pairs for hold in frame.holds}
        waiters = (each for each in threads if each.frames and each.lock and each.lock not in held)
        packages = {package_of(waiter.frames[0].module) for waiter in waiters}
        packages -= {"", *self._libraries.machinery}
        if not packages:
            return
        for raw, frame in pairs:
            if package_of(frame.module) in packages and (scope := self._sources.scope_of(frame)):
                with contextlib.suppress(Unreadable):
                    values = self._sources.values_in(raw, scope)
                    frame.holds = self._holds.holds_of(raw, frame.line, scope, values)

    def mark_dispatchers(self) -> None:
        """Mark the loops of a library that has called the user's code, which has called it back."""
        for stack in self._built_stacks:
            frames = [frame for _, frame in stack]
            innermost_user = next((index for index, frame in enumerate(frames) if frame.user), 0)
            called_packages = {package_of(frame.module) for frame in frames[:innermost_user]} - {""}
            for frame in frames[innermost_user:]:
                package = package_of(frame.module)
                if package in called_packages and not is_in_standard_library(package):
                    scope = self._sources.scope_of(frame)
                    frame.dispatches = scope is not None and scope.is_in_open_ended_loop(frame.line)
