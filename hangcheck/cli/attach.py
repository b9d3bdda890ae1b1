"""`hangcheck attach`."""

from typing import Annotated

import typer

from hangcheck.cli import errors_saved_to, flags, start_debug_log
from hangcheck.cli.attaching import diagnose
from hangcheck.watching.options import Given, Options


@flags.from_table(
    "--own", "--job", "--json", "--out", "--locals", "--code", "--no-redact", "--all", "--debug",
    "--error-file",
)  # fmt: skip
def attach(
    given: Given,
    pid: Annotated[int | None, typer.Argument(metavar="PID", min=1, show_default=False)] = None,
    match: Annotated[
        str | None,
        typer.Option("--match", metavar="TEXT", help="Find the process by its command line."),
    ] = None,
    native: Annotated[
        bool,
        typer.Option(
            "--native",
            help=(
                "Always take native frames. That stops the process for a moment, which some "
                "system calls notice."
            ),
        ),
    ] = False,
) -> None:
    """Diagnose a running process and its descendants, without disturbing them.

    Example: hangcheck attach --match train.py
    """
    options = Options(**given)
    start_debug_log(options)
    with errors_saved_to(options.error_file):
        diagnose(pid, match, native, options)


def register(app: typer.Typer) -> None:
    app.command()(attach)
