"""Whether a frame would catch Ctrl-C, from its bytecode and the objects that its clauses name.

Source would not do: it may be missing, as with `-c` or a zipapp, and a clause may name its
exception through a tuple or an alias. Each `try` around the frame's instruction is looked at, and
each context manager whose block it is in.
"""

import itertools
from collections.abc import Iterator

from hangcheck.observe.cpython import bytecode, fields
from hangcheck.observe.cpython.bytecode import Instruction, Use
from hangcheck.observe.cpython.code import Code
from hangcheck.observe.cpython.interpreter import RawFrame
from hangcheck.observe.cpython.program import Program
from hangcheck.observe.cpython.referents import Function

Clause = list[Instruction] | None
"""The instructions that give the exceptions which it catches; None if it may catch any."""

_INTERRUPT = "KeyboardInterrupt"
_MATCHES = ("CHECK_EXC_MATCH", "CHECK_EG_MATCH")
_FALSE_COMMON_CONSTANTS = (7, 10)  # None and False, from Python 3.15
_DEEPEST = 4


def _clause_before(steps: list[Instruction], index: int) -> Clause:
    """The expression that ends just before this instruction, unless it has to be computed."""
    start = index
    while start and steps[start - 1].name.startswith(("LOAD_", "BUILD_TUPLE")):
        start -= 1
    is_computed = steps[start - 1].name.startswith(("CALL", "BINARY", "LIST_TO", "BUILD_TUPLE_"))
    return None if is_computed else steps[start:index]


def _clauses_in_table(code: Code, steps: list[Instruction], offset: int) -> Iterator[Clause]:
    """From 3.11. All the clauses of one `try` share a clean-up block, by which they are known."""
    names, seen = {step.offset: step.name for step in steps}, set()
    while (handler := code.handler(offset)) and (offset := handler[0]) not in seen:
        seen.add(offset)
        if names.get(offset) != "PUSH_EXC_INFO":
            continue
        own = [i for i, s in enumerate(steps) if code.handler(s.offset) == code.handler(offset)]
        yield from (_clause_before(steps, i) for i in own if steps[i].name in _MATCHES)
        if all(steps[i].name != "RERAISE" for i in own):  # A bare `except:` lets nothing through.
            yield None


def _clauses_in_chain(code: Code, steps: list[Instruction], offset: int) -> Iterator[Clause]:
    """Up to 3.10. Each clause copies the exception, tests it, and else jumps to the next."""
    indexes = {step.offset: index for index, step in enumerate(steps)}
    while (index := indexes.get(offset)) is not None and steps[index].name == "DUP_TOP":
        jump = next(i for i in range(index, len(steps)) if "JUMP_IF" in steps[i].name)
        yield _clause_before(steps, jump - (steps[jump - 1].name == "COMPARE_OP"))
        offset = steps[jump].argument * code.layout.lasti_unit
    if index is not None and steps[index].name == "POP_TOP":
        yield None


class Catches:
    def __init__(self, program: Program, in_task: bool) -> None:
        """`in_task`: Ctrl-C reaches an event loop's main task as a cancellation."""
        self._program, self._objects = program, program.objects
        self._interpreter = program.interpreter
        self._named = (_INTERRUPT, "CancelledError") if in_task else (_INTERRUPT,)

    def interrupt(self, raw: RawFrame, depth: int = 0) -> bool:
        """A library's catch counts only by name: `except BaseException` is how they all tidy up."""
        is_own = self._program.module(self._interpreter.globals_address(raw)).own
        may_catch = is_own or _INTERRUPT in bytecode.names_in(self._objects, raw.code)
        wanted = (*self._named, "BaseException") if is_own else (_INTERRUPT,)
        for uses in self._clauses(raw) if may_catch else ():
            if (
                is_own
                if uses is None
                else any(self._is_one(self._value(raw, u), wanted) for u in uses)
            ):
                return True
        managers = self._interpreter.managers(raw) if depth < _DEEPEST else []
        return any(self._swallows(manager, depth + 1) for manager in managers)

    def in_excepthook(self) -> bool:
        """`sys.excepthook` gets what no frame catches, so one of the user's is a bare `except:`."""
        hook = self._function(self._interpreter.member("sys", "excepthook"))
        return hook is not None and (
            self._program.module(hook.globals).own or self._names_interrupt(hook)
        )

    def _function(self, callable_at: int) -> Function | None:
        """The Python function behind a bound method, a partial or a callable instance."""
        objects, address = self._objects, callable_at
        for _ in range(_DEEPEST):
            kind = objects.type_of(address) if address else None
            if kind is None or kind.name == "function":
                return self._program.referents.function(address) if kind else None
            if kind.name in ("method", "functools.partial"):
                address = objects.field(address, fields.METHOD_FUNCTION)
            else:
                address = objects.attribute(address, "__call__") if kind.python else 0
        return None

    def _names_interrupt(self, function: Function | None) -> bool:
        return function is not None and _INTERRUPT in bytecode.names_in(
            self._objects, function.code
        )

    def _clauses(self, raw: RawFrame) -> list[list[Use] | None]:
        """For each clause around the frame's instruction, the variables that it names."""
        code, has_table = raw.code, raw.code.layout.co_handlers
        starts = (
            (raw.offset,) if has_table else tuple(at for at, _ in self._interpreter.blocks(raw))
        )
        if not starts or (has_table and not code.handler(raw.offset)):
            return []
        if starts not in code.clauses:
            names = bytecode.names_in(self._objects, code)
            find = _clauses_in_table if has_table else _clauses_in_chain
            try:
                steps = list(bytecode.instructions(self._objects, code))
                found = itertools.chain(*(find(code, steps, start) for start in starts))
                uses = [None if c is None else bytecode.uses_in(code, names, c) for c in found]
            except (bytecode.Opaque, IndexError):  # Any name in it may be a clause's.
                uses = [[Use("global", name) for name in names]]
            code.clauses[starts] = uses
        return list(code.clauses[starts])

    def _value(self, raw: RawFrame, use: Use) -> int:
        if use.root == "local":
            value = self._interpreter.variables(raw).get(use.name, 0)
        else:
            value = self._interpreter.globals(raw).get(use.name, 0)
            value = value or self._program.builtins.get(use.name, 0)
        for step in use.steps:
            value = value and self._objects.attribute(value, step)
        return value

    def _is_one(self, value: int, wanted: tuple[str, ...]) -> bool:
        """Whether the value is one of these classes, or a tuple that has one."""
        bases = self._objects.type_of(value).bases if value else ()
        if "tuple" in bases:
            return any(self._is_one(item, wanted) for item in self._objects.items(value, 50) or ())
        return "type" in bases and self._objects.type_at(value).name.rpartition(".")[2] in wanted

    def _swallows(self, manager: int, depth: int) -> bool:
        objects, kind = self._objects, self._objects.type_of(manager)
        if not kind.python:
            return False
        attributes = objects.attributes(manager)
        if "contextlib.suppress" in kind.bases:
            return self._is_one(attributes.get("_exceptions", 0), (*self._named, "BaseException"))
        if "contextlib._GeneratorContextManagerBase" in kind.bases and "gen" in attributes:
            raw = self._interpreter.generator_frame(attributes["gen"])
            return raw is not None and self.interrupt(raw, depth)
        if "contextlib._BaseExitStack" in kind.bases:
            entries = objects.items(attributes.get("_exit_callbacks", 0), 200) or []
            calls = [(objects.items(entry) or [0])[-1] for entry in entries]
            # Python 3.7 keeps each manager in a closure, and later releases in a bound method.
            owners = [
                each for call in calls for each in (objects.bound_to(call), *objects.captured(call))
            ]
            has_one = depth < _DEEPEST and any(
                self._swallows(each, depth + 1) for each in owners if each
            )
            return has_one or any(map(self._may_swallow, calls))
        return any(
            self._may_swallow(objects.attribute(manager, n)) for n in ("__exit__", "__aexit__")
        )

    def _may_swallow(self, exit_at: int) -> bool:
        """An `__exit__` that knows of Ctrl-C, or one of the user's that can return a true value."""
        objects, function = self._objects, self._function(exit_at)
        if function is None or self._names_interrupt(function):
            return function is not None
        if not self._program.module(function.globals).own:
            return False
        code = function.code
        constants = bytecode.constants(objects, code)

        def is_false(step: Instruction) -> bool:
            if step.name == "LOAD_COMMON_CONSTANT":
                return step.argument in _FALSE_COMMON_CONSTANTS
            value = constants[step.argument] if step.name.endswith("_CONST") else 0
            is_none = bool(value) and objects.type_of(value).name == "NoneType"
            return is_none or objects.integer(value) == 0

        try:
            pairs = list(itertools.pairwise(bytecode.instructions(objects, code)))
        except bytecode.Opaque:
            return True
        results = [before for before, step in pairs if step.name == "RETURN_VALUE"]
        results += [step for _, step in pairs if step.name == "RETURN_CONST"]
        return not all(map(is_false, results))
