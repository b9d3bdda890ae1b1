"""Edits that change a definition together with its uses.

These edits match uses by their spelling, and ignore the order of evaluation. So one may break the
program, which its trial then shows. Each function changes the tree in place, and does nothing where
it does not fit. `frozen` has the numbers of the nodes that no edit may change.
"""

import ast
from collections.abc import Collection

from hangcheck.experiments.reduce import syntax
from hangcheck.experiments.reduce.syntax import number_of

_Arguments = dict[str, ast.expr]
"""The expression that a call gives to each parameter."""


def _mentions_of(tree: ast.AST, name: str) -> list[ast.expr]:
    """Return each variable and each attribute that has this name."""
    return [
        node
        for node in syntax.walk(tree)
        if (isinstance(node, ast.Name) and node.id == name)
        or (isinstance(node, ast.Attribute) and node.attr == name)
    ]


def _class_of(tree: ast.Module, member: ast.AST) -> ast.ClassDef | None:
    classes = (node for node in syntax.statements(tree) if isinstance(node, ast.ClassDef))
    return next((each for each in classes if member in each.body), None)


def _bind_arguments(function: syntax.Function, call: ast.Call, is_bound: bool) -> _Arguments | None:
    """Match a call's arguments to the parameters. Return None if a `*` or `**` is in the way."""
    signature = function.args
    if signature.vararg or signature.kwarg or any(isinstance(a, ast.Starred) for a in call.args):
        return None
    names = [parameter.arg for parameter in (*signature.posonlyargs, *signature.args)]
    arguments = dict(zip(reversed(names), reversed(signature.defaults), strict=False))
    for parameter, default in zip(signature.kwonlyargs, signature.kw_defaults, strict=True):
        if default:
            arguments[parameter.arg] = default
    receiver = [call.func.value] if is_bound and isinstance(call.func, ast.Attribute) else []
    arguments.update(zip(names, [*receiver, *call.args], strict=False))
    return arguments | {keyword.arg: keyword.value for keyword in call.keywords if keyword.arg}


def _only_mention(tree: ast.Module, function: syntax.Function, is_method: bool) -> ast.expr | None:
    """Return the one place outside the function that names it, if there is just one."""
    inside = set(_mentions_of(function, function.name))
    mentions = [
        mention
        for mention in _mentions_of(tree, function.name)
        if isinstance(mention, ast.Attribute) == is_method and mention not in inside
    ]
    return mentions[0] if len(mentions) == 1 else None


def _arguments_at(
    function: syntax.Function, mention: ast.expr, call: ast.Call | None, is_method: bool
) -> _Arguments | None:
    decorators = set(map(ast.unparse, function.decorator_list))
    if call:
        return _bind_arguments(function, call, is_method and "staticmethod" not in decorators)
    if decorators == {"property"} and isinstance(mention, ast.Attribute):
        return {function.args.args[0].arg: mention.value}
    return None


def _rename_clashing_variables(
    tree: ast.Module, function: syntax.Function, call_site: ast.stmt, unchanged: set[str]
) -> dict[str, str]:
    """Rename the function's variables that its caller has too, and return the new names."""
    functions = (node for node in syntax.statements(tree) if isinstance(node, syntax.Function))
    caller = next((each for each in functions if call_site in syntax.nodes_in_scope(each)), tree)
    clashing = syntax.names_bound_in(function) & syntax.names_bound_in(caller)
    new_names = {name: f"{function.name.strip('_')}_{name}" for name in clashing - unchanged}
    for use in syntax.name_uses(tree):
        if use.scope is function:
            use.node.id = new_names.get(use.node.id, use.node.id)
    return new_names


def inline_function(tree: ast.Module, function: syntax.Function, frozen: Collection[int]) -> None:
    """Move the body of a function that has only one caller to that caller.

    With `def double(n): return 2 * n`, the line `print(double(4))` becomes `n = 4; print(2 * n)`.
    """
    is_method = _class_of(tree, function) is not None
    mention = _only_mention(tree, function, is_method)
    if mention is None or number_of(mention) in frozen:
        return
    nodes = syntax.nodes_in_scope(function)
    exits = [node for node in nodes if isinstance(node, ast.Return | ast.Yield | ast.YieldFrom)]
    last = function.body[-1]
    if exits and (exits != [last] or number_of(last) in frozen):
        return
    call_site = next(s for s in syntax.statements(tree) if mention in syntax.header_nodes(s))
    site_nodes = list(syntax.header_nodes(call_site))
    call = next((n for n in site_nodes if isinstance(n, ast.Call) and n.func is mention), None)
    arguments = _arguments_at(function, mention, call, is_method)
    if arguments is None:
        return

    # A variable that is passed under its own name needs no assignment, and keeps that name.
    shared = {name for name, value in arguments.items() if getattr(value, "id", None) == name}
    variables = (node for node in syntax.walk(function) if isinstance(node, ast.Name))
    frozen_names = {variable.id for variable in variables if number_of(variable) in frozen}
    new_names = _rename_clashing_variables(tree, function, call_site, shared | frozen_names)
    body = [
        syntax.assignment(new_names.get(name, name), value)
        for name, value in arguments.items()
        if name not in shared
    ]
    body += [s for s in function.body if not isinstance(s, ast.Return | ast.Global | ast.Nonlocal)]

    replaced: ast.AST = call or mention
    if isinstance(function, ast.AsyncFunctionDef):
        awaits = (node for node in site_nodes if isinstance(node, ast.Await))
        replaced = next((each for each in awaits if each.value is replaced), replaced)
    result = last.value if isinstance(last, ast.Return) else None
    syntax.replace_node(call_site, replaced, result or ast.Constant(None))
    changes: dict[ast.AST, list[ast.stmt]] = {function: [], call_site: [*body, call_site]}
    syntax.rewrite(tree, changes.get)


def other_uses_of(tree: ast.Module, variable: ast.Name) -> list[ast.expr]:
    """Return the other nodes that stand for the same variable as this one."""
    uses = syntax.name_uses(tree)
    scope = next(use.scope for use in uses if use.node is variable)
    same = (use.node for use in uses if use.scope is scope and use.node.id == variable.id)
    return [node for node in same if node is not variable]


def _uses_local_variable(tree: ast.Module, value: ast.expr) -> bool:
    local_nodes = {use.node for use in syntax.name_uses(tree) if use.scope not in (None, tree)}
    return not local_nodes.isdisjoint(syntax.walk(value))


def fold_assignment(tree: ast.Module, statement: ast.Assign, frozen: Collection[int]) -> None:
    """Remove the only assignment of a variable or attribute, and put its value at each use.

    A value such as `Lock()` would make a new object at each use, so it may have only one.
    """
    target, value = statement.targets[0], statement.value
    if isinstance(target, ast.Name):
        uses = other_uses_of(tree, target)
    # A local variable means nothing in the other methods, where the attribute is read.
    elif isinstance(target, ast.Attribute) and not _uses_local_variable(tree, value):
        mentions = _mentions_of(tree, target.attr)
        uses = [node for node in mentions if isinstance(node, ast.Attribute) and node is not target]
    else:
        return
    if any(not syntax.is_read(use) or number_of(use) in frozen for use in uses):
        return
    repeatable = ast.Name | ast.Constant | ast.Attribute
    if len(uses) > 1 and not all(isinstance(node, repeatable) for node in syntax.walk(value)):
        return
    changes: dict[ast.AST, syntax.Replacement] = {use: syntax.clone(value) for use in uses}
    changes[statement] = []
    syntax.rewrite(tree, changes.get)


def _parameters_of(tree: ast.Module, definition: syntax.Definition) -> dict[str, ast.AST]:
    return syntax.parameters_of(definition, is_method=_class_of(tree, definition) is not None)


def unused_parameters(tree: ast.Module, definition: syntax.Definition) -> list[str]:
    """Return the parameters of a function, or the fields of a dataclass, that nothing uses."""
    if not (parameters := _parameters_of(tree, definition)):
        return []
    if isinstance(definition, ast.ClassDef):
        used = {node.attr for node in syntax.walk(tree) if isinstance(node, ast.Attribute)}
    else:
        used = {node.id for node in syntax.walk(definition) if isinstance(node, ast.Name)}
    return [name for name in parameters if name not in used]


def _arguments_for(tree: ast.Module, callee: str, parameter: str, position: int) -> list[ast.AST]:
    """Return what the calls of a function give to one of its parameters."""
    mentions = set(_mentions_of(tree, callee))
    arguments: list[ast.AST] = []
    for call in (node for node in syntax.walk(tree) if isinstance(node, ast.Call)):
        keyword_values = [keyword.value for keyword in call.keywords]
        if call.func in mentions:  # work(a, b)
            arguments += call.args[position : position + 1]
            arguments += [keyword for keyword in call.keywords if keyword.arg == parameter]
        elif not mentions.isdisjoint(keyword_values):  # Thread(target=work, args=(a, b))
            for value in keyword_values:
                if isinstance(value, ast.Tuple | ast.List):
                    arguments += value.elts[position : position + 1]
        elif call.args and call.args[0] in mentions:  # pool.submit(work, a, b)
            arguments += call.args[position + 1 : position + 2]
    return arguments


def drop_parameter(
    tree: ast.Module, definition: syntax.Definition, name: str, frozen: Collection[int]
) -> None:
    """Remove a parameter or a dataclass's field, with its default and its argument in each call."""
    parameters = _parameters_of(tree, definition)
    if name not in parameters:
        return
    position = list(parameters).index(name)
    owner = _class_of(tree, definition)
    callee = owner.name if owner and definition.name == "__init__" else definition.name
    unwanted = _arguments_for(tree, callee, name, position)
    if any(number_of(argument) in frozen for argument in unwanted):
        return
    unwanted.append(parameters[name])
    if isinstance(definition, syntax.Function):
        defaults = dict(zip(reversed(parameters), reversed(definition.args.defaults), strict=False))
        if name in defaults:
            unwanted.append(defaults[name])
    syntax.remove_nodes(tree, unwanted)
