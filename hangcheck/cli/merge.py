"""`hangcheck merge`."""

from typing import Annotated

import typer

from hangcheck import console
from hangcheck.cli import flags
from hangcheck.watching.options import Options, checked


def merge(
    folder: Annotated[
        str, typer.Argument(metavar="DIR", help="A job's folder, or reports copied from its hosts.")
    ],
    json: flags.Json = None,
    junit: flags.Junit = None,
    out: flags.Out = None,
    show_all: flags.All = False,
) -> None:
    """Merge the reports of a job's ranks, and name the rank that holds it up.

    Example: hangcheck merge /shared/job-reports
    """
    from hangcheck.watching import merge as watch
    from hangcheck.watching.reporter import publisher_for

    publisher = publisher_for(
        checked(None, None, Options(json=json, junit=junit, out=out, show_all=show_all))
    )
    report = publisher.save(watch.merge(watch.report_files(folder)))
    publisher.write_requested(report, is_masked=True)
    console.show(publisher.view(report, 1))


def register(app: typer.Typer) -> None:
    app.command()(merge)
