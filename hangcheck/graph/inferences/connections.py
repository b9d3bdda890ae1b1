"""Follow a connection whose other end is inside the tree, to the actor that serves it."""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import replace
from typing import NamedTuple

from hangcheck.model.snapshot import Descriptor
from hangcheck.scene.actors import Actor, package
from hangcheck.scene.index import Scene, per_scene
from hangcheck.scene.usage import sites_on
from hangcheck.scene.waits import Wait

_MOST_HANDLERS = 256
_NOT_HELD_UP = ("running", "gil", "sleep", "signal", "unknown", "stopped")


class Server(NamedTuple):
    busy_handlers: list[Actor]
    is_full: bool
    """The server has no one left for another request."""


def infer(scene: Scene, actor: Actor) -> Wait | None:
    wait, end = actor.wait, actor.wait.descriptor
    if wait.kind not in ("outside", "read") or end is None or end.accepted or wait.is_idle:
        return None
    # A Unix socket that multiprocessing or the user's own line reads is a pipe, and has no server.
    is_client_library = actor.library_frames and len(actor.waiting_frames) < 2
    if not actor.frames or not (
        end.kind == "network" or (end.kind == "unix" and is_client_library)
    ):
        return None
    users = (other for pid, fd in end.peers for other in _users(scene, pid).get(fd, ()))
    if serving := [other for other in users if other is not actor and not other.wait.is_idle]:
        held_up = [other for other in serving if _is_held_up(scene, other, end)]
        # A task that blocks its loop is on that thread's stack too.
        held_up = [other for other in held_up if set(held_up).isdisjoint(other.wait.loop_thread)]
        return _reply_wait(wait, held_up, is_queued=False) if held_up else None
    return _behind_busy_handlers(scene, actor, end)


def _behind_busy_handlers(scene: Scene, actor: Actor, end: Descriptor) -> Wait | None:
    """No one has the request yet, or it cannot be seen who. So it is up to those who are busy."""
    pids = dict.fromkeys([*end.servers, *(pid for pid, _ in end.peers)])
    servers = [server for pid in pids if (server := _server(scene, pid)).busy_handlers]
    is_full = all(server.is_full for server in servers)
    handlers = [each for server in servers for each in server.busy_handlers][:_MOST_HANDLERS]
    handlers = [each for each in handlers if is_full or each is not actor]
    if not handlers or not all(_is_held_up(scene, each, end) for each in handlers):
        return None
    is_queued = is_full and actor in handlers and "in callback" not in actor.marks
    return _reply_wait(actor.wait, handlers, is_queued)


def _reply_wait(wait: Wait, handlers: list[Actor], is_queued: bool) -> Wait:
    where = f" at {wait.descriptor.path}" if wait.descriptor and wait.descriptor.path else ""
    text = f"waits for a reply from the program's own server{where}"
    resource = replace(wait.resource, identity=None)
    found = replace(wait, kind="reply", text=text, resource=resource, blocked_by=handlers)
    if is_queued:
        found.text, found.relation = f"{text}, whose workers are all busy", "slot"
    return found


def _is_held_up(scene: Scene, handler: Actor, end: Descriptor) -> bool:
    """A peer that sleeps, reads its request or is parked on purpose is as good as one outside."""
    wait = handler.wait
    if wait.kind in _NOT_HELD_UP or wait.is_idle:
        return False
    if wait.descriptor and wait.kind in ("outside", "read", "reply"):
        return wait.descriptor.key != end.key or wait.descriptor is end
    if wait.kind in ("event", "condition", "future") and not wait.blocked_by:
        return bool(wait.resource.key and sites_on(scene, wait))
    return True


@per_scene
def _users(scene: Scene, pid: int) -> dict[int, list[Actor]]:
    """By descriptor, the actors of a process whose frames lead to it."""
    found = defaultdict(list)
    for actor in scene.by_process.get(pid, ()):
        for fd in actor.used_descriptors:
            found[fd].append(actor)
    return found


@per_scene
def _server(scene: Scene, pid: int) -> Server:
    actors, machinery = scene.by_process.get(pid, []), scene.libraries.machinery
    # A handler runs the user's code, which a library has called.
    handlers = [a for a in actors if set(map(package, a.outer_frames)) - machinery - {""}]
    entries = {_entry(handler) for handler in handlers if handler.thread}
    has_spare = any(a.thread and not a.user_frame and _entry(a) in entries for a in actors)
    return Server(handlers, all(handler.thread for handler in handlers) and not has_spare)


def _entry(actor: Actor) -> Hashable:
    """The server's own loop that a thread runs, by which its workers are known, busy or not."""
    if "pooled" in actor.marks:
        return "pooled"
    return (actor.entry_frame.module, actor.entry_frame.name) if actor.entry_frame else None
