"""What the user's code calls a resource."""

import re
from collections import defaultdict

from hangcheck.scene.actors import Actor
from hangcheck.scene.index import Scene, per_scene
from hangcheck.scene.usage import mentions

_PATH = r"(\w[\w.]*(?:\[[^][]*\][\w.]*)*)"
_RECEIVER = re.compile(rf"\b{_PATH}\.(?:get|put|join|wait|wait_for|acquire|result)\(")
_WITH = re.compile(rf"^(?:async )?with {_PATH}:")


def expression_on_line(actor: Actor) -> str:
    """The expression that the user's line waits on, going by the line's text alone."""
    line = actor.caller.source if actor.caller and actor.caller.user else ""
    found = _RECEIVER.search(line) or _WITH.match(line)
    return found[1] if found else ""


def expression_for(scene: Scene, actor: Actor, key: int) -> str:
    """An object as this actor's code writes it; empty if the user's code has no name for it."""
    identity = scene.identity(actor.process, key)
    for frame in actor.user_frames:
        names = [
            text
            for text, each in frame.refs.items()
            if scene.identity(actor.process, each) == identity
            or (key and actor.obj(each).link("lock") == key)  # A Condition stands for its lock.
        ]
        if names:
            return max(names, key=lambda text: (text in frame.source, len(text)))
    return actor.obj(key).name or expression_on_line(actor)


def quoted_name(scene: Scene, actor: Actor, key: int) -> str:
    return f"`{text}`" if (text := expression_for(scene, actor, key)) else ""


@per_scene
def _locks_by_expression(scene: Scene) -> dict[tuple[int, str], list[int]]:
    found = defaultdict(set)
    for group in mentions(scene).values():
        for actor, frame, expression in group:
            if actor.shape(key := frame.refs[expression]).held:
                found[actor.process.pid, expression].add(key)
    return {name: sorted(keys) for name, keys in found.items()}


def distinct_name(scene: Scene, actor: Actor, key: int, expression: str) -> str:
    """A name for one lock alone, since `self.lock` may stand for another lock in each thread."""
    namesakes = _locks_by_expression(scene).get((actor.process.pid, expression), [])
    if len(namesakes) < 2 or key not in namesakes:
        return expression
    kept_as = actor.obj(key).kept_as
    alike = [other for other in namesakes if actor.obj(other).kept_as == kept_as]
    if kept_as and len(alike) == 1:
        return kept_as
    if names := [name for name, each in actor.process.globals.items() if each == key]:
        return names[0]
    return f"{kept_as or expression} #{alike.index(key) + 1}"
