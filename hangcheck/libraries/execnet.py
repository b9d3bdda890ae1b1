"""execnet, under pytest-xdist: a worker's receiver thread brings tests, and releases none."""

from collections.abc import Iterable

from hangcheck.scene.actors import Actor, package
from hangcheck.scene.index import Scene
from hangcheck.scene.library import Library, Mark
from hangcheck.scene.waits import Wait, idle_wait

_GATEWAY = "execnet.gateway_base"
_TESTING = ("pytest_runtest_protocol", "pytest_make_collect_report")


def _runs_a_test(main: Actor) -> bool:
    """Whether a main thread is in a test, and has not called execnet from there."""
    packages = [package(frame) for frame in main.frames]
    inside = packages[: packages.index("_pytest")] if "_pytest" in packages else ["execnet"]
    return "execnet" not in inside and any(frame.name in _TESTING for frame in main.frames)


class Execnet(Library):
    name = "execnet"
    modules = ("execnet",)

    def marks(self, scene: Scene, actor: Actor) -> Iterable[Mark]:
        """Outside a test, a message may be just what the main thread awaits."""
        receives = actor.runs_in(_GATEWAY, "_thread_receiver") and actor.runs_in(
            _GATEWAY, "from_io"
        )
        is_harmless = receives and any(map(_runs_a_test, scene.mains(actor.process.pid)))
        return ["harmless"] if is_harmless else []

    def wait(self, scene: Scene, actor: Actor) -> Wait | None:
        return idle_wait("waits for more tests") if actor.marks.get("harmless") is self else None
