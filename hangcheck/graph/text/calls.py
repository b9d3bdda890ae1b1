"""What a pasted stack's innermost frame has called, going by its line, its name and its module."""

import re

from hangcheck.graph.text import lines, symbols
from hangcheck.model.logged import Logged
from hangcheck.model.snapshot import Frame
from hangcheck.scene.actors import Actor
from hangcheck.scene.index import Scene
from hangcheck.scene.kernel import child_wait
from hangcheck.scene.waits import Resource, Wait, collective_wait, outside_wait

_QUERIES = re.compile(r"_*(?:do_)?(?:execute\w*|query|commit|rollback|connect|ping|wait\w*)$")
_QUERY = re.compile(r"\bcur(?:sor)?\.execute(?:many)?\([^()]*\)$")
_TRANSFERS = re.compile(
    r"_*(?:(?:sock(?:et)?|ssl|do|safe)_)?(?:read|recv|receive|send|sendall|write|connect|handshake"
    r"|create_connection|getaddrinfo|wait_for_read|poll|select)(?:_?into|_\w+|line)?$"
)
_TAKES_LOCK = re.compile(r"_*(?:a?enter__|acquire(?:_?\w*[lL]ock|_restore|_read|_write)?)$")
_ACQUIRES = re.compile(r"\.acquire\((?:True|blocking=True)?\)|^with [\w.]*(?i:lock|mutex)\w*\(\):")
# A call among the arguments may be the one that blocks, as in `print(reply.read())`.
_PRINTS = re.compile(
    r"(?:^print|\b(?:std(?:out|err|in)|stream)(?:\.buffer)?\.(?:write|flush))\("
    r"(?!.*(?<!encode)(?<!format)(?<!\bstr)(?<!\blen)(?<=\w)\()"
)
_READS_CHILD = re.compile(r"\.std(?:out|err)\.read\w*\(|\bin [\w.]+\.std(?:out|err):")
_SOCKET_CALL = re.compile(r"\.(?:recv\w*|sendall|do_handshake)\(|sock\w*\.connect\(|getaddrinfo\(")
_COLLECTIVE = re.compile(
    r"(?i)\b\w*(?:comm|world)\w*\."
    r"(barrier|bcast|(?:all)?reduce|(?:all)?gatherv?|scatterv?|alltoall)\("
)
_NO_CALL = re.compile(
    r"(?!.*\b(?:await|yield|in)\b)"
    r"(?:def \w+\(|(?:(?:el)?if|while) [\w <>=!+*%-]+:$|\w+ [-+*]?= [\w +*-]+$)"
)
"""A function's entry, or plain arithmetic: nothing there can block."""


def logged(actor: Actor) -> Logged:
    """What the dump says of a thread beside its frames."""
    return (actor.thread and actor.thread.logged) or Logged()


def takes_lock_file(actor: Actor) -> bool:
    """Whether an actor is still trying to get a library's lock file."""
    frames = (frame for frame in actor.library_frames if "release" not in frame.name)
    return any(actor.libraries.is_frame("lock file", frame) for frame in frames)


def wait_by_call(scene: Scene, actor: Actor) -> Wait | None:
    top, builtin = actor.frames[0], logged(actor).builtin.rpartition(".")[2]
    locks_file = builtin in ("flock", "lockf") or re.search(r"\b(flock|lockf)\(", top.source)
    if locks_file or takes_lock_file(actor):
        return symbols.lock_file_wait()
    if wait := lines.lock_on_line(scene, actor):
        return wait
    if _awaits_socket(actor):
        return outside_wait("waits for a socket's peer")
    if _QUERY.search(top.source) or actor.libraries.is_frame("calls server", top):
        return outside_wait("waits for a server's answer")
    if found := _COLLECTIVE.search(top.source):
        return collective_wait(found[1], "its communicator")
    if _writes(actor, top):
        return Wait("write", "is blocked in a write", Resource("its output"))
    if _READS_CHILD.search(top.source) or builtin in ("waitpid", "wait4"):
        wait = child_wait(scene, actor)
        wait.text = wait.text if builtin.startswith("wait") else "waits for a child's output"
        return wait
    if wait := lines.wait_by_line(scene, actor):
        return wait
    if _takes_lock(actor, top):
        return lines.named_lock_wait(scene, actor)
    if actor.libraries.is_frame("computes only", top) or _NO_CALL.match(top.source):
        return Wait("running", "runs")
    return Wait("sleep", "sleeps") if builtin == "sleep" else None


def _awaits_socket(actor: Actor) -> bool:
    top = actor.frames[0]
    if top.module == "selectors" and actor.caller and _transfers(actor, actor.caller):
        return True
    return _transfers(actor, top) or "socket.recv" in logged(actor).builtin


def _transfers(actor: Actor, frame: Frame) -> bool:
    if actor.libraries.is_frame("database driver", frame) and _QUERIES.match(frame.name):
        return True
    if actor.libraries.is_frame("client", frame):
        return bool(_TRANSFERS.match(frame.name))
    if frame.module == "asyncio.streams":
        return frame.name in ("_wait_for_data", "_drain_helper")
    return bool(_SOCKET_CALL.search(frame.source))


def _writes(actor: Actor, top: Frame) -> bool:
    if top.module == "logging" and top.name in ("emit", "flush"):
        return not top.source or bool(_PRINTS.search(top.source))
    is_feeding_child = (top.module, top.name) == ("subprocess", "_stdin_write")
    is_builtin = logged(actor).builtin.rpartition(".")[2] in ("write", "flush", "print")
    # Beside a main thread that is stuck, a thread may just have been caught at its usual work.
    is_printing = _PRINTS.search(top.source) and (actor.is_main or "print" not in top.source)
    return is_feeding_child or is_builtin or bool(is_printing)


def _takes_lock(actor: Actor, top: Frame) -> bool:
    if "lock." in logged(actor).builtin.lower() or top.module == "queue":
        return True
    if top.source:
        return bool(_ACQUIRES.search(top.source))
    # Most context managers are no locks.
    is_lock = "enter" not in top.name or re.search("(?i)lock|mutex|sync", top.file + top.function)
    return bool(is_lock and _TAKES_LOCK.match(top.name))
