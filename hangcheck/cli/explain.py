"""`hangcheck explain`."""

import os
from typing import Annotated

import typer

from hangcheck import console
from hangcheck.cli import flags, start_debug_log
from hangcheck.errors import HangcheckError
from hangcheck.watching.options import Given, Options, checked


@flags.from_table("--own", "--json", "--no-redact", "--all", "--debug")
def explain(
    given: Given,
    file: Annotated[
        str, typer.Argument(metavar="FILE", help="A log, dump or core; - for stdin.")
    ] = "-",
    source: Annotated[
        str | None,
        typer.Option("--source", metavar="DIR", help="Read the program's source from this folder."),
    ] = None,
    out: Annotated[
        str | None, typer.Option("--out", metavar="DIR", help="Save the full report here.")
    ] = None,
) -> None:
    """Diagnose a pasted stack dump, the dumps inside a log, or a core file.

    It reads faulthandler, py-spy, pystack, pytest-timeout, gdb, lldb, Ctrl-C, IPython and Rich
    tracebacks, bare frames, and the timeouts of gunicorn, NCCL and XLA. FILE may
    also be a folder with the dumps of torch's Flight Recorder.

    Example: py-spy dump --pid 4107 | hangcheck explain -
    """
    from hangcheck.monitor import debug_log
    from hangcheck.render.redact import command_secrets
    from hangcheck.watching import explain as watch
    from hangcheck.watching.reporter import publisher_for

    options = checked(Options(**given, out=out))
    if options.json and file != "-" and os.path.realpath(options.json) == os.path.realpath(file):
        raise HangcheckError(f"--json {options.json} would overwrite the dump itself")
    start_debug_log(options)
    publisher = publisher_for(options)
    with debug_log.held():
        report = watch.explain_file(file, source, options.own)
        publisher.secrets |= watch.secrets(report, source)
        debug_log.add_secrets(publisher.secrets | command_secrets(report))
    report = publisher.save(report) if out else publisher.masked(report)
    publisher.write_requested(report, is_masked=True)
    console.show(publisher.view(report, 1))


def register(app: typer.Typer) -> None:
    app.command()(explain)
