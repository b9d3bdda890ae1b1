"""A snapshot's actors, indexed by process, thread id and the objects that they refer to."""

import functools
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable
from typing import Any, Concatenate, Literal, ParamSpec, TypeVar, cast

from hangcheck.model.snapshot import Frame, Process, Snapshot, Task
from hangcheck.scene.actors import Actor
from hangcheck.scene.library import Libraries

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_INNER_LOCKS = ("semlock", "rlock", "cond", "lock")


def per_scene(
    function: Callable[Concatenate["Scene", Arguments], Result],
) -> Callable[Concatenate["Scene", Arguments], Result]:
    """Remember a function's answers for as long as the scene lasts.

    A thousand workers of one pool ask the same questions, and would each search all the actors.
    """

    @functools.wraps(function)
    def remembering(scene: "Scene", /, *args: Hashable) -> Result:
        key = (function, *args)
        if key not in scene.answers:
            scene.answers[key] = cast(Callable[..., Result], function)(scene, *args)
        return cast(Result, scene.answers[key])

    return cast(Callable[Concatenate["Scene", Arguments], Result], remembering)


class Scene:
    def __init__(self, snapshot: Snapshot, libraries: Libraries) -> None:
        self.snapshot, self.libraries = snapshot, libraries
        self.processes = {process.pid: process for process in snapshot.processes}
        is_alone = len(snapshot.processes) == 1
        self.by_process = {
            process.pid: [
                Actor(process, each, libraries, is_alone) for each in process.threads_and_tasks
            ]
            for process in snapshot.processes
        }
        self.actors = [actor for group in self.by_process.values() for actor in group]
        self.deaths = [(p, death) for p in snapshot.processes for death in p.deaths]
        self.answers: dict[Hashable, Any] = {}
        """The store of `per_scene`."""
        self._children: dict[int, list[Process]] = defaultdict(list)
        for process in snapshot.processes:
            self._children[process.ppid].append(process)
        self._by_number: dict[tuple[int, str, int], Actor] = {}
        names = Counter((actor.process.pid, actor.name) for actor in self.actors)
        for actor in self.actors:
            pid = actor.process.pid
            actor.has_namesake = bool(actor.frames) and names[pid, actor.name] > 1
            if actor.thread:
                self._by_number[pid, "tid", actor.thread.tid] = actor
                self._by_number[pid, "ident", actor.thread.ident or -1] = actor
            elif actor.task:
                self._add_task(actor, actor.task)

    def _add_task(self, actor: Actor, task: Task) -> None:
        pid = actor.process.pid
        self._by_number[pid, "task", task.key] = actor
        if task.body == task.key:  # Once it is patched, `threading` knows a greenlet by its id.
            self._by_number[pid, "ident", task.key] = actor
        actor.scheduler = self.libraries.named(task.runtime or "asyncio")
        for thread in self.find(actor.process, "tid", task.thread):
            thread.scheduler = actor.scheduler
            thread.tasks.append(actor)

    def find(self, process: Process, by: Literal["tid", "ident", "task"], key: int) -> list[Actor]:
        """The actor with this kernel id, Python id or task key, as a list of none or one."""
        actor = self._by_number.get((process.pid, by, key))
        return [actor] if actor else []

    def mains(self, *pids: int) -> list[Actor]:
        """The main thread of each of these processes, or the next thread if that one has ended."""
        groups = (self.by_process.get(pid) for pid in pids)
        return [next((a for a in group if a.is_main), group[0]) for group in groups if group]

    def peers(self, actor: Actor) -> list[Actor]:
        """All actors of this one's process, itself included."""
        return self.by_process[actor.process.pid]

    def children(self, process: Process) -> list[Process]:
        return [child for child in self._children[process.pid] if child.state != "zombie"]

    def family(self, process: Process) -> list[Process]:
        """A process and its descendants."""
        found, seen = [process], {process.pid}
        for member in found:  # The list grows as it is walked.
            found += [child for child in self._children[member.pid] if child.pid not in seen]
            seen.update(child.pid for child in self._children[member.pid])
        return found

    def running(self, process: Process, module: str, *names: str) -> list[Actor]:
        """The actors of a process that have one of these functions on their stack."""
        return _running(self, process.pid, module, names)

    def referrers(self, process: Process, key: int) -> list[tuple[Actor, Frame]]:
        """The frames that refer to an object, each with its actor."""
        return _referrers(self, process.pid).get(key, [])

    def identity(self, process: Process, key: int) -> Hashable:
        """One value for an object and its copies in other processes. It is text if it is shared."""
        return _identity(self, process.pid, key)


@per_scene
def _running(scene: Scene, pid: int, module: str, names: tuple[str, ...]) -> list[Actor]:
    return [actor for actor in scene.by_process[pid] if actor.runs_in(module, *names)]


@per_scene
def _referrers(scene: Scene, pid: int) -> dict[int, list[tuple[Actor, Frame]]]:
    found = defaultdict(list)
    for actor in scene.by_process[pid]:
        for frame in actor.frames:
            for key in set(frame.refs.values()):
                found[key].append((actor, frame))
    return found


@per_scene
def _identity(scene: Scene, pid: int, key: int) -> Hashable:
    objects = scene.processes[pid].objects
    inner = outer = objects.get(key)
    for _ in _INNER_LOCKS:
        if inner is None or inner.shared:
            break
        inner = objects.get(next(filter(None, map(inner.link, _INNER_LOCKS)), 0))
    if not outer or not inner or not inner.shared:
        return pid, key
    # A queue is known by the semaphore inside it, but is not that semaphore.
    is_lock = scene.libraries.shape(outer.type).held
    return inner.shared if is_lock else f"{inner.shared} {outer.type}"
