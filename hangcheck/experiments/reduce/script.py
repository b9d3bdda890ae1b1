"""The result: a script whose header makes it a scenario."""

import ast
import json
import re
import sys
import zlib

from hangcheck.experiments.environments import COMPANIONS
from hangcheck.experiments.reduce import syntax
from hangcheck.experiments.reduce.edits import Edit
from hangcheck.experiments.reduce.oracle import Oracle, statement_at
from hangcheck.model.names import actor_key
from hangcheck.model.report import Report

_TABLE = "# [tool.hangcheck]"
_SEAL = re.compile(r"  # made by reduce, \w{8}$", re.MULTILINE)


def _sealed(text: str) -> str:
    """With a checksum, by which a later run knows that it may replace the file."""
    return text.replace(_TABLE, f"{_TABLE}  # made by reduce, {zlib.crc32(text.encode()):08x}", 1)


def is_untouched_result(text: str) -> bool:
    """Whether `reduce` wrote this text, and no one has edited it since."""
    return bool(_SEAL.search(text)) and _sealed(_SEAL.sub("", text, 1)) == text


def outsiders(tree: ast.Module, hung: Report) -> list[Edit]:
    """Empty the function of each actor that is no part of the hang."""
    assert hung.diagnosis and hung.snapshot
    inside = {link.actor for link in hung.diagnosis.chain}
    functions: dict[bool, dict[int, list[ast.stmt]]] = {True: {}, False: {}}
    definitions = [n for n in ast.walk(tree) if isinstance(n, syntax.Function)]
    for process in hung.snapshot.processes:
        for party in process.threads_and_tasks:
            for frame in (frame for frame in party.frames if frame.user):
                at = statement_at(tree, frame.file, frame.line)
                for function in (n for n in definitions if at and at in syntax.in_scope(n)):
                    functions[actor_key(process, party) in inside][id(function)] = function.body
    bodies = (body for key, body in functions[False].items() if key not in functions[True])
    return [Edit("drop", tuple(map(syntax.uid, body))) for body in bodies]


def _pins(tree: ast.Module, hung: Report) -> list[str]:
    """Of what it imports itself, and what must match that."""
    names = [n.module or "" for n in ast.walk(tree) if isinstance(n, ast.ImportFrom)]
    names += [a.name for n in ast.walk(tree) if isinstance(n, ast.Import) for a in n.names]
    tops = {name.partition(".")[0] for name in names} - sys.stdlib_module_names
    tops |= {COMPANIONS[name] for name in tops if name in COMPANIONS}
    provides = hung.project.provides if hung.project else {}
    return sorted(pin for pin, packages in provides.items() if tops.intersection(packages))


def finished(tree: ast.Module, oracle: Oracle, hung: Report) -> str:
    text = syntax.source(tree)
    version = "".join(re.findall(r"^3\.\d+", hung.snapshot.system.python if hung.snapshot else ""))
    settings = {"kind": oracle.kind, "shake": oracle.seed(tree, text)}
    if not oracle.ends_alone:
        settings["stall"] = f"{oracle.stall or 5:g}s"
    header = [
        "/// script",
        *[f'requires-python = "=={version}.*"'] * bool(version),  # A cut may lean on its defaults.
        f"dependencies = {json.dumps(_pins(tree, hung))}",
        "[tool.hangcheck]",
        *(f'{key} = "{value}"' for key, value in settings.items() if value),
        "///",
    ]
    return _sealed("".join(f"# {line}\n" for line in header) + text)
