"""An edit of one file, made on its text so that comments, layout and line ends stay.

Each change names its place by the original's nodes and lines, and all are applied at the end. So an
edit never has to count how far its earlier changes have moved the later ones.
"""

import ast
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from hangcheck.experiments.cure.source import Source, last_line
from hangcheck.experiments.reduce import syntax


class _Row(NamedTuple):
    text: str
    origin: int = 0
    """The row's line in the original; 0 for a new one."""


class Draft:
    def __init__(self, source: Source, change: str, caveat: str = "") -> None:
        self.source, self.change = source, change
        self.caveat = caveat
        """What the user must check, since no run can show it."""
        self.is_possible = True
        """False once a change has met a layout that it cannot keep, such as `a; b` on one line."""
        self._splices: dict[int, list[tuple[int, int, str]]] = defaultdict(list)
        self._margins: dict[int, list[tuple[str, str]]] = defaultdict(list)
        self._added: dict[int, list[_Row]] = defaultdict(list)
        """The rows that go below each line of the original."""
        self._removed: set[int] = set()
        first = source.lines[0]
        self._line_end = first[len(first.rstrip("\r\n")) :] or "\n"
        margins = map(source.margin, syntax.statements(source.tree))
        self.step = next(filter(None, margins), "    ")
        """One level of the file's indentation."""
        texts = (n for n in ast.walk(source.tree) if isinstance(n, ast.Constant | ast.JoinedStr))
        self._in_strings = {
            line for n in texts for line in range(n.lineno + 1, (n.end_lineno or 0) + 1)
        }

    def splice(self, line: int, start: int, end: int, text: str) -> None:
        """Replace a part of a line. Columns count UTF-8 bytes, as those of `ast` do."""
        self._splices[line].append((start, end, text))

    def replace(self, node: ast.expr, text: str) -> None:
        self.is_possible &= node.lineno == node.end_lineno
        self.splice(node.lineno, node.col_offset, node.end_col_offset or 0, text)

    def rename(self, attribute: ast.Attribute, name: str) -> None:
        end = attribute.end_col_offset or 0
        self.splice(attribute.end_lineno or 0, end - len(attribute.attr.encode()), end, name)

    def _lines(self, statement: ast.stmt) -> range:
        """Return a statement's lines with the comments above it, which it must not share."""
        lines, first, last = self.source.lines, statement.lineno, last_line(statement)
        rest = lines[last - 1].encode()[statement.end_col_offset :].strip()
        self.is_possible &= statement.col_offset == len(self.source.margin(statement))
        self.is_possible &= rest[:1] in (b"", b"#")
        if decorators := getattr(statement, "decorator_list", None):
            first = decorators[0].lineno
        comment = f"{self.source.margin(statement)}#"
        while first > 2 and lines[first - 2].startswith(comment):
            if first - 1 in self._in_strings:
                break
            first -= 1
        return range(first, last + 1)

    def _add(self, below: int, margin: str, texts: Sequence[str]) -> None:
        self._added[below] += [_Row(margin * bool(text) + text + self._line_end) for text in texts]

    def add_before(self, statement: ast.stmt, *texts: str) -> None:
        self._add(self._lines(statement)[0] - 1, self.source.margin(statement), texts)

    def add_after(self, statement: ast.stmt, *texts: str) -> None:
        self._add(self._lines(statement)[-1], self.source.margin(statement), texts)

    def _shifted(self, line: int, text: str, old: str, new: str) -> str:
        is_code = text.strip() and text.startswith(old) and line not in self._in_strings
        return new + text.removeprefix(old) if is_code else text

    def indent(self, statements: Sequence[ast.stmt], margin: str | None = None) -> None:
        """Give neighbouring statements this margin, or by default one more level."""
        old = self.source.margin(statements[0])
        for line in range(self._lines(statements[0])[0], self._lines(statements[-1])[-1] + 1):
            self._margins[line].append((old, old + self.step if margin is None else margin))

    def wrap(self, statements: Sequence[ast.stmt], header: str) -> None:
        self.add_before(statements[0], header)
        self.indent(statements)

    def unwrap(self, statement: ast.With | ast.AsyncWith | ast.Try) -> None:
        """Leave only a statement's body, in that statement's place."""
        above = range(statement.lineno, self._lines(statement.body[0])[0])
        below = range(last_line(statement.body[-1]) + 1, last_line(statement) + 1)
        lines = self.source.lines
        self._removed.update(n for n in (*above, *below) if lines[n - 1].lstrip()[:1] != "#")
        self.indent(statement.body, self.source.margin(statement))

    def remove(self, statement: ast.stmt) -> None:
        self._removed.update(self._lines(statement))
        if len(self.source.block(statement)) == 1:
            self.add_before(statement, "pass")

    def copy_after(self, statement: ast.stmt, anchor: ast.stmt, is_deeper: bool = False) -> None:
        """Repeat a statement below the anchor, at its margin or one level deeper."""
        old, new = self.source.margin(statement), self.source.margin(anchor) + self.step * is_deeper
        self._added[self._lines(anchor)[-1]] += [
            _Row(self._shifted(line, self.source.lines[line - 1], old, new), line)
            for line in self._lines(statement)
        ]

    def add_finally(self, statements: Sequence[ast.stmt], final: ast.stmt | str) -> None:
        """Put statements in a `try`, with a new line or a copy of a statement as its `finally`."""
        self.wrap(statements, "try:")
        self.add_after(statements[-1], "finally:")
        if isinstance(final, str):
            self.add_after(statements[-1], self.step + final)
        else:
            self.copy_after(final, statements[-1], is_deeper=True)

    def imported(self, dotted: str) -> str:
        """Return how the file spells a module's member, and import the module if need be."""
        module, _, member = dotted.rpartition(".")
        body = self.source.tree.body
        imports = [s for s in body if isinstance(s, ast.Import | ast.ImportFrom)]
        for name in (syntax.binds(alias) for statement in imports for alias in statement.names):
            if self.source.imports[name] in (dotted, module):
                return name if self.source.imports[name] == dotted else f"{name}.{member}"
        self.add_before(first_after_preamble(self.source.tree), f"import {module}")
        return dotted

    def _rows(self) -> list[_Row]:
        rows = list(self._added[0])
        for line, text in enumerate(self.source.lines, 1):
            for start, end, new in sorted(self._splices[line], reverse=True):
                text = text.encode()[:start].decode() + new + text.encode()[end:].decode()
            for old, new in self._margins[line]:
                text = self._shifted(line, text, old, new)
            rows += [_Row(text, line)] * (line not in self._removed) + self._added[line]
        return rows

    def data(self) -> bytes:
        """Return the edited file, in the original's encoding."""
        texts = [row.text for row in self._rows()]
        text = "".join(t if t.endswith(("\n", "\r")) else t + self._line_end for t in texts)
        if not self.source.lines[-1].endswith(("\n", "\r")):
            text = text.removesuffix(self._line_end)
        return text.encode(self.source.encoding)

    def new_lines(self) -> dict[int, int]:
        """Return where each line of the original now is, if it is still there."""
        return {row.origin: line for line, row in enumerate(self._rows(), 1) if row.origin}


def first_after_preamble(scope: ast.Module | syntax.Definition) -> ast.stmt:
    """Return the first statement that is no docstring, declaration or `__future__` import."""
    body = scope.body[ast.get_docstring(scope) is not None :]
    rest = (s for s in body if not isinstance(s, ast.Global | ast.Nonlocal))
    return next((s for s in rest if getattr(s, "module", "") != "__future__"), scope.body[-1])
