"""pytest and unittest: a test is meant to finish, so no wait in one is a deliberate park."""

from collections.abc import Iterable

from hangcheck.scene.actors import Actor
from hangcheck.scene.index import Scene
from hangcheck.scene.library import Library, Mark


class Testing(Library):
    name = "test runners"
    modules = ("_pytest.runner", "unittest.case")

    def marks(self, scene: Scene, actor: Actor) -> Iterable[Mark]:
        return ["testing"]
