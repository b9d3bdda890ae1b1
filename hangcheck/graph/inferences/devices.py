"""A thread that waits for a GPU or TPU is waiting, however much of the CPU it uses meanwhile.

    dist.all_reduce(gradient)     # This only queues the work,
    print(loss.item())            # and the wait for the other ranks shows here.

A driver's spinning looks like computing from outside, and a running thread has no native frames to
read. So the evidence is an open device, and a thread that stays in a call which waits for one.
"""

import re

from hangcheck.model.snapshot import Process
from hangcheck.scene.actors import Actor
from hangcheck.scene.index import Scene, per_scene
from hangcheck.scene.traits import Trait
from hangcheck.scene.waits import Device, Wait

_OPERATOR = "?"
"""What `Frame.calls` has in place of a method's name, for an operator or a conversion."""


def infer(scene: Scene, actor: Actor) -> Wait | None:
    """Find the threads of Python code that wait for a device."""
    driver = _driver(scene, actor.process)
    if not driver or not _stays_in_native_code(actor) or _does_host_work(actor):
        return None
    name = _synchronising_call(actor)
    # Behind a collective that never ends the device's queue fills up, and then any launch waits.
    # A program with no ranks is given the benefit of the doubt, as it may compute on the CPU.
    if name is None and actor.wait.kind == "running" and actor.process.world > 1:
        name = _call_with(actor, "uses device")
    if name is None:
        return None
    place = "for the device" + (f" in {name}()" if name != _OPERATOR else "")
    return Wait("outside", f"waits {place}", Device(place, owner=driver), spins=True)


def infer_driver_thread(scene: Scene, actor: Actor) -> Wait | None:
    """Find the native threads that only poll a device or its network."""
    is_native = actor.thread and not actor.frames and not actor.is_main
    if not is_native or actor.wait.blocked_by or not _driver(scene, actor.process):
        return None
    pid = actor.process.pid
    if _awaits_device(scene, pid) or (_may_be_drivers(actor) and not _awaits_pool(scene, pid)):
        return Wait("native", "polls the device", is_idle=True, spins=True)
    return None


def _driver(scene: Scene, process: Process) -> str:
    """The name of the driver through which a readable Python has a device open; empty if none."""
    if not process.devices or not process.python or process.opaque:
        return ""
    return next((library.name for library in scene.libraries.drivers(process)), "")


def _stays_in_native_code(actor: Actor) -> bool:
    """Whether a thread spins, sleeps or blocks in one call, for no reason that is known yet."""
    wait, end = actor.wait, actor.wait.descriptor
    if not actor.thread or not actor.frames or wait.awaited or "in callback" in actor.marks:
        return False
    if actor.has_moved or (actor.activity and actor.activity.looping):
        return False
    if wait.kind == "outside":
        return end is None or end.kind == "device"
    return wait.kind in ("running", "native", "sleep", "unknown")


def _does_host_work(actor: Actor) -> bool:
    return any(actor.libraries.is_frame("host work", frame) for frame in actor.frames)


def _native_calls(actor: Actor) -> list[tuple[str, str]]:
    """The owner and the name of each native function on the actor's innermost line."""
    parts = (call.rpartition(".") for call in actor.frames[0].calls)
    return [(owner, name) for owner, _, name in parts]


def _call_with(actor: Actor, trait: Trait) -> str | None:
    """The name of the outermost function with this trait that the actor is calling."""
    calls = [(frame.module, frame.name) for frame in reversed(actor.library_frames)]
    calls += [call for call in _native_calls(actor) if call[1] != _OPERATOR]
    has_trait = actor.libraries.has_trait
    return next((name for owner, name in calls if has_trait(trait, owner, name)), None)


def _synchronising_call(actor: Actor) -> str | None:
    known, calls = actor.libraries, _native_calls(actor)
    if name := _call_with(actor, "awaits device"):
        return name
    for _, name in calls:
        if any(re.fullmatch(pattern, name) for pattern in known.with_trait("device call")):
            return name
    # `if loss > limit:` and `float(loss)` fetch a value too, though they name no function.
    on_device = (name == _OPERATOR and known.has_trait("uses device", at) for at, name in calls)
    return _OPERATOR if calls and all(on_device) else None


@per_scene
def _awaits_device(scene: Scene, pid: int) -> bool:
    return any(
        isinstance(actor.wait.resource, Device)
        or (actor.wait.kind == "collective" and not _does_host_work(actor))
        for actor in scene.by_process[pid]
    )


@per_scene
def _awaits_pool(scene: Scene, pid: int) -> bool:
    """Whether Python code waits in some other native call, whose work native threads may do."""
    waiters = (actor for actor in scene.by_process[pid] if actor.user_frame)
    return any(actor.wait.kind in ("native", "collective") for actor in waiters)


def _may_be_drivers(actor: Actor) -> bool:
    """NCCL names its threads only on request, so they mostly have the name of their process."""
    patterns = actor.libraries.with_trait("driver thread")
    return actor.name == actor.process.name or any(re.search(p, actor.name) for p in patterns)
