"""The secrets that are written into a source file, however its lines are broken.

A report masks line by line, and so cannot see that a string on a line of its own belongs to the
`SECRET_KEY = (` above it. The syntax tree can.
"""

import ast
import re
from collections.abc import Iterator

from hangcheck.model.secrets import Inferred, holds_secrets, in_command, inferred
from hangcheck.observe.source.file import SourceFile

_PIECE = re.compile(r"""(["'])((?:\\.|(?!\1)[^\\\n])*+)\1""")
_TELLING = re.compile(r"""(?i)pass|secret|cred|auth|cookie|token|key|dsn|jwt|pw|_pat|["']-\w""")
_OPAQUE = re.compile(r"(?![A-Z_]+$|.*\.[a-z]{2,5}$|[~./]|utf)(?:(?=.*\d)\S{6,}|\S{16,})")
"""A string that is no ordinary word, variable's name, file's name or encoding."""
_LOOKUPS = ("get", "getenv", "setdefault", "pop")


def _text(node: ast.AST | None) -> str:
    value = getattr(node, "value", None) if isinstance(node, ast.Constant) else None
    return (
        value.decode("latin-1") if isinstance(value, bytes) else value if type(value) is str else ""
    )


def _name(node: ast.AST | None) -> str:
    """Return the name that an assignment's target, or a dictionary's key, gives to its value."""
    if isinstance(node, ast.Subscript):
        return _text(node.slice) or _name(node.value)
    return getattr(node, "id", "") or getattr(node, "attr", "") or _text(node)


def _named(node: ast.AST) -> Iterator[tuple[str, ast.AST | None]]:
    """The expressions to which this node gives a name."""
    match node:
        case ast.Assign(targets, value):
            yield from ((_name(target), value) for target in targets)
            if isinstance(targets[0], ast.Tuple) and isinstance(value, ast.Tuple):
                yield from zip(map(_name, targets[0].elts), value.elts, strict=False)
        case ast.AnnAssign() | ast.AugAssign() | ast.NamedExpr():
            yield _name(node.target), node.value
        case ast.keyword(str(name), value):
            yield name, value
        case ast.Dict(keys, values):
            yield from zip(map(_name, keys), values, strict=True)
        case ast.Compare(left, _, [right]):
            yield _name(left) if not _text(left) else "", right
        case ast.arguments():
            given = zip(node.args[::-1], node.defaults[::-1], strict=False)
            for argument, default in (*given, *zip(node.kwonlyargs, node.kw_defaults, strict=True)):
                yield argument.arg, default
        case ast.Call(function, [key, default]) if _name(function) in _LOOKUPS:
            yield _text(key), default
        case ast.Call(function, [_, password]) if _name(function).endswith(("Auth", "login")):
            yield "password", password
        case ast.Call(_, [*flags], options) if flags and _text(flags[-1]).startswith("-"):
            # An option's definition, as for argparse or click.
            yield from ((_text(flags[-1]), each.value) for each in options if each.arg == "default")


def _strings(node: ast.AST | None) -> Iterator[ast.Constant]:
    """The constants that may become an expression's value, or a part of it."""
    parts: list[ast.expr] = []
    match node:
        case ast.Constant() if _text(node):
            yield node
        case ast.List(items) | ast.Tuple(items) | ast.Set(items) | ast.BoolOp(_, items):
            parts = items
        case ast.Dict(_, values):
            parts = values
        case ast.BinOp(first, _, second) | ast.IfExp(_, first, second):
            parts = [first, second]
        case ast.JoinedStr(pieces):
            parts = [piece for piece in pieces if _OPAQUE.fullmatch(_text(piece))]
        case ast.Call(function, [_, default]) if _name(function) in _LOOKUPS:
            parts = [default]
        case ast.Call(function, arguments) if _name(function) not in _LOOKUPS:
            # A call's strings are mostly names, paths or prompts, unlike that of `"...".encode()`.
            parts = [
                each for each in arguments if not _text(each) or _OPAQUE.fullmatch(_text(each))
            ]
            parts += [function.value] if isinstance(function, ast.Attribute) else []
    for part in parts:
        yield from _strings(part)


def _spellings(source: SourceFile, node: ast.Constant) -> list[str]:
    """Return the constant's value, and its pieces if it is written as several strings in a row."""
    lines = source.lines[node.lineno - 1 : node.end_lineno]
    lines[0] = lines[0].encode()[node.col_offset :].decode(errors="replace")
    pieces = (piece for line in lines for _, piece in _PIECE.findall(line))
    return [_text(node), *(piece for piece in pieces if piece and piece in _text(node))]


def in_source(source: SourceFile) -> set[str]:
    found: set[str] = set()
    if not _TELLING.search("\n".join(source.lines)):  # Most files need not be parsed.
        return found
    for node in (node for tree in source.roots[:1] for node in ast.walk(tree)):
        for name, value in _named(node):
            if holds_secrets(name):
                texts = (text for each in _strings(value) for text in _spellings(source, each))
                found |= inferred((name, text) for text in texts)
        if isinstance(node, ast.List | ast.Tuple):
            found.update(map(Inferred, in_command(list(map(_text, node.elts)))))
    return found
