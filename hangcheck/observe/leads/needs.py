"""Tell from the source what a frame's line waits for.

The line may wait itself, in a call such as `done.wait()`, a `with` or an `await`. Or it may lie in
a loop, which waits for whatever its tests read.
"""

import ast
from collections.abc import Iterator
from typing import NamedTuple

from hangcheck.observe.leads.code import SearchedCode
from hangcheck.observe.leads.names import last_name
from hangcheck.observe.leads.position import Position, header_nodes
from hangcheck.observe.source.loops import exit_tests
from hangcheck.observe.source.syntax import FUNCTION_NODES, local_variables, nodes_in_scope

_PUTS = ("put", "put_nowait", "send", "send_nowait")
_GETS = ("get", "get_nowait", "receive", "receive_nowait")
_RESULTS = ("set_result", "set_exception", "cancel")
_ENDED_BY = {
    "wait": ("set", "notify", "notify_all"),
    "wait_for": ("notify", "notify_all"),
    "is_set": ("set",),
    "acquire": ("release",),
    "locked": ("release",),
    "join": ("task_done",),
    "unfinished_tasks": ("task_done",),
    "result": _RESULTS,
    "done": _RESULTS,
    "get": _PUTS,
    "receive": _PUTS,
    "recv": ("send", "send_bytes"),
    "put": _GETS,
    "send": _GETS,
    "empty": (*_PUTS, *_GETS),
}
"""For each method that waits or tests, the methods that end the wait or change the answer."""
_FUTURE_WRAPPERS = {"shield": 1, "wait_for": 1, "wrap_future": 1, "ensure_future": 1, "gather": 8}
"""The asyncio functions that pass on their first arguments' results, with how many to follow."""
_MOST_NESTED_METHODS = 2
"""A loop's test is followed into the methods and properties that it uses, to this depth."""


class Awaited(NamedTuple):
    """An expression that is waited for."""

    position: Position
    node: ast.expr
    methods: tuple[str, ...] = ()
    """The methods that end the wait. If there are none, an assignment does."""
    loop: int = 0
    """The line of the loop that tests the expression, or 0."""
    ends_if: bool | None = None
    """The expression's truth value that ends the loop, or None if that is not known."""


def awaited_by_line(position: Position) -> Iterator[Awaited]:
    for node in header_nodes(position.statement):
        match node:
            case ast.Attribute(owner, method) if method in _ENDED_BY and last_name(owner):
                yield Awaited(position, owner, _ENDED_BY[method])
            case ast.withitem(ast.Name() | ast.Attribute() | ast.Subscript() as lock):
                yield Awaited(position, lock, ("release",))
            case ast.Await(awaitable):
                yield from (Awaited(position, each, _RESULTS) for each in _futures_in(awaitable))


def _futures_in(awaitable: ast.expr) -> Iterator[ast.expr]:
    """Yield the futures that an awaited expression names, as in `wait_for(shield(reply), 5)`."""
    match awaitable:
        case ast.Name() | ast.Attribute() | ast.Subscript():
            yield awaitable
        case ast.Call(function, arguments) if last_name(function) in _FUTURE_WRAPPERS:
            for argument in arguments[: _FUTURE_WRAPPERS[last_name(function)]]:
                yield from _futures_in(argument)


def awaited_by_loops(code: SearchedCode, position: Position) -> Iterator[Awaited]:
    """Yield what the `while` loops around a line wait for, the innermost loop's first."""
    blocks = position.path_in_scope
    enclosing_tests = [node.test for node in blocks if isinstance(node, ast.If)]
    for loop in (node for node in reversed(blocks) if isinstance(node, ast.While)):
        tests = exit_tests(loop)
        # A test that has led to this very line is known to be what keeps the loop going.
        leading_here = [test for test in enclosing_tests if test in tests]
        for test in leading_here[-1:] or tests:
            # The loop's own test ends it when false, and that of an `if ...: break` when true.
            ends_if = None if test in enclosing_tests else test is not loop.test
            for awaited in _read_by_test(code, position, test, ends_if, _MOST_NESTED_METHODS):
                yield awaited._replace(loop=loop.lineno)


def _read_by_test(
    code: SearchedCode, position: Position, test: ast.AST, ends_if: bool | None, depth: int
) -> Iterator[Awaited]:
    """Yield what a test depends on. A method or a property stands for what it returns."""
    match test:
        case ast.UnaryOp(ast.Not(), operand):
            opposite = None if ends_if is None else not ends_if
            yield from _read_by_test(code, position, operand, opposite, depth)
        case ast.BoolOp(_, values):
            for value in values:
                yield from _read_by_test(code, position, value, ends_if, depth)
        case ast.Call(ast.Attribute(owner, method)) | ast.Attribute(owner, method) if (
            method in _ENDED_BY and last_name(owner)
        ):
            yield Awaited(position, owner, _ENDED_BY[method])
        case ast.Call(function, arguments):
            if isinstance(function, ast.Attribute):
                yield from _read_by_method(code, function.attr, ends_if, depth)
            for argument in arguments:
                yield from _read_by_test(code, position, argument, None, depth)
        case ast.Attribute(_, name) if not name.isupper():  # A constant will not change.
            yield Awaited(position, test, ends_if=ends_if)
            yield from _read_by_method(code, name, ends_if, depth)
        case ast.Name(name):
            is_local = isinstance(position.scope, FUNCTION_NODES) and name in local_variables(
                position.scope
            )
            if not is_local:
                yield Awaited(position, test, ends_if=ends_if)
        case _:
            for child in ast.iter_child_nodes(test):
                yield from _read_by_test(code, position, child, None, depth)


def _read_by_method(
    code: SearchedCode, name: str, ends_if: bool | None, depth: int
) -> Iterator[Awaited]:
    """Yield what the result of any method or property of this name depends on."""
    if not depth:
        return
    for _, definition in code.statements_with(name, prefix="def "):
        # A position's scope is the function around its statement, so this one goes a level deeper.
        inside = Position((*definition.path, definition.statement))
        for node in nodes_in_scope(definition.statement):
            if isinstance(node, ast.Return) and node.value:
                yield from _read_by_test(code, inside, node.value, ends_if, depth - 1)
