"""What the text of a few lines suggests."""

import re

from hangcheck.model.snapshot import Frame, Snapshot
from hangcheck.scene.actors import Actor, package

_SEARCH = r"(?:full)?match|search|subn?|find(?:all|iter)"
_PIPED = re.compile(r"std(out|err) ?= ?[\w.]*PIPE")


def _text(snapshot: Snapshot, file: str, first: int, last: int) -> str:
    lines = snapshot.sources.get(file, {})
    return " ".join(lines.get(number, "") for number in range(first, last + 1))


def searches(frame: Frame) -> bool:
    """It is inside one call of a regular expression, which keeps the GIL to its end."""
    is_engine = package(frame) in ("re", "regex") and re.fullmatch(f"{_SEARCH}|split", frame.name)
    return bool(is_engine or re.search(rf"\.(?:{_SEARCH})\(", frame.source))


def loop_reads_stream(snapshot: Snapshot, frame: Frame) -> bool:
    body = _text(snapshot, frame.file, frame.loop.line, frame.loop.line + 3) if frame.loop else ""
    return "recv" in body or ".read" in body


def awaits_piped_child(snapshot: Snapshot, actor: Actor) -> bool:
    """Without the kernel's view: a bare wait() on a child whose output was piped just above."""
    frame = actor.own
    if actor.syscall or not frame or actor.wait.kind != "child" or not actor.tail:
        return False
    above = _text(snapshot, frame.file, frame.line - 6, frame.line - 1) + frame.source
    return actor.tail[-1].name in ("wait", "call", "check_call") and bool(_PIPED.search(above))
