"""The log that all processes of a run share, and the stacks that go into it.

The log is one marshalled tuple after another. Each begins with its kind, the pid and the time.
`races/log.py` reads it, and says what else each kind has.
"""

from __future__ import annotations

import os
import sys
from marshal import dumps
from posix import O_APPEND, O_CREAT, O_WRONLY, close, getpid, write
from posix import open as open_file
from time import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType
    from typing import Any

    Site = tuple[str, int, str]  # a file, a line and a function

LOG_FILE = "probe.log"
PAUSED_FILE = "probe.paused"
"""This file's modification time is the time at which the latest pause ends."""
PROBE_FILENAME = "<hangcheck probe>"
"""The file name that sitecustomize.py gives to all of the probe's code."""
MARSHAL_VERSION = 2
"""The watchdog and the program may be different Pythons, so they use an old format."""

_MOST_LIBRARY_FRAMES = 8
_STANDARD_LIBRARY = (os.path.dirname(os.__file__) + "/", "<")
_is_user_file_cache: dict[str, bool] = {}
getframe = sys._getframe


class RunPaths:
    folder = ""
    """The folder with the probe's settings and its log."""
    own_packages: tuple[str, ...] = ()
    """Parts of paths that count as the user's code although they are installed, from `--own`."""
    hangcheck_folder = ""


def write_records(*records: tuple[Any, ...]) -> None:
    """Append to the log in one write, so that the records of two processes never mix."""
    try:
        data = b"".join([dumps(record, MARSHAL_VERSION) for record in records])
        fd = open_file(RunPaths.folder + "/" + LOG_FILE, O_WRONLY | O_CREAT | O_APPEND, 0o600)
        try:
            write(fd, data)
        finally:
            close(fd)
    except (OSError, ValueError):
        pass


def record(kind: str, *fields: Any) -> None:
    write_records((kind, getpid(), time(), *fields))


def is_user_file(file: str) -> bool:
    is_users = _is_user_file_cache.get(file)
    if is_users is None:
        is_library = (
            file.startswith((*_STANDARD_LIBRARY, RunPaths.hangcheck_folder)) or "-packages/" in file
        )
        is_launcher = "/bin/" in file and not file.endswith((".py", ".pyw"))  # such as bin/pytest
        is_named_own = any(part in file for part in RunPaths.own_packages)
        is_users = _is_user_file_cache[file] = is_named_own or not (is_library or is_launcher)
    return is_users


def _site_of(frame: FrameType) -> Site:
    return frame.f_code.co_filename, frame.f_lineno or 0, frame.f_code.co_name


def caller() -> FrameType | None:
    """Return the innermost frame that is not the probe's own."""
    frame: FrameType | None = getframe(1)
    while frame is not None and frame.f_code.co_filename == PROBE_FILENAME:
        frame = frame.f_back
    return frame


def stack() -> list[Site]:
    """Return a few of the innermost frames, followed by the nearest frame of the user's code."""
    frame = caller()
    library_sites: list[Site] = []
    while frame is not None:
        file = frame.f_code.co_filename
        if is_user_file(file):
            return [*library_sites, _site_of(frame)]
        if len(library_sites) < _MOST_LIBRARY_FRAMES and file != PROBE_FILENAME:
            library_sites.append(_site_of(frame))
        frame = frame.f_back
    return library_sites
