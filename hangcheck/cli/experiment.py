"""Helpers for the commands that run many trials: the progress display, Ctrl-C, and results."""

import contextlib
import os
import signal
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from hangcheck import __version__, console, files
from hangcheck.errors import HangcheckError
from hangcheck.watching.options import Options

if TYPE_CHECKING:
    from rich.progress import Progress

    from hangcheck.experiments.scenarios import Script

_QUIET_SECONDS = 20


class Display:
    """A bar on a terminal, and plain lines in a log. All on stderr."""

    def __init__(self, bar: "Progress | None", total: int) -> None:
        self._bar, self._total, self._done = bar, total, 0
        self.interrupted, self._said = False, time.monotonic()

    def doing(self, text: str) -> None:
        if self._bar:
            self._bar.update(self._bar.task_ids[0], description=console.plain(text))
        elif time.monotonic() - self._said > _QUIET_SECONDS:
            self._said = time.monotonic()
            console.complain(text)

    def done(self, text: str) -> None:
        self._done += 1
        line = console.inert(
            f"[{self._done}{f'/{self._total}' * bool(self._total)}] {console.plain(text)}"
        )
        if self._bar:
            self._bar.advance(self._bar.task_ids[0])
            self._bar.console.print(
                line, markup=False, highlight=False, emoji=False, no_wrap=True, overflow="ellipsis"
            )
        else:
            console.say(line)


@contextlib.contextmanager
def progress(total: int) -> Iterator[Display]:
    """Ctrl-C or SIGTERM leaves the block, and the command goes on to report what it has."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    bar = None
    if os.isatty(2):
        from rich import progress as parts
        from rich.console import Console

        columns = (
            parts.BarColumn(20),
            parts.TimeElapsedColumn(),
            parts.TextColumn("{task.description}", markup=False),
        )
        bar = parts.Progress(
            *columns, console=Console(stderr=True), transient=True, refresh_per_second=4
        )
        bar.add_task("", total=total or None)
    display = Display(bar, total)
    try:
        with bar or contextlib.nullcontext():
            yield display
    except KeyboardInterrupt:
        display.interrupted = True
        console.complain("interrupted; here are the results so far")


def aligned(rows: list[list[str]]) -> str:
    rows = [[console.plain(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return console.inert("\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows))


def script_of(command: list[str] | None, options: Options) -> "tuple[Script, Options]":
    """The script of a matrix or a bisection, which may be a scenario's name, and its limits."""
    from hangcheck.experiments import scenarios, smoke

    if not command:
        raise HangcheckError("name the script to run, after `--`")
    is_file = os.path.isfile(command[0]) or command[0].endswith(".py")
    script = scenarios.read_script(command[0]) if is_file else scenarios.find(command[0])
    return script, smoke.with_header_limits(script, options)


def conclude(
    table: list[list[str]],
    lines: list[str],
    data: dict[str, Any],
    options: Options,
    markdown_path: str | None,
    patch: str = "",
) -> None:
    """Print a table that reads well and pastes as Markdown, and write the files asked for."""
    import json

    from hangcheck.model import codec
    from hangcheck.model.report import FORMAT
    from hangcheck.model.secrets import secret_values
    from hangcheck.render import markdown
    from hangcheck.render.redact import local_redactor

    data = json.loads(codec.dumps({"format": FORMAT, "version": __version__, **data}))
    if options.redact:
        settings = [cell.get("env", {}) for cell in data.get("cells", ())]
        redactor = local_redactor(set().union(*map(secret_values, [os.environ, *settings])))
        table, lines = redactor.value(table), redactor.value(lines)
        data = {key: redactor.value(value, key) for key, value in data.items()}
        # A diff is masked as code. As prose, it would lose the value in `token = None`.
        patch = redactor.value(patch, "patch")
        for cure in (cure for cure in data.get("cures", ()) if "patch" in cure):
            cure["patch"] = patch
    parts = [markdown.table(table[0], table[1:])] if table else []
    parts += map(markdown.inline, lines)
    text = "\n\n".join([*parts, markdown.fenced(patch, "diff", len(patch))] if patch else parts)
    console.show(console.inert(text))
    if options.json:
        files.write_or_fail(options.json, codec.dumps(data))
    if markdown_path:
        files.write_or_fail(markdown_path, text + "\n")
