"""The verdict and the report's path as one short line of JSON, for a script or a coding agent."""

import json
import os
from typing import Any

from hangcheck.model.diagnosis import Diagnosis, Place
from hangcheck.model.report import Report
from hangcheck.render import view

LIMIT = 4000


def render(report: Report, path: str) -> str:
    """Ever shorter texts and lists are tried, until the whole fits."""
    where = os.path.abspath(os.path.dirname(path) if path.endswith("/report.json") else path)
    for length, rows in ((400, 6), (200, 4), (100, 2), (40, 1), (12, 0)):
        found = report.diagnosis and _cut(_fields(report.diagnosis), length, rows)
        text = json.dumps({"outcome": report.outcome, "diagnosis": found, "report": where}) + "\n"
        if len(text) < LIMIT:
            break
    return text


def _place(place: Place) -> dict[str, Any]:
    return {
        "file": place.file,
        "line": place.line,
        "function": place.function,
        "source": place.source,
    }


def _fields(found: Diagnosis) -> dict[str, Any]:
    rows = ((view.link_label(link), str(link.place or ""), link.text) for link in found.chain)
    return {
        "state": found.state,
        "kind": found.kind,
        "certainty": found.certainty,
        "fingerprint": found.fingerprint,
        "summary": found.summary,
        "blame": found.blame and _place(found.blame),
        "suspects": [_place(each) | {"why": each.why} for each in found.suspects],
        "fixes": found.fixes,
        "waits": [" ".join(filter(None, row)) for row in rows],
        "held_up": view.request_lines(found),
        "evidence": found.evidence[found.restated :],
    }


def _cut(value: Any, length: int, rows: int) -> Any:
    if isinstance(value, dict):
        return {
            name: item if name in ("state", "kind", "fingerprint") else _cut(item, length, rows)
            for name, item in value.items()
        }
    if isinstance(value, list):
        return [_cut(item, length, rows) for item in value[:rows]]
    return f"{value[:length]}…" if isinstance(value, str) and len(value) > length else value
