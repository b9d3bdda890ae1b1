"""Put each hazard in words, at the user's lines."""

from collections.abc import Iterator

from hangcheck import libraries
from hangcheck.model import paths
from hangcheck.model.races import Risk, RiskLine
from hangcheck.model.snapshot import Frame
from hangcheck.observe.files import Files
from hangcheck.observe.ownership import is_named
from hangcheck.races import hazards
from hangcheck.races.log import Fact, Log, Stack

CUT_SHORT = "there was too much to follow, so some risks may have been missed"
_MOST_RISKS = 100
_ACTORS = {"thread": "threads", "task": "tasks", "process": "processes"}
_SPAWN = 'Start the child with multiprocessing.get_context("spawn"), or fork before {}.'


class _Words:
    def __init__(self, files: Files) -> None:
        self._files = files

    def frames(self, stack: Stack) -> list[Frame]:
        return [self._files.frame(*site) for site in stack]

    def own(self, stack: Stack) -> Frame | None:
        return next((frame for frame in self.frames(stack) if frame.user), None)

    def line(self, stack: Stack, text: str) -> RiskLine:
        frame = self.own(stack) or next(iter(self.frames(stack)), Frame("<native>", 0, ""))
        return RiskLine(frame.file, frame.line, frame.function, frame.source, text)

    def at(self, stack: Stack) -> str:
        line = self.line(stack, "")
        return paths.at(line.file, line.line)

    def _maker(self, stack: Stack) -> Frame | None:
        """Return the frame that asked for a lock, past the standard library's own frames."""
        machinery = ("threading", "multiprocessing", "asyncio", "contextlib")
        return next((f for f in self.frames(stack) if not is_named(f.module, machinery)), None)

    def lock(self, take: Fact) -> str:
        maker = self._maker(take.made)
        if maker and not maker.user:
            return f"a lock of {maker.module.partition('.')[0]}'s"
        is_known = maker and take.lock[0] != "task"
        return (
            f"the lock made at {paths.at(maker.file, maker.line)}"
            if is_known and maker
            else "a lock"
        )

    def is_users(self, facts: tuple[Fact, ...]) -> bool:
        """The user's code makes or takes one of the locks, or is behind every side."""
        stacks = [s for f in facts for s in (f.stack, f.made, *(hold.taken for hold in f.held))]
        is_direct = any(maker and maker.user for maker in map(self._maker, stacks))
        return is_direct or all(self.own(fact.stack) for fact in facts)

    def ring(self, facts: tuple[Fact, ...]) -> Risk:
        lines = []
        for before, fact in zip((facts[-1], *facts), facts, strict=False):
            taken = self.at(hazards.hold_of(fact, before.lock).taken)
            text = f"{fact.actor} takes {self.lock(fact)}, holding another since {taken}"
            lines.append(self.line(fact.stack, text))
        count = "Two" if len(facts) == 2 else str(len(facts))
        order = "opposite orders" if len(facts) == 2 else "orders that make a ring"
        summary = f"{count} {_ACTORS[facts[0].lock[0]]} take {count.lower()} locks in {order}."
        fix = "Take them in one order everywhere, or release one before taking the next."
        if len({str(line) for line in lines}) == 1:
            fix = "Sort the objects by a fixed key, such as id(), before taking their locks."
        return Risk("lock-cycle", summary, lines, fix)

    def wait(self, wait: Fact, take: Fact) -> Risk:
        taken = self.at(hazards.hold_of(wait, take.lock).taken)
        lines = [
            self.line(wait.stack, f"{wait.actor} waits, holding the lock that it took at {taken}"),
            self.line(take.stack, f"{take.actor} takes that lock before it ends the wait"),
        ]
        summary = f"{wait.actor} waits for {wait.what}, holding a lock that {take.actor} needs."
        return Risk("lock-cycle", summary, lines, "Release the lock before waiting.")

    def fork(self, fork: Fact, other: Fact, child: Fact) -> Risk:
        lines = [
            self.line(fork.stack, f"{fork.actor} forks"),
            self.line(other.stack, f"{other.actor} may hold {self.lock(other)} at that moment"),
            self.line(child.stack, "the child takes its copy, which no one would release"),
        ]
        summary = "A process is forked while another thread uses a lock that the child takes."
        return Risk("fork-after-init", summary, lines, _SPAWN.format("that thread starts"))

    def runtimes(self, fork: Fact) -> Iterator[Risk]:
        safe = list(libraries.known().with_trait("forks safely"))
        frames = self.frames(fork.stack)
        if self.own(fork.stack) and not any(is_named(f.module, safe) for f in frames):
            for name, started in fork.runtimes.items():
                lines = [self.line(fork.stack, f"{fork.actor} forks")]
                lines += [self.line(started, f"{name} starts its threads")] if started else []
                summary = (
                    f"A process is forked after {name} has started, and hangs if it uses {name}."
                )
                yield Risk("fork-after-init", summary, lines, _SPAWN.format(f"{name}'s first use"))

    def reentry(self, name: str, call: Stack, given: Stack) -> Risk:
        lines = [self.line(call, f"the callback calls {name}")]
        lines += [self.line(given, f"a callback is handed to {name}")] if self.own(given) else []
        summary = f"A host callback uses {name}, whose work may have to wait for that callback."
        return Risk("callback-deadlock", summary, lines, "Use only numpy inside the callback.")


def _all(log: Log, words: _Words) -> Iterator[Risk]:
    seen = set()
    for sort, facts in hazards.find(log):
        key = (sort, frozenset(tuple(fact.stack) for fact in facts))
        if key not in seen and (
            words.own(facts[0].stack) if sort == "fork" else words.is_users(facts)
        ):
            yield words.ring(facts) if sort == "ring" else getattr(words, sort)(*facts)
        seen.add(key)
    for fork in {tuple(fork.stack): fork for fork in log.forks if fork.runtimes}.values():
        yield from words.runtimes(fork)
    yield from (words.reentry(*each) for each in log.reentries)


def risks(log: Log, files: Files) -> list[Risk]:
    """Return the risks of a hang that the log shows, with one for each kind and set of lines."""
    found: dict[tuple[str, frozenset[str]], Risk] = {}
    for risk in _all(log, _Words(files)):
        found.setdefault((risk.kind, frozenset(map(str, risk.lines))), risk)
    return list(found.values())[:_MOST_RISKS]
