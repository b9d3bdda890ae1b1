"""What a pattern returns, and the wording that the patterns share."""

import textwrap
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from hangcheck.model import paths
from hangcheck.model.diagnosis import Kind, Place
from hangcheck.model.names import capital, with_noun
from hangcheck.model.snapshot import Death, Frame, PastEvent
from hangcheck.scene.actors import Actor, first_user_frame, place_of


class Failure(NamedTuple):
    """A death or an exception that is known to bear on the wait."""

    frames: list[Frame]
    sentence: str
    was_handled: bool = False


@dataclass
class Finding:
    kind: Kind
    summary: str
    witness: list[Actor]
    """The actors whose edges make up the pattern. The first is the one to look at."""
    fix: str = ""
    """A change to the user's own object, call or line, if one follows from the witness."""
    other_fixes: list[str] = field(default_factory=list)
    evidence: list[str] = field(default_factory=list)
    """What was seen beyond the waits of the witness."""
    blame: Place | None = None
    """The cause's line, if it is not the first witness's."""
    end: str = ""
    """The thing at which the first witness's chain ends."""
    is_idle: bool = False
    """The wait looks like a server's, a prompt's or a plain sleep, which are meant to last."""
    failure: Failure | None = None


def library_advice(actor: Actor, kind: Kind) -> str:
    """The first advice that one of an actor's libraries has for this kind."""
    owner = actor.libraries.named(actor.wait.resource.owner)
    libraries = (*actor.relevant_libraries, *filter(None, [owner]))
    answers = (actor.libraries.ask(each, each.fix, actor, kind) for each in libraries)
    return next(filter(None, answers), "")


def own_line(actor: Actor) -> str:
    """The user's innermost line on an actor's stack, as in `app.py:12`; empty if there is none."""
    return str(place_of(actor.user_frame)) if actor.user_frame else ""


def is_own_wait(actor: Actor) -> bool:
    """Whether the user's own line waits, and not a package on its behalf."""
    return bool(actor.caller and actor.caller.user)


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


def titles(actors: Iterable[Actor]) -> str:
    """List the actors for a sentence. Tasks may share a name, so equal titles are counted."""
    counts = Counter(actor.title for actor in actors)
    return listed(title if count == 1 else f"{title} (×{count})" for title, count in counts.items())


def short_cause(cause: str) -> str:
    """The text is cut between words, so that no part of a secret escapes masking."""
    return textwrap.shorten(cause, 160, placeholder=" …")


def died(death: Death) -> str:
    has_exception = bool(death.status and death.frames)
    if death.what == "process" and not has_exception:
        return f"{death.name} was {death.cause}" if death.signal else f"{death.name} {death.cause}"
    frame = first_user_frame(death.frames)
    where = f" at {paths.at(frame.file, frame.line)}" if frame else ""
    name = death.name if death.what == "process" else with_noun(death.what, death.name)
    return f"{name} died{where} of {short_cause(death.cause)}"


def failure_of(death: Death) -> Failure:
    return Failure(death.frames, f"{capital(died(death))}.")


def raised(event: PastEvent, pid: int = 0) -> str:
    """`pid` is that of the event's process, if the sentence needs it."""
    frame = first_user_frame(event.frames) or next(iter(event.frames), None)
    file = frame and (frame.file if frame.user else "/".join(frame.file.split("/")[-2:]))
    where = f" at {paths.at(file, frame.line)}" if frame and file else ""
    if event.what == "cancellation":
        return f"{with_noun('task', event.actor)} was cancelled{where}"
    name = with_noun("thread", event.actor) if event.actor else "a thread"
    name += f" of process {pid}" if pid else ""
    return f"{name} raised {short_cause(event.cause)}{where}"


def forked_at(actor: Actor) -> Place | None:
    """The user's line that forked an actor's process."""
    fork = actor.process.fork
    frame = first_user_frame(fork.frames if fork else actor.inherited_frames)
    return place_of(frame) if frame else None
