"""A client library waits on a condition or future, which an answer from the network would end."""

from dataclasses import replace

from hangcheck.graph.inferences.claims import asking_frame
from hangcheck.model.snapshot import Descriptor
from hangcheck.scene.actors import Actor, package
from hangcheck.scene.index import Scene, per_scene
from hangcheck.scene.kernel import descriptor_wait
from hangcheck.scene.waits import Wait


def infer(scene: Scene, actor: Actor) -> Wait | None:
    wait, caller = actor.wait, actor.caller
    if wait.kind not in ("condition", "event", "future", "get") or not caller or not caller.module:
        return None
    if wait.awaited or wait.missing or wait.is_idle or wait.resource.is_shared:
        return None
    readers = socket_readers(scene, actor.process.pid, package(caller))
    if answered_inside := [reader for reader in readers if reader.wait.kind == "reply"]:
        return replace(wait, possible_wakers=answered_inside)
    if readers:
        # A server that waits to hear more from the program's own client awaits nothing outside.
        ends = (reader.wait.descriptor for reader in readers)
        outward = [end for end in ends if end and not (end.accepted and end.peers)]
        return _relayed(actor, outward[0]) if outward else None
    unread = _unread_connections(scene, actor.process.pid)
    if actor.task and wait.kind == "future" and not asking_frame(actor):
        # The loop itself reads the connection, and calls the library's protocol with the data.
        polled = (fd for thread in wait.loop_thread if thread.syscall for fd in thread.syscall.fds)
        fd = next((fd for fd in polled if fd in unread), None)
        return None if fd is None else descriptor_wait(scene, actor, fd, writing=False)
    # A library's native threads read its connections, and no frame shows which those are.
    if scene.libraries.is_frame("answered", caller) and (unread or not actor.syscall):
        return _relayed(actor, next(iter(unread.values()), None))
    return None


def _relayed(actor: Actor, end: Descriptor | None) -> Wait:
    peer = f"the peer at {end.path}" if end and end.path else "a server's answer"
    text = f"waits inside {actor.called_package} for {peer}"
    return replace(actor.wait, text=text, relation="relay")


def _reads_connection(actor: Actor) -> bool:
    wait = actor.wait
    is_network = wait.descriptor is not None and wait.descriptor.kind == "network"
    return is_network and wait.kind in ("outside", "reply") and not wait.is_idle


@per_scene
def socket_readers(scene: Scene, pid: int, name: str) -> list[Actor]:
    """The threads and tasks of this package that wait on a connection."""
    actors = (a for a in scene.by_process[pid] if not a.user_frame and name in a.packages)
    return list(filter(_reads_connection, actors))


@per_scene
def _unread_connections(scene: Scene, pid: int) -> dict[int, Descriptor]:
    """The connections that a process has made, and that no Python code is seen to read."""
    actors = scene.by_process[pid]
    loops = {thread for actor in actors for thread in actor.wait.loop_thread}
    read = {id(actor.wait.descriptor) for actor in actors if actor.frames and actor not in loops}
    ends = scene.processes[pid].descriptors.items()
    return {fd: e for fd, e in ends if e.kind == "network" and not e.accepted and id(e) not in read}
