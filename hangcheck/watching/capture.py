"""Copy the program's output on to where it was going, for `--capture` and `--progress`."""

import contextlib
import os
import select
import subprocess
import threading
import time
from collections.abc import Callable

from hangcheck.watching.screen import as_shown
from hangcheck.watching.terminal import PseudoTerminal

_KEPT = 64 * 1024


def _without_redrawn(output: bytes) -> bytes:
    """Hours of a progress bar must not push out what was printed before it. A flood stays cheap."""
    is_redrawn = output.count(b"\r") > output.count(b"\r\n") + 1 or b"A\x1b[" in output
    return as_shown(output.decode("latin-1")).encode("latin-1") if is_redrawn else output


class Capture:
    def __init__(self, on_output: Callable[[int, bytes], None] | None = None) -> None:
        """`on_output` is given the stream's number and each piece of it, in a copier's thread."""
        self._on_output = on_output
        self._tail, self._cut = b"", False
        self._lock = threading.Lock()
        self._stop_at: float | None = None
        self._copiers: list[threading.Thread] = []
        self.streams: dict[int, int] = {}
        together = os.path.sameopenfile(1, 2)  # One channel keeps the two in order.
        for target in (1,) if together else (1, 2):
            # A terminal stands for a terminal, so that the program buffers and colours as before.
            terminal = PseudoTerminal(target) if os.isatty(target) else None
            ends = (terminal.reader, terminal.writer) if terminal else os.pipe()
            reader, self.streams[target] = ends
            arguments = (reader, target, terminal)
            self._copiers.append(threading.Thread(target=self._copy, args=arguments, daemon=True))
        self.streams.setdefault(2, self.streams[1])

    def start(self) -> None:
        for fd in set(self.streams.values()):
            os.close(fd)
        for copier in self._copiers:
            copier.start()

    def _copy(self, reader: int, target: int, terminal: PseudoTerminal | None) -> None:
        # On an error the channel closes, and the program meets the broken pipe itself.
        with contextlib.suppress(OSError), open(reader, "rb", buffering=0):
            while True:
                ready = select.select([reader], [], [], 0.25 if self._stop_at is None else 0)[0]
                if terminal:
                    terminal.keep_in_step()
                if ready and not self._pass_on(os.read(reader, 1 << 16), target):
                    return
                if self._stop_at is not None and (not ready or time.monotonic() > self._stop_at):
                    # A daemon still has the other end, and must not lose its output.
                    subprocess.Popen(["cat"], stdin=reader, stdout=target, stderr=target, cwd="/")
                    return

    def _pass_on(self, data: bytes, target: int) -> bool:
        if self._on_output:
            self._on_output(target, data)
        with self._lock:
            self._tail += data
            if len(self._tail) > 2 * _KEPT:
                self._tail = _without_redrawn(self._tail)
                self._cut |= len(self._tail) > _KEPT
                self._tail = self._tail[-_KEPT:]
        rest = memoryview(data)
        while rest:
            select.select([], [target], [])
            rest = rest[os.write(target, rest) :]
        return bool(data)

    def finish(self, patience: float | None) -> None:
        """Wait until what was written has been passed on, as the program itself would have."""
        self._stop_at = time.monotonic() + 1
        for copier in self._copiers:
            copier.join(patience)

    def text(self) -> str:
        tail = self._tail
        if self._cut:  # Start at a break, so that no part of a secret escapes masking.
            tail = tail.partition(b"\n")[2] or tail.partition(b" ")[2]
        return as_shown(tail.decode(errors="backslashreplace"))
