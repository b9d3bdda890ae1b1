"""Write the result: a script whose PEP 723 header makes it a scenario.

The header carries a checksum of the whole text. By that a later `reduce` can tell its own earlier
result, which it may replace, from a file that someone has written or edited.
"""

import ast
import json
import re
import sys
import zlib

from hangcheck.experiments.environments import COMPANIONS
from hangcheck.experiments.reduce import syntax
from hangcheck.experiments.reduce.oracle import Oracle
from hangcheck.model.report import Report

_TABLE_LINE = "# [tool.hangcheck]"
_CHECKSUM = re.compile(r"  # made by reduce, \w{8}$", re.MULTILINE)
_DEFAULT_STALL = 5


def _with_checksum(text: str) -> str:
    comment = f"  # made by reduce, {zlib.crc32(text.encode()):08x}"
    return text.replace(_TABLE_LINE, _TABLE_LINE + comment, 1)


def is_untouched_result(text: str) -> bool:
    """Return True if `reduce` wrote this text, and no one has edited it since."""
    return bool(_CHECKSUM.search(text)) and _with_checksum(_CHECKSUM.sub("", text, 1)) == text


def _pinned_dependencies(tree: ast.Module, hung: Report) -> list[str]:
    """Return a pin such as `jax==0.4.34` for each package that is imported, and its companion."""
    modules = []
    for statement in syntax.statements(tree):
        if isinstance(statement, ast.ImportFrom):
            modules.append(statement.module or "")
        elif isinstance(statement, ast.Import):
            modules += [alias.name for alias in statement.names]
    imported = {module.partition(".")[0] for module in modules} - sys.stdlib_module_names
    imported |= {COMPANIONS[name] for name in imported if name in COMPANIONS}
    provides = hung.project.provides if hung.project else {}
    return sorted(pin for pin, packages in provides.items() if imported.intersection(packages))


def scenario_text(tree: ast.Module, oracle: Oracle, hung: Report) -> str:
    """Return the tree's source, below a header that says how to run it and how it hangs."""
    source = syntax.to_source(tree)
    header = ["/// script"]
    # The cut script may rely on a default of this release, such as the start method.
    if version := re.match(r"3\.\d+", hung.snapshot.system.python if hung.snapshot else ""):
        header.append(f'requires-python = "=={version[0]}.*"')
    header.append(f"dependencies = {json.dumps(_pinned_dependencies(tree, hung))}")
    header += ["[tool.hangcheck]", f'kind = "{oracle.kind}"']
    if seed := oracle.seed_for(tree, source):
        header.append(f'shake = "{seed}"')
    if not oracle.is_ended_by_default:
        header.append(f'stall = "{oracle.stall or _DEFAULT_STALL:g}s"')
    header.append("///")
    return _with_checksum("".join(f"# {line}\n" for line in header) + source)
