"""Guess from its text what each line of a file touches and does.

The guess goes by the names of the standard library's methods. That is good enough here, since it
only aims pauses and words their story, and decides nothing about a hang.
"""

import ast
import builtins
import functools
from collections import defaultdict
from dataclasses import dataclass, field

_WAITING_METHODS = frozenset(
    {"wait", "wait_for", "get", "join", "acquire", "result", "recv", "exception", "gather"}
)
HANDOVER_METHODS = frozenset({
    "put", "put_nowait", "set", "notify", "notify_all", "submit", "start", "send", "set_result",
    "set_exception", "release", "task_done", "create_task", "call_soon_threadsafe", "apply_async",
    "run_in_executor", "run_coroutine_threadsafe", "cancel", "close", "shutdown", "terminate",
    "kill", "stop", "fork",
})  # fmt: skip
"""The methods by which an actor starts another, lets it go on, or ends it."""
MUTATING_METHODS = frozenset({
    "clear", "add_done_callback", "append", "appendleft", "pop", "popleft", "add", "remove",
    "discard", "update", "extend", "setdefault", "get_nowait",
})  # fmt: skip


@dataclass(slots=True)
class LineEffects:
    touched: set[str] = field(default_factory=set)
    """The names that another actor could share: attributes, and variables that are not local."""
    written: set[str] = field(default_factory=set)
    """The touched names that the line assigns, enters, or calls one of the methods above on."""
    calls: set[str] = field(default_factory=set)
    is_test: bool = False
    """True for an `if` or a `while` whose condition is no constant."""
    with_items: int = 0
    awaits: bool = False
    enclosing_withs: frozenset[int] = frozenset()
    """The lines of the `with` statements around this one, in the same function."""

    @property
    def waits(self) -> bool:
        return bool(self.with_items) or self.awaits or not _WAITING_METHODS.isdisjoint(self.calls)

    @property
    def hands_over(self) -> bool:
        return not HANDOVER_METHODS.isdisjoint(self.calls)

    @property
    def mutates(self) -> bool:
        return not MUTATING_METHODS.isdisjoint(self.calls)


def _name_of(node: ast.AST) -> str:
    """Return `jobs` for `jobs`, `self.jobs`, `self.jobs[key]` and `self.jobs()`."""
    while isinstance(node, ast.Subscript | ast.Call):
        node = node.func if isinstance(node, ast.Call) else node.value
    return node.attr if isinstance(node, ast.Attribute) else getattr(node, "id", "")


def _private_locals(function: ast.AST) -> set[str]:
    """Return the function's local names, without any that an inner function shares."""
    names: set[str] = set()
    shared: set[str] = set()
    for node in ast.walk(function):
        match node:
            case ast.Name(name, ast.Store()) | ast.arg(name):
                names.add(name)
            case ast.Global(declared) | ast.Nonlocal(declared):
                shared.update(declared)
            case ast.FunctionDef() | ast.AsyncFunctionDef() if node is not function:
                used = {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}
                shared |= used - {"self"}
    return names - shared


class _EffectsVisitor(ast.NodeVisitor):
    def __init__(self, tree: ast.AST) -> None:
        self.lines: dict[int, LineEffects] = defaultdict(LineEffects)
        aliases = (node for node in ast.walk(tree) if isinstance(node, ast.alias))
        self._imported = {(alias.asname or alias.name).partition(".")[0] for alias in aliases}
        self._private_locals: set[str] = set()
        self._enclosing_withs: frozenset[int] = frozenset()

    def _line_of(self, node: ast.stmt | ast.expr) -> LineEffects:
        line = self.lines[node.lineno]
        line.enclosing_withs = line.enclosing_withs or self._enclosing_withs
        return line

    def _touch(self, node: ast.expr, is_written: bool, is_primitive: bool = False) -> None:
        """A lock, a queue or the like `is_primitive`, and is shared even in a local variable."""
        name = _name_of(node)
        line = self._line_of(node)
        while isinstance(node, ast.Subscript):
            node = node.value
        if isinstance(node, ast.Name):
            if name in self._imported or name in vars(builtins) or name == "self":
                return
            if name in self._private_locals and not is_primitive:
                return
        line.touched.add(name)
        if is_written:
            line.written.add(name)

    def visit_FunctionDef(self, node: ast.FunctionDef | ast.AsyncFunctionDef) -> None:
        outer_locals = self._private_locals
        outer_withs = self._enclosing_withs
        self._private_locals = _private_locals(node)
        self._enclosing_withs = frozenset()
        for statement in node.body:
            self.visit(statement)
        self._private_locals = outer_locals
        self._enclosing_withs = outer_withs

    visit_AsyncFunctionDef = visit_FunctionDef

    def visit_With(self, node: ast.With | ast.AsyncWith) -> None:
        self._line_of(node).with_items = len(node.items)
        for item in node.items:
            self._touch(item.context_expr, is_written=True, is_primitive=True)
            self.visit(item.context_expr)
        outer_withs = self._enclosing_withs
        self._enclosing_withs = outer_withs | {node.lineno}
        for statement in node.body:
            self.visit(statement)
        self._enclosing_withs = outer_withs

    visit_AsyncWith = visit_With

    def visit_If(self, node: ast.If | ast.While) -> None:
        self._line_of(node).is_test = not isinstance(node.test, ast.Constant)
        self.generic_visit(node)

    visit_While = visit_If

    def visit_Await(self, node: ast.Await) -> None:
        self._line_of(node).awaits = True
        self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> None:
        name = _name_of(node.func)
        self._line_of(node).calls.add(name)
        if isinstance(node.func, ast.Attribute):
            is_primitive = name in _WAITING_METHODS or name in HANDOVER_METHODS
            self._touch(node.func.value, is_primitive or name in MUTATING_METHODS, is_primitive)
            self.visit(node.func.value)
        for argument in (*node.args, *node.keywords):
            self.visit(argument)

    def _visit_use(self, node: ast.Name | ast.Attribute | ast.Subscript) -> None:
        self._touch(node, is_written=not isinstance(node.ctx, ast.Load))
        self.generic_visit(node)

    visit_Name = visit_Attribute = visit_Subscript = _visit_use


@functools.lru_cache(maxsize=256)
def _effects_of_text(text: str) -> dict[int, LineEffects]:
    try:
        tree = ast.parse(text)
        visitor = _EffectsVisitor(tree)
        visitor.visit(tree)
    except (SyntaxError, ValueError, RecursionError):
        return defaultdict(LineEffects)
    return visitor.lines


def effects_by_line(lines: list[str]) -> dict[int, LineEffects]:
    """Return the effects of a file's lines, by number. Any other number gives empty effects."""
    return _effects_of_text("\n".join(lines))
