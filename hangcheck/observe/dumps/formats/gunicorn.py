"""gunicorn's WORKER TIMEOUT. If the worker can still run its handler, a traceback follows."""

import re

from hangcheck.model.logged import Logged
from hangcheck.observe.dumps.format import DumpFormat, header


class GunicornTimeout(DumpFormat):
    signs = ("WORKER TIMEOUT",)
    stands_alone = True

    # [2026-01-02 03:04:05 +0000] [7] [CRITICAL] WORKER TIMEOUT (pid:8)
    @header(r"WORKER TIMEOUT \(pid:")
    def _on_timeout(self, _: re.Match[str]) -> None:
        self.builder.found.add_warning(self.builder.printer, None, Logged(watchdog="gunicorn"))
