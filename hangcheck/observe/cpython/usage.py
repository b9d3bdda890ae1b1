"""Tell which functions and lines have ever run, from the counters that CPython keeps for itself.

From 3.12 on, each call and each use of an attribute has a counter in the live bytecode, which its
first run changes. 3.11 counts only how often a function is entered. Older and free-threaded
interpreters tell nothing.
"""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from hangcheck.observe.cpython import bytecode
from hangcheck.observe.cpython.code import CodeObject
from hangcheck.observe.cpython.memory import Unreadable
from hangcheck.observe.cpython.program import LoadedProgram

_INSTRUCTIONS_WITH_COUNTER = (
    "CALL", "LOAD_ATTR", "STORE_ATTR", "LOAD_GLOBAL", "TO_BOOL", "COMPARE_OP",
)  # fmt: skip
_ALWAYS_CONTINUING_PREFIXES = (
    "RESUME", "NOP", "LOAD_FAST", "LOAD_CONST", "LOAD_SMALL", "LOAD_DEREF", "STORE_FAST",
    "PUSH_NULL", "COPY_FREE", "MAKE_CELL", "RETURN_GENERATOR", "POP_TOP",
)  # fmt: skip
"""After these instructions, the next one is sure to run."""
_INITIAL_WARMUP = -8
"""This is 3.11's `QUICKENING_INITIAL_WARMUP_VALUE`."""
_MOST_OBJECTS_SEARCHED = 300
_METHOD_WRAPPER_TYPES = ("staticmethod", "classmethod", "property")


class RunEvidence(NamedTuple):
    """Each field is None if the interpreter cannot tell."""

    was_called: bool | None = None
    """The function has been entered."""
    has_run: bool | None = None
    """One of the lines that were asked about has run."""


class RunCounters:
    def __init__(self, program: LoadedProgram) -> None:
        self._program = program
        self._interpreter = program.interpreter
        self._objects = program.objects
        self._layout = program.interpreter.layout

    def evidence_for(
        self, file: str, path: tuple[str, ...], first_line: int, lines: range
    ) -> list[RunEvidence]:
        """Ask about some lines of a function. Each module made from the file gives one answer.

        The function begins at `first_line`. `path` is its qualified name, as in ("Worker", "run").
        """
        if not (self._layout.co_warmup or self._layout.fresh_counter):
            return [RunEvidence()]
        answers = []
        try:
            for module in self._modules_by_file.get(file, ()):
                code = self._find_code(module, file, path, first_line)
                answers.append(self._read_evidence(code, lines) if code else RunEvidence())
        except (Unreadable, bytecode.HiddenInstruction):
            return [RunEvidence()]
        return answers

    @cached_property
    def _modules_by_file(self) -> dict[str, list[int]]:
        """A script may be loaded twice, as `__main__` and under its own name."""
        modules = defaultdict(list)
        for name, file in self._interpreter.module_files().items():
            modules[self._program.files.absolute(file)].append(self._program.modules[name])
        return modules

    def _find_code(
        self, module: int, file: str, path: tuple[str, ...], first_line: int
    ) -> CodeObject | None:
        for code in self._code_along_path(module, path):
            is_match = code.first_line == first_line and code.name == path[-1]
            if is_match and self._program.files.absolute(code.file) == file:
                return code
        return None

    def _code_along_path(self, module: int, path: tuple[str, ...]) -> Iterator[CodeObject]:
        """Yield the code objects on the way to a function, however decorators have wrapped them."""
        queue = [self._objects.attribute(module, path[0])]
        for address in filter(None, queue):  # The queue grows as it is walked.
            if self._objects.type_of(address).name == "code":
                yield self._interpreter.code_at(address)
            if len(queue) < _MOST_OBJECTS_SEARCHED:
                queue += [part for part in self._parts_of(address, path) if part not in queue]

    def _parts_of(self, address: int, path: tuple[str, ...]) -> list[int]:
        """Return those parts of an object that may lead on to the function."""
        referents = self._program.referents
        kind = self._objects.type_of(address)
        if kind.name == "code":
            return bytecode.constants_of(self._objects, self._interpreter.code_at(address))
        if kind.name == "function":
            function = referents.function_at(address)
            return [function.code.address, *function.closure.values()]
        if "type" in kind.bases:
            # A private name has its class's name put in front of it, so only the end must match.
            members = referents.class_namespace(address).items()
            return [member for name, member in members if name.endswith(path)]
        if kind.name in _METHOD_WRAPPER_TYPES:
            return referents.contents(address, kind, 8)
        attributes = self._objects.attributes(address)
        return [attributes.get(name, 0) for name in ("__wrapped__", "func")]

    def _read_evidence(self, code: CodeObject, lines: range) -> RunEvidence:
        if not self._layout.co_warmup:
            return self._read_instruction_counters(code, lines)
        warmup = code.address + self._layout.header + self._layout.co_warmup
        if self._objects.memory.signed(warmup, 2) == _INITIAL_WARMUP:
            return RunEvidence(was_called=False, has_run=False)
        return RunEvidence(was_called=True)

    def _read_instruction_counters(self, code: CodeObject, lines: range) -> RunEvidence:
        bytecode_start = code.address + self._layout.header + self._layout.co_inline_bytecode
        has_run_at: dict[int, bool] = {}
        # A function may return or raise before its first counter, and then it looks never called.
        may_skip_all_counters = False
        for offset, name, _ in bytecode.instructions(self._objects, code):
            if name in _INSTRUCTIONS_WITH_COUNTER:  # The counter is the first cache entry.
                counter = self._objects.memory.signed(bytecode_start + offset + 2, 2)
                has_run_at[offset] = counter != self._layout.fresh_counter
            elif not has_run_at and not name.startswith(_ALWAYS_CONTINUING_PREFIXES):
                may_skip_all_counters = True
        was_called: bool | None = any(has_run_at.values())
        if not was_called and (may_skip_all_counters or not has_run_at):
            was_called = None
        on_lines = [ran for offset, ran in has_run_at.items() if code.line_at(offset) in lines]
        return RunEvidence(was_called, any(on_lines) if on_lines else None)
