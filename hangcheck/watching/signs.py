"""The user's own signs of progress for one run: a match in the output, a changed file, or both."""

import contextlib
import time

from hangcheck import console
from hangcheck.monitor.signs import Sighting
from hangcheck.watching.matcher import Matcher
from hangcheck.watching.options import Options
from hangcheck.watching.progress_file import ProgressFile

_CATCH_UP = 0.5
_TOO_SLOW = (
    "--progress cannot keep up with the output, and what it skips counts as progress; "
    "a simpler pattern would help"
)


class Signs:
    def __init__(self, options: Options) -> None:
        pattern, path = options.progress, options.progress_file
        self.matcher = Matcher(pattern) if pattern else None
        limits = (options.stall, options.notice)
        self._file = ProgressFile(path, min(filter(None, limits), default=None)) if path else None
        names = [pattern and f"output that matches `{pattern}`", path and f"change of {path}"]
        self.name = " and no ".join(filter(None, names))
        self._may_warn = not options.quiet

    def start(self) -> None:
        """Call this once the program has been forked, since it may start a thread."""
        if self._file:
            self._file.start()

    def read(self) -> Sighting:
        if self._may_warn and self.matcher and self.matcher.has_skipped:
            self._may_warn = False
            console.complain(_TOO_SLOW)
        sightings = [source.read() for source in (self.matcher, self._file) if source]
        return Sighting(max(s.sure for s in sightings), max(s.possible for s in sightings))

    def catch_up(self) -> None:
        time.sleep(_CATCH_UP)

    def own_writes(self) -> contextlib.AbstractContextManager[None]:
        return self._file.own_writes() if self._file else contextlib.nullcontext()

    def close(self) -> None:
        if self.matcher:
            self.matcher.close()
