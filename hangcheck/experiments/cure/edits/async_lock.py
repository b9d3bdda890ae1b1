"""Use asyncio's lock, where a coroutine blocks its loop on a thread's lock that another holds."""

import ast
from collections.abc import Iterator

from hangcheck.experiments.cure.draft import Draft
from hangcheck.experiments.cure.hang import LocatedHang
from hangcheck.experiments.cure.source import last_name

NAME = "an asyncio lock"
KINDS = ("self-deadlock", "lock-cycle", "callback-deadlock")
_CAVEAT = "check that no other thread uses that lock"


def propose(hang: LocatedHang) -> Iterator[Draft]:
    for source, wait, _ in hang.waits:
        if not isinstance(wait, ast.With) or len(wait.items) > 1:
            continue
        name = last_name(wait.items[0].context_expr)
        blocks = [node for node in ast.walk(source.tree) if isinstance(node, ast.With)]
        blocks = [each for each in blocks if last_name(each.items[0].context_expr) == name]
        # Only a coroutine can use `async with`.
        if not all(isinstance(source.scope_of(each), ast.AsyncFunctionDef) for each in blocks):
            continue
        for creation in source.calls_to("threading.Lock"):
            if source.assigned_name(creation) == name:
                draft = Draft(source, f"make `{name}` an asyncio.Lock", _CAVEAT)
                draft.replace(creation.func, draft.import_name("asyncio.Lock"))
                for block in blocks:
                    draft.splice(block.lineno, block.col_offset, block.col_offset, "async ")
                yield draft
