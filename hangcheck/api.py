"""hangcheck from Python. Nothing here prints or exits, or leaves a handler or a process behind.

Watching takes over a process: its signals, its orphans and a timer. So `run` and `attach` have the
command do that in a process of its own, and `watch` starts a watchdog.
"""

import contextlib
import functools
import io
import os
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from hangcheck.durations import seconds_in
from hangcheck.errors import MISUSE, HangcheckError
from hangcheck.model.report import Report
from hangcheck.watching import failures, settings
from hangcheck.watching.options import FLAGS, DurationFlag

__all__ = ["Hang", "HangcheckError", "Report", "attach", "explain", "load", "run", "watch"]

Duration = float | str | None
"""Seconds, or text such as "5m". 0 is no limit."""
Path = str | os.PathLike[str]


class Hang(Exception):
    """Raised in a `watch` block that hangs. The exception's text is the verdict."""

    def __init__(self, message: str, saved: str) -> None:
        super().__init__(message, saved)

    def __str__(self) -> str:
        return str(self.args[0])

    @functools.cached_property
    def report(self) -> Report:
        from hangcheck.model import codec  # Not before, since what hangs may be an import.

        return codec.loads(self.args[1])


def _call(words: list[str], folder: str, **how: Any) -> Report:
    """Run a hangcheck command, and return its report or raise its error.

    The command's flags must send its result to `result.json` in the folder, an error to `error`,
    and all else that it says to `messages`.
    """
    try:
        child = subprocess.Popen([sys.executable, "-P", "-m", "hangcheck", *words], **how)
    except (OSError, TypeError, ValueError) as error:  # The caller's `cwd` or `env` may be wrong.
        raise HangcheckError(f"cannot start the command: {error}") from None
    with child:
        try:
            child.wait()
        except BaseException:
            child.terminate()
            child.wait()
            raise
    if os.path.exists(result := f"{folder}/result.json"):
        return load(result)
    status = child.returncode
    message = failures.explain_missing_result(f"{folder}/error", f"{folder}/messages", status)
    raise HangcheckError(message, status if status > 0 else MISUSE)


def run(
    command: Sequence[Path] | Path,
    *,
    timeout: Duration = None,
    stall: Duration = None,
    progress: str | None = None,
    progress_file: Path | None = None,
    startup: Duration = None,
    kill_after: Duration = None,
    end_if_stuck: bool | None = None,
    capture: bool | None = None,
    code: bool | None = None,
    own: Sequence[str] | None = None,
    out: Path | None = None,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
) -> Report:
    """Run a command, script or notebook as `hangcheck run` does, with the caller's streams.

    A report's folder is saved only if `out` names a place for it.
    """
    words = [command] if isinstance(command, str | os.PathLike) else command
    given: dict[str, Any] = {"end_if_stuck": end_if_stuck, "capture": capture, "with_code": code}
    given["own"] = None if own is None else (own,) if isinstance(own, str) else tuple(own)
    given["progress"] = progress
    given["progress_file"] = progress_file and os.fspath(progress_file)
    given = {name: value for name, value in given.items() if value is not None}
    durations = {"timeout": timeout, "stall": stall, "startup": startup, "kill_after": kill_after}
    for flag in FLAGS.values():
        if isinstance(flag, DurationFlag) and durations.get(flag.field) is not None:
            given[flag.field] = flag.seconds(durations[flag.field], flag.field)
    with tempfile.TemporaryDirectory(prefix="hangcheck-") as folder:
        options = settings.for_run(given)
        if options.progress_file and not progress_file:  # A setting does not count from `cwd`.
            options = options._replace(progress_file=os.path.abspath(options.progress_file))
        options = options._replace(
            json=f"{folder}/result.json",
            junit=None,
            job=None,
            out=os.path.abspath(out or folder),
            messages=f"{folder}/messages",
            error_file=f"{folder}/error",
            end_on_term=True,
        )
        arguments = ["run", *options.arguments(), "--", *map(os.fsdecode, words)]
        return _call(arguments, folder, cwd=cwd, env=env)


def attach(pid: int, *, native: bool = False, own: Sequence[str] = ()) -> Report:
    """Diagnose a running process and its descendants, without disturbing them."""
    if not str(pid).isdecimal() or int(pid) == 0:
        raise HangcheckError(f"{pid!r} is not a process id")
    with (
        tempfile.TemporaryDirectory(prefix="hangcheck-") as folder,
        open(f"{folder}/messages", "w") as errors,
    ):
        flags = ["--native"] * native + [f"--own={name}" for name in own]
        flags += [f"--json={folder}/result.json", f"--out={folder}", f"--error-file={folder}/error"]
        null = subprocess.DEVNULL
        return _call(
            ["attach", *flags, "--", str(pid)], folder, stdin=null, stdout=null, stderr=errors
        )


def explain(text: str | bytes | os.PathLike[str], *, source: Path | None = None) -> Report:
    """Diagnose a pasted dump or a log; or, given a `Path`, that file, which may be a core."""
    from hangcheck.render.publish import Publisher
    from hangcheck.watching import explain as explaining

    folder = None if source is None else os.fspath(source)
    if isinstance(text, os.PathLike):
        report = explaining.explain_file(os.fspath(text), folder)
    else:
        data = text.encode(errors="replace") if isinstance(text, str) else text
        report = explaining.explain(io.BufferedReader(io.BytesIO(data)), "the text", folder)
    publisher = Publisher()
    publisher.secrets |= explaining.secrets(report, folder)
    return publisher.masked(report)


def load(path: Path) -> Report:
    """Open a saved report: its folder, its JSON file or its zip."""
    from hangcheck.render.saved import load_report

    return load_report(os.fspath(path))


@contextlib.contextmanager
def watch(stall: Duration = None, timeout: Duration = None) -> Iterator[None]:
    """Raise `Hang` in the block when it is proven stuck, or at one of these limits."""
    from hangcheck.guard.channel import Phase
    from hangcheck.guard.closing import ClosingGuard

    phase = Phase(0, "block", "block", seconds_in(stall, "stall"), seconds_in(timeout, "timeout"))
    if threading.current_thread() is not threading.main_thread():
        raise HangcheckError("watch() needs the main thread, the only one that can be interrupted")

    def interrupt(verdict: dict[str, Any]) -> None:
        __tracebackhide__ = True
        raise Hang(verdict["message"], verdict["report"])

    guard = ClosingGuard("hangcheck.guard.block", interrupt, command=sys.orig_argv)
    try:
        guard.enter(phase)
        yield
    finally:
        guard.close()
