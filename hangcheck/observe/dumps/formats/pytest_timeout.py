"""The stacks that pytest-timeout prints."""

import re

from hangcheck.model.logged import Logged
from hangcheck.model.snapshot import Thread
from hangcheck.observe.dumps.format import DumpFormat, header


class PytestTimeout(DumpFormat):
    signs = ("Stack of", "+ Timeout +")

    # ~~~~~~~~ Stack of worker (140213) ~~~~~~~~
    @header(r"(?:~ |^)Stack of (.*) \((\d{1,20})\)(?: ~|$)")
    def _on_thread(self, match: re.Match[str]) -> None:
        thread = Thread(0, match[1], int(match[2]), logged=Logged(among_all=True))
        self.builder.begin_thread("pytest-timeout", thread, outermost_first=True)

    # +++++ Timeout +++++
    @header(r"\+{3} Timeout \+{3}")
    def _on_banner(self, _: re.Match[str]) -> None:
        """End the dump, unless `pytest_failure.py` has just begun it with the main thread."""
        dump = self.builder.dump
        follows_failure = dump and dump.tool == "pytest-timeout" and self.builder.thread is None
        if not follows_failure:
            self.builder.end_dump()
