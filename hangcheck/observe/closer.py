"""Look more closely at the actors whose variables have shown nothing new."""

import time
from collections.abc import Hashable
from typing import NamedTuple

from hangcheck.model.snapshot import Process, Thread
from hangcheck.observe import tools
from hangcheck.observe.cpython.readings import Reading
from hangcheck.observe.cpython.stores import Contents
from hangcheck.observe.file_states import FileStates
from hangcheck.observe.files import Files
from hangcheck.observe.inspection import Inspector
from hangcheck.observe.platform import is_linux

_SAMPLES, _SECONDS = 16, 0.25
_FEWEST_STATES = 150
_PAUSE, _LONG_PAUSE = 0.007, 0.06


class Close(NamedTuple):
    readings: list[Reading]
    files: dict[str, Hashable]


class Closer:
    def __init__(self, inspector: Inspector, files: Files) -> None:
        self._inspector, self._files, self._file_states = inspector, files, FileStates()
        self.may_stop = False

    def read(self, pid: int, key: int, is_busy: bool, has_moved: bool) -> Close:
        """One reading shows a resting actor's whole state. One in motion has several to show."""
        readings: list[Reading] = []
        deadline = time.monotonic() + _SECONDS
        while found := self._inspector.sample(pid, [key], self._files, closely=True):
            readings.append(found[key])
            stays_in_call = len(readings) > 4 and len({r.instruction for r in readings}) == 1
            if (
                not (is_busy or has_moved)
                or (is_busy and stays_in_call)
                or len(readings) == _SAMPLES
            ):
                break
            if time.monotonic() > deadline:
                break
            time.sleep(_PAUSE if is_busy else _LONG_PAUSE)
        contents = readings[0].contents if readings else None
        return Close(readings, self._files_in(pid, contents) if contents else {})

    def _files_in(self, pid: int, contents: Contents) -> dict[str, Hashable]:
        files = self._files
        named = [files.find(files.absolute(text)) for text in contents.texts if text != "."]
        opened = dict(self._inspector.open_file(pid, fd) for fd in contents.descriptors if fd > 2)
        states = self._file_states.read([*named, *opened])
        bare = {str(fd): self._inspector.data_passed(pid, fd) for fd in contents.numbers}
        return {path: (state, opened.get(path)) for path, state in states.items()} | bare

    def repeats_natively(self, tid: int) -> bool:
        """Whether a thread that stays in one native call only comes back to the same few states.

        A computation has other numbers in its registers each time. Since this stops the thread, it
        is done only if the user has asked, with --stall, for such a loop to be ended.
        """
        try:
            states = tools.registers(tid, 4) if self.may_stop and is_linux() else []
        except tools.ToolError:
            return False
        earlier, later = set(states[: 2 * len(states) // 3]), states[2 * len(states) // 3 :]
        return len(later) >= _FEWEST_STATES and sum(s in earlier for s in later) > 0.8 * len(later)

    def clients(self, process: Process, thread: Thread) -> frozenset[bytes]:
        """A short request between two of a server's timed polls leaves no other trace."""
        ends = map(process.descriptors.get, thread.syscall.fds if thread.syscall else ())
        ports = (end.path.rpartition(":")[2] for end in ends if end and end.kind == "listener")
        found = (self._inspector.recent_clients(process.pid, int(p)) for p in ports if p.isdigit())
        return frozenset().union(*found)
