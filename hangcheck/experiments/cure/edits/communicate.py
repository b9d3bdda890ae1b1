"""Read a child's pipes together with `communicate`, where one fills while its parent waits."""

import ast
from collections.abc import Iterator

from hangcheck.experiments.cure.draft import Draft
from hangcheck.experiments.cure.hang import LocatedHang, SourceFrame

NAME = "communicate"
KINDS = ("pipe-deadlock",)
_PIPES = ("stdout", "stderr")


def _use_communicate(wait: SourceFrame, child: str, is_async: bool) -> Draft | None:
    """Return the edit, if all that the function does with the pipes is to read them whole."""
    source, statement, _ = wait
    draft = Draft(source, f"read the pipes of `{child}` with `communicate()`")
    variables: dict[str, str] = {}
    for pipe in ast.walk(source.scope_of(statement)):
        if not isinstance(pipe, ast.Attribute) or pipe.attr not in _PIPES:
            continue
        if source.text(pipe.value) != child:
            continue
        read = source.parents[source.parents[pipe]]
        if not isinstance(read, ast.Call) or ast.unparse(read) != f"{ast.unparse(pipe)}.read()":
            return None
        if read.lineno < statement.lineno:
            return None
        variables[pipe.attr] = source.unused_name(f"child_{pipe.attr}")
        outer = source.parents[read]
        draft.replace(outer if isinstance(outer, ast.Await) else read, variables[pipe.attr])
    line = f"await {child}.communicate()" if is_async else f"{child}.communicate()"
    if variables:
        line = f"{', '.join(variables.get(name, '_') for name in _PIPES)} = {line}"
    draft.add_before(statement, line)
    return draft


def propose(hang: LocatedHang) -> Iterator[Draft]:
    for wait in hang.waits:
        for call in wait.method_calls("wait", "read"):
            child = call.function.value
            if isinstance(child, ast.Attribute) and child.attr in _PIPES:
                child = child.value
            is_async = isinstance(wait.source.parents[call.node], ast.Await)
            if draft := _use_communicate(wait, wait.source.text(child), is_async):
                yield draft
