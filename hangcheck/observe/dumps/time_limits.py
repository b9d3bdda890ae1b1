"""Tell whether a pasted wait has a time limit, from its source or from the line that it is on."""

import re

from hangcheck.model.snapshot import Thread

_TIMED_LINES = {297, 299, 300, 306, 316, 324, 331, 338, 359, 363, 367, 373}
"""`Condition.wait` blocks on one line of threading.py with a timeout, and on another without. These
are the lines with a timeout, in the releases from Python 3.5 on."""
_UNTIMED_IN_RELEASE = {359: "3.13", 363: "3.15"}
"""In these releases, one of those numbers is that of the line without a timeout."""
_TIMED_IN_THREADING = re.compile(r"waiter\.acquire\(True|_sleep\(delay|\.wait\(remaining")
_TIMED_CALL = re.compile(
    r"\.(?:wait|get|put|join|result|acquire)\(.*timeout=\d|\.(?:wait|join)\(\d"
)


def is_timed(thread: Thread, python: str) -> bool:
    """`python` is the interpreter's version, or empty if the dump does not give it."""
    if not thread.frames:
        return False
    user_frame = next((frame for frame in thread.frames if frame.user), None)
    if user_frame and _TIMED_CALL.search(user_frame.source):
        return True
    top = thread.frames[0]
    if top.module != "threading":
        return False
    if top.source:
        return bool(_TIMED_IN_THREADING.search(top.source))
    release = _UNTIMED_IN_RELEASE.get(top.line)
    if release and (python.startswith(release) or f"python{release}" in top.file):
        return False
    return top.name == "wait" and top.line in _TIMED_LINES
