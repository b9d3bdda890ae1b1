"""Learn, in one run, which statements of a program run and what its expressions are."""

import ast
import contextlib
import os
from dataclasses import dataclass, field
from pathlib import Path

from hangcheck.experiments.reduce import syntax
from hangcheck.model.secrets import secret_values
from hangcheck.render.redact import local_redactor

_WORTH_NOTING = (
    ast.Name,
    ast.Attribute,
    ast.Subscript,
    ast.Call,
    ast.BinOp,
    ast.Compare,
    ast.BoolOp,
    ast.IfExp,
    ast.JoinedStr,
    ast.ListComp,
    ast.DictComp,
)


@dataclass
class Facts:
    ran: set[int] = field(default_factory=set)
    values: dict[int, list[str]] = field(default_factory=dict)
    """The source text of each value in turn; empty for one that has none."""


def _call(name: str, number: int, *more: ast.expr) -> ast.expr:
    return ast.Call(ast.Name(name, ast.Load()), [ast.Constant(number), *more], [])


def marked(tree: ast.Module) -> str:
    """The source of a program that does the same, and takes notes."""
    tree, plain = syntax.clone(tree), set[int]()
    for node in ast.walk(tree):
        parts = [node.func] if isinstance(node, ast.Call) else []
        plain |= set(map(id, parts))
        for part in (
            ast.iter_child_nodes(node) if isinstance(node, ast.JoinedStr | ast.pattern) else ()
        ):
            plain |= set(map(id, ast.walk(part)))
        if isinstance(node, ast.AnnAssign):
            plain |= set(map(id, ast.walk(node.annotation)))
    future = [s for s in tree.body if isinstance(s, ast.ImportFrom) and s.module == "__future__"]

    def change(node: ast.AST) -> ast.AST | list[ast.stmt] | None:
        if node in future:
            return []
        if isinstance(node, ast.stmt):
            return [ast.Expr(_call("_hc_ran", syntax.uid(node))), node]
        is_read = isinstance(getattr(node, "ctx", ast.Load()), ast.Load)
        if isinstance(node, _WORTH_NOTING) and is_read and id(node) not in plain:
            return _call("_hc_was", syntax.uid(node), node)
        return None

    syntax.rewrite(tree, change)
    recorder = ast.parse(Path(__file__).with_name("recorder.py").read_text()).body[1:]
    return syntax.source(ast.Module([*future, *recorder, *tree.body], []))


def read(notes: str, private: str) -> Facts:
    """A value that masking would change, or that names the `private` folder, is not kept."""
    facts, redactor = Facts(), local_redactor(secret_values(os.environ))
    for line in notes.splitlines():
        with contextlib.suppress(SyntaxError, ValueError, TypeError):
            number, *value = ast.literal_eval(line)
            facts.ran.add(number)
            for text in value:
                is_safe = private not in text and redactor.text(text, code=True) == text
                facts.values.setdefault(number, []).append(text if is_safe else "")
    return facts
