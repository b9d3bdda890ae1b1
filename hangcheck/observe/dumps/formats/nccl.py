"""What torch.distributed logs when a collective times out: NCCL's watchdog, and gloo."""

import re

from hangcheck.model.logged import Logged
from hangcheck.observe.dumps.format import Format, header

_RANK = re.compile(r"Rank (\d{1,9})\]")
_GROUP = re.compile(r"\[PG (?:ID \d+ PG GUID )?(\w+)")


class Nccl(Format):
    signs = ("WorkNCCL(", "Timed out ", "monitoredBarrier", "ast enqueued ")
    aside = True

    # [Rank 2] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=412, OpType=ALLREDUCE,
    @header(r"(?:imeout|imed out)\W.*?WorkNCCL\((?:SeqNum=(\d{1,20}), )?OpType=(\w+)")
    def _watchdog(self, match: re.Match[str]) -> None:
        name = match[2].strip("_").lower() + (f" number {match[1]}" if match[1] else "")
        self._warn(match, name, "NCCL")

    # [PG ID 0 PG GUID 0(default_pg) Rank 2] ... Last enqueued NCCL work: 411, last completed NCCL
    @header(r"ast enqueued (?:NCCL )?work: (-?\d{1,20}), last completed")
    def _counts(self, match: re.Match[str]) -> None:
        group = _GROUP.search(match.string)
        if (rank := self._rank(match)) is not None:
            name = group[1] if group else ""
            self.sheet.found.count(name, self.sheet.source, rank, int(match[1]))

    # [gloo/transport/tcp/unbound_buffer.cc:81] Timed out waiting 1800000ms for recv operation to
    @header(r"Timed out waiting \d+ms for (?:recv|send) operation")
    def _gloo(self, match: re.Match[str]) -> None:
        self._warn(match, "a collective", "gloo")

    # [Rank 0]: Ranks 1 failed to pass monitoredBarrier in 2000 ms
    @header(r"failed to pass monitoredBarrier|Timed out initializing process group")
    def _barrier(self, match: re.Match[str]) -> None:
        self._warn(match, "a barrier", "torch.distributed")

    def _rank(self, match: re.Match[str]) -> int | None:
        """The message counts ranks within its own group, and torchrun's prefix within the job."""
        given = _RANK.search(match.string)
        return int(given[1]) if given and self.sheet.rank is None else self.sheet.rank

    def _warn(self, match: re.Match[str], name: str, watchdog: str) -> None:
        warning = Logged(collective=name, watchdog=watchdog)
        self.sheet.found.warn(self.sheet.source, self._rank(match), warning)
