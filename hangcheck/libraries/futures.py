"""concurrent.futures: a future is run by a worker, queued behind the workers, or no one's."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from hangcheck.libraries.multiprocessing import worker_wait
from hangcheck.model.diagnosis import Kind
from hangcheck.model.snapshot import Request
from hangcheck.scene.actors import Actor, package
from hangcheck.scene.index import Scene, per_scene
from hangcheck.scene.library import Library, Mark
from hangcheck.scene.objects import object_wait
from hangcheck.scene.remedies import larger_pool
from hangcheck.scene.shapes import Heap, Shape
from hangcheck.scene.waits import OPEN, Resource, Wait

_BASE, _THREAD, _PROCESS = (f"concurrent.futures.{name}" for name in ("_base", "thread", "process"))
_FUTURE = f"{_BASE}.Future"


def _work_queue(worker: Actor) -> int:
    frame = worker.runs_in(_THREAD, "_worker")
    return frame.refs.get("work_queue", 0) if frame else 0


@per_scene
def _thread_pools(scene: Scene, pid: int) -> dict[int, list[Actor]]:
    """Each executor's workers, by the key of its work queue."""
    pools = defaultdict(list)
    for worker in scene.running(scene.processes[pid], _THREAD, "_worker"):
        pools[_work_queue(worker)].append(worker)
    return dict(pools)


@per_scene
def _queued_behind(scene: Scene, pid: int) -> dict[int, list[Actor]]:
    """For each future that has not started: the workers of its pool."""
    return {
        workers[0].obj(item).link("future"): workers
        for queue, workers in _thread_pools(scene, pid).items()
        for item in workers[0].obj(queue).links.get("items", ())
    }


@per_scene
def _runners(scene: Scene, pid: int) -> dict[int, list[Actor]]:
    """For each future that has started: its worker."""
    return {
        worker.obj(frame.refs.get("self", 0)).link("future"): [worker]
        for worker in scene.running(scene.processes[pid], _THREAD, "_worker")
        for frame in worker.frames
        if (frame.module, frame.name) == (_THREAD, "run")
    }


@per_scene
def _busy_in_process_pool(scene: Scene, pid: int) -> list[Actor]:
    """The workers of a process pool that are not idle, and its manager thread if that is not."""
    process = scene.processes[pid]
    managers = scene.running(process, _PROCESS, "run", "_queue_management_worker")
    family = scene.family(process)[1:] if managers else []
    workers = [w for member in family for w in scene.running(member, _PROCESS, "_process_worker")]
    return [actor for actor in workers + managers if not _is_idle(actor)]


def _is_idle(actor: Actor) -> bool:
    if actor.waits_in(_PROCESS, "_process_worker"):
        return bool(actor.waits_in("multiprocessing.queues", "get"))
    if actor.waits_in(_PROCESS, "wait_result_broken_or_wakeup", "_queue_management_worker"):
        return bool(actor.waits_in("multiprocessing.connection", "wait"))
    if not actor.waits_in(_THREAD, "_worker"):
        return False
    # A SimpleQueue's `get` leaves no frame. Older releases use a Queue.
    is_in_queue = actor.waits_in("queue", "get") and not actor.waits_in(_THREAD, "run")
    return actor.frames[0].name == "_worker" or bool(is_in_queue)


def add_runners(scene: Scene, actor: Actor, wait: Wait, futures: list[int]) -> Wait:
    """Make a wait for these futures lead to whoever runs them, or stands in their way."""
    process, found = actor.process, list[Actor]()
    for key in (key for key in futures if key and not actor.obj(key).values.get("done")):
        tied = actor.obj(key).links.get("tied", ())
        tasks = [task for k in tied for task in scene.find(process, "task", k) if task is not actor]
        if queued := _queued_behind(scene, process.pid).get(key):
            wait.relation = "slot"
        found += _runners(scene, process.pid).get(key) or queued or tasks
    if wait.relation == "slot":
        wait.text += ", which is queued behind the pool's busy workers"
    if not found and (found := _busy_in_process_pool(scene, process.pid)):
        wait.resource.is_shared = True
    wait.blocked_by = list(dict.fromkeys(found))
    return wait


def _is_own_to_deliver(actor: Actor, future: int) -> bool:
    """Whether the actor is the manager of the process pool that has this future pending.

    That one thread sets all of the pool's results, and runs their callbacks too.
    """
    frame = actor.runs_in(_PROCESS, "run")
    pending = actor.obj(frame.refs.get("self", 0)).links.get("pending_work_items") if frame else ()
    return any(actor.obj(item).link("future") == future for item in pending or ())


def _may_need_queued_work(worker: Actor, team: set[Actor]) -> bool:
    """Whether a worker waits for something that no one outside its pool is seen to supply."""
    wait = worker.wait
    outsiders = (other for other in wait.possible_wakers if other not in team)
    if wait.is_idle or wait.blocked_by or any(other.wait.kind not in OPEN for other in outsiders):
        return False
    calls_own_process = wait.descriptor and wait.descriptor.writers == [worker.process.pid]
    # Any native call may be slow. It is suspect only if its library has handed out this very job.
    callers = map(package, worker.outer_frames) if worker.called_package else ()
    reenters = wait.kind in ("native", "unknown") and worker.called_package in callers
    return wait.kind in OPEN or bool(calls_own_process or reenters)


@per_scene
def _is_clogged(scene: Scene, pid: int, queue: int) -> bool:
    """Whether work stands in a pool's queue, which may be what all of its workers wait for."""
    workers = _thread_pools(scene, pid)[queue]
    team, has_backlog = set(workers), bool(workers[0].obj(queue).links.get("items"))
    return has_backlog and all(_may_need_queued_work(worker, team) for worker in workers)


class Futures(Library):
    name = "concurrent.futures"
    modules = ("concurrent.futures",)
    traits = {
        "machinery": ("concurrent",),
        "re-entrant": (_BASE,),
        "has request": (f"{_THREAD}._worker",),
    }
    remedies = (
        larger_pool(
            _THREAD,
            "ThreadPoolExecutor",
            "max_workers",
            "ThreadPoolExecutor(max_workers=4 * N + 16)",
        ),
        larger_pool(
            _PROCESS,
            "ProcessPoolExecutor",
            "max_workers",
            "ProcessPoolExecutor(max_workers=4 * N + 16)",
        ),
    )
    shapes = {
        _FUTURE: Shape(future=True, member=True, quiet="done running cancelled"),
        f"{_THREAD}._WorkItem": Shape("future"),
        f"{_THREAD}.ThreadPoolExecutor": Shape("_max_workers _work_queue"),
        f"{_PROCESS}._WorkItem": Shape("future"),
        f"{_PROCESS}.ProcessPoolExecutor": Shape("_processes _pending_work_items"),
        f"{_PROCESS}._ExecutorManagerThread": Shape("_ident processes pending_work_items"),
    }

    def marks(self, scene: Scene, actor: Actor) -> Iterator[Mark]:
        if actor.runs_in(_THREAD, "_worker"):
            yield "pooled"
        if actor.runs_in(_BASE, "_invoke_callbacks") and not actor.is_main:
            yield "in callback"

    def read_request(
        self, heap: Heap, function: str, variables: dict[str, int], request: Request
    ) -> None:
        if reference := variables.get("executor_reference", 0):
            size = heap.attribute(heap.referent(reference), "_max_workers")
            request.most_workers = heap.integer(size) or 0

    def wait(self, scene: Scene, actor: Actor) -> Wait | None:
        if _is_idle(actor):
            return worker_wait(scene, actor)
        if frame := actor.waits_in(_BASE, "result", "exception"):
            key = frame.refs.get("self", 0)
            return add_runners(scene, actor, object_wait(scene, actor, "future", key), [key])
        if frame := actor.waits_in(_BASE, "wait", "as_completed"):
            keys = [key for key in frame.refs.values() if actor.obj(key).type == _FUTURE]
            pending = [key for key in keys if not actor.obj(key).values.get("done")]
            wait = object_wait(scene, actor, "future", next(iter(pending), 0), "several futures")
            return add_runners(scene, actor, wait, pending)
        is_closing = actor.waits_in(_PROCESS, "shutdown", "_python_exit")
        if is_closing and (busy := _busy_in_process_pool(scene, actor.process.pid)):
            return Wait(
                "join", "waits for the process pool to finish", Resource(is_shared=True), busy
            )
        return None

    def refine(self, scene: Scene, actor: Actor) -> Wait | None:
        if actor.wait.kind == "future" and _is_own_to_deliver(actor, actor.wait.resource.key):
            return replace(actor.wait, blocked_by=[actor], relation="dispatcher")
        # A job may wait for a queued one through an event, a queue or a socket, with no future.
        pid, queue = actor.process.pid, _work_queue(actor)
        if not queue or not _is_clogged(scene, pid, queue):
            return None
        note = f"Tasks still in the pool's queue: {len(actor.obj(queue).links['items'])}."
        workers = _thread_pools(scene, pid)[queue]
        return replace(actor.wait, possible_wakers=workers, relation="slot", notes=[note])

    def fix(self, actor: Actor, kind: Kind) -> str:
        if kind == "fork-after-init" and actor.runs_in(_PROCESS, "_process_worker"):
            return 'Give the pool mp_context=multiprocessing.get_context("spawn")'
        if kind == "exit-blocked" and actor.runs_in(_THREAD, "_worker"):
            return (
                "Make the task return when told to stop: exit joins an executor's workers even "
                "after shutdown(wait=False)."
            )
        return ""
