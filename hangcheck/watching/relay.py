"""Pass hangcheck's signals on to the program, and mirror its stops for the shell's job control."""

import contextlib
import os
import select
import signal
import time
from collections.abc import Callable
from types import FrameType

from hangcheck import agent
from hangcheck.monitor import deadline
from hangcheck.watching.witness import Witness

INTERRUPTS = (signal.SIGINT, signal.SIGTERM)
_LAST_WORDS = 2.0
_JOB_STOPS = (signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU)
_OWN = (
    "SIGKILL", "SIGSTOP", "SIGCHLD", "SIGPIPE", "SIGXFSZ", "SIGTTIN", "SIGTTOU", "SIGSEGV",
    "SIGBUS", "SIGFPE", "SIGILL", "SIGTRAP", "SIGSYS",
)  # fmt: skip
# The agent's signals belong to a hangcheck further out, if there is one.
_RELAYED = (
    signal.valid_signals()
    - {getattr(signal, name) for name in _OWN}
    - {agent.ASK, agent.DUMP_ALL, agent.DUMP_ONE}
)


class Relay:
    """Also reaps hangcheck's children: the program, and the orphans that it inherits."""

    def __init__(self, witness: Witness, on_reaped: Callable[[int], None]) -> None:
        self._witness, self._on_reaped = witness, on_reaped
        self.pid = 0
        self.status: int | None = None
        """The program's exit status, as a shell would give it."""
        self.killed_by = 0
        self.interrupts: list[tuple[int, bool]] = []
        """SIGINT and SIGTERM not yet dealt with, and whether the program has got each."""
        self.received: set[int] = set()
        self.is_leaving = False
        """A signal has come to end hangcheck, after the program was gone."""
        self.resumed = 0.0
        """When hangcheck last came back from being stopped."""
        self.hold_interrupts: Callable[[], bool] = lambda: False
        self._wake, wake = os.pipe()
        os.set_blocking(wake, False)
        signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        self._early: list[int] = []
        self._backlog: list[int] = []
        self._is_relaying = False
        # Handlers end at exec, but what is ignored stays so, as under nohup.
        for number in _RELAYED:
            if signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, self._on_signal)
        signal.signal(signal.SIGCHLD, self._on_child)

    def started(self, pid: int) -> None:
        self.pid = pid
        signal.pthread_sigmask(signal.SIG_BLOCK, (signal.SIGTTOU, signal.SIGTTIN))
        for number in self._early:
            self.forward(number)

    def _on_signal(self, number: int, _: FrameType | None) -> None:
        if number == signal.SIGALRM and deadline.take_alarm():
            return
        if number == signal.SIGCONT:
            self.resumed = time.monotonic()
        # Python runs one handler inside another, and the witness takes one question at a time.
        self._backlog.append(number)
        while self._backlog and not self._is_relaying:
            self._is_relaying = True
            try:
                while self._backlog:
                    self._relay(self._backlog.pop(0))
            finally:
                self._is_relaying = False
        if self.interrupts and not self._is_relaying and deadline.should_give_way():
            raise deadline.OutOfTime

    def _on_child(self, *_: object) -> None:
        if deadline.should_give_way() and not self._is_relaying and hasattr(os, "waitid"):
            with contextlib.suppress(ChildProcessError):
                if os.waitid(os.P_PID, self.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
                    raise deadline.OutOfTime

    def _relay(self, number: int) -> None:
        delivered = self._witness.also_got(number) and self._shares_group()
        self.received.add(number)
        if not self.pid:
            self._early.append(number)
        elif number in INTERRUPTS and self.hold_interrupts():
            self.interrupts.append((number, delivered))
        elif not delivered:
            self.forward(number)

    def _shares_group(self) -> bool:
        with contextlib.suppress(OSError):
            return os.getpgid(self.pid) == os.getpgrp()
        return True

    def forward(self, number: int) -> None:
        if self.status is None:  # Until it is reaped, the pid is the program's.
            with contextlib.suppress(OSError):
                os.kill(self.pid, number)

    def forward_interrupts(self) -> None:
        while self.interrupts:
            number, delivered = self.interrupts.pop(0)
            if not delivered:
                self.forward(number)

    def release(self) -> None:
        """The program is gone, so what would have ended it now ends hangcheck, after a moment."""

        def leave(number: int, _: FrameType | None) -> None:
            self.is_leaving = True
            signal.signal(signal.SIGALRM, lambda *_: os._exit(128 + number))
            signal.setitimer(signal.ITIMER_REAL, _LAST_WORDS)

        for number in (*INTERRUPTS, signal.SIGHUP):
            if signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, leave)

    def sleep(self, seconds: float) -> None:
        if select.select([self._wake], [], [], max(seconds, 0))[0]:
            os.read(self._wake, 4096)
        self.reap()

    def reap(self) -> None:
        with contextlib.suppress(ChildProcessError):
            while (event := os.waitpid(-1, os.WNOHANG | os.WUNTRACED))[0]:
                pid, status = event
                if pid == self.pid and not os.WIFSTOPPED(status):
                    code = os.waitstatus_to_exitcode(status)
                    self.status = 128 - code if code < 0 else code
                    self.killed_by = max(-code, 0)
                    self._witness.note_program(0)
                elif pid == self.pid and os.WSTOPSIG(status) in _JOB_STOPS:
                    self._stop_too(os.WSTOPSIG(status))
                elif not os.WIFSTOPPED(status):
                    self._on_reaped(pid)

    def _stop_too(self, number: int) -> None:
        """The shell watches hangcheck, and takes the terminal back only when that stops."""
        try:
            os.close(os.open("/dev/tty", os.O_RDONLY))
        except OSError:
            if signal.SIGTSTP not in self.received:
                return  # No shell could continue hangcheck, and the timeout must still work.
        handler = signal.signal(number, signal.SIG_DFL)
        mask = signal.pthread_sigmask(signal.SIG_UNBLOCK, [number])
        os.kill(os.getpid(), number)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        signal.signal(number, handler)
