"""What an edit may not do, and what the output of its runs must show."""

import ast
import re
from collections import Counter

from hangcheck.experiments.cure.draft import Draft
from hangcheck.experiments.cure.source import Source
from hangcheck.experiments.cure.work import goes_by_the_clock
from hangcheck.model.report import Report
from hangcheck.render.markdown import MOST_OUTPUT

_WAITS = {"acquire", "communicate", "get", "join", "recv", "result", "wait", "waitpid"}
_TROUBLE = re.compile(r"^(?:.*\nTraceback \(|Traceback \(|.*Warning: )", re.MULTILINE)
_VARYING = re.compile(r"\S*[\d/_]\S*")


def _census(tree: ast.AST) -> Counter[str]:
    found = Counter[str]()
    for node in ast.walk(tree):
        found["waits"] += isinstance(node, ast.withitem) or getattr(node, "attr", "") in _WAITS
        found["handlers"] += isinstance(node, ast.ExceptHandler)
        found["limits"] += isinstance(node, ast.keyword) and node.arg == "timeout"
    return found


def is_fair(draft: Draft) -> bool:
    """Whether an edit gives valid code that has every wait, and no new time limit or `except`."""
    try:
        edited = Source(draft.source.path, draft.data())
    except (SyntaxError, ValueError):
        return False
    before, after = _census(draft.source.tree), _census(edited.tree)
    if not draft.is_possible or after["waits"] < before["waits"]:
        return False
    return after["handlers"] <= before["handlers"] and after["limits"] <= before["limits"]


def fatal_error(hung: Report) -> str:
    """Return the type of the exception that killed the awaited worker; empty if there is none."""
    if not hung.snapshot or not hung.diagnosis or hung.diagnosis.kind != "dead-worker":
        return ""
    deaths = (death for process in hung.snapshot.processes for death in process.deaths)
    return next((death.cause.partition(":")[0] for death in deaths if death.frames), "")


def _steady_lines(output: str) -> dict[str, str]:
    """Return the lines, by what is left of each without its numbers, paths and random names."""
    lines = (line for line in output.split("\n") if "\r" not in line and not line[:1].isspace())
    return {" ".join(_VARYING.sub("", line).split()): line for line in lines}


def _is_output_steady(hung: Report) -> bool:
    """False if a ticker may have printed during the hang, or a handler as it was ended."""
    processes = hung.snapshot.processes if hung.snapshot else []
    actors = [actor for process in processes for actor in process.threads_and_tasks]
    has_ticker = any(goes_by_the_clock(actor) for actor in actors if actor.frames)
    return not has_ticker and not any("SIGTERM" in (each.handlers or ()) for each in processes)


def lost_output(hung: Report, passed: Report) -> str:
    """Say what a passing run should have printed and did not; empty if there is nothing."""
    output = passed.output or ""
    if (error := fatal_error(hung)) and error not in output:
        return f"it ends with status 0, and says nothing of the {error} that caused the hang"
    if not _is_output_steady(hung) or len(output) > MOST_OUTPUT // 2:  # Only its end is captured.
        return ""
    # Ending a hung program makes its helpers complain, which a passing one has no reason to.
    before = _TROUBLE.split(hung.output or "")[0]
    kept = _steady_lines(output)
    lost = [line for key, line in _steady_lines(before).items() if key and key not in kept]
    return f"it no longer prints: {lost[0][:200]}" if lost else ""
