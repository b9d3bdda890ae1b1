"""Which functions and lines have ever run, from the counters that CPython keeps for itself.

From 3.12 on, each call and each use of an attribute has a counter in the live bytecode, which its
first run changes. 3.11 counts only how often a function is entered. Older and free-threaded
interpreters tell nothing.
"""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from hangcheck.observe.cpython import bytecode
from hangcheck.observe.cpython.code import Code
from hangcheck.observe.cpython.memory import Unreadable
from hangcheck.observe.cpython.program import Program

_COUNTED = ("CALL", "LOAD_ATTR", "STORE_ATTR", "LOAD_GLOBAL", "TO_BOOL", "COMPARE_OP")
_SURE = (
    "RESUME", "NOP", "LOAD_FAST", "LOAD_CONST", "LOAD_SMALL", "LOAD_DEREF", "STORE_FAST",
    "PUSH_NULL", "COPY_FREE", "MAKE_CELL", "RETURN_GENERATOR", "POP_TOP",
)  # fmt: skip
"""After these instructions, the next one is sure to run."""
_NEVER_ENTERED = -8
"""3.11's `QUICKENING_INITIAL_WARMUP_VALUE`."""
_MOST_OBJECTS = 300
_WRAPPERS = ("staticmethod", "classmethod", "property")


class Answer(NamedTuple):
    """Each is None if the interpreter cannot tell."""

    was_called: bool | None = None
    has_run: bool | None = None


class Usage:
    def __init__(self, program: Program) -> None:
        self._program, self._objects = program, program.objects
        self._layout = program.interpreter.layout

    def of(self, file: str, path: tuple[str, ...], first_line: int, lines: range) -> list[Answer]:
        """Ask of some lines of the function that begins at `first_line`, in each copy of its file.

        `path` has the names of the classes and functions that lead to it, and its own.
        """
        if not (self._layout.co_warmup or self._layout.fresh_counter):
            return [Answer()]
        try:
            answers = []
            for module in self._modules.get(file, ()):
                codes = self._codes_along(module, file, path)
                code = next(
                    (c for c in codes if (c.first_line, c.name) == (first_line, path[-1])), None
                )
                answers.append(self._read_counters(code, lines) if code else Answer())
        except (Unreadable, bytecode.Opaque):
            return [Answer()]
        return answers

    @cached_property
    def _modules(self) -> dict[str, list[int]]:
        """A script may be there twice, as `__main__` and under its own name."""
        found = defaultdict(list)
        for name, file in self._program.interpreter.module_files().items():
            found[self._program.absolute(file)].append(self._program.modules[name])
        return found

    def _codes_along(self, module: int, file: str, path: tuple[str, ...]) -> Iterator[Code]:
        """The code objects on the way to a function, however decorators have wrapped them."""
        queue = [self._objects.attribute(module, path[0])]
        for address in filter(None, queue):  # The queue grows as it is walked.
            if self._objects.type_of(address).name == "code":
                code = self._program.interpreter.code(address)
                if self._program.absolute(code.file) == file:
                    yield code
            if len(queue) < _MOST_OBJECTS:
                queue += [part for part in self._parts(address, path) if part not in queue]

    def _parts(self, address: int, path: tuple[str, ...]) -> list[int]:
        objects, referents = self._objects, self._program.referents
        kind = objects.type_of(address)
        if kind.name == "code":
            return bytecode.constants(objects, self._program.interpreter.code(address))
        if kind.name == "function":
            function = referents.function(address)
            return [function.code.address, *function.closure.values()]
        if "type" in kind.bases:
            # A private name has its class's name put in front of it.
            return [v for name, v in referents.members(address).items() if name.endswith(path)]
        if kind.name in _WRAPPERS:
            return referents.contents(address, kind, 8)
        attributes = objects.attributes(address)
        return [attributes.get(name, 0) for name in ("__wrapped__", "func")]

    def _read_counters(self, code: Code, lines: range) -> Answer:
        memory, layout = self._objects.memory, self._layout
        start = code.address + layout.header
        if layout.co_warmup:
            was_called = memory.signed(start + layout.co_warmup, 2) != _NEVER_ENTERED
            return Answer(was_called, None if was_called else False)
        ran: dict[int, bool] = {}
        first_branch = 1 << 30
        for offset, name, _ in bytecode.instructions(self._objects, code):
            if name in _COUNTED:
                counter = memory.signed(start + layout.co_bytecode + offset + 2, 2)
                ran[offset] = counter != layout.fresh_counter
            elif not name.startswith(_SURE):
                first_branch = min(first_branch, offset)
        # A function may return or raise before its first counter, and then looks never called.
        is_telling = any(ran.values()) or min(ran, default=first_branch) < first_branch
        own = [has_run for offset, has_run in ran.items() if code.line(offset) in lines]
        return Answer(any(ran.values()) if is_telling else None, _has_run(own))


def _has_run(counters: list[bool]) -> bool | None:
    return any(counters) if counters else None
