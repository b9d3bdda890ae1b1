"""Put the user's modules into their script, each where it is first imported."""

import ast
import importlib.util
import sys
from collections import Counter
from dataclasses import dataclass, field

from hangcheck.errors import HangcheckError
from hangcheck.experiments.reduce import syntax

MAIN = "__main__"
Target = tuple[str, str]
"""A target is a user's module and a name in it. An empty name stands for the module itself."""


@dataclass
class _Module:
    name: str
    path: str
    tree: ast.Module
    aliases: dict[str, Target] = field(default_factory=dict)
    foreign: dict[str, str] = field(default_factory=dict)
    """The names that the module imports from outside the project. Modules can share these."""
    names: set[str] = field(default_factory=set)

    def absolute(self, node: ast.ImportFrom) -> str:
        package = self.name if self.path.endswith("__init__.py") else self.name.rpartition(".")[0]
        try:
            return importlib.util.resolve_name("." * node.level + (node.module or ""), package)
        except ImportError:
            return ""


def _parse(name: str, path: str, text: str) -> _Module:
    try:
        tree = ast.parse(text)
    except (SyntaxError, ValueError) as error:
        version = ".".join(map(str, sys.version_info[:2]))
        raise HangcheckError(
            f"{path} cannot be read by hangcheck's Python {version}: {error}"
        ) from None
    for statement in syntax.statements(tree):
        vars(statement)["origin"] = (path, statement.lineno, statement.end_lineno)
    return _Module(name, path, tree)


class _Inliner:
    def __init__(self, modules: dict[str, _Module]) -> None:
        self._modules, self._done = modules, {MAIN}
        self._own = {
            ".".join(n.split(".")[:k]) for n in modules for k in range(1, n.count(".") + 2)
        }
        for module in modules.values():
            self._read_imports(module)
        for module in modules.values():
            module.names = syntax.bound(module.tree) - module.aliases.keys()
        self._flat = self._flat_names()

    def _exported(self, name: str) -> list[str]:
        if (module := self._modules.get(name)) is None:
            return []
        for node in module.tree.body:
            if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == "__all__":
                return [str(n.value) for n in ast.walk(node) if isinstance(n, ast.Constant)]
        return [each for each in syntax.bound(module.tree) if not each.startswith(("_", "*"))]

    def _read_imports(self, module: _Module) -> None:
        for node in ast.walk(module.tree):
            source = module.absolute(node) if isinstance(node, ast.ImportFrom) else ""
            for alias in node.names if isinstance(node, ast.Import | ast.ImportFrom) else ():
                name, whole = syntax.binds(alias), alias.name if alias.asname else ""
                if source in self._own:
                    names = self._exported(source) if alias.name == "*" else [alias.name]
                    module.aliases |= {alias.asname or each: (source, each) for each in names}
                elif not source and alias.name in self._own:
                    module.aliases[name] = (whole or name, "")
                else:
                    module.foreign[name] = f"{source}.{alias.name}" if source else whole or name

    def _flat_names(self) -> dict[Target, str]:
        """A name stays as it is, unless something else has it or could hide it."""
        trees = [module.tree for module in self._modules.values()]
        scopes = (n for t in trees for n in ast.walk(t) if isinstance(n, syntax.Scope))
        local = set().union(*map(syntax.bound, scopes))
        indirect = {n.attr for t in trees for n in ast.walk(t) if isinstance(n, ast.Attribute)}
        indirect |= {
            t[1] for m in self._modules.values() for n, t in m.aliases.items() if n != t[1]
        }
        owners: dict[str, str] = dict.fromkeys(syntax.GIVEN, "builtins")
        found, counts = {}, Counter[str]()
        for module in sorted(self._modules.values(), key=lambda each: each.name != MAIN):
            for name in sorted(module.names):
                meaning = module.foreign.get(name) or f"{module.name}:{name}"
                is_hidden = module.name != MAIN and name in local and name in indirect
                flat = name
                while owners.setdefault(flat, meaning) != meaning or (is_hidden and flat == name):
                    counts[name] += 1
                    prefix = module.name.rpartition(".")[2].strip("_")
                    flat = f"{prefix}_{name}" + str(counts[name]) * (flat != name)
                found[module.name, name] = flat
        return found

    def _resolve(self, target: Target, depth: int = 0) -> Target:
        owner, name = target
        module = self._modules.get(owner)
        alias = module and module.aliases.get(name)
        if alias and alias != target and depth < 50:
            return self._resolve(alias, depth + 1)
        is_below = f"{owner}.{name}" in self._own and not (module and name in module.names)
        return (f"{owner}.{name}", "") if name and is_below else target

    def _rename(self, module: _Module) -> None:
        targets: dict[int, Target] = {}
        for node, scope, _ in list(syntax.uses(module.tree)):
            is_imported = node.id in module.aliases and (
                scope in (None, module.tree)
                or any(
                    isinstance(n, ast.alias) and syntax.binds(n) == node.id for n in ast.walk(scope)
                )
            )
            if is_imported or scope is module.tree or (scope is None and node.id.startswith("__")):
                targets[id(node)] = self._resolve((module.name, node.id))
        stored: list[ast.Name] = []

        def change(node: ast.AST) -> ast.AST | None:
            target = targets.get(id(node))
            if isinstance(node, ast.Attribute) and (owner := vars(node.value).get("module")):
                target = self._resolve((owner, node.attr))
            if target is None or not isinstance(node, ast.Name | ast.Attribute):
                return None
            new = self._stand_in(target, node.ctx)
            stored.extend(
                [new] if isinstance(new, ast.Name) and isinstance(node, ast.Attribute) else []
            )
            return new

        syntax.rewrite(module.tree, change)
        for each in syntax.in_scope(module.tree):
            flat = self._flat.get((module.name, syntax.binds(each)), "")
            if isinstance(each, syntax.Definition | ast.ExceptHandler) and flat:
                each.name = flat
            elif isinstance(each, ast.alias) and flat not in ("", syntax.binds(each)):
                each.asname, each.name = flat, each.name if each.asname else syntax.binds(each)
        self._declare(module, {id(name) for name in stored if syntax.binds(name)})

    def _declare(self, module: _Module, stored: set[int]) -> None:
        """`settings.level = 1` has become a plain name, which a function must declare."""
        for node in ast.walk(module.tree):
            if isinstance(node, ast.Global):
                node.names = [self._flat.get((module.name, name), name) for name in node.names]
        for function in (n for n in ast.walk(module.tree) if isinstance(n, syntax.Function)):
            if names := {syntax.binds(n) for n in syntax.in_scope(function) if id(n) in stored}:
                function.body.insert(0, ast.Global(sorted(names)))

    def _stand_in(self, target: Target, context: ast.expr_context) -> ast.expr:
        owner, name = target
        if not name:
            whole = syntax.expression("__import__('sys').modules[__name__]")
            vars(whole)["module"] = owner
            return whole
        if owner != MAIN and owner in self._modules and target not in self._flat:
            if name == "__name__":
                return ast.Constant(owner)
            if name == "__file__":  # Trials run among the project's files.
                return syntax.expression(
                    f"__import__('os').path.abspath({self._modules[owner].path!r})"
                )
        return ast.Name(self._flat.get(target, name), context)

    def _needs(self, module: _Module, node: ast.AST) -> list[str]:
        """The user's modules that an import statement runs."""
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            names = [
                module.absolute(node),
                *(f"{module.absolute(node)}.{a.name}" for a in node.names),
            ]
        else:
            return []
        steps = (".".join(n.split(".")[:k]) for n in names for k in range(1, n.count(".") + 2))
        return [name for name in steps if name in self._own]

    def _without_own(self, module: _Module, node: ast.AST) -> list[ast.AST] | None:
        if not isinstance(node, ast.Import | ast.ImportFrom) or not self._needs(module, node):
            return None
        node.names = [
            a for a in node.names if isinstance(node, ast.Import) and a.name not in self._own
        ]
        return [node] if node.names else []

    def body(self, module: _Module) -> list[ast.stmt]:
        found: list[ast.stmt] = []
        needs = [
            [n for node in ast.walk(s) for n in self._needs(module, node)] for s in module.tree.body
        ]
        self._rename(module)
        for statement, names in zip(module.tree.body, needs, strict=True):
            for name in names:
                if name not in self._done and name in self._modules:
                    self._done.add(name)
                    found += self.body(self._modules[name])
            alone = ast.Module([statement], [])
            found += syntax.rewrite(alone, lambda node: self._without_own(module, node)).body
        return found


def inlined(paths: dict[str, str], texts: dict[str, str], arguments: list[str]) -> ast.Module:
    """`paths` by module name, and `texts` by path. Each statement keeps its `origin`."""
    modules = {
        name: _parse(name, path, texts[path]) for name, path in paths.items() if path in texts
    }
    body = _Inliner(modules).body(modules[MAIN])
    future = [s for s in body if isinstance(s, ast.ImportFrom) and s.module == "__future__"]
    given = ast.parse(f"import sys\nsys.argv[1:] = {arguments!r}").body if arguments else []
    rest = [statement for statement in body if statement not in future]
    return syntax.numbered(ast.Module([*future, *given, *rest], []))
