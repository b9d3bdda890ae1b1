"""The typer application. Each command is a module, imported only when it is the one that runs."""

import importlib
import os
from typing import Annotated

import typer

from hangcheck import __version__
from hangcheck.errors import INTERRUPTED, MISUSE, HangcheckError

COMMANDS = (
    "run", "attach", "explain", "report", "list", "scenario", "smoke", "repeat", "matrix", "bisect",
    "reduce", "cure", "merge", "doctor", "cache",
)  # fmt: skip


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
