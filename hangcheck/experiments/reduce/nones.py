"""Tell, without a trial, that None in place of an expression would raise an exception.

The value is followed through assignments, calls, returns and lists, to a place that operates on it:

    jobs = [None]          # The list holds the value,
    for job in jobs:       # which the loop hands to `job`,
        job.start()        # and None has no attribute `start`.
"""

import ast
from typing import NamedTuple

from hangcheck.experiments.reduce import syntax
from hangcheck.experiments.reduce.usage import UsageIndex, Variable

_BUILTINS_THAT_TAKE_NONE = {"print", "str", "repr", "bool", "type", "id", "isinstance"}
_OPERATORS_THAT_TAKE_NONE = (ast.Is, ast.IsNot, ast.Eq, ast.NotEq)
_PARENTS_THAT_REFUSE_NONE = (
    ast.Attribute, ast.Subscript, ast.BinOp, ast.AugAssign, ast.For, ast.AsyncFor, ast.withitem,
    ast.Starred, ast.Await, ast.YieldFrom, ast.Raise, ast.ExceptHandler, syntax.Definition,
)  # fmt: skip


class _Carrier(NamedTuple):
    """An expression that has the value, either as its own or as one of its items."""

    node: ast.AST
    is_container: bool


def would_raise_on_none(expression: ast.AST, usage: UsageIndex) -> bool:
    carriers = [_Carrier(expression, is_container=False)]
    for carrier in carriers:  # The list grows by the places to which the value is passed.
        if not carrier.is_container and _is_operated_on(carrier.node, usage):
            return True
        following = [
            _Carrier(node, carrier.is_container) for node in _copies_of(carrier.node, usage)
        ]
        if carrier.is_container:
            following += [_Carrier(node, False) for node in _items_of(carrier.node, usage)]
        else:
            following += [_Carrier(node, True) for node in _containers_of(carrier.node, usage)]
        carriers += [each for each in following if each not in carriers]
    return False


def _is_operated_on(node: ast.AST, usage: UsageIndex) -> bool:
    parent = usage.parents[node]
    if isinstance(parent, ast.Call):
        function = getattr(parent.func, "id", "")
        is_builtin = function in syntax.PREDEFINED_NAMES and parent.func not in usage.variable_at
        return node is parent.func or (is_builtin and function not in _BUILTINS_THAT_TAKE_NONE)
    if isinstance(parent, ast.Compare):
        return not isinstance(parent.ops[0], _OPERATORS_THAT_TAKE_NONE)
    if isinstance(parent, ast.Assign):
        return isinstance(parent.targets[0], ast.Tuple | ast.List)
    if isinstance(parent, ast.comprehension):
        return node is parent.iter
    if isinstance(parent, ast.keyword):
        return parent.arg is None  # This is `**options`.
    return isinstance(parent, _PARENTS_THAT_REFUSE_NONE)


def _reads_of(target: ast.AST, usage: UsageIndex) -> list[ast.AST]:
    return usage.reads[usage.variable_at[target]] if target in usage.variable_at else []


def _copies_of(node: ast.AST, usage: UsageIndex) -> list[ast.AST]:
    """Return the expressions that get a node's value by an assignment, a return or a call."""
    parent = usage.parents[node]
    if isinstance(parent, ast.Assign):
        return _reads_of(parent.targets[0], usage)
    if isinstance(parent, ast.Return) and isinstance(
        scope := usage.scope_of(node), syntax.Function
    ):
        mentions = usage.reads[usage.variable_of(scope)]
        is_called = {each: getattr(usage.parents[each], "func", None) is each for each in mentions}
        return [usage.parents[each] if is_called[each] else each for each in mentions]
    call = usage.parents[parent] if isinstance(parent, ast.keyword) else parent
    if isinstance(call, ast.Call) and (parameter := _parameter_for(call, node, usage)):
        return usage.reads[parameter]
    return []


def _parameter_for(call: ast.Call, argument: ast.AST, usage: UsageIndex) -> Variable | None:
    """Return the program's own parameter or field that is given this argument."""
    callee = usage.definition_named_by(call.func)
    if isinstance(callee, ast.ClassDef):
        methods = (each for each in callee.body if isinstance(each, ast.FunctionDef))
        callee = next((each for each in methods if each.name == "__init__"), callee)
    scope = callee if isinstance(callee, syntax.Function) else None
    if isinstance(keyword := usage.parents[argument], ast.keyword):
        return (
            Variable(scope, keyword.arg or "") if callee or syntax.makes_namespace(call) else None
        )
    if callee is None:
        return None
    names = syntax.parameters_of(callee, isinstance(usage.scope_of(callee), ast.ClassDef))
    pairs = zip(names, call.args, strict=False)
    return next((Variable(scope, name) for name, given in pairs if given is argument), None)


def _containers_of(node: ast.AST, usage: UsageIndex) -> list[ast.AST]:
    parent = usage.parents[node]
    if isinstance(parent, ast.List | ast.ListComp | ast.GeneratorExp | ast.Dict | ast.DictComp):
        return [parent]
    if isinstance(parent, ast.Call) and isinstance(parent.func, ast.Attribute):
        if parent.func.attr == "append":
            return _reads_of(parent.func.value, usage)
    return []


def _items_of(container: ast.AST, usage: UsageIndex) -> list[ast.AST]:
    parent = usage.parents[container]
    if isinstance(parent, ast.For | ast.comprehension) and container is parent.iter:
        return _reads_of(parent.target, usage)
    if isinstance(parent, ast.Subscript) and container is parent.value and syntax.is_read(parent):
        return [parent]
    return []
