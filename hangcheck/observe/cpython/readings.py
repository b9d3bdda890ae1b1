"""Record where an actor is and what its variables hold, so that two looks can be compared.

An actor makes progress when it comes to a state that it has not been in before. A Reading is that
state, reduced to hashes. It leaves out mere motion: whatever changes without the work getting any
further, such as a count of tries. `observe/circles.py` compares the readings.
"""

import contextlib
import itertools
from collections.abc import Hashable
from dataclasses import dataclass, field

from hangcheck.model.snapshot import Frame
from hangcheck.observe.cpython.code import CodeObject
from hangcheck.observe.cpython.digest import STACK_SLOTS_PER_LOOP, Digester
from hangcheck.observe.cpython.interpreter import RawFrame
from hangcheck.observe.cpython.memory import Unreadable
from hangcheck.observe.cpython.program import LoadedProgram
from hangcheck.observe.cpython.shapes import Shapes
from hangcheck.observe.cpython.sources import FrameSources
from hangcheck.observe.cpython.stores import Contents, ContentsReader, is_iterator
from hangcheck.observe.source.scope import Scope

_MOST_FRAMES = 100
_MOST_DIGESTED_FRAMES = 12
_WORDS_SEARCHED_FOR_EXCEPTION = 48


@dataclass(slots=True)
class Reading:
    position: Hashable = ()
    """A hash of the function and line of every frame."""
    user_position: Hashable = ()
    """A hash of the function and line of the user's frames alone."""
    instruction: Hashable = ()
    """The stack's depth, and the innermost frame's code and instruction."""
    user_values: dict[Hashable, int] = field(default_factory=dict)
    """The digests of the user's variables. A key is a frame's depth, its code and a name."""
    library_values: dict[Hashable, int] = field(default_factory=dict)
    """The digests of the variables in libraries' frames."""
    works_only_in_tasks: bool = False
    """All the work of the thread's loop is in tasks, which have readings of their own."""
    polls: bool = False
    """The actor is inside a library's function that waits by trying again."""
    contents: Contents | None = None
    """All that the variables lead to. Only a close reading has this."""

    @property
    def all_values(self) -> dict[Hashable, int]:
        return self.library_values | self.user_values


def position_of(stack: list[RawFrame]) -> int:
    return hash(tuple((raw.code.address, raw.line) for raw in stack))


def _is_generated(code: CodeObject) -> bool:
    """A library may make a method with `exec`, as multiprocessing does for its proxies."""
    return code.file == "<string>" and code.name != "<module>"


def _line_mentions_sleep(frame: Frame) -> bool:
    """Guess from a library frame's text that it is a poller, between two tries.

    Only such a frame is worth parsing the library's source for, to find its counts of tries. The
    guess goes by spelling because the frame offers nothing else: a native sleep leaves no frame of
    its own, and `Frame.calls` would need the very parse that this avoids. If the guess misses, as
    with `from time import sleep as nap`, the poller's count of tries passes for progress.
    """
    return "sleep" in frame.source


def _is_motion(expression: str, motion_names: set[str]) -> bool:
    """The name `tries` covers `tries`, `self.tries` and `state['tries']`."""
    last_name = expression.rpartition(".")[2].rpartition("[")[2].strip("]'")
    return expression in motion_names or last_name in motion_names


class ReadingTaker:
    def __init__(self, program: LoadedProgram, shapes: Shapes, sources: FrameSources) -> None:
        self._program = program
        self._interpreter = program.interpreter
        self._libraries = program.libraries
        self._files = program.files
        self._shapes = shapes
        self._sources = sources

    def take(self, stack: list[RawFrame], is_task: bool = False) -> Reading:
        """Take the ordinary reading, which goes only a step or two beyond each variable."""
        library_calls = self._innermost_library_calls(stack)
        # What a poller does between its tries is no progress, so its frames are left out.
        poller_depth = self._depth_of_poller(stack, library_calls)
        stack = stack[poller_depth:]
        user_frames = [raw for raw in stack if not self._files.library_module(raw.code.file)]
        reading = Reading(position_of(stack), position_of(user_frames), polls=poller_depth > 0)
        if stack:
            reading.instruction = (len(stack), stack[0].code.address, stack[0].offset)
        # No clock tells whether a task has run, but one that sleeps surely will.
        has_run = not is_task or any(self._libraries.has_trait("pauses", *c) for c in library_calls)
        motion_names = self._motion_names_of_stack(user_frames)
        digester = Digester(self._program, self._shapes, motion_names, enters_instances=has_run)
        frames = ((i, raw, self._location(raw)) for i, raw in enumerate(stack[:_MOST_FRAMES]))
        telling = ((i, raw, frame) for i, raw, frame in frames if self._can_show_progress(frame))
        for index, raw, frame in itertools.islice(telling, _MOST_DIGESTED_FRAMES):
            with contextlib.suppress(Unreadable):
                self._add_digests(reading, digester, raw, frame, depth=len(stack) - index)
        return reading

    def _location(self, raw: RawFrame) -> Frame:
        return self._sources.location(raw.code, raw.line)

    def _can_show_progress(self, frame: Frame) -> bool:
        """Some modules' variables change with each wait, whether or not any data came."""
        if self._libraries.is_frame("shows progress", frame):
            return True
        return not self._libraries.is_frame("varies", frame)

    def _add_digests(
        self, reading: Reading, digester: Digester, raw: RawFrame, frame: Frame, depth: int
    ) -> None:
        """`depth` counts from the outermost frame, so it stays the same as calls come and go."""
        scope = self._sources.scope_of(frame) if frame.user else None
        is_stream = self._libraries.is_frame("shows progress", frame)
        digests = reading.library_values if frame.module else reading.user_values
        for name, address in self._values_without_motion(raw, frame, scope).items():
            if frame.module:
                digest = digester.digest_library_value(address, look_inside=is_stream)
            else:
                digest = digester.digest_user_value(address)
            digests[depth, raw.code.address, name] = digest
        loop_count = scope.count_for_loops_around(raw.line) if scope else 0
        digests[depth, raw.code.address, "for"] = digester.digest_iterators(raw, loop_count)

    # Pollers

    def _innermost_library_calls(self, stack: list[RawFrame]) -> list[tuple[str, str]]:
        """Return the module and function of each frame inside the user's innermost one."""
        calls = []
        for raw in stack:
            module = self._files.library_module(raw.code.file)
            if not module and not _is_generated(raw.code):
                break
            calls.append((module, raw.code.name))
        return calls

    def _depth_of_poller(self, stack: list[RawFrame], library_calls: list[tuple[str, str]]) -> int:
        """Count the frames out to the last library call that waits by trying again."""
        depth = 0
        for index, (module, function) in enumerate(library_calls):
            is_listed = self._libraries.has_trait("polls", module, function)
            if is_listed or (
                function == "acquire" and self._is_in_paced_loop(stack[index], module)
            ):
                depth = index + 1
        return depth

    def _is_in_paced_loop(self, raw: RawFrame, module: str) -> bool:
        """Return True if a frame's loop sleeps each time round, as that of a polled lock does."""
        if self._program.is_machinery(module):
            return False
        scope = self._sources.scope_of(self._location(raw))
        loop = scope.loop_at(raw.line) if scope else None
        return loop is not None and loop.paced

    # Mere motion

    def _motion_names(self, frame: Frame, scope: Scope) -> set[str]:
        return self._files.source(frame.file).motion_names | scope.motion_names

    def _motion_names_of_stack(self, stack: list[RawFrame]) -> set[str]:
        """Frames share their objects, so an attribute or key that is motion to one is so to all."""
        names: set[str] = set()
        for frame in map(self._location, stack[:_MOST_DIGESTED_FRAMES]):
            if frame.user and (scope := self._sources.scope_of(frame)):
                names |= {name.rpartition(".")[2] for name in self._motion_names(frame, scope)}
        return names

    def _values_without_motion(
        self, raw: RawFrame, frame: Frame, scope: Scope | None
    ) -> dict[str, int]:
        """Return a frame's variables and the values of its expressions, but for mere motion."""
        is_script_without_source = not frame.module and not scope and raw.code.name == "<module>"
        if is_script_without_source:  # Under `python -c`, nothing says which globals are in use.
            return self._interpreter.globals(raw)
        motion_names = self._motion_names(frame, scope) if scope else set()
        if frame.module and _line_mentions_sleep(frame):
            if library_scope := self._sources.scope_of(frame):
                motion_names = library_scope.retry_counters | library_scope.motion_names
        values = self._sources.values_in(raw, scope).items()
        return {text: value for text, value in values if not _is_motion(text, motion_names)}

    # Close readings

    def take_contents(self, stack: list[RawFrame], exception_owner: int) -> Contents:
        """Read all that the variables lead to, in the user's functions and in the actor's loop.

        `exception_owner` is the thread's state or the task's coroutine, whose struct has the
        exception that is being handled.
        """
        reader = ContentsReader(self._program, self._shapes, self._motion_names_of_stack(stack))
        frames = [self._location(raw) for raw in stack[:_MOST_FRAMES]]
        scopes = [self._sources.scope_of(frame) for frame in frames]
        loops = {
            index: loop
            for index, scope in enumerate(scopes)
            if scope and (loop := scope.loop_at(frames[index].line))
        }
        # The loop in question is the user's outermost one, or else a library's innermost.
        user_loops = (index for index in loops if frames[index].user)
        loop_index = max(user_loops, default=min(loops, default=len(frames)))
        # The user's data comes first, since the walk may be cut short.
        for index in sorted(range(len(frames)), key=lambda index: not frames[index].user):
            frame = frames[index]
            is_inside_loop = index <= loop_index and self._can_show_progress(frame)
            is_user_function = frame.user and frame.name != "<module>"
            if is_inside_loop or is_user_function:
                scope = scopes[index] if frame.user else None
                with contextlib.suppress(Unreadable):
                    self._add_contents(reader, stack[index], frame, scope, len(stack) - index)
        contents = reader.contents
        if any(loop.clocked for loop in loops.values()):
            contents.is_complete = False  # The clock is a part of the state, and never repeats.
        if scopes and scopes[0]:
            contents.is_backing_off = any(stack[0].line in each for each in scopes[0].retry_lines)
        contents.failure = self._exception_in_hand(exception_owner) or contents.failure
        return contents

    def _add_contents(
        self, reader: ContentsReader, raw: RawFrame, frame: Frame, scope: Scope | None, depth: int
    ) -> None:
        """If the frame is in a loop of the user's, only what that loop names is read."""
        loop_lines = scope.outermost_loop_at(raw.line) if scope else None
        for expression, address in self._values_without_motion(raw, frame, scope).items():
            if scope and loop_lines:
                if not any(
                    line in loop_lines for line in scope.expression_lines.get(expression, ())
                ):
                    continue
            key = (depth, raw.code.address, expression)
            reader.add_variable(key, address, in_user_frame=not frame.module)
        if scope:
            # A `for` loop's iterator has no name, and lies on the frame's value stack.
            slots = STACK_SLOTS_PER_LOOP * scope.count_for_loops_around(raw.line)
            for slot, address in enumerate(self._interpreter.operands(raw, slots) if slots else ()):
                if self._is_finite_iterator(address):
                    reader.add_variable((depth, raw.code.address, slot), address, True)
            reader.add_possible_paths(
                text for line, text in scope.strings if not loop_lines or line in loop_lines
            )

    def _is_finite_iterator(self, word: int) -> bool:
        """A loop over `itertools.count()` is a `while True`, and its position is no progress."""
        if not self._program.referents.is_live_object(word):
            return False
        kind = self._program.objects.type_of(word)
        return is_iterator(kind) and kind.name not in ("itertools.count", "itertools.cycle")

    def _exception_in_hand(self, owner: int) -> tuple[str, int] | None:
        """Return the type and address of the first exception among a struct's leading words."""
        objects = self._program.objects
        with contextlib.suppress(Unreadable):
            for word in objects.memory.words(owner, _WORDS_SEARCHED_FOR_EXCEPTION):
                if self._program.referents.is_live_object(word):
                    kind = objects.type_of(word)
                    if "BaseException" in kind.bases:
                        return kind.short_name, word
        return None
