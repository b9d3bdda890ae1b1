"""Let a child write its errors where its parent does, in place of a pipe that no one reads."""

import ast
from collections.abc import Iterator

from hangcheck.experiments.cure.draft import Draft
from hangcheck.experiments.cure.hang import LocatedHang
from hangcheck.experiments.cure.source import last_name

NAME = "no unread pipe"
KINDS = ("pipe-deadlock",)


def propose(hang: LocatedHang) -> Iterator[Draft]:
    for source in hang.sources.values():
        nodes = list(ast.walk(source.tree))
        uses = (node for node in nodes if isinstance(node, ast.Attribute) and node.attr == "stderr")
        if any(source.dotted_name(use) != "sys.stderr" for use in uses):
            continue  # The file may read that pipe after all.
        for node in nodes:
            if isinstance(node, ast.keyword) and node.arg == "stderr":
                if last_name(node.value) == "PIPE":
                    draft = Draft(source, f"give the child of line {node.lineno} no stderr pipe")
                    draft.replace(node.value, "None")
                    yield draft
