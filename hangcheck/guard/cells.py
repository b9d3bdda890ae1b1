"""The watchdog of `%load_ext hangcheck`. The kernel is never signalled or ended.

The watchdog writes to the kernel's stderr, which the kernel passes on to the running cell.
"""

from typing import TYPE_CHECKING

from hangcheck import console
from hangcheck.guard.watchdog import Watchdog
from hangcheck.monitor.incidents import Event

if TYPE_CHECKING:
    from hangcheck.diagnose import Verdict
    from hangcheck.model.report import Outcome

_LEFT = "The kernel was left alone. Interrupt it to get it back, or restart it."
_GOES_ON = "The cell was left alone, since it may yet go on."


class CellWatchdog(Watchdog):
    _told: tuple[int, str] = (0, "")

    def act(self, outcome: "Outcome", verdict: "Verdict | None") -> None:
        self._show(verdict)

    def tell(self, event: Event) -> None:
        if not event.is_unexplained:  # The user can see that the cell runs, and needs a cause.
            self._show(event.verdict)

    def _show(self, verdict: "Verdict | None") -> None:
        if (
            verdict is None
            or (told := (self.phase.number, verdict.diagnosis.summary)) == self._told
        ):
            return
        self._told = told
        report, publisher = self.report(["notebook"], "observed", verdict)
        if self.channel.phase() == self.phase:
            view = publisher.view(publisher.save(report), 2)
            console.say(f"{view}\n\n{_LEFT if verdict.hung or verdict.proven else _GOES_ON}")


WATCHDOG = CellWatchdog
