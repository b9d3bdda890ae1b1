"""Diagnose what is left of a hang: pasted stacks, a log or a core file."""

import io
import os
from typing import Any

from hangcheck import __version__, files
from hangcheck.diagnose import diagnose
from hangcheck.errors import HangcheckError, reason
from hangcheck.model.report import FORMAT, Report
from hangcheck.model.snapshot import Snapshot
from hangcheck.observe.files import Files
from hangcheck.observe.ownership import is_in_packages
from hangcheck.observe.platform import read_core

_ADD_SOURCE = "Add --source DIR: the dump lacks the lines that show what each thread waits for."
_SETTLE = (
    "To settle it, run `hangcheck attach PID` while it hangs, or start it with "
    "`hangcheck run COMMAND`."
)
_ELF, _PICKLE = b"\x7fELF", (b"\x80\x02", b"\x80\x04", b"\x80\x05")


def _with_own(snapshot: Snapshot, own: tuple[str, ...]) -> Snapshot:
    for party in (party for process in snapshot.processes for party in process.threads_and_tasks):
        for frame in (frame for frame in party.frames if is_in_packages(frame.module, own)):
            frame.module, frame.user = "", True
    return snapshot


def _check(source: str | None) -> None:
    if source is not None and not os.path.isdir(source):
        raise HangcheckError(f"--source {source} is not a folder")


def explain(
    stream: "io.BufferedReader[Any]",
    name: str,
    source: str | None = None,
    own: tuple[str, ...] = (),
) -> Report:
    _check(source)
    if stream.peek(2).startswith(_PICKLE):
        raise HangcheckError(f"{name} is a pickle. For Flight Recorder's dumps, give their folder")
    if not stream.peek(len(_ELF)).startswith(_ELF):
        from hangcheck.observe.dumps.reader import read_dump

        snapshot = _with_own(read_dump(files.open_text(stream), source), own)
    elif stream.seekable() and isinstance(stream.raw, io.FileIO):
        snapshot = read_core(stream, name, Files(files.working_folder(), own))
    else:
        raise HangcheckError("a core can be read only from a file: save it, and give its path")
    return _report(snapshot, source)


def _report(snapshot: Snapshot, source: str | None) -> Report:
    frames = [f for p in snapshot.processes for t in p.threads for f in t.frames[:1] if f.user]
    diagnosis = diagnose(snapshot)
    unread = source is None and not all(frame.source for frame in frames)
    if unread and diagnosis.kind == "unknown" and not snapshot.crash and snapshot.origin == "dump":
        diagnosis.fixes = [_ADD_SOURCE]
    diagnosis.doubts = [] if snapshot.crash else [*diagnosis.doubts, _SETTLE]
    return Report(FORMAT, "observed", diagnosis, __version__, snapshot=snapshot)


def explain_file(path: str, source: str | None = None, own: tuple[str, ...] = ()) -> Report:
    """`-` is stdin, and a folder has Flight Recorder's dumps."""
    try:
        if path != "-" and os.path.isdir(path):
            from hangcheck.observe.dumps import flight_recorder, reader

            _check(source)
            snapshot = reader.snapshot_of(flight_recorder.read_folder(path), source)
            return _report(_with_own(snapshot, own), source)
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
