"""Work out which ranks are behind, from how many collectives each has called.

The ranks of a process group call the same collectives in the same order. So a rank whose count is
the lowest has not come to the collective that the others are waiting in. The counts come from
NCCL's log or from Flight Recorder.
"""

from hangcheck.model.logged import Logged

Speaker = tuple[str, int | None]
"""A printer, and the rank that it speaks for if that is known."""


class CollectiveCounts:
    def __init__(self) -> None:
        self.by_group: dict[str, dict[Speaker, int]] = {}
        """For each process group and rank, the number of the last collective that it has called."""

    def record(self, group: str, speaker: Speaker, last_called: int) -> None:
        self.by_group.setdefault(group, {})[speaker] = last_called

    def reached_by_all(self) -> dict[str, int]:
        """Return, for each group, the number of the last collective that every rank has called."""
        return {group: min(counts.values()) for group, counts in self.by_group.items()}

    def compare(self, warnings: dict[Speaker, Logged]) -> dict[Speaker, Logged]:
        """Say of each rank in an uneven group whether it waits or is behind.

        `warnings` are what the watchdogs have said, which may name the collective. A rank that is
        behind in one group but waits in another counts as waiting: the fault did not begin there.
        """
        waiting: dict[Speaker, Logged] = {}
        behind: dict[Speaker, Logged] = {}
        for group, reached in self.reached_by_all().items():
            counts = self.by_group[group]
            ahead = [speaker for speaker, count in counts.items() if count > reached]
            if not ahead:
                continue
            names = (warnings[speaker].collective for speaker in ahead if speaker in warnings)
            # NCCL's count is -1 before the first collective.
            name = next(names, "") or f"collective number {max(reached, 0) + 1}"
            for speaker, count in counts.items():
                if count > reached:
                    collective = warnings.get(speaker, Logged()).collective or name
                    waiting.setdefault(speaker, Logged(collective=collective, watchdog="NCCL"))
                else:
                    behind.setdefault(speaker, Logged(watchdog="NCCL", not_reached=name))
        return behind | waiting
