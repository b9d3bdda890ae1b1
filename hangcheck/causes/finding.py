"""What a pattern returns, and the wording that the patterns share."""

import textwrap
from collections.abc import Iterable
from dataclasses import dataclass, field

from hangcheck.model import paths
from hangcheck.model.diagnosis import Kind, Place
from hangcheck.model.names import capital
from hangcheck.model.snapshot import Death, PastEvent
from hangcheck.scene.actors import Actor, first_user_frame, place_of


@dataclass
class Finding:
    kind: Kind
    summary: str
    witness: list[Actor]
    """The actors whose edges make up the pattern. The first is the one to look at."""
    fix: str = ""
    """The usual advice. A library's own advice takes its place."""
    other_fixes: list[str] = field(default_factory=list)
    evidence: list[str] = field(default_factory=list)
    """What was seen beyond the waits of the witness."""
    blame: Place | None = None
    """The cause's line, if it is not the first witness's."""
    end: str = ""
    """The thing at which the first witness's chain ends."""
    is_idle: bool = False
    """The wait looks like a server's, a prompt's or a plain sleep, which are meant to last."""


def library_fix(actors: Iterable[Actor], kind: Kind) -> str:
    """The first advice that a library of one of these actors has for this kind."""
    for actor in actors:
        owner = actor.libraries.named(actor.wait.resource.owner)
        for library in (*actor.relevant_libraries, *filter(None, [owner])):
            if fix := actor.libraries.ask(library, library.fix, actor, kind):
                return fix
    return ""


def waits(actor: Actor) -> str:
    """The start of a sentence, as in "Thread a waits for the lock `b`"."""
    return f"{capital(actor.title)} {actor.wait.text}"


def plural(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 'es' if noun.endswith('s') else 's'}"


def listed(words: Iterable[str], most: int = 4) -> str:
    items = list(dict.fromkeys(words))
    if len(items) > most:
        items[most - 1 :] = [f"{len(items) - most + 1} more"]
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def short_cause(cause: str) -> str:
    """The text is cut between words, so that no part of a secret escapes masking."""
    return textwrap.shorten(cause, 160, placeholder=" …")


def died(death: Death) -> str:
    has_exception = bool(death.status and death.frames)
    if death.what == "process" and not has_exception:
        return f"{death.name} was {death.cause}" if death.signal else f"{death.name} {death.cause}"
    frame = first_user_frame(death.frames)
    where = f" at {paths.at(frame.file, frame.line)}" if frame else ""
    name = death.name if death.what == "process" else f"{death.what} {death.name}"
    return f"{name} died{where} of {short_cause(death.cause)}"


def raised(event: PastEvent, pid: int = 0) -> str:
    """`pid` is that of the event's process, if the sentence needs it."""
    frame = first_user_frame(event.frames) or next(iter(event.frames), None)
    file = frame and (frame.file if frame.user else "/".join(frame.file.split("/")[-2:]))
    where = f" at {paths.at(file, frame.line)}" if frame and file else ""
    if event.what == "cancellation":
        return f"task {event.actor} was cancelled{where}"
    name = f"thread {event.actor}" if event.actor else "a thread"
    name += f" of process {pid}" if pid else ""
    return f"{name} raised {short_cause(event.cause)}{where}"


def forked_at(actor: Actor) -> Place | None:
    """The user's line that forked an actor's process."""
    fork = actor.process.fork
    frame = first_user_frame(fork.frames if fork else actor.inherited_frames)
    return place_of(frame) if frame else None
