"""`/metrics` and `/healthz`. They show counts alone: no code, no names and no paths."""

import socket
import threading
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, get_args

import prometheus_client
from prometheus_client import CollectorRegistry, Counter, Gauge

from hangcheck.model.diagnosis import Kind


class Metrics:
    def __init__(self, listener: int) -> None:
        """`listener` is the descriptor of a socket that is bound already."""
        prometheus_client.disable_created_metrics()  # type: ignore[no-untyped-call]
        self.registry, self.open_incidents = CollectorRegistry(), 0
        gauge = Gauge("hangcheck_open_incidents", "Hangs that last.", registry=self.registry)
        gauge.set_function(lambda: self.open_incidents)
        self._total = Counter("hangcheck_incidents", "All hangs.", ["kind"], registry=self.registry)
        # A series must begin at 0, or Prometheus's `increase` misses its first step.
        for kind in get_args(Kind):
            self._total.labels(kind)
        self._server = _Server(socket.socket(fileno=listener), self)
        threading.Thread(target=self._server.serve_forever, args=(60,), daemon=True).start()

    def note(self, event: str, kind: str) -> None:
        if event == "opened":
            self._total.labels(kind).inc()
        self.open_incidents += {"opened": 1, "updated": 0}.get(event, -1)

    def close(self) -> None:
        """The port must be free for the next hangcheck, though a hook may keep this process."""
        self._server.socket.shutdown(socket.SHUT_RDWR)
        self._server.socket.close()


class _Server(ThreadingHTTPServer):
    def __init__(self, listener: socket.socket, metrics: Metrics) -> None:
        super().__init__(("", 0), _Handler, bind_and_activate=False)
        self.socket.close()
        listener.set_inheritable(False)
        self.socket, self.metrics = listener, metrics

    def handle_error(self, *_: Any) -> None:
        """A client that hangs up is no news for the program's stderr."""


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    timeout = 10

    def do_GET(self) -> None:
        metrics, path = self.server.metrics, self.path.partition("?")[0]
        status, body = HTTPStatus.NOT_FOUND, b"There are /metrics and /healthz.\n"
        if path == "/metrics":
            status, body = HTTPStatus.OK, prometheus_client.generate_latest(metrics.registry)
        elif path == "/healthz" and metrics.open_incidents:
            status, body = HTTPStatus.SERVICE_UNAVAILABLE, b"An incident is open.\n"
        elif path == "/healthz":
            status, body = HTTPStatus.OK, b"ok\n"
        self.send_response(status)
        self.send_header("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body if self.command == "GET" else b"")

    do_HEAD = do_GET

    def log_message(self, *_: Any) -> None:
        pass
