"""Make a thread a daemon, where the exit waits for it though it only serves the main code."""

import ast
from collections.abc import Iterator

from hangcheck.experiments.cure.draft import Draft
from hangcheck.experiments.cure.hang import Hang
from hangcheck.experiments.cure.source import Source, last_name
from hangcheck.model.snapshot import Thread

NAME = "a daemon thread"
KINDS = ("exit-blocked",)
_CAVEAT = "the exit no longer waits for that thread, so check that it has nothing left to do"


def _constructions(hang: Hang) -> Iterator[tuple[Source, ast.Call]]:
    """Yield the calls that make the chain's threads: `Thread(target=...)`, or a subclass's own."""
    threads = (s for s in hang.stacks if isinstance(s.actor, Thread) and not s.actor.main)
    for start in (stack.spots[-1] for stack in threads if stack.spots):
        for source in hang.sources.values():
            for call in source.calls_of("threading.Thread"):
                targets = (last_name(each.value) for each in call.keywords if each.arg == "target")
                if start.frame.name in targets:
                    yield source, call
        if start.frame.name == "run":
            subclass = start.source.scope(start.source.scope(start.statement))
            for base in start.source.calls("__init__", inside=subclass):
                yield start.source, base.node


def propose(hang: Hang) -> Iterator[Draft]:
    for source, call in _constructions(hang):
        draft = Draft(source, f"make the thread of line {call.lineno} a daemon", _CAVEAT)
        if given := [each.value for each in call.keywords if each.arg == "daemon"]:
            draft.replace(given[0], "True")
        elif call.args or call.keywords:
            last = call.keywords[-1] if call.keywords else call.args[-1]
            end = last.end_col_offset or 0
            draft.splice(last.end_lineno or 0, end, end, ", daemon=True")
        else:
            draft.replace(call, f"{source.text(call.func)}(daemon=True)")
        yield draft
