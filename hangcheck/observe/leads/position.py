"""A line's position in a syntax tree: its statement, the blocks around it, and its function.

A node of `ast` does not know its parent, so a position keeps the whole path from the module.
"""

import ast
import bisect
import itertools
from collections.abc import Iterator
from dataclasses import dataclass

from hangcheck.model.leads import Bypass
from hangcheck.observe.source.syntax import FUNCTION_NODES, nodes_in_scope

Block = ast.stmt | ast.ExceptHandler | ast.match_case
_LOOPS = (ast.While, ast.For, ast.AsyncFor)
_EXITS = {ast.Return: "return", ast.Raise: "raise", ast.Continue: "continue", ast.Break: "break"}


def _blocks_at(node: ast.AST, line: int) -> Iterator[Block]:
    """Yield the statements and clauses directly inside a node that span this line."""
    for name in ("body", "handlers", "orelse", "finalbody", "cases"):
        blocks = getattr(node, name, [])
        start = bisect.bisect_left(blocks, line, key=_last_line)
        yield from itertools.takewhile(lambda block: _first_line(block) <= line, blocks[start:])


def _first_line(block: Block) -> int:
    return block.pattern.lineno if isinstance(block, ast.match_case) else block.lineno


def _last_line(block: Block) -> int:
    return (block.body[-1] if isinstance(block, ast.match_case) else block).end_lineno or 0


def header_nodes(node: ast.AST) -> Iterator[ast.AST]:
    """Yield the nodes of a statement, without the statements inside it."""
    yield node
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, Block):
            yield from ast.walk(child)


@dataclass(frozen=True)
class Position:
    path: tuple[ast.AST, ...]
    """The nodes from the module down to the statement."""

    @property
    def statement(self) -> ast.AST:
        return self.path[-1]

    @property
    def definitions(self) -> list[ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef]:
        """The functions and classes around the statement, the outermost first."""
        return [
            node for node in self.path[:-1] if isinstance(node, (*FUNCTION_NODES, ast.ClassDef))
        ]

    @property
    def scope(self) -> ast.AST:
        """The function that the statement is in, or else its class or module."""
        return self.definitions[-1] if self.definitions else self.path[0]

    @property
    def function(self) -> str:
        """The dotted name of the scope, such as `Worker.finish`."""
        return ".".join(node.name for node in self.definitions) or "<module>"

    @property
    def path_in_scope(self) -> tuple[ast.AST, ...]:
        return self.path[self.path.index(self.scope) :]

    @property
    def lines(self) -> range:
        """The statement's own lines, without those of the statements inside it."""
        numbers = [n.lineno for n in header_nodes(self.statement) if hasattr(n, "lineno")]
        return range(min(numbers, default=0), max(numbers, default=0) + 1)

    def bypasses(self) -> list[Bypass]:
        """Return the ways in which the function can get past the statement, the nearest first."""
        found: list[Bypass] = []
        nodes = self.path_in_scope
        for outer, inner in itertools.pairwise(nodes):
            found += _bypasses_by_condition(outer, inner)
            in_loop = any(isinstance(node, _LOOPS) for node in nodes[: nodes.index(inner)])
            found += _bypasses_by_exit(outer, inner, in_loop)
        return found[::-1]


def positions_at(tree: ast.AST, line: int) -> list[Position]:
    """Return the statements on a line, the outermost first. `if done: break` is two of them."""
    found = []
    todo = [Position((tree,))]
    for position in todo:  # The list grows as it is walked.
        inside = list(_blocks_at(position.statement, line))
        todo += [Position((*position.path, block)) for block in inside]
        shares_line = not inside or getattr(position.statement, "lineno", 0) == line
        if len(position.path) > 1 and shares_line:
            found.append(position)
    return found


def _bypasses_by_condition(outer: ast.AST, inner: ast.AST) -> list[Bypass]:
    """Return a bypass if `outer` runs `inner`, which lies directly inside it, only sometimes."""
    match outer:
        case ast.If() if not _is_main_check(outer):
            return [Bypass(outer.lineno, "if")]
        case ast.ExceptHandler():
            return [Bypass(outer.lineno, "except")]
        case ast.match_case():
            return [Bypass(outer.pattern.lineno, "case")]
        case ast.Try() if inner in outer.orelse:
            return [Bypass(outer.handlers[0].lineno, "except")]
    return []


def _is_main_check(node: ast.If) -> bool:
    """Return True for `if __name__ == "__main__"`, which is no branch that could be at fault."""
    return any(getattr(part, "id", "") == "__name__" for part in ast.walk(node.test))


def _bypasses_by_exit(outer: ast.AST, inner: ast.AST, in_loop: bool) -> list[Bypass]:
    """Return the exits, such as `return`, in the statements above `inner` in its own block.

    An exit in a `try` lies in another block than its `finally`, and so does not bypass that.
    """
    if not isinstance(inner, ast.stmt):
        return []
    blocks = (value for _, value in ast.iter_fields(outer) if isinstance(value, list))
    siblings = next(block for block in blocks if inner in block)
    found = []
    for earlier in siblings[: siblings.index(inner)]:
        if isinstance(earlier, (*FUNCTION_NODES, ast.ClassDef)):
            continue
        # A `break` or `continue` counts only if it belongs to a loop that `inner` is in too.
        leaves_our_loop = in_loop and not isinstance(earlier, _LOOPS)
        for node in nodes_in_scope(earlier):
            if type(node) in _EXITS and isinstance(node, ast.stmt):
                if leaves_our_loop or isinstance(node, ast.Return | ast.Raise):
                    found.append(Bypass(node.lineno, _EXITS[type(node)]))
    return sorted(found, key=lambda bypass: bypass.line)
