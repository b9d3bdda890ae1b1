"""dead-worker: a result is awaited from a thread, task or process that died.

    def work():
        results.put(1 / 0)
    threading.Thread(target=work).start()
    results.get()

The witness is a death, and a wait that the dead one would have ended.
"""

from hangcheck.causes.finding import (
    Finding,
    died,
    failure_of,
    is_own_wait,
    library_advice,
    own_line,
    waits,
)
from hangcheck.graph.sets import StuckSet
from hangcheck.model.names import capital, with_noun
from hangcheck.model.snapshot import Death, PastEvent, Process
from hangcheck.scene.actors import Actor, first_user_frame, package, place_of
from hangcheck.scene.index import Scene
from hangcheck.scene.usage import last_name, targets_in
from hangcheck.scene.waits import OPEN

_MOST_WAITERS = 200


def find(stuck: StuckSet, ends: list[Actor]) -> Finding | None:
    scene = stuck.scene
    waiters = [a for a in (*ends, *stuck.chain) if not a.wait.blocked_by and not a.wait.is_idle]
    waiters += [actor for actor in stuck.chain if actor.wait.kind == "write"]
    for actor in list(dict.fromkeys(waiters))[:_MOST_WAITERS]:
        if any(map(stuck.graph.can_move, actor.wait.possible_wakers)):
            continue
        for process, death in reversed(scene.deaths):
            if _would_have_ended(scene, actor, process, death):
                return _describe(scene, actor, death)
    for actor in ends:
        if actor.wait.missing and actor.wait.missing.why == "lost job":
            return Finding(
                "dead-worker",
                f"{waits(actor)}, but every worker is idle: the task was lost, as it is when a "
                "worker exits in the middle of one.",
                [actor],
                end=actor.wait.missing.text,
            )
    return find_crash_loop(stuck, ends) or _death_in_log(scene)


def _would_have_ended(scene: Scene, actor: Actor, process: Process, death: Death) -> bool:
    """Whether this death explains the wait. Programs also lose threads that nobody waits for."""
    wait, resource = actor.wait, actor.wait.resource
    if death.what == "process":
        if wait.kind in ("read", "write"):
            # A loop that runs one command after another is often caught just as one has ended.
            return not wait.blocked_by and not actor.circles
        is_shared = wait.kind in OPEN and resource.is_shared
        return not death.command and (is_shared or _awaits_own_workers(scene, actor, process))
    if process is not actor.process:
        touched = {scene.identity(process, key) for key in death.touched}
        return resource.is_shared and resource.identity in touched
    if wait.kind == "result":  # One of the pool's own threads has died.
        return any(
            scene.libraries.of_module(frame.module) is wait.library for frame in death.frames
        )
    if wait.kind in (*OPEN, "read", "write"):
        return _had_resource(scene, actor, death)
    return could_end_loop(actor, death)


def _awaits_own_workers(scene: Scene, actor: Actor, parent: Process) -> bool:
    """Whether the actor waits in a library that also runs the dead one's siblings."""
    if parent is not actor.process or actor.wait.kind not in ("sleep", *OPEN):
        return False
    name = package(actor.caller) if actor.caller and actor.user_frame else ""
    siblings = scene.mains(*(child.pid for child in scene.children(parent)))
    return bool(name) and any(name in sibling.packages for sibling in siblings)


def _had_resource(scene: Scene, actor: Actor, death: Death) -> bool:
    resource, frame = actor.wait.resource, actor.user_frame
    if resource.key in death.touched or not (resource.key or actor.process.objects):
        return True  # In a dump no objects are known, and any death in the process will do.
    is_named = last_name(resource.expression) in death.names
    if death.what == "task" and actor.wait.kind == "future" and is_named:
        # The future is inside an unknown sort of queue, which the dead task's code names.
        return not any(resource.expression in each.refs for each in actor.frames)
    # The reply is the waiter's own, but the request went into a queue that the dead one served.
    return frame is not None and not set(targets_in(scene, frame, ("put",))).isdisjoint(
        death.touched
    )


def could_end_loop(actor: Actor, death: Death | PastEvent) -> bool:
    """Whether the dead one could change what the actor's loop waits to see changed."""
    frame = actor.loop_frame
    if actor.wait.kind != "sleep" or not frame or not frame.loop:
        return False
    is_in_file = any(other.file == frame.file for other in death.frames)
    shares_variable = is_in_file and not set(frame.loop.variables).isdisjoint(death.names)
    return shares_variable or not set(frame.loop.objects).isdisjoint(death.touched)


def find_crash_loop(stuck: StuckSet, _: list[Actor]) -> Finding | None:
    """A pool that replaces its workers as fast as they fail only looks busy."""
    with_pool = {actor.process.pid for actor in stuck.graph.actors if "supervisor" in actor.marks}
    pollers = [a for a in stuck.ends if a.wait.kind == "sleep" and a.process.pid in with_pool]
    for actor in [a for a in stuck.awaited if a.wait.kind == "result"] + pollers:
        deaths = [d for d in actor.process.deaths if d.what == "process" and not d.command]
        workers = stuck.scene.children(actor.process)
        if len(deaths) < max(3, 2 * len(workers)):
            continue
        # One child may be older than the first death: the pool's resource tracker.
        if sum(worker.started + 0.1 <= deaths[0].time for worker in workers) <= 1:
            finding = _describe(stuck.scene, actor, deaths[-1])
            finding.evidence.append(f"The pool has replaced {len(deaths)} dead workers.")
            return finding
    return None


def _describe(scene: Scene, actor: Actor, death: Death) -> Finding:
    frame = first_user_frame(death.frames)
    name = death.name if death.what == "process" else with_noun(death.what, death.name)
    memory = "SIGKILL often comes from the out-of-memory killer: see `dmesg`."
    return Finding(
        "dead-worker",
        f"{capital(died(death))}. {capital(actor.title)} still {actor.wait.text}.",
        [actor],
        _fix(scene, actor, death),
        evidence=[memory] if death.signal == "SIGKILL" else [],
        blame=place_of(frame) if frame else None,
        end=f"{name}, which is dead",
        failure=failure_of(death),
    )


def _fix(scene: Scene, actor: Actor, death: Death) -> str:
    line, error = own_line(actor), death.cause.partition(":")[0]
    if death.what != "process" and (frame := first_user_frame(death.frames)):
        if not is_own_wait(actor):
            return f"Catch the {error} that comes out of {place_of(frame)}, where it is raised."
        return (
            f"Catch the {error} that comes out of {place_of(frame)}, and pass it to the waiter"
            f"{actor.where}. End the wait for {actor.wait.resource.name or 'it'} from a `finally`."
        )
    if death.what != "process" or not line:
        return ""
    # A poller's frames do not show the pool that it polls, but the pool's own thread does.
    for peer in scene.peers(actor) if actor.wait.kind == "sleep" else ():
        if advice := library_advice(peer, "dead-worker"):
            return f"For {line}: {advice}"
    if not is_own_wait(actor):
        return ""
    return (
        f"At {line}, wait with a timeout and check the worker's exitcode, or watch its sentinel "
        "with multiprocessing.connection.wait."
    )


def _death_in_log(scene: Scene) -> Finding | None:
    """A pasted log tells of a worker's death, and has no stack that tells more."""
    if scene.snapshot.origin != "dump" or not scene.deaths or any(a.frames for a in scene.actors):
        return None
    _, death = scene.deaths[0]
    frame = first_user_frame(death.frames)
    return Finding(
        "dead-worker",
        f"{capital(died(death))}. Whoever awaits its work will wait for good.",
        [],
        evidence=["The text has no stack of a waiting thread."],
        blame=place_of(frame) if frame else None,
    )
