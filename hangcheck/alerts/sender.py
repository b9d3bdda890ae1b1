"""The watchdog's end of the notifier: start it, and hand it each event without ever waiting."""

import contextlib
import json
import os
import socket
import subprocess
import time

from hangcheck import console, import_path
from hangcheck.errors import HangcheckError, reason

LAST_WAIT = 5.0
"""The most seconds for which hangcheck, on its way out, waits for the last events to go out."""


def _listen(address: str) -> socket.socket:
    host, _, port = address.rpartition(":")
    if not host or not port.isdecimal() or not 0 < int(port) < 65536:
        raise HangcheckError(f"--metrics {address!r} is not HOST:PORT, such as 127.0.0.1:9464")
    try:
        family, *_, where = socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_STREAM)[0]
        return socket.create_server(where, family=family)
    except (OSError, UnicodeError) as error:
        why = reason(error) if isinstance(error, OSError) else "that is no host's name"
        raise HangcheckError(f"cannot listen on --metrics {address}: {why}") from None


class Sender:
    def __init__(self, pid: int, fd: int) -> None:
        self.pid, self.fd = pid, fd
        """The notifier, and a socket to it. Both last through a restart, so the metrics go on."""
        os.set_inheritable(fd, False)
        os.set_blocking(fd, False)

    @classmethod
    def start(cls, events: str | None, hook: str | None, metrics: str | None) -> "Sender":
        """Call this before the tree adopts its orphans, so that the notifier is no part of it."""
        ours, theirs = socket.socketpair()
        with theirs, _listen(metrics) if metrics else contextlib.nullcontext() as listener:
            fds = [listener.fileno()] if listener else []
            settings = json.dumps({"events": events, "hook": hook, "listener": next(iter(fds), 0)})
            notifier = subprocess.Popen(
                import_path.command("hangcheck.alerts.notifier"),
                stdin=theirs.fileno(),
                stdout=None if (events or "").startswith(("-", "/dev/")) else subprocess.DEVNULL,
                pass_fds=fds,
                start_new_session=True,  # Ctrl-C is for the program, and may itself be news.
            )
        ours.sendall(f"{settings}\n".encode())  # A hook may hold a token, so `ps` must not show it.
        return cls(notifier.pid, ours.detach())

    def send(self, event: str, fingerprint: str, kind: str, summary: str, report: str) -> None:
        """The caller must have masked the summary."""
        fields = {"event": event, "time": round(time.time(), 3), "fingerprint": fingerprint}
        fields |= {"kind": kind, "summary": summary[:2000], "report": report or None}
        try:
            os.write(self.fd, f"{json.dumps(fields)}\n".encode())
        except OSError as error:
            console.complain(f"an event could not be passed on: {reason(error)}")

    def close(self) -> None:
        """Wait for the notifier to deliver the last events and exit, unless a hook is slow.

        A container ends with hangcheck, and the events would be lost with it.
        """
        import psutil

        with contextlib.suppress(OSError), socket.socket(fileno=self.fd) as link:
            link.shutdown(socket.SHUT_WR)
        with contextlib.suppress(psutil.Error):
            psutil.Process(self.pid).wait(LAST_WAIT)
