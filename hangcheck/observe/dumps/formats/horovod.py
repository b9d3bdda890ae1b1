"""Horovod's warning that only some ranks have submitted a tensor."""

import re

from hangcheck.model.logged import Logged
from hangcheck.observe.dumps.format import DumpFormat, header


class Horovod(DumpFormat):
    signs = ("missing ranks:", "by subset of ranks")
    stands_alone = True

    # HorovodAllreduce_gradients_0 [missing ranks: 1]
    @header(r"(?:Horovod([A-Z][a-z]+)\S* )?\[missing ranks: \d|by subset of ranks and are waiting")
    def _on_stall(self, match: re.Match[str]) -> None:
        warning = Logged(collective=(match[1] or "a collective").lower(), watchdog="Horovod")
        self.builder.found.add_warning(self.builder.printer, self.builder.rank, warning)
