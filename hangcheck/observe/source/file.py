"""A source file: its lines, and the scope that each line belongs to.

Most files on a stack are needed only for the text of one line. So a file is parsed only when a
scope is first asked for, and each function is analysed only when it is itself asked for.
"""

import ast
import contextlib
import functools
import os
import stat
import tokenize
import warnings
from collections.abc import Container
from dataclasses import replace

from hangcheck.model.snapshot import Site
from hangcheck.observe.source.loops import motion_names_in_file
from hangcheck.observe.source.scope import Scope, fill_scope
from hangcheck.observe.source.syntax import (
    FUNCTION_NODES,
    Normaliser,
    local_variables,
    statements,
)

_LARGEST_FILE = 2_000_000
_LONGEST_LINE = 2000


class SourceFile:
    def __init__(self, lines: list[str], is_read: bool = True) -> None:
        self.lines = lines
        self.is_read = is_read
        """This is False for a file that could not be read, whose code may thus do anything."""
        self._scope_by_node: dict[ast.AST, Scope] = {}
        self._scope_by_place: dict[tuple[int, str], Scope | None] = {}

    def line(self, number: int) -> str:
        """Return a line, counted from 1, or "" if the file has no such line."""
        return self.lines[number - 1][:_LONGEST_LINE] if 0 < number <= len(self.lines) else ""

    @functools.cached_property
    def tree(self) -> ast.Module | None:
        """The syntax tree, or None if the file does not parse."""
        try:
            with warnings.catch_warnings(action="ignore"):
                return ast.parse("\n".join(self.lines))
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            return None  # The syntax may just be newer than the Python that hangcheck runs on.

    @functools.cached_property
    def _statements(self) -> list[ast.stmt]:
        return statements(self.tree) if self.tree else []

    @functools.cached_property
    def _normaliser(self) -> Normaliser:
        return Normaliser(self._statements)

    def _normalise(self, node: ast.AST) -> bool:
        """Change a part of the tree in place. Return False if it is nested too deeply for that."""
        try:
            self._normaliser.visit(node)
        except RecursionError:
            return False
        return True

    @functools.cached_property
    def normalised_tree(self) -> ast.Module | None:
        """The same tree, once `Normaliser` has changed all of it."""
        return self.tree if self.tree and self._normalise(self.tree) else None

    @functools.cached_property
    def functions(self) -> list[ast.FunctionDef | ast.AsyncFunctionDef]:
        """All functions in the file. Each comes before those that are nested in it."""
        return [node for node in self._statements if isinstance(node, FUNCTION_NODES)]

    @property
    def scope_nodes(self) -> list[ast.AST]:
        """The module and its functions. This is empty if the file does not parse."""
        return [self.normalised_tree, *self.functions] if self.normalised_tree else []

    @functools.cached_property
    def motion_names(self) -> set[str]:
        """The attributes, keys and globals whose changes are no progress, in any function."""
        return motion_names_in_file(self.normalised_tree) if self.normalised_tree else set()

    def _scope_of_node(self, node: ast.AST) -> Scope:
        if node not in self._scope_by_node:
            scope = Scope(getattr(node, "name", "<module>"))
            with contextlib.suppress(RecursionError):  # The part that was filled in is still true.
                fill_scope(scope, node)
            self._scope_by_node[node] = scope
        return self._scope_by_node[node]

    def _functions_around(self, line: int) -> list[ast.FunctionDef | ast.AsyncFunctionDef]:
        return [each for each in self.functions if each.lineno <= line <= (each.end_lineno or 0)]

    def scope(self, line: int, name: str) -> Scope | None:
        """Return the scope of a frame, given its line and its function's name.

        A lambda or a comprehension gets the scope around it.
        """
        if (line, name) not in self._scope_by_place:
            around = [] if name == "<module>" else self._functions_around(line)
            candidates = [function for function in around if function.name == name] or around
            node: ast.AST | None
            if candidates:  # A library's file may be long, so only this function is normalised.
                node = candidates[-1]
                if node not in self._scope_by_node and not self._normalise(node):
                    node = None
            else:
                node = self.normalised_tree
            self._scope_by_place[line, name] = self._scope_of_node(node) if node else None
        return self._scope_by_place[line, name]

    def _owner_of_variable(self, node: ast.AST, expression: str) -> str:
        """Return the function whose variable an expression is, or "" if it is an attribute."""
        if "." in expression:
            return ""
        if "[" in expression:  # A container's item is as unknown as a parameter, and counts as one.
            return getattr(node, "name", "")
        if isinstance(node, FUNCTION_NODES):
            for function in reversed(self._functions_around(node.lineno)):
                if expression in local_variables(function):
                    return function.name
        return "<module>"

    @functools.cached_property
    def _sites_without_file(self) -> list[Site]:
        sites = []
        for node in self.scope_nodes:
            scope = self._scope_of_node(node)
            for line, method, target in scope.sync_calls:
                owner = self._owner_of_variable(node, target)
                sites.append(Site(method, target, "", line, scope.name, owner))
        return sites

    def sites(self, file: str, named: Container[str] | None = None) -> list[Site]:
        """Return the calls of `put`, `set`, `acquire` and the like, under the given file name.

        `named` has all that the program's code names, if that is known. A function that is not in
        there is never called.
        """
        return [
            replace(site, file=file, is_uncalled=named is not None and site.function not in named)
            for site in self._sites_without_file
        ]

    @functools.cached_property
    def names(self) -> set[str]:
        """All that the code names, and the functions that may be called without being named.

        A decorator may call its function, a base class any method, and Python a special method.
        """
        names = {"<module>"}
        for node in ast.walk(self.normalised_tree) if self.normalised_tree else ():
            match node:
                case ast.Name(name) | ast.Attribute(_, name) | ast.alias(name):
                    names.add(name)
                case ast.ClassDef() if node.bases:
                    names.update(
                        each.name for each in node.body if isinstance(each, FUNCTION_NODES)
                    )
                case ast.FunctionDef() | ast.AsyncFunctionDef():
                    if node.decorator_list or node.name.startswith("__"):
                        names.add(node.name)
        return names


@functools.lru_cache(maxsize=128)
def source_file(path: str) -> SourceFile:
    """Read a file. The result is empty if the file is missing or huge, or could block a reader."""
    with contextlib.suppress(OSError, SyntaxError, ValueError):
        info = os.stat(path)
        if stat.S_ISREG(info.st_mode) and info.st_size <= _LARGEST_FILE:
            if info.st_size == 0:  # The files of /proc claim this size too, and some of them block.
                return SourceFile([])
            with tokenize.open(path) as file:
                return SourceFile([line.rstrip("\n") for line in file])
    return SourceFile([], is_read=False)
