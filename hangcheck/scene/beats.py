"""What a program's memory shows of its rhythms: its progress bars, and its main thread's loops."""

from collections.abc import Hashable
from typing import NamedTuple


class Bar(NamedTuple):
    """A progress bar that is open, and has not reached its end."""

    key: int
    """The address of the bar's object."""
    name: str
    """What to call the bar, as in "tqdm bar at 7 of 50"."""
    steps: int
    """How often the bar has advanced."""
    step: float
    """The seconds that one step takes."""
    last_step: float
    """When the bar last advanced, in seconds since 1970."""
    is_iterated: bool
    """True if the bar wraps an iterable, so that it closes by itself when its loop is left."""


class LoopState(NamedTuple):
    key: Hashable
    place: str
    state: int
    """A hash of the variables of the loop's function, which changes with each step."""


class Beats(NamedTuple):
    time: float
    """When these were read, in seconds since 1970."""
    bars: list[Bar]
    loops: list[LoopState]
