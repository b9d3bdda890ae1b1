"""Read the user's modules, and work out what each global name means once they share one script.

Two modules may both define `load`, and one script can have only one. So a name that clashes gets
its module's name in front, as in `config_load`. `inline.py` then rewrites the code to match.
"""

import ast
import importlib.util
import itertools
import sys
from dataclasses import dataclass, field
from typing import NamedTuple

from hangcheck.errors import HangcheckError
from hangcheck.experiments.reduce import syntax

MAIN = "__main__"
_MOST_REEXPORTS = 50  # Two modules may import a name from each other.


class GlobalName(NamedTuple):
    """A name in one of the user's modules. An empty name stands for the module itself."""

    module: str
    name: str = ""


@dataclass
class UserModule:
    name: str
    path: str
    tree: ast.Module
    own_imports: dict[str, GlobalName] = field(default_factory=dict)
    """The meaning of each name that is imported from another of the user's modules."""
    library_imports: dict[str, str] = field(default_factory=dict)
    """The dotted name of whatever else is imported. Modules that agree on a name can share it."""
    defined_names: set[str] = field(default_factory=set)
    """The module's global names, except for its `own_imports`."""

    def source_of(self, statement: ast.ImportFrom) -> str:
        """Return the full name of the module from which a statement imports, if it has one."""
        package = self.name if self.path.endswith("__init__.py") else self.name.rpartition(".")[0]
        relative_name = "." * statement.level + (statement.module or "")
        try:
            return importlib.util.resolve_name(relative_name, package)
        except ImportError:
            return ""

    def exported_names(self) -> list[str]:
        """Return the names that `from module import *` gives."""
        for node in self.tree.body:
            if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == "__all__":
                return [str(n.value) for n in syntax.walk(node) if isinstance(n, ast.Constant)]
        names = syntax.names_bound_in(self.tree)
        return [name for name in names if not name.startswith(("_", "*"))]


def parse_module(name: str, path: str, text: str) -> UserModule:
    try:
        return UserModule(name, path, ast.parse(text))
    except (SyntaxError, ValueError) as error:
        version = f"{sys.version_info.major}.{sys.version_info.minor}"
        message = f"{path} cannot be read by hangcheck's Python {version}: {error}"
        raise HangcheckError(message) from None


def with_parent_packages(module: str) -> list[str]:
    """Return `a`, `a.b` and `a.b.c` for `a.b.c`, which is the order in which they are imported."""
    return list(itertools.accumulate(module.split("."), "{}.{}".format))


class ProjectNames:
    """The global names of all the user's modules, and the name that each has in the one script."""

    def __init__(self, modules: dict[str, UserModule]) -> None:
        self.modules = modules
        self.own_modules = {each for name in modules for each in with_parent_packages(name)}
        """The names of the user's modules and packages, even of packages that have no file."""
        for module in modules.values():
            self._read_imports(module)
            module.defined_names = syntax.names_bound_in(module.tree) - module.own_imports.keys()
        self.in_script = self._choose_script_names()

    def resolve(self, target: GlobalName) -> GlobalName:
        """Follow a name through the modules that import it, to the one that defines it."""
        module = self.modules.get(target.module)
        for _ in range(_MOST_REEXPORTS):
            if not module or target.name not in module.own_imports:
                break
            target = module.own_imports[target.name]
            module = self.modules.get(target.module)
        submodule = f"{target.module}.{target.name}"
        is_defined_there = module is not None and target.name in module.defined_names
        if submodule in self.own_modules and not is_defined_there:
            return GlobalName(submodule)
        return target

    def _read_imports(self, module: UserModule) -> None:
        for statement in syntax.statements(module.tree):
            if isinstance(statement, ast.Import | ast.ImportFrom):
                source = "" if isinstance(statement, ast.Import) else module.source_of(statement)
                for alias in statement.names:
                    self._read_import(module, source, alias)

    def _read_import(self, module: UserModule, source: str, alias: ast.alias) -> None:
        name = syntax.name_bound_by(alias)
        if not source:
            # `import a.b` binds the package `a`, and `import a.b as c` binds `a.b`.
            imported = alias.name if alias.asname else name
            if alias.name in self.own_modules:
                module.own_imports[name] = GlobalName(imported)
            else:
                module.library_imports[name] = imported
        elif source not in self.own_modules:
            module.library_imports[name] = f"{source}.{alias.name}"
        elif alias.name != "*":
            module.own_imports[name] = GlobalName(source, alias.name)
        elif source in self.modules:
            for exported in self.modules[source].exported_names():
                module.own_imports[exported] = GlobalName(source, exported)

    def _names_that_a_local_could_hide(self) -> set[str]:
        """Find clashes such as `size + config.size`, which must not become `size + size`."""
        local_names, reached_indirectly = set[str](), set[str]()
        for module in self.modules.values():
            for node in syntax.walk(module.tree):
                if isinstance(node, syntax.FunctionOrLambda):
                    local_names |= syntax.names_bound_in(node)
                elif isinstance(node, ast.Attribute):
                    reached_indirectly.add(node.attr)
            imports = module.own_imports.items()
            reached_indirectly |= {target.name for name, target in imports if name != target.name}
        return local_names & reached_indirectly

    def _choose_script_names(self) -> dict[GlobalName, str]:
        """Let each name stay as it is, unless another meaning has it or a local could hide it."""
        hideable = self._names_that_a_local_could_hide()
        meanings = dict.fromkeys(syntax.PREDEFINED_NAMES, "builtins")
        chosen = {}
        for module in sorted(self.modules.values(), key=lambda each: each.name != MAIN):
            prefix = module.name.rpartition(".")[2].strip("_")
            for name in sorted(module.defined_names):
                meaning = module.library_imports.get(name) or f"{module.name}:{name}"
                may_stay = module.name == MAIN or name not in hideable
                choices = itertools.chain(
                    [name] if may_stay else [],
                    [f"{prefix}_{name}"],
                    (f"{prefix}_{name}{count}" for count in itertools.count(2)),
                )
                choice = next(each for each in choices if meanings.get(each, meaning) == meaning)
                meanings[choice] = meaning
                chosen[GlobalName(module.name, name)] = choice
        return chosen
