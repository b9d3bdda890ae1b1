"""The watchdog's end of the notifier: start it, and hand it each event without ever waiting."""

import contextlib
import json
import os
import select
import socket
import subprocess
import time

from hangcheck import console, import_path
from hangcheck.errors import HangcheckError, reason

_LAST_WAIT = 6.0
"""The notifier answers sooner than this, unless a file system has stopped."""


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
    def __init__(self, fd: int) -> None:
        self.fd = fd
        """A socket to the notifier. It is kept through a restart, so that the metrics go on."""
        os.set_inheritable(fd, False)
        os.set_blocking(fd, False)

    @classmethod
    def start(cls, events: str | None, hook: str | None, metrics: str | None) -> "Sender":
        """Call this before the tree adopts its orphans, so that the notifier is no part of it."""
        ours, theirs = socket.socketpair()
        with theirs, _listen(metrics) if metrics else contextlib.nullcontext() as listener:
            fds = [listener.fileno()] if listener else []
            settings = json.dumps({"events": events, "hook": hook, "listener": next(iter(fds), 0)})
            subprocess.Popen(
                import_path.command("hangcheck.alerts.notifier"),
                stdin=theirs.fileno(),
                stdout=None if (events or "").startswith(("-", "/dev/")) else subprocess.DEVNULL,
                pass_fds=fds,
                start_new_session=True,  # Ctrl-C is for the program, and may itself be news.
            )
        ours.sendall(f"{settings}\n".encode())  # A hook may hold a token, so `ps` must not show it.
        return cls(ours.detach())

    def send(self, event: str, fingerprint: str, kind: str, summary: str, report: str) -> None:
        """The caller must have masked the summary."""
        fields = {"event": event, "time": round(time.time(), 3), "fingerprint": fingerprint}
        fields |= {"kind": kind, "summary": summary[:2000], "report": report or None}
        try:
            os.write(self.fd, f"{json.dumps(fields)}\n".encode())
        except OSError as error:
            console.complain(f"an event could not be passed on: {reason(error)}")

    def close(self) -> None:
        """Wait a moment for the last events to go out, since a container ends with hangcheck."""
        with contextlib.suppress(OSError), socket.socket(fileno=self.fd) as link:
            link.shutdown(socket.SHUT_WR)
            select.select([link], [], [], _LAST_WAIT)
