"""Diagnose what is left of a hang: pasted stacks, a log or a core file."""

import io
import os
from typing import Any, TextIO

from hangcheck import __version__, files
from hangcheck.diagnose import diagnose
from hangcheck.errors import HangcheckError, reason
from hangcheck.model.report import FORMAT, Report
from hangcheck.model.snapshot import Snapshot
from hangcheck.observe.files import Files
from hangcheck.observe.ownership import is_named
from hangcheck.observe.platform import read_core

_ADD_SOURCE = "Add --source DIR: the dump lacks the lines that show what each thread waits for."
_SETTLE = (
    "To settle it, run `hangcheck attach PID` while it hangs, or start it with "
    "`hangcheck run COMMAND`."
)
_ELF = b"\x7fELF"


def _of_text(stream: TextIO, source: str | None, own: tuple[str, ...]) -> Snapshot:
    from hangcheck.observe.dumps.reader import read_dump

    snapshot = read_dump(stream, source)
    for party in (party for process in snapshot.processes for party in process.threads_and_tasks):
        for frame in (frame for frame in party.frames if is_named(frame.module, own)):
            frame.module, frame.user = "", True
    return snapshot


def explain(
    stream: "io.BufferedReader[Any]",
    name: str,
    source: str | None = None,
    own: tuple[str, ...] = (),
) -> Report:
    if source is not None and not os.path.isdir(source):
        raise HangcheckError(f"--source {source} is not a folder")
    if not stream.peek(len(_ELF)).startswith(_ELF):
        snapshot = _of_text(files.open_text(stream), source, own)
    elif stream.seekable() and isinstance(stream.raw, io.FileIO):
        snapshot = read_core(stream, name, Files(files.working_folder(), own))
    else:
        raise HangcheckError("a core can be read only from a file: save it, and give its path")
    frames = [f for p in snapshot.processes for t in p.threads for f in t.frames[:1] if f.user]
    diagnosis = diagnose(snapshot)
    unread = source is None and not all(frame.source for frame in frames)
    if unread and diagnosis.kind == "unknown" and not snapshot.crash and snapshot.origin == "dump":
        diagnosis.fixes = [_ADD_SOURCE]
    diagnosis.doubts = [] if snapshot.crash else [*diagnosis.doubts, _SETTLE]
    return Report(FORMAT, "observed", diagnosis, __version__, snapshot=snapshot)


def explain_file(path: str, source: str | None = None, own: tuple[str, ...] = ()) -> Report:
    """`-` is stdin."""
    try:
        with open(0 if path == "-" else path, "rb") as stream:
            return explain(stream, path, source, own)
    except OSError as error:
        raise HangcheckError(f"cannot read {path}: {reason(error)}") from None


def secrets(report: Report, source: str | None) -> set[str]:
    """The values to mask, beside those of the environment. A core's source is read unasked."""
    from hangcheck.observe.dumps.reader import secrets_in

    snapshot = report.snapshot
    folder = "/" if snapshot and snapshot.origin == "core" else source
    if not snapshot or not folder:
        return set()
    return secrets_in(snapshot, folder) | secrets_in(snapshot, source or files.working_folder())
