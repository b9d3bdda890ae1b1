"""Build the wait for one lock, queue, event or future: its words, its identity and its holders."""

from hangcheck.scene.actors import Actor
from hangcheck.scene.holders import holding_actors
from hangcheck.scene.index import Scene
from hangcheck.scene.naming import distinct_name, expression_for, expression_on_line
from hangcheck.scene.usage import last_name
from hangcheck.scene.waits import Resource, Wait, WaitKind

_PHRASES = {
    "get": ("waits for an item from {}", "queue"),
    "put": ("waits for room in {}", "queue"),
    "drain": ("waits for every item of {} to be marked done", "queue"),
    "event": ("waits for {} to be set", "event"),
    "condition": ("waits to be notified on {}", "condition"),
    "future": ("waits for the result of {}", "future"),
    "semaphore": ("waits for a permit of {}", "semaphore"),
    "stock": ("waits to borrow from {}", "pool"),
    "lock": ("waits for {}", "lock"),
    "barrier": ("waits at {}", "barrier"),
}


def object_wait(scene: Scene, actor: Actor, kind: WaitKind, key: int, name: str = "") -> Wait:
    """`key` is 0 if memory does not show the object. `name` replaces the user's own name for it."""
    phrase, noun = _PHRASES[kind]
    expression = expression_for(scene, actor, key)
    if not name and expression:
        shown = distinct_name(scene, actor, key, expression) if kind == "lock" else expression
        name = f"the {noun} `{shown}`"
    name = name or ("an event" if kind == "event" else f"a {noun}")
    if key:
        identity = scene.identity(actor.process, key)
    else:
        identity = (actor.process.pid, last_name(expression_on_line(actor)) or actor.where)
    resource = Resource(name, key, identity, expression, is_shared=isinstance(identity, str))
    wait = Wait(kind, phrase.format(name), resource, basis="memory" if key else "text")
    if key and kind in ("lock", "semaphore"):
        wait.blocked_by = holding_actors(scene, actor.process, key)
    if kind == "lock" and len(wait.blocked_by) > 1:
        # A lock has one holder. The waiter's own wrapper or `acquire()` only looks like a hold.
        wait.blocked_by = [holder for holder in wait.blocked_by if holder is not actor]
    return wait


def descriptor_in(actor: Actor, *keys: int) -> int:
    """The number of the socket or pipe that one of these objects is or wraps; -1 if none does."""
    for key in actor.with_wrapped(keys):
        # Saved reports may have the number under the attribute's own name.
        values, attribute = actor.obj(key).values, actor.shape(key).descriptor.lstrip("_")
        if (number := values.get("fd", values.get(attribute, -1))) >= 0:
            return number
    return -1
