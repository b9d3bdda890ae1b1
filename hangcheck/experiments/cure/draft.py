"""An edit of one file, made on its text so that comments, layout and line ends stay.

Each change names its place by the original's nodes and lines, and all are applied at the end. So an
edit never has to count how far its earlier changes have moved the later ones.
"""

import ast
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from hangcheck.experiments.cure.source import EditableFile, last_line
from hangcheck.experiments.reduce import syntax


class _DraftLine(NamedTuple):
    text: str
    origin: int = 0
    """The line's number in the original, or 0 for a new line."""


class _Splice(NamedTuple):
    start: int
    end: int
    text: str


class Draft:
    def __init__(self, source: EditableFile, change: str, caveat: str = "") -> None:
        self.source = source
        self.change = change
        """The edit in words, such as "make the lock of line 3 an RLock"."""
        self.caveat = caveat
        """Anything that the user must check, since no run can show it."""
        self.is_possible = True
        """False once a change has met a layout that it cannot keep, such as `a; b` on one line."""
        margins = map(source.margin_of, syntax.statements(source.tree))
        self.one_indent = next(filter(None, margins), "    ")
        """One level of the file's indentation."""
        first_line = source.lines[0]
        self._line_end = first_line[len(first_line.rstrip("\r\n")) :] or "\n"
        self._lines_inside_strings = {
            line
            for node in ast.walk(source.tree)
            if isinstance(node, ast.Constant | ast.JoinedStr)
            for line in range(node.lineno + 1, (node.end_lineno or 0) + 1)
        }
        # These hold the changes, each by the number of its line in the original.
        self._splices: dict[int, list[_Splice]] = defaultdict(list)
        self._margin_changes: dict[int, list[tuple[str, str]]] = defaultdict(list)
        self._added_below: dict[int, list[_DraftLine]] = defaultdict(list)
        self._removed: set[int] = set()

    def splice(self, line: int, start: int, end: int, text: str) -> None:
        """Replace a part of a line. Columns count UTF-8 bytes, as those of `ast` do."""
        self._splices[line].append(_Splice(start, end, text))

    def replace(self, node: ast.expr, text: str) -> None:
        if node.lineno != node.end_lineno:
            self.is_possible = False
        self.splice(node.lineno, node.col_offset, node.end_col_offset or 0, text)

    def rename(self, attribute: ast.Attribute, name: str) -> None:
        """Change only the last part of an attribute, such as `Lock` in `threading.Lock`."""
        end = attribute.end_col_offset or 0
        self.splice(attribute.end_lineno or 0, end - len(attribute.attr.encode()), end, name)

    def _line_range(self, statement: ast.stmt) -> range:
        """Return a statement's lines, with its decorators and the comments just above it.

        The draft becomes impossible if other code shares one of those lines.
        """
        lines = self.source.lines
        margin = self.source.margin_of(statement)
        last = last_line(statement)
        text_after = lines[last - 1].encode()[statement.end_col_offset :].strip()
        if statement.col_offset != len(margin) or text_after[:1] not in (b"", b"#"):
            self.is_possible = False
        decorators = getattr(statement, "decorator_list", None)
        first = decorators[0].lineno if decorators else statement.lineno
        # Line 1 is never taken along, as it may be a `#!` line or name the file's encoding.
        while first > 2 and lines[first - 2].startswith(f"{margin}#"):
            if first - 1 in self._lines_inside_strings:
                break
            first -= 1
        return range(first, last + 1)

    def _add_lines(self, below: int, margin: str, texts: Sequence[str]) -> None:
        for text in texts:
            indented = margin + text if text else ""
            self._added_below[below].append(_DraftLine(indented + self._line_end))

    def add_before(self, statement: ast.stmt, *texts: str) -> None:
        self._add_lines(self._line_range(statement)[0] - 1, self.source.margin_of(statement), texts)

    def add_after(self, statement: ast.stmt, *texts: str) -> None:
        self._add_lines(self._line_range(statement)[-1], self.source.margin_of(statement), texts)

    def _with_new_margin(self, line: int, text: str, old: str, new: str) -> str:
        is_code = text.strip() and text.startswith(old) and line not in self._lines_inside_strings
        return new + text.removeprefix(old) if is_code else text

    def indent(self, statements: Sequence[ast.stmt], margin: str | None = None) -> None:
        """Give neighbouring statements this margin, or by default one more level."""
        old = self.source.margin_of(statements[0])
        new = old + self.one_indent if margin is None else margin
        first = self._line_range(statements[0])[0]
        last = self._line_range(statements[-1])[-1]
        for line in range(first, last + 1):
            self._margin_changes[line].append((old, new))

    def wrap(self, statements: Sequence[ast.stmt], header: str) -> None:
        """Make neighbouring statements the body of a new block, such as `try:`."""
        self.add_before(statements[0], header)
        self.indent(statements)

    def unwrap(self, statement: ast.With | ast.AsyncWith | ast.Try) -> None:
        """Leave only a statement's body and its comments, in that statement's place."""
        above = range(statement.lineno, self._line_range(statement.body[0])[0])
        below = range(last_line(statement.body[-1]) + 1, last_line(statement) + 1)
        for line in (*above, *below):
            if not self.source.lines[line - 1].lstrip().startswith("#"):
                self._removed.add(line)
        self.indent(statement.body, self.source.margin_of(statement))

    def remove(self, statement: ast.stmt) -> None:
        self._removed.update(self._line_range(statement))
        if len(self.source.block_of(statement)) == 1:
            self.add_before(statement, "pass")

    def copy_after(self, statement: ast.stmt, anchor: ast.stmt, is_deeper: bool = False) -> None:
        """Repeat a statement below the anchor, at its margin or one level deeper."""
        old_margin = self.source.margin_of(statement)
        new_margin = self.source.margin_of(anchor) + (self.one_indent if is_deeper else "")
        for line in self._line_range(statement):
            text = self._with_new_margin(line, self.source.lines[line - 1], old_margin, new_margin)
            self._added_below[self._line_range(anchor)[-1]].append(_DraftLine(text, line))

    def add_finally(self, statements: Sequence[ast.stmt], final: ast.stmt | str) -> None:
        """Put statements in a `try`, with a new line or a copy of a statement as its `finally`."""
        self.wrap(statements, "try:")
        self.add_after(statements[-1], "finally:")
        if isinstance(final, str):
            self.add_after(statements[-1], self.one_indent + final)
        else:
            self.copy_after(final, statements[-1], is_deeper=True)

    def import_name(self, dotted: str) -> str:
        """Return how the file spells a module's member, and import the module if need be."""
        module, _, member = dotted.rpartition(".")
        body = self.source.tree.body
        imports = [each for each in body if isinstance(each, ast.Import | ast.ImportFrom)]
        for name in (
            syntax.name_bound_by(alias) for statement in imports for alias in statement.names
        ):
            if self.source.imports[name] == dotted:
                return name
            if self.source.imports[name] == module:
                return f"{name}.{member}"
        self.add_before(first_after_preamble(self.source.tree), f"import {module}")
        return dotted

    def _edited_lines(self) -> list[_DraftLine]:
        edited = list(self._added_below[0])
        for line, text in enumerate(self.source.lines, 1):
            # The last splice comes first, so that none moves the columns of another.
            for start, end, new in sorted(self._splices[line], reverse=True):
                text = text.encode()[:start].decode() + new + text.encode()[end:].decode()
            for old_margin, new_margin in self._margin_changes[line]:
                text = self._with_new_margin(line, text, old_margin, new_margin)
            if line not in self._removed:
                edited.append(_DraftLine(text, line))
            edited += self._added_below[line]
        return edited

    def data(self) -> bytes:
        """Return the edited file, in the original's encoding."""
        text = ""
        for line in self._edited_lines():
            text += line.text if line.text.endswith(("\n", "\r")) else line.text + self._line_end
        if not self.source.lines[-1].endswith(("\n", "\r")):
            text = text.removesuffix(self._line_end)
        return text.encode(self.source.encoding)

    def new_line_numbers(self) -> dict[int, int]:
        """Return where each line of the original now is, if it is still there."""
        lines = enumerate(self._edited_lines(), 1)
        return {line.origin: number for number, line in lines if line.origin}


def first_after_preamble(scope: ast.Module | syntax.Definition) -> ast.stmt:
    """Return the first statement that is no docstring, declaration or `__future__` import."""
    body = scope.body if ast.get_docstring(scope) is None else scope.body[1:]
    for statement in body:
        is_declaration = isinstance(statement, ast.Global | ast.Nonlocal)
        if not is_declaration and not syntax.is_future_import(statement):
            return statement
    return scope.body[-1]
