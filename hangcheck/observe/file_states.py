"""The size and the time of the files and folders that a loop names, which is where it may work."""

import contextlib
import glob
import itertools
import os
import stat
import threading
from collections.abc import Hashable, Iterator

_PATIENCE = 0.2
_MOST_ENTRIES, _MOST_ENDINGS = 500, 8
_KERNELS = ("/proc/", "/sys/")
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
    for path in itertools.chain(paths, *map(_with_endings, paths)):
        with contextlib.suppress(OSError, ValueError):
            info = os.stat(path)
            # The kernel's own files have no size, and their time is that of the last look.
            if stat.S_ISREG(info.st_mode) and (info.st_size or not path.startswith(_KERNELS)):
                found[path] = info.st_size, info.st_mtime_ns
            elif stat.S_ISDIR(info.st_mode) and path not in _EVERYONES:
                times = itertools.islice(_times_below(path), _MOST_ENTRIES)
                found[path] = info.st_mtime_ns, sum(times)


def _with_endings(path: str) -> Iterator[str]:
    """A library may take a name as a stem, as dbm does for `.dat` and SQLite for `-wal`."""
    if not path.startswith(_KERNELS) and "\0" not in path:
        yield from itertools.islice(glob.iglob(glob.escape(path) + "[.-]*"), _MOST_ENDINGS)


def _times_below(top: str) -> Iterator[int]:
    for folder in (folders := [top]):  # The list grows as it is walked.
        with os.scandir(folder) as entries:
            for entry in entries:
                yield entry.stat(follow_symlinks=False).st_mtime_ns
                folders += [entry.path] * entry.is_dir(follow_symlinks=False)
