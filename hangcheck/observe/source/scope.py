"""List one function's expressions, calls, loops and `with` blocks, by their lines.

A frame knows only its line. Its Scope tells which loops and blocks are around that line, and which
expressions are worth looking up in the frame's memory.
"""

import ast
from dataclasses import dataclass, field
from typing import NamedTuple

from hangcheck.libraries import known
from hangcheck.model.snapshot import Loop
from hangcheck.observe.source import loops, motion
from hangcheck.observe.source.syntax import (
    FUNCTION_NODES,
    AccessPath,
    access_path,
    callee_name,
    lines_of,
    local_variables,
    nodes_in_scope,
)

SYNC_METHODS = {
    "acquire", "release", "set", "notify", "notify_all", "put", "put_nowait", "get", "get_nowait",
    "task_done", "set_result", "set_exception", "send", "send_bytes", "sendall", "wait", "start",
    "send_fds", "sendmsg", "send_handle", "send_nowait", "receive", "alarm", "ualarm", "setitimer",
    "cancel",
}  # fmt: skip
"""The methods by which one actor waits for another, or wakes it."""

_MOST_EXPRESSIONS = 300
_UNKNOWN_TARGET = "?[]"
"""This stands for a receiver such as a call's result, which is then treated like a list's item."""


class SyncCall(NamedTuple):
    """A use of one of `SYNC_METHODS`, as in `jobs.put(...)`, or a call that runs a native loop."""

    line: int
    method: str
    target: str


class LockOperation(NamedTuple):
    """A call such as `acquire_read` or `release`, or a `get` or `put` on a pool of items."""

    line: int
    acquires: bool
    target: str


class CalledExpression(NamedTuple):
    path: AccessPath
    """The method's receiver, or else the function itself. This is empty if it is computed."""
    method: str


class WithItem(NamedTuple):
    line: int
    expression: str
    block: range


class OpenEndedLoop(NamedTuple):
    """A `while` loop, or a `for` over `itertools.count` or `itertools.cycle`."""

    lines: range
    loop: Loop


@dataclass(slots=True)
class Scope:
    """One function, or the top level of a module. An expression is known by its source text."""

    name: str
    expressions: dict[str, AccessPath] = field(default_factory=dict)
    """The expressions that can be evaluated from memory."""
    expression_lines: dict[str, list[int]] = field(default_factory=dict)
    strings: list[tuple[int, str]] = field(default_factory=list)
    """The string constants, each with its line."""
    private_variables: set[str] = field(default_factory=set)
    """The variables that no other function can assign."""

    callees: dict[int, list[CalledExpression]] = field(default_factory=dict)
    """All that each line calls."""
    sync_calls: list[SyncCall] = field(default_factory=list)
    lock_operations: list[LockOperation] = field(default_factory=list)
    with_items: list[WithItem] = field(default_factory=list)
    branches: list[tuple[range, range]] = field(default_factory=list)
    """The lines of the two parts of each `if` that has an `else`."""

    loops: list[OpenEndedLoop] = field(default_factory=list)
    for_loops: list[range] = field(default_factory=list)
    async_for_loops: list[range] = field(default_factory=list)
    exit_expressions: dict[int, list[str]] = field(default_factory=dict)
    """For the first line of each `while` loop, the expressions in the tests that can end it."""
    motion_names: set[str] = field(default_factory=set)
    """The variables that change without the work getting any further: see `motion.py`."""
    retry_counters: set[str] = field(default_factory=set)
    """The counters of the loops that pause. These are used only for a library's code."""
    retry_lines: list[range] = field(default_factory=list)
    """The lines of each `except` clause inside a `while` loop."""
    swallowing_lines: list[range] = field(default_factory=list)
    """The lines on which a cancellation is caught, and a loop goes on."""

    def with_items_around(self, line: int) -> list[WithItem]:
        """Return the `with` items whose blocks have this line, in the order of their own lines."""
        around = (item for item in self.with_items if line in item.block)
        return sorted(around, key=lambda item: (item.line, item.expression))

    def loop_at(self, line: int) -> Loop | None:
        """Return the innermost of `loops` around a line."""
        around = (each.loop for each in self.loops if line in each.lines)
        return max(around, key=lambda loop: loop.line, default=None)

    def outermost_loop_at(self, line: int) -> range | None:
        """Return the lines of the outermost of `loops` around a line."""
        return max((each.lines for each in self.loops if line in each.lines), key=len, default=None)

    def is_in_open_ended_loop(self, line: int) -> bool:
        """Return True inside a loop with no set length, which includes an `async for`."""
        return bool(self.loop_at(line)) or any(line in lines for lines in self.async_for_loops)

    def count_for_loops_around(self, line: int) -> int:
        return sum(1 for lines in self.for_loops if line in lines)

    def acquired_before(self, line: int) -> dict[str, int]:
        """Return each expression that is acquired above a line and not released, with its line."""
        acquired = {}
        for operation in self.lock_operations:
            if operation.line >= line or self._are_in_opposite_branches(operation.line, line):
                continue
            if operation.acquires:
                acquired[operation.target] = operation.line
            else:
                acquired.pop(operation.target, None)
        return acquired

    def _are_in_opposite_branches(self, earlier: int, later: int) -> bool:
        return any(earlier in body and later in orelse for body, orelse in self.branches)


def fill_scope(scope: Scope, root: ast.AST) -> None:
    """Fill in an empty Scope from the node of its function or module."""
    nodes = list(nodes_in_scope(root))
    called_nodes = {node.func for node in nodes if isinstance(node, ast.Call)}
    for node in nodes:
        if len(scope.expressions) < _MOST_EXPRESSIONS and (path := access_path(node)):
            text = ast.unparse(node)
            scope.expressions[text] = path
            scope.expression_lines.setdefault(text, []).append(getattr(node, "lineno", 0))
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            scope.strings.append((node.lineno, node.value))
        elif isinstance(node, ast.Call):
            _add_call(scope, node)
        elif isinstance(node, ast.Attribute) and node.attr in SYNC_METHODS:
            # Any other method counts even if it is only passed on, for another actor to call.
            if node.attr != "acquire" or node in called_nodes:
                target = ast.unparse(node.value) if access_path(node.value) else _UNKNOWN_TARGET
                scope.sync_calls.append(SyncCall(node.lineno, node.attr, target))
        elif isinstance(node, ast.stmt):
            _add_statement(scope, node)
    scope.sync_calls.sort()
    _pace_inner_loops(scope.loops)
    if isinstance(root, FUNCTION_NODES):
        shared = (node.names for node in ast.walk(root) if isinstance(node, ast.Nonlocal))
        scope.private_variables = set(local_variables(root)).difference(*shared)
    scope.lock_operations = _lock_operations(nodes, scope.sync_calls)


def _add_call(scope: Scope, call: ast.Call) -> None:
    if callee_name(call) in known().with_trait("native loop"):
        scope.sync_calls.append(SyncCall(call.lineno, callee_name(call), _UNKNOWN_TARGET))
    receiver = getattr(call.func, "value", call.func)
    callee = CalledExpression(access_path(receiver) or (), getattr(call.func, "attr", ""))
    # In a chain of calls over several lines, the frame may be at the line of the method's name.
    for line in {call.lineno, call.func.end_lineno or 0}:
        scope.callees.setdefault(line, []).append(callee)


def _add_statement(scope: Scope, node: ast.stmt) -> None:
    if isinstance(node, ast.If) and node.orelse:
        middle = node.orelse[0].lineno
        body = range(node.body[0].lineno, middle)
        scope.branches.append((body, range(middle, lines_of(node).stop)))
    elif isinstance(node, ast.With | ast.AsyncWith):
        for manager in (item.context_expr for item in node.items):
            scope.with_items.append(WithItem(manager.lineno, ast.unparse(manager), lines_of(node)))
    elif isinstance(node, ast.For) and callee_name(node.iter) in ("count", "cycle"):
        scope.motion_names.add(ast.unparse(node.target))
        scope.loops.append(OpenEndedLoop(lines_of(node), loops.describe_endless_for(node)))
    elif isinstance(node, ast.For):
        scope.for_loops.append(lines_of(node))
    elif isinstance(node, ast.AsyncFor):
        scope.async_for_loops.append(lines_of(node))
    elif isinstance(node, ast.While):
        _add_while_loop(scope, node)


def _add_while_loop(scope: Scope, node: ast.While) -> None:
    facts = loops.describe_while(node)
    scope.loops.append(OpenEndedLoop(lines_of(node), facts.loop))
    scope.exit_expressions[node.lineno] = facts.exit_expressions
    scope.motion_names |= facts.motion_names
    if facts.loop.paced:
        scope.retry_counters |= motion.retry_counters(node)
    handlers = (each for each in nodes_in_scope(node) if isinstance(each, ast.ExceptHandler))
    scope.retry_lines += map(lines_of, handlers)
    scope.swallowing_lines += loops.swallowing_lines(node)


def _pace_inner_loops(all_loops: list[OpenEndedLoop]) -> None:
    """A loop inside one that pauses each time round counts as paced too."""
    for inner in all_loops:
        inner.loop.paced |= any(
            outer.loop.paced and inner.loop.line in outer.lines for outer in all_loops
        )


def _queues_used_as_pools(nodes: list[ast.AST]) -> set[str]:
    """Return each queue `q` for which the code has `item = q.get()`, and also `q.put(item)`."""
    taken, returned = set(), set()
    for node in nodes:
        match node:
            case ast.Assign(
                [ast.Name(item)],
                ast.Call(ast.Attribute(queue, "get"))
                | ast.Await(ast.Call(ast.Attribute(queue, "get"))),
            ):
                taken.add((ast.unparse(queue), item))
            case ast.Call(ast.Attribute(queue, "put" | "put_nowait"), [ast.Name(item)]):
                returned.add((ast.unparse(queue), item))
    return {queue for queue, _ in taken & returned}


def _lock_operations(nodes: list[ast.AST], sync_calls: list[SyncCall]) -> list[LockOperation]:
    has_get = any(call.method == "get" for call in sync_calls)
    pools = _queues_used_as_pools(nodes) if has_get else set()
    operations = []
    for line, method, target in sync_calls:
        if method in ("release", "put", "put_nowait"):
            operations.append(LockOperation(line, False, target))
        elif method == "get" and target in pools:
            operations.append(LockOperation(line, True, target))
    for node in nodes:
        match node:
            case ast.Call(ast.Attribute(lock, method)) if access_path(lock):
                if method.startswith(("acquire", "release")):
                    acquires = method.startswith("acquire")
                    operations.append(LockOperation(node.lineno, acquires, ast.unparse(lock)))
    return sorted(operations)
