"""JAX and XLA: host callbacks, collectives, and the timers that release no one."""

from collections.abc import Iterable

from hangcheck.model.diagnosis import Kind
from hangcheck.model.snapshot import Frame, Process
from hangcheck.scene.actors import Actor, Wait, package
from hangcheck.scene.finding import Finding, does
from hangcheck.scene.index import Scene
from hangcheck.scene.library import Heap, Host, Library, Mark, Remedy

RUNTIME = "JAX"
_CALLBACK_MODULES = ("jax._src.callback", "jax._src.debugging", "jax._src.interpreters.mlir")
_CALLBACKS = ("_wrapped_callback", "_callback", "pure_callback_impl", "io_callback_impl")
_HARMLESS = (
    "SlowOperationAlarm::AlarmLoop",  # logs that a compilation is slow
    "BlockUntilReadyWithCancel",  # wakes five times a second, to check for Ctrl-C
)
_COLLECTIVES = ("AwaitAndLogIfStuck", "UnboundBuffer::waitRecv", "UnboundBuffer::waitSend")
_SLOTS = "xla::Semaphore::Acquire"
_NUMPY = (
    "Use only numpy inside the callback: convert with np.asarray, and call no jax or jnp function."
)
_BLOCK = "call block_until_ready() on each step's result"
_SYNC = 'set jax.config.update("jax_cpu_enable_async_dispatch", False) before JAX\'s first use'
_EFFECTS = (
    "Call jax.effects_barrier() before stopping what the callbacks use: steps that are still "
    "queued on the device run their callbacks later, and exit waits for them."
)
_NO_ASYNC = 'jax.config.update("jax_cpu_enable_async_dispatch", False)'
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


def _native(actor: Actor, *symbols: str) -> bool:
    frames = actor.thread.native if actor.thread else []
    return any(symbol in frame for frame in frames for symbol in symbols)


def _is_harmless(actor: Actor) -> bool:
    return bool(actor.syscall and actor.syscall.call == "futex" and _native(actor, *_HARMLESS))


def _may_be_harmless(actor: Actor) -> bool:
    """A timed wait that only native frames can tell from one that matters."""
    thread, call = actor.thread, actor.syscall
    if not thread or not call or thread.native or thread.lock or thread.wants_gil:
        return False
    return call.call == "futex" and call.timed and RUNTIME in actor.process.libraries


def _callback_frame(actor: Actor) -> Frame | None:
    """The frame through which XLA called back into Python."""
    for frame in actor.frames:
        if frame.module in _CALLBACK_MODULES and frame.name in _CALLBACKS:
            return frame
    return None


def _callbacks(scene: Scene, process: Process) -> list[Actor]:
    key = (process.pid, "jax callbacks")
    if key not in scene.memo:
        scene.memo[key] = [a for a in scene.by_process[process.pid] if _callback_frame(a)]
    return scene.memo[key]


def _out_of_slots(scene: Scene, process: Process) -> bool | None:
    """Whether a thread waits for one of a device's in-flight slots; None without native frames."""
    actors = scene.by_process[process.pid]
    if not any(actor.thread and actor.thread.native for actor in actors):
        return None
    return any(_native(actor, _SLOTS) for actor in actors)


def _is_in_jax(actor: Actor) -> bool:
    if package(actor.frames[0]) in ("jax", "jaxlib") or _native(actor, "xla::", "jax::"):
        return True
    # A compiled function is called straight from the user's line, with no frame of JAX's.
    distributed = actor.process.world > 1 and RUNTIME in actor.process.libraries
    return bool(_callback_frame(actor) or (distributed and actor.syscall))


def _wait(scene: Scene, actor: Actor) -> Wait | None:
    call = actor.syscall
    if actor.thread is None or actor.thread.wants_gil or actor.thread.state == "running":
        return None
    if (call and call.call != "futex") or not actor.frames or not _is_in_jax(actor):
        return None
    if _callback_frame(actor):
        return Wait("native", "waits for XLA, inside a callback", runtime=RUNTIME)
    if others := _callbacks(scene, actor.process):
        return Wait("native", "waits for XLA, which runs a callback", others, runtime=RUNTIME)
    if actor.runs_in("jax._src.distributed", "shutdown"):
        return Wait("native", "has finished, and waits for the other ranks", runtime=RUNTIME)
    joins = actor.runs_in("jax._src.distributed", "initialize")
    meets = any(_native(peer, *_COLLECTIVES) for peer in scene.by_process[actor.process.pid])
    is_cut_off = actor.process.forked and all(t.frames for t in actor.process.threads)
    if joins or meets or (actor.process.world > 1 and not is_cut_off):
        name = "jax.distributed.initialize" if joins else _operation(actor)
        return Wait("collective", f"waits in {name}", name=name, runtime=RUNTIME)
    return Wait("native", "waits for XLA", runtime=RUNTIME)


def _operation(actor: Actor) -> str:
    helper = actor.runs_in(
        "jax.experimental.multihost_utils",
        "sync_global_devices",
        "broadcast_one_to_all",
        "process_allgather",
    )
    return helper.name if helper else "a collective"


def _callback_deadlock(scene: Scene, actor: Actor) -> Finding | None:
    entry = _callback_frame(actor)
    if entry is None or actor.wait.runtime != RUNTIME:
        return None
    slots = _out_of_slots(scene, actor.process)
    summary = "A host callback uses JAX while XLA is running it"
    evidence = [does(actor), f"It was called by XLA, through {entry.module}."]
    if not any(frame.user for frame in actor.frames[: actor.frames.index(entry)]):
        summary = (
            "A host callback waits for its own arguments, on the thread that must deliver them."
        )
        fixes = [f"Pass the callback smaller arrays, run on more cores, or {_SYNC}."]
        end = "XLA's workers, which this callback occupies"
    elif slots:
        summary += (
            ". Every in-flight slot of the device is taken, and only this callback can free one."
        )
        fixes = [_NUMPY, f"Or {_BLOCK}, so that the loop does not fill the slots.", f"Or {_SYNC}."]
        end = "an in-flight slot of the device, all held by computations behind this callback"
        evidence.append("Native frames show xla::Semaphore::Acquire.")
    elif slots is False:
        summary += ". Its call needs devices that its own computation holds."
        fixes = [f"{_NUMPY} block_until_ready and turning async dispatch off do not help here."]
        end = "the devices that this callback's own computation holds"
    else:
        summary += ", and waits for work that XLA cannot start until the callback returns."
        fixes = [_NUMPY, f"On a single device it also helps to {_BLOCK}, or to {_SYNC}."]
        end = "XLA, which waits for this callback"
    return Finding("callback-deadlock", summary, [actor], fixes, evidence, end=end)


class Jax(Library):
    name = RUNTIME
    modules = ("jax", "jaxlib")
    native = "/jaxlib/"
    has_threads = has_devices = True
    threads = "an XLA thread pool"
    symbols = ("xla::",)
    loops = ("while_loop",)
    remedies = _REMEDIES
    probes = (
        ("starts", "jax._src.xla_bridge:_init_backend"),
        ("registers", "jax._src.callback:pure_callback"),
        ("registers", "jax._src.callback:io_callback"),
        ("calls back", "jax._src.callback:emit_python_callback"),
        ("calls back", "jax._src.interpreters.mlir:emit_python_callback"),  # in older releases
        # In a callback JAX has another default device, so no call is in its C++ cache at first.
        ("computes", "jax._src.interpreters.pxla:ExecuteReplicated.__call__"),
    )
    cures = {
        "busy-loop": (
            "Check that the loop's condition turns false for every input, zeros and NaNs too, or "
            "bound its steps. Under vmap, lax.cond runs both branches: give the loop a safe value "
            "where its branch is not taken."
        )
    }

    def wait(self, scene: Scene, actor: Actor) -> Wait | None:
        return _wait(scene, actor)

    def marks(self, actor: Actor) -> Iterable[Mark]:
        return (
            ["harmless"] if _is_harmless(actor) else ["unclear"] if _may_be_harmless(actor) else []
        )

    def host(self, actor: Actor) -> Host | None:
        fix = "Do not let the callback wait for code that is itself waiting for JAX."
        return Host("XLA", fix) if _callback_frame(actor) else None

    def cause(self, scene: Scene, actor: Actor, kind: Kind) -> Finding | None:
        return _callback_deadlock(scene, actor) if kind == "callback-deadlock" else None

    def fix(self, actor: Actor, kind: Kind) -> str:
        if _callback_frame(actor) and kind in ("exit-blocked", "orphaned-wait", "dead-worker"):
            return _EFFECTS
        if _callback_frame(actor) and kind == "lock-cycle" and actor.wait.kind == "lock":
            return (
                f"Fetch JAX's results (jax.device_get, block_until_ready) before taking "
                f"{actor.wait.name}, which a callback needs too."
            )
        if kind != "collective-mismatch" or actor.wait.runtime != RUNTIME:
            return ""
        if actor.process.world > 1:
            helpers = actor.is_in("jax.experimental.multihost_utils")
            return helpers * (
                f"Call {actor.wait.name} on every process, and put only what follows it under "
                "`if jax.process_index() == 0`."
            )
        return (
            "Move the collective out of any lax.cond or loop whose condition differs between "
            "devices."
        )

    def rank(self, heap: Heap) -> tuple[int, int] | None:
        state = heap.member("jax._src.distributed", "global_state")
        world = heap.integer(heap.attribute(state, "num_processes")) or 1
        return (
            (heap.integer(heap.attribute(state, "process_id")) or 0, world) if world > 1 else None
        )
