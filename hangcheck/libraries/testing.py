"""pytest and unittest: a test is meant to finish, so no wait in one is a deliberate park."""

from collections.abc import Iterable

from hangcheck.model.snapshot import Request
from hangcheck.scene.actors import Actor
from hangcheck.scene.index import Scene
from hangcheck.scene.library import Library, Mark
from hangcheck.scene.shapes import Heap


class Testing(Library):
    name = "test runners"
    modules = ("_pytest.runner", "unittest.case")
    traits = {
        "has request": ("_pytest.runner.call_and_report", "unittest.case.run"),
        "ends request": ("_pytest.runner.from_call", "unittest.case.testPartExecutor"),
    }

    def read_request(
        self, heap: Heap, function: str, variables: dict[str, int], request: Request
    ) -> None:
        item, case = variables.get("item", 0), variables.get("self", 0)
        # From pytest 9.2 on the id is an object, which keeps its text once that has been asked for.
        text = heap.attribute(item, "_nodeid") or heap.attribute(
            heap.attribute(item, "_id"), "_str_cache"
        )
        node = heap.text(text)
        method = heap.text(heap.attribute(case, "_testMethodName"))
        if node or (method and not request.name):
            request.name, request.sort = node or f"{heap.type_name(case)}.{method}", "test"

    def marks(self, scene: Scene, actor: Actor) -> Iterable[Mark]:
        return ["testing"]
