"""A small process beside the program that tidies up, and tells group signals from hangcheck's.

Ctrl-C and `kill -- -PGID` reach the program by themselves, and passing them on would deliver
them twice. The witness, in the same group with every signal blocked, has got one only then.

SIGKILL cannot be passed on at all. So if hangcheck dies while the program lives, the witness kills
the program, as that signal would have done with no hangcheck in between.
"""

import contextlib
import os
import select
import signal

from hangcheck.files import remove_folder
from hangcheck.watching.helper import end_helper, fork_helper

_PROGRAM = b"\0"
"""In place of a signal's number: the program's pid follows."""


def _serve(questions: int, answers: int, folder: str) -> None:
    program = 0
    while question := os.read(questions, 1):
        if question == _PROGRAM:
            program = int.from_bytes(os.read(questions, 4))
            continue
        seen = question[0] in signal.sigpending()
        if seen:
            signal.sigwait([question[0]])
        os.write(answers, bytes([seen]))
    if program:  # The watchdog was killed.
        with contextlib.suppress(OSError):
            os.kill(program, signal.SIGKILL)
    remove_folder(folder)


class Witness:
    def __init__(self, folder: str) -> None:
        self._folder = folder
        questions, self._questions = os.pipe()
        self._answers, answers = os.pipe()
        self.pid = fork_helper(
            "signal-witness", (questions, answers), lambda: _serve(questions, answers, folder)
        )
        os.close(questions)
        os.close(answers)
        os.set_blocking(self._answers, False)

    def note_program(self, pid: int) -> None:
        """0 once it has been reaped, since its pid may then come to be another's."""
        with contextlib.suppress(OSError):
            os.write(self._questions, _PROGRAM + pid.to_bytes(4))

    def also_got(self, number: int) -> bool:
        with contextlib.suppress(OSError):
            while select.select([self._answers], [], [], 0)[0] and os.read(self._answers, 1):
                pass  # a late answer to an earlier question
            os.write(self._questions, bytes([number]))
            if select.select([self._answers], [], [], 1)[0]:
                return os.read(self._answers, 1) == b"\1"
        return False

    def close(self) -> None:
        remove_folder(self._folder)
        end_helper(self.pid)
