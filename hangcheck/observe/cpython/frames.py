"""Turn raw frames into model frames: what each refers to, and which locks it holds."""

import contextlib
import re
import sys
import textwrap
from dataclasses import replace

from hangcheck.model import paths
from hangcheck.model.secrets import is_secret_name
from hangcheck.model.snapshot import Frame, Hold, Loop, Thread
from hangcheck.observe.cpython.catches import Catches
from hangcheck.observe.cpython.claims import Call, Claims, is_standard
from hangcheck.observe.cpython.code import Code
from hangcheck.observe.cpython.interpreter import RawFrame
from hangcheck.observe.cpython.memory import Unreadable
from hangcheck.observe.cpython.program import BUILTIN, Program
from hangcheck.observe.cpython.referents import LEAVES
from hangcheck.observe.cpython.shapes import Shapes
from hangcheck.observe.cpython.shown import describe, describe_all
from hangcheck.observe.files import Files, gap, omitted
from hangcheck.observe.source.scope import Scope
from hangcheck.observe.source.syntax import Step

_WRAPPED = ("lock", "semlock", "block")
_PYTHON_CALLS = ("function", "method", "type", "abc.ABCMeta", "staticmethod", "classmethod")
_NATIVE_METHODS = ("method_descriptor", "cython_function_or_method", "instancemethod")
_COLLECTIONS = ("list", "set", "tuple", "dict")
_DIGESTED_FRAMES = 12
_SHOWN = ("int", "bool", "float", "str", "bytes", "NoneType", "list", "dict", "set")


def _without_probe(raws: list[RawFrame]) -> list[RawFrame]:
    return [raw for raw in raws if raw.code.file != paths.PROBE]


def _kept(raws: list[RawFrame]) -> list[RawFrame]:
    skip = omitted(len(raws))
    return raws[: skip.start] + raws[skip.stop :] if skip else raws


def _head(statement: str) -> str:
    """Values are the program's data, and may be secret."""
    head, *rest = re.split(r"['$(=]|\b\d", " ".join(statement.split()), maxsplit=1)
    return textwrap.shorten(head, 70, placeholder=" …") + " …" * bool(rest and len(head) <= 70)


def _lent(holds: list[Hold]) -> list[Hold]:
    return [replace(hold, lent=True) for hold in holds]


class Frames:
    def __init__(self, program: Program, shapes: Shapes, files: Files, with_locals: bool) -> None:
        self._program, self._known = program, program.known
        self._interpreter, self._objects = program.interpreter, program.objects
        self._shapes, self._files, self._with_locals = shapes, files, with_locals
        self._places: dict[tuple[int, int], Frame] = {}
        self._keys: dict[int, dict[str, int]] = {}
        self._stacks: list[list[Call]] = []
        self.handlers: dict[int, str] = {}
        """The signal that each handler's code is for."""
        self.spins = False
        """Some library's native calls are waits, so it matters which one any frame is making."""

    def stack(self, raws: list[RawFrame], all_loops: bool = False) -> list[Frame]:
        raws = _without_probe(raws)
        skip = omitted(len(raws))
        frames = [self.frame(raw, raw.line, all_loops) for raw in _kept(raws)]
        self._stacks.append(list(map(Call, _kept(raws), frames)))
        if raws and (frames[0].user or (self.spins and frames[0].module)):
            with contextlib.suppress(Unreadable):
                frames[0].calls = self._calls(raws[0], frames[0])
        if skip:
            frames.insert(skip.start, gap(len(skip)))
        return frames

    def note_claims(self) -> None:
        """Once all stacks are read: find who holds and who wants locks of undescribed classes."""

        def values_in(raw: RawFrame, scope: Scope) -> dict[str, int]:
            return self.named(raw, self._interpreter.variables(raw), scope)

        Claims(self._program, self._shapes, self.scope, values_in).fill(self._stacks)

    def note_library_holds(self, threads: list[Thread]) -> None:
        """Look for a bare `acquire()` in each library that has a waiter for a lock with no holder.

        Only then is the library's source worth parsing.
        """
        calls = [call for stack in self._stacks for call in stack]
        held = {hold.lock for _, frame in calls for hold in frame.holds}
        tops = (t.frames[0] for t in threads if t.frames and t.lock and t.lock not in held)
        packages = {top.module.partition(".")[0] for top in tops} - self._known.machinery - {""}
        for raw, frame in calls if packages else ():
            if frame.module.partition(".")[0] in packages and (scope := self.scope(frame)):
                with contextlib.suppress(Unreadable):
                    named = self.named(raw, self._interpreter.variables(raw), scope)
                    frame.holds = self._holds(raw, frame.line, scope, named, 0)

    def note_dispatchers(self) -> None:
        """Mark the loops of a library that has called the user's code, which has called it back.

        Only such a stack is worth parsing the library's source for.
        """
        for stack in self._stacks:
            frames = [frame for _, frame in stack]
            own = next((index for index, frame in enumerate(frames) if frame.user), 0)
            called = {frame.module.partition(".")[0] for frame in frames[:own]}
            for frame in frames[own:]:
                package = frame.module.partition(".")[0]
                if package and package in called and not is_standard(package):
                    scope = self.scope(frame)
                    frame.dispatches = scope is not None and scope.repeats_at(frame.line)

    def note_catches(self, raws: list[RawFrame], frames: list[Frame], in_task: bool) -> None:
        """For a main thread or its main task: mark the frames that would catch Ctrl-C.

        A library that called the user's code, as pytest does, catches it only in order to stop.
        """
        catches, is_inside = Catches(self._program, in_task), True
        shown = (frame for frame in frames if frame.file != gap(0).file)
        for raw, frame in zip(_kept(_without_probe(raws)), shown, strict=True):
            is_inside &= bool(frame.module)
            is_machinery = frame.module.partition(".")[0] in self._known.machinery
            # A context manager that is used as a decorator is entered in a frame of contextlib's.
            if frame.module in ("", "contextlib") or (is_inside and not is_machinery):
                with contextlib.suppress(Unreadable):
                    frame.awaits_interrupt = catches.interrupt(raw)
        if frames and not in_task:
            with contextlib.suppress(Unreadable):
                frames[-1].awaits_interrupt |= catches.in_excepthook()

    def add_calls(self, raws: list[RawFrame], frames: list[Frame]) -> None:
        """For a thread that is blocked in native code: which library it is in, and how often."""
        raws = _without_probe(raws)
        for index, (raw, frame) in enumerate(zip(raws[:_DIGESTED_FRAMES], frames, strict=False)):
            if frame.user or not index:
                frame.calls = self._calls(raw, frame)
        if raws and frames and frames[0].user:
            frames[0].calls += self._operators(raws[0])

    def _operators(self, raw: RawFrame) -> list[str]:
        """A subscript or a `with` calls a library's native code too, though by no name."""
        found = []
        for operand in filter(None, self._interpreter.operands(raw)):
            with contextlib.suppress(Unreadable):
                kind = self._objects.type_of(self._objects.bound_to(operand) or operand)
                top, dot, _ = kind.name.partition(".")
                if dot and top not in sys.stdlib_module_names and not self._program.is_own(kind):
                    found.append(f"{kind.name}.?")
        return list(dict.fromkeys(found))

    def frame(self, raw: RawFrame, line: int, all_loops: bool = False) -> Frame:
        place = self.place(raw.code, line)
        frame = Frame(place.file, line, place.function, place.module, place.user, place.source)
        scope = self.scope(frame) if frame.user or all_loops else None
        frame.loop = scope.loop_at(line) if scope else None
        frame.handles = self.handlers.get(raw.code.address, "")
        with contextlib.suppress(Unreadable):
            variables = self._interpreter.variables(raw)
            if self._with_locals and frame.user:
                frame.locals = describe_all(self._objects, variables)
            if self._known.is_frame("runs SQL", frame):
                text = variables.get("query") or variables.get("statement", 0)
                frame.statement = _head(self._objects.key(text))
            named = self.named(raw, variables, scope if frame.user else None)
            for name, address in named.items():
                self._refer(frame, name, address)
            for name, key in frame.refs.items() if frame.user else ():
                self._note_keeper(key, name, named)
            frame.holds = self._holds(raw, line, scope, named, 0)
            if scope and frame.loop and frame.user:
                frame.loop = self._polled(frame.loop, line, scope, named)
        return frame

    def _polled(self, loop: Loop, line: int, scope: Scope, named: dict[str, int]) -> Loop:
        """The loop, with what must change for it to end."""
        texts = scope.loop_reads.get(loop.line, [])
        values = {named[text] for text in texts if text in named}
        fixed = (*LEAVES, *BUILTIN, "module", "function", "method", "type")
        objects = [value for value in values if self._objects.type_of(value).name not in fixed]
        plain = (t for t in texts if t in named and self._objects.type_of(named[t]).name in LEAVES)
        variables = [text for text in plain if text.isidentifier() and text not in scope.private]
        subjects = [v for v in values if self._objects.type_of(v).name in ("str", "int")]
        loop = replace(loop, objects=sorted(objects), variables=sorted(variables))
        loop.subjects, loop.values = sorted(subjects), {}
        for text in (t for t in texts if t in named and t in loop.test and not is_secret_name(t)):
            if self._objects.type_of(named[text]).name in _SHOWN:
                loop.values[text] = describe(self._objects, named[text])
        loop.swallows = any(line in lines for lines in scope.swallowing)
        return loop

    def _calls(self, raw: RawFrame, frame: Frame) -> list[str]:
        """The native functions on the frame's line. A `?` stands for a receiver that is unknown."""
        scope, found = self.scope(frame), []
        scopes: tuple[dict[str, int], ...] = (
            self._interpreter.variables(raw),
            self._interpreter.globals(raw),
        )
        scopes += (self._program.builtins,)
        for steps, method in scope.callees.get(frame.line, ()) if scope else ():
            owner = self._follow(steps, *scopes) if steps else 0
            function = self._objects.attribute(owner, method) if owner and method else owner
            if function and self._objects.type_of(function).name in BUILTIN:
                found.append(self._program.dotted_name(function))
            elif function and method and self._is_method(owner, function):
                found.append(f"{self._library_type(owner)}.{method}")
            elif function and self._objects.type_of(function).name not in _PYTHON_CALLS:
                found.append(self._objects.type_of(function).name)  # A ctypes function, for one.
                if found[-1].endswith("_FuncPtr") and method:
                    found.append(f"?.{method}")
            elif not function:
                found.append(f"{self._objects.type_of(owner).name if owner else '?'}.{method}")
        return [name for name in found if name]

    def _is_method(self, owner: int, function: int) -> bool:
        kind = self._objects.type_of(function).name.rpartition(".")[2]
        return kind in _NATIVE_METHODS and "type" not in self._objects.type_of(owner).bases

    def _library_type(self, owner: int) -> str:
        """A module's name, or that of an instance's nearest class that is not the user's."""
        objects = self._objects
        if "module" in (kind := objects.type_of(owner)).bases:
            return self._program.module(objects.module_dict(owner)).name
        lineage = map(objects.type_at, self._program.referents.lineage(kind.address))
        return next(base.name for base in lineage if not self._program.is_own(base))

    def scope(self, frame: Frame) -> Scope | None:
        return self._files.source(frame.file).scope(frame.line, frame.function)

    def names(self, frame: Frame) -> set[str]:
        """The attributes, globals and closure variables that its function names."""
        scope = self.scope(frame)
        texts = (text for text in scope.expressions if text not in scope.private) if scope else ()
        return {text.rpartition(".")[2] for text in texts}

    def named(
        self, raw: RawFrame, variables: dict[str, int], scope: Scope | None
    ) -> dict[str, int]:
        """The frame's variables, and the values of the expressions in its source."""
        if not scope:
            return variables
        names = self._interpreter.globals(raw)
        found = dict(variables)
        for text, steps in scope.expressions.items():
            with contextlib.suppress(Unreadable):
                if address := self._follow(steps, variables, names):
                    found[text] = address
        return found

    def _follow(self, steps: tuple[Step, ...], *scopes: dict[str, int]) -> int:
        def variable(name: object) -> int:
            return next((scope[name] for scope in scopes if name in scope), 0)

        address = variable(steps[0])
        for step in steps[1:]:
            if not address:
                break
            if isinstance(step, str):
                address = self._objects.attribute(address, step)
            else:
                index, is_variable = step
                address = self._item(
                    address, self._plain(variable(index)) if is_variable else index
                )
        return address

    def _plain(self, address: int) -> str | int | None:
        if address and self._objects.type_of(address).name == "str":
            return self._objects.text(address)
        return self._objects.integer(address)

    def _item(self, address: int, index: str | int | None) -> int:
        if index is not None and "dict" in self._objects.type_of(address).bases:
            pairs = self._objects.pairs(address, 200)
            return next((value for key, value in pairs if self._plain(key) == index), 0)
        if isinstance(index, int) and 0 <= index < 10_000:
            return next(iter((self._objects.items(address, index + 1) or [])[index:]), 0)
        return 0

    def _refer(self, frame: Frame, name: str, address: int) -> None:
        if (keys := self._keys.get(address)) is None:
            keys = self._keys[address] = self._keys_of(address)
        for suffix, key in keys.items():
            frame.refs[name + suffix] = key
            if frame.user and not suffix:
                obj = self._shapes.found[key]
                obj.name = obj.name or name

    def _keys_of(self, address: int) -> dict[str, int]:
        """The objects of listed types that a value is or holds, by the subscript for each."""
        try:
            kind = self._objects.type_of(address).name
            if kind in LEAVES:
                return {}
            if self._shapes.add(meant := self._shapes.meant(address)):
                return {"": meant}
            first = self._objects.items(address, 1) if kind in _COLLECTIONS else None
            if first and self._shapes.shape(first[0]).member:
                members = enumerate(self._objects.items(address, 256) or ())
                return {f"[{index}]": each for index, each in members if self._shapes.add(each)}
        except Unreadable:
            pass
        return {}

    def _note_keeper(self, key: int, expression: str, named: dict[str, int]) -> None:
        owner, _, attribute = expression.rpartition(".")
        obj = self._shapes.found.get(key)
        if obj and not obj.kept_as and owner in named and attribute.isidentifier():
            if (kind := self._objects.type_of(named[owner])).python:
                obj.kept_as = f"{kind.name.rpartition('.')[2]}.{attribute}"

    def _holds(
        self, raw: RawFrame, line: int, scope: Scope | None, named: dict[str, int], depth: int
    ) -> list[Hold]:
        holds, entered = [], scope.entered(line) if scope else []
        for index, owner in enumerate(self._interpreter.managers(raw)):
            lines = [at for at, text in entered if named.get(text) == owner]
            taken = next(iter(lines or [at for at, _ in entered[index:]]), 0)
            holds += [Hold(h.lock, taken, h.bare, h.lent) for h in self._within(owner, depth)]
        for target, at in scope.acquired_before(line).items() if scope else ():
            address = named.get(target, 0)
            lends = self._shapes.add(address) and self._shapes.shape(address).queue
            if lock := address if lends else self._lock_of(address):
                holds.append(Hold(lock, at, bare=True))
        if scope and not depth:  # A generator that is paused inside `with lock:` keeps the lock.
            for address in {*self._interpreter.operands(raw), *named.values()} - {0}:
                with contextlib.suppress(Unreadable):
                    if self._objects.type_of(address).name in ("generator", "async_generator"):
                        holds += _lent(self._paused(address, depth))
        return holds

    def _lock_of(self, address: int) -> int:
        """The lock that this object is or wraps."""
        while obj := self._shapes.add(address):
            if self._known.shape(obj.type).held:
                return address
            address = next(filter(None, map(obj.link, _WRAPPED)), 0)
        return 0

    def _paused(self, generator: int, depth: int) -> list[Hold]:
        raw = self._interpreter.generator_frame(generator)
        if raw is None:
            return []
        scope = self.scope(self.place(raw.code, raw.line))
        named = self.named(raw, self._interpreter.variables(raw), scope)
        return [
            Hold(h.lock, lent=h.lent) for h in self._holds(raw, raw.line, scope, named, depth + 1)
        ]

    def _within(self, manager: int, depth: int) -> list[Hold]:
        """The locks that a context manager holds while its block runs."""
        if lock := self._lock_of(manager):
            return [Hold(lock)]
        kind = self._objects.type_of(manager)
        if depth > 2 or not kind.python or self._shapes.is_resource(manager):
            return []
        attributes = self._objects.attributes(manager)
        if "contextlib._GeneratorContextManagerBase" in kind.bases:
            return self._paused(attributes["gen"], depth) if "gen" in attributes else []
        if "contextlib._BaseExitStack" in kind.bases:
            entries = self._objects.items(attributes.get("_exit_callbacks", 0), 200) or []
            calls = [(self._objects.items(entry) or [0])[-1] for entry in entries]
            owners = filter(None, map(self._objects.bound_to, calls))
            return _lent([hold for owner in owners for hold in self._within(owner, depth + 1)])
        # A class of the program's own: probably its __enter__ took the lock that it keeps.
        locks = filter(None, map(self._lock_of, list(attributes.values())[:40]))
        return [Hold(lock, bare=True) for lock in locks]

    def place(self, code: Code, line: int) -> Frame:
        """A bare frame that is not to be changed, since all threads at this place share it."""
        if (place := self._places.get(key := (code.address, line))) is None:
            place = self._places[key] = self._files.frame(code.file, line, code.name)
        return place
