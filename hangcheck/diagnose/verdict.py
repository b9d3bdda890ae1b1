"""The one entry to diagnosis, for a run, an attached process and a dump alike."""

from functools import cached_property
from typing import NamedTuple

from hangcheck import libraries
from hangcheck.causes.suspects.stacks import tell_all
from hangcheck.causes.suspects.supply import waiters
from hangcheck.diagnose.debug import log_edges
from hangcheck.diagnose.describe import describe
from hangcheck.diagnose.job import diagnose_job
from hangcheck.diagnose.program import Program
from hangcheck.diagnose.ranks import Rank, absent_ranks, rank_leaders, rank_state
from hangcheck.graph import outside, progress, requests
from hangcheck.graph.build import build_scene
from hangcheck.graph.graph import Graph
from hangcheck.graph.proof import Obstacle, Proof
from hangcheck.graph.roles import Role, find_roles
from hangcheck.graph.sets import StuckSet
from hangcheck.graph.wakers import is_owned
from hangcheck.model.diagnosis import Diagnosis
from hangcheck.model.job import RankState
from hangcheck.model.snapshot import Process, Snapshot
from hangcheck.scene.actors import Actor
from hangcheck.scene.library import Libraries
from hangcheck.scene.waits import LOCKS

Signature = frozenset[tuple[str, str]]
"""Some actors, each with the place where it waits: equal for as long as none of them goes on."""

_DISTANT = 5
_MOST_CAUSES = 3


class Stall(NamedTuple):
    """What a close look knows and a glance, which reads no reach, does not."""

    chain: Signature = frozenset()
    """The main thread and those whom it needs. No ticker or listener is of use to them."""
    is_cut_off: bool = False
    """No working actor is of use to them either."""


def _entry(actor: Actor) -> tuple[str, str]:
    return actor.key, " ".join(f"{frame.file}:{frame.line}" for frame in actor.user_frames)


def _signature(actors: list[Actor]) -> Signature:
    return frozenset(map(_entry, actors))


class Verdict:
    """The answers that one snapshot gives, each worked out when it is first asked for."""

    def __init__(self, snapshot: Snapshot, known: Libraries | None = None) -> None:
        self.snapshot, self._known = snapshot, known

    @cached_property
    def _whole(self) -> Program:
        scene = build_scene(self.snapshot, self._known or libraries.known())
        root = next(iter(self.snapshot.processes), None) or Process(0)
        graph = Graph(scene, find_roles(scene), root)
        log_edges(graph)
        return Program(graph, Proof(StuckSet(graph, graph.mains, [])))

    @property
    def actors(self) -> list[Actor]:
        return self._whole.graph.scene.actors

    def role(self, actor: Actor) -> Role:
        return self._whole.graph.roles[actor]

    @cached_property
    def _ranks(self) -> dict[int, Program]:
        """A program for each rank, if the tree is a launcher with a job beneath it."""
        leaders, whole = rank_leaders(self.snapshot), self._whole
        if len(leaders) == 1 and next(iter(leaders.values())) is self.snapshot.processes[0]:
            return {}
        return {
            rank: Program(Graph(whole.graph.scene, whole.graph.roles, process), whole.proof)
            for rank, process in sorted(leaders.items())
        }

    @property
    def _programs(self) -> list[Program]:
        return list(self._ranks.values()) or [self._whole]

    @property
    def obstacles(self) -> list[Obstacle]:
        """What stands in the way of a proof. With no obstacle, every actor is proven stuck."""
        return self._whole.proof.obstacles

    @cached_property
    def hung(self) -> bool:
        """Whether it is proven that the program will never do anything more, beyond ticking."""
        return not self.obstacles or (bool(self.proven) and self._whole.only_ticks)

    @cached_property
    def proven(self) -> list[Signature]:
        """Each proven stuck set that has a cause, by its blocking actors."""
        causes = self._whole.causes if self._whole.proof.stuck else []
        return [_signature(cause.blocking_actors) for cause in causes if cause.proven]

    @property
    def holds_up_main(self) -> bool:
        """The main thread, or the task that it runs, is in a proven stuck set with a cause."""
        return bool(self.proven) and self._whole.is_held_up

    @cached_property
    def candidates(self) -> Signature:
        """The blocking actors of the stuck sets that a closer look might prove."""
        return _signature(
            [actor for cause in self._whole.candidate_causes for actor in cause.blocking_actors]
        )

    @property
    def candidates_have_settled(self) -> bool:
        """Whether the blocking actors of some such set have not moved since an earlier look."""
        groups = (cause.blocking_actors for cause in self._whole.candidate_causes)
        return any(all(a.activity and not a.has_moved for a in group) for group in groups)

    @property
    def candidates_await_holder(self) -> bool:
        """Whether a candidate waits for a lock or a slot, as a healthy actor seldom does."""
        return any(
            a.wait.kind == "lock" or a.wait.relation == "slot" for a in self._whole.candidate_actors
        )

    @property
    def has_stalled_locks(self) -> bool:
        """Some actor awaits a lock whose holder gets nowhere, though perhaps only for a moment."""
        stalled = self._whole.progress.stalled
        return self.diagnosis.kind == "slow" and any(a.wait.kind == "lock" for a in stalled)

    @property
    def awaits_locks(self) -> bool:
        return any(actor.wait.kind in LOCKS or actor.wait.blocked_by for actor in self.actors)

    @property
    def main_awaits_lock(self) -> bool:
        return any(actor.wait.kind in LOCKS for actor in self._whole.graph.mains)

    @property
    def deadlocks(self) -> list[tuple[list[int], Diagnosis]]:
        """The stuck sets beside the main thread, each with the ids of its threads."""
        whole = self._whole
        return [
            (
                [a.thread.tid for a in cause.finding.witness if a.thread],
                describe(whole, cause, False),
            )
            for cause in whole.faults
            if cause.finding.kind != "orphaned-wait"
        ]

    @property
    def is_server(self) -> bool:
        return requests.is_server(self._whole.graph)

    @property
    def held_up(self) -> dict[tuple[str, str], float]:
        """The actors whose waits are to be told if they last, with the seconds so far."""
        return {_entry(each.waiter): each.seconds for each in reversed(self._whole.hold_ups)}

    def harmless_tasks(self, seconds: float) -> set[tuple[int, int]]:
        """The pids and keys of the tasks that have waited this long, and are not held up."""
        held = {actor for each in self._whole.hold_ups for actor in (each.head, each.waiter)}
        old = (a for a in self.actors if a not in held and max(a.waited, a.age) >= seconds)
        return {(a.process.pid, a.task.key) for a in old if a.task and a.wait.kind != "loop"}

    def by_cause(self, held_up: Signature) -> list[Signature]:
        """Sort held-up actors into those with one cause, the longest wait first."""
        groups: dict[str, set[tuple[str, str]]] = {}
        known: dict[str, str] = {}  # Waits at one place are taken to have one cause.
        for each in self._whole.hold_ups:
            if (entry := _entry(each.waiter)) in held_up:
                if entry[1] not in known:
                    known[entry[1]] = self.about(frozenset([entry])).fingerprint
                groups.setdefault(known[entry[1]], set()).add(entry)
        return list(map(frozenset, groups.values()))

    @property
    def stall(self) -> Stall:
        """What to remember of a close look that has found no progress."""
        chain = [a for a in self._whole.main.chain if a.wait.kind != "loop"]
        found = self._whole.progress
        awaits_clients = found.main_only_serves and not self._whole.faults
        return Stall(_signature(chain), found.is_cut_off and not awaits_clients)

    def stands(self, signature: Signature) -> bool:
        """Whether these actors are all still where they were, and none has advanced."""
        resting = [a for a in self.actors if a.activity and not progress.advances(a)]
        return bool(signature) and signature <= _signature(resting)

    def progresses_despite(self, stall: Stall) -> bool:
        """A close look lasts a moment, so it cannot discount work that merely paused in it."""
        works = not stall.is_cut_off and self._whole.progress.has_real_workers
        return self.progressing and (works or not self.stands(stall.chain))

    def has_moved_on(self, signature: Signature) -> bool:
        """Whether one of these actors is still there, and somewhere else."""
        places = dict(_signature(self.actors))
        return any(places.get(actor, place) != place for actor, place in signature)

    def still_holds(self, signature: Signature, seconds: float) -> bool:
        """Whether one of these actors has been in its wait for this long, or another is held there.

        An actor counts by its age alone, since a look may catch a poller between two tries.
        """
        keys, places = dict(signature), set(dict(signature).values())
        if any(a.key in keys and a.user_frame and a.waited >= seconds for a in self.actors):
            return True
        old = (entry for entry, age in self.held_up.items() if age >= seconds)
        return any(key in keys or place in places for key, place in old)

    def has_all(self, signature: Signature) -> bool:
        """Whether these actors are all still there, and where they were."""
        return signature <= _signature(self.actors)

    @property
    def wants_reach(self) -> list[Actor]:
        """Live actors whose reach has not been read, and decides a proof or their own progress."""
        whole = self._whole
        found = [
            actor for program in self._programs for actor in program.progress.unjudged_services
        ]
        if self.obstacles and (candidate_actors := whole.candidate_actors):
            # Only a main thread or a task can be woken from another process with no shared thing.
            local = all(
                a.thread and not a.is_main and not a.wait.resource.is_shared
                for a in candidate_actors
            )
            pids = {actor.process.pid for actor in candidate_actors}
            found += [
                actor
                for actor in self.actors
                if actor not in whole.proof.candidates and (not local or actor.process.pid in pids)
            ]
        return [a for a in dict.fromkeys(found) if a.frames and a.reach is None]

    @property
    def wants_handler_reach(self) -> list[Process]:
        """Processes whose signal handlers have not been followed, and could decide a proof."""
        proof = self._whole.proof
        unread = [p for p in proof.with_handlers if p.handlers and p.handler_reach is None]
        only_those = all(obstacle.dormant and not obstacle.actor for obstacle in self.obstacles)
        return unread if unread and self.obstacles and (only_those or self.candidates) else []

    def may_await(self, signal: str) -> bool:
        """The program may be healthy, and only waiting for this very signal."""
        names = {name for each in self._whole.main.signals.values() for name in each}
        return signal in names or any(obstacle.dormant for obstacle in self.obstacles)

    @property
    def parked(self) -> Actor | None:
        """The actor in which the program waits for a signal, if nothing else of it runs."""
        main, whole = self._whole.main, self._whole
        resting = {*main.signals, *main.parks, *(a for a in main.ends if a.wait.kind == "signal")}
        is_still = all(obstacle.actor in resting for obstacle in self.obstacles)
        is_still &= not any(actor.syscall and actor.syscall.timed for actor in resting)
        is_meant = not self.snapshot.must_finish and whole.causes[0].finding.is_idle
        return next((a for a in main.ends if a in resting), None) if is_still and is_meant else None

    @property
    def needs_only_holders(self) -> bool:
        """Whether all candidates are threads behind `with` blocks, which needs little reach."""
        scene, candidates = self._whole.graph.scene, self._whole.candidate_actors
        are_threads = bool(candidates) and all(a.thread and not a.is_main for a in candidates)
        return are_threads and all(a.wait.kind == "join" or is_owned(scene, a) for a in candidates)

    @property
    def idlers(self) -> list[tuple[int, int]]:
        """Process and thread ids of the idle workers, tickers and listeners."""
        roles = self._whole.graph.roles
        return [
            (a.process.pid, a.thread.tid)
            for a in self.actors
            if a.thread and roles[a] != "work" and a.wait.kind != "lock" and not a.wait.blocked_by
        ]

    @property
    def dormant(self) -> bool:
        """Whether the program stands wholly still, until a Ctrl-C or a distant timer."""
        if not self.snapshot.complete or not all(a.thread.still for a in self.actors if a.thread):
            return False
        timed = [o.actor for o in self.obstacles if not (o.dormant or o.is_unseen_alarm)]
        if not all(actor and actor.syscall and actor.syscall.left > _DISTANT for actor in timed):
            return False
        # It takes time to tell a stuck set with no proof from a moment's contention.
        beside = set(self.actors).difference(self._whole.main.awaited)
        contends = any(a.wait.blocked_by or a.wait.kind in LOCKS or a.is_at_a_job for a in beside)
        return not timed or not (contends or self.candidates)

    @cached_property
    def progressing(self) -> bool:
        return any(program.progressing for program in self._programs)

    @property
    def main_works(self) -> bool:
        """The main thread itself makes progress in the user's code, so a look at it may do."""
        whole = self._whole
        own = [actor for actor in whole.graph.mains if actor.user_frame and progress.moves(actor)]
        works = any(actor in whole.progress.workers for actor in own)
        return not self._ranks and works and not whole.progress.main_only_serves

    @cached_property
    def wants_native(self) -> list[Process]:
        """Processes with a wait that native frames would explain."""
        unclear = [a.process for a in self.actors if "unclear" in a.marks]
        native = [a for a in self._whole.main.awaited if a.exact_wait.kind == "native" and a.frames]
        unclear += [a.process for a in native if a.thread and not a.thread.native]
        return list({process.pid: process for process in unclear}.values())

    @property
    def only_native_missing(self) -> bool:
        """Whether native frames could turn this into a proof, of the whole or of a stuck set."""
        unclear = [o.actor is not None and "unclear" in o.actor.marks for o in self.obstacles]
        if not any(unclear) or all(unclear):
            return any(unclear)
        return bool(self.candidates) and not self.proven and not self.wants_reach

    @property
    def wants_leads(self) -> list[Actor]:
        """The actors whose waits some code should have ended, the most telling first."""
        causes = [cause for program in self._programs for cause in program.causes]
        causes[1:1] = map(self._whole.cause_of, self._whole.hold_ups[:1])
        wanted = (each for each in causes[:_MOST_CAUSES] if not tell_all(each.stuck, each.finding))
        return list(dict.fromkeys(a for stuck, found, _ in wanted for a in waiters(stuck, found)))

    def described_anew(self) -> "Verdict":
        """Keep the graph and drop the diagnosis, after a change that only the latter shows."""
        vars(self).pop("diagnosis", None)
        return self

    @property
    def blockers(self) -> list[tuple[int, int]]:
        """Process and thread ids: the whole is not proven while any of these stays in its wait."""
        actors = (obstacle.actor for obstacle in self.obstacles if obstacle.actor)
        return [
            (a.process.pid, a.thread.tid) for a in actors if a.thread and "unclear" not in a.marks
        ]

    @cached_property
    def awaited(self) -> set[int]:
        """The pids on the main thread's chain."""
        return {actor.process.pid for actor in self._whole.main.awaited}

    @property
    def stuck_mains(self) -> set[int]:
        """The pids of the processes whose main thread is proven stuck."""
        return {a.process.pid for a in self._whole.proof.stuck if a.is_main}

    @property
    def helpers(self) -> set[int]:
        """The pids of processes that only assist the program, such as a resource tracker."""
        return {actor.process.pid for actor in self.actors if "helper" in actor.marks}

    @property
    def in_debugger(self) -> bool:
        return any(map(outside.in_debugger, self.actors))

    def as_rank(self, rank: int) -> RankState:
        """The whole tree, as one rank of a job that spans several."""
        return rank_state(rank, self._whole, self.diagnosis)

    def about(self, signature: Signature) -> Diagnosis:
        """The diagnosis of one of the `proven` sets, or of actors that are `held_up`."""
        whole = self._whole
        for cause in (*whole.causes, *whole.faults):
            if cause.proven and _signature(cause.blocking_actors) == signature:
                return describe(whole, cause, self.hung)
        for each in (each for each in whole.hold_ups if _entry(each.waiter) in signature):
            return describe(whole, whole.cause_of(each), self.hung)
        return self.diagnosis

    @cached_property
    def diagnosis(self) -> Diagnosis:
        whole, ranks = self._whole, []
        for rank, program in self._ranks.items():
            local = describe(program, program.causes[0], self.hung)
            ranks.append(Rank(rank_state(rank, program, local), local))
        if any(rank.state.status == "collective" for rank in ranks):
            world = max(program.graph.processes[0].world for program in self._programs)
            return diagnose_job(ranks + absent_ranks(whole.graph.scene, set(self._ranks), world))
        if ranks and self.obstacles and not any(main.user_frame for main in whole.graph.mains):
            return diagnose_job(ranks)  # A launcher's own polling says nothing.
        return describe(whole, whole.causes[0], self.hung)


def diagnose(snapshot: Snapshot, known: Libraries | None = None) -> Diagnosis:
    return Verdict(snapshot, known).diagnosis
