"""Workers and runtimes' threads that are gone, or cannot get to their work."""

from hangcheck.diagnose.guesses import calls, native
from hangcheck.diagnose.guesses.causes.chains import Chains
from hangcheck.diagnose.guesses.logged import told
from hangcheck.scene.actors import OPEN, Actor, own_frame, package, place_of
from hangcheck.scene.finding import Finding, capital, died, does

_BOOTSTRAP = ("multiprocessing.process", "_bootstrap")
_FLUSHES = ("multiprocessing.util", "_flush_std_streams")
_SPAWN = 'Start workers with get_context("spawn"), or fork before any thread starts.'
_SPAWNS = ("subprocess", "_execute_child")


def lost_team(stuck: Chains, actors: list[Actor]) -> Finding | None:
    """OpenMP waits for a team of threads, and the process has only this one."""
    for actor in actors:
        # Only a native debugger lists the threads that never ran Python.
        lost = actor.process.forked or (len(actor.process.threads) == 1 and not actor.frames)
        if lost and native.has(actor, r"^gomp_\w*barrier_wait|^__kmp_\w*(?:join|fork)_barrier"):
            return Finding(
                "fork-after-init",
                f"{capital(actor.title)} waits for OpenMP's threads, and its process has none: it "
                "was forked after they had started.",
                [actor],
                ['Start workers with get_context("spawn"), or set OMP_NUM_THREADS=1.'],
                end="OpenMP's threads, which stayed in the parent",
            )
    return None


def lock_at_fork(_: Chains, actors: list[Actor]) -> Finding | None:
    for actor in filter(native.is_blocked, actors):
        if native.has(actor, r"^PyOS_AfterFork(?:_Child)?$"):
            return Finding(
                "fork-after-init",
                f"{capital(actor.title)} has just been forked, and waits for a lock. Its holder "
                "stayed in the parent.",
                [actor],
                [_SPAWN],
                end="a holder that stayed in the parent",
            )
    return None


def _fork_in_the_way(actor: Actor, actors: list[Actor]) -> str:
    names = [(frame.module, frame.name) for frame in actor.frames]
    flushes = calls.builtin(actor).endswith(".flush") and names[:1] == [_BOOTSTRAP]
    if actor.process.forked and (flushes or names[:1] == [_FLUSHES]):
        return (
            "A forked child cannot flush its output. Most likely another thread was printing at "
            "the fork, and the stream's lock is still held."
        )
    if _SPAWNS not in names:
        return ""
    copies = (a for a in actors if a is not actor and a.party.name == actor.party.name)
    twins = (copy for copy in copies if copy.runs_in(*_SPAWNS))
    in_hook = any(frame.user for frame in actor.frames[: names.index(_SPAWNS)])
    if in_hook or (
        names[0] == _SPAWNS and ("errpipe_read" in actor.frames[0].source or any(twins))
    ):
        return (
            "A child is stuck between fork and exec, and its parent waits for it. Most likely it "
            "needs a lock whose holder stayed in the parent."
        )
    return ""


def unfinished_fork(_: Chains, actors: list[Actor]) -> Finding | None:
    for actor in actors:
        if summary := _fork_in_the_way(actor, actors):
            fix = _SPAWN
            if actor.runs_in(*_SPAWNS):
                fix = "Pass no preexec_fn, so that no Python code and no fork handler runs there."
            end = "a holder that stayed in the parent"
            return Finding("fork-after-init", summary, [actor], [fix], [does(actor)], end=end)
    return None


def _needs_own_loop(actor: Actor, actors: list[Actor]) -> bool:
    """It blocks an event loop on an event, and every other thread waits too."""
    in_cell = any(package(frame) == "ipykernel" for frame in actor.frames)
    at_rest = all(a.wait.idle or a.wait.kind in (*OPEN, "join") for a in actors)
    return actor.wait.kind == "event" and told(actor).among_all and at_rest and not in_cell


def blocked_callback(_: Chains, actors: list[Actor]) -> Finding | None:
    for actor in actors:
        host, awaits_result = actor.host, actor.wait.kind in ("future", "result")
        if host and (_needs_own_loop(actor, actors) if host.loop else awaits_result):
            return Finding(
                "callback-deadlock",
                f"A callback that runs on {host.name} {actor.wait.text}, which {host.name} cannot "
                "provide until the callback returns.",
                [actor],
                [host.fix],
                [does(actor)],
            )
    return None


def death(stuck: Chains, ends: list[Actor]) -> Finding | None:
    """The log tells of a worker's death, and shows no stack that tells more."""
    if not stuck.scene.deaths or any(actor.frames for actor in stuck.scene.actors):
        return None
    death = stuck.scene.deaths[0][1]
    frame = own_frame(death.frames)
    return Finding(
        "dead-worker",
        f"{capital(died(death))}. Whoever awaits its work will wait for good.",
        [],
        ["Catch errors in the worker, and pass them to whoever waits for it."],
        ["The text has no stack of a waiting thread."],
        place_of(frame) if frame else None,
    )
