"""Why a program hangs."""

from dataclasses import dataclass, field
from typing import Literal

from hangcheck.model import paths
from hangcheck.model.fingerprint import fingerprint

Kind = Literal[
    "fork-after-init", "callback-deadlock", "collective-mismatch", "lock-cycle", "self-deadlock",
    "abandoned-lock", "pipe-deadlock", "dead-worker", "pool-starvation", "orphaned-wait",
    "exit-blocked", "gil-held", "busy-loop", "external-wait", "stopped", "slow", "unknown",
]  # fmt: skip
PLAIN_WAITS = ("unknown", "external-wait", "slow")
"""The kinds that only say where a program waits or works, and name no fault in it."""
Certainty = Literal["proven", "likely", "unknown"]
State = Literal[
    "stuck for good", "partly stuck for good", "likely stuck", "maybe stuck", "still working",
    "nothing is stuck",
]  # fmt: skip


@dataclass(slots=True)
class Place:
    file: str
    line: int
    function: str = ""
    source: str = ""

    def __str__(self) -> str:
        return paths.at(self.file, self.line)


@dataclass(slots=True)
class Blame(Place):
    """The line to look at first, with its neighbours."""

    context: dict[int, str] = field(default_factory=dict)


@dataclass(slots=True)
class Suspect(Blame):
    """A line at which the fault may lie, as opposed to the wait that results from it."""

    why: str = ""
    package: str = ""
    """The installed distribution that the line is part of; empty for the user's own code."""
    version: str = ""


@dataclass(slots=True)
class Link:
    """One row of "who waits for whom": a party, or the thing at which the chain ends."""

    text: str
    """What the party waits for, or the thing itself."""
    parent: int | None = None
    """The index of the row that waits for this one."""
    actor: str = ""
    """The key of the thread or task; empty for a thing."""
    label: str = ""
    place: Place | None = None
    count: int = 1
    """How many parties do just the same."""
    back: int | None = None
    """The index of the earlier row with which this one closes a ring."""


@dataclass(slots=True)
class StuckActor:
    actor: str
    """The key of the thread or task."""
    label: str
    text: str
    """What it waits for."""
    place: Place | None = None


@dataclass(slots=True)
class HeldRequest:
    """The web requests, the tasks of a queue or the tests of one name that a hang holds up."""

    name: str
    sort: Literal["request", "task", "test"]
    count: int
    seconds: float
    """For how long the oldest of them has been seen to wait."""


@dataclass(slots=True)
class RankGroup:
    """Ranks that do the same thing at the same place."""

    ranks: str
    count: int
    text: str
    place: Place | None = None
    culprit: bool = False
    first: int = 0
    """The lowest of them."""


@dataclass(slots=True)
class Diagnosis:
    kind: Kind
    certainty: Certainty
    summary: str
    blame: Blame | None = None
    fixes: list[str] = field(default_factory=list)
    evidence: list[str] = field(default_factory=list)
    chain: list[Link] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)
    """What could still wake the program, or could not be checked: why this is no proof."""
    idle: bool = False
    """The program looks like a server, a prompt or a plain sleep, which are meant to wait."""
    ranks: list[int] = field(default_factory=list)
    """The culprit ranks of a job."""
    groups: list[RankGroup] = field(default_factory=list)
    stuck: list[StuckActor] = field(default_factory=list)
    """The proven stuck set that this diagnosis is about."""
    others: list[StuckActor] = field(default_factory=list)
    """Actors outside the chain that are stuck in the user's code too."""
    restated: int = 0
    """How many of the first lines of `evidence` only say what the chain says."""
    suspects: list[Suspect] = field(default_factory=list)
    """At most three, the likeliest first."""
    requests: list[HeldRequest] = field(default_factory=list)
    hosts: list[str] = field(default_factory=list)
    """The hosts on which the cause lies, for `attach` to many hosts."""
    silent_hosts: list[str] = field(default_factory=list)
    """The hosts that gave no answer."""
    is_healthy: bool = False
    """The program is a server in which nothing is stuck."""
    was_ended_for_a_part: bool = False
    """`certainty` is "proven" only because a stuck part was enough, as under --end-if-stuck."""
    fingerprint: str = ""
    """The same for the same bug. It is worked out from the rest, unless it is given."""

    def __post_init__(self) -> None:
        if self.fingerprint:
            return
        places: list[Place | None] = [self.blame]
        if self.kind == "lock-cycle":  # Any member of the ring may be the one that is blamed.
            start = min((link.back for link in self.chain if link.back is not None), default=0)
            places += [link.place for link in self.chain[start:]]
        moves = self.kind in ("busy-loop", "slow")  # Each look finds these at another line.
        found = [(p.file, p.function, "" if moves else p.source) for p in places if p]
        self.fingerprint = fingerprint(self.kind, found)

    @property
    def state(self) -> State:
        """How sure it is that the program is stuck. Every format uses these same words."""
        if self.is_healthy:
            return "nothing is stuck"
        if self.certainty == "proven" and not self.was_ended_for_a_part:
            return "stuck for good"
        if self.stuck:
            return "partly stuck for good"
        if self.kind == "slow":
            return "still working"
        return "maybe stuck" if self.certainty == "unknown" else "likely stuck"

    @property
    def title(self) -> str:
        """The state and the kind, as in "stuck for good · lock-cycle"."""
        return self.state if self.is_healthy else f"{self.state} · {self.cause}"

    @property
    def cause(self) -> str:
        """The kind, as a person reads it. A bare "unknown" could be taken to doubt the state."""
        return "cause unknown" if self.kind == "unknown" else self.kind
