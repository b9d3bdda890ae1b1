"""Where the fault may lie, as opposed to where the program waits.

There are two sources of suspects. `supply.py` follows a wait back to the code that should have
ended it, and asks why that did not happen. `stacks.py` takes the places at which the witness holds
or asks for what it is stuck on. Each gives clues with a weight, and the three heaviest are named.
"""

import logging

from hangcheck.causes.finding import Finding
from hangcheck.causes.suspects import stacks, supply
from hangcheck.causes.suspects.clue import Clue
from hangcheck.graph.sets import StuckSet

_MOST_SUSPECTS = 3
_LIGHTEST_SHARE = 0.25
"""A clue that weighs less than this share of the heaviest is not worth the reader's time."""

log = logging.getLogger("hangcheck.diagnose")


def find_clues(stuck: StuckSet, finding: Finding) -> list[Clue]:
    """The best clue of each of the likeliest functions, the likeliest first."""
    clues = [*stacks.clues(stuck, finding), *supply.clues(stuck, finding)]
    chosen: list[Clue] = []
    for clue in sorted(clues, key=lambda clue: -clue.weight):
        if not any(map(clue.shares_function, chosen)):
            log.debug("Suspect %s, weight %.2f: %s", clue.suspect, clue.weight, clue.suspect.why)
            chosen.append(clue)
        if len(chosen) == _MOST_SUSPECTS:
            break
    return [clue for clue in chosen if clue.weight >= _LIGHTEST_SHARE * chosen[0].weight]
