"""What a pasted stack's innermost frame has called, going by its name, its line and its module."""

import itertools
import re

from hangcheck.diagnose.guesses import waits
from hangcheck.model.snapshot import Frame
from hangcheck.scene.actors import Actor, Wait, package
from hangcheck.scene.index import Scene
from hangcheck.scene.kernel import child_wait

_CLIENTS = """
    MySQLdb OpenSSL amqp botocore cassandra docker elasticsearch ftplib http httpcore httplib
    httplib2 httpx imaplib kafka kazoo ldap3 mysql paramiko pg8000 pika poplib psycopg psycopg2
    py4j pymongo pymysql redis requests serial smtplib socket ssl telnetlib urllib urllib3
    websocket websockets xmlrpc zmq
"""
_DRIVERS = ("sqlalchemy.engine", "django.db.backends", "psycopg", "psycopg2", "MySQLdb")
_QUERIES = re.compile(r"_*(?:do_)?(?:execute\w*|query|commit|rollback|connect|ping|wait\w*)$")
_QUERY = re.compile(r"\bcur(?:sor)?\.execute(?:many)?\([^()]*\)$")
_TRANSFERS = re.compile(
    r"_*(?:(?:sock(?:et)?|ssl|do|safe)_)?(?:read|recv|receive|send|sendall|write|connect|handshake"
    r"|create_connection|getaddrinfo|wait_for_read|poll|select)(?:_?into|_\w+|line)?$"
)
_ANSWERED = ("paramiko", "grpc._channel", "grpc._common", "cassandra", "kazoo")
"""Clients whose callers wait on a condition, for a thread that reads the socket."""
_LOCK_FILES = ("filelock", "fasteners", "portalocker", "lockfile")
_TAKES_LOCK = re.compile(r"_*(?:a?enter__|acquire(?:_?\w*[lL]ock|_restore|_read|_write)?)$")
_ACQUIRES = re.compile(r"\.acquire\((?:True|blocking=True)?\)|^with [\w.]*(?i:lock|mutex)\w*\(\):")
# A call among the arguments may be the one that blocks, as in `print(reply.read())`.
_PRINTS = re.compile(
    r"(?:^print|\b(?:std(?:out|err|in)|stream)(?:\.buffer)?\.(?:write|flush))\("
    r"(?!.*(?<!encode)(?<!format)(?<!\bstr)(?<!\blen)(?<=\w)\()"
)
_POOL = re.compile(r"(?i)pool|^redis\.connection$")
_BORROWS = re.compile(r"(?i)_*(?:do_get|checkout|acquire|(?:get|wait_for)_?conn\w*)$")
_READS_CHILD = re.compile(r"\.std(?:out|err)\.read\w*\(|\bin [\w.]+\.std(?:out|err):")
_SOCKET_CALL = re.compile(r"\.(?:recv\w*|sendall|do_handshake)\(|sock\w*\.connect\(|getaddrinfo\(")
_COLLECTIVE = re.compile(
    r"(?i)\b\w*(?:comm|world)\w*\.(barrier|bcast|(?:all)?reduce|(?:all)?gatherv?|scatterv?|alltoall)\("
)
_COMPUTES = """
    ast bisect copy copyreg decimal _pydecimal difflib fractions heapq json pprint random re regex
    sre_compile sre_parse textwrap tokenize
"""
_NO_CALL = re.compile(
    r"(?!.*\b(?:await|yield|in)\b)"
    r"(?:def \w+\(|(?:(?:el)?if|while) [\w <>=!+*%-]+:$|\w+ [-+*]?= [\w +*-]+$)"
)
"""A function's entry, or plain arithmetic: nothing there can block."""


def builtin(actor: Actor) -> str:
    return actor.thread.logged.builtin if actor.thread and actor.thread.logged else ""


def lock_file(actor: Actor) -> Frame | None:
    """The frame in which it is still trying to get a lock file."""
    inner = actor.frames[: next((n for n, f in enumerate(actor.frames) if f.user), None)]
    tries = (f for f in inner if package(f) in _LOCK_FILES and "release" not in f.name)
    return next(tries, None)


def is_answered(actor: Actor) -> bool:
    """It awaits a server's answer, and is no callback on the thread that would deliver that."""
    caller, own = actor.caller, actor.own
    if not caller or not caller.module.startswith(_ANSWERED):
        return False
    beneath = actor.frames[actor.frames.index(own) :] if own else []
    is_callback = "pooled" not in actor.marks and package(caller) in map(package, beneath)
    return not is_callback and not actor.runs_in("grpc._server", "wait_for_termination")


def answer(actor: Actor) -> Wait:
    """A forked child has lost the native threads that would read the answer."""
    library = actor.known.of_module(actor.caller.module) if actor.caller else None
    if actor.process.forked and library and library.has_threads:
        return Wait("native", f"waits inside {library.name}")
    return Wait("outside", "waits for a server's answer", name="a server")


def borrows(actor: Actor) -> bool:
    """Its wait is that of a library's pool for a free connection."""
    inner = itertools.takewhile(lambda frame: not frame.user, actor.frames[len(actor.tail) :][:3])
    return any(_POOL.search(frame.module) and _BORROWS.match(frame.name) for frame in inner)


def _transfers(top: Frame) -> bool:
    if top.module.startswith(_DRIVERS) and _QUERIES.match(top.name):
        return True
    if package(top) in _CLIENTS.split() and top.module != "http.server":
        return bool(_TRANSFERS.match(top.name))
    if top.module == "asyncio.streams":
        return top.name in ("_wait_for_data", "_drain_helper")
    return bool(_SOCKET_CALL.search(top.source))


def _writes(actor: Actor, top: Frame) -> bool:
    if top.module == "logging" and top.name in ("emit", "flush"):
        return not top.source or bool(_PRINTS.search(top.source))
    is_feeding = (top.module, top.name) == ("subprocess", "_stdin_write")
    is_builtin = builtin(actor).rpartition(".")[2] in ("write", "flush", "print")
    # Beside a main thread that is stuck, a thread may just have been caught at its usual work.
    is_printing = _PRINTS.search(top.source) and (actor.is_main or "print" not in top.source)
    return is_feeding or is_builtin or bool(is_printing)


def _takes_lock(actor: Actor, top: Frame) -> bool:
    called = builtin(actor).lower()
    if "lock." in called or top.module == "queue":
        return True
    if top.source:
        return bool(_ACQUIRES.search(top.source))
    # Most context managers are no locks.
    is_lock = "enter" not in top.name or re.search("(?i)lock|mutex|sync", top.file + top.function)
    return bool(is_lock and _TAKES_LOCK.match(top.name))


def recognise(scene: Scene, actor: Actor) -> Wait | None:
    top, called = actor.frames[0], builtin(actor).rpartition(".")[2]
    caller = actor.caller or top
    if (
        lock_file(actor)
        or called in ("flock", "lockf")
        or re.search(r"\b(flock|lockf)\(", top.source)
    ):
        return Wait("file-lock", "waits for a lock file", name="a lock file")
    if (
        _transfers(top)
        or (top.module == "selectors" and _transfers(caller))
        or "socket.recv" in builtin(actor)
    ):
        return Wait("outside", "waits for a socket's peer", name="a socket")
    if (top.module, top.name) == ("grpc._channel", "_blocking") or _QUERY.search(top.source):
        return answer(actor)
    if found := _COLLECTIVE.search(top.source):
        return Wait("collective", f"waits in {found[1]}", name=found[1], runtime="MPI")
    if _writes(actor, top):
        return Wait("write", "is blocked in a write", name="its output")
    if _READS_CHILD.search(top.source) or called in ("waitpid", "wait4"):
        wait = child_wait(scene, actor, 0)
        wait.text = wait.text if called.startswith("wait") else "waits for a child's output"
        return wait
    if guessed := waits.recognise(scene, actor):
        return guessed
    if _takes_lock(actor, top):
        return waits.lock(scene, actor, "")
    if package(top) in _COMPUTES.split() or _NO_CALL.match(top.source):
        return Wait("running", "runs")
    return Wait("sleep", "sleeps") if called == "sleep" else None
