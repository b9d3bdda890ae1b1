"""Give back what was taken in a `finally`: a release, a `task_done`, or an item of a pool."""

import ast
from collections.abc import Iterator

from hangcheck.experiments.cure.draft import Draft
from hangcheck.experiments.cure.hang import LocatedHang
from hangcheck.experiments.cure.source import EditableFile, MethodCall, last_name
from hangcheck.experiments.reduce import syntax

NAME = "a release in a finally"
KINDS = ("abandoned-lock", "self-deadlock", "orphaned-wait", "dead-worker", "pool-starvation")
_QUEUE_MODULES = ("queue", "asyncio.queues", "multiprocessing.queues")
_METHODS = (
    # The method that is awaited, the one that takes, and the one that gives back.
    ("acquire", "acquire", "release"),
    ("join", "get", "task_done"),
    ("join", "get_nowait", "task_done"),
    ("get", "get", "put"),
)


def _contains_any(statement: ast.stmt, calls: list[MethodCall]) -> bool:
    return any(statement in call.source.enclosing(call.node) for call in calls)


def _statements_to_guard(
    source: EditableFile, take: ast.Attribute, give_backs: list[MethodCall]
) -> list[ast.stmt]:
    """Return the statements from the taking to the last giving back, or to the end of the block."""
    taking = next(source.enclosing(take))
    # In `for job in iter(jobs.get, None):` or `if lock.acquire():`, the body is what holds it.
    if isinstance(taking, ast.For | ast.While | ast.If):
        if not give_backs or _contains_any(taking, give_backs):
            return taking.body
    for around_take in source.enclosing(take):
        block = source.block_of(around_take)
        following = block[block.index(around_take) + 1 :]
        if not give_backs:
            return following
        if giving := [each for each in following if _contains_any(each, give_backs)]:
            return following[: following.index(giving[-1]) + 1]
    return []


def _move_into_finally(source: EditableFile, take: ast.Attribute, method: str) -> Draft | None:
    """Replace the calls of `method` that follow a taking by one call in a `finally`."""
    receiver = source.text(take.value)
    call = f"{receiver}.{method}()"
    calls = source.method_calls(method, inside=source.scope_of(take))
    give_backs = [each for each in calls if each.receiver == receiver and each.is_whole_statement]
    guarded = _statements_to_guard(source, take, give_backs)
    moved = [
        give_back.statement
        for give_back in give_backs
        if any(_contains_any(statement, [give_back]) for statement in guarded)
    ]
    if moved:
        if moved[-1] is guarded[-1]:
            guarded = guarded[:-1]
        if not guarded:  # Nothing lies between the taking and the giving back.
            return None
    # Only a `task_done` can be missing altogether. A lock may well be released somewhere else.
    elif give_backs or method != "task_done":
        return None
    elif not guarded:
        draft = Draft(source, f"call `{call}` after line {take.lineno}")
        draft.add_after(next(source.enclosing(take)), call)
        return draft
    draft = Draft(source, f"call `{call}` in a `finally` after line {take.lineno}")
    for statement in moved:
        parent = source.parents[statement]
        if isinstance(parent, ast.Try) and parent.finalbody == [statement] and not parent.handlers:
            draft.unwrap(parent)  # That `try` was there only for this call.
        else:
            draft.remove(statement)
    draft.add_finally(guarded, moved[-1] if moved else call)
    return draft


def _uses_of_method(
    source: EditableFile, scope: ast.AST, method: str, receivers: set[str]
) -> Iterator[tuple[EditableFile, ast.Attribute]]:
    for statement in syntax.statements(scope):
        for node in syntax.header_nodes(statement):
            if isinstance(node, ast.Attribute) and node.attr == method:
                # A decorator or a default value lies in no statement that could be guarded.
                if last_name(node.value) in receivers and any(source.enclosing(node)):
                    yield source, node


def _takes(
    hang: LocatedHang, taking: str, giving: str
) -> Iterator[tuple[EditableFile, ast.Attribute]]:
    """Yield each taking of what its function gives back, and then of what is awaited."""
    for call in hang.method_calls(giving):
        yield from _uses_of_method(call.source, call.scope, taking, {call.receiver_name})
    for source in hang.sources.values():
        yield from _uses_of_method(source, source.tree, taking, hang.awaited_names)


def propose(hang: LocatedHang) -> Iterator[Draft]:
    for awaited, taking, giving in _METHODS:
        if awaited not in hang.waiting_methods:
            continue
        if awaited == "join" and not any(map(hang.runs_in, _QUEUE_MODULES)):
            continue  # Threads and processes have a `join` too.
        for source, take in _takes(hang, taking, giving):
            if draft := _move_into_finally(source, take, giving):
                yield draft
