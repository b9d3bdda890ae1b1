"""Read the size and the time of the files and folders that a loop names, to see if it works there.

A dead network mount blocks whoever touches it, for good. So a spare thread does the reading.
"""

import contextlib
import glob
import itertools
import os
import stat
import threading
from collections.abc import Hashable, Iterator

_PATIENCE_SECONDS = 0.2
_MOST_FOLDER_ENTRIES = 500
_MOST_COMPANION_FILES = 8
_KERNEL_FOLDERS = ("/proc/", "/sys/")
_PUBLIC_FOLDERS = ("/", "/tmp", "/dev/shm", "/var/tmp")
"""Any program may write in these, so a change there says nothing of the watched one."""


class FileStateReader:
    def __init__(self) -> None:
        self._thread: threading.Thread | None = None

    def read(self, paths: list[str]) -> dict[str, Hashable]:
        """Return a value for each path that could be read in time, which changes with its contents.

        While the thread of an earlier call is still blocked, nothing is read.
        """
        states: dict[str, Hashable] = {}
        if paths and not (self._thread and self._thread.is_alive()):
            self._thread = threading.Thread(target=_read_into, args=(states, paths), daemon=True)
            self._thread.start()
            self._thread.join(_PATIENCE_SECONDS)
        return dict(states)  # The thread may go on adding to the original.


def _read_into(states: dict[str, Hashable], paths: list[str]) -> None:
    for path in itertools.chain(paths, *map(_companion_files, paths)):
        with contextlib.suppress(OSError, ValueError):
            info = os.stat(path)
            # The kernel's own files have no size, and their time is that of the last look.
            is_kernel_file = path.startswith(_KERNEL_FOLDERS) and not info.st_size
            if stat.S_ISREG(info.st_mode) and not is_kernel_file:
                states[path] = info.st_size, info.st_mtime_ns
            elif stat.S_ISDIR(info.st_mode) and path not in _PUBLIC_FOLDERS:
                times = itertools.islice(_modification_times_below(path), _MOST_FOLDER_ENTRIES)
                states[path] = info.st_mtime_ns, sum(times)


def _companion_files(path: str) -> Iterator[str]:
    """A library may take a name as a stem, as dbm does for `.dat` and SQLite for `-wal`."""
    if not path.startswith(_KERNEL_FOLDERS) and "\0" not in path:
        yield from itertools.islice(glob.iglob(glob.escape(path) + "[.-]*"), _MOST_COMPANION_FILES)


def _modification_times_below(top: str) -> Iterator[int]:
    folders = [top]
    for folder in folders:  # The list grows as it is walked.
        with os.scandir(folder) as entries:
            for entry in entries:
                yield entry.stat(follow_symlinks=False).st_mtime_ns
                if entry.is_dir(follow_symlinks=False):
                    folders.append(entry.path)
