"""The size and the time of the files and folders that a loop names, which is where it may work."""

import contextlib
import itertools
import os
import stat
import threading
from collections.abc import Hashable

_PATIENCE = 0.2
_MOST_ENTRIES = 200
_EVERYONES = ("/", "/tmp", "/dev/shm", "/var/tmp")


class FileStates:
    """A dead network mount blocks whoever touches it for good, so a spare thread does that."""

    def __init__(self) -> None:
        self._thread: threading.Thread | None = None

    def read(self, paths: list[str]) -> dict[str, Hashable]:
        found: dict[str, Hashable] = {}
        if paths and not (self._thread and self._thread.is_alive()):
            self._thread = threading.Thread(target=_read_all, args=(paths, found), daemon=True)
            self._thread.start()
            self._thread.join(_PATIENCE)
        return dict(found)


def _read_all(paths: list[str], found: dict[str, Hashable]) -> None:
    for path in paths:
        with contextlib.suppress(OSError, ValueError):
            info = os.stat(path)
            if stat.S_ISREG(info.st_mode) and not path.startswith(("/proc/", "/sys/")):
                found[path] = info.st_size, info.st_mtime_ns
            elif stat.S_ISDIR(info.st_mode) and path not in _EVERYONES:
                with os.scandir(path) as entries:
                    first = itertools.islice(entries, _MOST_ENTRIES)
                    times = (entry.stat(follow_symlinks=False).st_mtime_ns for entry in first)
                    found[path] = info.st_mtime_ns, sum(times)
