"""fork-after-init: a forked child waits for something that stayed in the parent.

    pool = ThreadPoolExecutor()
    pool.submit(print).result()          # This starts the pool's thread.
    if os.fork() == 0:
        pool.submit(print).result()      # The child has the pool, and not its thread.

The witness is an edge to an actor that stayed in the parent. `inferences/forks.py` draws it.
"""

from hangcheck.causes.finding import (
    Finding,
    forked_at,
    is_own_wait,
    library_advice,
    listed,
    own_line,
    plural,
)
from hangcheck.graph.sets import StuckSet
from hangcheck.model import paths
from hangcheck.model.snapshot import LostThread
from hangcheck.scene.actors import Actor, first_user_frame
from hangcheck.scene.waits import Missing

_SPAWN = 'multiprocessing.get_context("spawn")'


def find(stuck: StuckSet, actors: list[Actor]) -> Finding | None:
    for actor in actors:
        missing = actor.wait.missing
        # A thread that the child has started itself matters only if someone waits for it.
        is_needed = actor.is_main or actor in stuck.awaited or actor.wait.basis == "text"
        if missing and missing.why == "stayed in parent" and is_needed:
            return _describe(actor, missing)
    return None


def _describe(actor: Actor, missing: Missing) -> Finding:
    process, wait, spawn = actor.process, actor.wait, _how_to_spawn(actor)
    who = f"Process {process.pid}" if process.pid > 0 else "This process"
    finding = Finding("fork-after-init", "", [actor], spawn and f"{spawn}.", blame=forked_at(actor))
    if missing.runtime:
        finding.summary = (
            f"{who} was forked after {missing.runtime} had started its threads. The child has none "
            "of them, and waits for one."
        )
        finding.fix = spawn and f"{spawn}, or fork before {missing.runtime}'s first use."
    elif wait.kind == "lock":
        finding.summary = (
            f"{who} was forked while {wait.resource.name} was held. Its holder stayed in the "
            "parent, so the child's copy stays locked."
        )
        if spawn and is_own_wait(actor) and (name := wait.resource.expression):
            hook = "os.register_at_fork(after_in_child=...)"
            finding.other_fixes = [f"Or give the child a new `{name}`, with {hook}."]
    else:
        finding.summary = (
            f"{who} was forked after a background thread had started. The child has no such "
            f"thread, and {wait.text}."
        )
        # An object that has a thread cannot be pickled, so a spawned child cannot be handed one.
        finding.fix = spawn and f"{spawn}. Let each child create its own objects, and pass it none."
    parent = str(process.ppid) if process.ppid > 0 else "the parent"
    finding.end = f"{missing.text} that stayed in {parent}"
    if fork := process.fork:
        finding.end += f" ({plural(fork.threads, 'thread')} at the fork, 1 after)"
        if fork.lost:
            finding.evidence = [f"Left behind by the fork: {listed(map(_name, fork.lost))}."]
    elif process.forked:
        finding.evidence = [f"The kernel marks process {process.pid} as forked without an exec."]
    return finding


def _how_to_spawn(actor: Actor) -> str:
    """The first half of a sentence, which a library may word in its own terms."""
    fork = forked_at(actor)
    if not (line := str(fork or "") or own_line(actor)):
        return ""
    if advice := library_advice(actor, "fork-after-init"):
        return f"For {line}: {advice}"
    if fork is None:
        return f"Start the process that runs {line} with {_SPAWN}"
    if actor.inherited_frames:
        return f"Start the workers at {line} with {_SPAWN}"
    return f"Replace the fork at {line} with subprocess or {_SPAWN}"


def _name(thread: LostThread) -> str:
    frame = first_user_frame(thread.frames)
    return f"{thread.name} at {paths.at(frame.file, frame.line)}" if frame else thread.name
