"""Join a frame in memory to its source: its file, its scope, and the values of its expressions.

A frame has only its variables. What a thread waits for is more often `self.lock` or `locks[name]`,
so each such expression in the function's source is evaluated by following pointers. No code of the
program runs for that.
"""

import contextlib

from hangcheck.model.snapshot import Frame
from hangcheck.observe.cpython.code import CodeObject
from hangcheck.observe.cpython.interpreter import RawFrame
from hangcheck.observe.cpython.memory import Unreadable
from hangcheck.observe.cpython.program import LoadedProgram
from hangcheck.observe.source.scope import Scope
from hangcheck.observe.source.syntax import AccessPath

_MOST_KEYS_SEARCHED = 200
_LARGEST_INDEX = 10_000


class FrameSources:
    def __init__(self, program: LoadedProgram) -> None:
        self._files = program.files
        self._interpreter = program.interpreter
        self._objects = program.objects
        self._locations: dict[tuple[int, int], Frame] = {}

    def location(self, code: CodeObject, line: int) -> Frame:
        """Return a Frame that only says where it is. All callers share it, so do not change it."""
        key = (code.address, line)
        if (frame := self._locations.get(key)) is None:
            frame = self._locations[key] = self._files.frame(code.file, line, code.name)
        return frame

    def scope_of(self, frame: Frame) -> Scope | None:
        """The first call for a file parses it, so callers avoid this for a library's frames."""
        return self._files.source(frame.file).scope(frame.line, frame.function)

    def values_in(self, raw: RawFrame, scope: Scope | None) -> dict[str, int]:
        """Return the frame's variables and, given its scope, the values of its expressions."""
        variables = self._interpreter.variables(raw)
        return self.with_expressions(raw, variables, scope)

    def with_expressions(
        self, raw: RawFrame, variables: dict[str, int], scope: Scope | None
    ) -> dict[str, int]:
        """Do as `values_in` does, for a caller that has already read the variables."""
        if not scope:
            return variables
        module_globals = self._interpreter.globals(raw)
        values = dict(variables)
        for expression, path in scope.expressions.items():
            with contextlib.suppress(Unreadable):
                if address := self.evaluate(path, variables, module_globals):
                    values[expression] = address
        return values

    def evaluate(self, path: AccessPath, *namespaces: dict[str, int]) -> int:
        """Return the value of an expression, or 0. The namespaces are searched in their order."""

        def variable(name: object) -> int:
            return next((each[name] for each in namespaces if name in each), 0)

        address = variable(path[0])
        for step in path[1:]:
            if not address:
                break
            if isinstance(step, str):
                address = self._objects.attribute(address, step)
            elif step.is_variable:
                address = self._item(address, self._text_or_integer(variable(step.key)))
            else:
                address = self._item(address, step.key)
        return address

    def _text_or_integer(self, address: int) -> str | int | None:
        if address and self._objects.type_of(address).name == "str":
            return self._objects.text(address)
        return self._objects.integer(address)

    def _item(self, container: int, key: str | int | None) -> int:
        if key is not None and "dict" in self._objects.type_of(container).bases:
            pairs = self._objects.dict_pairs(container, _MOST_KEYS_SEARCHED)
            return next((value for each, value in pairs if self._text_or_integer(each) == key), 0)
        if isinstance(key, int) and 0 <= key < _LARGEST_INDEX:
            items = self._objects.items(container, key + 1) or []
            return items[key] if key < len(items) else 0
        return 0
