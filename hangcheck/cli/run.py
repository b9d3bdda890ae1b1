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

    hangcheck ends the program only if it is stuck for good, or at a limit that you give. If just
    some threads or tasks are stuck, it reports them and leaves the program running. The exit
    status is the program's own, or 124 if hangcheck ended it. You can also set any option under
    [tool.hangcheck] in pyproject.toml. D is a duration, such as 90, 1.5s or 10m.

    Example: hangcheck run --stall 2m train.py --epochs 3
    """
    return start(command or [], given)


def register(app: typer.Typer) -> None:
    app.command(context_settings=flags.PROGRAM_LAST)(run)
