"""A seed is a list of pauses, spelt in digits. Any other text picks pauses by chance.

Each pause takes twelve digits. The seed 492888001402 is one pause:

    492888   the place, a hash of the function's name and the words of the line
    001      the arrival at that place that is paused; 0 means each of the first few
    4        an index of LENGTHS
    02       a checksum, which tells a list from any other number

A place does not depend on line numbers, so a seed survives edits elsewhere. People keep seeds, so
no formula in this module may change.
"""

from __future__ import annotations

from binascii import crc32

TYPE_CHECKING = False
if TYPE_CHECKING:
    Pause = tuple[int, int, int]  # a place, an arrival and an index of LENGTHS

LENGTHS = (0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.4, 0.8, 1.6)
"""The lengths that a pause can have, in seconds."""
NONE = "0"
"""The seed that pauses nowhere."""
LAST_ARRIVAL = 999
_DIGITS_PER_PAUSE = 12


def place(function: str, line: str, step: int) -> int:
    """Return the six-digit number of a place. `line` is its source.

    `step` is 0 for the place before the line, and counts the places inside it from 1.
    """
    words = "".join(character for character in line.partition("#")[0] if character.isalnum())
    return 100_000 + crc32(ascii((function, words, step)).encode()) % 900_000


def _spell_pause(place: int, arrival: int, length: int) -> str:
    digits = "%06d%03d%d" % (place, arrival, length)
    return "%s%02d" % (digits, int(digits) % 97)


def spell(pauses: list[Pause]) -> str:
    return "".join(_spell_pause(*pause) for pause in pauses) or NONE


def pauses_of(seed: str) -> list[Pause] | None:
    """Return the pauses that a seed spells, or None if it is a seed that picks them by chance."""
    if seed == NONE:
        return []
    if not (seed.isascii() and seed.isdigit()) or len(seed) % _DIGITS_PER_PAUSE:
        return None
    starts = range(0, len(seed), _DIGITS_PER_PAUSE)
    groups = [seed[start : start + _DIGITS_PER_PAUSE] for start in starts]
    pauses = [(int(group[:6]), int(group[6:9]), int(group[9])) for group in groups]
    has_right_checksums = spell(pauses) == seed
    return pauses if has_right_checksums else None


def by_chance(seed: str, place: int) -> list[Pause]:
    """Return the pause, if any, that a seed picks for a place. One place in five gets one."""
    # The factor is that of Knuth's multiplicative hash, which mixes the checksum's bits.
    dice = crc32(ascii((place, seed, place)).encode()) * 2654435761 >> 20
    if dice % 5:
        return []
    arrival = (1, 1, 2, 0)[dice // 5 % 4]
    length = (2, 3, 4)[dice // 20 % 3]
    return [(place, arrival, length)]
