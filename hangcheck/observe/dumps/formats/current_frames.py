"""Home-made dumps of `sys._current_frames()`: bare stacks, under titles that each author words.

This is no format of its own. `bare.py` and `tracebacks.py` read the stacks, with these functions.
"""

import re

from hangcheck.model.snapshot import Frame, Thread

# # Thread: ship(140475401221824)      Stack for thread 1404754      --- Thread worker-1 ---
_TITLE = re.compile(
    r"(?:^\W*|(?:[Ss]tack|[Tt]race\w*|[Ff]rames?) \w+ |[\]:] +\W*)<?(?:_?Main|Current )?(?i:thread)"
)
_LONGEST_TITLE = 200
_IDENT = re.compile(r"(?<![\w.-])(?:0x([0-9a-fA-F]{4,16})|-?(\d{4,20}))\b")
_WORD = re.compile(r"""Thread-\d+(?: \(\w+\))?|(?<![\w-])[A-Za-z_][\w.-]*""")
_FILLER_WORD = re.compile(
    r"(?i)(?:thread_?(?:id)?|_MainThread|id|ident|tid|name|daemon|started|stack|trace\w*|for|of"
    r"|frames?|true|false|none|most|recent|call|last|current|alive)$"
)
"""The first word of a title that is not one of these is taken for the thread's name."""
_DUMPING_CALL = re.compile(r"\b(?:(?:extract|format|print)_stack|_current_frames)\(")
_COMPREHENSIONS = ("comp>", "expr>")
"""The endings of `<listcomp>`, `<genexpr>` and the like."""


def thread_in_title(title: str) -> Thread | None:
    """Return the thread that a line above a stack speaks of, or None if it speaks of none."""
    start = _TITLE.search(title) if len(title) < _LONGEST_TITLE else None
    if start is None:
        return None
    text = title[start.start() :]
    ident = 0
    if number := _IDENT.search(text):
        hexadecimal, decimal = number.groups()
        ident = int(hexadecimal, 16) if hexadecimal else int(decimal)
    name = next((word for word in _WORD.findall(text) if not _FILLER_WORD.match(word)), "")
    return Thread(0, name, ident, main="mainthread" in text.lower().replace(" ", ""))


def without_dumping_code(frames: list[Frame]) -> list[Frame]:
    """Drop the innermost frames if they are the code that made the dump, often a signal handler."""
    calls = (index for index, frame in enumerate(frames[:4]) if _DUMPING_CALL.search(frame.source))
    last = next(calls, None)
    if last is None:
        return frames
    # If the call is in a comprehension, the function around that is dumping code too.
    while last + 1 < len(frames) and frames[last].name.endswith(_COMPREHENSIONS):
        last += 1
    return frames[last + 1 :] or frames
