"""Refuse an edit that only dodges the hang.

Any program passes once its wait is removed, given a time limit or wrapped in an `except`. So an
edit's code is checked before it runs, and its output afterwards. `work.py` has a third check.
"""

import ast
import re
from collections import Counter

from hangcheck.experiments.cure.draft import Draft
from hangcheck.experiments.cure.source import EditableFile
from hangcheck.experiments.cure.work import goes_by_the_clock
from hangcheck.model.report import Report
from hangcheck.render.markdown import MOST_OUTPUT

_WAITING_METHODS = {"acquire", "communicate", "get", "join", "recv", "result", "wait", "waitpid"}
_START_OF_COMPLAINT = re.compile(r"^(?:.*\nTraceback \(|Traceback \(|.*Warning: )", re.MULTILINE)
_VARYING_WORD = re.compile(r"\S*[\d/_]\S*")


def _count_constructs(tree: ast.AST) -> Counter[str]:
    counts = Counter[str]()
    for node in ast.walk(tree):
        if isinstance(node, ast.withitem) or getattr(node, "attr", "") in _WAITING_METHODS:
            counts["waits"] += 1
        elif isinstance(node, ast.ExceptHandler):
            counts["handlers"] += 1
        elif isinstance(node, ast.keyword) and node.arg == "timeout":
            counts["time limits"] += 1
    return counts


def is_fair(draft: Draft) -> bool:
    """Return True if an edit gives valid code with every wait, and no new timeout or `except`."""
    if not draft.is_possible:
        return False
    try:
        edited = EditableFile(draft.source.path, draft.data())
    except (SyntaxError, ValueError):
        return False
    before = _count_constructs(draft.source.tree)
    after = _count_constructs(edited.tree)
    return (
        after["waits"] >= before["waits"]
        and after["handlers"] <= before["handlers"]
        and after["time limits"] <= before["time limits"]
    )


def fatal_error(hung: Report) -> str:
    """Return the type of the exception that killed the awaited worker; empty if there is none."""
    if not hung.snapshot or not hung.diagnosis or hung.diagnosis.kind != "dead-worker":
        return ""
    deaths = (death for process in hung.snapshot.processes for death in process.deaths)
    return next((death.cause.partition(":")[0] for death in deaths if death.frames), "")


def _steady_lines(output: str) -> dict[str, str]:
    """Return the lines, by what is left of each without its numbers, paths and random names."""
    lines = (line for line in output.split("\n") if "\r" not in line and not line[:1].isspace())
    return {" ".join(_VARYING_WORD.sub("", line).split()): line for line in lines}


def _is_output_steady(hung: Report) -> bool:
    """Return False if a ticker may have printed during the hang, or a handler at its end."""
    processes = hung.snapshot.processes if hung.snapshot else []
    actors = [actor for process in processes for actor in process.threads_and_tasks]
    has_ticker = any(goes_by_the_clock(actor) for actor in actors if actor.frames)
    return not has_ticker and not any("SIGTERM" in (each.handlers or ()) for each in processes)


def lost_output(hung: Report, passed: Report) -> str:
    """Say what a passing run should have printed and did not; empty if there is nothing."""
    output = passed.output or ""
    if (error := fatal_error(hung)) and error not in output:
        return (
            f"the program ends with status 0, and says nothing of the {error} that caused the hang"
        )
    may_lack_its_start = len(output) > MOST_OUTPUT // 2  # Only the end of the output is captured.
    if may_lack_its_start or not _is_output_steady(hung):
        return ""
    # Ending a hung program makes its helpers complain, which a passing one has no reason to.
    before = _START_OF_COMPLAINT.split(hung.output or "")[0]
    printed = _steady_lines(output)
    lost = [line for key, line in _steady_lines(before).items() if key and key not in printed]
    return f"the program no longer prints: {lost[0][:200]}" if lost else ""
