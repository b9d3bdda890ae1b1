"""Put the user's modules into their script, each where it is first imported.

The imports between those modules go, and `config.load()` becomes a plain `load()`, under the name
that `modules.py` has chosen. Each statement remembers its file and lines, so that a frame of the
first hang can be found in the one script.
"""

import ast
import os
from pathlib import PurePath
from typing import NamedTuple

from hangcheck.experiments.reduce import syntax
from hangcheck.experiments.reduce.modules import (
    MAIN,
    GlobalName,
    ProjectNames,
    UserModule,
    parse_module,
    with_parent_packages,
)


class _StatementOrigin(NamedTuple):
    path: str
    first_line: int
    last_line: int


def _imports_name(scope: ast.AST, name: str) -> bool:
    aliases = (node for node in syntax.walk(scope) if isinstance(node, ast.alias))
    return name in map(syntax.name_bound_by, aliases)


class _Inliner:
    def __init__(self, names: ProjectNames) -> None:
        self._names = names
        self._inlined = {MAIN}
        self._module_behind: dict[ast.AST, str] = {}
        """The user's module for which each of these new expressions stands."""

    def statements_of(self, module: UserModule) -> list[ast.stmt]:
        """Return a module's statements, with each module that it imports ahead of that import."""
        self._rename_uses(module)
        self._rename_definitions(module)
        statements: list[ast.stmt] = []
        for statement in module.tree.body:
            for inner in syntax.statements(statement):
                for name in self._own_modules_run_by(module, inner):
                    if name not in self._inlined and name in self._names.modules:
                        self._inlined.add(name)
                        statements += self.statements_of(self._names.modules[name])
            holder = ast.Module([statement], [])
            syntax.rewrite(holder, lambda node: self._without_own_imports(module, node))
            statements += holder.body
        return statements

    def _global_uses(self, module: UserModule) -> dict[ast.AST, GlobalName]:
        """Return the meaning of each variable that is global, or imports the user's code."""
        meanings: dict[ast.AST, GlobalName] = {}
        for node, scope, _ in syntax.name_uses(module.tree):
            if scope is None:  # The name comes from an `import *`, or is one such as `__file__`.
                is_global = node.id in module.own_imports or node.id.startswith("__")
            elif scope is module.tree:
                is_global = True
            else:
                is_global = node.id in module.own_imports and _imports_name(scope, node.id)
            if is_global:
                meanings[node] = self._names.resolve(GlobalName(module.name, node.id))
        return meanings

    def _rename_uses(self, module: UserModule) -> None:
        meanings = self._global_uses(module)
        former_attributes: set[ast.AST] = set()

        def renamed(node: ast.AST) -> ast.AST | None:
            if isinstance(node, ast.Name) and node in meanings:
                return self._expression_for(meanings[node], node.ctx)
            if isinstance(node, ast.Attribute) and node.value in self._module_behind:
                target = self._names.resolve(GlobalName(self._module_behind[node.value], node.attr))
                former_attributes.add(new := self._expression_for(target, node.ctx))
                return new
            return None

        syntax.rewrite(module.tree, renamed)
        for statement in syntax.statements(module.tree):
            if isinstance(statement, ast.Global):
                statement.names = [self._script_name(module, name) for name in statement.names]
            elif isinstance(statement, syntax.Function):
                # `settings.level = 1` is now `level = 1`, which would make a local variable.
                nodes = former_attributes.intersection(syntax.nodes_in_scope(statement))
                if assigned := set(map(syntax.name_bound_by, nodes)) - {""}:
                    statement.body.insert(0, ast.Global(sorted(assigned)))

    def _rename_definitions(self, module: UserModule) -> None:
        for node in syntax.nodes_in_scope(module.tree):
            name = syntax.name_bound_by(node)
            if (new_name := self._script_name(module, name)) == name:
                continue
            if isinstance(node, syntax.Definition | ast.ExceptHandler):
                node.name = new_name
            elif isinstance(node, ast.alias):
                if not node.asname:
                    node.name = name  # `import a.b` bound `a`, so the new name must stand for that.
                node.asname = new_name

    def _script_name(self, module: UserModule, name: str) -> str:
        return self._names.in_script.get(GlobalName(module.name, name), name)

    def _expression_for(self, target: GlobalName, context: ast.expr_context) -> ast.expr:
        if not target.name:  # The script now holds all that the module held.
            script_module = syntax.parse_expression("__import__('sys').modules[__name__]")
            self._module_behind[script_module] = target.module
            return script_module
        module = self._names.modules.get(target.module)
        if module and module.name != MAIN and target not in self._names.in_script:
            if target.name == "__name__":
                return ast.Constant(module.name)
            if target.name == "__file__":  # Trials run among the project's files.
                return syntax.parse_expression(f"__import__('os').path.abspath({module.path!r})")
        return ast.Name(self._names.in_script.get(target, target.name), context)

    def _own_modules_run_by(self, module: UserModule, node: ast.AST) -> list[str]:
        """Return the user's modules that a node runs, if it is an import statement."""
        if isinstance(node, ast.Import):
            imported = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            source = module.source_of(node)
            imported = [source, *(f"{source}.{alias.name}" for alias in node.names)]
        else:
            return []
        run = (each for name in imported for each in with_parent_packages(name))
        return [name for name in run if name in self._names.own_modules]

    def _without_own_imports(self, module: UserModule, node: ast.AST) -> list[ast.AST] | None:
        if not self._own_modules_run_by(module, node):
            return None
        if not isinstance(node, ast.Import):
            return []
        node.names = [alias for alias in node.names if alias.name not in self._names.own_modules]
        return [node] if node.names else []


def as_one_script(paths: dict[str, str], texts: dict[str, str], arguments: list[str]) -> ast.Module:
    """Return the program as one tree, which also sets its own command-line arguments.

    `paths` gives each module's path by its name, and `texts` gives each file's source by its path.
    """
    modules = {
        name: parse_module(name, path, texts[path]) for name, path in paths.items() if path in texts
    }
    for module in modules.values():
        for statement in syntax.statements(module.tree):
            last_line = statement.end_lineno or statement.lineno
            vars(statement)["origin"] = _StatementOrigin(module.path, statement.lineno, last_line)
    body = _Inliner(ProjectNames(modules)).statements_of(modules[MAIN])
    preamble = list(filter(syntax.is_future_import, body))
    if arguments:
        preamble += ast.parse(f"import sys\nsys.argv[1:] = {arguments!r}").body
    rest = [statement for statement in body if not syntax.is_future_import(statement)]
    return syntax.number_nodes(ast.Module([*preamble, *rest], []))


def statement_at(tree: ast.Module, file: str, line: int) -> ast.stmt | None:
    """Return the innermost statement of the one script that came from this file and line.

    A frame may give a longer path than the project does, so paths are compared by their ends. The
    longest match wins: `jobs/main.py` is not the project's `main.py`, if it has both.
    """
    origins: dict[ast.stmt, _StatementOrigin] = {
        each: vars(each)["origin"] for each in syntax.statements(tree) if "origin" in vars(each)
    }
    parts = PurePath(file).parts
    endings = {os.path.join(*parts[start:]) for start in range(len(parts))}
    path = max(endings & {origin.path for origin in origins.values()}, key=len, default=None)
    for statement, origin in reversed(origins.items()):
        if origin.path == path and origin.first_line <= line <= origin.last_line:
            return statement
    return None
