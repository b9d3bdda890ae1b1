"""A report in each of the formats that `hangcheck report` offers."""

from collections.abc import Callable

from hangcheck import parallel
from hangcheck.model import codec
from hangcheck.model.report import Report
from hangcheck.render import archive, brief, junit, markdown, private, text


def _load_page_renderer() -> Callable[[Report], str]:
    from hangcheck.render import html

    html.template()
    return html.render


PAGE_RENDERER = parallel.SlowToLoad(_load_page_renderer)
"""Importing Jinja and compiling the template take a sixth of the time of a whole `attach`."""


def folder_files(report: Report) -> dict[str, str]:
    page = PAGE_RENDERER.start(report)
    return {
        "report.json": codec.dumps(report),
        "report.md": markdown.render(report),
        "report.html": page(),
    }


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
