"""End a `with` block before the statement that blocks while the lock is held."""

import ast
from collections.abc import Iterator

from hangcheck.experiments.cure.draft import Draft
from hangcheck.experiments.cure.hang import LocatedHang

NAME = "no wait under the lock"
KINDS = ("lock-cycle", "self-deadlock", "callback-deadlock")


_With = ast.With | ast.AsyncWith


def _must_stay_inside(block: _With, rest: list[ast.stmt]) -> bool:
    """Return True if the statements use what the block opened, or what its lock guards.

    In `with a.lock: ...; with b.lock: a.n -= 1`, the inner block needs both locks.
    """
    protected = [item.optional_vars for item in block.items if item.optional_vars]
    if isinstance(rest[0], _With):
        locks = (item.context_expr for item in block.items)
        protected += [lock.value for lock in locks if isinstance(lock, ast.Attribute)]
    nodes = (node for statement in rest for node in ast.walk(statement))
    used = {ast.unparse(node) for node in nodes if isinstance(node, ast.expr)}
    return not used.isdisjoint(map(ast.unparse, protected))


def propose(hang: LocatedHang) -> Iterator[Draft]:
    for source, statement, frame in hang.frames:
        around = source.enclosing(statement)
        blocking = next((each for each in around if isinstance(source.parents[each], _With)), None)
        if blocking is None or not isinstance(block := source.parents[blocking], _With):
            continue
        locking_lines = {hold.line for hold in frame.holds}
        locking_lines |= {claim.line for claim in frame.claims if claim.objects}
        # A lock that a generator holds for the block, such as a file's, is no frame's hold.
        is_lock = block.lineno in locking_lines or isinstance(blocking, _With)
        rest = block.body[block.body.index(blocking) :]
        if is_lock and rest != block.body and not _must_stay_inside(block, rest):
            lock = source.text(block.items[0].context_expr)
            caveat = f"check that the lines which it moves are safe without `{lock}`"
            draft = Draft(source, f"let go of `{lock}` before line {blocking.lineno}", caveat)
            draft.indent(rest, source.margin_of(block))
            yield draft
