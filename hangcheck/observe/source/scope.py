"""One function's expressions, calls, loops and `with` blocks."""

import ast
from dataclasses import dataclass, field

from hangcheck.libraries import known
from hangcheck.model.snapshot import Loop
from hangcheck.observe.source.loops import study_cycle, study_while, swallowing_lines
from hangcheck.observe.source.motion import tries_in
from hangcheck.observe.source.syntax import (
    FUNCTIONS,
    Step,
    bound,
    called,
    own_nodes,
    steps_of,
)

METHODS = {
    "acquire", "release", "set", "notify", "notify_all", "put", "put_nowait", "get", "get_nowait",
    "task_done", "set_result", "set_exception", "send", "send_bytes", "sendall", "wait", "start",
    "send_fds", "sendmsg", "send_handle", "send_nowait", "receive", "alarm", "ualarm", "setitimer",
    "cancel",
}  # fmt: skip


@dataclass(slots=True)
class Scope:
    """One function, or the top level of a module."""

    name: str
    expressions: dict[str, tuple[Step, ...]] = field(default_factory=dict)
    calls: list[tuple[int, str, str]] = field(default_factory=list)
    """Line, method and the expression that it is called on, or `?[]` for a call's result."""
    loops: list[tuple[int, Loop]] = field(default_factory=list)
    for_loops: list[range] = field(default_factory=list)
    async_loops: list[range] = field(default_factory=list)
    takings: list[tuple[int, bool, str]] = field(default_factory=list)
    """Of each call such as `acquire_read` or `release`: its line, whether it takes, its object."""
    noise: set[str] = field(default_factory=set)
    """Variables that change without the work getting any further: tallies and clock readings."""
    loop_reads: dict[int, list[str]] = field(default_factory=dict)
    """By a loop's line, the expressions in its ways out."""
    callees: dict[int, list[tuple[tuple[Step, ...], str]]] = field(default_factory=dict)
    """By line, what is called: an expression, and the method of it if it is one."""
    private: set[str] = field(default_factory=set)
    """The variables that no other function can assign."""
    managers: list[tuple[range, int, str]] = field(default_factory=list)
    """Of each `with` item: the block's lines, its own line, and its expression."""
    branches: list[tuple[range, range]] = field(default_factory=list)
    """Of each `if` with an `else`: the lines of the two parts."""
    uses: dict[str, list[int]] = field(default_factory=dict)
    """The lines on which each of the expressions stands."""
    texts: list[tuple[int, str]] = field(default_factory=list)
    """The string constants, each with its line."""
    tries: set[str] = field(default_factory=set)
    """The tallies of the loops that pause."""
    retrying: list[range] = field(default_factory=list)
    """The lines of each `except` clause inside a loop."""
    swallowing: list[range] = field(default_factory=list)
    """The lines on which a cancellation is caught, and a loop goes on."""

    def entered(self, line: int) -> list[tuple[int, str]]:
        """The `with` items around a line, the outermost first."""
        return sorted((at, text) for lines, at, text in self.managers if line in lines)

    def loop_at(self, line: int) -> Loop | None:
        around = [loop for last, loop in self.loops if loop.line <= line <= last]
        return max(around, key=lambda loop: loop.line, default=None)

    def outermost_loop_at(self, line: int) -> range | None:
        """The lines of the outermost `while` loop around a line."""
        spans = (range(loop.line, last + 1) for last, loop in self.loops)
        return max((lines for lines in spans if line in lines), key=len, default=None)

    def repeats_at(self, line: int) -> bool:
        """Whether a line is inside a loop with no set length: a `while` or an `async for`."""
        return bool(self.loop_at(line)) or any(line in lines for lines in self.async_loops)

    def for_loops_at(self, line: int) -> int:
        return sum(line in lines for lines in self.for_loops)

    def acquired_before(self, line: int) -> dict[str, int]:
        """What was acquired above this line and not released, or borrowed to be put back."""
        taken = {}
        for at, takes, target in self.takings:
            if any(at in first and line in second for first, second in self.branches):
                continue
            if at < line and takes:
                taken[target] = at
            elif at < line:
                taken.pop(target, None)
        return taken


def _lenders(root: ast.AST) -> set[str]:
    """The queues that are used as pools: `x = q.get()`, and later `q.put(x)`."""
    taken, returned = set(), set()
    for node in own_nodes(root):
        match node:
            case ast.Assign([ast.Name(item)], ast.Call(ast.Attribute(queue, "get"))):
                taken.add((ast.unparse(queue), item))
            case ast.Assign([ast.Name(item)], ast.Await(ast.Call(ast.Attribute(queue, "get")))):
                taken.add((ast.unparse(queue), item))
            case ast.Call(ast.Attribute(queue, "put" | "put_nowait"), [ast.Name(item)]):
                returned.add((ast.unparse(queue), item))
    return {queue for queue, _ in taken & returned}


def _takings(root: ast.AST, scope: Scope) -> list[tuple[int, bool, str]]:
    lenders = _lenders(root) if any(method == "get" for _, method, _ in scope.calls) else set()
    found = [
        (line, method == "get", target)
        for line, method, target in scope.calls
        if method in ("release", "put", "put_nowait") or (method == "get" and target in lenders)
    ]
    for node in own_nodes(root):
        match node:
            case ast.Call(ast.Attribute(owner, method)) if steps_of(owner):
                if method.startswith(("acquire", "release")):
                    found.append((node.lineno, method.startswith("acquire"), ast.unparse(owner)))
    return sorted(found)


def study(root: ast.AST, scope: Scope) -> Scope:
    invoked = {node.func for node in own_nodes(root) if isinstance(node, ast.Call)}
    for node in own_nodes(root):
        if len(scope.expressions) < 300 and (steps := steps_of(node)):
            scope.expressions[text := ast.unparse(node)] = steps
            scope.uses.setdefault(text, []).append(getattr(node, "lineno", 0))
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            scope.texts.append((node.lineno, node.value))
        if isinstance(node, ast.Call):
            owner, method = getattr(node.func, "value", node.func), getattr(node.func, "attr", "")
            if called(node) in known().with_trait("native loop"):
                scope.calls.append((node.lineno, called(node), "?[]"))
            for line in {node.lineno, node.func.end_lineno or 0}:
                scope.callees.setdefault(line, []).append((steps_of(owner) or (), method))
        if isinstance(node, ast.If) and node.orelse:
            middle, end = node.orelse[0].lineno, (node.end_lineno or 0) + 1
            scope.branches.append((range(node.body[0].lineno, middle), range(middle, end)))
        if isinstance(node, ast.With | ast.AsyncWith):
            lines, items = range(node.lineno, (node.end_lineno or 0) + 1), node.items
            scope.managers += [
                (lines, i.context_expr.lineno, ast.unparse(i.context_expr)) for i in items
            ]
        if isinstance(node, ast.Attribute) and node.attr in METHODS:
            if node.attr == "acquire" and node not in invoked:
                continue  # It is handed to someone else to call.
            target = ast.unparse(node.value) if steps_of(node.value) else "?[]"
            scope.calls.append((node.lineno, node.attr, target))
        elif isinstance(node, ast.For) and called(node.iter) in ("count", "cycle"):
            scope.noise.add(ast.unparse(node.target))
            scope.loops.append((node.end_lineno or 0, study_cycle(node)))
        elif isinstance(node, ast.For):
            scope.for_loops.append(range(node.lineno, (node.end_lineno or 0) + 1))
        elif isinstance(node, ast.AsyncFor):
            scope.async_loops.append(range(node.lineno, (node.end_lineno or 0) + 1))
        elif isinstance(node, ast.While):
            loop, noise, scope.loop_reads[node.lineno] = study_while(node)
            scope.loops.append((node.end_lineno or 0, loop))
            scope.noise |= noise
            scope.tries |= tries_in(node) if loop.paced else set()
            handlers = (each for each in own_nodes(node) if isinstance(each, ast.ExceptHandler))
            scope.retrying += [range(each.lineno, (each.end_lineno or 0) + 1) for each in handlers]
            scope.swallowing += swallowing_lines(node)
    scope.calls.sort()
    for last, loop in scope.loops:
        loop.paced |= any(o.paced and o.line < loop.line and last <= end for end, o in scope.loops)
    if isinstance(root, FUNCTIONS):
        shared = (n.names for n in ast.walk(root) if isinstance(n, ast.Nonlocal))
        scope.private = set(bound(root)).difference(*shared)
    scope.takings = _takings(root, scope)
    return scope
