"""A pseudo-terminal that takes a real one's place as the program's output.

The real one stays the program's standard input and its controlling terminal, so keys, Ctrl-C and
job control need no help. Only the size and the modes must be kept the same on both.
"""

import contextlib
import fcntl
import os
import signal
import termios

_OUTPUT_FLAGS = 1


def _size(fd: int) -> bytes:
    return fcntl.ioctl(fd, termios.TIOCGWINSZ, bytes(8))


class PseudoTerminal:
    def __init__(self, real: int) -> None:
        self._real = real
        self.reader, self.writer = os.openpty()
        modes = termios.tcgetattr(real)
        self._processes_output = modes[_OUTPUT_FLAGS] & termios.OPOST
        modes[_OUTPUT_FLAGS] &= ~termios.OPOST  # The real terminal turns LF into CR LF itself.
        termios.tcsetattr(self.writer, termios.TCSANOW, modes)
        self._modes, self._size = termios.tcgetattr(self.writer), _size(real)
        fcntl.ioctl(self.writer, termios.TIOCSWINSZ, self._size)

    def keep_in_step(self) -> None:
        """Pass a new size to the program, and the program's new modes to the real terminal."""
        with contextlib.suppress(OSError, termios.error):
            if (size := _size(self._real)) != self._size:
                self._size = size
                fcntl.ioctl(self.reader, termios.TIOCSWINSZ, size)
                # The kernel's SIGWINCH came when the program could only read the old size.
                os.killpg(os.tcgetpgrp(self._real), signal.SIGWINCH)
        with contextlib.suppress(OSError, termios.error):
            # curses turns echo and line editing off through its output, and means the keyboard.
            modes = termios.tcgetattr(self.reader)
            if modes != self._modes and os.tcgetpgrp(self._real) == os.getpgrp():
                self._modes = list(modes)
                modes[_OUTPUT_FLAGS] |= self._processes_output
                termios.tcsetattr(self._real, termios.TCSANOW, modes)
