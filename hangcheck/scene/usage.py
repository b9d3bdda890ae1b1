"""What the user's code does with a resource: which lines would end a wait, and who runs them."""

from collections import defaultdict
from collections.abc import Hashable
from typing import NamedTuple

from hangcheck.model.snapshot import Frame, Site
from hangcheck.scene.actors import Actor
from hangcheck.scene.index import Scene, per_scene
from hangcheck.scene.waits import Wait, WaitKind

SUPPLIES: dict[str, tuple[str, ...]] = {
    "get": ("put", "put_nowait", "send", "send_nowait"),
    "put": ("get", "get_nowait", "receive"),
    "drain": ("task_done",),
    "event": ("set",),
    "condition": ("notify", "notify_all"),
    "future": ("set_result", "set_exception"),
    "semaphore": ("release",),
    "stock": ("put", "put_nowait"),
    "lock": ("release",),
    "barrier": ("wait",),
}
"""For each kind of wait, the methods that end it."""

_MOST_SUPPLIERS = 64


class Mention(NamedTuple):
    """A frame of the user's code has an expression that stands for some resource."""

    actor: Actor
    frame: Frame
    expression: str


@per_scene
def mentions(scene: Scene) -> dict[Hashable, list[Mention]]:
    """The mentions of each resource, by its identity."""
    found = defaultdict(list)
    for actor in scene.actors:
        for frame in actor.user_frames:
            for expression, key in frame.refs.items():
                found[scene.identity(actor.process, key)].append(Mention(actor, frame, expression))
    return found


@per_scene
def _sites_by_function(scene: Scene) -> dict[tuple[str, str], list[Site]]:
    found = defaultdict(list)
    for site in scene.snapshot.sites:
        found[site.file, site.function].append(site)
    return found


def sites_in(scene: Scene, frame: Frame) -> list[Site]:
    """The calls of `put`, `set`, `acquire` and the like anywhere in a frame's function."""
    return _sites_by_function(scene).get((frame.file, frame.name), [])


def targets_in(scene: Scene, frame: Frame, methods: tuple[str, ...]) -> list[int]:
    """The objects on which a frame's function calls one of these methods."""
    targets = (site.target for site in sites_in(scene, frame) if site.method in methods)
    return [frame.refs[target] for target in targets if target in frame.refs]


def _methods_called(scene: Scene, mention: Mention) -> set[str]:
    sites = sites_in(scene, mention.frame)
    return {site.method for site in sites if site.target == mention.expression}


def last_name(expression: str) -> str:
    """`self.jobs` and `pool.jobs` may well be one queue."""
    return expression.rpartition(".")[2]


def _variable(file: str, scope: str, expression: str) -> Hashable:
    """A variable belongs to its scope, but an attribute is the same wherever it is reached from."""
    return last_name(expression) if "." in expression else (file, scope, expression)


@per_scene
def _meanings(scene: Scene) -> dict[Hashable, set[Hashable]]:
    """The resources that each variable, and each attribute, is seen to stand for."""
    found: dict[Hashable, set[Hashable]] = defaultdict(set)
    for identity, group in mentions(scene).items():
        for _, frame, expression in group:
            scopes = (site.scope for site in sites_in(scene, frame) if site.target == expression)
            found[_variable(frame.file, next(scopes, frame.name), expression)].add(identity)
    for process in scene.snapshot.processes:
        for expression, key in process.globals.items():
            found[_variable("", "<module>", expression)].add(scene.identity(process, key))
    return found


def sites_on(
    scene: Scene, wait: Wait, methods: tuple[str, ...] = (), only_sure: bool = False
) -> list[Site]:
    """The calls of these methods on the awaited resource; by default, those that end the wait.

    If no call is known to be on that very resource, this gives the calls that may be.
    """
    methods, resource = methods or SUPPLIES.get(wait.kind, ()), wait.resource
    sites = [site for site in scene.snapshot.sites if site.method in methods]
    if not resource.key:
        return [site for site in sites if last_name(site.target) == last_name(resource.expression)]
    sure, possible = [], []
    for site in sites:
        files = (site.file, "") if site.scope == "<module>" else (site.file,)
        variables = (_variable(file, site.scope, site.target) for file in files)
        meanings = next(filter(None, map(_meanings(scene).get, variables)), None)
        is_local = site.scope == site.function != "<module>"  # Each call may bind it anew.
        if meanings and resource.identity in meanings:
            sure.append(site)
        elif not meanings or is_local:
            possible.append(site)
    return sure if sure or only_sure else possible


@per_scene
def suppliers(scene: Scene, identity: Hashable, kind: WaitKind) -> list[Actor]:
    """The actors whose frames would end such a wait, or hand the resource on to code that may."""
    found: dict[Actor, None] = {}
    for mention in mentions(scene).get(identity, ()):
        wait = mention.actor.wait
        if (wait.resource.identity, wait.kind) == (identity, kind):
            continue
        methods = _methods_called(scene, mention)
        hands_on = not methods and wait.kind not in ("join", "child", "loop")
        if hands_on or methods.intersection(SUPPLIES[kind]):
            found[mention.actor] = None
    return list(found)[:_MOST_SUPPLIERS]


@per_scene
def feeders(scene: Scene, identity: Hashable) -> list[Actor]:
    """The actors whose frames put on a queue."""
    group = mentions(scene).get(identity, ())
    return [m.actor for m in group if _methods_called(scene, m).intersection(SUPPLIES["get"])]
