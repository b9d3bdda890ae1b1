"""Make a thread a daemon, where the exit waits for it though it only serves the main code."""

import ast
from collections.abc import Iterator

from hangcheck.experiments.cure.draft import Draft
from hangcheck.experiments.cure.hang import LocatedHang
from hangcheck.experiments.cure.source import EditableFile, last_name
from hangcheck.model.snapshot import Thread

NAME = "a daemon thread"
KINDS = ("exit-blocked",)
_CAVEAT = "the exit no longer waits for that thread, so check that it has nothing left to do"


def _constructions(hang: LocatedHang) -> Iterator[tuple[EditableFile, ast.Call]]:
    """Yield the calls that make the chain's threads: `Thread(target=...)`, or a subclass's own."""
    for actor in hang.actors:
        thread = actor.thread_or_task
        if not isinstance(thread, Thread) or thread.main or not actor.frames:
            continue
        start = actor.frames[-1]
        for source in hang.sources.values():
            for call in source.calls_to("threading.Thread"):
                targets = (last_name(each.value) for each in call.keywords if each.arg == "target")
                if start.frame.name in targets:
                    yield source, call
        if start.frame.name == "run":
            subclass = start.source.scope_of(start.source.scope_of(start.statement))
            for base in start.source.method_calls("__init__", inside=subclass):
                yield start.source, base.node


def propose(hang: LocatedHang) -> Iterator[Draft]:
    for source, call in _constructions(hang):
        draft = Draft(source, f"make the thread of line {call.lineno} a daemon", _CAVEAT)
        if daemon_values := [each.value for each in call.keywords if each.arg == "daemon"]:
            draft.replace(daemon_values[0], "True")
        elif call.args or call.keywords:
            last = call.keywords[-1] if call.keywords else call.args[-1]
            end = last.end_col_offset or 0
            draft.splice(last.end_lineno or 0, end, end, ", daemon=True")
        else:
            draft.replace(call, f"{source.text(call.func)}(daemon=True)")
        yield draft
