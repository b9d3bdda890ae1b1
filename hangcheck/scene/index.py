"""A snapshot, indexed: who holds a lock, who could fill a queue, what the user calls them."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from hangcheck.model.snapshot import Death, Frame, Hold, Process, Site, Snapshot, Task
from hangcheck.scene.actors import Actor, Wait, WaitKind
from hangcheck.scene.library import Libraries

SUPPLIES: dict[str, tuple[str, ...]] = {
    "get": ("put", "put_nowait", "send", "send_nowait"),
    "put": ("get", "get_nowait", "receive"),
    "drain": ("task_done",),
    "event": ("set",),
    "condition": ("notify", "notify_all"),
    "future": ("set_result", "set_exception"),
    "semaphore": ("release",),
    "lock": ("release",),
    "barrier": ("wait",),
}
"""For each kind of wait, the methods that end it."""

_PHRASES = {
    "get": ("waits for an item from {}", "queue"),
    "put": ("waits for room in {}", "queue"),
    "drain": ("waits for every item of {} to be marked done", "queue"),
    "event": ("waits for {} to be set", "event"),
    "condition": ("waits to be notified on {}", "condition"),
    "future": ("waits for the result of {}", "future"),
    "semaphore": ("waits for a permit of {}", "semaphore"),
    "lock": ("waits for {}", "lock"),
    "barrier": ("waits at {}", "barrier"),
}
_INNER = ("semlock", "rlock", "cond", "lock")
_MOST_SUPPLIERS = 64


class Holder(NamedTuple):
    actor: Actor
    frame: Frame | None
    hold: Hold


class Scene:
    def __init__(
        self, snapshot: Snapshot, libraries: Libraries, guess: Callable[[Actor], tuple[str, str]]
    ) -> None:
        """`guess` gives an expression and an identity for a resource that memory does not show."""
        self.snapshot, self.libraries, self._guess = snapshot, libraries, guess
        alone = len(snapshot.processes) == 1
        self.processes = {process.pid: process for process in snapshot.processes}
        self.by_process: dict[int, list[Actor]] = {
            process.pid: [Actor(process, party, libraries, alone) for party in process.parties]
            for process in snapshot.processes
        }
        self.actors = [actor for group in self.by_process.values() for actor in group]
        self.memo: dict[Hashable, list[Actor]] = {}
        """For libraries: answers that many threads of a pool would each work out again."""
        self._children: dict[int, list[Process]] = defaultdict(list)
        self._resources: dict[tuple[int, int], Hashable] = {}
        self._frames: dict[int, dict[int, list[tuple[Actor, Frame]]]] = {}
        self._parties: dict[tuple[int, str, int], Actor] = {}
        for process in snapshot.processes:
            self._children[process.ppid].append(process)
        names = Counter((actor.process.pid, actor.party.name) for actor in self.actors)
        for actor in self.actors:
            pid = actor.process.pid
            actor.has_namesake = bool(actor.frames) and names[pid, actor.party.name] > 1
            if actor.thread:
                self._parties[pid, "tid", actor.thread.tid] = actor
                self._parties[pid, "ident", actor.thread.ident or -1] = actor
            elif actor.task:
                self._add_task(actor, actor.task)

    def _add_task(self, actor: Actor, task: Task) -> None:
        pid = actor.process.pid
        self._parties[pid, "task", task.key] = actor
        actor.runtime = self.libraries.named(task.runtime or "asyncio")
        if actor.runtime and actor.runtime.hub:  # Patched, `threading` knows a greenlet by its id.
            self._parties[pid, "ident", task.key] = actor
        for thread in self.find(actor.process, "tid", task.thread):
            thread.runtime = actor.runtime
            thread.tasks.append(actor)

    def find(self, process: Process, by: str, number: int) -> list[Actor]:
        """The actor with this "tid", "ident" or "task" key, as a list of none or one."""
        actor = self._parties.get((process.pid, by, number))
        return [actor] if actor else []

    def mains(self, *pids: int) -> list[Actor]:
        """The main threads of these processes; for one whose main thread has ended, the next."""
        groups = (self.by_process.get(pid) for pid in pids)
        return [next((a for a in group if a.is_main), group[0]) for group in groups if group]

    def children(self, process: Process) -> list[Process]:
        return [child for child in self._children[process.pid] if child.state != "zombie"]

    def family(self, process: Process) -> list[Process]:
        """A process and its descendants."""
        found, seen = [process], {process.pid}
        for member in found:
            found += [child for child in self._children[member.pid] if child.pid not in seen]
            seen.update(child.pid for child in self._children[member.pid])
        return found

    def running(self, process: Process, module: str, *names: str) -> list[Actor]:
        """The actors of a process that have one of these functions on their stack."""
        key = (process.pid, module, names)
        if key not in self.memo:
            self.memo[key] = [a for a in self.by_process[process.pid] if a.runs_in(module, *names)]
        return self.memo[key]

    def resource(self, process: Process, key: int) -> Hashable:
        """One identity for an object, and for its copies in other processes if it is shared."""
        if (found := self._resources.get((process.pid, key))) is None:
            found = self._resources[process.pid, key] = self._resource(process, key)
        return found

    def _resource(self, process: Process, key: int) -> Hashable:
        obj = outer = process.objects.get(key)
        for _ in _INNER:
            if obj is None or obj.shared:
                break
            obj = process.objects.get(next(filter(None, map(obj.link, _INNER)), 0))
        if not outer or not obj or not obj.shared:
            return process.pid, key
        # A queue is known by the semaphore inside it, but is not that semaphore.
        return obj.shared if self.is_lock(outer.type) else f"{obj.shared} {outer.type}"

    def is_lock(self, kind: str) -> bool:
        return self.libraries.shape(kind).held

    @cached_property
    def _holders(self) -> dict[Hashable, list[Holder]]:
        found = defaultdict(list)
        for actor in self.actors:
            for frame in actor.frames:
                for hold in frame.holds:
                    found[self.resource(actor.process, hold.lock)].append(
                        Holder(actor, frame, hold)
                    )
        for process in self.snapshot.processes:
            for key, obj in process.objects.items():
                for task in obj.links.get(self.libraries.shape(obj.type).holders.lstrip("_"), ()):
                    known = found[self.resource(process, key)]
                    for actor in self.find(process, "task", task):
                        if all(holder.actor is not actor for holder in known[:64]):
                            known.append(Holder(actor, None, Hold(key)))
                owner = obj.values.get("owner", 0) if obj.values.get("locked") else 0
                for actor in self.find(process, "ident", owner):
                    known = found[self.resource(process, key)]
                    if obj.shared and obj.values.get("most") != 1:
                        continue  # A semaphore only remembers who acquired it last.
                    own = [holder for holder in known if holder.actor is actor]
                    known[:] = own or [Holder(actor, None, Hold(key))]
        return found

    def holders(self, process: Process, key: int) -> list[Holder]:
        """Who holds a lock. A `with` block is sure; a bare `acquire()` counts only without one."""
        found = self._holders.get(self.resource(process, key), [])
        return [holder for holder in found if not holder.hold.bare] or found

    @cached_property
    def _sites(self) -> dict[tuple[str, str], list[Site]]:
        found = defaultdict(list)
        for site in self.snapshot.sites:
            found[site.file, site.function].append(site)
        return found

    def sites_in(self, frame: Frame) -> list[Site]:
        return self._sites.get((frame.file, frame.name), [])

    @cached_property
    def _variables(self) -> dict[Hashable, set[Hashable]]:
        """The resources that each variable, and each attribute, is seen to stand for."""
        found: dict[Hashable, set[Hashable]] = defaultdict(set)
        for resource, referrers in self._referrers.items():
            for _, frame, text in referrers:
                scopes = [site.scope for site in self.sites_in(frame) if site.target == text]
                found[_variable(frame.file, next(iter(scopes), frame.name), text)].add(resource)
        for process in self.snapshot.processes:
            for text, key in process.globals.items():
                found[_variable("", "<module>", text)].add(self.resource(process, key))
        return found

    def sites_on(self, wait: Wait, methods: tuple[str, ...], sure: bool = False) -> list[Site]:
        """The calls of these methods on what is awaited; failing that, those that may be."""
        found, maybe = [], []
        for site in (site for site in self.snapshot.sites if site.method in methods):
            files = (site.file, "") if site.scope == "<module>" else (site.file,)
            variables = (_variable(file, site.scope, site.target) for file in files)
            seen = next(filter(None, map(self._variables.get, variables)), None)
            if seen and wait.resource in seen:
                found.append(site)
            elif not seen or site.scope == site.function != "<module>":
                maybe.append(site)
        return found if found or sure else maybe

    @cached_property
    def _referrers(self) -> dict[Hashable, list[tuple[Actor, Frame, str]]]:
        found = defaultdict(list)
        for actor in self.actors:
            for frame in actor.frames:
                for text, key in frame.refs.items() if frame.user else ():
                    found[self.resource(actor.process, key)].append((actor, frame, text))
        return found

    def suppliers(self, wait: Wait) -> list[Actor]:
        """Actors that do not share this wait, and whose code ends it or hands the object on."""
        key = (wait.resource, wait.kind)
        if key not in self.memo:
            found: dict[Actor, None] = {}
            for actor, frame, text in self._referrers.get(wait.resource, ()):
                if (actor.wait.resource, actor.wait.kind) == key:
                    continue
                methods = {site.method for site in self.sites_in(frame) if site.target == text}
                passes_on = not methods and actor.wait.kind not in ("join", "child", "loop")
                if passes_on or methods.intersection(SUPPLIES.get(wait.kind, ())):
                    found[actor] = None
            self.memo[key] = list(found)[:_MOST_SUPPLIERS]
        return self.memo[key]

    def referrers(self, process: Process, key: int) -> list[tuple[Actor, Frame]]:
        """Whose frames have an object, those of libraries too."""
        if process.pid not in self._frames:
            found = self._frames[process.pid] = {}
            for actor in self.by_process[process.pid]:
                for frame in actor.frames:
                    for each in set(frame.refs.values()):
                        found.setdefault(each, []).append((actor, frame))
        return self._frames[process.pid].get(key, [])

    def feeders(self, process: Process, key: int) -> list[Actor]:
        """The actors whose frames put on a queue."""
        resource = self.resource(process, key)
        if (resource, "feeders") not in self.memo:
            self.memo[resource, "feeders"] = [
                actor
                for actor, frame, text in self._referrers.get(resource, ())
                if any(
                    s.target == text and s.method in SUPPLIES["get"] for s in self.sites_in(frame)
                )
            ]
        return self.memo[resource, "feeders"]

    def expression(self, actor: Actor, key: int) -> str:
        """An object as the user's code calls it; empty if it has no such name."""
        resource = self.resource(actor.process, key)
        for frame in (frame for frame in actor.frames if frame.user):
            names = [
                t for t, k in frame.refs.items() if self.resource(actor.process, k) == resource
            ]
            # A Condition stands for the lock inside it.
            names += [t for t, k in frame.refs.items() if key and actor.obj(k).link("lock") == key]
            if names:
                return max(names, key=lambda text: (text in frame.source, len(text)))
        return actor.obj(key).name or self._guess(actor)[0]

    @cached_property
    def _namesakes(self) -> dict[tuple[int, str], list[int]]:
        """By process and expression, the locks that it stands for in the user's frames."""
        found: dict[tuple[int, str], dict[int, None]] = defaultdict(dict)
        for referrers in self._referrers.values():
            for actor, frame, text in referrers:
                if self.is_lock(actor.obj(key := frame.refs[text]).type):
                    found[actor.process.pid, text][key] = None
        return {name: sorted(keys) for name, keys in found.items()}

    def distinct(self, actor: Actor, key: int) -> str:
        """An expression; but where that means other locks elsewhere, a name for this one alone."""
        text, process = self.expression(actor, key), actor.process
        if len(rivals := self._namesakes.get((process.pid, text), [])) < 2 or key not in rivals:
            return text
        kept = actor.obj(key).kept_as
        alike = [rival for rival in rivals if actor.obj(rival).kept_as == kept]
        if kept and len(alike) == 1:
            return kept
        if names := [name for name, each in process.globals.items() if each == key]:
            return names[0]
        return f"{kept or text} #{alike.index(key) + 1}"

    def taken_at(self, waiter: Actor, holder: Actor) -> Frame | None:
        """The holder's frame as it was when it took the lock that is awaited."""
        for each in self.holders(waiter.process, waiter.wait.key) if waiter.wait.key else ():
            if each.actor is holder and each.frame and each.frame.user and each.hold.line:
                return replace(each.frame, line=each.hold.line)
        return None

    def name(self, actor: Actor, key: int) -> str:
        """The same, for a sentence."""
        return f"`{text}`" if (text := self.expression(actor, key)) else ""

    def wait(self, actor: Actor, kind: WaitKind, key: int, name: str = "") -> Wait:
        """A wait on one object, worded and identified."""
        phrase, noun = _PHRASES[kind]
        known = self.expression(actor, key)
        shown = self.distinct(actor, key) if key and kind == "lock" else known
        name = name or (f"the {noun} `{shown}`" if known else f"a{'n' * (noun == 'event')} {noun}")
        pid = actor.process.pid
        resource = self.resource(actor.process, key) if key else (pid, self._guess(actor)[1])
        return Wait(
            kind,
            phrase.format(name),
            key=key,
            resource=resource,
            name=name,
            expression=known,
            shared=isinstance(resource, str),
        )

    @cached_property
    def deaths(self) -> list[tuple[Process, Death]]:
        return [(p, death) for p in self.snapshot.processes for death in p.deaths]


def _variable(file: str, scope: str, expression: str) -> Hashable:
    """An attribute is the same one wherever it is reached from."""
    _, dot, attribute = expression.rpartition(".")
    return attribute if dot else (file, scope, expression)
