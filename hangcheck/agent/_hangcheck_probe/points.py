"""Find, in a function's bytecode, the places at which an actor can be paused.

There is one place before each line. A line also has a place after each call in it, if something
that another actor could notice comes next: a call, a store or a return. So `with a, b:` can be
paused between its two locks. A coroutine can also be paused just as it suspends.
"""

from __future__ import annotations

from dis import findlinestarts, get_instructions
from io import FileIO

from . import hooks, seeds

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType

_CALL_PREFIXES = ("CALL", "SETUP_WITH", "BEFORE_WITH", "BEFORE_ASYNC_WITH")
_SHARED_STORES = ("STORE_ATTR", "STORE_SUBSCR", "STORE_GLOBAL", "STORE_DEREF")
_MOST_PLACES_INSIDE_LINE = 4
_source_cache: dict[str, list[str]] = {}


def _source_lines(file: str) -> list[str]:
    if file not in _source_cache:
        try:
            with FileIO(file) as stream:
                rows = stream.readall().splitlines()
            _source_cache[file] = [row.decode(errors="replace") for row in rows]
        except (OSError, ValueError):
            _source_cache[file] = []
    return _source_cache[file]


class PausableLine:
    def __init__(self, code: CodeType, number: int, next_actions: dict[int, str]) -> None:
        """`next_actions` has the offset of each place inside the line, and what comes after it."""
        rows = _source_lines(code.co_filename)
        text = rows[number - 1] if 0 < number <= len(rows) else str(number)
        self.places = [seeds.place(code.co_name, text, n) for n in range(len(next_actions) + 1)]
        """The place before the line, and then those inside it."""
        self.inner_offsets = list(next_actions)
        self.visits = 0
        actions = ["", *next_actions.values()]
        self.for_log = (code.co_filename, number, code.co_name, self.places, actions)
        self.entry_offsets: range | None = None
        """A `with` line runs again as its block is left. Only these offsets mean that it is being
        entered. For any other line this is None."""


def _action_of(opname: str) -> str:
    """Return "call", "store" or "return", or "" if no other actor can notice the instruction."""
    if opname.startswith(_CALL_PREFIXES) and "INTRINSIC" not in opname:
        return "call"
    if opname in _SHARED_STORES:
        return "store"
    return "return" if opname.startswith("RETURN_") else ""


def lines_of(code: CodeType) -> dict[int, PausableLine]:
    """Return the lines of a function, by their numbers."""
    line_at_offset = {offset: number for offset, number in findlinestarts(code) if number}
    next_actions: dict[int, dict[int, str]] = {}
    entry_offsets: dict[int, range] = {}
    number = 0
    line_offset = 0
    place_offset = 0  # This follows the latest call, and becomes a place if an action comes next.
    is_first_part = False  # A line's code may come in several parts, and only the first is used.
    follows_call = False
    for instruction in get_instructions(code):
        offset = instruction.offset
        if line_at_offset.get(offset, number) != number:
            number = line_at_offset[offset]
            line_offset = offset
            place_offset = 0
            follows_call = False
            is_first_part = number not in next_actions
            next_actions.setdefault(number, {})
        if not is_first_part:
            continue
        if follows_call:
            place_offset = offset
        action = _action_of(instruction.opname)
        follows_call = action == "call"
        if instruction.opname == "YIELD_VALUE" and code.co_flags & hooks.CO_COROUTINE:
            # Here the task has set its timer, and the loop has yet to look at the clock.
            place_offset = offset
            action = "suspend"
        if place_offset and action and len(next_actions[number]) < _MOST_PLACES_INSIDE_LINE:
            next_actions[number][place_offset] = action
            place_offset = 0
        if "WITH" in instruction.opname or instruction.opname == "LOAD_SPECIAL":
            entry_offsets[number] = range(line_offset + 1)
    lines = {number: PausableLine(code, number, each) for number, each in next_actions.items()}
    for number, offsets in entry_offsets.items():
        lines[number].entry_offsets = offsets
    return lines
