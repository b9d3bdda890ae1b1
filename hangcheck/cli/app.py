"""The typer application. Each command is a module, imported only when it is the one that runs."""

import importlib
import os
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from hangcheck import __version__
from hangcheck.errors import INTERRUPTED, MISUSE, HangcheckError

_COMMANDS_BY_TASK = {
    "Diagnose a hang": {
        "run": "Run a program, and say why if it hangs.",
        "attach": "Diagnose a program that is already running.",
        "explain": "Diagnose a pasted stack dump, a log or a core file.",
    },
    "Read saved reports": {
        "list": "List the saved reports, grouped by hang.",
        "report": "Show a saved report, or convert it to another format.",
        "merge": "Combine the reports of a job's ranks into one verdict.",
    },
    "Reproduce a hang, and find a cure": {
        "repeat": "Run a program many times, to provoke a hang or check a fix.",
        "cure": "Try workarounds, newer releases and small edits.",
        "reduce": "Cut a program down to a small script with the same hang.",
        "bisect": "Find the release of a package in which a hang began or ended.",
        "matrix": "Run a script with several versions and settings.",
    },
    "Try hangcheck out, and look after it": {
        "scenario": "List, show or run the example hangs.",
        "smoke": "Check that each example hang gets the right diagnosis.",
        "doctor": "Check what hangcheck can read on this machine.",
        "cache": "Find or clear the environments that hangcheck has made.",
    },
}
COMMANDS = tuple(name for commands in _COMMANDS_BY_TASK.values() for name in commands)


class _GroupedHelp(TyperGroup):
    """typer groups commands only in its rich help, which draws boxes and is slow to load."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, COMMANDS))
        for task, commands in _COMMANDS_BY_TASK.items():
            with formatter.section(task):
                formatter.write_dl([(name.ljust(width), text) for name, text in commands.items()])
        super().format_options(ctx, formatter)

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        """The commands stand above the options, so the usual list below them is left out."""


def _version(wanted: bool) -> None:
    if wanted:
        print(f"hangcheck {__version__}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Find out why a Python program hangs: who waits for whom, the line and the fix.

    Example: hangcheck run train.py
    """


def build(only: str | None = None) -> typer.Typer:
    app = typer.Typer(
        cls=_GroupedHelp,
        add_completion=only is None,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(_root)
    for name in [only] if only else COMMANDS:
        importlib.import_module(f"hangcheck.cli.{name}").register(app)
    return app


def _usage(message: str) -> str:
    message = (
        " ".join(message.split()).replace("Value error, ", "").partition(", unable to parse")[0]
    )
    if message.endswith((": -m", ": -c")):
        message += f". Name the interpreter first, as in `hangcheck run python {message[-2:]} ...`"
    return message if message.endswith((".", "?", "?)")) else f"{message}."


def invoke(arguments: list[str]) -> int:
    app = build(arguments[0] if arguments and arguments[0] in COMMANDS else None)
    if not arguments and "_HANGCHECK_COMPLETE" not in os.environ:
        app(["--help"], prog_name="hangcheck", standalone_mode=False)
        return MISUSE
    try:
        return int(app(arguments, prog_name="hangcheck", standalone_mode=False) or 0)
    except typer.Abort:
        return INTERRUPTED
    except Exception as error:
        if not hasattr(error, "format_message"):  # a usage error, from whichever click typer uses
            raise
        context = getattr(error, "ctx", None)
        hint = f"See `{context.command_path if context else 'hangcheck'} --help`."
        raise HangcheckError(f"{_usage(error.format_message())} {hint}") from None
