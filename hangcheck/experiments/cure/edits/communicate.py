"""Read a child's pipes together with `communicate`, where one fills while its parent waits."""

import ast
from collections.abc import Iterator

from hangcheck.experiments.cure.draft import Draft
from hangcheck.experiments.cure.hang import Hang, Spot

NAME = "communicate"
KINDS = ("pipe-deadlock",)
_PIPES = ("stdout", "stderr")


def _draft(spot: Spot, child: str, is_async: bool) -> Draft | None:
    """Return the edit, if all that the function does with the pipes is to read them whole."""
    source = spot.source
    draft = Draft(source, f"read the pipes of `{child}` with `communicate()`")
    names = dict.fromkeys(_PIPES, "_")
    for pipe in ast.walk(source.scope(spot.statement)):
        if isinstance(pipe, ast.Attribute) and pipe.attr in _PIPES:
            if source.text(pipe.value) != child:
                continue
            read = source.parents[source.parents[pipe]]
            if not isinstance(read, ast.Call) or ast.unparse(read) != f"{ast.unparse(pipe)}.read()":
                return None
            if read.lineno < spot.statement.lineno:
                return None
            names[pipe.attr] = source.unused_name(f"child_{pipe.attr}")
            outer = source.parents[read]
            draft.replace(outer if isinstance(outer, ast.Await) else read, names[pipe.attr])
    targets = f"{', '.join(names.values())} = " if set(names.values()) != {"_"} else ""
    draft.add_before(spot.statement, f"{targets}{'await ' * is_async}{child}.communicate()")
    return draft


def propose(hang: Hang) -> Iterator[Draft]:
    for spot in hang.waits:
        for call in spot.calls("wait", "read"):
            child = call.function.value
            if isinstance(child, ast.Attribute) and child.attr in _PIPES:
                child = child.value
            is_async = isinstance(spot.source.parents[call.node], ast.Await)
            if draft := _draft(spot, spot.source.text(child), is_async):
                yield draft
