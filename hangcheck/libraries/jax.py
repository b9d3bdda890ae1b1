"""JAX and XLA: host callbacks, collectives, and the timers that release no one."""

from collections.abc import Iterator
from dataclasses import replace

from hangcheck.model.diagnosis import Kind
from hangcheck.model.snapshot import Frame, Process
from hangcheck.scene.actors import Actor, package
from hangcheck.scene.index import Scene, per_scene
from hangcheck.scene.library import Library, Mark, ProcessFacts
from hangcheck.scene.remedies import Remedy
from hangcheck.scene.shapes import Heap
from hangcheck.scene.waits import Collective, Resource, Wait

_JAX = "JAX"
_CALLBACK_MODULES = ("jax._src.callback", "jax._src.debugging", "jax._src.interpreters.mlir")
_CALLBACKS = ("_wrapped_callback", "_callback", "pure_callback_impl", "io_callback_impl")
_HELPERS = "jax.experimental.multihost_utils"
_HARMLESS = (
    "SlowOperationAlarm::AlarmLoop",  # This logs that a compilation is slow.
    "BlockUntilReadyWithCancel",  # This wakes five times a second, to check for Ctrl-C.
)
_COLLECTIVES = ("AwaitAndLogIfStuck", "UnboundBuffer::waitRecv", "UnboundBuffer::waitSend")
_SLOTS = "xla::Semaphore::Acquire"
_SYNCHRONISING = (
    "block_until_ready", "device_get", "device_put", "effects_barrier", "item", "tolist", "_value",
    "__array__", "__bool__", "__float__", "__int__",
)  # fmt: skip
_NUMPY = (
    "Use only numpy inside the callback: convert with np.asarray, and call no jax or jnp function."
)
_BLOCK = "call block_until_ready() on each step's result"
_NO_ASYNC = 'jax.config.update("jax_cpu_enable_async_dispatch", False)'
_SYNC = f"set {_NO_ASYNC} before JAX's first use"
_EFFECTS = (
    "Call jax.effects_barrier() before stopping what the callbacks use: steps that are still "
    "queued on the device run their callbacks later, and exit waits for them."
)
# Every call is kept off the C++ fast path, which would skip the wrapper.
_BLOCKING = """
def __call__(self, *args, _real=module.ExecuteReplicated.__call__):
    results = _real(self, *args)
    if self.has_host_callbacks:
        __import__("jax").block_until_ready(results)
    return results
module.ExecuteReplicated.__call__ = __call__
module.MeshExecutable.create_cpp_call = lambda *args, **kwargs: None
"""
_REMEDIES = (
    Remedy(
        "async dispatch off",
        f"{_NO_ASYNC}, before JAX's first use",
        ("callback-deadlock", "lock-cycle", "exit-blocked", "unknown"),
        patches=(("jax", _NO_ASYNC.replace("jax.", "module.", 1)),),
    ),
    Remedy(
        "blocking on each result",
        "result.block_until_ready() after each step that has a callback",
        ("callback-deadlock", "lock-cycle", "exit-blocked"),
        _CALLBACK_MODULES,
        (
            ("jax._src.interpreters.pxla", _BLOCKING),
            ("jax._src.pjit", "module._get_fastpath_data = lambda *args, **kwargs: None"),
        ),
    ),
)


def _has_symbol(native_frames: list[str], *symbols: str) -> bool:
    return any(symbol in frame for frame in native_frames for symbol in symbols)


def _any_thread_has(process: Process, *symbols: str) -> bool:
    return any(_has_symbol(thread.native, *symbols) for thread in process.threads)


def _callback_entry(actor: Actor) -> Frame | None:
    """The frame through which XLA has called back into Python."""
    frames = actor.frames if "jax" in actor.packages else []
    return next((f for f in frames if f.module in _CALLBACK_MODULES and f.name in _CALLBACKS), None)


@per_scene
def _callbacks(scene: Scene, pid: int) -> list[Actor]:
    return list(filter(_callback_entry, scene.by_process[pid]))


def _is_blocked_in_jax(actor: Actor) -> bool:
    thread, call = actor.thread, actor.syscall
    if not thread or thread.wants_gil or thread.state == "running" or not actor.frames:
        return False
    if call and call.call != "futex":
        return False
    if package(actor.frames[0]) in ("jax", "jaxlib") or _has_symbol(
        thread.native, "xla::", "jax::"
    ):
        return True
    # A compiled function is called straight from the user's line, with no frame of JAX's.
    is_distributed = actor.process.world > 1 and _JAX in actor.process.libraries
    return bool(_callback_entry(actor) or (is_distributed and call))


def _collective_name(actor: Actor) -> str:
    """The collective that a thread waits in; empty if nothing shows that it is in one."""
    process = actor.process
    if actor.runs_in("jax._src.distributed", "initialize"):
        return "jax.distributed.initialize"
    is_cut_off = process.forked and all(thread.frames for thread in process.threads)
    if not _any_thread_has(process, *_COLLECTIVES) and (process.world <= 1 or is_cut_off):
        return ""
    names = ("sync_global_devices", "broadcast_one_to_all", "process_allgather")
    helper = actor.runs_in(_HELPERS, *names)
    return helper.name if helper else "a collective"


def _callback_form(actor: Actor, entry: Frame) -> tuple[str, str]:
    """Why XLA cannot serve a callback's own call, and the advice for that form of the hang."""
    if not any(frame.user for frame in actor.frames[: actor.frames.index(entry)]):
        return (
            "The callback waits for its own arguments, on the thread that must deliver them.",
            f"Pass the callback smaller arrays, run on more cores, or {_SYNC}.",
        )
    if _any_thread_has(actor.process, _SLOTS):
        return (
            "Every in-flight slot of the device is taken, and only this callback can free one: "
            f"native frames show {_SLOTS}.",
            f"{_NUMPY} Or {_BLOCK}, so that the loop does not fill the slots. Or {_SYNC}.",
        )
    if any(thread.native for thread in actor.process.threads):
        return (
            "The callback's call needs devices that its own computation holds.",
            f"{_NUMPY} block_until_ready and turning async dispatch off do not help here.",
        )
    return (
        "XLA cannot start the callback's work until the callback returns.",
        f"{_NUMPY} On a single device it also helps to {_BLOCK}, or to {_SYNC}.",
    )


def _callback_fix(actor: Actor, entry: Frame, kind: Kind) -> str:
    if kind == "callback-deadlock" and actor.wait.resource.owner == _JAX:
        return _callback_form(actor, entry)[1]
    if kind == "callback-deadlock":
        return "Do not let the callback wait for code that is itself waiting for JAX."
    if kind == "lock-cycle" and actor.wait.kind == "lock":
        return (
            "Fetch JAX's results (jax.device_get, block_until_ready) before taking "
            f"{actor.wait.resource.name}, which a callback needs too."
        )
    return _EFFECTS if kind in ("exit-blocked", "orphaned-wait", "dead-worker") else ""


def _collective_fix(actor: Actor) -> str:
    if actor.process.world <= 1:
        return (
            "Move the collective out of any lax.cond or loop whose condition differs between "
            "devices."
        )
    if actor.is_in(_HELPERS):
        return (
            f"Call {actor.wait.resource.name} on every process, and put only what follows it under "
            "`if jax.process_index() == 0`."
        )
    return ""


class Jax(Library):
    name = _JAX
    modules = ("jax", "jaxlib")
    native = "/jaxlib/"
    threads = "an XLA thread pool"
    remedies = _REMEDIES
    traits = {
        "uses device": modules,
        "awaits device": (
            *(f"{package}.{name}" for package in modules for name in _SYNCHRONISING),
            "?.block_until_ready",
            _HELPERS,
            # A compiled function waits once too many of its calls are in flight.
            "jaxlib.PjitFunction",
            "jax._src.interpreters.pxla.__call__",
        ),
        "host work": ("jax._src.compiler", "jax._src.compilation_cache", "jax._src.distributed"),
        "symbol": ("xla::",),
        "native loop": ("while_loop",),
        "device collective": ("AwaitAndLogIfStuck", "^XLA$"),
        "starts": ("jax._src.xla_bridge:_init_backend",),
        "registers": ("jax._src.callback:pure_callback", "jax._src.callback:io_callback"),
        "calls back": (
            "jax._src.callback:emit_python_callback",
            "jax._src.interpreters.mlir:emit_python_callback",  # Older releases keep it here.
        ),
        # In a callback JAX has another default device, so no call is in its C++ cache at first.
        "computes": ("jax._src.interpreters.pxla:ExecuteReplicated.__call__",),
    }
    cures = {
        "busy-loop": (
            "Check that the loop's condition turns false for every input, zeros and NaNs too, or "
            "bound its steps. Under vmap, lax.cond runs both branches: give the loop a safe value "
            "where its branch is not taken."
        )
    }

    def marks(self, scene: Scene, actor: Actor) -> Iterator[Mark]:
        thread, call = actor.thread, actor.syscall
        if _callback_entry(actor):
            yield "in callback"
        if not thread or not call or call.call != "futex":
            return
        if _has_symbol(thread.native, *_HARMLESS):
            yield "harmless"
        is_unexplained = not (thread.native or thread.lock or thread.wants_gil)
        if call.timed and is_unexplained and _JAX in actor.process.libraries:
            yield "unclear"

    def wait(self, scene: Scene, actor: Actor) -> Wait | None:
        if not _is_blocked_in_jax(actor):
            return None
        xla = Resource(owner=_JAX)
        if _callback_entry(actor):
            return Wait("native", "waits for XLA", xla)
        if callbacks := _callbacks(scene, actor.process.pid):
            return Wait("native", "waits for XLA, which runs a callback", xla, callbacks)
        if actor.runs_in("jax._src.distributed", "shutdown"):
            return Wait("native", "has finished, and waits for the other ranks", xla)
        if name := _collective_name(actor):
            operation = Collective(name, owner=_JAX, is_among_devices=actor.process.world <= 1)
            return Wait("collective", f"waits in {name}", operation)
        return Wait("native", "waits for XLA", xla)

    def refine(self, scene: Scene, actor: Actor) -> Wait | None:
        entry, wait = _callback_entry(actor), actor.wait
        if entry is None or wait.resource.owner != _JAX:
            return None
        why, _ = _callback_form(actor, entry)
        return replace(wait, possible_wakers=[actor], relation="dispatcher", notes=[why])

    def fix(self, actor: Actor, kind: Kind) -> str:
        if entry := _callback_entry(actor):
            return _callback_fix(actor, entry, kind)
        is_own = kind == "collective-mismatch" and actor.wait.resource.owner == _JAX
        return _collective_fix(actor) if is_own else ""

    def read_process(self, heap: Heap) -> ProcessFacts | None:
        state = heap.member("jax._src.distributed", "global_state")
        world = heap.integer(heap.attribute(state, "num_processes")) or 1
        rank = heap.integer(heap.attribute(state, "process_id")) or 0
        return ProcessFacts(rank=(rank, world)) if world > 1 else None
