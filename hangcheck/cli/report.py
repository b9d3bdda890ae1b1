"""`hangcheck report`."""

import enum
import json
import os
import sys
from typing import Annotated

import typer

from hangcheck import console, files
from hangcheck.cli import flags
from hangcheck.errors import HangcheckError


class Format(enum.StrEnum):
    text = "text"
    brief = "brief"
    md = "md"
    html = "html"
    junit = "junit"
    zip = "zip"
    json = "json"


_BY_SUFFIX = {f".{form}": form for form in Format} | {".xml": Format.junit}


def report(
    path: Annotated[
        str | None, typer.Argument(metavar="REPORT", help="A report's folder, JSON file or zip.")
    ] = None,
    form: Annotated[
        Format | None, typer.Option("--format", help="Default: the suffix of -o, or text.")
    ] = None,
    output: Annotated[
        str | None,
        typer.Option("--output", "-o", metavar="FILE", help="Write here, not to stdout."),
    ] = None,
    show_all: flags.All = False,
    actor: Annotated[
        str | None,
        typer.Option("--actor", metavar="NAME", help="Show only this thread's or task's stack."),
    ] = None,
    no_code: Annotated[
        bool, typer.Option("--no-code", help="Leave out the modules that --code saved.")
    ] = False,
    schema: Annotated[
        bool, typer.Option("--schema", help="Print the JSON Schema of a report.")
    ] = False,
) -> None:
    """Show a saved report, or turn it into another format.

    Example: hangcheck report hangcheck-reports/20261225-041511-train --format md -o issue.md
    """
    from hangcheck import api
    from hangcheck.model import codec
    from hangcheck.render import actor as one_actor
    from hangcheck.render import formats, private, text
    from hangcheck.render.saved import report_file

    files.check_writable(output, "-o")
    form = form or _BY_SUFFIX.get(os.path.splitext(output or "")[1].lower(), Format.text)
    if not output and sys.stdout is None:
        raise HangcheckError("stdout is closed, so there is nowhere to write: add -o FILE")
    content: str | bytes
    if schema:
        content = json.dumps(codec.schema(), indent=1) + "\n"
    elif path is None:
        raise HangcheckError("name a report: its folder, its report.json or its zip")
    elif (
        output
        and os.path.exists(output)
        and os.path.exists(path)
        and os.path.samefile(output, path)
    ):
        raise HangcheckError(f"-o {output} would overwrite the report itself")
    elif actor is not None and form is not Format.text:
        raise HangcheckError(f"--actor gives text, and not {form}")
    elif form is Format.zip and not output and sys.stdout.isatty():
        raise HangcheckError("a zip is not for the terminal: add -o FILE")
    else:
        saved = private.without_code(api.load(path)) if no_code else api.load(path)
        if actor is not None:
            content = one_actor.render(saved, actor)
        elif form is Format.text and not output:
            content = text.render(saved, console.width(1), console.uses_colour(1), show_all) + "\n"
        else:
            content = formats.render(saved, form, show_all, report_file(path))
    if output:
        files.write_or_fail(output, content)
    else:
        sys.stdout.buffer.write(
            content if isinstance(content, bytes) else content.encode(errors="replace")
        )
        sys.stdout.flush()


def register(app: typer.Typer) -> None:
    app.command()(report)
