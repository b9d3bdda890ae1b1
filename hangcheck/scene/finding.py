"""The cause of a stuck set, and the wording that causes share."""

import textwrap
from collections.abc import Iterable
from dataclasses import dataclass, field

from hangcheck.model import paths
from hangcheck.model.diagnosis import Kind, Place
from hangcheck.model.snapshot import Death
from hangcheck.scene.actors import Actor, own_frame

NO_LOCK_IN_HANDLER = (
    "Take no lock in a signal handler: set a flag, or put on a queue.SimpleQueue, and do the work "
    "outside."
)
NO_WAIT_IN_HANDLER = (
    "Do not wait in a signal handler: set a flag, or start a thread that does the waiting."
)


@dataclass
class Finding:
    kind: Kind
    summary: str
    parties: list[Actor]
    """Those whom the chain must show; the first is the one to look at."""
    fixes: list[str]
    evidence: list[str] = field(default_factory=list)
    blame: Place | None = None
    """The cause's line, if it is not the first party's."""
    end: str = ""
    """The thing at which the first party's chain ends."""
    idle: bool = False


class Restated(str):
    """A line of evidence that says no more than the actor's row in the chain."""


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def does(actor: Actor) -> str:
    return Restated(f"{capital(actor.title)} {actor.wait.text}{actor.where}.")


def plural(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 'es' if noun.endswith('s') else 's'}"


def listed(words: Iterable[str], most: int = 4) -> str:
    items = list(dict.fromkeys(words))
    if len(items) > most:
        items[most - 1 :] = [f"{len(items) - most + 1} more"]
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def died(death: Death) -> str:
    if death.what == "process":
        return f"{death.name} {'was ' * bool(death.signal)}{death.cause}"
    # Cut between words, so that no part of a secret escapes masking.
    cause = textwrap.shorten(death.cause, 160, placeholder=" …")
    frame = own_frame(death.frames)
    where = f" at {paths.at(frame.file, frame.line)}" if frame else ""
    return f"{death.what} {death.name} died{where} of {cause}"
