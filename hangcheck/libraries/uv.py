"""uv, as the launcher of a command: its timers and its SIGALRM handler wake no one."""

from collections.abc import Iterator

from hangcheck.scene.actors import Actor
from hangcheck.scene.index import Scene
from hangcheck.scene.kernel import child_wait
from hangcheck.scene.library import Library, Mark
from hangcheck.scene.waits import Wait


class Uv(Library):
    name = "uv"
    programs = ("uv", "uvx")

    def marks(self, scene: Scene, actor: Actor) -> Iterator[Mark]:
        # A spare thread ends itself after a while without work.
        if actor.name.startswith("tokio-") and actor.syscall and actor.syscall.call == "futex":
            yield "harmless"
        if actor.is_main and scene.children(actor.process):
            yield "relays alarms"

    def wait(self, scene: Scene, actor: Actor) -> Wait | None:
        """The main thread only joins the one that waits for the command."""
        is_launching = actor.is_main and scene.children(actor.process)
        return child_wait(scene, actor) if is_launching else None
