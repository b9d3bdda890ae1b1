"""Wake every waiter of a condition, where `notify` wakes only one of them."""

from collections.abc import Iterator

from hangcheck.experiments.cure.draft import Draft
from hangcheck.experiments.cure.hang import LocatedHang

NAME = "notify_all"
KINDS = ("orphaned-wait", "exit-blocked")


def propose(hang: LocatedHang) -> Iterator[Draft]:
    if not hang.waiting_methods & {"wait", "wait_for"}:
        return
    for source in hang.sources.values():
        calls = [call for call in source.method_calls("notify") if not call.node.args]
        for receiver in dict.fromkeys(call.receiver for call in calls):
            draft = Draft(source, f"call `{receiver}.notify_all()` in place of `notify()`")
            for call in (call for call in calls if call.receiver == receiver):
                draft.rename(call.function, "notify_all")
            yield draft
