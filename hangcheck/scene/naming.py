"""What the user's code calls a resource."""

import re
from collections import defaultdict
from collections.abc import Hashable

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
def _locks_by_expression(scene: Scene) -> dict[Hashable, dict[Hashable, str]]:
    """For each expression, the locks that it stands for, each with the attribute that keeps it."""
    found: dict[Hashable, dict[Hashable, str]] = defaultdict(dict)
    for identity, group in mentions(scene).items():
        for actor, frame, expression in group:
            if actor.shape(key := frame.refs[expression]).held:
                found[_namespace(actor, identity), expression][identity] = actor.obj(key).kept_as
    return found


def _namespace(actor: Actor, identity: Hashable) -> int:
    """The locks that processes share are told apart across all of them."""
    return 0 if isinstance(identity, str) else actor.process.pid


def distinct_name(scene: Scene, actor: Actor, key: int, expression: str) -> str:
    """A name for one lock alone, since `self.lock` may stand for another lock in each thread."""
    identity = scene.identity(actor.process, key)
    namesakes = _locks_by_expression(scene).get((_namespace(actor, identity), expression), {})
    if len(namesakes) < 2 or identity not in namesakes:
        return expression
    kept_as = namesakes[identity]
    alike = sorted((other for other in namesakes if namesakes[other] == kept_as), key=str)
    if kept_as and len(alike) == 1:
        return kept_as
    if names := [name for name, each in actor.process.globals.items() if each == key]:
        return names[0]
    return f"{kept_as or expression} #{alike.index(identity) + 1}"
