"""Write an edit as a diff that `git apply` takes."""

import difflib
import io
import os
from collections.abc import Callable

_CONTEXT_LINES = (3, 2, 1)  # With no context at all, `git apply` needs an option.
_NO_LINE_END = b"\n\\ No newline at end of file\n"


def _unified_diff(path: str, before: bytes, after: bytes, context: int) -> bytes:
    name = os.fsencode(path)
    if b" " in name:
        name += b"\t"  # git marks the end of such a name in this way.
    old = io.BytesIO(before).readlines()
    new = io.BytesIO(after).readlines()
    rows = difflib.diff_bytes(difflib.unified_diff, old, new, b"a/" + name, b"b/" + name, n=context)
    return b"".join(row if row.endswith(b"\n") else row + _NO_LINE_END for row in rows)


def diff(path: str, before: bytes, after: bytes, masked: Callable[[str], str]) -> str:
    """Return the diff, with less context if that spares a line which could not be given exactly.

    Such a line has something that masking would change, or bytes that are not UTF-8. Those that
    remain are escaped as Python's `surrogateescape` does.
    """
    for context in _CONTEXT_LINES:
        data = _unified_diff(path, before, after, context)
        text = data.decode(errors="surrogateescape")
        if masked(text) == data.decode(errors="replace"):
            break
    return text
