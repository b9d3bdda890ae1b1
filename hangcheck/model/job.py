"""One rank's part in a job of many."""

from dataclasses import dataclass
from typing import Literal

from hangcheck.model.diagnosis import Blame

Status = Literal["collective", "working", "elsewhere", "exited", "dead", "missing"]


@dataclass(slots=True)
class RankState:
    """What a rank is doing, in the few terms in which ranks are compared."""

    rank: int
    status: Status
    text: str
    """As said of one rank: "waits in all_reduce"."""
    place: Blame | None = None
    stack: str = ""
    """Equal for ranks at the same lines of the user's code."""
    actor: str = ""
    plural: str = ""
    """As said of several: "wait in all_reduce"."""
    paired: bool = False
    """The rank's call ends only when a peer makes the opposite one, as a send needs a receive."""
    fix: str = ""
    """The library's cure, should the others never join it."""


@dataclass(slots=True)
class Job:
    id: str
    world: int
    state: RankState
    host: str = ""
    round: int = 0
    """The request for snapshots that this report answers."""
    token: str = ""
    """Random, and new each time that the rank starts."""
