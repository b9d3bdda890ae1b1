"""Follow a wait back to the code that would end it, and ask why that did not happen.

    def finish(job, rows):
        if not rows:
            return          # The function was called, so its callers are not at fault.
        job.done.set()      # This line never ran.

If a function was never called, the question passes to its callers. If an actor is still inside it,
the question passes to that actor's own wait. Each step makes a clue weigh less.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from hangcheck.causes.finding import Finding, is_own_wait
from hangcheck.causes.suspects import reasons
from hangcheck.causes.suspects.clue import Clue, suspect_at
from hangcheck.causes.suspects.reasons import Goal
from hangcheck.graph import requests
from hangcheck.graph.sets import StuckSet
from hangcheck.graph.text.lines import source_of
from hangcheck.model import paths
from hangcheck.model.diagnosis import Suspect
from hangcheck.model.leads import Match, Need, Statement
from hangcheck.model.snapshot import Frame
from hangcheck.scene.actors import Actor
from hangcheck.scene.usage import SUPPLIES, sites_on
from hangcheck.scene.waits import LOCKS

_MATCHES: dict[Match, float] = {"same name": 1.0, "related name": 0.85, "any": 0.5}
_OUTER_FRAME = 0.8
"""A wait that is seen in the frame further out says less than the one that it leads to."""
_NEGLIGIBLE = 0.03
_MOST_ACTORS = 200


def clues(stuck: StuckSet, finding: Finding) -> list[Clue]:
    if not stuck.snapshot.leads.needs:
        return list(_by_sites(stuck, finding))
    search = _Search(stuck)
    for actor, weight in waiters(stuck, finding).items():
        search.ask_actor(actor, weight)
    return [*search.clues, *_never_supplied(stuck, finding), *_never_changed(stuck, finding)]


def _by_sites(stuck: StuckSet, finding: Finding) -> Iterator[Clue]:
    """A dump has no leads, but the files on its stacks may show what would end the wait."""
    for actor in finding.witness[:1] if finding.kind == "orphaned-wait" else ():
        for site in sites_on(stuck.scene, actor.wait, only_sure=True):
            why = f"`{site.target}.{site.method}()` would end the wait."
            yield Clue(0.5, Suspect(site.file, site.line, site.function, why=why))


def _never_supplied(stuck: StuckSet, finding: Finding) -> Iterator[Clue]:
    """The user's own wait, if no line of theirs would end it, and no package has tried to."""
    leads, actor = stuck.snapshot.leads, next(iter(finding.witness), None)
    if finding.kind != "orphaned-wait" or not (actor and actor.user_frame):
        return
    frame, name = actor.user_frame, actor.wait.resource.expression
    place = (frame.file, frame.line, name)
    for need in (each for each in leads.needs if (each.file, each.line, each.expression) == place):
        methods = [each for each in SUPPLIES.get(actor.wait.kind, ()) if each in need.methods]
        suppliers = (leads.statements[index] for index in need.suppliers)
        if methods and need.is_unnamed and all(each.was_called is False for each in suppliers):
            # The standard library's name comes first, and a package may use any of them.
            named = [m for m in methods if "_nowait" not in m][
                : None if actor.called_package else 1
            ]
            calls = " or ".join(f"{method}()" for method in named)
            why = f"Nothing in your code calls {calls}, which would end the wait for `{name}`."
            yield Clue(0.9, suspect_at(stuck.snapshot.system, frame, why))


def _never_changed(stuck: StuckSet, finding: Finding) -> Iterator[Clue]:
    """The user's own loop, if only a flag can end it and no statement of theirs sets that flag."""
    actor = next(iter(finding.witness), None)
    frame = actor and actor.loop_frame
    if not (actor and frame and frame.user and frame.loop and _is_kept_by_loop(actor)):
        return
    place, loop = (frame.file, frame.line, frame.loop.line), frame.loop
    needs = [n for n in stuck.snapshot.leads.needs if (n.file, n.line, n.loop) == place]
    if len(needs) != 1 or needs[0].suppliers or not needs[0].is_unnamed:
        return
    flag = needs[0].expression
    if loop.test.removeprefix("not ") == flag and loop.values.get(flag) in ("True", "False"):
        why = (
            f"This loop goes on for as long as `{flag}` is {loop.values[flag]}, and no statement "
            "was found in your code that changes it."
        )
        source = source_of(stuck.scene, frame.file, loop.line, loop.line).strip()
        suspect = suspect_at(
            stuck.snapshot.system, replace(frame, line=loop.line, source=source), why
        )
        line = paths.at(frame.file, loop.line)
        yield Clue(
            1.0, suspect, f"Change `{flag}` at the point where the loop at {line} should end."
        )


def _is_kept_by_loop(actor: Actor) -> bool:
    """An actor that wakes by itself, or is meant to wait for work, is kept by its loop."""
    return actor.wait.kind in ("sleep", "running") or actor.has_time_limit or actor.wait.is_idle


def waiters(stuck: StuckSet, finding: Finding) -> dict[Actor, float]:
    """One actor of each stack, with how likely its wait is to be the one that should have ended."""
    if any("blocks loop" in a.marks and a.request and a.is_busy for a in finding.witness):
        return {}  # All else waits only because the loop has no turn for it.
    weights = dict.fromkeys(finding.witness if finding.kind != "slow" else (), 1.0)
    # Whoever waits for a lock that no one holds will never go on, wherever the main thread is.
    lost = (a for a in stuck.scene.actors if a.wait.kind == "lock" and not a.wait.awaited)
    at_work = (a for a in stuck.others if stuck.graph.roles[a] == "work")
    # Beside a server's one stuck request, all else is meant to wait.
    bystanders = [] if requests.is_server(stuck.graph) else stuck.scene.actors
    groups = [
        (stuck.ends, 0.95), (lost, 0.9), (stuck.chain, 0.8), (stuck.awaited, 0.6), (at_work, 0.55),
        (bystanders, 0.35),
    ]  # fmt: skip
    for group, weight in groups:
        for actor in group:
            weights.setdefault(actor, weight)
    firsts: dict[tuple[tuple[str, int], ...], Actor] = {}
    for actor in (a for a in weights if not a.was_reported and not _only_hands_on(a, finding)):
        firsts.setdefault(tuple((frame.file, frame.line) for frame in actor.frames), actor)
    return {actor: weights[actor] for actor in list(firsts.values())[:_MOST_ACTORS]}


def _only_hands_on(actor: Actor, finding: Finding) -> bool:
    """Whether a request's task only awaits the task or thread in which its handler runs."""
    is_handed_on = actor.wait.kind in ("join", "future") and bool(actor.wait.blocked_by)
    return bool(actor.task and actor.request) and is_handed_on and actor not in finding.witness


class _Search:
    def __init__(self, stuck: StuckSet) -> None:
        self._stuck, self._leads = stuck, stuck.snapshot.leads
        self.clues: list[Clue] = []
        self._needs: dict[tuple[str, int], list[Need]] = defaultdict(list)
        for need in self._leads.needs:
            self._needs[need.file, need.line].append(need)
        self._inside: dict[tuple[str, str], dict[int, tuple[Actor, Frame]]] = defaultdict(dict)
        """By function, one actor for each line of it at which some actor is."""
        for actor in stuck.scene.actors:
            for frame in actor.frames:
                self._inside[frame.file, frame.name].setdefault(frame.line, (actor, frame))
        self._asked: dict[object, float] = {}
        self._has_lost_processes = any(d.what == "process" for _, d in stuck.scene.deaths)

    def _is_new(self, subject: object, weight: float) -> bool:
        """A subject is asked about again only if it has been reached by a better way."""
        if weight <= self._asked.get(subject, _NEGLIGIBLE):
            return False
        self._asked[subject] = weight
        return True

    def ask_actor(self, actor: Actor, weight: float) -> None:
        if not self._is_new(actor, weight):
            return
        for need, share in self._needs_of(actor):
            # With no statement by the awaited name, one of the others must be meant.
            has_named = any(match != "any" for match in need.suppliers.values())
            for index, match in need.suppliers.items():
                goal = Goal(actor, need, self._leads.statements[index], match)
                # A server has events of its own, which are not those of its handlers.
                is_own = requests.has_request(actor) and is_own_wait(actor)
                if is_own and match == "any" and goal.supplier.module:
                    continue
                fit = _MATCHES[match if has_named else "related name"]
                self._ask_statement(index, weight * share * fit, goal, False)

    def _needs_of(self, actor: Actor) -> Iterator[tuple[Need, float]]:
        wait, share = actor.wait, 1.0
        ending = {*SUPPLIES.get(wait.kind, ()), *SUPPLIES.get(actor.exact_wait.kind, ())}
        is_explained = bool(wait.blocked_by) and wait.kind not in LOCKS
        for frame in actor.frames:
            needs = self._needs.get((frame.file, frame.line), [])
            for need in needs:
                if need.loop:
                    yield need, share * (0.9 if _is_kept_by_loop(actor) else 0.5)
                elif not is_explained:
                    is_that_wait = not ending or share < 1 or ending.intersection(need.methods)
                    yield need, share * (1.0 if is_that_wait else 0.4)
            share *= _OUTER_FRAME if needs else 1

    def _ask_statement(self, index: int, weight: float, goal: Goal, is_unmade: bool) -> None:
        """`is_unmade` says that the statement's call is of a function that was never called."""
        if not self._is_new((index, is_unmade), weight):
            return
        statement, scene = self._leads.statements[index], self._stuck.scene
        namesakes = self._inside[statement.file, statement.name].values()
        inside = [(a, f) for a, f in namesakes if statement.shares_function(f.file, f.name, f.line)]
        if any(frame.line == statement.line for _, frame in inside) and statement is goal.supplier:
            return  # An actor is at this very line, so the line is a wait and no supply.
        was_called, has_run = statement.was_called, statement.has_run
        if inside or statement.function == "<module>" or reasons.is_in_past(scene, statement):
            # If the counters deny that, they are those of a module that was loaded anew.
            was_called, has_run = True, None if was_called is False else has_run
        # No one can tell any more what ran in a process that is gone, such as a lock's holder.
        wait = goal.waiter.wait
        if self._has_lost_processes or (wait.kind == "lock" and wait.resource.is_shared):
            was_called, has_run = was_called or None, has_run or None
        self._ask_inside(statement, inside, weight, goal)
        if failure := reasons.failure_in(scene, statement):
            frame, why, fix = reasons.raised(goal, statement, failure)
            self._add(weight * (0.8 if has_run else 1.0), frame, why, fix)
        if goal.match == "any" and not (was_called or statement.callers):
            return  # Nothing ties this statement to the wait but the name of its method.
        own, callers = _shares(statement, was_called, has_run, bool(inside))
        if is_unmade and was_called and has_run is None:
            # Either the call was bypassed, or it is of another function by the same name.
            own = 0.9 if statement.bypasses and not statement.hands_on else 0.2
        if statement is not goal.supplier and was_called and has_run is not False:
            own *= bool(statement.bypasses)  # A call that was simply made is no news.
        why, fix = reasons.not_done(scene, goal, statement, was_called, has_run)
        self._add(weight * own, statement, why, fix)
        # Of many callers by one name, most are some other class's.
        share = callers / max(1, len(statement.callers) / 2) ** 0.3
        for caller in statement.callers:
            self._ask_statement(caller, weight * share, goal, was_called is False)

    def _ask_inside(
        self, statement: Statement, inside: list[tuple[Actor, Frame]], weight: float, goal: Goal
    ) -> None:
        for actor, frame in (each for each in inside if each[0] is not goal.waiter):
            if actor.wait.kind != "running":
                self._add(weight * 0.3, frame, reasons.held_up(goal, statement, actor), "")
                self.ask_actor(actor, weight * 0.8)

    def _add(self, weight: float, place: Frame | Statement, why: str, fix: str) -> None:
        suspect = suspect_at(self._stuck.snapshot.system, place, why)
        statement = place if isinstance(place, Statement) else None
        self.clues.append(Clue(weight, suspect, fix, statement=statement))


def _shares(
    statement: Statement, was_called: bool | None, has_run: bool | None, is_running: bool
) -> tuple[float, float]:
    """How much of the suspicion stays with a statement, and how much passes to the callers."""
    if was_called is False:
        return 0.25, 0.95
    if statement.bypasses[:1] and statement.bypasses[0].keyword == "except":
        return 0.25, 0.2  # It is no news that a handler of errors did not run.
    # A `raise` that was taken would have shown, so it says little.
    ways = sum(bypass.keyword != "raise" for bypass in statement.bypasses)
    if has_run is False and (ways or not is_running):
        return 1.0 if ways else 0.8, 0.3
    callers = 0.0 if is_running else 0.6
    if not ways:  # The line is still to come, or it ran too early or on another object.
        return 0.35 if statement.bypasses else 0.25, callers
    # The more ways there are round a line, the likelier it is that one of them was taken.
    return (0.45 if has_run else 0.6) + 0.08 * min(ways, 4), callers
