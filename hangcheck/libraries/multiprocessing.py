"""multiprocessing: processes, pools, queues, locks and managers."""

import itertools
from collections.abc import Iterator

from hangcheck.libraries.threading import QUEUE_WAITS, barrier_wait, is_entering_primitive
from hangcheck.model.diagnosis import Kind
from hangcheck.scene.actors import Actor
from hangcheck.scene.holders import holders_of
from hangcheck.scene.index import Scene, per_scene
from hangcheck.scene.kernel import child_wait
from hangcheck.scene.library import Library, Mark
from hangcheck.scene.naming import quoted_name
from hangcheck.scene.objects import object_wait
from hangcheck.scene.remedies import Remedy, larger_pool
from hangcheck.scene.shapes import Shape
from hangcheck.scene.waits import Missing, Resource, Wait, WaitKind, idle_wait

_POOL, _QUEUES, _SYNC = (f"multiprocessing.{name}" for name in ("pool", "queues", "synchronize"))
_CONNECTION, _MANAGERS = "multiprocessing.connection", "multiprocessing.managers"
_TRACKERS = ("multiprocessing.resource_tracker", "multiprocessing.semaphore_tracker")
_POOL_THREADS = ("_handle_workers", "_handle_tasks", "_handle_results")
_PROXIED: dict[str, WaitKind] = {
    **QUEUE_WAITS,
    "wait": "event",
    "acquire": "lock",
    "__enter__": "lock",
}


def _is_fork_server(actor: Actor) -> bool:
    """The fork server listens in a private folder, for its own program's requests alone."""
    main = actor.waits_in("multiprocessing.forkserver", "main")
    return bool(main and actor.frames[0].module == "selectors" and actor.frames[1] is main)


def _is_helper(actor: Actor) -> bool:
    top = next(iter(actor.frames), None)
    return bool(top and top.module in _TRACKERS and top.name == "main") or _is_fork_server(actor)


def _supervises(actor: Actor) -> bool:
    """A pool has a thread that only replaces workers. It spins while a result lies unread."""
    return bool(actor.runs_in(_POOL, "_handle_workers")) and not actor.user_frame


def _is_idle(actor: Actor) -> bool:
    if _is_helper(actor) or _supervises(actor):
        return True
    if actor.waits_in(_QUEUES, "_feed"):
        return actor.frames[0].module == "threading"
    if actor.waits_in(_POOL, *_POOL_THREADS):
        is_sending = actor.waits_in(_CONNECTION, "send")
        return not is_sending and not actor.waits_in(_POOL, "_set", "_guarded_task_generation")
    worker = actor.waits_in(_POOL, "worker")
    if worker is None:
        return False
    if inner := actor.frames[: actor.frames.index(worker)]:
        return inner[-1].name == "get" and inner[-1].module != _POOL
    if actor.thread and actor.thread.logged and actor.is_main:
        return False  # A process awaits work in frames of its own, so this is a native task.
    return "func(" not in worker.source  # A thread pool's queue, like a task, may have no frame.


@per_scene
def _pool_workers(scene: Scene, pid: int, pool: int) -> list[Actor]:
    process, (main,) = scene.processes[pid], scene.mains(pid)
    members = list(map(main.obj, main.obj(pool).links.get("pool", [])))
    if not members:
        return [w for each in scene.family(process) for w in scene.running(each, _POOL, "worker")]
    pids = [main.obj(member.link("popen")).values.get("pid", 0) for member in members]
    idents = [member.values.get("ident", 0) for member in members]
    workers = [worker for worker in scene.mains(*pids) if worker.process is not process]
    return workers + [worker for ident in idents for worker in scene.find(process, "ident", ident)]


def _pool_wait(scene: Scene, actor: Actor) -> Wait | None:
    frame = actor.waits_in(_POOL, "get", "wait", "next", "__next__", "join", "_terminate_pool")
    if frame is None:
        return None
    key = frame.refs.get("self", 0)
    pool = key if frame.name == "join" else actor.obj(key).link("pool")
    name = f"the pool {quoted_name(scene, actor, pool)}".strip()
    is_closing = frame.name in ("join", "_terminate_pool")
    text = f"waits for {name} to finish" if is_closing else f"waits for a result from {name}"
    workers = _pool_workers(scene, actor.process.pid, pool)
    threads = scene.running(actor.process, _POOL, *_POOL_THREADS)
    busy = [each for each in workers + threads if not _is_idle(each)]
    wait = Wait("result", text, Resource(name, pool, is_shared=True), busy)
    if busy and not any(map(_is_idle, workers)):
        wait.relation = "slot"
    elif workers and not busy:
        wait.missing = Missing("lost job", "a task that no worker has")
    return wait


def _awaited_semaphore(actor: Actor) -> int:
    """All of this library's locks are semaphores in shared memory."""
    key = actor.thread.lock if actor.thread else 0
    return key if actor.obj(key).type == "_multiprocessing.SemLock" else 0


def _mutex_wait(scene: Scene, actor: Actor, lock: int) -> Wait | None:
    """None if the wait for this lock only stands for one for a queue's item, or for room."""
    queue = actor.waits_in(_QUEUES, *QUEUE_WAITS)
    if queue is None:
        return object_wait(scene, actor, "lock", lock)
    if queue.name == "put" and queue is actor.frames[0]:  # The queue's size is 1.
        return None
    name = quoted_name(scene, actor, queue.refs.get("self", 0)) or "a queue"
    wait = object_wait(scene, actor, "lock", lock, f"a lock inside {name}")
    # Behind another reader of the same queue, it waits for an item just as that one does.
    return None if queue.name == "get" and wait.blocked_by else wait


def _primitive_wait(scene: Scene, actor: Actor) -> Wait | None:
    lock = _awaited_semaphore(actor)
    is_mutex = actor.frames and actor.obj(lock).values.get("most") == 1
    if is_mutex and (wait := _mutex_wait(scene, actor, lock)):
        return wait
    queue = actor.waits_in(_QUEUES, *QUEUE_WAITS)
    if queue and not actor.waits_in(_CONNECTION, "_send"):
        return object_wait(scene, actor, QUEUE_WAITS[queue.name], queue.refs.get("self", 0))
    if barrier := barrier_wait(scene, actor):
        return barrier
    frames = actor.waiting_frames
    if waits := [f for f in frames if f.module == _SYNC and f.name in ("wait", "notify")]:
        kind: WaitKind = "event" if len(waits) > 1 else "condition"
        return object_wait(scene, actor, kind, waits[-1].refs.get("self", 0))
    return object_wait(scene, actor, "semaphore", lock) if lock else None


def _only_passes_on(scene: Scene, actor: Actor) -> bool:
    """Whether a thread is a queue's feeder, or a manager's that answers a library's polling."""
    if actor.user_frame:
        return False
    if actor.runs_in(_MANAGERS, "serve_client"):
        owners = scene.by_process.get(actor.process.ppid, ())
        return any(scene.libraries.is_frame("polls", f) for a in owners for f in a.library_frames)
    return bool(actor.runs_in(_QUEUES, "_feed"))


def _proxy_wait(scene: Scene, actor: Actor) -> Wait | None:
    call = actor.waits_in(_MANAGERS, "_callmethod")
    outer = actor.frames[actor.frames.index(call) + 1 :] if call else []
    if not outer or outer[0].name not in _PROXIED:
        return None
    key, kind = outer[0].refs.get("self", 0), _PROXIED[outer[0].name]
    if kind == "event":  # Barriers and conditions have a `wait` too.
        kind = actor.shape(key).wait or kind
    wait = object_wait(scene, actor, kind, key)
    wait.text += ", kept by a manager"
    return wait


def worker_wait(scene: Scene, actor: Actor) -> Wait:
    """The wait of a pool's worker with no task."""
    lock = _awaited_semaphore(actor)
    if lock and not holders_of(scene, actor.process, lock):  # The last reader died holding it.
        return object_wait(scene, actor, "lock", lock, "the lock of the pool's task queue")
    return idle_wait()


def _wait_by_frames(scene: Scene, actor: Actor) -> Wait | None:
    """A wait on a connection, where the kernel's view is missing."""
    top = next(iter(actor.frames), None)
    if top is None or actor.syscall:
        return None
    if top.module == _CONNECTION and top.name in ("_send", "_send_bytes"):
        pids = (actor.process.ppid, *itertools.islice(scene.processes, 2))
        readers = [main for main in scene.mains(*pids) if main.process is not actor.process]
        text = "waits to write to a pipe, which is full"
        return Wait("write", text, Resource("a pipe"), readers[:1], basis="text")
    if top.module != "socket" and actor.waits_in(_CONNECTION, "recv", "recv_bytes", "wait"):
        pipe = Resource("a pipe", is_shared=True)
        return Wait("event", "waits for data on a pipe", pipe, basis="text")
    return None


# A spawned child runs the script's top level again, with all that it does. So none is started for
# a script with no guard, nor once one has failed: a pool would replace it without end.
_START_METHOD = """
import sys
context = module._concrete_contexts["fork"] = module._concrete_contexts[%r]
module._default_context._default_context = context
started = []

def has_no_guard():
    main = sys.modules["__main__"]
    is_run_again = hasattr(main, "__file__") and not main.__file__.endswith("__main__.py")
    for frame in sys._current_frames().values():
        while frame and is_run_again:
            if frame.f_globals is vars(main) and frame.f_code.co_name == "<module>":
                return "__main__" not in frame.f_code.co_consts
            frame = frame.f_back

def start(process, real=context.Process._Popen):
    if has_no_guard():
        raise RuntimeError("a child would start another in its bootstrapping phase")
    started[:] = [child for child in started if child.returncode != 0]
    if any((child.returncode or 0) > 0 for child in started):
        raise RuntimeError("a child has failed, so no other is started")
    started.append(real(process))
    return started[-1]

module.ForkProcess._Popen = context.Process._Popen = staticmethod(start)
"""


def _start_method(name: str) -> Remedy:
    return Remedy(
        name,
        f'multiprocessing.get_context("{name}"), or multiprocessing.set_start_method("{name}")',
        ("fork-after-init", "abandoned-lock", "pipe-deadlock", "unknown"),
        ("multiprocessing.popen_fork",),
        (("multiprocessing.context", _START_METHOD % name),),
        excuses=(
            ("bootstrapping phase", 'the script must start it under `if __name__ == "__main__":`'),
            (
                r"(?i)(?:can't|cannot) (?:pickle|get local) .*",
                r"what the child gets can't be pickled (\g<0>)",
            ),
            (r"Can't get attribute .*? on", "the child's function must be at a module's top level"),
            ("a child has failed", "a child that is started this way fails"),
        ),
    )


class Multiprocessing(Library):
    name = "multiprocessing"
    modules = ("multiprocessing",)
    remedies = (
        _start_method("spawn"),
        _start_method("forkserver"),
        larger_pool(_POOL, "Pool", "processes", "Pool(processes=4 * N + 16)"),
    )
    traits = {
        "machinery": modules,
        "forks": ("multiprocessing.popen_fork._launch",),
        "starts worker": ("multiprocessing.process._bootstrap",),
        "starts actor": ("multiprocessing.process._bootstrap",),
        "finder": ("multiprocessing.process.active_children",),
        "registry": (
            "multiprocessing.util._afterfork_registry",
            "multiprocessing.util._finalizer_registry",
            "multiprocessing.process._current_process",
            "multiprocessing.process._children",
            "multiprocessing.process._dangling",
        ),
    }
    shapes = {
        "_multiprocessing.SemLock": Shape(held=True),
        f"{_SYNC}.SemLock": Shape("_semlock"),
        f"{_SYNC}.Condition": Shape("_lock _wait_semaphore"),
        f"{_SYNC}.Event": Shape("_cond"),
        f"{_QUEUES}.Queue": Shape(
            "_reader _writer _rlock _wlock _sem _thread _maxsize", queue=True, quiet="qsize empty"
        ),
        f"{_QUEUES}.SimpleQueue": Shape("_reader _writer _rlock _wlock", queue=True, quiet="empty"),
        f"{_CONNECTION}._ConnectionBase": Shape(descriptor="_handle"),
        "multiprocessing.process.BaseProcess": Shape(
            "_popen", member=True, quiet="is_alive join exitcode pid name"
        ),
        "multiprocessing.popen_fork.Popen": Shape("pid returncode"),
        f"{_POOL}.Pool": Shape("_pool _processes"),
        f"{_POOL}.ApplyResult": Shape("_pool", quiet="ready successful"),
        f"{_POOL}.IMapIterator": Shape("_pool"),
        f"{_MANAGERS}.ConditionProxy": Shape(identity="_id", wait="condition"),
        f"{_MANAGERS}.AcquirerProxy": Shape(identity="_id", held=True),
        f"{_MANAGERS}.BarrierProxy": Shape(identity="_id", wait="barrier"),
        f"{_MANAGERS}.BaseProxy": Shape(identity="_id"),
    }

    def marks(self, scene: Scene, actor: Actor) -> Iterator[Mark]:
        if _is_fork_server(actor):
            yield "harmless"
        if _is_helper(actor):
            yield "helper"
        if _supervises(actor):
            yield "supervisor"
        if _only_passes_on(scene, actor):
            yield "courier"
        if actor.runs_in("multiprocessing.util", "_exit_function"):
            yield "exiting"
        if actor.runs_in(_POOL, "_handle_results"):
            yield "in callback"

    def wait(self, scene: Scene, actor: Actor) -> Wait | None:
        # A manager's threads hold and await locks for its clients, who tell the story.
        if actor.waits_in(_MANAGERS, "serve_client", "serve_forever", "accepter"):
            return idle_wait("serves a manager's clients")
        if not (actor.waiting_frames or _awaited_semaphore(actor)) or is_entering_primitive(actor):
            return None
        if _is_idle(actor):
            return worker_wait(scene, actor)
        if wait := _pool_wait(scene, actor):
            return wait
        if frame := actor.waits_in("multiprocessing.process", "join"):
            popen = actor.obj(actor.obj(frame.refs.get("self", 0)).link("popen"))
            pid = popen.values.get("pid") or (actor.syscall.pid if actor.syscall else 0)
            return child_wait(scene, actor, pid)
        if wait := _proxy_wait(scene, actor) or _primitive_wait(scene, actor):
            wait.resource.is_shared = True
            return wait
        return _wait_by_frames(scene, actor)

    def refine(self, scene: Scene, actor: Actor) -> Wait | None:
        """A worker's exit joins its queue's feeder, whose blocked write a dump may not show."""
        is_flushing = actor.waits_in(_QUEUES, "_finalize_join") and not actor.syscall
        if not is_flushing or not actor.runs_in("multiprocessing.process", "_bootstrap"):
            return None
        text = "cannot end until what it put on a queue is read"
        return Wait("write", text, Resource("a queue's pipe"), basis="text")

    def fix(self, actor: Actor, kind: Kind) -> str:
        if kind == "exit-blocked" and actor.runs_in(_QUEUES, "_feed"):
            return (
                "Drain the queue before exiting, or call its cancel_join_thread() if the rest may "
                "be lost."
            )
        feeds_queue = actor.runs_in(_QUEUES, "_feed", "put", "_finalize_join")
        if kind == "pipe-deadlock" and feeds_queue and not actor.called_package:
            return (
                "Take everything from the queue before join(): a process cannot end until what it "
                "put has been read."
            )
        if kind == "dead-worker" and (actor.wait.kind == "result" or _supervises(actor)):
            return (
                "Use concurrent.futures.ProcessPoolExecutor, which raises BrokenProcessPool when a "
                "worker dies or exits. multiprocessing.Pool replaces the worker and loses its task."
            )
        return ""
