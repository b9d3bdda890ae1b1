"""Put each hazard in words, at the user's lines. The result is what `--predict` reports."""

from collections.abc import Iterator

from hangcheck import libraries
from hangcheck.model import paths
from hangcheck.model.races import Risk, RiskLine
from hangcheck.model.snapshot import Frame
from hangcheck.observe.files import Files
from hangcheck.observe.ownership import is_in_packages
from hangcheck.races.hazards import ForkHazard, Hazard, RingHazard, WaitHazard, find_hazards
from hangcheck.races.log import Fact, ForkFact, LockKey, Log, Reentry, Stack, TakeFact

CUT_SHORT = "the run used locks in too many ways to follow, so some risks may have been missed"
_MOST_RISKS = 100
_PLURALS = {"thread": "threads", "task": "tasks", "process": "processes"}
_LOCK_MACHINERY = ("threading", "multiprocessing", "asyncio", "contextlib")
_SPAWN_FIX = 'Start the child with multiprocessing.get_context("spawn"), or fork before {}.'


def _stacks_of(fact: Fact) -> Iterator[Stack]:
    """Yield where the fact happened, where its lock was made, and where held locks were taken."""
    yield fact.stack
    if isinstance(fact, TakeFact):
        yield fact.made_at
    for held in fact.held:
        yield held.taken_at


class _RiskWriter:
    def __init__(self, files: Files) -> None:
        self._files = files

    def _frames(self, stack: Stack) -> list[Frame]:
        return [self._files.frame(*site) for site in stack]

    def _user_frame(self, stack: Stack) -> Frame | None:
        return next((frame for frame in self._frames(stack) if frame.user), None)

    def _lock_caller(self, stack: Stack) -> Frame | None:
        """Return the frame that made or took a lock, past the standard library's own frames."""
        frames = self._frames(stack)
        return next(
            (each for each in frames if not is_in_packages(each.module, _LOCK_MACHINERY)), None
        )

    def _line(self, stack: Stack, text: str) -> RiskLine:
        """Attach a text to the stack's line of the user's code, or else to its innermost line."""
        frame = self._user_frame(stack) or next(iter(self._frames(stack)), Frame("<native>", 0, ""))
        return RiskLine(frame.file, frame.line, frame.function, frame.source, text)

    def _where_taken(self, fact: Fact, lock: LockKey) -> str:
        stack = next(held.taken_at for held in fact.held if held.lock == lock)
        line = self._line(stack, "")
        return paths.at(line.file, line.line)

    def _lock_name(self, take: TakeFact) -> str:
        maker = self._lock_caller(take.made_at)
        if maker and not maker.user:
            return f"a lock inside {maker.module.partition('.')[0]}"
        # The probe first sees an asyncio lock when it is taken, and so not where it is made.
        if maker and take.lock[0] != "task":
            return f"the lock made at {paths.at(maker.file, maker.line)}"
        return "a lock"

    def concerns_user(self, hazard: Hazard) -> bool:
        """Return False for a hazard that lies wholly inside a library.

        A fork must come from the user's code. Otherwise that code must make or take one of the
        locks itself, or lead to each of the facts.
        """
        if isinstance(hazard, ForkHazard):
            return self._user_frame(hazard.fork.stack) is not None
        callers = (self._lock_caller(stack) for fact in hazard.facts for stack in _stacks_of(fact))
        uses_lock_itself = any(caller and caller.user for caller in callers)
        return uses_lock_itself or all(self._user_frame(fact.stack) for fact in hazard.facts)

    def describe_hazard(self, hazard: Hazard) -> Risk:
        if isinstance(hazard, RingHazard):
            return self._describe_ring(hazard.facts)
        if isinstance(hazard, WaitHazard):
            return self._describe_wait(hazard)
        return self._describe_fork(hazard)

    def _describe_ring(self, takes: tuple[TakeFact, ...]) -> Risk:
        lines = []
        for index, take in enumerate(takes):
            since = self._where_taken(take, takes[index - 1].lock)
            text = f"{take.actor} takes {self._lock_name(take)}, holding another since {since}"
            lines.append(self._line(take.stack, text))
        actors = _PLURALS[takes[0].lock[0]]
        if len(takes) == 2:
            summary = f"Two {actors} take two locks in opposite orders."
        else:
            summary = f"{len(takes)} {actors} take {len(takes)} locks in orders that make a ring."
        is_one_line = len({str(line) for line in lines}) == 1
        if is_one_line:
            fix = "Sort the objects by a fixed key, such as id(), before taking their locks."
        else:
            fix = "Take the locks in one order everywhere, or release one before taking the next."
        return Risk("lock-cycle", summary, lines, fix)

    def _describe_wait(self, hazard: WaitHazard) -> Risk:
        wait, take = hazard
        since = self._where_taken(wait, take.lock)
        lines = [
            self._line(wait.stack, f"{wait.actor} waits, holding the lock that it took at {since}"),
            self._line(take.stack, f"{take.actor} takes that lock before it ends the wait"),
        ]
        summary = f"{wait.actor} waits for {wait.awaited}, holding a lock that {take.actor} needs."
        return Risk("lock-cycle", summary, lines, "Release the lock before waiting.")

    def _describe_fork(self, hazard: ForkHazard) -> Risk:
        fork, in_parent, in_child = hazard
        lock = self._lock_name(in_parent)
        lines = [
            self._line(fork.stack, f"{fork.actor} forks"),
            self._line(in_parent.stack, f"{in_parent.actor} may hold {lock} at that moment"),
            self._line(in_child.stack, "the child takes its copy, which no one would release"),
        ]
        summary = "A process is forked while another thread uses a lock that the child takes."
        return Risk("fork-after-init", summary, lines, _SPAWN_FIX.format("that thread starts"))

    def describe_fork_after_runtimes(self, fork: ForkFact) -> Iterator[Risk]:
        """Yield a risk for each native runtime that had started before a fork of the user's."""
        safe_forkers = list(libraries.known().with_trait("forks safely"))
        is_safe = any(
            is_in_packages(frame.module, safe_forkers) for frame in self._frames(fork.stack)
        )
        if is_safe or not self._user_frame(fork.stack):
            return
        for name, started_at in fork.runtimes.items():
            lines = [self._line(fork.stack, f"{fork.actor} forks")]
            if started_at:
                lines.append(self._line(started_at, f"{name} starts its threads"))
            summary = f"A process is forked after {name} has started, and hangs if it uses {name}."
            yield Risk("fork-after-init", summary, lines, _SPAWN_FIX.format(f"{name}'s first use"))

    def describe_reentry(self, reentry: Reentry) -> Risk:
        name, call, given_at = reentry
        lines = [self._line(call, f"the callback calls {name}")]
        if self._user_frame(given_at):
            lines.append(self._line(given_at, f"a callback is handed to {name}"))
        summary = f"A host callback uses {name}, whose work may have to wait for that callback."
        return Risk("callback-deadlock", summary, lines, "Use only numpy inside the callback.")


def _all_risks(log: Log, writer: _RiskWriter) -> Iterator[Risk]:
    seen = set()
    for hazard in find_hazards(log):
        key = (type(hazard), frozenset(tuple(fact.stack) for fact in hazard.facts))
        if key not in seen and writer.concerns_user(hazard):
            yield writer.describe_hazard(hazard)
        seen.add(key)
    last_fork_by_stack = {tuple(fork.stack): fork for fork in log.forks if fork.runtimes}
    for fork in last_fork_by_stack.values():
        yield from writer.describe_fork_after_runtimes(fork)
    yield from map(writer.describe_reentry, log.reentries)


def find_risks(log: Log, files: Files) -> list[Risk]:
    """Return the risks of a hang that the log shows, with one for each kind and set of lines."""
    distinct: dict[tuple[str, frozenset[str]], Risk] = {}
    for risk in _all_risks(log, _RiskWriter(files)):
        distinct.setdefault((risk.kind, frozenset(map(str, risk.lines))), risk)
    return list(distinct.values())[:_MOST_RISKS]
