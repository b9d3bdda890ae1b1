"""Give typer the flags that several commands share.

The flags that set a run's `Options` are defined once, in the table in `watching/options.py`.
A command either takes a group of them as one argument, with `from_table`, or declares one as a
parameter of its own, with an annotation from the end of this module.
"""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

import typer

from hangcheck import console
from hangcheck.watching.options import FLAGS, Flag, ListFlag, Switch, read_given

Command = Callable[..., Any]

PROGRAM_LAST = {"allow_interspersed_args": False}
"""Everything after the program's name is the program's."""


def _option(name: str, with_opposite: bool = False) -> Any:
    flag = FLAGS[name]
    if with_opposite and isinstance(flag, Switch) and flag.opposite:
        name = f"{name}/{flag.opposite}"
    spellings = [name, flag.short] if flag.short else [name]
    return typer.Option(
        *spellings,
        metavar=flag.metavar or None,
        help=flag.help,
        hidden=flag.is_internal,
        show_default=False,
        callback=console.leave_stdout_to if name == "--json" else None,
    )


def _parameter(flag: Flag, with_opposite: bool) -> inspect.Parameter:
    """Make the parameter from which typer learns of a flag. Its value is None unless given."""
    value_type: Any = str
    if isinstance(flag, Switch):
        value_type = bool
    elif isinstance(flag, ListFlag):
        value_type = list[str]
    annotation = Annotated[value_type | None, _option(flag.name, with_opposite)]
    return inspect.Parameter(
        flag.field, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
    )


def from_table(*names: str, with_opposites: bool = False) -> Callable[[Command], Command]:
    """Add these flags to a command, which gets their values in its parameter `given`.

    A command that obeys the project's settings needs `with_opposites`, so that the user can turn
    a switch off again.
    """
    flags = [FLAGS[name] for name in names]

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def with_flags(**arguments: Any) -> Any:
            found = {flag: arguments.pop(flag.field) for flag in flags}
            written = {flag: value for flag, value in found.items() if value not in (None, [])}
            return command(given=read_given(written), **arguments)

        # Typer finds a command's flags in its signature and its annotations.
        parameters = [
            p for p in inspect.signature(command).parameters.values() if p.name != "given"
        ]
        parameters += [_parameter(flag, with_opposites) for flag in flags]
        with_flags.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        with_flags.__annotations__ = {each.name: each.annotation for each in parameters}
        return with_flags

    return decorate


Timeout = Annotated[str | None, _option("--timeout")]
Stall = Annotated[str | None, _option("--stall")]
EndIfStuck = Annotated[bool, _option("--end-if-stuck")]
Own = Annotated[list[str] | None, _option("--own")]
Shake = Annotated[str | None, _option("--shake")]
Json = Annotated[str | None, _option("--json")]
Junit = Annotated[str | None, _option("--junit")]
Out = Annotated[str | None, _option("--out")]
Read = Annotated[
    list[str] | None,
    typer.Option("--read", metavar="PATH", help="Let runs in the sandbox read this path too."),
]
Unconfined = Annotated[
    bool, typer.Option("--unconfined", help="Run edited code with no sandbox. Dangerous.")
]
Locals = Annotated[bool, _option("--locals")]
NoRedact = Annotated[bool, _option("--no-redact")]
All = Annotated[bool, _option("--all")]
Quiet = Annotated[bool, _option("--quiet")]

# `hangcheck run` does not take these three, so they are not in its table.
Markdown = Annotated[
    str | None, typer.Option("--md", metavar="FILE", help="Write the table as Markdown, too.")
]
Isolated = Annotated[
    bool,
    typer.Option("--isolated", help="Run in a cached environment made from the script's header."),
]
Jobs = Annotated[int, typer.Option("--jobs", "-j", min=1, metavar="N", help="Runs at a time.")]
