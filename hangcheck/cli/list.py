"""`hangcheck list`."""

import dataclasses
import json
import os
from typing import Annotated

import typer

from hangcheck import console, files
from hangcheck.cli import flags


def list_reports(
    folder: Annotated[
        str | None, typer.Argument(metavar="FOLDER", help="By default, hangcheck-reports.")
    ] = None,
    json_file: flags.Json = None,
) -> None:
    """List the saved reports, with one entry for each distinct hang.

    Example: hangcheck list /var/log/hangcheck
    """
    from hangcheck.render import shelf
    from hangcheck.render.publish import DEFAULT_FOLDER
    from hangcheck.watching import settings

    files.check_writable(json_file, "--json")
    parent = folder or settings.only("out").out or DEFAULT_FOLDER
    groups, damaged = shelf.groups(parent) if folder or os.path.exists(parent) else ([], [])
    for each in damaged:
        console.complain(f"the report in {each} cannot be read, and is left out")
    entries = [
        f"{group.fingerprint}  {group.kind}, {_when(group.count, group.first, group.last)}\n"
        f"  {console.plain(group.summary)}\n  {console.plain(group.report)}/"
        for group in groups
    ]
    console.show(console.inert("\n\n".join(entries)) or f"There are no reports in {parent}.")
    if json_file:
        rows = list(map(dataclasses.asdict, groups))
        files.write_or_fail(json_file, json.dumps(rows, indent=1) + "\n")


def _when(count: int, first: float, last: float) -> str:
    from hangcheck.render.timeline import clock

    since, until = (clock(t, with_date=True)[:16] for t in (first, last))
    return f"once, at {until}" if count == 1 else f"{count} times from {since} to {until}"


def register(app: typer.Typer) -> None:
    app.command("list")(list_reports)
