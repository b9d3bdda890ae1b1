"""How a guarded process and its watchdog talk: small files in a private folder, and one signal."""

from __future__ import annotations

import contextlib
import marshal
import posix
import time
from typing import Any, NamedTuple

_PHASE_SIZE = 2048
_LARGEST = 64 << 20
_POLL = 0.01


class Phase(NamedTuple):
    """A stretch of the process's work. Phases are numbered, so that a late verdict is dropped."""

    number: int = 0
    what: str = "idle"
    """Nothing is watched while it is idle. The other words are those of whoever guards."""
    node: str = ""
    """The test or cell. Phases in a row that have the same one share its time limit."""
    stall: float | None = None
    timeout: float | None = None
    cut_off: float | None = None
    """Seconds after which someone else will end it, so that a diagnosis should be ready."""
    defers: bool = False
    """A guard inside this one has taken over all but the timeout."""
    entered: float = 0.0
    began: float = 0.0
    """When this phase began, and when its test or cell did, by `Channel.clock`."""


class Mailbox:
    """The channel is used in the middle of tests, which may patch anything that has a name: `open`,
    `os.path`, `json`, or the whole file system. So it keeps the few calls that it needs."""

    def __init__(self, folder: str) -> None:
        self.folder = folder
        self._open, self._close = posix.open, posix.close
        self._read, self._write = posix.read, posix.write
        self._rename, self._unlink = posix.rename, posix.unlink
        self._dumps, self._loads = marshal.dumps, marshal.loads
        self._anew, self._append = posix.O_WRONLY | posix.O_CREAT, posix.O_APPEND
        self._sleep, self._times = time.sleep, posix.times
        self.getpid, self.exit = posix.getpid, posix._exit

    def clock(self) -> float:
        """Seconds from some fixed moment, by a clock that no library for tests turns back."""
        return self._times().elapsed

    def _put(self, name: str, data: bytes, mode: int = 0) -> None:
        try:
            fd = self._open(f"{self.folder}/{name}", self._anew | mode, 0o600)
        except OSError:
            return
        try:
            self._write(fd, data)
        except OSError:
            pass
        finally:
            self._close(fd)

    def _get(self, name: str) -> Any:
        """None if there is no such file, or it is not whole."""
        try:
            fd = self._open(f"{self.folder}/{name}", 0)
        except OSError:
            return None
        try:
            return self._loads(self._read(fd, _LARGEST if name != "phase" else 2 * _PHASE_SIZE))
        except (OSError, EOFError, ValueError, TypeError):
            return None
        finally:
            self._close(fd)

    def set_phase(self, phase: Phase) -> None:
        """In one write, over the last one."""
        self._put("phase", self._dumps((*phase[:2], phase.node[: _PHASE_SIZE // 4], *phase[3:])))

    def phase(self) -> Phase:
        return Phase(*self._get("phase") or ())

    def add_result(self, result: list[Any]) -> None:
        self._put("results", self._dumps(result), self._append)

    def results(self) -> list[list[Any]]:
        """For the watchdog alone."""
        found = []
        path = f"{self.folder}/results"
        with contextlib.suppress(OSError, EOFError, ValueError), open(path, "rb") as file:
            while True:
                found.append(marshal.load(file))
        return found

    def post(self, name: str, value: Any) -> None:
        self._put(f".{name}", self._dumps(value))
        try:
            self._rename(f"{self.folder}/.{name}", f"{self.folder}/{name}")
        except OSError:
            return

    def take(self, name: str) -> Any:
        """A posted value, once; None if there is none."""
        value = self._get(name)
        if value is None:
            return None  # To remove it now would lose one that has just been posted.
        try:
            self._unlink(f"{self.folder}/{name}")
        except OSError:
            return None
        return value

    def await_(self, name: str, seconds: float) -> Any:
        """Take a value that is about to be posted; None if it does not come."""
        for _ in range(int(seconds / _POLL)):
            value = self.take(name)
            if value is not None:
                return value
            self._sleep(_POLL)
        return None
