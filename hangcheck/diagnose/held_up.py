"""Why a request has waited too long. Where no pattern has a witness, the wait itself is told."""

from dataclasses import replace

from hangcheck import causes
from hangcheck.causes import slow, unknown
from hangcheck.causes.finding import Finding, own_line
from hangcheck.graph.progress import advances
from hangcheck.graph.requests import HoldUp
from hangcheck.graph.sets import StuckSet
from hangcheck.graph.walks import follow, named_edges
from hangcheck.model.diagnosis import PLAIN_WAITS, HeldRequest
from hangcheck.model.names import capital
from hangcheck.scene.actors import Actor

_MOST_NAMES = 10


def explain(stuck: StuckSet, hold_up: HoldUp) -> Finding:
    waiter = hold_up.waiter
    finding = causes.beside_main(stuck, with_ends=True)
    if finding is None:
        workers = [actor for actor in stuck.ends if advances(actor)]
        finding = slow.describe(stuck, workers) if workers else unknown.describe(stuck)
    finding = replace(finding, is_idle=False)
    if hold_up.reason == "no worker left":
        finding.summary += " No worker is left for other requests."
    elif hold_up.reason == "blocks loop" and finding.witness[:1] == [waiter]:
        what = "computes" if waiter.is_busy else waiter.wait.text
        if finding.kind in ("unknown", "slow"):
            finding.summary = f"{capital(waiter.title)} {what}{waiter.where}."
        finding.summary += " That blocks the event loop, so no other request is served."
        finding.fix = finding.fix if finding.kind not in PLAIN_WAITS else _off_the_loop(hold_up)
    elif hold_up.reason == "queues" and finding.kind in ("unknown", "slow"):
        if holder := next((actor for actor in stuck.ends if actor is not waiter), None):
            what = "is still at work" if advances(holder) else holder.wait.text
            finding.summary = (
                f"{capital(waiter.title)} {waiter.wait.text}{waiter.where}. It is held up by "
                f"{holder.title}, which {what}{holder.where}."
            )
    return finding


def _off_the_loop(hold_up: HoldUp) -> str:
    line = own_line(hold_up.waiter)
    return f"Take the call at {line} off the loop: await its async form, or use asyncio.to_thread."


def requests_behind(stuck: StuckSet, finding: Finding, others: list[HoldUp]) -> list[HeldRequest]:
    """The requests that are on a finding's chain or wait for it, with one row for each name."""
    core = {*finding.witness, *(a for actor in finding.witness[:8] for a in stuck.path(actor))}
    places = {actor.where for actor in core if actor.user_frame}
    heads = [*core, *(a for a in stuck.graph.actors if a.request and _leads_to(a, core))]
    # Other worker processes may have the very same hang, with a lock of their own.
    heads += [each.head for each in others if each.waiter.where in places]
    rows: dict[str, HeldRequest] = {}
    counted: set[object] = set()
    for actor in sorted(set(heads), key=lambda actor: (-actor.age, actor.key)):
        if (request := actor.request) and not _is_part(actor, heads):
            # One request may have several tasks, and the running one is on its thread's stack too.
            identity = (actor.process.pid, request.key) if request.key else actor
            row = HeldRequest(request.name, request.sort, 0, round(actor.age, 1))
            rows.setdefault(request.name, row).count += identity not in counted
            counted.add(identity)
    return [row for row in rows.values() if row.count][:_MOST_NAMES]


def _leads_to(actor: Actor, core: set[Actor]) -> bool:
    return not core.isdisjoint(follow([actor], named_edges))


def _is_part(actor: Actor, heads: list[Actor]) -> bool:
    parents = (head for head in heads if head.wait.kind == "join" and head.request)
    return any(actor in parent.wait.blocked_by for parent in parents)
