"""Real servers under `hangcheck run`, and the hangs that are planted in them."""

import contextlib
import json
import shutil
import socket
import threading
import time
from typing import NamedTuple

from support import HANGCHECK, PYTHON, TESTS, until

COMMANDS = {
    "gunicorn": "gunicorn -b 127.0.0.1:{port} -w 1 --threads 8 threaded:app",
    "gevent": "gunicorn -b 127.0.0.1:{port} -w 1 -k gevent threaded:app",
    "waitress": "waitress --listen 127.0.0.1:{port} --threads 2 threaded:app",
    "django": "gunicorn -b 127.0.0.1:{port} -w 2 -t 0 plain_django:app",
    "uvicorn": "uvicorn --port {port} --no-access-log asynchronous:app",
    "hypercorn": "hypercorn -b 127.0.0.1:{port} asynchronous:app",
    "celery": "celery -A tasks worker -c 2",
}


class Hang(NamedTuple):
    server: str
    requests: list[str]
    kind: str
    name: str
    source: str
    """A part of the line that is to be blamed."""


HANGS = {
    "queue behind a silent backend": Hang(
        "gunicorn", ["/rates/eur?key=hunter2"] * 4, "external-wait", "GET /rates/<currency>", "recv"
    ),
    "ring of locks": Hang(
        "gunicorn", ["/move/in", "/move/out"], "lock-cycle", "GET /move/<direction>", "with second"
    ),
    "starved executor": Hang("gunicorn", ["/page"] * 2, "pool-starvation", "GET /page", "submit"),
    "endless retry": Hang("gunicorn", ["/settings"], "busy-loop", "GET /settings", ""),
    "no worker left": Hang(
        "django", ["/invoices/7"] * 2, "external-wait", "GET /invoices/<int:number>", "recv"
    ),
    "leaked semaphore": Hang(
        "uvicorn", ["/export/xls"] * 4, "abandoned-lock", "GET /export/{form}", ""
    ),
    "loop blocked by a sleep": Hang("uvicorn", ["/rebuild"], "unknown", "GET /rebuild", "sleep"),
    "loop blocked by work": Hang("uvicorn", ["/search"], "slow", "GET /search", "number"),
    "event never set": Hang("uvicorn", ["/receipt"], "orphaned-wait", "GET /receipt", "wait"),
    "lock left held in a thread": Hang(
        "uvicorn", ["/index"] * 3, "abandoned-lock", "GET /index", "acquire"
    ),
    "starved Celery pool": Hang("celery", ["report"] * 2, "pool-starvation", "tasks.report", "get"),
}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def connect(port):
    with contextlib.suppress(OSError):
        return socket.create_connection(("127.0.0.1", port))


class Server(contextlib.ExitStack):
    """`backend` accepts connections, and never answers."""

    def __init__(self, lab, name, *flags, is_watched=True):
        super().__init__()
        self.lab, self.name, self.port = lab, name, free_port()
        for file in (TESTS / "programs/servers").glob("*.py"):
            shutil.copy(file, lab.path)
        self.backend = self.enter_context(socket.create_server(("127.0.0.1", 0)))
        self.env = {"BACKEND": str(self.backend.getsockname()[1]), "BROKER": str(self.port)}
        self.env |= {"HOME": str(lab.path), "C_FORCE_ROOT": "1"}
        if name == "celery":
            lab.start("redis-server", "--port", self.port, "--bind", "127.0.0.1", "--save", "")
            until(lambda: connect(self.port)).close()
        watch = [*HANGCHECK, "run", "--events", "events.jsonl", *flags, "--"] * is_watched
        words = COMMANDS[name].format(port=self.port).split()
        log = self.enter_context((lab.path / "told.txt").open("w"))
        self.child = lab.start(*watch, PYTHON, "-m", *words, env=self.env, stdout=log, stderr=log)
        if name == "celery":
            self.python("import tasks; tasks.total.delay([1]).get(60)")
        else:
            until(self.is_healthy, 60)

    def python(self, code):
        assert self.lab.call(PYTHON, "-c", code, env=self.env).status == 0

    def is_healthy(self):
        with (
            contextlib.suppress(OSError),
            socket.create_connection(("127.0.0.1", self.port), 1) as c,
        ):
            c.sendall(b"GET / HTTP/1.0\r\nHost: shop\r\n\r\n")
            return b"200" in c.recv(4096)

    def probe(self):
        """Ask for the health page five times a second, as a load balancer does."""
        stop = threading.Event()
        self.callback(stop.set)

        def ask():
            while not stop.wait(0.2):
                self.is_healthy()

        if self.name != "celery":
            threading.Thread(target=ask, daemon=True).start()

    def send(self, *requests):
        """Return the time at which they had all gone out. The connections stay open."""
        if self.name == "celery":
            self.python("import tasks\n" + "".join(f"tasks.{r}.delay()\n" for r in requests))
        for path in requests if self.name != "celery" else ():
            link = self.enter_context(connect(self.port))
            link.sendall(f"GET {path} HTTP/1.1\r\nHost: shop\r\n\r\n".encode())
        return time.time()

    @property
    def told(self):
        return (self.lab.path / "told.txt").read_text()

    def events(self, *names):
        path = self.lab.path / "events.jsonl"
        lines = path.read_text().splitlines(keepends=True) if path.exists() else []
        found = [json.loads(line) for line in lines if line.endswith("\n")]
        return [each for each in found if each["event"] in names]
