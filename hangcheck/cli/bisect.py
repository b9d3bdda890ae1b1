"""`hangcheck bisect`."""

import dataclasses
from typing import Annotated

import typer

from hangcheck import files
from hangcheck.cli import flags
from hangcheck.cli.experiment import conclude, progress, script_of
from hangcheck.errors import INTERRUPTED, HangcheckError
from hangcheck.watching.options import Options, with_limits


def bisect(
    package: Annotated[str, typer.Argument(metavar="PACKAGE", show_default=False)],
    good: Annotated[str, typer.Option("--good", metavar="V", help="A release on which it passes.")],
    bad: Annotated[str, typer.Option("--bad", metavar="V", help="A release on which it hangs.")],
    command: Annotated[
        list[str] | None,
        typer.Argument(metavar="-- SCRIPT...", help="A script or scenario, and its arguments."),
    ] = None,
    specs: Annotated[
        list[str] | None, typer.Option("--with", metavar="SPEC", help="Another requirement.")
    ] = None,
    python: Annotated[
        str | None, typer.Option("--python", metavar="V", help="A Python version or path.")
    ] = None,
    runs: Annotated[
        int,
        typer.Option(
            "-n",
            "--runs",
            min=1,
            metavar="N",
            help="Runs that a release must pass to count as good.",
        ),
    ] = 1,
    timeout: flags.Timeout = None,
    stall: flags.Stall = None,
    json: flags.Json = None,
    markdown: flags.Markdown = None,
) -> int:
    """Find the first release that hangs or, with --good newer than --bad, the one that fixed it.

    Example: hangcheck bisect jax --good 0.4.30 --bad 0.4.34 -- pure-callback
    """
    from packaging.version import Version

    from hangcheck.experiments.bisect import Bisection, releases_between
    from hangcheck.experiments.matrix import Cell, parse_requirement, run_cell
    from hangcheck.experiments.trials import Runner
    from hangcheck.model.project import Findings
    from hangcheck.render.publish import Publisher
    from hangcheck.watching.settings import only

    script, options = script_of(command, with_limits(timeout, stall, Options(json=json)))
    files.check_writable(markdown, "--md")
    if (wanted := parse_requirement(package)).specifier or wanted.url:
        raise HangcheckError(f"give the package's name alone, not {package!r}")
    search, runner = Bisection(package, releases_between(wanted.name, good, bad)), Runner(options)

    def test(version: Version) -> Cell:
        display.doing(f"{package} {version}")
        cell = Cell([f"{package}=={version}", *(specs or [])], python)
        run_cell(cell, script, (command or [])[1:], runner, runs, until_hang=True)
        skipped = "skipped, " * (cell.result not in ("passed", "hung"))
        display.done(f"{package} {version}: {skipped}{cell.outcome}")
        return cell

    with progress(0) as display:
        search.run(test)
    tried = sorted(search.tried.items())
    data = {
        "command": command,
        "package": package,
        "interrupted": display.interrupted,
        "last_good": search.last_good and str(search.last_good),
        "first_bad": search.first_bad and str(search.first_bad),
        "finds": "fix" if search.finds_fix else "regression",
        "skipped": [
            str(version) for version, cell in tried if cell.result not in ("passed", "hung")
        ],
        "cells": [{"version": str(version), **dataclasses.asdict(cell)} for version, cell in tried],
    }
    rows = [[str(version), cell.outcome] for version, cell in tried]
    conclude([[package, "result"], *rows], search.conclusion(), data, options, markdown)
    if search.first_bad and (hang := search.tried[search.first_bad].hang):
        release = " ".join(search.conclusion())
        Publisher(only("out").out).add_findings(Findings([hang], release=release))
    return INTERRUPTED if display.interrupted else 0


def register(app: typer.Typer) -> None:
    app.command()(bisect)
