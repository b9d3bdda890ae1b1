"""Look more closely at an actor whose variables have shown nothing new.

A loop may work on an array, a file or a database, and leave its own variables as they are. These
reads cost more than a look's, so `activity.py` asks for them only when it needs them.
"""

import time
from collections.abc import Hashable
from typing import NamedTuple

from hangcheck.observe import tools
from hangcheck.observe.cpython.readings import Reading
from hangcheck.observe.cpython.stores import Contents
from hangcheck.observe.file_states import FileStateReader
from hangcheck.observe.files import Files
from hangcheck.observe.inspection import Inspector
from hangcheck.observe.platform import is_linux

_MOST_READINGS = 16
_MOST_SECONDS = 0.25
_READINGS_IN_ONE_CALL = 5
"""After this many readings at one instruction, a busy thread is taken to be in one native call."""
_BUSY_PAUSE_SECONDS = 0.007
_RESTING_PAUSE_SECONDS = 0.06

_REGISTER_SECONDS = 4
_FEWEST_LATER_DIGESTS = 150
_REPEATING_SHARE = 0.8


class CloseReadings(NamedTuple):
    readings: list[Reading]
    file_states: dict[str, Hashable]
    """A value for each file that the actor names or has open, which changes when the file does."""


class CloseReader:
    def __init__(self, inspector: Inspector, files: Files) -> None:
        self.may_stop = False
        """A thread may be stopped for an instant, since the user has asked for `--stall`."""
        self._inspector = inspector
        self._files = files
        self._file_state_reader = FileStateReader()

    def read(self, pid: int, key: int, is_busy: bool, wants_series: bool) -> CloseReadings:
        """Read all that an actor's variables lead to.

        One reading shows the whole state of an actor at rest, and a few that of one in a single
        native call. An actor that moves has several states to show, and `wants_series` says that it
        is known to move.
        """
        readings: list[Reading] = []
        deadline = time.monotonic() + _MOST_SECONDS
        while sampled := self._inspector.sample(pid, [key], self._files, closely=True):
            readings.append(sampled[key])
            wants_more = wants_series or (is_busy and not _stays_in_one_call(readings))
            if not wants_more or len(readings) == _MOST_READINGS or time.monotonic() > deadline:
                break
            time.sleep(_BUSY_PAUSE_SECONDS if is_busy else _RESTING_PAUSE_SECONDS)
        contents = readings[0].contents if readings else None
        return CloseReadings(readings, self._read_file_states(pid, contents) if contents else {})

    def _read_file_states(self, pid: int, contents: Contents) -> dict[str, Hashable]:
        files, inspector = self._files, self._inspector
        named = [
            files.openable_path(files.absolute(text))
            for text in contents.possible_paths
            if text != "."
        ]
        open_fds = (fd for fd in contents.descriptors if fd > 2)
        positions = dict(inspector.read_path_and_position(pid, fd) for fd in open_fds)
        on_disk = self._file_state_reader.read([*named, *positions])
        states: dict[str, Hashable] = {
            path: (state, positions.get(path)) for path, state in on_disk.items()
        }
        for fd in contents.possible_descriptors:  # Any small number may be a bare descriptor.
            states[str(fd)] = inspector.read_transfer_mark(pid, fd)
        return states

    def repeats_natively(self, tid: int) -> bool:
        """Return whether a thread in one long native call only comes back to the same few states.

        A computation has other numbers in its registers each time. So the last third of the samples
        is looked up among the first two thirds.
        """
        if not self.may_stop or not is_linux():
            return False
        try:
            digests = tools.sample_registers(tid, _REGISTER_SECONDS)
        except tools.ToolError:
            return False
        split = 2 * len(digests) // 3
        earlier, later = set(digests[:split]), digests[split:]
        repeated = [digest for digest in later if digest in earlier]
        return len(later) >= _FEWEST_LATER_DIGESTS and len(repeated) > _REPEATING_SHARE * len(later)

    def list_recent_clients(self, pid: int, ports: list[int]) -> frozenset[bytes]:
        clients = (self._inspector.list_recent_clients(pid, port) for port in ports)
        return frozenset().union(*clients)


def _stays_in_one_call(readings: list[Reading]) -> bool:
    if len(readings) < _READINGS_IN_ONE_CALL:
        return False
    return len({reading.instruction for reading in readings}) == 1
