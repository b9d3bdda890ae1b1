"""The lines that torch.distributed logs when a collective times out, with NCCL or with gloo."""

import re

from hangcheck.model.logged import Logged
from hangcheck.observe.dumps.format import DumpFormat, header

_RANK = re.compile(r"Rank (\d{1,9})\]")
_GROUP = re.compile(r"\[PG (?:ID \d+ PG GUID )?(\w+)")


class Nccl(DumpFormat):
    signs = ("WorkNCCL(", "Timed out ", "monitoredBarrier", "ast enqueued ")
    stands_alone = True

    # [Rank 2] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=412, OpType=ALLREDUCE,
    @header(r"(?:imeout|imed out)\W.*?WorkNCCL\((?:SeqNum=(\d{1,20}), )?OpType=(\w+)")
    def _on_watchdog_timeout(self, match: re.Match[str]) -> None:
        number, operation = match.groups()
        name = operation.strip("_").lower()
        self._warn(match, f"{name} number {number}" if number else name, "NCCL")

    # [PG ID 0 PG GUID 0(default_pg) Rank 2] ... Last enqueued NCCL work: 411, last completed NCCL
    @header(r"ast enqueued (?:NCCL )?work: (-?\d{1,20}), last completed")
    def _on_counts(self, match: re.Match[str]) -> None:
        group = _GROUP.search(match.string)
        if (rank := self._rank(match)) is not None:
            name = group[1] if group else ""
            self.builder.found.add_collective_count(name, self.builder.printer, rank, int(match[1]))

    # [gloo/transport/tcp/unbound_buffer.cc:81] Timed out waiting 1800000ms for recv operation to
    @header(r"Timed out waiting \d+ms for (?:recv|send) operation")
    def _on_gloo_timeout(self, match: re.Match[str]) -> None:
        self._warn(match, "a collective", "gloo")

    # [Rank 0]: Ranks 1 failed to pass monitoredBarrier in 2000 ms
    @header(r"failed to pass monitoredBarrier|Timed out initializing process group")
    def _on_barrier_timeout(self, match: re.Match[str]) -> None:
        self._warn(match, "a barrier", "torch.distributed")

    def _rank(self, match: re.Match[str]) -> int | None:
        """Prefer the rank in the line's prefix, since the message counts only within its group."""
        given = _RANK.search(match.string)
        return int(given[1]) if given and self.builder.rank is None else self.builder.rank

    def _warn(self, match: re.Match[str], collective: str, watchdog: str) -> None:
        warning = Logged(collective=collective, watchdog=watchdog)
        self.builder.found.add_warning(self.builder.printer, self._rank(match), warning)
