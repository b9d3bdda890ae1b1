"""XLA's warning that devices are missing from a rendezvous.

The warning is long and often wrapped, so each of its parts is a header. A warning with no
collective in it says that XLA has spoken, but that no device is missing.
"""

import re

from hangcheck.model.logged import Logged
from hangcheck.observe.dumps.collectives import Speaker
from hangcheck.observe.dumps.format import DumpFormat, header

# ... for `all reduce RendezvousKey{...}` ...
_COLLECTIVE = re.compile(r"for `([a-z][a-z_ -]*[a-z])")


class Xla(DumpFormat):
    signs = ("rendezvous", "has been waiting for", "is unstuck", "may be stuck")
    stands_alone = True

    @property
    def _speaker(self) -> Speaker:
        return self.builder.printer, self.builder.rank

    # Thread is unstuck! Warning above was a false-positive.
    @header(r"Thread is unstuck")
    def _on_unstuck(self, _: re.Match[str]) -> None:
        warnings = self.builder.found.warnings
        if self._speaker in warnings:
            warnings[self._speaker] = Logged(watchdog="XLA")

    # All 2 threads joined the rendezvous, however the leader has not marked the rendezvous as
    @header(r"threads joined the rendezvous")
    def _on_all_joined(self, _: re.Match[str]) -> None:
        self.builder.found.warnings.pop(self._speaker, None)
        self.builder.found.add_warning(*self._speaker, Logged(watchdog="XLA"))

    # This thread has been waiting for `all reduce RendezvousKey{...}` for 20 seconds and may be
    @header(
        r"This thread has been waiting for (?:`|.*may be stuck)|Termination timeout for `"
        r"|threads to join the rendezvous|rendezvous\.cc.*may be stuck"
    )
    def _on_stuck(self, match: re.Match[str]) -> None:
        found = self.builder.found
        earlier = found.warnings.get(self._speaker)
        if earlier and not earlier.collective:  # That warning was taken back, and this one is new.
            del found.warnings[self._speaker]
        name = _COLLECTIVE.search(match.string)
        warning = Logged(collective=name[1] if name else "a collective", watchdog="XLA")
        found.add_warning(*self._speaker, warning)
