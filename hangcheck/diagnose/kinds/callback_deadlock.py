"""callback-deadlock: a callback on a runtime's thread waits for work that only it can do."""

import itertools

from hangcheck.diagnose.graph import follow, possible
from hangcheck.diagnose.sets import StuckSet
from hangcheck.model import paths
from hangcheck.scene.actors import OPEN, Actor, package
from hangcheck.scene.finding import Finding, capital, does
from hangcheck.scene.index import SUPPLIES
from hangcheck.scene.library import ELSEWHERE
from hangcheck.scene.locks import callee

_FUTURES = "concurrent.futures._base"


def find(stuck: StuckSet, actors: list[Actor]) -> Finding | None:
    for actor in actors:
        if actor.thread and actor.frames and not actor.wait.idle:
            known = (lib.cause(stuck.scene, actor, "callback-deadlock") for lib in actor.libraries)
            found = next(filter(None, known), None) or _runtime(stuck, actor) or _library(actor)
            if found := found or _dispatcher(stuck, actor):
                return found
    return None


def find_behind_spinner(stuck: StuckSet, workers: list[Actor]) -> Finding | None:
    """A native call spins until its own thread is done, whose callback needs that call's lock."""
    for actor in (a for a in stuck.scene.actors if a.thread and a.thread.mutex_owner and a.frames):
        holder, name = next(iter(actor.wait.on), None), callee(actor.frames[0])
        if holder is None or workers != [holder] or not holder.frames or not name:
            continue
        is_pinned = holder.activity is not None and holder.activity.pinned
        if is_pinned and callee(holder.frames[0]) == name and _was_started_by(actor, name):
            return Finding(
                "callback-deadlock",
                f"{actor.frames[-1].name}() runs on a thread of {name} and calls {name} again. "
                f"That needs a lock which {holder.title} keeps until its own call{holder.where} "
                "is done.",
                [actor, holder],
                [f"In the callback, use another connection or object of {name}'s, or none."],
                [does(actor), f"{capital(holder.title)} uses the CPU, but stays in that one call."],
            )
    return None


def _was_started_by(actor: Actor, name: str) -> bool:
    """Native code began the thread and called the user's; any native frames say whose it is."""
    thread = actor.thread
    if thread is None or thread.main or thread.started or not actor.frames[-1].user:
        return False
    outermost = itertools.takewhile(lambda symbol: "PyEval" not in symbol, thread.native[::-1])
    return not thread.native or any(name in symbol.lower() for symbol in outermost)


def _library(actor: Actor) -> Finding | None:
    """A library's own thread has called the user's code, which waits inside that library again."""
    wait, own, name = actor.wait, actor.own, package(actor.caller) if actor.caller else ""
    if not name and wait.kind == "future" and actor.runs_in(_FUTURES, "_invoke_callbacks"):
        callers = (package(frame) for frame in actor.frames if frame.module)
        name = next((each for each in callers if each not in actor.known.machinery), "")
    if not own or not name or actor.is_main or wait.kind not in OPEN or wait.on or wait.may:
        return None
    beneath = actor.frames[actor.frames.index(own) :]
    if "pooled" in actor.marks or not any(package(f) == name for f in beneath):
        return None  # A pool's worker is one of many, and not the thread that delivers results.
    return Finding(
        "callback-deadlock",
        f"A callback that runs on a thread of {name} calls {name} again, and waits for a result "
        "that this same thread would have to deliver.",
        [actor],
        [ELSEWHERE],
        [does(actor)],
        end=f"the thread of {name}, which is this very thread",
    )


def _runtime(stuck: StuckSet, actor: Actor) -> Finding | None:
    wait, host = actor.wait, actor.host
    if host is None or wait.kind not in (*OPEN, "join") or "exiting" in actor.marks:
        return None
    reached = follow(possible(actor), possible)
    if any(other.wait.kind in ("lock", "file-lock") for other in reached):
        return None  # A lock in the ring makes it a lock cycle.
    # Work handed to the loop by its own thread has not even become a task.
    unscheduled = bool(host.loop) and wait.kind == "future" and not wait.on
    if actor not in reached and not unscheduled:
        return None
    return Finding(
        "callback-deadlock",
        f"A callback that runs on {host.name} {wait.text}. Only {host.name} can provide that, and "
        "it is busy with this callback.",
        [actor, *reached],
        [host.fix],
        [does(actor)],
        end=f"{host.name}, which is this very thread" if unscheduled else "",
    )


def _dispatcher(stuck: StuckSet, actor: Actor) -> Finding | None:
    """A thread of the program's own that serves requests, and whose handler has made one."""
    wait, scene = actor.wait, stuck.scene
    own = [frame for frame in actor.frames if frame.user]
    if wait.kind not in ("event", "future", "condition", "get", "drain") or wait.on or len(own) < 2:
        return None
    if any(stuck.can_move(other) for other in wait.may):
        return None
    for depth, outer in enumerate(own):
        sites = scene.sites_in(outer)
        if not depth or actor.is_main:
            continue
        inbox = {outer.refs.get(s.target) for s in sites if s.method == "get"} - {None}
        posted = {
            frame.refs.get(site.target)
            for frame in own[:depth]
            for site in scene.sites_in(frame)
            if site.method in SUPPLIES["get"] and site.line <= frame.line
        }
        answers = [s for s in sites if s.method in SUPPLIES[wait.kind]]
        mine = [s for s in answers if outer.refs.get(s.target) == wait.key]
        by_request = (
            outer.loop
            and wait.kind in ("event", "future")
            and any(s.target not in outer.refs or s.line < outer.line for s in answers)
        )
        if inbox & posted or (mine and wait.kind != "get") or by_request:
            return Finding(
                "callback-deadlock",
                f"{capital(actor.title)} runs a callback from {outer.name}(), and that callback "
                f"{wait.text}. Only {outer.name}() can provide that, once the callback returns.",
                [actor],
                ["Run callbacks on another thread, or do not wait for a reply inside one."],
                [
                    does(actor),
                    f"The same thread serves requests at {paths.at(outer.file, outer.line)}.",
                ],
                end=f"{outer.name}(), further out on this very thread",
            )
    return None
