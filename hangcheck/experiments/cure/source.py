"""One of the user's files, read so that an edit can find its place and keep all the rest."""

import ast
import io
import tokenize
import warnings
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from hangcheck.experiments.reduce import syntax


def last_name(node: ast.AST) -> str:
    """Return `lock` for `lock`, `self.lock` and `self.lock[key]`; empty for anything else."""
    if isinstance(node, ast.Subscript):
        return last_name(node.value)
    return node.attr if isinstance(node, ast.Attribute) else getattr(node, "id", "")


def methods_named(nodes: Iterable[ast.AST]) -> set[str]:
    """Return the attributes that the nodes name. In `iter(jobs.get, None)` no call shows `get`."""
    return {node.attr for node in nodes if isinstance(node, ast.Attribute)}


def last_line(node: ast.stmt) -> int:
    return node.end_lineno or node.lineno


class MethodCall(NamedTuple):
    """A call such as `self.lock.release()`, whose receiver is `self.lock`."""

    source: "EditableFile"
    node: ast.Call
    function: ast.Attribute
    statement: ast.stmt

    @property
    def receiver(self) -> str:
        return self.source.text(self.function.value)

    @property
    def receiver_name(self) -> str:
        """The last name of the receiver, which is `lock` for `self.lock`."""
        return last_name(self.function.value)

    @property
    def scope(self) -> ast.Module | syntax.Definition:
        return self.source.scope_of(self.node)

    @property
    def method(self) -> str:
        return self.function.attr

    @property
    def is_whole_statement(self) -> bool:
        """True if the statement is only this call, awaited or not."""
        value = self.statement.value if isinstance(self.statement, ast.Expr) else None
        return self.node is (value.value if isinstance(value, ast.Await) else value)


class EditableFile:
    def __init__(self, path: str, data: bytes) -> None:
        """Parse a file, or raise SyntaxError or ValueError if hangcheck's Python cannot."""
        self.path = path
        self.data = data
        self.encoding = tokenize.detect_encoding(io.BytesIO(data).readline)[0]
        self._text = data.decode(self.encoding)
        self.lines = io.StringIO(self._text, newline="").readlines()
        """Each line has the line end that it has in the file."""
        with warnings.catch_warnings(action="ignore"):
            self.tree = ast.parse(self._text)
        nodes = list(ast.walk(self.tree))
        self.parents = {child: node for node in nodes for child in ast.iter_child_nodes(node)}
        self.imports: dict[str, str] = {}
        """The dotted name that each imported name stands for."""
        for alias in (node for node in nodes if isinstance(node, ast.alias)):
            name = syntax.name_bound_by(alias)
            if module := getattr(self.parents[alias], "module", None):
                self.imports[name] = f"{module}.{alias.name}"
            else:  # `import a.b` binds the package `a`, and `import a.b as c` binds `a.b`.
                self.imports[name] = alias.name if alias.asname else name

    def text(self, node: ast.expr) -> str:
        """Return an expression on one line, as the user wrote it if that is one line."""
        written = ast.get_source_segment(self._text, node)
        return written if written and node.lineno == node.end_lineno else ast.unparse(node)

    def dotted_name(self, node: ast.expr) -> str:
        """Return a full name such as `threading.Lock`, whichever way it was imported."""
        first, dot, rest = ast.unparse(node).partition(".")
        return self.imports.get(first, first) + dot + rest

    def margin_of(self, statement: ast.stmt) -> str:
        """Return the spaces or tabs with which a statement's first line is indented."""
        line = self.lines[statement.lineno - 1]
        return line[: len(line) - len(line.lstrip())]

    def enclosing(self, node: ast.AST) -> Iterator[ast.stmt]:
        """Yield the statements that a node is or lies in, outwards, up to its function."""
        while not isinstance(node, ast.Module | syntax.Definition):
            if isinstance(node, ast.stmt):
                yield node
            node = self.parents[node]

    def scope_of(self, node: ast.AST) -> ast.Module | syntax.Definition:
        """Return the function, class or module in which a node lies."""
        parent = self.parents[node]
        while not isinstance(parent, ast.Module | syntax.Definition):
            parent = self.parents[parent]
        return parent

    def outermost(self, statement: ast.stmt) -> ast.stmt:
        """Return the statement of the function's own body that is or holds this one."""
        return [statement, *self.enclosing(statement)][-1]

    def block_of(self, statement: ast.stmt) -> list[ast.stmt]:
        """Return the list of statements that has this one."""
        return next(each for each in syntax.blocks(self.parents[statement]) if statement in each)

    def statement_at(self, line: int) -> ast.stmt | None:
        """Return the first statement that starts on a line, or else the innermost that has it."""
        having = [s for s in syntax.statements(self.tree) if s.lineno <= line <= last_line(s)]
        return max(having, key=lambda statement: statement.lineno, default=None)

    def method_calls(self, *methods: str, inside: ast.AST | None = None) -> list[MethodCall]:
        """Return the calls of these methods, in the order of the file."""
        found = [
            MethodCall(self, node, node.func, statement)
            for node in ast.walk(inside or self.tree)
            if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute)
            if node.func.attr in methods and (statement := next(self.enclosing(node), None))
        ]
        return sorted(found, key=lambda call: (call.node.lineno, call.node.col_offset))

    def calls_to(self, *names: str) -> list[ast.Call]:
        """Return the calls of whatever has a dotted name that ends in one of these."""
        endings = tuple(f".{name}" for name in names)
        calls = (node for node in ast.walk(self.tree) if isinstance(node, ast.Call))
        return [call for call in calls if f".{self.dotted_name(call.func)}".endswith(endings)]

    def assigned_name(self, value: ast.AST) -> str:
        """Return the variable or attribute to which a value's statement assigns, if any."""
        statement = next(self.enclosing(value), None)
        if isinstance(statement, ast.Assign):
            return last_name(statement.targets[0])
        return last_name(statement.target) if isinstance(statement, ast.AnnAssign) else ""

    def unused_name(self, name: str) -> str:
        """Return the name, with as many underscores added as it takes to be new to the file."""
        nodes = list(ast.walk(self.tree))
        taken = {syntax.name_bound_by(node) for node in nodes} | {
            getattr(n, "id", "") for n in nodes
        }
        while name in taken:
            name += "_"
        return name
