"""Let the other peers wait at a barrier too, where only one branch of an `if` reaches it."""

import ast
from collections.abc import Iterator

from hangcheck.experiments.cure.draft import Draft
from hangcheck.experiments.cure.hang import LocatedHang
from hangcheck.experiments.cure.source import MethodCall
from hangcheck.experiments.reduce import syntax

NAME = "a barrier for every peer"
KINDS = ("collective-mismatch",)


def _statements_that_reach(wait: MethodCall) -> Iterator[tuple[ast.stmt, str]]:
    """Yield the wait's statement, and each statement that calls the wait's function.

    Each comes with the wait as it would be written there. If `def sync(b): b.wait()` is called as
    `sync(gate)`, that is `gate.wait()`.
    """
    source = wait.source
    text = ast.unparse(wait.statement)
    yield wait.statement, text
    if not isinstance(function := wait.scope, syntax.Function):
        return
    parameters = [each.arg for each in function.args.args]
    is_method = isinstance(source.scope_of(function), ast.ClassDef)
    for call in source.calls_to(function.name):
        receiver = [call.func.value] if is_method and isinstance(call.func, ast.Attribute) else []
        arguments = dict(zip(parameters, [*receiver, *call.args], strict=False))
        if statement := next(source.enclosing(call), None):
            yield statement, _with_names_replaced(text, arguments)


def _with_names_replaced(text: str, values: dict[str, ast.expr]) -> str:
    def value_of(node: ast.AST) -> ast.expr | None:
        return values.get(node.id) if isinstance(node, ast.Name) else None

    return ast.unparse(syntax.rewrite(ast.parse(text), value_of))


def propose(hang: LocatedHang) -> Iterator[Draft]:
    for wait in hang.method_calls("wait", "barrier"):
        if not wait.is_whole_statement or wait.receiver_name not in hang.awaited_names:
            continue
        for statement, text in _statements_that_reach(wait):
            branch = wait.source.parents[statement]
            if isinstance(branch, ast.If) and not branch.orelse:
                change = f"wait at `{wait.receiver}` in an `else` of line {branch.lineno} too"
                draft = Draft(wait.source, change)
                draft.add_after(branch, "else:", draft.one_indent + text)
                yield draft
