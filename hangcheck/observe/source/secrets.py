"""Find the secrets that are written into a source file, however its lines are broken.

A report masks line by line, and so cannot see that a string on a line of its own belongs to the
`SECRET_KEY = (` above it. The syntax tree can.
"""

import ast
import re
from collections.abc import Iterator

from hangcheck.model.secrets import Inferred, holds_secrets, in_command, inferred
from hangcheck.observe.source.file import SourceFile

_QUOTED_STRING = re.compile(r"""(["'])((?:\\.|(?!\1)[^\\\n])*+)\1""")
_SIGN_OF_SECRET = re.compile(
    r"""(?i)pass|secret|cred|auth|cookie|token|key|dsn|jwt|pw|_pat|["']-\w"""
)
"""This matches a part of any secret name, or a command-line option in quotes."""
_LOOKS_RANDOM = re.compile(r"(?![A-Z_]+$|.*\.[a-z]{2,5}$|[~./]|utf)(?:(?=.*\d)\S{6,}|\S{16,})")
"""This matches a string that is no ordinary word, variable's name, file's name or encoding."""
_LOOKUPS_WITH_DEFAULT = ("get", "getenv", "setdefault", "pop")


def _text_of(node: ast.AST | None) -> str:
    """Return the value of a string or bytes constant, or "" for any other node."""
    match node:
        case ast.Constant(str(text)):
            return text
        case ast.Constant(bytes(data)):
            return data.decode("latin-1")
    return ""


def _name_of(node: ast.AST | None) -> str:
    """Return the name that an assignment's target, or a dictionary's key, gives to its value."""
    if isinstance(node, ast.Subscript):
        return _text_of(node.slice) or _name_of(node.value)
    return getattr(node, "id", "") or getattr(node, "attr", "") or _text_of(node)


def _named_expressions(node: ast.AST) -> Iterator[tuple[str, ast.AST | None]]:
    """Yield the expressions to which this node gives a name, each after that name."""
    match node:
        case ast.Assign(targets, value):
            yield from ((_name_of(target), value) for target in targets)
            if isinstance(targets[0], ast.Tuple) and isinstance(value, ast.Tuple):
                yield from zip(map(_name_of, targets[0].elts), value.elts, strict=False)
        case ast.AnnAssign() | ast.AugAssign() | ast.NamedExpr():
            yield _name_of(node.target), node.value
        case ast.keyword(str(name), value):
            yield name, value
        case ast.Dict(keys, values):
            yield from zip(map(_name_of, keys), values, strict=True)
        case ast.Compare(left, _, [right]) if not _text_of(left):  # password == "..."
            yield _name_of(left), right
        case ast.arguments():
            # The defaults belong to the last of the positional parameters.
            positional = zip(node.args[::-1], node.defaults[::-1], strict=False)
            keyword_only = zip(node.kwonlyargs, node.kw_defaults, strict=True)
            yield from ((each.arg, default) for each, default in (*positional, *keyword_only))
        case ast.Call(function, [key, default]) if _name_of(function) in _LOOKUPS_WITH_DEFAULT:
            yield _text_of(key), default
        case ast.Call(function, [_, password]) if _name_of(function).endswith(("Auth", "login")):
            yield "password", password
        case ast.Call(_, [*_, flag], options) if _text_of(flag).startswith("-"):
            # This defines an option, as in add_argument("--token", default="...").
            yield from ((_text_of(flag), each.value) for each in options if each.arg == "default")


def _constants_in_value(node: ast.AST | None) -> Iterator[ast.Constant]:
    """Yield the strings that may become an expression's value, or a part of it."""
    parts: list[ast.expr] = []
    match node:
        case ast.Constant() if _text_of(node):
            yield node
        case ast.List(items) | ast.Tuple(items) | ast.Set(items) | ast.BoolOp(_, items):
            parts = items
        case ast.Dict(_, values):
            parts = values
        case ast.BinOp(first, _, second) | ast.IfExp(_, first, second):
            parts = [first, second]
        case ast.JoinedStr(pieces):
            parts = [piece for piece in pieces if _LOOKS_RANDOM.fullmatch(_text_of(piece))]
        case ast.Call(function, [_, default]) if _name_of(function) in _LOOKUPS_WITH_DEFAULT:
            parts = [default]
        case ast.Call(function, arguments) if _name_of(function) not in _LOOKUPS_WITH_DEFAULT:
            # A call's strings are mostly names, paths or prompts, unlike that of `"...".encode()`.
            parts = [argument for argument in arguments if not _is_ordinary_string(argument)]
            if isinstance(function, ast.Attribute):
                parts.append(function.value)
    for part in parts:
        yield from _constants_in_value(part)


def _is_ordinary_string(node: ast.AST) -> bool:
    text = _text_of(node)
    return bool(text) and not _LOOKS_RANDOM.fullmatch(text)


def _spellings(source: SourceFile, node: ast.Constant) -> list[str]:
    """Return the constant's value, and its pieces if it is written as several strings in a row."""
    value = _text_of(node)
    lines = source.lines[node.lineno - 1 : node.end_lineno]
    lines[0] = lines[0].encode()[node.col_offset :].decode(errors="replace")  # Columns are bytes.
    pieces = (piece for line in lines for _, piece in _QUOTED_STRING.findall(line))
    return [value, *(piece for piece in pieces if piece and piece in value)]


def secrets_in_source(source: SourceFile) -> set[str]:
    """Return the strings that have a secret name, or follow a secret option in a command's list."""
    secrets: set[str] = set()
    # The search comes first, since it saves most files from being parsed.
    if not _SIGN_OF_SECRET.search("\n".join(source.lines)) or source.normalised_tree is None:
        return secrets
    for node in ast.walk(source.normalised_tree):
        for name, value in _named_expressions(node):
            if holds_secrets(name):
                constants = _constants_in_value(value)
                texts = (text for each in constants for text in _spellings(source, each))
                secrets |= inferred((name, text) for text in texts)
        if isinstance(node, ast.List | ast.Tuple):
            secrets.update(map(Inferred, in_command(list(map(_text_of, node.elts)))))
    return secrets
