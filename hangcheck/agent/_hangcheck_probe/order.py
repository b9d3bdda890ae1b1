"""Track what must have happened before what, so that actors which are kept apart are no risk.

    first thread            second thread
    with a, b: ...
    done.set()              done.wait()
                            with b, a: ...      # This is no risk, since it always comes second.

A hand-over, such as `done.set()`, divides an actor's life into *stretches*. Each stretch in which
the actor logs a fact gets one bit. An actor's *mask* has the bits of all stretches that lie before
its present, and a hand-over passes that mask on. So one fact came before another if its bit is in
the other's mask.

To keep masks small, the bits are used again in each *epoch*. Facts of different epochs count as
ordered. A *stamp* is an epoch with a mask.
"""

from __future__ import annotations

from itertools import count
from time import time

from . import log

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    Stamp = tuple[int, int]

STAMP_ATTRIBUTE = "_hangcheck_order"
"""The attribute in which an event, a queue or the like keeps the stamps sent through it."""
_BITS_PER_EPOCH = 4096
_MOST_FACTS = 200_000
_stretch_numbers = count()


class ProcessTotals:
    facts = 0
    stretches = 0
    last_message_time = 0.0
    """The time at which this process last got something from another process."""


def stamp_after_everything() -> Stamp:
    """Return the stamp for an actor whose start was not seen. It assumes an order, to be safe."""
    epoch, bit = divmod(ProcessTotals.stretches, _BITS_PER_EPOCH)
    return epoch, (1 << bit) - 1


class ActorClock:
    """One actor's place in the order of events."""

    def __init__(self, name: str, birth: Stamp) -> None:
        self.name = name
        self.epoch, self.mask = birth
        self.bit: int | None = None
        """The bit of the present stretch, or None if the actor has logged nothing in it yet."""
        self.logged_in_stretch: list[tuple[dict[Any, Any], Any]] = []
        """The tables and keys of the cache entries that keep a fact from being logged twice. They
        are dropped when the stretch ends, since the same fact then lies elsewhere in the order."""

    def record_fact(self, kind: str, *fields: Any) -> None:
        ProcessTotals.facts += 1
        if ProcessTotals.facts >= _MOST_FACTS:
            if ProcessTotals.facts == _MOST_FACTS:
                log.record("full")
            return
        if self.bit is None:
            number = next(_stretch_numbers)
            ProcessTotals.stretches = number + 1
            epoch, self.bit = divmod(number, _BITS_PER_EPOCH)
            if epoch != self.epoch:
                self.epoch = epoch
                self.mask = 0
            self.mask |= 1 << self.bit
        when = (self.epoch, self.bit, self.mask, ProcessTotals.last_message_time)
        log.record(kind, self.name, when, log.stack(), *fields)

    def end_stretch(self) -> Stamp:
        """End the present stretch, and return the stamp to hand to another actor."""
        self.bit = None
        while self.logged_in_stretch:
            table, key = self.logged_in_stretch.pop()
            table.pop(key, None)
        return self.epoch, self.mask

    def receive(self, stamp: Stamp | None) -> int:
        """Take in another actor's stamp, and return the bits of it that are new to this actor."""
        epoch, mask = stamp or (-1, 0)
        if epoch > self.epoch:
            self.end_stretch()
            self.epoch = epoch
            self.mask = 0
        new_bits = mask & ~self.mask if epoch == self.epoch else 0
        self.mask |= new_bits
        return new_bits

    def send_through(self, carrier: Any) -> None:
        """End the present stretch, and leave the stamp on an event, a queue or the like."""
        _, mask = stamp = self.end_stretch()
        earlier = carrier.__dict__.get(STAMP_ATTRIBUTE)
        if mask:
            carrier.__dict__[STAMP_ATTRIBUTE] = merge(stamp, earlier) if earlier else stamp


def merge(one: Stamp, other: Stamp) -> Stamp:
    """Join the masks of two stamps of one epoch. Otherwise the later epoch's stamp says it all."""
    return (one[0], one[1] | other[1]) if one[0] == other[0] else max(one, other)


def note_message(*_: Any) -> None:
    """Note that another process has been heard from. No stamp comes with that, only the time."""
    ProcessTotals.last_message_time = time()
