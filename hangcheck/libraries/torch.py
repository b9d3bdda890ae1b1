"""PyTorch: collectives, DistributedDataParallel, devices, RPC, DataLoader and mp.spawn."""

import itertools
import re
from collections.abc import Iterator

from hangcheck.model.diagnosis import Kind
from hangcheck.scene.actors import Actor
from hangcheck.scene.farms import Farm
from hangcheck.scene.index import Scene
from hangcheck.scene.kernel import child_wait
from hangcheck.scene.library import Mark, ProcessFacts
from hangcheck.scene.remedies import Remedy
from hangcheck.scene.shapes import Heap
from hangcheck.scene.waits import Wait, collective_wait

_C10D = ("torch.distributed.distributed_c10d", "torch.distributed.rendezvous")
_PREFIX = re.compile(r"\[rank(\d+)\]$")
_WORK = re.compile(r"(torch\..*(Work|Future)|\?)\.wait$")
_LOADER = "torch.utils.data._utils"
_REACTORS = ("TP_SHM_reactor", "TP_IBV_reactor")
"""RPC's transports poll in these threads without a pause (TensorPipe's `BusyPollingLoop`)."""
_TENSOR_METHODS = ("item", "tolist", "cpu", "cuda", "to", "copy_", "nonzero", "synchronize")
"""These copy between host and device, or need a result's size. The receiver may be unknown."""
_SYNCHRONISING = (
    *_TENSOR_METHODS, "numpy", "tensor", "as_tensor", "unique", "masked_select", "equal",
    "allclose", "empty_cache", "_cuda_synchronize", "_engine_run_backward", "backward",
    "__bool__", "__float__", "__int__", "__format__", "__repr__",
)  # fmt: skip
_DDP = "DistributedDataParallel's all_reduce"
_PAIRED = (
    "send() returns only once the peer receives. Post with dist.isend() and wait() after the "
    "recv(), or let every other rank receive first."
)
_COLLECTIVE_FIXES = {
    _DDP: (
        "If the ranks have different numbers of batches, put the training loop in `with "
        "model.join():`. If some skip a step or evaluate alone, skip on all, or call model.module."
    ),
    "send": _PAIRED,
    "recv": _PAIRED,
}
_SPAWN = (
    "Start the workers with mp.spawn(..., join=False), take their results from the queue, and "
    "only then join() the context."
)
_IN_PROCESS = """
signature = __import__("inspect").signature(module.DataLoader.__init__)
def __init__(*args, _real=module.DataLoader.__init__, **kwargs):
    given = signature.bind(*args, **kwargs).arguments
    for name in ("num_workers", "prefetch_factor", "persistent_workers", "multiprocessing_context"):
        given.pop(name, None)
    given.pop("timeout", None)
    _real(**given)
module.DataLoader.__init__ = __init__
"""
_NO_WORKERS = Remedy(
    "no DataLoader workers",
    "DataLoader(..., num_workers=0)",
    ("fork-after-init", "dead-worker", "abandoned-lock", "lock-cycle", "orphaned-wait", "unknown"),
    ("torch.utils.data",),
    (("torch.utils.data.dataloader", _IN_PROCESS),),
    hides="loading is now serial, and the hang comes back with the workers",
)


def _collective_name(actor: Actor) -> str:
    """The collective that a thread waits in; empty if it is in none."""
    frames = list(itertools.takewhile(lambda f: f.module.startswith("torch"), actor.frames))
    if name := next((frame.name for frame in reversed(frames) if frame.module in _C10D), ""):
        return name
    is_blocked = actor.frames and actor.syscall and actor.syscall.call == "futex"
    if not is_blocked or actor.process.world <= 1:
        return ""
    if any(frame.module.startswith(("torch.autograd", "torch.nn.parallel")) for frame in frames):
        return _DDP
    return "an asynchronous collective" if any(map(_WORK.match, actor.frames[0].calls)) else ""


def _is_loader_worker(actor: Actor) -> bool:
    return bool(actor.runs_in(f"{_LOADER}.worker", "_worker_loop"))


class Torch(Farm):
    name = "PyTorch"
    modules = ("torch",)
    native = "libtorch_cpu"
    threads = "a thread of PyTorch"
    traits = {
        "uses device": modules,
        "awaits device": (
            *(f"torch.{name}" for name in _SYNCHRONISING),
            *(f"?.{name}" for name in _TENSOR_METHODS),
        ),
        "host work": (
            f"{_LOADER}.worker",
            "torch.serialization",
            "torch.distributed.rpc",
            "torch._inductor.codecache",
            "torch._inductor.async_compile",
        ),
        "forks safely": ("torch.utils.data",),  # Each worker begins with set_num_threads(1).
        "collective symbol": (r"ProcessGroup\w+::\w*Work\w*::wait", "UnboundBuffer::wait"),
    }
    awaits = (("torch.utils.data.dataloader", "_try_get_data"),)
    workers = ((f"{_LOADER}.worker", "_worker_loop"),)
    shares_workers = False
    remedies = (_NO_WORKERS,)
    result = "a batch from the DataLoader's workers"

    def is_busy(self, actor: Actor) -> bool:
        fetches = actor.user_frame or actor.runs_in(f"{_LOADER}.fetch", "fetch")
        return bool(fetches) and _is_loader_worker(actor)

    def marks(self, scene: Scene, actor: Actor) -> Iterator[Mark]:
        if actor.name in _REACTORS and not actor.frames:
            yield "supervisor"
        yield from super().marks(scene, actor)

    def wait(self, scene: Scene, actor: Actor) -> Wait | None:
        name = _collective_name(actor)
        return (
            collective_wait(name, "torch.distributed", name in ("send", "recv")) if name else None
        )

    def refine(self, scene: Scene, actor: Actor) -> Wait | None:
        if actor.calls_into("torch.multiprocessing.spawn", "join") and actor.wait.kind != "running":
            return child_wait(scene, actor)
        # NCCL's collectives wait for the device, which spins. Those of gloo sleep.
        is_spinning = actor.wait.kind == "running" and actor.process.devices
        if is_spinning and (collective := self.wait(scene, actor)):
            return collective
        return super().refine(scene, actor)

    def fix(self, actor: Actor, kind: Kind) -> str:
        if kind == "collective-mismatch" and actor.wait.library is self:
            return _COLLECTIVE_FIXES.get(actor.wait.resource.name, "")
        if kind == "fork-after-init" and _is_loader_worker(actor):
            return 'Give the DataLoader multiprocessing_context="spawn" or num_workers=0'
        return _SPAWN if kind == "pipe-deadlock" and actor.is_in("torch.multiprocessing") else ""

    def read_process(self, heap: Heap) -> ProcessFacts | None:
        """`init_process_group` puts the rank in its exception hook, and `spawn` hands one out."""
        groups = heap.items(heap.member(_C10D[0], "_pg_group_ranks"))
        if not groups:
            return None
        texts = map(heap.text, heap.captured(heap.member("sys", "excepthook")))
        rank = next((int(found[1]) for found in map(_PREFIX.match, texts) if found), None)
        if rank is None:
            rank = heap.integer(heap.main_variable("torch.multiprocessing.spawn", "_wrap", "i"))
        return None if rank is None else ProcessFacts(rank=(rank, len(heap.items(groups[0]))))
