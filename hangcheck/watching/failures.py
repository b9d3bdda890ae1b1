"""Pass the reason for a failure from a copy of hangcheck to the hangcheck that started it.

The Python API and the experiments start `hangcheck run` in a process of its own. They give it
`--error-file`, into which it writes the message of any error that ends it.
"""

import contextlib
import os

from hangcheck.errors import HangcheckError, reason

_MOST_BYTES = 4000


def describe(error: Exception) -> str:
    """Return the one line that tells the user of an error, whatever its type."""
    if isinstance(error, HangcheckError):
        return str(error)
    if isinstance(error, OSError):
        return f"{error.filename or 'failed'}: {reason(error)}"
    return f"internal error ({error!r}); HANGCHECK_DEBUG=1 shows where"


def save(error: Exception, error_file: str) -> None:
    """In the child: leave the error's message for the parent."""
    with contextlib.suppress(OSError), open(error_file, "wb") as file:
        file.write(describe(error).encode(errors="backslashreplace"))


def _tail(path: str) -> str:
    with contextlib.suppress(OSError), open(path, "rb") as file:
        file.seek(max(0, os.fstat(file.fileno()).st_size - _MOST_BYTES))
        return file.read().decode(errors="replace").strip()
    return ""


def explain_missing_result(error_file: str, output_file: str, status: int) -> str:
    """In the parent: say why a child that ended with this status has left no result."""
    with contextlib.suppress(OSError), open(error_file, "rb") as file:
        if message := file.read(_MOST_BYTES).decode(errors="replace"):
            return message
    # The child was killed, or never got as far as its flags. Its last output is the only clue.
    message = f"hangcheck ended with status {status} and left no result"
    last_line = _tail(output_file).rpartition("\n")[2]
    return f"{message}; its last output was {last_line!r}" if last_line else message
