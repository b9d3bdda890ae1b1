"""A source file: its lines, and the scope that each belongs to."""

import ast
import functools
import os
import stat
import tokenize
import warnings
from collections.abc import Container
from dataclasses import replace

from hangcheck.model.snapshot import Site
from hangcheck.observe.source.loops import idle_names
from hangcheck.observe.source.scope import Scope, study
from hangcheck.observe.source.syntax import (
    FUNCTIONS,
    Plain,
    bound,
)

_LARGEST = 2_000_000


class SourceFile:
    def __init__(self, lines: list[str], is_read: bool = True) -> None:
        self.lines, self.is_read = lines, is_read
        self._scopes: dict[ast.AST, Scope] = {}
        self._at: dict[tuple[int, str], Scope | None] = {}

    def line(self, number: int) -> str:
        return self.lines[number - 1][:2000] if 0 < number <= len(self.lines) else ""

    @functools.cached_property
    def tree(self) -> ast.Module | None:
        try:
            with warnings.catch_warnings(action="ignore"):
                return ast.parse("\n".join(self.lines))
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            return None  # Among other things, syntax newer than the Python that hangcheck runs on.

    @functools.cached_property
    def roots(self) -> list[ast.AST]:
        if (tree := self.tree) is None:
            return []
        try:
            Plain(tree).visit(tree)
        except RecursionError:
            return []
        return [tree, *(node for node in ast.walk(tree) if isinstance(node, FUNCTIONS))]

    @functools.cached_property
    def idle_names(self) -> set[str]:
        return idle_names(self.roots[0]) if self.roots else set()

    def _scope(self, root: ast.AST) -> Scope:
        if root not in self._scopes:
            scope = Scope(getattr(root, "name", "<module>"))
            try:
                self._scopes[root] = study(root, scope)
            except RecursionError:
                self._scopes[root] = scope
        return self._scopes[root]

    def scope(self, line: int, name: str) -> Scope | None:
        """The scope that a frame runs in; for a lambda, the one around it."""
        if (line, name) not in self._at:
            around = self.roots[:1] + [
                root
                for root in self.roots
                if isinstance(root, FUNCTIONS)
                and name != "<module>"
                and root.lineno <= line <= (root.end_lineno or 0)
            ]
            named = [root for root in around if getattr(root, "name", "") == name] or around
            self._at[line, name] = self._scope(named[-1]) if named else None
        return self._at[line, name]

    def _binder(self, root: ast.AST, target: str) -> str:
        """The function whose variable an expression is; empty if it is an attribute."""
        name = target.partition("[")[0]
        if "." in target:
            return ""
        if name != target:  # An item of a container is no more known than a parameter.
            return getattr(root, "name", "")
        line = getattr(root, "lineno", 0)
        for outer in reversed(self.roots):
            if isinstance(outer, FUNCTIONS) and outer.lineno <= line <= (outer.end_lineno or 0):
                if name in bound(outer):
                    return outer.name
        return "<module>"

    @functools.cached_property
    def _sites(self) -> list[Site]:
        return [
            Site(method, target, "", line, scope.name, self._binder(root, target))
            for root, scope in zip(self.roots, map(self._scope, self.roots), strict=True)
            for line, method, target in scope.calls
        ]

    @functools.cached_property
    def names(self) -> set[str]:
        """What its code names; and the functions that a decorator or a base class may call."""
        found = {"<module>"}
        for node in (node for tree in self.roots[:1] for node in ast.walk(tree)):
            found.update(getattr(node, field, "") for field in ("id", "attr"))
            if isinstance(node, ast.alias):
                found.add(node.name)
            elif isinstance(node, ast.ClassDef) and node.bases:
                found.update(each.name for each in node.body if isinstance(each, FUNCTIONS))
            elif isinstance(node, FUNCTIONS) and (
                node.decorator_list or node.name.startswith("__")
            ):
                found.add(node.name)
        return found

    def sites(self, file: str, named: Container[str] | None = None) -> list[Site]:
        """`named`: all that the program's code names, where that is known."""
        return [
            replace(site, file=file, is_uncalled=named is not None and site.function not in named)
            for site in self._sites
        ]


@functools.lru_cache(maxsize=128)
def source_file(path: str) -> SourceFile:
    """A file's source; empty if it is missing, huge, or something that could block a reader."""
    try:
        info = os.stat(path)
        if stat.S_ISREG(info.st_mode) and info.st_size <= _LARGEST:
            if not info.st_size:  # So are the files of /proc, some of which block a reader.
                return SourceFile([])
            with tokenize.open(path) as file:
                return SourceFile([line.rstrip("\n") for line in file])
    except (OSError, SyntaxError, ValueError):
        pass
    return SourceFile([], is_read=False)
