"""Guess from its text what a line touches. The guess only aims pauses, and decides nothing."""

import ast
import builtins
import functools
from collections import defaultdict
from dataclasses import dataclass, field

WAITS = frozenset(
    {"wait", "wait_for", "get", "join", "acquire", "result", "recv", "exception", "gather"}
)
GIVES = frozenset({
    "put", "put_nowait", "set", "notify", "notify_all", "submit", "start", "send", "set_result",
    "set_exception", "release", "task_done", "create_task", "call_soon_threadsafe", "apply_async",
    "run_in_executor", "run_coroutine_threadsafe", "cancel", "close", "shutdown", "terminate",
    "kill", "stop", "fork",
})  # fmt: skip
CHANGES = frozenset({
    "clear", "add_done_callback", "append", "appendleft", "pop", "popleft", "add", "remove",
    "discard", "update", "extend", "setdefault", "get_nowait",
})  # fmt: skip
"""The standard library's own names."""


@dataclass(slots=True)
class Statement:
    subjects: set[str] = field(default_factory=set)
    """The attributes, and the variables that are not the function's own."""
    written: set[str] = field(default_factory=set)
    calls: set[str] = field(default_factory=set)
    tests: bool = False
    enters: int = 0
    """How many items its `with` has."""
    awaits: bool = False
    inside: dict[int, str] = field(default_factory=dict)
    """The subject of each `with` around it, by that one's line."""

    @property
    def waits(self) -> bool:
        return bool(self.enters) or self.awaits or not WAITS.isdisjoint(self.calls)

    @property
    def gives(self) -> bool:
        return not GIVES.isdisjoint(self.calls)


def _subject(node: ast.AST) -> str:
    while isinstance(node, ast.Subscript | ast.Call):
        node = node.func if isinstance(node, ast.Call) else node.value
    return node.attr if isinstance(node, ast.Attribute) else getattr(node, "id", "")


def _locals(function: ast.AST) -> set[str]:
    """Return the function's local names, without any that an inner function shares."""
    nodes = list(ast.walk(function))
    names = {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
    names |= {n.arg for n in nodes if isinstance(n, ast.arg)}
    inner = (n for n in nodes[1:] if isinstance(n, ast.FunctionDef | ast.AsyncFunctionDef))
    names -= {n.id for each in inner for n in ast.walk(each) if isinstance(n, ast.Name)} - {"self"}
    return names - {x for n in nodes if isinstance(n, ast.Global | ast.Nonlocal) for x in n.names}


class _Reader(ast.NodeVisitor):
    def __init__(self, tree: ast.AST) -> None:
        self.lines: dict[int, Statement] = defaultdict(Statement)
        named = (n for n in ast.walk(tree) if isinstance(n, ast.alias))
        self._modules = {(n.asname or n.name).partition(".")[0] for n in named}
        self._private: set[str] = set()
        self._inside: dict[int, str] = {}

    def _line(self, node: ast.stmt | ast.expr) -> Statement:
        line = self.lines[node.lineno]
        line.inside = line.inside or self._inside
        return line

    def _touch(self, node: ast.expr, is_written: bool, even_private: bool = False) -> None:
        name, line = _subject(node), self._line(node)
        while isinstance(node, ast.Subscript):
            node = node.value
        if isinstance(node, ast.Name):
            if name in self._modules or name in vars(builtins) or name == "self":
                return
            if name in self._private and not even_private:
                return
        line.subjects.add(name)
        line.written |= {name} if is_written else set()

    def visit_FunctionDef(self, node: ast.FunctionDef | ast.AsyncFunctionDef) -> None:
        outer, self._private, self._inside = (self._private, self._inside), _locals(node), {}
        for statement in node.body:
            self.visit(statement)
        self._private, self._inside = outer

    visit_AsyncFunctionDef = visit_FunctionDef

    def visit_With(self, node: ast.With | ast.AsyncWith) -> None:
        self._line(node).enters, outer = len(node.items), self._inside
        for item in node.items:
            self._touch(item.context_expr, True, True)
            self.visit(item.context_expr)
        self._inside = {**outer, node.lineno: _subject(node.items[-1].context_expr)}
        for statement in node.body:
            self.visit(statement)
        self._inside = outer

    visit_AsyncWith = visit_With

    def visit_If(self, node: ast.If | ast.While) -> None:
        self._line(node).tests = not isinstance(node.test, ast.Constant)
        self.generic_visit(node)

    visit_While = visit_If

    def visit_Await(self, node: ast.Await) -> None:
        self._line(node).awaits = True
        self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> None:
        name = _subject(node.func)
        self._line(node).calls.add(name)
        if isinstance(node.func, ast.Attribute):
            is_known = name in WAITS or name in GIVES or name in CHANGES
            self._touch(node.func.value, is_known, name in WAITS or name in GIVES)
            self.visit(node.func.value)
        for argument in (*node.args, *node.keywords):
            self.visit(argument)

    def _use(self, node: ast.Name | ast.Attribute | ast.Subscript) -> None:
        self._touch(node, not isinstance(node.ctx, ast.Load))
        self.generic_visit(node)

    visit_Name = visit_Attribute = visit_Subscript = _use


@functools.lru_cache(maxsize=256)
def _read(text: str) -> dict[int, Statement]:
    try:
        reader = _Reader(tree := ast.parse(text))
        reader.visit(tree)
    except (SyntaxError, ValueError, RecursionError):
        return defaultdict(Statement)
    return reader.lines


def statements(lines: list[str]) -> dict[int, Statement]:
    """By line. Any number gives one."""
    return _read("\n".join(lines))
