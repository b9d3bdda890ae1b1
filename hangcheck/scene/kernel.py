"""Waits as the kernel shows them: for a child, a descriptor, a file's lock or a timer."""

from hangcheck.model.snapshot import Descriptor, Syscall
from hangcheck.scene.actors import Actor, referred_to
from hangcheck.scene.index import Scene
from hangcheck.scene.naming import quoted_name
from hangcheck.scene.waits import Channel, Resource, Wait, WaitKind, outside_wait

# Of the descriptors in one poll, the one that says most about what is awaited comes first.
_TELLING_FIRST = ("listener", "terminal", "network", "fifo", "device", "pipe", "pidfd", "unix")
_MOST_ENDS = 64


def syscall_wait(scene: Scene, actor: Actor) -> Wait | None:
    if actor.syscall is None:
        return None
    wait = _by_call(scene, actor, actor.syscall)
    wait.basis = "kernel"
    return wait


def _by_call(scene: Scene, actor: Actor, call: Syscall) -> Wait:
    match call.call:
        case "futex":
            is_spare = not actor.frames and not actor.is_main
            return Wait("native", "waits in native code", is_idle=is_spare)
        case "sleep":
            return Wait("sleep", "sleeps")
        case "child":
            return child_wait(scene, actor, call.pid)
        case "suspend" if "SIGCHLD" in actor.process.caught:  # A shell waits for its child so.
            return child_wait(scene, actor, call.pid)
        case "signal" | "suspend":
            return Wait("signal", "waits for a signal")
        case "open":
            text = f"waits for the other end of the FIFO {call.path} to be opened"
            return outside_wait(text, "fifo")
        case "file-lock":
            return _file_lock_wait(scene, actor, call)
    if call.fds or call.write_fds:
        return _poll_wait(scene, actor, call)
    is_device = call.name in ("ioctl", "the kernel")
    return Wait("outside" if is_device else "unknown", f"is in {call.name}")


def child_wait(scene: Scene, actor: Actor, pid: int = 0) -> Wait:
    """A wait for one child to end, or with no `pid` for any."""
    if pid:
        name = scene.processes[pid].name if pid in scene.processes else ""
        text = f"waits for process {pid}{f' ({name})' if name else ''} to end"
    else:
        text = "waits for a child process to end"
    pids = [pid] if pid else [child.pid for child in scene.children(actor.process)]
    return Wait("child", text, Resource(is_shared=True), scene.mains(*pids))


def _object_for(actor: Actor, fd: int) -> int:
    """The file, socket or connection in an actor's frames that has this descriptor."""
    keys = referred_to(actor.frames)
    return next((key for key in keys if actor.obj(key).values.get("fd") == fd), 0)


def _file_lock_wait(scene: Scene, actor: Actor, call: Syscall) -> Wait:
    file = actor.process.descriptors.get(call.fds[0]) or Descriptor("file", outside=True)
    name = f"the lock on {file.path.rpartition('/')[2] or 'a file'}"
    lock = Channel(name, identity=file.key, medium=file.kind, descriptor=file)
    if not file.lock_holders:
        return Wait("outside", f"waits for {name}, which is held outside", lock)
    holders: list[Actor] = []
    for pid, fd in file.lock_holders:
        # The kernel names only a process. In it, the holder is the actor with that descriptor, or
        # else one that waits for a file's lock too, or else the main thread.
        peers = [a for a in scene.by_process.get(pid, ()) if a.frames or a.is_main]
        users = [peer for peer in peers if _object_for(peer, fd)]
        lockers = [a for a in peers if a is not actor and a.syscall and a.syscall.call == call.call]
        holders += users[:1] or lockers[:1] or scene.mains(pid)
    return Wait("file-lock", f"waits for {name}", lock, list(dict.fromkeys(holders)))


def _poll_wait(scene: Scene, actor: Actor, call: Syscall) -> Wait:
    known = actor.process.descriptors
    polled = [(fd, True) for fd in call.write_fds] + [(fd, False) for fd in call.fds]

    def rank(pair: tuple[int, bool]) -> int:
        kind = known[pair[0]].kind if pair[0] in known else ""
        return _TELLING_FIRST.index(kind) if kind in _TELLING_FIRST else len(_TELLING_FIRST)

    wait = descriptor_wait(scene, actor, *min(polled, key=rank))
    if call.call == "connect":
        channel = Channel(descriptor=wait.descriptor)
        return Wait("outside", "waits for a connection to be accepted", channel)
    is_launcher = not actor.process.python and not actor.frames and scene.children(actor.process)
    if is_launcher and call.call == "poll" and wait.kind in ("read", "unknown"):
        return child_wait(scene, actor)  # Its pipes and signals all come down to its children.
    if wait.kind == "read" and len(polled) > 1:
        waits = [descriptor_wait(scene, actor, *pair) for pair in polled[:_MOST_ENDS]]
        wait.blocked_by = list(dict.fromkeys(a for each in waits for a in each.blocked_by))
    return wait


def descriptor_wait(scene: Scene, actor: Actor, fd: int, writing: bool, name: str = "") -> Wait:
    end = actor.process.descriptors.get(fd) or Descriptor("other")
    channel = Channel(key=_object_for(actor, fd), medium=end.kind, descriptor=end)
    if end.kind == "pidfd":
        return child_wait(scene, actor, end.pid)
    if end.kind in ("event", "timer", "signal", "other"):
        return Wait("unknown", f"waits on descriptor {fd}", Channel(descriptor=end))
    pids = [pid for pid in (end.readers if writing else end.writers) if pid != actor.process.pid]
    if _leads_inside(end, writing, pids):
        name = name or (quoted_name(scene, actor, channel.key) if channel.key else "")
        channel.name = _inner_name(end, writing) + (f" ({name})" if name else "")
        channel.identity, channel.is_shared = end.key, True
        kind: WaitKind = "write" if writing else "read"
        text = _inner_text(end, writing, channel.name)
        return Wait(kind, text, channel, scene.mains(*pids[:_MOST_ENDS]))
    channel.name = _outer_name(end, fd)
    text = f"waits for {channel.name}" + (" to take its output" if writing else "")
    is_prompt = end.kind in ("listener", "terminal") or fd == 0
    return Wait("outside", text, channel, is_idle=is_prompt and not writing)


def _leads_inside(end: Descriptor, writing: bool, other_pids: list[int]) -> bool:
    """Whether the program itself must serve the far end. A reply over TCP is followed later."""
    match end.kind:
        case "pipe" | "unix":
            return not end.outside
        case "network":
            return writing and not end.outside
        case "fifo":
            return writing and (not end.outside or bool(end.readers))
    return end.kind == "terminal" and bool(other_pids)  # The program has made this terminal.


def _inner_name(end: Descriptor, writing: bool) -> str:
    if end.kind == "pipe" and end.path:
        is_own = (end.path == "stdin") != writing
        return f"its {end.path}" if is_own else f"the child's {end.path}"
    names = {"pipe": "a pipe", "fifo": "a pipe", "terminal": "a pseudo-terminal"}
    return names.get(end.kind, "a socket")


def _inner_text(end: Descriptor, writing: bool, name: str) -> str:
    if not writing:
        return f"waits for data or end of file on {name}"
    size = f" ({end.capacity // 1024} KiB)" if end.capacity else ""
    return f"waits to write to {name}, which is full{size}"


def _outer_name(end: Descriptor, fd: int) -> str:
    names = {
        "listener": f"a client on {end.path or 'its socket'}",
        "terminal": "the terminal",
        "pipe": f"its {end.path}" if fd <= 2 else "a pipe that leads outside the program",
        "network": f"the peer at {end.path}",
        "unix": "the peer of a Unix socket",
        "fifo": f"the FIFO {end.path}",
    }
    return names.get(end.kind, end.path)
