"""The watchdog of `with hangcheck.watch():`."""

from typing import TYPE_CHECKING

from hangcheck import console
from hangcheck.guard.watchdog import Watchdog

if TYPE_CHECKING:
    from hangcheck.diagnose import Verdict
    from hangcheck.model.report import Outcome


class BlockWatchdog(Watchdog):
    _is_told = False

    def act(self, outcome: "Outcome", verdict: "Verdict | None") -> None:
        from hangcheck.model import codec
        from hangcheck.render import text

        if self._is_told and outcome != "timeout":
            return
        report, publisher = self.report(self.more["command"], outcome, verdict)
        masked = publisher.masked(report)
        if self.interrupt(message=text.render(masked), report=codec.dumps(masked, indent=None)):
            self._is_told = False
            return
        if outcome != "timeout":  # If the call ever returns, it was no hang; but the time stays up.
            self.channel.take("verdict")
        if not self._is_told and self.channel.phase() == self.phase:
            self._is_told = True
            publisher.publish(report)
            console.complain("the main thread is in native code, where Hang cannot be raised")


WATCHDOG = BlockWatchdog
