"""Start children with spawn, where a forked one lacks a thread that stayed in its parent."""

import ast
from collections.abc import Iterator

from hangcheck.experiments.cure.draft import Draft
from hangcheck.experiments.cure.hang import Hang
from hangcheck.experiments.cure.source import Source

NAME = "spawn in the source"
KINDS = ("fork-after-init",)
_CAVEAT = "a spawned child shares no variable with its parent, so check what it reads"


def _main_guard(source: Source) -> ast.If | None:
    guards = (each for each in source.tree.body if isinstance(each, ast.If))
    return next((g for g in guards if ast.unparse(g.test) == "__name__ == '__main__'"), None)


def propose(hang: Hang) -> Iterator[Draft]:
    project = hang.report.project
    script = hang.sources.get(project.modules.get("__main__", "")) if project else None
    # With no guard, each child would run the script's top level again.
    if not script or not (guard := _main_guard(script)):
        return
    if not any(stack.runs_in("multiprocessing") for stack in hang.stacks):
        return
    for source in hang.sources.values():
        calls = source.calls_of("get_context", "set_start_method")
        if forks := [each for call in calls for each in call.args if ast.unparse(each) == "'fork'"]:
            draft = Draft(source, "ask for the start method spawn in place of fork", _CAVEAT)
            for word in forks:
                draft.replace(word, source.text(word).replace("fork", "spawn"))
            yield draft
    draft = Draft(script, "set the start method to spawn", _CAVEAT)
    function = draft.imported("multiprocessing.set_start_method")
    draft.add_before(guard.body[0], f'{function}("spawn")')
    yield draft
