"""`hangcheck matrix`."""

import dataclasses
import functools
from typing import Annotated

import typer

from hangcheck import files
from hangcheck.cli import flags
from hangcheck.cli.experiment import conclude, progress, script_of
from hangcheck.errors import INTERRUPTED
from hangcheck.watching.options import Options, with_limits


def matrix(
    command: Annotated[
        list[str] | None,
        typer.Argument(metavar="SCRIPT...", help="A script or scenario, and its arguments."),
    ] = None,
    specs: Annotated[
        list[str] | None,
        typer.Option(
            "--with",
            metavar="SPEC",
            help="A requirement. Several for one package are alternatives.",
        ),
    ] = None,
    pythons: Annotated[
        list[str] | None, typer.Option("--python", metavar="V", help="A Python version or path.")
    ] = None,
    settings: Annotated[
        list[str] | None,
        typer.Option("--env", metavar="NAME=A,B", help="Values to try for a variable."),
    ] = None,
    runs: Annotated[
        int, typer.Option("-n", "--runs", min=1, metavar="N", help="Runs for each cell.")
    ] = 1,
    jobs: flags.Jobs = 1,
    timeout: flags.Timeout = None,
    stall: flags.Stall = None,
    json: flags.Json = None,
    markdown: flags.Markdown = None,
) -> int:
    """Run a script across package versions, Python versions and settings.

    Example: hangcheck matrix --with jax==0.4.30 --with jax==0.4.34
    --env JAX_CPU_ENABLE_ASYNC_DISPATCH=0,1 -- pure-callback
    """
    from hangcheck.experiments import matrix as experiment
    from hangcheck.experiments.trials import Runner

    script, options = script_of(command, with_limits(timeout, stall, Options(json=json)))
    files.check_writable(markdown, "--md")
    cells, runner = experiment.cells(specs or [], pythons or [], settings or []), Runner(options)
    for text in cells[0].requirements:
        if not (requirement := experiment.parse_requirement(text)).url:
            experiment.known_releases(requirement.name)

    def labels(cell: experiment.Cell) -> list[str]:
        return [
            *cell.requirements,
            cell.installed.get("python", cell.python or ""),
            *cell.env.values(),
        ]

    tasks = [
        functools.partial(experiment.run_cell, cell, script, (command or [])[1:], runner, runs)
        for cell in cells
    ]
    with progress(len(cells)) as display, runner.in_parallel(list(tasks), jobs) as results:
        display.doing("installing and running")
        for cell in results:
            display.done(f"{' '.join(labels(cell)[: len(cell.requirements) + 1])}: {cell.outcome}")
    header = [
        *(experiment.parse_requirement(text).name for text in cells[0].requirements),
        "Python",
        *cells[0].env,
        "result",
    ]
    data = {
        "command": command,
        "interrupted": display.interrupted,
        "cells": list(map(dataclasses.asdict, cells)),
    }
    conclude(
        [header, *([*labels(cell), cell.outcome] for cell in cells)], [], data, options, markdown
    )
    return INTERRUPTED if display.interrupted else 0


def register(app: typer.Typer) -> None:
    app.command(context_settings=flags.PROGRAM_LAST)(matrix)
