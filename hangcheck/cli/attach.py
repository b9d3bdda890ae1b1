"""`hangcheck attach`."""

from typing import Annotated

import typer

from hangcheck.cli import attaching, errors_saved_to, flags, start_debug_log
from hangcheck.errors import HangcheckError
from hangcheck.watching.options import Given, Options


@flags.from_table(
    "--own", "--job", "--json", "--out", "--locals", "--code", "--no-redact", "--all", "--debug",
    "--error-file", "--timeout", "--notice", "--events", "--on-hang", "--metrics",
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
                "Always read the native (C) stacks. That stops the process for a moment, which "
                "can interrupt a system call."
            ),
        ),
    ] = False,
    follow: Annotated[
        bool, typer.Option("--follow", help="Keep watching, and report each hang.")
    ] = False,
    check: Annotated[
        bool, typer.Option("--check", help="Exit with 1 if something is stuck, or with 0 if not.")
    ] = False,
    via: Annotated[
        str | None,
        typer.Option("--via", metavar="TEMPLATE", help="How to reach a host, as in 'ssh {host}'."),
    ] = None,
    hosts: Annotated[
        list[str] | None, typer.Option("--hosts", metavar="A,B", help="The hosts for --via.")
    ] = None,
    slurm: Annotated[
        str | None, typer.Option("--slurm", metavar="JOB", help="Read each node of a Slurm job.")
    ] = None,
    ray: Annotated[
        str | None,
        typer.Option("--ray", metavar="ADDRESS", help="Read each node of a Ray cluster."),
    ] = None,
    dask: Annotated[
        str | None, typer.Option("--dask", metavar="ADDRESS", help="Read a Dask cluster's workers.")
    ] = None,
    remote: Annotated[
        str, typer.Option("--remote", metavar="COMMAND", help="How to start hangcheck on a host.")
    ] = "hangcheck",
    collect: Annotated[str | None, typer.Option("--collect", hidden=True)] = None,
) -> int:
    """Diagnose a running process and its descendants, without disturbing them.

    Example: hangcheck attach --match train.py
    """
    options = Options(**given)
    start_debug_log(options)
    with errors_saved_to(options.error_file):
        if follow and check:
            raise HangcheckError("give either --follow or --check")
        if (follow or check) and (native or options.job is not None):
            raise HangcheckError("--native and --job cannot be used with --follow or --check")
        if options.has_alerts and not follow:
            raise HangcheckError("--events, --on-hang and --metrics need --follow")
        is_cluster = hosts or any(each is not None for each in (via, slurm, ray, dask))
        if is_cluster and (pid or follow or check or native or options.job is not None):
            raise HangcheckError(
                "PID, --follow, --check, --native and --job cannot be used with many hosts"
            )
        if options.timeout and not is_cluster:
            raise HangcheckError("--timeout needs --via, --slurm, --ray or --dask")
        if collect is not None:
            from hangcheck.watching.cluster import collector

            collector.answer(collect, pid)
        elif is_cluster:
            from hangcheck.cli.attaching_hosts import Way, diagnose

            diagnose(Way(via, hosts or [], slurm, ray, dask, remote), match or "", options)
        elif follow:
            attaching.follow(pid, match, options)
        elif check:
            return int(attaching.is_stuck(pid, match, options))
        else:
            attaching.diagnose(pid, match, native, options)
    return 0


def register(app: typer.Typer) -> None:
    app.command()(attach)
