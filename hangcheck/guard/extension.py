"""`%load_ext hangcheck`: watch each cell while it runs."""

import sys
from typing import Any

from hangcheck.guard.channel import Phase
from hangcheck.guard.closing import ClosingGuard

_NO_CAPTURE = (
    "hangcheck: this kernel does not pass on what other processes print (capture_fd_output), so "
    "a verdict goes to the server's log, and to hangcheck-reports/."
)


class Extension:
    def __init__(self, shell: Any) -> None:
        self._shell = shell
        self._guard = ClosingGuard("hangcheck.guard.cells", lambda _: None)
        for event, callback in self._callbacks().items():
            shell.events.register(event, callback)
        if hasattr(shell, "kernel") and not hasattr(sys.stderr, "watch_fd_thread"):
            print(_NO_CAPTURE, file=sys.stderr)

    def _callbacks(self) -> dict[str, Any]:
        return {"pre_run_cell": self._begin, "post_run_cell": self._end}

    def _begin(self, *_: object) -> None:
        self._guard.enter(Phase(0, "cell", str(self._guard.phase.number)))

    def _end(self, *_: object) -> None:
        self._guard.enter(Phase())

    def close(self) -> None:
        for event, callback in self._callbacks().items():
            self._shell.events.unregister(event, callback)
        self._guard.close()


loaded: list[Extension] = []
