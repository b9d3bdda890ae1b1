"""A short name for a bug, the same across runs, workers, hosts and edits elsewhere in the file."""

import hashlib
import re
from collections.abc import Iterable

_LITERAL = re.compile(r"""(["']).*?\1|#.*|\s""")


def fingerprint(kind: str, places: Iterable[tuple[str, str, str]]) -> str:
    """Each place is a file, a function and a line's text.

    Texts in quotes are left out, so that no secret could be guessed from the result.
    """
    words = {
        f"{file.rpartition('/')[2]} {function.rpartition('.')[2]} {_LITERAL.sub('', source)}"
        for file, function, source in places
    }
    text = "\n".join([kind, *sorted(words)])
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:12]
