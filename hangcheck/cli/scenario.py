"""`hangcheck scenario`."""

from typing import Annotated

import typer

from hangcheck import console, files
from hangcheck.cli import flags
from hangcheck.cli.experiment import aligned
from hangcheck.errors import HangcheckError
from hangcheck.watching.options import Given, Options, checked


def _names(incomplete: str) -> list[str]:
    from hangcheck.experiments import scenarios

    return [script.name for script in scenarios.built_in() if script.name.startswith(incomplete)]


Name = Annotated[
    str, typer.Argument(metavar="NAME_OR_PATH", autocompletion=_names, show_default=False)
]


def list_all() -> None:
    """List the built-in scenarios.

    Example: hangcheck scenario list
    """
    from hangcheck.experiments import scenarios

    rows = [[script.name, script.kind, script.title] for script in scenarios.built_in()]
    console.show(aligned([["name", "expected", "what happens"], *rows]))


def show(name: Name) -> None:
    """Print a scenario's script.

    Example: hangcheck scenario show pure-callback > repro.py
    """
    from hangcheck.experiments import scenarios

    console.show(console.plain_lines(files.read_text(scenarios.find(name).path)).rstrip())


@flags.from_table(
    "--timeout", "--stall", "--kill-after", "--json", "--junit", "--out", "--job", "--locals",
    "--code", "--no-redact", "--all", "--quiet",
)  # fmt: skip
def run(
    given: Given,
    name: Name,
    fixed: Annotated[bool, typer.Option("--fixed", help="Run its cure.")] = False,
    isolated: flags.Isolated = False,
    capture: Annotated[bool, typer.Option("--capture", help="Scenarios always capture.")] = True,
) -> int:
    """Run a scenario under the watchdog, with the limits in its header.

    Example: hangcheck scenario run fork-after-init
    """
    from hangcheck.experiments import scenarios, smoke
    from hangcheck.experiments.uv import InstallError
    from hangcheck.watching import run as watch

    script = scenarios.find(name)
    options = smoke.with_header_limits(script, checked(Options(**given, capture=capture)))
    should_hang = not fixed and script.kind != scenarios.HEALTHY
    if fixed and not script.has_twin and script.kind != scenarios.HEALTHY:
        raise HangcheckError(f"{script.name} has no cured variant: it does not look for --fixed")
    try:
        python = smoke.python_for(script, isolated)
    except InstallError as error:
        raise HangcheckError(f"{script.name} is skipped: {error}") from None
    status = watch.run([python.executable, script.path, *["--fixed"] * fixed], options)
    if status == 0 and should_hang and not options.quiet:
        found = ", ".join(
            f"{r.name} {python.packages.get(r.name, '')}".strip() for r in script.hangs_on
        )
        known = f" ({found}); it hangs on {', '.join(map(str, script.hangs_on))}" if found else ""
        console.complain(smoke.NOT_REPRODUCED + known)
    return status


def register(app: typer.Typer) -> None:
    group = typer.Typer(
        help="Stand-alone scripts that hang for real, each with its cure.\n\n"
        "Example: hangcheck scenario run lock-cycle",
        rich_markup_mode=None,
    )
    group.command("list")(list_all)
    group.command()(show)
    group.command()(run)
    app.add_typer(group, name="scenario")
