"""The command line."""

import contextlib
import gc
import os
import re
import sys
from collections.abc import Iterator
from typing import NoReturn

from hangcheck import console
from hangcheck.errors import INTERRUPTED, MISUSE, HangcheckError
from hangcheck.watching.options import Given, Options, checked, parse_run


@contextlib.contextmanager
def errors_saved_to(error_file: str | None) -> Iterator[None]:
    """Write an error that leaves the block to the --error-file, if any, and raise it as usual."""
    try:
        yield
    except Exception as error:
        if error_file:
            from hangcheck.watching import failures

            failures.save(error, error_file)
        raise


def start_debug_log(options: Options) -> None:
    if options.debug:
        from hangcheck.monitor import debug_log

        debug_log.start(is_masking=options.redact)


def start(command: list[str], given: Given) -> int:
    """Do the work of `hangcheck run`, whichever parser has read its flags."""
    from hangcheck.watching import run, settings

    console.divert(given.get("messages"))
    with errors_saved_to(given.get("error_file")):
        options = checked(settings.for_run(given))
        start_debug_log(options)
        if command[:1] and command[0].endswith(".zip"):
            from hangcheck.cli import replay

            if replay.is_report(command[0]):
                return replay.run(command, options)
        return run.run(command, options)


def _dispatch(arguments: list[str]) -> int:
    # `run` stands in front of every job, and loading typer takes longer than all the rest of it.
    if arguments[:1] == ["run"] and (parsed := parse_run(arguments[1:])):
        return start(*parsed)
    if (
        len(arguments) == 2
        and arguments[0] == "attach"
        and re.fullmatch(r"[1-9][0-9]*", arguments[1])
    ):
        from hangcheck.cli.attaching import diagnose

        diagnose(int(arguments[1]), None, False, Options())
        return 0
    if len(arguments) == 2 and arguments[0] == "attach" and arguments[1].startswith("--collect="):
        from hangcheck.watching.cluster import collector

        collector.answer(arguments[1].partition("=")[2], None)
        return 0
    from hangcheck.cli.app import invoke

    return invoke(arguments)


def _status(arguments: list[str]) -> int:
    try:
        return _dispatch(arguments)
    except HangcheckError as error:
        console.complain(str(error))
        return error.status
    except KeyboardInterrupt:
        return INTERRUPTED
    except Exception as error:
        if os.environ.get("HANGCHECK_DEBUG"):
            raise
        from hangcheck.watching import failures

        console.complain(failures.describe(error))
        return MISUSE


def main() -> NoReturn:
    status = _status(sys.argv[1:])
    if status < 0:
        from hangcheck.watching.launch import die_of

        die_of(-status)
    gc.freeze()  # Python would collect all the modules as it exits, which takes some milliseconds.
    sys.exit(status if status >= 0 else 128 - status)
