"""GitHub Actions: an annotation on the blamed line, and a job summary."""

import contextlib
import os

from hangcheck.console import inert, plain
from hangcheck.model.diagnosis import Place
from hangcheck.model.races import Risk
from hangcheck.model.report import Report
from hangcheck.render import markdown, view

_ANNOTATION_LIMIT = 4096
_SUMMARY_LIMIT = 1 << 20  # A larger summary is dropped whole.


def is_active() -> bool:
    return (
        os.environ.get("GITHUB_ACTIONS") == "true" and "HANGCHECK_NO_ANNOTATIONS" not in os.environ
    )


def _data(text: str) -> str:
    return inert(plain(text)).replace("%", "%25")


def _property(text: str) -> str:
    return _data(text).replace(":", "%3A").replace(",", "%2C")


def annotation(report: Report, cwd: str, workspace: str) -> str:
    diagnosis = report.diagnosis
    assert diagnosis is not None
    title = f"hangcheck: {diagnosis.title}"
    suspects = [f"Suspect: {each}: {each.why}" for each in view.news(diagnosis)[:1]]
    lines = [diagnosis.summary, *suspects, *(f"Fix: {fix}" for fix in diagnosis.fixes)]
    return _command("error", {"title": title, **_where(diagnosis.blame, cwd, workspace)}, lines)


def warning(risk: Risk, cwd: str, workspace: str) -> str:
    properties = {"title": f"hangcheck: risk of {risk.kind}"} | _where(
        risk.lines[0], cwd, workspace
    )
    lines = [risk.summary, *(f"{line}: {line.text}" for line in risk.lines), f"Fix: {risk.fix}"]
    return _command("warning", properties, lines)


def _where(place: Place | None, cwd: str, workspace: str) -> dict[str, str]:
    if place is None:
        return {}
    relative = os.path.relpath(os.path.join(cwd, os.path.expanduser(place.file)), workspace or cwd)
    file = place.file if relative.startswith("..") else relative
    return {"file": file[:500], "line": str(place.line)}


def _command(level: str, properties: dict[str, str], lines: list[str]) -> str:
    head = f"::{level} " + ",".join(f"{key}={_property(v)}" for key, v in properties.items())
    message = "%0A".join(map(_data, lines))
    line = f"{head}::{message}"
    if len(line) > _ANNOTATION_LIMIT:
        line = line[: _ANNOTATION_LIMIT - 1]
        line = line[:-2] + line[-2:].partition("%")[0] + "…"
    return line


def add_summary(report: Report) -> None:
    path = os.environ.get("GITHUB_STEP_SUMMARY")
    with contextlib.suppress(OSError), open(path or os.devnull, "ab") as file:
        room = _SUMMARY_LIMIT - file.tell() - 1
        data = b"\n" + markdown.render(report, min(room, markdown.LIMIT)).encode()
        if len(data) <= room:
            file.write(data)
