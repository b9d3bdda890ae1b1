"""Skip the bulk of a log that is flooded with the tracebacks of ordinary errors.

Such a traceback says nothing of a hang, but the parser would find that out only line by line. So
where a block has hundreds, it is cut at each one's first line, and a piece is kept only if a quick
search shows that it may matter, or if it lies near one that does.
"""

import re

from hangcheck.observe.dumps.format import has_any_sign
from hangcheck.observe.dumps.formats import ALL
from hangcheck.observe.dumps.found import MOST_DEATHS, MOST_DOUBTFUL_DUMPS

_TRACEBACK_HEADER = "Traceback (most recent call last):"
_FLOOD_SIZE = 200
_KEPT_BEFORE = 16
"""The pieces before one that matters may be its causes, or another printer's lines in between."""
_KEPT_AFTER = 2

_SIGNS_OF_ANY_TRACEBACK = ('File "', "most recent call", "Process ", "in thread")
"""An ordinary traceback has these signs too, so they say nothing of any other format."""
_SIGNS_OF_INTERRUPTS = ("KeyboardInterrupt", "SystemExit", "most recent call", "atexit")
"""The header has been cut off each piece, so here "most recent call" is another tool's."""
_STRAY_FRAME = re.compile(r"(?:Error|Exception)(?::.*)?\n(?s:.*)File \"")
"""A frame after the exception belongs to a stack with no header."""


class FloodFilter:
    """One filter serves all blocks of a text, since it counts the deaths in all of them."""

    def __init__(self) -> None:
        self._deaths_seen = 0

    def thin_out(self, block: str) -> str:
        pieces = block.split(_TRACEBACK_HEADER)
        if len(pieces) < _FLOOD_SIZE:
            return block
        whole = "".join(pieces)
        signs = {sign for each in ALL for sign in each.signs if sign not in _SIGNS_OF_ANY_TRACEBACK}
        present = [sign for sign in (*signs, *_SIGNS_OF_INTERRUPTS) if has_any_sign([sign], whole)]
        important = [
            index
            for index, piece in enumerate(pieces)
            if (present and has_any_sign(present, piece)) or _STRAY_FRAME.search(piece)
        ]
        important += self._deaths_to_keep(pieces)
        # Of the tracebacks that a timeout ends, only the log's last few are used. The words lack
        # their first letter so that they match in either case.
        timeouts = [i for i, piece in enumerate(pieces) if "imeout" in piece or "imeLimit" in piece]
        important += timeouts[-MOST_DOUBTFUL_DUMPS:]
        important += [0, len(pieces) - 1]  # These two may go on in the neighbouring blocks.
        kept = {
            near
            for index in important
            for near in range(index - _KEPT_BEFORE, index + _KEPT_AFTER + 1)
        }
        return _TRACEBACK_HEADER.join(piece for index, piece in enumerate(pieces) if index in kept)

    def _deaths_to_keep(self, pieces: list[str]) -> list[int]:
        """Keep the deaths of workers until the limit is reached, and the last one of each block."""
        deaths = [
            i for i, each in enumerate(pieces) if "in _bootstrap" in each or "in _feed" in each
        ]
        room = max(0, MOST_DEATHS - self._deaths_seen)
        self._deaths_seen += len(deaths)
        return deaths[:room] + deaths[-1:]
