"""The helper process that passes events on. Its standard input has its settings, and then events.

The file and the hook each have a thread of their own, so that neither can hold up the other.
"""

import contextlib
import functools
import json
import os
import queue
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable

from hangcheck import console, files
from hangcheck.alerts.sender import LAST_WAIT
from hangcheck.errors import reason
from hangcheck.observe.platform import new_tree

HOOK_SECONDS = 60.0
_MOST_WAITING = 1000


class Outlet:
    """Takes lines at once, and delivers them in order."""

    def __init__(self, name: str, deliver: Callable[[str], None]) -> None:
        self._name, self._deliver = name, deliver
        self._lines: queue.Queue[str | None] = queue.Queue()
        self.thread = threading.Thread(target=self._run, daemon=True)
        self.thread.start()

    def put(self, line: str | None) -> None:
        """None says that no more will come."""
        if line and self._lines.qsize() >= _MOST_WAITING:
            console.complain(f"{self._name} is {_MOST_WAITING} events behind, so one was dropped")
        else:
            self._lines.put(line)

    def _run(self) -> None:
        while line := self._lines.get():
            try:
                self._deliver(line)
            except OSError as error:
                console.complain(f"{self._name} has missed an event: {reason(error)}")


def run_hook(command: str, line: str, seconds: float = HOOK_SECONDS) -> None:
    """Its output goes to a file, since a daemon that it starts would keep a pipe open."""
    with contextlib.ExitStack() as stack:
        output = None
        with contextlib.suppress(OSError):  # The disk may be full, and the alert matters more.
            output = stack.enter_context(tempfile.TemporaryFile())
        hook = subprocess.Popen(
            command,
            shell=True,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=output or subprocess.DEVNULL,
            start_new_session=True,
        )
        try:
            hook.communicate(line.encode(), seconds)
        except subprocess.TimeoutExpired:
            os.killpg(hook.pid, signal.SIGKILL)
            hook.wait()
            console.complain(f"--on-hang was ended, having taken {seconds:.0f} s")
            return
        if hook.returncode:
            said = os.pread(output.fileno(), 300, 0).decode(errors="replace") if output else ""
            last = "".join(f": {text}" for text in said.strip().splitlines()[:1])
            console.complain(f"--on-hang failed with status {hook.returncode}{last}")
    with contextlib.suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:  # What earlier hooks have left behind.
            pass


def main() -> None:
    # A supervisor signals all processes of a service at once, and the last event is still to come.
    for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
        signal.signal(number, lambda *_: None)
    new_tree().adopt_orphans()  # Else a hook's daemon would be taken for a part of the program.
    settings = json.loads(sys.stdin.readline() or "{}")
    file = hook = metrics = None
    if path := settings.get("events"):
        file = Outlet(f"--events {path}", functools.partial(files.append, path))
    if command := settings.get("hook"):
        hook = Outlet("--on-hang", functools.partial(run_hook, command))
    if listener := settings.get("listener"):
        from hangcheck.alerts.metrics import Metrics

        metrics = Metrics(listener)
    for line in sys.stdin:
        with contextlib.suppress(ValueError):
            event = json.loads(line)
            if metrics:
                metrics.note(event["event"], event["kind"])
            if file:
                file.put(line)
            if hook and event["event"] != "updated":
                hook.put(line)
    if metrics:
        metrics.close()
    _finish([outlet for outlet in (file, hook) if outlet])


def _finish(outlets: list[Outlet]) -> None:
    """Deliver what is left. A slow hook gets more time once hangcheck has stopped waiting."""
    for outlet in outlets:
        outlet.put(None)
    for seconds in (LAST_WAIT, 2 * HOOK_SECONDS):
        due = time.monotonic() + seconds
        for outlet in outlets:
            outlet.thread.join(max(0.0, due - time.monotonic()))
        for fd in (1, 2):  # Whoever reads hangcheck's output would wait for the hook too.
            os.dup2(os.open(os.devnull, os.O_RDWR), fd)


if __name__ == "__main__":
    main()
