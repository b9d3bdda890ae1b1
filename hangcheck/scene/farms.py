"""The base of libraries that farm work out: a caller awaits a result, and workers compute it."""

from collections.abc import Iterable

from hangcheck.scene.actors import Actor
from hangcheck.scene.index import Scene, per_scene
from hangcheck.scene.library import Library, Mark
from hangcheck.scene.waits import Resource, Wait

Places = tuple[tuple[str, str], ...]
"""Each is a module, or a package above it, and the names of functions separated by spaces."""


def _runs_in(actor: Actor, places: Places) -> bool:
    return any(actor.runs_in(module, *names.split()) for module, names in places)


@per_scene
def _threads_in(scene: Scene, places: Places) -> list[Actor]:
    return [actor for actor in scene.actors if actor.thread and _runs_in(actor, places)]


class Farm(Library):
    awaits: Places = ()
    """Where a caller waits for a result."""
    workers: Places = ()
    """What each worker has on its stack, busy or not."""
    jobs: Places = ()
    """What a worker has on its stack while it is busy."""
    shares_workers = True
    """What a worker submits goes to the same workers, and not to new ones."""
    result = ""
    """What a sentence calls the awaited result."""

    def is_waiting(self, actor: Actor) -> bool:
        return any(actor.calls_into(module, *names.split()) for module, names in self.awaits)

    def is_busy(self, actor: Actor) -> bool:
        return _runs_in(actor, self.jobs)

    def crew(self, scene: Scene, actor: Actor) -> list[Actor]:
        """The workers that could do what this actor awaits."""
        crew = _threads_in(scene, self.workers)
        if self.shares_workers:
            return crew
        pids = {process.pid for process in scene.family(actor.process)}
        if actor in crew:  # The workers of a worker are its children.
            pids.remove(actor.process.pid)
        return [worker for worker in crew if worker.process.pid in pids]

    def can_grow(self, scene: Scene, crew: list[Actor]) -> bool:
        """Whether more workers would be started for more work."""
        return False

    def result_wait(self) -> Wait:
        return Wait("result", f"waits for {self.result}", Resource(self.result, is_shared=True))

    def refine(self, scene: Scene, actor: Actor) -> Wait | None:
        if not self.is_waiting(actor) or not (crew := self.crew(scene, actor)):
            return None
        wait, busy = self.result_wait(), [worker for worker in crew if self.is_busy(worker)]
        if len(busy) == len(crew) and not self.can_grow(scene, crew):
            wait.blocked_by, wait.relation = busy, "slot" if self.shares_workers else "direct"
        else:  # A quick job may have come and gone, so anyone's work counts as the progress.
            wait.possible_wakers = [worker for worker in busy if worker is not actor]
        return wait

    def marks(self, scene: Scene, actor: Actor) -> Iterable[Mark]:
        return ["pooled"] if self.is_busy(actor) else []
