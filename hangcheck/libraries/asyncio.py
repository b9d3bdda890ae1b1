"""asyncio: a loop's thread waits for its main task, and each task for what it awaits."""

from collections.abc import Iterator

from hangcheck.libraries import futures
from hangcheck.libraries.threading import QUEUE_WAITS
from hangcheck.model.diagnosis import Kind
from hangcheck.scene.actors import Actor, referred_to
from hangcheck.scene.index import Scene, per_scene
from hangcheck.scene.kernel import child_wait, descriptor_wait, syscall_wait
from hangcheck.scene.library import Library, Mark
from hangcheck.scene.naming import quoted_name
from hangcheck.scene.objects import descriptor_in, object_wait
from hangcheck.scene.schedulers import turn_wait
from hangcheck.scene.shapes import Shape
from hangcheck.scene.waits import LOCKS, Wait, join_wait, listener_wait

_EVENTS, _RUNNERS = "asyncio.base_events", "asyncio.runners"
_RUNS_LOOP = "runs the event loop"
_SOCKET_CALLS = ("sock_recv", "sock_recv_into", "sock_sendall", "sock_accept", "sock_connect")
_MOST_MEMBERS = 5000
_NEVER_BLOCK = (
    "Never block on the loop's thread: `await` the work, or schedule it with create_task and "
    "return. Run blocking code with asyncio.to_thread."
)


def _loop_of(actor: Actor) -> int:
    """The key of the loop that a thread runs: 0 if it runs none, -1 if memory does not show it."""
    if actor.tasks:  # uvloop leaves no frame, but its tasks name their thread.
        return next((each.task.loop for each in actor.tasks[:1] if each.task), 0)
    frame = actor.runs_in(_EVENTS, "run_forever")
    return frame.refs.get("self", -1) if frame else 0


@per_scene
def _loop_threads(scene: Scene, pid: int, loop: int) -> list[Actor]:
    return [a for a in scene.by_process[pid] if a.thread and loop and _loop_of(a) == loop]


def _polls_natively(actor: Actor) -> bool:
    call = actor.syscall
    return bool(actor.tasks and _loop_of(actor) and call and call.name.startswith("epoll"))


def _is_in_callback(actor: Actor) -> bool:
    """Whether this is a loop's thread, in a callback or a task's step and not in the selector."""
    if not _loop_of(actor):
        return False
    return (
        not _polls_natively(actor) if actor.tasks else bool(actor.runs_in("asyncio.events", "_run"))
    )


def _is_blocked(actor: Actor) -> bool:
    is_awake = actor.thread is None or actor.thread.state == "running" or actor.thread.wants_gil
    return not is_awake and _is_in_callback(actor)


def _thread_wait(scene: Scene, actor: Actor) -> Wait | None:
    is_in_loop = actor.waits_in(_EVENTS, "_run_once") or _polls_natively(actor)
    if not is_in_loop or _is_blocked(actor):
        return None
    if frame := actor.runs_in(_EVENTS, "run_until_complete") or actor.runs_in(_RUNNERS, "run"):
        main = frame.refs.get("future") or frame.refs.get("task", 0)
        if awaited := _future_wait(scene, actor, main).blocked_by:
            return Wait("loop", _RUNS_LOOP, blocked_by=awaited)
    polled = syscall_wait(scene, actor)
    if polled and polled.kind == "outside":
        return polled
    loop = _loop_of(actor)
    tasks = [peer for peer in scene.peers(actor) if peer.task and peer.task.loop == loop]
    return Wait("loop", _RUNS_LOOP, possible_wakers=tasks[:64], is_idle=not tasks)


def _task_wait(scene: Scene, actor: Actor, awaited: int, threads: list[Actor]) -> Wait:
    if blocked := list(filter(_is_blocked, threads)):
        return turn_wait("the event loop", blocked)
    if actor.waits_in("asyncio.tasks", "sleep"):
        return Wait("sleep", "sleeps")
    if not awaited:
        return Wait("running", "is ready to run")
    if frame := actor.waits_in("asyncio.queues", *QUEUE_WAITS):
        return object_wait(scene, actor, QUEUE_WAITS[frame.name], frame.refs.get("self", 0))
    if frame := actor.waits_in("asyncio.locks", "acquire", "wait"):
        key = frame.refs.get("self", 0)
        return object_wait(scene, actor, actor.shape(key).wait or "event", key)
    if wait := _stream_wait(scene, actor) or _group_wait(scene, actor):
        return wait
    wait = _future_wait(scene, actor, awaited)
    return wait if wait.blocked_by else _protocol_wait(scene, actor, threads) or wait


def _stream_wait(scene: Scene, actor: Actor) -> Wait | None:
    if frame := actor.waits_in("asyncio.subprocess", "wait"):
        return child_wait(scene, actor, actor.obj(frame.refs.get("self", 0)).values.get("pid", 0))
    if frame := actor.waits_in("asyncio.streams", "_wait_for_data", "drain"):
        key = frame.refs.get("self", 0)
        fd = descriptor_in(actor, actor.obj(key).link("transport"))
        name = quoted_name(scene, actor, key)
        return descriptor_wait(scene, actor, fd, frame.name == "drain", name)
    if actor.waits_in(_EVENTS, "serve_forever"):
        return listener_wait()
    if frame := actor.waits_in("asyncio.selector_events", *_SOCKET_CALLS):
        fd = actor.obj(frame.refs.get("sock", 0)).values.get("fd", -1)
        return descriptor_wait(scene, actor, fd, frame.name == "sock_sendall")
    return None


def _group_wait(scene: Scene, actor: Actor) -> Wait | None:
    """`wait`, `wait_for` and task groups await a bare future that their members complete."""
    if frame := actor.waits_in("asyncio.taskgroups", "__aexit__", "_aexit"):
        keys = actor.obj(frame.refs.get("self", 0)).links.get("tasks", [])
    elif actor.frames[0].module == "asyncio.tasks":
        keys = list(actor.frames[0].refs.values())
    else:
        return None
    tasks = [task for key in keys for task in scene.find(actor.process, "task", key)]
    if not tasks and (inner := actor.frames[0].refs.get("fut")):
        return _future_wait(scene, actor, inner)
    return join_wait([task for task in dict.fromkeys(tasks) if task is not actor])


def _future_wait(scene: Scene, actor: Actor, key: int) -> Wait:
    members = [key]
    for member in members:  # The list grows by a gather's children, and by futures that are tied.
        links = actor.obj(member).links
        if not scene.find(actor.process, "task", member) and len(members) < _MOST_MEMBERS:
            members += set(links.get("children", []) + links.get("tied", [])) - set(members)
    tasks = [task for member in members for task in scene.find(actor.process, "task", member)]
    wait = object_wait(scene, actor, "future", key)
    if in_threads := [m for m in members if actor.obj(m).type.startswith("concurrent")]:
        futures.add_runners(scene, actor, wait, in_threads)
        wait.blocked_by += [task for task in tasks if task is not actor]
        return wait
    return join_wait(tasks) or wait


def _protocol_wait(scene: Scene, actor: Actor, threads: list[Actor]) -> Wait | None:
    """A client library awaits a future that its protocol completes when data comes."""
    fd = descriptor_in(actor, *referred_to(actor.library_frames))
    if not actor.called_package or fd not in actor.process.descriptors:
        return None
    is_full = any(thread.syscall and fd in thread.syscall.write_fds for thread in threads)
    return descriptor_wait(scene, actor, fd, is_full)


class Asyncio(Library):
    name = "asyncio"
    modules = ("asyncio",)
    traits = {
        "machinery": modules,
        "varies": modules,
        "spins": modules,
        "shows progress": ("asyncio.streams",),
        "serves": (f"{_EVENTS}.serve_forever",),
        "time limit": (
            "asyncio.tasks.wait_for",
            "asyncio.timeouts.Timeout",
            "async_timeout.Timeout",
        ),
        "pauses": ("asyncio.tasks.sleep",),
        "default handler": ("asyncio.runners._on_sigint",),
        # Whoever lists the tasks can cancel any of them.
        "exit": (f"{_EVENTS}.stop", "asyncio.tasks.all_tasks", "_asyncio.all_tasks"),
    }
    shapes = {
        "_asyncio.Task": Shape(future=True, member=True, sealed=True, quiet="done cancelled"),
        "_asyncio.Future": Shape("_children", future=True, member=True, quiet="done cancelled"),
        f"{_EVENTS}.BaseEventLoop": Shape("_thread_id", quiet="time is_running is_closed"),
        "asyncio.locks.Lock": Shape("_locked", held=True, wait="lock", sealed=True, quiet="locked"),
        "asyncio.locks.Event": Shape("_value", quiet="is_set wait clear"),
        "asyncio.locks.Condition": Shape("_lock", wait="condition"),
        "asyncio.locks.Semaphore": Shape("_value", held=True, wait="semaphore", quiet="locked"),
        "asyncio.locks.Barrier": Shape(
            "_parties", wait="barrier", quiet="parties n_waiting broken"
        ),
        "asyncio.queues.Queue": Shape(
            "_maxsize _unfinished_tasks", queue=True, quiet="qsize empty full join maxsize"
        ),
        "asyncio.taskgroups.TaskGroup": Shape("_tasks"),
        "asyncio.subprocess.Process": Shape("pid"),
        "asyncio.streams.StreamReader": Shape("_transport"),
        "asyncio.streams.StreamWriter": Shape("_transport"),
        "asyncio.unix_events._UnixReadPipeTransport": Shape(descriptor="_fileno"),
        "asyncio.unix_events._UnixWritePipeTransport": Shape(descriptor="_fileno"),
        "asyncio.selector_events._SelectorTransport": Shape(descriptor="_sock_fd"),
        "asyncio.protocols.BaseProtocol": Shape("transport _transport", plain=True),
        "uvloop.Loop": Shape(),
    }

    def marks(self, scene: Scene, actor: Actor) -> Iterator[Mark]:
        if actor.runs_in(_RUNNERS, "_cancel_all_tasks", "close"):
            yield "exiting"
        if _is_in_callback(actor):
            yield from ("in callback", "blocks loop")

    def wait(self, scene: Scene, actor: Actor) -> Wait | None:
        if actor.task is None:
            return _thread_wait(scene, actor)
        if actor.task.runtime:
            return None
        threads = _loop_threads(scene, actor.process.pid, actor.task.loop)
        wait = _task_wait(scene, actor, actor.task.awaits, threads)
        wait.loop_thread = threads
        return wait

    def refine(self, scene: Scene, actor: Actor) -> Wait | None:
        """The loop closes its executor in a thread of its own, and awaits that thread's end."""
        if not actor.task or not actor.waits_in(_EVENTS, "shutdown_default_executor"):
            return None
        return join_wait(scene.running(actor.process, _EVENTS, "_do_shutdown"))

    def fix(self, actor: Actor, kind: Kind) -> str:
        if kind == "self-deadlock" and actor.task and actor.exact_wait.kind == "lock":
            advice = "asyncio's locks are not re-entrant: call a helper that expects the lock held."
            return "" if actor.called_package else advice
        if kind == "self-deadlock" and actor.thread and any(a.task for a in actor.wait.blocked_by):
            return (
                "Use asyncio.Lock with `async with`, or do not `await` while a threading lock is "
                "held."
            )
        if kind == "exit-blocked" and actor.task:
            return (
                "Let the task end when it is cancelled: re-raise CancelledError, and await "
                "nothing unbounded while it cleans up."
            )
        blocks_loop = "blocks loop" in actor.marks and actor.wait.kind not in LOCKS
        is_own_work = kind in ("callback-deadlock", "self-deadlock")
        return _NEVER_BLOCK if blocks_loop and is_own_work else ""
