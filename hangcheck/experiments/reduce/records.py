"""Edits that take apart a class which only holds values, in two steps.

    pair = Pair(1, 2)   ->   pair = types.SimpleNamespace(left=1, right=2)   ->   left = 1
                                                                                  right = 2

As in `calls.py`, an edit changes the tree in place, and its trial shows if it was wrong.
"""

import ast
from collections.abc import Collection

from hangcheck.experiments.reduce import calls, syntax
from hangcheck.experiments.reduce.syntax import NAMESPACE, number_of


def _only_has_init(record: ast.ClassDef) -> bool:
    first = record.body[0]
    is_init = isinstance(first, ast.FunctionDef) and first.name == "__init__" and first.args.args
    return bool(is_init) and len(record.body) == 1


def _turn_init_into_factory(record: ast.ClassDef) -> ast.FunctionDef:
    """Make the class's `__init__` a function that fills a new namespace and returns it."""
    factory = record.body[0]
    assert isinstance(factory, ast.FunctionDef)
    factory.name = f"new_{record.name.lower()}"
    instance = factory.args.args.pop(0).arg
    factory.body.insert(0, syntax.assignment(instance, syntax.parse_expression(f"{NAMESPACE}()")))
    factory.body.append(ast.Return(ast.Name(instance, ast.Load())))
    return factory


def dissolve_class(tree: ast.Module, record: ast.ClassDef, frozen: Collection[int]) -> None:
    """Make plain namespaces of the instances of a class that has only fields or an `__init__`."""
    all_calls = (node for node in syntax.walk(tree) if isinstance(node, ast.Call))
    creations = [call for call in all_calls if getattr(call.func, "id", None) == record.name]
    if record.bases or not creations or any(number_of(call) in frozen for call in creations):
        return
    fields = [ast.unparse(each.target) for each in record.body if isinstance(each, ast.AnnAssign)]
    if len(fields) == len(record.body):
        for call in creations:
            call.keywords[:0] = map(ast.keyword, fields, call.args)
            call.args = []
            call.func = syntax.parse_expression(NAMESPACE)
    elif _only_has_init(record) and len(creations) == 1:
        factory = _turn_init_into_factory(record)
        creations[0].func = ast.Name(factory.name, ast.Load())
        syntax.replace_node(tree, record, factory)
        calls.inline_function(tree, factory, frozen)
    else:
        return
    tree.body.append(ast.Import([ast.alias("types")]))  # `tidy` moves it to the top.


def unpack_namespace(tree: ast.Module, statement: ast.Assign, frozen: Collection[int]) -> None:
    """Replace a namespace that is used only for its attributes by one variable for each."""
    target, value = statement.targets[0], statement.value
    if not isinstance(target, ast.Name) or not isinstance(value, ast.Call):
        return
    if not syntax.makes_namespace(value):
        return
    uses = set(calls.other_uses_of(tree, target))
    nodes = list(syntax.walk(tree))
    attributes = [node for node in nodes if isinstance(node, ast.Attribute) and node.value in uses]
    if len(attributes) != len(uses) or any(number_of(each) in frozen for each in attributes):
        return
    taken_names = {node.id for node in nodes if isinstance(node, ast.Name)}

    def variable_for(attribute: str | None) -> str:
        return f"{target.id}_{attribute}" if attribute in taken_names else str(attribute)

    changes: dict[ast.AST, syntax.Replacement] = {
        attribute: ast.Name(variable_for(attribute.attr), attribute.ctx) for attribute in attributes
    }
    changes[statement] = [syntax.assignment(variable_for(k.arg), k.value) for k in value.keywords]
    syntax.rewrite(tree, changes.get)
