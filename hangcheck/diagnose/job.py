"""Compare the ranks of a job, and name those that hold up the rest."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace

from hangcheck.diagnose.ranks import Rank
from hangcheck.model import paths
from hangcheck.model.diagnosis import Diagnosis, Kind, Link, Place, RankGroup
from hangcheck.model.job import RankState
from hangcheck.model.names import capital

# A culprit that is stuck for one of these reasons is an earlier cause than the mismatch.
_OWN_CAUSES = (
    "fork-after-init", "callback-deadlock", "lock-cycle", "self-deadlock", "abandoned-lock",
    "pool-starvation", "pipe-deadlock", "dead-worker", "gil-held", "stopped",
)  # fmt: skip
_ALL_ALIKE = " Every rank is at the same place, so none stands out."
_MOST_SPANS, _MOST_GROUPS = 8, 50


@dataclass(slots=True, eq=False)
class Group:
    """A group has the ranks that do the same thing at the same lines. The first stands for all."""

    state: RankState
    local: Diagnosis | None
    ranks: list[int]

    @property
    def subject(self) -> str:
        return f"rank{'s' * (len(self.ranks) > 1)} {spans(self.ranks)}"

    @property
    def predicate(self) -> str:
        state = self.state
        return state.text if len(self.ranks) == 1 else state.plural or f"(each {state.text})"

    @property
    def place(self) -> Place | None:
        at = self.state.place
        return at and Place(at.file, at.line, at.function, at.source)

    @property
    def has_own_cause(self) -> bool:
        return self.state.status == "elsewhere" and bool(
            self.local and self.local.kind in _OWN_CAUSES
        )

    def __str__(self) -> str:
        return f"{self.subject} {self.predicate}{f' at {self.place}' if self.place else ''}"


def spans(ranks: Iterable[int], most: int = _MOST_SPANS) -> str:
    """`0-2,4-63`."""
    runs: list[list[int]] = []
    for rank in sorted(ranks):
        if runs and runs[-1][1] == rank - 1:
            runs[-1][1] = rank
        else:
            runs.append([rank, rank])
    words = [str(first) if first == last else f"{first}-{last}" for first, last in runs[:most]]
    return ",".join(words) + (",…" if len(runs) > most else "")


def _grouped(ranks: list[Rank]) -> list[Group]:
    groups: dict[Hashable, Group] = {}
    for state, local in sorted(ranks, key=lambda rank: rank.state.rank):
        key = (state.status, state.text, state.stack, local.kind if local else "")
        groups.setdefault(key, Group(state, local, [])).ranks.append(state.rank)
    return sorted(groups.values(), key=lambda group: -len(group.ranks))


def _urgency(group: Group) -> tuple[int, bool]:
    order = ("dead", "own", "elsewhere", "exited", "missing", "working", "collective")
    unexplained = group.local is not None and group.local.kind == "unknown"
    return order.index("own" if group.has_own_cause else group.state.status), unexplained


def _culprits(groups: list[Group]) -> list[Group]:
    absent = [group for group in groups if group.state.status != "collective"]
    if len(absent) == len(groups):  # Nobody waits in a collective, so those who ended are done.
        absent = [group for group in absent if group.state.status != "exited"]
    working = [group for group in absent if group.state.status == "working"]
    if working:
        proven = [g for g in absent if g.local and g.local.certainty == "proven"]
        absent = (
            [g for g in absent if g.has_own_cause or g.state.status == "dead"] or proven or working
        )
    return sorted(absent or groups[1:], key=_urgency)


def _chain(waiting: list[Group], culprits: list[Group]) -> list[Link]:
    def row(group: Group, parent: int | None) -> Link:
        return Link(group.predicate, parent, group.state.actor, group.subject, group.place)

    rows = [row(group, None) for group in reversed(waiting[:3])]
    parent = len(rows) - 1 if rows else None
    for group in culprits[:5]:
        rows.append(row(group, parent))
        if group is culprits[0] and group.local and group.state.status == "elsewhere":
            shift = len(rows)
            rows += [
                replace(
                    link,
                    parent=shift - 1 if link.parent is None else link.parent + shift,
                    back=None if link.back is None else link.back + shift,
                )
                for link in group.local.chain
            ]
    return rows


def diagnose_job(ranks: list[Rank]) -> Diagnosis:
    groups = _grouped(ranks)
    culprits = _culprits(groups)
    blamed = set(culprits)
    others = [group for group in groups if group not in blamed]
    waiting = [group for group in others if group.state.status == "collective"]
    told = waiting[:1] + culprits[:2] or groups[:2]
    more = f"; {len(groups) - len(told)} more groups differ" if len(groups) > len(told) + 1 else ""
    summary = capital("; ".join(map(str, told))) + more + "."
    result = Diagnosis("unknown", "unknown", summary, chain=_chain(waiting, culprits))
    result.ranks = sorted(rank for group in culprits for rank in group.ranks)
    result.groups = [
        RankGroup(spans(g.ranks, 64), len(g.ranks), g.predicate, g.place, g in blamed, g.ranks[0])
        for g in (culprits + others)[:_MOST_GROUPS]
    ]
    result.blame = next((g.state.place for g in culprits[:1] + waiting if g.place), None)
    if culprits:
        _explain(result, culprits[0], waiting)
    elif waiting and waiting[0].state.paired:
        result.kind, result.certainty = "collective-mismatch", "likely"
        result.summary += " Each waits for another to make the opposite call, and none does."
        result.evidence = ["Such a call returns only once its peer has made the other one."]
        result.fixes = _for_line(waiting[0], waiting[0].state.fix or "Let one side receive first.")
    elif waiting:
        result.summary += _ALL_ALIKE
        result.evidence = [
            "Check that the ranks are in the same iteration and pass the same shapes, and that "
            "the hosts can reach each other."
        ]
    return result


def has_no_culprit(diagnosis: Diagnosis) -> bool:
    """Whether it is of a job whose ranks all look alike."""
    return len(diagnosis.groups) == 1 and not diagnosis.ranks and diagnosis.kind == "unknown"


def blame_by_counts(diagnosis: Diagnosis, behind: list[int]) -> None:
    """NCCL's counts tell apart ranks that are on one line, but in different iterations."""
    if behind and has_no_culprit(diagnosis):
        who = f"rank {behind[0]} has" if len(behind) == 1 else f"ranks {spans(behind)} have"
        told = f" By NCCL's own counts, {who} called fewer collectives than the others."
        diagnosis.summary = diagnosis.summary.replace(_ALL_ALIKE, "") + told
        diagnosis.kind, diagnosis.certainty, diagnosis.ranks = (
            "collective-mismatch",
            "likely",
            behind,
        )
        diagnosis.evidence = []


def _for_line(group: Group, advice: str) -> list[str]:
    is_users = group.place and not paths.library_module(group.place.file)
    return [f"For {group.place}: {advice}"] if is_users else []


def _explain(result: Diagnosis, culprit: Group, waiting: list[Group]) -> None:
    status, local = culprit.state.status, culprit.local
    kinds: dict[str, Kind] = {"working": "slow", "dead": "dead-worker"}
    result.kind, result.certainty = kinds.get(status, "collective-mismatch"), "likely"
    if status == "working":
        result.ranks = result.ranks if waiting else []
        return
    result.doubts = ["The ranks wait on the network, so a peer or a timeout could still wake them."]
    cures = (group.state.fix for group in (*waiting, culprit))
    same_order = (
        "Make every rank call its collectives in the same order: move this one out of the branch, "
        "loop or early return that only some take."
    )
    result.fixes = _for_line(next(iter(waiting), culprit), next(filter(None, cures), same_order))
    if status == "dead":
        result.fixes = [
            f"See the output of {culprit.subject} for why, and end the job when a rank dies."
        ]
    elif status == "missing":
        result.fixes = [
            f"Check that {culprit.subject} started, and could write to the job's folder. "
            "If each host has a folder of its own, copy them into one and run `hangcheck merge`."
        ]
    elif status == "collective" and waiting and len(waiting[0].ranks) == len(culprit.ranks):
        result.evidence = ["The groups are equally large, so either may be the one that strayed."]
    elif local and status == "elsewhere":
        result.evidence = [f"{capital(culprit.subject)} on its own: {local.kind}. {local.summary}"]
        if culprit.has_own_cause or not waiting:
            result.kind, result.blame, result.fixes = local.kind, local.blame, local.fixes
            result.evidence += local.evidence
            result.suspects = local.suspects
            result.stuck, result.others = local.stuck, local.others
        if not waiting:
            result.certainty, result.doubts, result.idle = local.certainty, local.doubts, local.idle
