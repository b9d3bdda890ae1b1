"""Rule out an alarm in a process that is not Python, and so has no agent to ask.

/proc does not show an alarm, and one survives exec. But a fork starts with none. So a process has
none if it still runs the file that it was forked to run, and none of its code can set one.
"""

import contextlib
import functools
import os
import re

from hangcheck.model.snapshot import Process
from hangcheck.observe.linux.maps import DELETED_SUFFIX, Maps

_C_LIBRARY = re.compile(r"/(?:libc(?:\.so|\.musl|-\d)|ld-(?:linux|musl))[^/]*$")
_ALARM_FUNCTIONS = (b"alarm\0", b"setitimer\0", b"setitimer64\0")
_MOST_BYTES_SEARCHED = 32 << 20


def is_alarm_ruled_out(process: Process, exec_candidates: list[str]) -> bool:
    """Return True only if the process surely has no alarm set.

    `exec_candidates` are the paths that its parent gave to exec in turn, as a search of PATH does.
    """
    # glibc sets alarms of its own, as in nss/lckpwdf.c, but catches the signal while it does.
    if "SIGALRM" in process.caught:
        return False
    with contextlib.suppress(OSError):
        started = next((path for path in exec_candidates if os.access(path, os.X_OK)), None)
        if started and os.path.samefile(started, f"/proc/{process.pid}/exe"):
            return not _may_any_set_alarm(list(Maps(process.pid).file_starts()))
    return False


def _may_any_set_alarm(mapped_files: list[str]) -> bool:
    others = [path for path in mapped_files if not _C_LIBRARY.search(path)]
    if len(others) == len(mapped_files):
        return True  # A static program makes its system calls by number, and names none.
    if any(path.endswith(DELETED_SUFFIX) for path in others):
        return True
    return any(map(_may_set_alarm, filter(os.path.isfile, others)))


@functools.lru_cache(maxsize=256)
def _may_set_alarm(path: str) -> bool:
    """A binary can call a function of the C library only if it has that function's name in it."""
    with open(path, "rb") as file:
        if file.read(4) != b"\x7fELF":
            return False
        data = file.read(_MOST_BYTES_SEARCHED)
    is_too_large = len(data) == _MOST_BYTES_SEARCHED
    return is_too_large or any(name in data for name in _ALARM_FUNCTIONS)
