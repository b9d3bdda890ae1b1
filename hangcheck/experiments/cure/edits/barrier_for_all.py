"""Let the other peers wait at a barrier too, where only one branch of an `if` reaches it."""

import ast
from collections.abc import Iterator

from hangcheck.experiments.cure.draft import Draft
from hangcheck.experiments.cure.hang import Hang
from hangcheck.experiments.cure.source import MethodCall, last_name
from hangcheck.experiments.reduce import syntax

NAME = "a barrier for every peer"
KINDS = ("collective-mismatch",)


def _ways_to(wait: MethodCall) -> Iterator[tuple[ast.stmt, str]]:
    """Yield the wait's statement and its function's callers, with the wait in the names of each."""
    source, text = wait.source, ast.unparse(wait.statement)
    yield wait.statement, text
    if not isinstance(function := source.scope(wait.node), syntax.Function):
        return
    parameters = [each.arg for each in function.args.args]
    for call in source.calls_of(function.name):
        is_method = isinstance(source.scope(function), ast.ClassDef)
        owner = [call.func.value] if is_method and isinstance(call.func, ast.Attribute) else []
        given = dict(zip(parameters, [*owner, *call.args], strict=False))
        for statement in list(source.around(call))[:1]:
            yield statement, _with_names_replaced(text, given)


def _with_names_replaced(text: str, given: dict[str, ast.expr]) -> str:
    return ast.unparse(syntax.rewrite(ast.parse(text), lambda n: given.get(getattr(n, "id", ""))))


def propose(hang: Hang) -> Iterator[Draft]:
    for wait in hang.calls("wait", "barrier"):
        if not wait.is_whole_statement or last_name(wait.function.value) not in hang.awaited_names:
            continue
        for statement, text in _ways_to(wait):
            branch = wait.source.parents[statement]
            if isinstance(branch, ast.If) and not branch.orelse:
                change = f"wait at `{wait.receiver}` in an `else` of line {branch.lineno} too"
                draft = Draft(wait.source, change)
                draft.add_after(branch, "else:", draft.step + text)
                yield draft
