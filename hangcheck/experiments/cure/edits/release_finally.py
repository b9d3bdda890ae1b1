"""Give back what was taken in a `finally`: a release, a `task_done`, or an item of a pool."""

import ast
from collections.abc import Iterator

from hangcheck.experiments.cure.draft import Draft
from hangcheck.experiments.cure.hang import Hang
from hangcheck.experiments.cure.source import MethodCall, Source, last_name
from hangcheck.experiments.reduce import syntax

NAME = "a release in a finally"
KINDS = ("abandoned-lock", "self-deadlock", "orphaned-wait", "dead-worker", "pool-starvation")
_QUEUES = ("queue", "asyncio.queues", "multiprocessing.queues")
_PAIRS = (
    # The method that is awaited, the one that takes, and the one that gives back.
    ("acquire", "acquire", "release"),
    ("join", "get", "task_done"),
    ("join", "get_nowait", "task_done"),
    ("get", "get", "put"),
)


def _guarded(source: Source, take: ast.Attribute, gives: list[MethodCall]) -> list[ast.stmt]:
    """Return the statements from the taking to the last giving back, or to the end of the block."""
    statement = next(source.around(take))
    if isinstance(statement, ast.For | ast.While | ast.If):
        if any(statement in source.around(give.node) for give in gives) or not gives:
            return statement.body
    for opener in source.around(take):
        block = source.block(opener)
        rest = block[block.index(opener) + 1 :]
        having = [s for s in rest if any(s in source.around(give.node) for give in gives)]
        if having or not gives:
            return rest[: rest.index(having[-1]) + 1] if having else rest
    return []


def _draft(source: Source, take: ast.Attribute, method: str) -> Draft | None:
    receiver = source.text(take.value)
    gives = source.calls(method, inside=source.scope(take))
    gives = [give for give in gives if give.receiver == receiver and give.is_whole_statement]
    guarded = _guarded(source, take, gives)
    inside = [g.statement for g in gives if any(s in guarded for s in source.around(g.node))]
    body = guarded[:-1] if inside[-1:] == guarded[-1:] else guarded
    # Only a `task_done` can be missing altogether. A lock may well be released somewhere else.
    if not (body if inside else method == "task_done" and not gives):
        return None
    if not body:
        draft = Draft(source, f"call `{receiver}.{method}()` after line {take.lineno}")
        draft.add_after(next(source.around(take)), f"{receiver}.{method}()")
        return draft
    draft = Draft(source, f"call `{receiver}.{method}()` in a `finally` after line {take.lineno}")
    for statement in inside:
        parent = source.parents[statement]
        if isinstance(parent, ast.Try) and parent.finalbody == [statement] and not parent.handlers:
            draft.unwrap(parent)
        else:
            draft.remove(statement)
    draft.add_finally(body, inside[-1] if inside else f"{receiver}.{method}()")
    return draft


def _takes(hang: Hang, method: str, giving: str) -> Iterator[tuple[Source, ast.Attribute]]:
    """Yield the uses of a method on whatever is given back somewhere, or else is awaited."""
    givers = [(call.source, call.source.scope(call.node), call) for call in hang.calls(giving)]
    places = [(source, scope, {last_name(call.function.value)}) for source, scope, call in givers]
    places += [(source, source.tree, hang.awaited_names) for source in hang.sources.values()]
    for source, scope, names in places:
        for statement in syntax.statements(scope):
            for node in syntax.header(statement):
                if isinstance(node, ast.Attribute) and node.attr == method:
                    if last_name(node.value) in names and any(source.around(node)):
                        yield source, node


def propose(hang: Hang) -> Iterator[Draft]:
    is_at_queue = any(stack.runs_in(module) for stack in hang.stacks for module in _QUEUES)
    for awaited, taking, giving in _PAIRS:
        if awaited in hang.waiting_methods and (is_at_queue or awaited != "join"):
            drafts = (_draft(source, take, giving) for source, take in _takes(hang, taking, giving))
            yield from filter(None, drafts)
