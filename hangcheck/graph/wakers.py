"""Who could end each wait. Whatever is not understood counts as a waker.

The proof's graph has a node for each *way* of waking, such as "has object 7 of process 12" or "can
send a signal". An actor needs one of the ways that would end its wait, and a way is live if a live
actor offers it. This keeps the graph small: a thousand waiters and a thousand wakers of one queue
make two thousand edges, and not a million.
"""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterator
from dataclasses import dataclass

from hangcheck.model.snapshot import Process, Reach, Syscall, Task
from hangcheck.scene.actors import Actor
from hangcheck.scene.holders import PLAIN_LOCKS, has_released_to_wait, holders_of
from hangcheck.scene.index import Scene

Needs = dict[Hashable, list[Collection[Hashable]]]

UNSEEN = Reach(gap="hangcheck did not read which objects its code uses")
_SIGNALS = "signals"


@dataclass(eq=False)
class Source:
    """A waker that is no actor: a timer, a device, a thread that has only now begun."""

    process: Process
    text: str
    reach: Reach
    is_handler: bool = False
    """A signal's handler may end a wait, but does not excuse a deadlock by ending the program."""


def reach_of(actor: Actor) -> Reach | None:
    """A thread with no Python frames runs native code, which may do anything."""
    if actor.task and actor.task.stands_for:
        return Reach(gap="it is one of many like tasks, not all of which were read")
    if actor.reach or (actor.frames and actor.process.python):
        return actor.reach
    return Reach(gap="it runs native code")


def _offers(process: Process, reach: Reach, hopeful: bool) -> Iterator[Hashable]:
    """The ways in which someone with this reach can end waits. `_wakers` asks for the same keys."""
    pid, powers = process.pid, reach.powers
    yield pid, "thread"
    yield from ((pid, "object", key) for key in reach.objects)
    if reach.unlisted:
        yield pid, "any object"
    yield from (("shared", name) for name in reach.shared)
    yield from (("descriptor", name) for name in reach.descriptors)
    yield from ((pid, "release", key) for key in reach.lent)
    strays = not hopeful if process.stray_release is None else process.stray_release
    if strays:
        yield from ((pid, "release", key) for key in reach.releases)
    if (strays and "release" in powers) or ("computed" in powers and not reach.gap):
        yield from ((pid, "release", key) for key in reach.objects)
        if reach.unlisted:
            yield pid, "any release"
    if reach.gap:
        yield from ((pid, "anything"), "any shared")
    if reach.gap and strays:
        yield pid, "any release"
    if reach.gap or "descriptors" in powers:
        yield pid, "any descriptor"
    if reach.gap or "exit" in powers:
        yield pid, "exit"
    if reach.gap or "signal" in powers:
        yield _SIGNALS
    if "finder" in powers:
        yield pid, "finder"


def is_owned(scene: Scene, actor: Actor) -> bool:
    """Whether the awaited lock has a holder that only a stray `release()` could stand in for."""
    wait = actor.exact_wait
    if wait.kind != "lock" or not wait.resource.key or wait.resource.is_shared:
        return False
    if actor.obj(wait.resource.key).values.get("owner"):  # Only its owner can release an RLock.
        return True
    holders = holders_of(scene, actor.process, wait.resource.key)
    holds = [h.hold for h in holders if not has_released_to_wait(h.actor, wait.resource.key)]
    return bool(holds) and not any(hold.bare or hold.lent for hold in holds)


def _with(pid: int, *keys: int) -> list[Hashable]:
    """The ways of waking that having one of these objects gives."""
    return [(pid, "anything"), (pid, "any object"), *((pid, "object", key) for key in keys)]


def _on_objects(scene: Scene, actor: Actor, awaited: int) -> list[Hashable]:
    """Anyone who can reach a lock or future could end a wait on it, unless it has an owner."""
    pid, wait = actor.process.pid, actor.exact_wait
    if is_owned(scene, actor):
        return [(pid, "release", wait.resource.key), (pid, "any release")]
    keys = {
        awaited,
        wait.resource.key,
        *(key for f in actor.waiting_frames[:1] for key in f.refs.values()),
    }
    return _with(pid, *filter(None, keys))


def _on_descriptors(scene: Scene, actor: Actor, call: Syscall) -> Iterator[Hashable]:
    for fd in call.fds + call.write_fds:
        end = actor.process.descriptors[fd]
        pids = {*(end.readers if fd in call.write_fds else ()), *(p for p, _ in end.lock_holders)}
        pids.update(end.writers if fd in call.fds else (), [end.pid] if end.pid else ())
        if call.call == "poll":  # A poll on a pipe's writing end returns once its reader closes.
            pids.update(end.readers)
        yield from (("descriptor", name) for name in end.ends)
        yield from ((pid, "any descriptor") for pid in {*pids, actor.process.pid})
        yield from ((pid, "end") for pid in pids - {actor.process.pid})  # That closes its copy.


def _wakers(scene: Scene, actor: Actor, call: Syscall) -> list[Hashable]:
    """The ways in which a thread's system call could be ended."""
    pid, thread, wait = actor.process.pid, actor.thread, actor.exact_wait
    assert thread is not None
    if call.call in ("child", "suspend"):
        children = [call.pid] if call.pid else [c.pid for c in scene.children(actor.process)]
        return [*((child, "end") for child in children), _SIGNALS]
    if call.call != "futex":
        return list(_on_descriptors(scene, actor, call))
    if call.shared:
        return [("shared", call.shared), "any shared"]
    if wait.kind == "join" and wait.blocked_by and not wait.resource.is_shared:
        return []  # A thread ends only by going on.
    if actor.obj(thread.lock).type in (*PLAIN_LOCKS, "_queue.SimpleQueue"):
        return _on_objects(scene, actor, thread.lock)
    if thread.mutex_owner and wait.blocked_by:
        return [(pid, "anything")]
    # The interpreter's own locks are open to any thread; an extension's only to its callers.
    is_foreign = not actor.frames or any(each.threads for each in actor.relevant_libraries[:1])
    return [(pid, "anything" if is_foreign else "thread")]


def awaited_ends(scene: Scene, actor: Actor) -> list[Process]:
    """The processes whose end would end a thread's wait, which must be one that is understood."""
    ways = _wakers(scene, actor, actor.syscall) if actor.syscall else []
    pids = (way[0] for way in ways if isinstance(way, tuple) and way[-1] == "end")
    return [scene.processes[pid] for pid in pids if pid in scene.processes]


def _interrupts(scene: Scene, actor: Actor) -> list[Hashable]:
    """The ways of ending any wait of a main thread or a task: a signal, or the process's end."""
    ways: list[Hashable] = [_SIGNALS, (actor.process.pid, "exit")]
    parent = scene.processes.get(actor.process.ppid)
    if actor.is_main and parent and parent is not scene.snapshot.processes[0]:
        ways.append((parent.pid, "end"))  # A parent may take its children along.
    return ways if actor.is_main or actor.task else []


def _task_needs(
    scene: Scene, actor: Actor, task: Task, hopeful: bool
) -> list[Collection[Hashable]]:
    """A task needs its loop to run, and unless it is due anyway, someone to end its wait."""
    pid, wait = actor.process.pid, actor.exact_wait
    if task.runtime:  # Such a library's timeouts and cancel scopes are not read.
        return [wait.loop_thread] if wait.loop_thread else []
    # A loop that no thread is seen to run may be run by anyone who can reach it.
    loop: Collection[Hashable] = wait.loop_thread or _with(pid, task.loop)
    is_done = not task.awaits or actor.obj(task.awaits).values.get("done")
    may_be_due = is_done or task.stands_for or wait.kind in ("sleep", "unknown")
    if may_be_due or not (task.still or hopeful):
        return [loop]
    ways = [*_on_objects(scene, actor, task.awaits), *_with(pid, task.key)]
    return [loop, [*ways, *_interrupts(scene, actor), *wait.blocked_by]]


def _thread_needs(scene: Scene, actor: Actor) -> list[Collection[Hashable]]:
    wait, call, interrupts = actor.exact_wait, actor.syscall, _interrupts(scene, actor)
    assert call is not None  # A thread that is in no system call is free.
    if "harmless" in actor.marks or "unclear" in actor.marks:
        # Such a thread's own timer or socket aside, it waits as others do.
        children = scene.children(actor.process) if "helper" in actor.marks else []
        ends = [(child.pid, "end") for child in children]
        return [[(actor.process.pid, "anything"), *interrupts, *wait.blocked_by, *ends]]
    ways = [*_wakers(scene, actor, call), *interrupts]
    if wait.needs_all and wait.blocked_by:
        return [[other, *ways] for other in wait.blocked_by]
    # For these waits `blocked_by` only stands in for a process, and the ways say it all.
    is_by_process = wait.kind in ("loop", "read", "write", "file-lock")
    return [
        ways if is_by_process or call.call in ("child", "suspend") else [*ways, *wait.blocked_by]
    ]


def without_interrupts(graph: Needs, scene: Scene) -> Needs:
    """The same graph if no one sent a signal, started a program or ended the process.

    Nor does a library here call the user's code by name. That rules out a proof, but is too rare to
    make every thread that unpickles a message count as working for everyone.
    """
    gone = {_SIGNALS, *((pid, way) for pid in scene.processes for way in ("exit", "finder"))}
    return {node: own for node, own in graph.items() if node not in gone}


def _offers_of_source(source: Source, hopeful: bool) -> Iterator[Hashable]:
    if not source.is_handler:
        return _offers(source.process, source.reach, hopeful)
    pid, reach = source.process.pid, UNSEEN if "finder" in source.reach.powers else source.reach
    # Most handlers end the program, which is no way out of a deadlock. Nor is a handler a thread.
    left_out = {_SIGNALS, (pid, "exit"), None if reach.gap else (pid, "thread")}
    return (way for way in _offers(source.process, reach, hopeful) if way not in left_out)


def needs(scene: Scene, free: Collection[Actor], sources: list[Source], hopeful: bool) -> Needs:
    """The graph for `stuck.live`. What was not read is a waker, or else with `hopeful` none."""
    found: Needs = {}
    offered: dict[Hashable, list[Hashable]] = defaultdict(list)
    for actor in scene.actors:
        if actor in free:
            found[actor] = []
        elif actor.task:
            found[actor] = _task_needs(scene, actor, actor.task, hopeful)
        else:
            found[actor] = _thread_needs(scene, actor)
        reach = reach_of(actor) or (Reach() if hopeful else UNSEEN)
        for way in _offers(actor.process, reach, hopeful):
            offered[way].append(actor)
    for main in scene.mains(*scene.processes):
        tasks = main.exact_wait.blocked_by if main.exact_wait.kind == "loop" else []
        found[main.process.pid, "end"] = [[main], *([task] for task in tasks)]
    for source in sources:
        found[source] = []
        for way in _offers_of_source(source, hopeful):
            offered[way].append(source)
    for process in scene.snapshot.processes:  # What is found by name may do anything.
        for way in _offers(process, UNSEEN, hopeful):
            offered[way].append((process.pid, "finder"))
    for way, wakers in offered.items():
        found[way] = [wakers]
    return found
