"""A report in each of the formats that `hangcheck report` offers."""

from collections.abc import Callable

from hangcheck import parallel
from hangcheck.model import codec
from hangcheck.model.report import Report
from hangcheck.render import archive, brief, junit, markdown, private, text


def _page(report: Report) -> str:
    from hangcheck.render import html

    return html.render(report)


_FILES: dict[str, Callable[[Report], str]] = {
    "report.json": codec.dumps,
    "report.md": markdown.render,
    "report.html": _page,
}


def folder_files(report: Report) -> dict[str, str]:
    return dict(parallel.spread(lambda name: (name, _FILES[name](report)), list(_FILES), 1))


def packed(report: Report, rendered: dict[str, str]) -> bytes:
    """The zip. The minimal script is the user's code too, so it goes in only beside the rest."""
    if report.findings and report.findings.script and not (report.project and report.project.code):
        report = private.without_code(report)
        rendered = folder_files(report)
    return archive.render(report, rendered)


def render(report: Report, name: str, everything: bool = False, path: str = "") -> str | bytes:
    """`path` is where the report lies, which only the brief format tells."""
    if name == "brief":
        return brief.render(report, path)
    if name == "text":
        return text.render(report, everything=everything) + "\n"
    if name == "junit":
        return junit.render(report)
    if name == "md":
        return markdown.render(report)
    rendered = folder_files(report)
    return packed(report, rendered) if name == "zip" else rendered[f"report.{name}"]
