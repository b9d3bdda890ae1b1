"""Tell whether a frame would catch Ctrl-C, from its bytecode and the objects that its clauses name.

A program that catches Ctrl-C around a wait may be waiting for just that, so its wait is no proof.

Source would not do: it may be missing, as with `-c` or a zipapp, and a clause may name its
exception through a tuple or an alias. Each `try` around the frame's instruction is looked at, and
each context manager whose block the frame is in.
"""

import itertools
from collections.abc import Iterator

from hangcheck.observe.cpython import bytecode, context_managers, fields
from hangcheck.observe.cpython.bytecode import HiddenInstruction, Instruction, VariableUse
from hangcheck.observe.cpython.code import CodeObject
from hangcheck.observe.cpython.interpreter import RawFrame
from hangcheck.observe.cpython.program import LoadedProgram
from hangcheck.observe.cpython.referents import PythonFunction

ExceptClause = list[Instruction] | None
"""The instructions that load the exceptions which a clause catches. None means any exception."""

_INTERRUPT = "KeyboardInterrupt"
_MATCH_INSTRUCTIONS = ("CHECK_EXC_MATCH", "CHECK_EG_MATCH")
_COMPUTING_PREFIXES = ("CALL", "BINARY", "LIST_TO", "BUILD_TUPLE_")
_FALSE_COMMON_CONSTANTS = (7, 10)  # These stand for None and False, from Python 3.15 on.
_DEEPEST_NESTING = 4
_MOST_CLASSES_IN_TUPLE = 50


def _clause_ending_at(instructions: list[Instruction], end: int) -> ExceptClause:
    """Return the expression that ends just before an index, or None if it has to be computed."""
    start = end
    while start and instructions[start - 1].name.startswith(("LOAD_", "BUILD_TUPLE")):
        start -= 1
    is_computed = instructions[start - 1].name.startswith(_COMPUTING_PREFIXES)
    return None if is_computed else instructions[start:end]


def _clauses_by_exception_table(
    code: CodeObject, instructions: list[Instruction], offset: int
) -> Iterator[ExceptClause]:
    """From 3.11 on, follow the handlers outwards from the instruction at an offset.

    All the clauses of one `try` share a clean-up handler, by which they are known.
    """
    name_at = {each.offset: each.name for each in instructions}
    seen = set()
    while (handler := code.handler_at(offset)) and handler.offset not in seen:
        offset = handler.offset
        seen.add(offset)
        if name_at.get(offset) != "PUSH_EXC_INFO":
            continue
        clean_up = code.handler_at(offset)
        lets_others_through = False
        for index, instruction in enumerate(instructions):
            if code.handler_at(instruction.offset) == clean_up:
                if instruction.name in _MATCH_INSTRUCTIONS:
                    yield _clause_ending_at(instructions, index)
                elif instruction.name == "RERAISE":
                    lets_others_through = True
        if not lets_others_through:  # The `try` has a bare `except:`.
            yield None


def _clauses_by_jumps(
    code: CodeObject, instructions: list[Instruction], offset: int
) -> Iterator[ExceptClause]:
    """Up to 3.10, follow the clauses of the one `try` whose handler is at an offset.

    Each clause copies the exception, tests it, and on a mismatch jumps to the next clause.
    """
    index_at = {each.offset: index for index, each in enumerate(instructions)}
    while (index := index_at.get(offset)) is not None and instructions[index].name == "DUP_TOP":
        following = range(index, len(instructions))
        jump = next(each for each in following if "JUMP_IF" in instructions[each].name)
        # Up to 3.8 the test is an instruction of its own, and later it is a part of the jump.
        test = jump - 1 if instructions[jump - 1].name == "COMPARE_OP" else jump
        yield _clause_ending_at(instructions, test)
        offset = instructions[jump].argument * code.layout.lasti_unit
    if index is not None and instructions[index].name == "POP_TOP":  # This is a bare `except:`.
        yield None


class InterruptCatches:
    def __init__(self, program: LoadedProgram, in_task: bool) -> None:
        """`in_task` is for an event loop's main task, which Ctrl-C reaches as a cancellation."""
        self._program = program
        self._objects = program.objects
        self._interpreter = program.interpreter
        self._catching_classes: tuple[str, ...] = (_INTERRUPT, "BaseException")
        if in_task:
            self._catching_classes += ("CancelledError",)

    def frame_catches(self, raw: RawFrame, depth: int = 0) -> bool:
        """`depth` counts the context managers through which this frame was reached."""
        if self._has_catching_clause(raw):
            return True
        managers = self._interpreter.open_context_managers(raw) if depth < _DEEPEST_NESTING else []
        return any(self._manager_catches(manager, depth + 1) for manager in managers)

    def excepthook_catches(self) -> bool:
        """`sys.excepthook` gets what no frame catches, so one of the user's is a bare `except:`."""
        hook = self._function_behind(self._interpreter.module_global("sys", "excepthook"))
        return hook is not None and (self._is_user_code(hook) or self._names_interrupt(hook.code))

    def _is_user_code(self, function: PythonFunction) -> bool:
        return self._program.module_with_globals(function.globals).is_user_code

    def _names_interrupt(self, code: CodeObject) -> bool:
        return _INTERRUPT in bytecode.names_of(self._objects, code)

    def _function_behind(self, address: int) -> PythonFunction | None:
        """Unwrap a bound method, a partial or a callable instance."""
        for _ in range(_DEEPEST_NESTING):
            if not address:
                break
            kind = self._objects.type_of(address)
            if kind.name == "function":
                return self._program.referents.function_at(address)
            if kind.name in ("method", "functools.partial"):
                address = self._objects.field(address, fields.METHOD_FUNCTION)
            elif kind.is_python_class:
                address = self._objects.attribute(address, "__call__")
            else:
                break
        return None

    # `try` statements

    def _has_catching_clause(self, raw: RawFrame) -> bool:
        """A library must name KeyboardInterrupt, since all tidy up in `except BaseException`."""
        is_user_code = self._program.module_of_frame(raw).is_user_code
        if not is_user_code and not self._names_interrupt(raw.code):
            return False
        classes = self._catching_classes if is_user_code else (_INTERRUPT,)
        for uses in self._clauses_around(raw):
            if uses is None:
                if is_user_code:
                    return True
            elif any(self._has_class(self._value_of(raw, use), classes) for use in uses):
                return True
        return False

    def _clauses_around(self, raw: RawFrame) -> list[list[VariableUse] | None]:
        """For each clause, return the variables that it names, or None if it may catch anything."""
        code = raw.code
        offsets: tuple[int, ...]
        if code.layout.co_exception_table:
            offsets = (raw.offset,) if code.handler_at(raw.offset) else ()
        else:
            offsets = tuple(block.offset for block in self._interpreter.open_blocks(raw))
        if not offsets:
            return []
        if offsets not in code.except_clauses:
            code.except_clauses[offsets] = self._decode_clauses(code, offsets)
        return list(code.except_clauses[offsets])

    def _decode_clauses(
        self, code: CodeObject, offsets: tuple[int, ...]
    ) -> list[list[VariableUse] | None]:
        names = bytecode.names_of(self._objects, code)
        find = _clauses_by_exception_table if code.layout.co_exception_table else _clauses_by_jumps
        try:
            instructions = list(bytecode.instructions(self._objects, code))
            return [
                None if clause is None else bytecode.uses_in(code, names, clause)
                for offset in offsets
                for clause in find(code, instructions, offset)
            ]
        except (HiddenInstruction, IndexError):  # Then any name in the code may be a clause's.
            return [[VariableUse("global", name) for name in names]]

    def _value_of(self, raw: RawFrame, use: VariableUse) -> int:
        if use.root == "local":
            value = self._interpreter.variables(raw).get(use.name, 0)
        else:
            value = self._interpreter.globals(raw).get(use.name, 0)
            value = value or self._program.builtins.get(use.name, 0)
        for attribute in use.attributes:
            value = self._objects.attribute(value, attribute) if value else 0
        return value

    def _has_class(self, value: int, names: tuple[str, ...]) -> bool:
        """Return True if the value is a class with one of these names, or a tuple that has one."""
        bases = self._objects.type_of(value).bases if value else ()
        if "tuple" in bases:
            items = self._objects.items(value, _MOST_CLASSES_IN_TUPLE) or ()
            return any(self._has_class(item, names) for item in items)
        return "type" in bases and self._objects.type_at(value).short_name in names

    # Context managers

    def _manager_catches(self, manager: int, depth: int) -> bool:
        objects = self._objects
        kind = objects.type_of(manager)
        if not kind.is_python_class:
            return False
        attributes = objects.attributes(manager)
        if "contextlib.suppress" in kind.bases:
            return self._has_class(attributes.get("_exceptions", 0), self._catching_classes)
        if context_managers.is_made_from_generator(kind) and "gen" in attributes:
            raw = context_managers.paused_frame(self._interpreter, manager)
            return raw is not None and self.frame_catches(raw, depth)
        if context_managers.is_exit_stack(kind):
            return self._exit_stack_catches(manager, depth)
        exit_methods = (objects.attribute(manager, name) for name in ("__exit__", "__aexit__"))
        return any(map(self._exit_method_catches, exit_methods))

    def _exit_stack_catches(self, exit_stack: int, depth: int) -> bool:
        objects = self._objects
        callbacks = context_managers.exit_callbacks(objects, exit_stack)
        if depth < _DEEPEST_NESTING:
            for callback in callbacks:
                # Python 3.7 keeps each manager in a closure, and later releases in a bound method.
                managers = (objects.bound_self(callback), *objects.closure_values(callback))
                if any(self._manager_catches(each, depth + 1) for each in managers if each):
                    return True
        return any(map(self._exit_method_catches, callbacks))

    def _exit_method_catches(self, address: int) -> bool:
        """An `__exit__` counts if it names the exception, or is the user's and may swallow it."""
        function = self._function_behind(address)
        if function is None:
            return False
        if self._names_interrupt(function.code):
            return True
        return self._is_user_code(function) and self._may_return_true(function.code)

    def _may_return_true(self, code: CodeObject) -> bool:
        objects = self._objects
        constants = bytecode.constants_of(objects, code)

        def gives_false_constant(instruction: Instruction) -> bool:
            if instruction.name == "LOAD_COMMON_CONSTANT":
                return instruction.argument in _FALSE_COMMON_CONSTANTS
            if not instruction.name.endswith("_CONST"):
                return False
            value = constants[instruction.argument]
            return objects.type_of(value).name == "NoneType" or objects.integer(value) == 0

        try:
            pairs = list(itertools.pairwise(bytecode.instructions(objects, code)))
        except HiddenInstruction:
            return True
        results = [before for before, each in pairs if each.name == "RETURN_VALUE"]
        results += [each for _, each in pairs if each.name == "RETURN_CONST"]
        return not all(map(gives_false_constant, results))
