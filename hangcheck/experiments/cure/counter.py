"""The code that `work.py` puts in front of a file whose statements it counts.

It runs in the user's interpreter, so it is plain Python 3.7.
"""


class _HangcheckCount:
    """A `with` block of this class writes a note each time that it ends without an error."""

    seen = {}  # type: dict[str, int]  # noqa: RUF012

    def __init__(self, key, most):  # type: (str, int) -> None
        self.key = key
        self.most = most

    def __enter__(self):  # type: () -> None
        pass

    def __exit__(self, kind, error, traceback):  # type: (object, object, object) -> None
        import os

        is_normal = error is None or (isinstance(error, SystemExit) and not error.code)
        path = os.environ.get("HANGCHECK_RECORD")
        if path and is_normal and self.seen.get(self.key, 0) < self.most:
            self.seen[self.key] = self.seen.get(self.key, 0) + 1
            fd = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
            os.write(fd, os.fsencode(self.key + "\n"))
            os.close(fd)
