"""Where an actor is and what its variables hold, in a form in which two looks can be compared."""

import contextlib
import itertools
from collections.abc import Hashable
from dataclasses import dataclass, field

from hangcheck.model.snapshot import Frame
from hangcheck.observe.cpython.code import Code
from hangcheck.observe.cpython.digest import Digester
from hangcheck.observe.cpython.frames import Frames
from hangcheck.observe.cpython.interpreter import RawFrame
from hangcheck.observe.cpython.memory import Unreadable
from hangcheck.observe.cpython.program import Program
from hangcheck.observe.cpython.shapes import Shapes
from hangcheck.observe.cpython.stores import Contents, Stores
from hangcheck.observe.files import Files
from hangcheck.observe.source.scope import Scope

_DIGESTED_FRAMES, _MOST_FRAMES = 12, 100


@dataclass(slots=True)
class Reading:
    position: Hashable = ()
    own_position: Hashable = ()
    """The position in the user's code alone."""
    instruction: Hashable = ()
    own_values: dict[Hashable, int] = field(default_factory=dict)
    """Digests of the user's variables, but for those that are mere motion."""
    values: dict[Hashable, int] = field(default_factory=dict)
    """The same for the variables of libraries' frames."""
    is_whole: bool = False
    """All the work of the thread's loop is in tasks, which have readings of their own."""
    polls: bool = False
    """The frame is inside a library's function that waits by trying again."""
    contents: Contents | None = None
    """Only a close reading has these."""

    @property
    def all_values(self) -> dict[Hashable, int]:
        return self.values | self.own_values


def position(raws: list[RawFrame]) -> int:
    return hash(tuple((raw.code.address, raw.line) for raw in raws))


class Readings:
    def __init__(self, program: Program, shapes: Shapes, files: Files, frames: Frames) -> None:
        self._program, self._shapes, self._files, self._frames = program, shapes, files, frames
        self._known, self._interpreter = program.known, program.interpreter

    def take(self, raws: list[RawFrame], is_task: bool = False) -> Reading:
        digester, places = Digester(self._program, self._shapes), self._library_part(raws)
        if is_task:  # No clock tells whether a task has run, but one that sleeps surely will.
            digester.instances = any(self._known.has_trait("pauses", *place) for place in places)
        pollers = (
            index + 1
            for index, (module, name) in enumerate(places)
            if self._known.has_trait("polls", module, name)
            or (name == "acquire" and self._retries(raws[index]))
        )
        skipped = max(pollers, default=0)
        raws = raws[skipped:]
        own = [raw for raw in raws if not self._files.module(raw.code.file)]
        instruction = (len(raws), raws[0].code.address, raws[0].offset) if raws else ()
        reading = Reading(position(raws), position(own), instruction, polls=bool(skipped))
        digester.ignored = self._ignored_in(own)
        frames = ((index, raw, self._place(raw)) for index, raw in enumerate(raws[:_MOST_FRAMES]))
        telling = (each for each in frames if self._tells(each[2]))
        for index, raw, frame in itertools.islice(telling, _DIGESTED_FRAMES):
            with contextlib.suppress(Unreadable):
                self._add_values(reading, digester, raw, frame, len(raws) - index)
        return reading

    def _place(self, raw: RawFrame) -> Frame:
        return self._frames.place(raw.code, raw.line)

    def _tells(self, frame: Frame) -> bool:
        is_stream = self._known.is_frame("shows progress", frame)
        return is_stream or not self._known.is_frame("varies", frame)

    def _add_values(
        self, reading: Reading, digester: Digester, raw: RawFrame, frame: Frame, depth: int
    ) -> None:
        scope = self._frames.scope(frame) if frame.user else None
        is_stream = self._known.is_frame("shows progress", frame)
        values = reading.values if frame.module else reading.own_values
        for name, address in self._variables(raw, frame, scope).items():
            value = digester.library(address, is_stream) if frame.module else digester.user(address)
            values[depth, raw.code.address, name] = value
        loops = scope.for_loops_at(raw.line) if scope else 0
        values[depth, raw.code.address, "for"] = digester.iterators(raw, loops)

    def _ignored(self, frame: Frame, scope: Scope) -> set[str]:
        return self._files.source(frame.file).idle_names | scope.noise

    def _ignored_in(self, raws: list[RawFrame]) -> set[str]:
        """The attributes and keys that are mere motion to any frame. Frames share their objects."""
        found: set[str] = set()
        for frame in map(self._place, raws[:_DIGESTED_FRAMES]):
            if frame.user and (scope := self._frames.scope(frame)):
                found |= {name.rpartition(".")[2] for name in self._ignored(frame, scope)}
        return found

    def _variables(self, raw: RawFrame, frame: Frame, scope: Scope | None) -> dict[str, int]:
        """A frame's variables and the values of its expressions, but for mere motion."""
        if not frame.module and not scope and raw.code.name == "<module>":  # `python -c`
            return self._interpreter.globals(raw)
        named = self._frames.named(raw, self._interpreter.variables(raw), scope)
        ignored = self._ignored(frame, scope) if scope else set()
        # A library's source is parsed only for a frame that sleeps, as a poller's does.
        if frame.module and "sleep" in frame.source and (own := self._frames.scope(frame)):
            ignored = own.tries | own.noise
        return {text: value for text, value in named.items() if _is_kept(text, ignored)}

    def contents(self, raws: list[RawFrame], holder: int) -> Contents:
        """A close reading of the frames inside the outermost loop of the user's, or of any loop.

        `holder` is the thread's state or the task's coroutine, which has any exception in hand.
        """
        stores = Stores(self._program, self._shapes, self._ignored_in(raws))
        frames = [(raw, self._place(raw)) for raw in raws[:_MOST_FRAMES]]
        scopes = [self._frames.scope(frame) for _, frame in frames]
        looping = [at for at, scope in enumerate(scopes) if scope and scope.loop_at(raws[at].line)]
        own_loops = [at for at in looping if frames[at][1].user]
        last = max(own_loops or looping[:1] or [len(frames)])
        # The user's data comes first, since the walk may be cut short.
        for at in sorted(range(len(frames)), key=lambda at: not frames[at][1].user):
            (raw, frame), scope = frames[at], scopes[at]
            if (at <= last and self._tells(frame)) or (frame.user and frame.name != "<module>"):
                with contextlib.suppress(Unreadable):
                    self._add_contents(stores, raw, frame, scope, len(raws) - at)
        # The clock is a part of such a loop's state, and never repeats.
        loops = (scope.loop_at(raws[at].line) for at, scope in enumerate(scopes) if scope)
        stores.contents.is_complete &= not any(loop and loop.clocked for loop in loops)
        if scopes and scopes[0]:
            stores.contents.is_backing_off = any(
                raws[0].line in each for each in scopes[0].retrying
            )
        stores.contents.failure = self._in_hand(holder) or stores.contents.failure
        return stores.contents

    def _add_contents(
        self, stores: Stores, raw: RawFrame, frame: Frame, scope: Scope | None, depth: int
    ) -> None:
        scope = scope if frame.user else None
        lines = scope.outermost_loop_at(raw.line) if scope else None
        for name, address in self._variables(raw, frame, scope).items():
            if not (scope and lines) or any(line in lines for line in scope.uses.get(name, ())):
                stores.add((depth, raw.code.address, name), address, not frame.module)
        if scope:
            stores.add_texts(text for line, text in scope.texts if not lines or line in lines)

    def _in_hand(self, holder: int) -> tuple[str, int] | None:
        """The exception that is being handled, which is one of the struct's first words."""
        objects = self._program.objects
        with contextlib.suppress(Unreadable):
            for word in objects.memory.words(holder, 48):
                if self._program.referents.is_object(word):
                    if "BaseException" in (kind := objects.type_of(word)).bases:
                        return kind.name.rpartition(".")[2], word
        return None

    def _library_part(self, raws: list[RawFrame]) -> list[tuple[str, str]]:
        """Module and function of the frames inside the user's innermost one."""
        module, codes = self._files.module, (raw.code for raw in raws)
        inside = itertools.takewhile(lambda c: module(c.file) or _is_generated(c), codes)
        return [(module(code.file), code.name) for code in inside]

    def _retries(self, raw: RawFrame) -> bool:
        """Whether the frame is in a loop that sleeps each time round, as a polled lock's does."""
        scope = self._frames.scope(self._place(raw))
        loop = scope and scope.loop_at(raw.line)
        is_machinery = self._files.module(raw.code.file).partition(".")[0] in self._known.machinery
        return bool(loop and loop.paced and not is_machinery)


def _is_generated(code: Code) -> bool:
    """A library may make a method with `exec`, as a manager does for its proxies."""
    return code.file == "<string>" and code.name != "<module>"


def _is_kept(expression: str, ignored: set[str]) -> bool:
    last_name = expression.rpartition(".")[2].rpartition("[")[2].strip("]'")
    return expression not in ignored and last_name not in ignored
