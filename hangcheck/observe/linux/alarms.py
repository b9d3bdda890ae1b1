"""Rule out an alarm in a process that is not Python, and so cannot be asked.

/proc does not show an alarm, and one survives exec. But a fork starts with none. So a process has
none if it still runs the file that it was forked to run, and no code of its can set one.
"""

import contextlib
import functools
import os
import re

from hangcheck.model.snapshot import Process
from hangcheck.observe.linux.maps import Maps

_C_LIBRARY = re.compile(r"/(?:libc(?:\.so|\.musl|-\d)|ld-(?:linux|musl))[^/]*$")
_SETTERS = (b"alarm\0", b"setitimer\0", b"setitimer64\0")
_LARGEST = 32 << 20


@functools.lru_cache(maxsize=256)
def _may_set_one(path: str) -> bool:
    """Whether a binary names such a function of the C library. It cannot call one otherwise."""
    with open(path, "rb") as file:
        if file.read(4) != b"\x7fELF":
            return False
        data = file.read(_LARGEST)
    return len(data) == _LARGEST or any(name in data for name in _SETTERS)


def has_none(process: Process, tried: list[str]) -> bool:
    """`tried`: the files that its parent gave to exec, of which the first that could run did."""
    # glibc sets alarms of its own, as in nss/lckpwdf.c, but catches the signal while it does.
    if "SIGALRM" in process.caught:
        return False
    pid = process.pid
    with contextlib.suppress(OSError, StopIteration):
        started = next(path for path in tried if os.access(path, os.X_OK))
        if os.path.samefile(started, f"/proc/{pid}/exe"):
            files = list(Maps(pid).files())
            others = [path for path in files if not _C_LIBRARY.search(path)]
            if any(path.endswith(" (deleted)") for path in others):
                return False
            is_static = len(others) == len(files)  # It makes its system calls by number.
            return not is_static and not any(map(_may_set_one, filter(os.path.isfile, others)))
    return False
