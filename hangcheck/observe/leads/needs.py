"""What a frame's line waits for, going by the source: a call such as `wait`, or a loop's test."""

import ast
from collections.abc import Iterator
from typing import NamedTuple

from hangcheck.observe.leads.code import Code
from hangcheck.observe.leads.names import last_name
from hangcheck.observe.leads.position import Position, header_nodes
from hangcheck.observe.source.loops import exit_tests
from hangcheck.observe.source.syntax import FUNCTIONS, bound, own_nodes

_PUTS, _GETS = "put put_nowait send send_nowait", "get get_nowait receive receive_nowait"
_RESULTS = "set_result set_exception cancel"
_ENDED_BY = {
    "wait": "set notify notify_all", "wait_for": "notify notify_all", "is_set": "set",
    "acquire": "release", "locked": "release", "join": "task_done", "result": _RESULTS,
    "done": _RESULTS, "get": _PUTS, "receive": _PUTS, "recv": "send send_bytes", "put": _GETS,
    "send": _GETS, "empty": f"{_PUTS} {_GETS}", "unfinished_tasks": "task_done",
}  # fmt: skip
"""For each method that waits or tests, the methods that end that."""
_DEEPEST = 2


class Awaited(NamedTuple):
    position: Position
    node: ast.expr
    methods: tuple[str, ...] = ()
    """The methods that end the wait; empty if an assignment does."""
    loop: int = 0
    ends_if: bool | None = None
    """The truth value that ends the loop, if the loop tests no more than that."""


def awaited_by_line(position: Position) -> Iterator[Awaited]:
    for node in header_nodes(position.statement):
        match node:
            case ast.Attribute(owner, method) if method in _ENDED_BY and last_name(owner):
                yield Awaited(position, owner, tuple(_ENDED_BY[method].split()))
            case ast.withitem(ast.Name() | ast.Attribute() | ast.Subscript() as lock):
                yield Awaited(position, lock, ("release",))
            case ast.Await(ast.Name() | ast.Attribute() | ast.Subscript() as future):
                yield Awaited(position, future, tuple(_RESULTS.split()))


def awaited_by_loops(code: Code, position: Position) -> Iterator[Awaited]:
    for loop in (node for node in reversed(position.within_scope) if isinstance(node, ast.While)):
        tests = exit_tests(loop)
        # A test that has led to this very line is known to be what keeps the loop going.
        around = [node.test for node in position.within_scope if isinstance(node, ast.If)]
        for test in [each for each in around if each in tests][-1:] or tests:
            for found in _read_by(code, position, test, _ends_if(loop, test, around), _DEEPEST):
                yield found._replace(loop=loop.lineno)


def _ends_if(loop: ast.While, test: ast.expr, around: list[ast.expr]) -> bool | None:
    return None if test in around else test is not loop.test


def _read_by(
    code: Code, position: Position, test: ast.AST, ends_if: bool | None, depth: int
) -> Iterator[Awaited]:
    """What a test depends on. A method or a property stands for what it returns."""
    match test:
        case ast.UnaryOp(ast.Not(), operand):
            opposite = None if ends_if is None else not ends_if
            yield from _read_by(code, position, operand, opposite, depth)
        case ast.BoolOp(_, values):
            for value in values:
                yield from _read_by(code, position, value, ends_if, depth)
        case ast.Call(ast.Attribute(owner, method)) | ast.Attribute(owner, method) if (
            method in _ENDED_BY and last_name(owner)
        ):
            yield Awaited(position, owner, tuple(_ENDED_BY[method].split()))
        case ast.Call(ast.Attribute(_, method), arguments):
            yield from _returned_by(code, method, ends_if, depth)
            for argument in arguments:
                yield from _read_by(code, position, argument, None, depth)
        case ast.Call(_, arguments):
            for argument in arguments:
                yield from _read_by(code, position, argument, None, depth)
        case ast.Attribute(_, name) if not name.isupper():
            yield Awaited(position, test, ends_if=ends_if)
            yield from _returned_by(code, name, ends_if, depth)
        case ast.Name(name):
            if not isinstance(position.scope, FUNCTIONS) or name not in bound(position.scope):
                yield Awaited(position, test, ends_if=ends_if)
        case _:
            for child in ast.iter_child_nodes(test):
                yield from _read_by(code, position, child, None, depth)


def _returned_by(code: Code, name: str, ends_if: bool | None, depth: int) -> Iterator[Awaited]:
    for _, position in code.statements_with(name, before="def ") if depth else ():
        inside = Position((*position.path, position.statement))
        for node in own_nodes(position.statement):
            if isinstance(node, ast.Return) and node.value:
                yield from _read_by(code, inside, node.value, ends_if, depth - 1)
