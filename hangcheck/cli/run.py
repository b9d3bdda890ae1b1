"""`hangcheck run`."""

from typing import Annotated

import typer

from hangcheck.cli import flags, start
from hangcheck.watching.options import FLAGS, Given


@flags.from_table(*FLAGS, with_opposites=True)
def run(
    given: Given,
    command: Annotated[
        list[str] | None, typer.Argument(metavar="COMMAND...", show_default=False)
    ] = None,
) -> int:
    """Run a program, a notebook or a report's zip, and diagnose it if it hangs.

    With no limit given, the program is ended only on a proof that it can never go on. Threads
    or tasks that are stuck for good while the rest runs are told at once, and the rest is left
    alone. The exit status is the program's own, or 124 when hangcheck ended it. Any option can
    be set under [tool.hangcheck] in pyproject.toml.

    Example: hangcheck run --stall 2m train.py --epochs 3
    """
    return start(command or [], given)


def register(app: typer.Typer) -> None:
    app.command(context_settings=flags.PROGRAM_LAST)(run)
