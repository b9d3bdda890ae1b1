"""Put in front of a file whose statements are counted. Plain Python 3.7."""


class _HangcheckCount:
    """Notes each time that the statement in its block ends without an error, up to a limit."""

    seen = {}  # type: dict[str, int]  # noqa: RUF012

    def __init__(self, key, most):  # type: (str, int) -> None
        self.key, self.most = key, most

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
