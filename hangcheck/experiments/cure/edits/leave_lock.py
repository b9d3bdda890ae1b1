"""End a `with` block before the statement that blocks while the lock is held."""

import ast
from collections.abc import Iterator

from hangcheck.experiments.cure.draft import Draft
from hangcheck.experiments.cure.hang import Hang

NAME = "no wait under the lock"
KINDS = ("lock-cycle", "self-deadlock", "callback-deadlock")


def _needs_both(block: ast.With | ast.AsyncWith, rest: list[ast.stmt]) -> bool:
    """Whether the statements use what the block opened, or take a second lock to use its owner."""
    names = [item.optional_vars for item in block.items]
    if isinstance(rest[0], ast.With | ast.AsyncWith):
        locks = (item.context_expr for item in block.items)
        names += [lock.value for lock in locks if isinstance(lock, ast.Attribute)]
    used = {ast.unparse(n) for each in rest for n in ast.walk(each) if isinstance(n, ast.expr)}
    return any(name and ast.unparse(name) in used for name in names)


def propose(hang: Hang) -> Iterator[Draft]:
    for source, statement, frame in (spot for stack in hang.stacks for spot in stack.spots):
        lines = {hold.line for hold in frame.holds}
        lines |= {claim.line for claim in frame.claims if claim.objects}
        for inner in source.around(statement):
            block = source.parents[inner]
            if not isinstance(block, ast.With | ast.AsyncWith):
                continue
            # A lock that a generator holds for the block, such as a file's, is no frame's hold.
            is_lock = block.lineno in lines or isinstance(inner, ast.With | ast.AsyncWith)
            rest = block.body[block.body.index(inner) :]
            if is_lock and rest != block.body and not _needs_both(block, rest):
                lock = source.text(block.items[0].context_expr)
                caveat = f"check that the lines which it moves are safe without `{lock}`"
                draft = Draft(source, f"let go of `{lock}` before line {inner.lineno}", caveat)
                draft.indent(rest, source.margin(block))
                yield draft
            break
