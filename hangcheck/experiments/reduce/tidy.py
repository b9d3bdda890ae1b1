"""Remove the code that an edit has left unused or unusable.

This is done after each edit and before its trial, so one trial can remove a call, the function
that it called, and that function's imports. Each function changes the tree in place. `kept` numbers
the statements that must stay as they are.
"""

import ast
import sys
from collections.abc import Callable, Collection

from hangcheck.experiments.reduce import syntax

_MAY_HAVE_EFFECT = (
    ast.Call, ast.Await, ast.Yield, ast.YieldFrom, ast.NamedExpr, ast.Subscript, ast.BinOp,
)  # fmt: skip
_DATACLASS_MARKERS = {"ClassVar", "InitVar", "KW_ONLY"}


def _may_have_effect(node: ast.AST) -> bool:
    return isinstance(node, _MAY_HAVE_EFFECT) and not syntax.makes_namespace(node)


def _has_no_effect(expression: ast.expr) -> bool:
    nodes = syntax.walk(expression)
    is_arithmetic = all(isinstance(node, ast.Constant | ast.BinOp) for node in nodes)
    if is_arithmetic or isinstance(expression, ast.Lambda):
        return True
    return not any(map(_may_have_effect, nodes))


def _is_empty(block: list[ast.stmt]) -> bool:
    return all(isinstance(statement, ast.Pass) for statement in block)


def _remove_spare_passes(node: ast.AST) -> None:
    for field in syntax.BLOCK_FIELDS:
        if isinstance(block := getattr(node, field, None), list) and block:
            others = [statement for statement in block if not isinstance(statement, ast.Pass)]
            block[:] = block[:1] if field == "body" and not others else others


def _has_only_own_bases(kind: ast.ClassDef, classes: dict[str, ast.ClassDef]) -> bool:
    others = {name: other for name, other in classes.items() if other is not kind}
    bases = [others.get(ast.unparse(base)) for base in kind.bases]
    return all(base and _has_only_own_bases(base, others) for base in bases)


class _UnusedCodeSweep:
    """One pass over a tree, which goes by what the tree used when the pass began."""

    def __init__(self, tree: ast.Module, kept: Collection[int]) -> None:
        self._kept = kept
        self.has_changed = False
        uses = syntax.name_uses(tree)
        self._scope_of = {use.node: use.scope for use in uses}
        self._used_variables = {
            (use.scope, use.node.id)
            for use in uses
            if not isinstance(use.node.ctx, ast.Store) or syntax.number_of(use.statement) in kept
        }
        self._used_names = {name for _, name in self._used_variables}
        self._used_attributes: set[str] = set()
        classes: dict[str, ast.ClassDef] = {}
        for node in syntax.walk(tree):
            if isinstance(node, ast.Attribute) and syntax.is_read(node):
                self._used_attributes.add(node.attr)
            elif isinstance(node, ast.Constant) and isinstance(node.value, str):
                self._used_attributes.add(node.value)  # The string may be given to `getattr`.
            elif isinstance(node, ast.ClassDef):
                classes[node.name] = node
        self._class_members = {member for each in classes.values() for member in each.body}
        # A library may call the methods of a subclass of its own, as `Thread` calls `run`, and read
        # its attributes. So only the members of the other classes can be known to be unused.
        self._in_standalone_class = {
            node
            for each in classes.values()
            if _has_only_own_bases(each, classes)
            for node in syntax.walk(each)
        }

    def replacement_for(self, node: ast.AST) -> list[ast.stmt] | None:
        _remove_spare_passes(node)
        if not isinstance(node, ast.stmt) or syntax.number_of(node) in self._kept:
            return None
        replacement = self._simplified(node)
        self.has_changed |= replacement is not None
        return replacement

    def _simplified(self, node: ast.stmt) -> list[ast.stmt] | None:
        if isinstance(node, ast.Import | ast.ImportFrom):
            return self._without_unused_imports(node)
        if isinstance(node, syntax.Definition):
            return [] if self._is_unused_definition(node) else None
        if isinstance(node, ast.Assign | ast.AugAssign):
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            return [ast.Expr(node.value)] if all(map(self._is_never_read, targets)) else None
        if isinstance(node, ast.Expr):
            return [] if _has_no_effect(node.value) else None
        if isinstance(node, ast.If) and isinstance(node.test, ast.Constant):
            return node.body if node.test.value else node.orelse
        if isinstance(node, ast.If) and _is_empty(node.body + node.orelse):
            return [ast.Expr(node.test)]
        if isinstance(node, ast.Try) and not node.handlers and _is_empty(node.finalbody):
            return node.body + node.orelse
        return None

    def _without_unused_imports(self, node: ast.Import | ast.ImportFrom) -> list[ast.stmt] | None:
        used = [
            alias
            for alias in node.names
            if alias.name == "*" or syntax.name_bound_by(alias) in self._used_names
        ]
        if len(used) == len(node.names) or syntax.is_future_import(node):
            return None
        node.names = used
        return [node] if used else []

    def _is_unused_definition(self, node: syntax.Definition) -> bool:
        if node.name in self._used_names:
            return False
        if node in self._class_members:
            may_be_called_unseen = (
                node.name.startswith("__") or node not in self._in_standalone_class
            )
            return not may_be_called_unseen and node.name not in self._used_attributes
        # Any other decorator may register the function, as `@app.route` does.
        return all("dataclass" in ast.unparse(decorator) for decorator in node.decorator_list)

    def _is_never_read(self, target: ast.expr) -> bool:
        if isinstance(target, ast.Attribute):
            is_own = target in self._in_standalone_class and ast.unparse(target.value) == "self"
            return is_own and target.attr not in self._used_attributes
        if not isinstance(target, ast.Name):
            return False
        scope = self._scope_of.get(target)
        if scope is None or isinstance(scope, ast.ClassDef):  # That is read as an attribute.
            return False
        return (scope, target.id) not in self._used_variables


def _is_standard(module: str) -> bool:
    return module.partition(".")[0] in sys.stdlib_module_names


def _gather_imports(tree: ast.Module) -> None:
    """Merge the standard library's imports at the top, and drop repeats of the other imports.

    The others stay where they are, since a package may read a setting when it is imported.
    """
    whole_modules: dict[str, ast.alias] = {}
    members_by_module: dict[str, dict[str, ast.alias]] = {}
    others: dict[object, ast.stmt] = {}
    for node in tree.body:
        if isinstance(node, ast.ImportFrom) and node.module and _is_standard(node.module):
            members = members_by_module.setdefault(node.module, {})
            members.update({ast.unparse(alias): alias for alias in node.names})
        elif isinstance(node, ast.Import) and all(_is_standard(a.name) for a in node.names):
            whole_modules.update({ast.unparse(alias): alias for alias in node.names})
        elif isinstance(node, ast.Import | ast.ImportFrom):
            others.setdefault(ast.unparse(node), node)
        elif not isinstance(node, ast.Pass):
            others[node] = node
    imports: list[ast.stmt] = [
        ast.ImportFrom(module, list(members_by_module[module].values()), 0)
        for module in sorted(members_by_module)
    ]
    if whole_modules:
        position = 1 if "__future__" in members_by_module else 0
        imports.insert(position, ast.Import([whole_modules[n] for n in sorted(whole_modules)]))
    tree.body = [*imports, *others.values()]


def remove_unused_code(tree: ast.Module, kept: Collection[int]) -> ast.Module:
    """Remove unused imports, definitions and assignments, and statements that do nothing."""
    while True:
        sweep = _UnusedCodeSweep(tree, kept)
        syntax.rewrite(tree, sweep.replacement_for)
        if not sweep.has_changed:
            _gather_imports(tree)
            return tree


def remove_annotations(tree: ast.Module, kept: Collection[int]) -> ast.Module:
    """Remove type hints. One in a class body may make a field, so it only becomes `object`."""
    classes = (node for node in syntax.statements(tree) if isinstance(node, ast.ClassDef))
    class_members = {member for each in classes for member in each.body}

    def without_annotation(node: ast.AST) -> list[ast.stmt] | None:
        if isinstance(node, ast.arg):
            node.annotation = None
        elif isinstance(node, syntax.Function):
            node.returns = None
        elif isinstance(node, ast.AnnAssign) and syntax.number_of(node) not in kept:
            if node not in class_members:
                return [ast.Assign([node.target], node.value, lineno=0)] if node.value else []
            words = ast.unparse(node.annotation).replace("[", ".").split(".")
            if _DATACLASS_MARKERS.isdisjoint(words):
                node.annotation = ast.Name("object", ast.Load())
        return None

    return syntax.rewrite(tree, without_annotation)


def remove_orphans(
    tree: ast.Module, orphans_in: Callable[[ast.Module], list[ast.AST]], kept: Collection[int]
) -> bool:
    """Remove each statement that uses something which has gone, until `orphans_in` finds none.

    Return False if such a statement must be kept, since the tree could then only raise an error.
    """
    while orphans := orphans_in(tree):
        inner = (statement for orphan in orphans for statement in syntax.statements(orphan))
        if any(syntax.number_of(statement) in kept for statement in inner):
            return False
        syntax.remove_nodes(tree, orphans)
    return True
