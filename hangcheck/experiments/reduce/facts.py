"""Learn, in one run, which statements of a program run and which values its expressions have.

The program is rewritten to call the functions of `recorder.py`, which write notes to a file:

    total = price    ->    _hangcheck_note_statement(7)
                           total = _hangcheck_note_value(9, price)
"""

import ast
import contextlib
import os
from dataclasses import dataclass, field
from pathlib import Path

from hangcheck.experiments.reduce import syntax
from hangcheck.model.secrets import secret_values
from hangcheck.render.redact import local_redactor

_RECORDED_EXPRESSIONS = (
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
class RunFacts:
    """The record of one run. Nodes are named by their numbers."""

    ran: set[int] = field(default_factory=set)
    values: dict[int, list[str]] = field(default_factory=dict)
    """Each expression's values in turn, as source text. One that has no such text is empty."""


def _recorder_call(function: str, node: ast.AST, *arguments: ast.expr) -> ast.expr:
    number = ast.Constant(syntax.number_of(node))
    return ast.Call(ast.Name(function, ast.Load()), [number, *arguments], [])


def _nodes_to_leave_alone(tree: ast.Module) -> set[ast.AST]:
    """Return the called functions, and the parts of f-strings, patterns and annotations."""
    nodes: set[ast.AST] = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Call):
            nodes.add(node.func)
        elif isinstance(node, ast.JoinedStr | ast.pattern):
            nodes.update(part for part in ast.walk(node) if part is not node)
        elif isinstance(node, ast.AnnAssign):
            nodes.update(ast.walk(node.annotation))
    return nodes


def recording_source(tree: ast.Module) -> str:
    """Return the source of a program that does the same as the tree, and takes notes."""
    tree = syntax.clone(tree)
    left_alone = _nodes_to_leave_alone(tree)
    future_imports = list(filter(syntax.is_future_import, tree.body))

    def with_recording(node: ast.AST) -> syntax.Replacement:
        if node in future_imports:
            return []  # These must stay above the recorder.
        if isinstance(node, ast.stmt):
            return [ast.Expr(_recorder_call("_hangcheck_note_statement", node)), node]
        if isinstance(node, _RECORDED_EXPRESSIONS) and syntax.is_read(node):
            if node not in left_alone:
                return _recorder_call("_hangcheck_note_value", node, node)
        return None

    syntax.rewrite(tree, with_recording)
    _docstring, *recorder = ast.parse(Path(__file__).with_name("recorder.py").read_text()).body
    return syntax.to_source(ast.Module([*future_imports, *recorder, *tree.body], []))


def read_notes(notes: str, trial_folder: str) -> RunFacts:
    """Turn the recorder's notes into facts.

    A value may end up in the script that the user posts. So one that masking would change is not
    kept, nor is one that names the trial's temporary folder.
    """
    facts = RunFacts()
    redactor = local_redactor(secret_values(os.environ))
    for line in notes.splitlines():
        with contextlib.suppress(SyntaxError, ValueError, TypeError):
            number, *texts = ast.literal_eval(line)
            facts.ran.add(number)
            for text in texts:
                is_safe = trial_folder not in text and redactor.text(text, code=True) == text
                facts.values.setdefault(number, []).append(text if is_safe else "")
    return facts
