"""In one rank of a job, a native wait inside a call such as `barrier` is a wait for other ranks."""

import re

from hangcheck.scene.actors import Actor
from hangcheck.scene.index import Scene
from hangcheck.scene.waits import Wait, collective_wait

_COLLECTIVE = re.compile(
    r"(?i)barrier|b(?:road)?cast|all_?(?:reduce|gather|to_?all)\w*|reduce_scatter\w*|send|recv"
)


def infer(scene: Scene, actor: Actor) -> Wait | None:
    is_unexplained = actor.wait.kind == "native" and not actor.wait.awaited
    if actor.process.world <= 1 or not is_unexplained or not actor.called_package:
        return None
    names = [frame.name for frame in reversed(actor.library_frames)]
    names += [call.rpartition(".")[2] for call in actor.frames[0].calls]
    if (name := next(filter(_COLLECTIVE.fullmatch, names), None)) is None:
        return None
    found = collective_wait(name, actor.called_package, name.lower() in ("send", "recv"))
    found.basis = "text"
    return found
