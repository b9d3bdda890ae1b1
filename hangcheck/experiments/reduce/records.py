"""Edits that take apart a class which only holds values. A trial shows if one is wrong."""

import ast
from collections.abc import Collection

from hangcheck.experiments.reduce import calls, syntax
from hangcheck.experiments.reduce.syntax import uid

_PLAIN = "types.SimpleNamespace"


def dissolve(tree: ast.Module, kind: ast.ClassDef, frozen: Collection[int]) -> None:
    """Turn the class's instances into plain namespaces, and move `__init__` to each call."""
    sites = [n for n in ast.walk(tree) if isinstance(n, ast.Call)]
    sites = [n for n in sites if isinstance(n.func, ast.Name) and n.func.id == kind.name]
    fields = [ast.unparse(s.target) for s in kind.body if isinstance(s, ast.AnnAssign)]
    first = kind.body[0]
    if kind.bases or not sites or any(uid(site) in frozen for site in sites):
        return
    if len(fields) == len(kind.body):
        for site in sites:
            site.keywords[:0] = map(ast.keyword, fields, site.args)
            site.func, site.args = syntax.expression(_PLAIN), []
    elif len(kind.body) == len(sites) == 1 and isinstance(first, ast.FunctionDef):
        if first.name != "__init__" or not first.args.args:
            return
        first.name = sites[0].func.id = f"new_{kind.name.lower()}"  # type: ignore[attr-defined]
        instance = first.args.args.pop(0).arg
        first.body.insert(0, syntax.assign(instance, syntax.expression(f"{_PLAIN}()")))
        first.body.append(ast.Return(ast.Name(instance, ast.Load())))
        syntax.rewrite(tree, lambda node: first if node is kind else None)
        calls.inline(tree, first, frozen)
    else:
        return
    tree.body.append(ast.Import([ast.alias("types")]))


def unpack(tree: ast.Module, statement: ast.Assign, frozen: Collection[int]) -> None:
    """A namespace that is used only for its attributes becomes one variable for each."""
    target, value = statement.targets[0], statement.value
    if not (isinstance(target, ast.Name) and isinstance(value, ast.Call)):
        return
    every = list(syntax.uses(tree))
    home = next(scope for name, scope, _ in every if name is target)
    uses = {id(n) for n, scope, _ in every if scope is home and n.id == target.id} - {id(target)}
    parts = [n for n in ast.walk(tree) if isinstance(n, ast.Attribute) and id(n.value) in uses]
    if ast.unparse(value.func) != _PLAIN or len(parts) != len(uses):
        return
    if any(uid(part) in frozen for part in parts):
        return
    taken = {name.id for name, _, _ in every}

    def named(attribute: str | None) -> str:
        return f"{target.id}_{attribute}" if attribute in taken else str(attribute)

    new: dict[int, ast.AST | list[ast.stmt]] = {
        id(p): ast.Name(named(p.attr), p.ctx) for p in parts
    }
    new[id(statement)] = [syntax.assign(named(each.arg), each.value) for each in value.keywords]
    syntax.rewrite(tree, lambda node: new.get(id(node)))
