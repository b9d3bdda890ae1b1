"""Wait for room in a bounded queue, where the end marker is dropped when the queue is full."""

import ast
from collections.abc import Iterator

from hangcheck.experiments.cure.draft import Draft
from hangcheck.experiments.cure.edits import markers
from hangcheck.experiments.cure.hang import Hang

NAME = "an end marker that waits for room"
KINDS = ("orphaned-wait", "dead-worker", "exit-blocked")


def propose(hang: Hang) -> Iterator[Draft]:
    is_async = any(stack.runs_in("asyncio.queues") for stack in hang.stacks)
    for call in markers.sends(hang, "put_nowait"):
        if is_async and not isinstance(call.source.scope(call.node), ast.AsyncFunctionDef):
            continue
        node = call.node
        draft = Draft(call.source, f"send the end marker of line {node.lineno} with `put`")
        draft.splice(node.lineno, node.col_offset, node.col_offset, "await " * is_async)
        draft.rename(call.function, "put")
        yield draft
