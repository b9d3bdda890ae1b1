"""An actor waits for something that only the code further out on its own stack would supply.

That code cannot go on until the wait returns. Each rule here gives the actor an edge to itself.
"""

from dataclasses import replace

from hangcheck.graph.text.reentry import find_interrupter
from hangcheck.model import paths
from hangcheck.model.snapshot import Frame
from hangcheck.scene.actors import Actor, package, referred_to
from hangcheck.scene.index import Scene
from hangcheck.scene.usage import SUPPLIES, sites_in, targets_in
from hangcheck.scene.waits import OPEN, Relation, Wait


def infer(scene: Scene, actor: Actor) -> Wait | None:
    wait = actor.wait
    if wait.kind not in OPEN or wait.blocked_by or wait.is_idle or wait.missing:
        return None
    if wait.relation != "direct":
        return None
    return _own_dispatcher(scene, actor) or _own_queue(scene, actor) or _interrupted(actor)


def _on_itself(actor: Actor, relation: Relation, note: str) -> Wait:
    wakers = [actor, *actor.wait.possible_wakers]
    return replace(actor.wait, possible_wakers=wakers, relation=relation, notes=[note])


def _interrupted(actor: Actor) -> Wait | None:
    """A signal handler waits on an object, or in a module, that the interrupted code is using."""
    handler = find_interrupter(actor)
    if handler is None or any(other is not actor for other in actor.wait.possible_wakers):
        return None
    interrupted = actor.frames[actor.frames.index(handler) + 1 :]
    module = actor.caller.module if actor.caller else ""
    has_object = actor.wait.resource.key in referred_to(interrupted)
    if not has_object and not (module and any(frame.module == module for frame in interrupted)):
        return None
    note = f"The signal handler {handler.name}() has interrupted the code that would end the wait."
    return _on_itself(actor, "interrupted", note)


def _own_queue(scene: Scene, actor: Actor) -> Wait | None:
    """The only consumer of a bounded queue waits for room in it."""
    wait = actor.wait
    has_other_consumer = any(other.wait.kind != "join" for other in wait.possible_wakers)
    if wait.kind != "put" or wait.resource.is_shared or has_other_consumer:
        return None
    for frame in (frame for frame in actor.frames if frame.loop):
        for site in sites_in(scene, frame):
            if site.method == "get" and frame.refs.get(site.target) == wait.resource.key:
                place = paths.at(site.file, site.line)
                note = f"Only this same thread or task takes from that queue, at {place}."
                return replace(wait, possible_wakers=[actor], relation="holder", notes=[note])
    return None


def _own_dispatcher(scene: Scene, actor: Actor) -> Wait | None:
    """A thread of the program's own serves requests, and one of its handlers has made a request."""
    wait, frames = actor.wait, actor.user_frames
    if actor.task or wait.kind not in ("event", "future", "condition", "get", "drain"):
        return None
    for depth, outer in enumerate(frames[1:], 1):
        is_its_own = _is_posted_to(scene, outer, frames[:depth]) or _sets_it(scene, outer, wait)
        if (is_its_own and not actor.is_main) or _answers_each(scene, actor, outer):
            place = paths.at(outer.file, outer.line)
            note = f"The same thread serves requests in {outer.name}(), at {place}."
            return _on_itself(actor, "dispatcher", note)
    return None


def _is_posted_to(scene: Scene, outer: Frame, inner: list[Frame]) -> bool:
    """Whether the inner frames have put a request on the queue that the outer one takes from."""
    posted = {
        frame.refs.get(site.target)
        for frame in inner
        for site in sites_in(scene, frame)
        if site.method in SUPPLIES["get"] and site.line <= frame.line
    }
    return not posted.isdisjoint(targets_in(scene, outer, ("get",)))


def _sets_it(scene: Scene, outer: Frame, wait: Wait) -> bool:
    setters = targets_in(scene, outer, SUPPLIES[wait.kind])
    return wait.kind != "get" and wait.resource.key in setters


def _answers_each(scene: Scene, actor: Actor, outer: Frame) -> bool:
    """Whether the outer frame runs for each message, and ends such waits as this one."""
    if actor.wait.kind not in ("event", "future"):
        return False
    callers = {package(frame) for frame in actor.frames[actor.frames.index(outer) + 1 :][:1]}
    # A job or a test is called by a library too, but no other has to wait for it.
    has_own_turn = actor.is_at_a_job or "testing" in actor.marks
    is_handler = not has_own_turn and callers - scene.libraries.machinery - {""}
    answers = (site for site in sites_in(scene, outer) if site.method in SUPPLIES[actor.wait.kind])
    # A target that is unbound now, or was used further up, is another object for each message.
    is_per_message = any(s.target not in outer.refs or s.line < outer.line for s in answers)
    return is_per_message and bool(is_handler or (outer.loop and not actor.is_main))
