"""Who else in the program has a database connection, and may hold what a statement needs."""

from collections.abc import Callable

from hangcheck.model.snapshot import Obj
from hangcheck.scene.actors import Actor
from hangcheck.scene.index import Scene

COMMIT = (
    "Commit or roll back the open transaction before the other connection writes, or do both on "
    "one connection. Even a SELECT opens one."
)
_DEPTH = 6
"""An ORM's session lies this many links from the driver's connection."""


def statement(actor: Actor) -> str:
    """The end of a sentence, with the SQL that the actor runs; empty if no frame has it."""
    text = next((frame.statement for frame in actor.library_frames if frame.statement), "")
    return f" to run `{text}`" if text else ""


def connections(actor: Actor, is_wanted: Callable[[Obj], bool]) -> dict[int, str]:
    """The connections that the actor's frames lead to, each with the user's name for it."""
    found: dict[int, str] = {}
    for frame in actor.frames:
        for expression, root in frame.refs.items():
            for key in actor.with_wrapped([root], _DEPTH):
                if is_wanted(actor.obj(key)):
                    found[key] = found.get(key) or (expression if frame.user else "")
    return found


def keepers(scene: Scene, is_wanted: Callable[[Obj], bool]) -> list[tuple[Actor, int, str]]:
    """Each wanted connection of the program, with an actor that has it and its name there."""
    found = []
    for process in scene.snapshot.processes:
        if not any(map(is_wanted, process.objects.values())):
            continue
        actors = scene.by_process[process.pid]
        in_frames = [(a, *pair) for a in actors for pair in connections(a, is_wanted).items()]
        found += in_frames
        seen = {key for _, key, _ in in_frames}
        for main in scene.mains(process.pid):  # A global that no running function names.
            for expression, root in process.globals.items():
                keys = (key for key in main.with_wrapped([root], _DEPTH) if key not in seen)
                found += [(main, key, expression) for key in keys if is_wanted(main.obj(key))]
    return found
