"""`hangcheck merge`."""

from typing import Annotated

import typer

from hangcheck import console
from hangcheck.cli import flags
from hangcheck.watching.options import Given, Options, checked


@flags.from_table("--json", "--junit", "--out", "--all")
def merge(
    given: Given,
    folder: Annotated[
        str, typer.Argument(metavar="DIR", help="A job's folder, or reports copied from its hosts.")
    ],
) -> None:
    """Merge the reports of a job's ranks, and name the rank that holds it up.

    Example: hangcheck merge /shared/job-reports
    """
    from hangcheck.watching import merge as watch
    from hangcheck.watching.reporter import publisher_for

    publisher = publisher_for(checked(Options(**given)))
    report = publisher.save(watch.merge(watch.report_files(folder)))
    publisher.write_requested(report, is_masked=True)
    console.show(publisher.view(report, 1))


def register(app: typer.Typer) -> None:
    app.command()(merge)
