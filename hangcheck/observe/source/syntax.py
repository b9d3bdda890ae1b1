"""A syntax tree with its spelling taken out, and the ways to go through one."""

import ast
import builtins
import functools
from collections.abc import Iterator

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)

Step = str | tuple[str | int, bool]
"""An attribute name, or an index with whether it is the name of a variable."""


def steps_of(node: ast.AST) -> tuple[Step, ...] | None:
    if isinstance(node, ast.Name):
        return (node.id,)
    if isinstance(node, ast.Attribute) and (head := steps_of(node.value)):
        return (*head, node.attr)
    if isinstance(node, ast.Subscript) and (head := steps_of(node.value)):
        if isinstance(node.slice, ast.Name):
            return (*head, (node.slice.id, True))
        if isinstance(node.slice, ast.Constant) and isinstance(node.slice.value, str | int):
            return (*head, (node.slice.value, False))
    return None


def own_nodes(root: ast.AST) -> Iterator[ast.AST]:
    """The nodes below one, those of nested functions aside."""
    todo = list(ast.iter_child_nodes(root))
    while todo:
        node = todo.pop()
        if not isinstance(node, FUNCTIONS):
            yield node
            todo += ast.iter_child_nodes(node)


def called(node: ast.AST) -> str:
    """What the library that has it calls the function; empty for one of the file's own."""
    return str(vars(node).get("callee", ""))


@functools.lru_cache(maxsize=64)
def bound(root: ast.AST) -> frozenset[str]:
    """The variables that are a function's own."""
    nodes = list(own_nodes(root))
    names = {n.id for n in nodes if isinstance(n, ast.Name) and not isinstance(n.ctx, ast.Load)}
    names |= {n.arg for n in nodes if isinstance(n, ast.arg)}
    outer = (n.names for n in nodes if isinstance(n, ast.Global | ast.Nonlocal))
    return frozenset(names.difference(*outer))


class Plain(ast.NodeTransformer):
    """Take out what is only spelling: the aliases of imports, and `n = n + 1` for `n += 1`."""

    def __init__(self, tree: ast.AST) -> None:
        nodes = list(ast.walk(tree))
        aliases = (a for n in nodes if isinstance(n, ast.Import | ast.ImportFrom) for a in n.names)
        self._imported = {alias.asname or alias.name: alias.name for alias in aliases}
        self._own = {n.name for n in nodes if isinstance(n, (*FUNCTIONS, ast.ClassDef))}

    def visit_Call(self, node: ast.Call) -> ast.AST:
        match node.func:
            case ast.Name(name) if name in self._imported:
                vars(node)["callee"] = self._imported[name]
            case ast.Name(name) if name in vars(builtins) and name not in self._own:
                vars(node)["callee"] = name
            case ast.Attribute(_, name):
                is_module = (steps_of(node.func) or ("",))[0] in self._imported
                vars(node)["callee"] = name if is_module or name not in self._own else ""
        return self.generic_visit(node)

    def visit_Assign(self, node: ast.Assign) -> ast.AST:
        match node:
            case ast.Assign([ast.Name() | ast.Attribute() as target], ast.BinOp(left, op, right)):
                for same, step in ((left, right), (right, left)):
                    if isinstance(step, ast.Constant) and steps_of(same) == (
                        steps_of(target) or ()
                    ):
                        return ast.copy_location(ast.AugAssign(target, op, step), node)
        return self.generic_visit(node)
