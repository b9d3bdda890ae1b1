"""Tell from the exception at the end of a traceback whether it shows a hang, or a mere error.

Ctrl-C or a timeout cuts a wait short, so its traceback shows where the program was waiting.
"""

import re
from typing import Literal

from hangcheck.model.paths import is_uncalled
from hangcheck.model.snapshot import Frame

Ending = Literal["interrupt", "timeout", "error"]

_TIMEOUT_OR_EXIT = re.compile(r"(?i:timeout|timelimit)\w*(?::|$)|^Failed: Timeout|^SystemExit")
_HANDLER_NAME = re.compile(
    r"(?i)sig|alarm|handler|handle_(?:abort|quit|exit|timeout|death)|interrupt"
)
_RAISING_SOURCE = re.compile(r"raise\b|(?:sys\.)?exit\(|pytest\.fail\(|$")
"""A line that raises. An empty line matches too, since a paste may have no source."""
_GUNICORN_HANDLER = "handle_abort"
"""gunicorn runs this in a worker that has timed out. It calls a hook, which may be anyone's."""
_MOST_HANDLER_FRAMES = 3


def classify_and_trim(exception: str, frames: list[Frame]) -> Ending:
    """Say how a traceback ended. `exception` is its last line, and its outermost frame comes first.

    If a signal handler raised the exception, that handler's frames are removed from `frames`, so
    that the last one is the wait that it interrupted.
    """
    name = exception.partition(" ")[0]
    is_interrupt = name.startswith("KeyboardInterrupt")
    # pytest-timeout raises pytest's `Failed`, and only the message says that it is a timeout.
    if not is_interrupt and not _TIMEOUT_OR_EXIT.search(exception if name == "Failed:" else name):
        return "error"
    for index in range(max(1, len(frames) - _MOST_HANDLER_FRAMES), len(frames)):
        if _is_raising_handler(frames[index - 1], frames[index:]):
            is_by_gunicorn = frames[index].name == _GUNICORN_HANDLER
            del frames[index:]
            return "interrupt" if is_interrupt or is_by_gunicorn else "timeout"
    if is_interrupt:
        return "interrupt"
    return "error" if name.startswith("SystemExit") else "timeout"


def _is_raising_handler(beneath: Frame, frames: list[Frame]) -> bool:
    """Return True if the first of `frames` is a signal handler, and the last of them raises."""
    first = frames[0]
    if first.name == _GUNICORN_HANDLER:
        return True
    # logging's `callHandlers` only looks like one.
    has_handler_name = _HANDLER_NAME.search(first.name) and not first.name.lower().startswith(
        "callh"
    )
    is_handler = has_handler_name or is_uncalled(first, beneath)
    raises_nearby = len(frames) == 1 or (first.module != "" and first.file == frames[1].file)
    return bool(is_handler and raises_nearby and _RAISING_SOURCE.match(frames[-1].source))
