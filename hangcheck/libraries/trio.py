"""trio: its tasks, their nurseries, and its locks, limiters, channels and threads."""

from collections.abc import Mapping

from hangcheck.model.diagnosis import Kind
from hangcheck.scene.actors import Actor
from hangcheck.scene.calls import Call
from hangcheck.scene.index import Scene
from hangcheck.scene.schedulers import Scheduler, Suspended
from hangcheck.scene.shapes import Heap, Shape
from hangcheck.scene.waits import Wait, idle_wait

_THREADS = "trio._threads"
_CHANNEL = Shape(stands_for="_state")


def _worker_thread_wait(scene: Scene, actor: Actor) -> Wait | None:
    """`to_thread.run_sync` and its worker share a list with the task in it."""
    awaits_token = actor.calls_into("trio._core", "park")
    if not actor.task or not actor.calls_into(_THREADS, "to_thread_run_sync") or awaits_token:
        return None
    workers = scene.running(actor.process, _THREADS, "worker_fn")
    own = [worker for worker in workers if actor.task.key in worker.used_objects]
    text = "awaits a worker thread"
    return Wait("join", text, blocked_by=own, possible_wakers=[] if own else workers)


class Trio(Scheduler):
    name = "trio"
    modules = ("trio",)
    traits = {"machinery": modules, "varies": modules, "pauses": ("trio._timeouts.sleep_until",)}
    loop = "trio's loop"
    unblock = (
        "Never block on trio's thread: use trio's own locks and channels, and run blocking code "
        "with trio.to_thread.run_sync."
    )
    loop_frame = ("trio._core._run", "run")
    calls = {
        ("trio._timeouts", "sleep_until"): Call("sleep"),
        ("trio._timeouts", "sleep_forever"): Call("event"),
        ("trio._sync", "acquire"): Call("lock"),
        ("trio._sync", "acquire_on_behalf_of"): Call("semaphore"),
        ("trio._sync", "wait"): Call("event"),
        ("trio._channel", "receive"): Call("get"),
        ("trio._channel", "send"): Call("put"),
        ("trio._core._run", "_nested_child_finished"): Call("join"),
        ("trio._core._io_epoll", "wait_readable"): Call("read", "fd"),
        ("trio._core._io_epoll", "wait_writable"): Call("write", "fd"),
        ("trio._unix_pipes", "receive_some"): Call("read"),
        ("trio._unix_pipes", "send_all"): Call("write"),
    }
    shapes = {
        "trio.Task": Shape(member=True),
        "trio.Nursery": Shape(holders="_children"),
        "trio._LockImpl": Shape(held=True, holders="_owner"),
        "trio.Semaphore": Shape("_value", held=True, wait="semaphore"),
        "trio.CapacityLimiter": Shape(held=True, wait="semaphore", holders="_borrowers"),
        "trio.Event": Shape(),
        "trio.Condition": Shape("_lock", wait="condition"),
        "trio.MemorySendChannel": _CHANNEL,
        "trio.MemoryReceiveChannel": _CHANNEL,
        "trio.MemoryChannelState": Shape("max_buffer_size", queue=True),
        "trio.SocketStream": Shape("socket", plain=True),
        "trio._SocketType": Shape("_sock", plain=True),
        "trio.SSLStream": Shape("transport_stream", plain=True),
        "trio.FdStream": Shape("_fd_holder", plain=True),
        "trio._FdHolder": Shape(descriptor="fd"),
    }
    cures = {
        "pool-starvation": (
            "Do not ask a limiter for a second token while holding one: release it first, or give "
            "the inner work a CapacityLimiter of its own."
        ),
    }

    def fix(self, actor: Actor, kind: Kind) -> str:
        if kind == "orphaned-wait" and actor.calls_into("trio._channel", "receive"):
            return (
                "Close every copy of the send channel, the original too, best with `async with`: "
                "the receiver's loop ends only then."
            )
        return super().fix(actor, kind)

    def tasks(self, heap: Heap, variables: Mapping[str, int]) -> list[Suspended] | None:
        runner = variables.get("runner", 0)
        main, tasks = heap.attribute(runner, "main_task"), heap.attribute(runner, "tasks")
        found = [Suspended(t, heap.attribute(t, "coro"), main=t == main) for t in heap.items(tasks)]
        return found or None

    def task_wait(self, scene: Scene, actor: Actor) -> Wait | None:
        wait = _worker_thread_wait(scene, actor) or super().task_wait(scene, actor)
        if wait and not actor.user_frame and actor.runs_in("trio._core", "init", "task"):
            return idle_wait("keeps house for trio")
        if actor.calls_into("trio._channel", "receive") and wait:
            wait.notes = ["A receiver also ends once every clone of the send channel is closed."]
        return wait

    def refine(self, scene: Scene, actor: Actor) -> Wait | None:
        """`from_thread.run` is carried out by the task that started the thread."""
        if not actor.thread or not actor.calls_into(_THREADS, "_send_message_to_trio"):
            return None
        tasks = [t for key in actor.used_objects for t in scene.find(actor.process, "task", key)]
        return Wait("result", "waits for trio to run a call", blocked_by=tasks) if tasks else None
