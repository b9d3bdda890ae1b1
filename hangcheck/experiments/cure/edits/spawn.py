"""Start children with spawn, where a forked one lacks a thread that stayed in its parent."""

import ast
from collections.abc import Iterator

from hangcheck.experiments.cure.draft import Draft
from hangcheck.experiments.cure.hang import LocatedHang
from hangcheck.experiments.cure.source import EditableFile

NAME = "spawn in the source"
KINDS = ("fork-after-init",)
_CAVEAT = "a spawned child shares no variable with its parent, so check what it reads"


def _main_guard(source: EditableFile) -> ast.If | None:
    for statement in source.tree.body:
        if (
            isinstance(statement, ast.If)
            and ast.unparse(statement.test) == "__name__ == '__main__'"
        ):
            return statement
    return None


def propose(hang: LocatedHang) -> Iterator[Draft]:
    project = hang.report.project
    script = hang.sources.get(project.modules.get("__main__", "")) if project else None
    # With no guard, each child would run the script's top level again.
    if not script or not (guard := _main_guard(script)):
        return
    if not hang.runs_in("multiprocessing"):
        return
    for source in hang.sources.values():
        calls = source.calls_to("get_context", "set_start_method")
        if forks := [each for call in calls for each in call.args if ast.unparse(each) == "'fork'"]:
            draft = Draft(source, "ask for the start method spawn in place of fork", _CAVEAT)
            for word in forks:
                draft.replace(word, source.text(word).replace("fork", "spawn"))
            yield draft
    draft = Draft(script, "set the start method to spawn", _CAVEAT)
    function = draft.import_name("multiprocessing.set_start_method")
    draft.add_before(guard.body[0], f'{function}("spawn")')
    yield draft
