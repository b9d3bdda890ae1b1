"""subprocess: `wait` with a timeout polls, but what it waits for is still the child."""

from hangcheck.model.diagnosis import Kind
from hangcheck.scene.actors import Actor
from hangcheck.scene.index import Scene
from hangcheck.scene.kernel import child_wait
from hangcheck.scene.library import Library
from hangcheck.scene.shapes import Shape
from hangcheck.scene.waits import Wait


class Subprocess(Library):
    name = "subprocess"
    modules = ("subprocess",)
    # subprocess forks in Python's way only for a preexec_fn, and then runs another program.
    traits = {"machinery": modules, "forks safely": modules}
    shapes = {"subprocess.Popen": Shape("pid returncode stdin stdout stderr", member=True)}

    def wait(self, scene: Scene, actor: Actor) -> Wait | None:
        if frame := actor.waits_in("subprocess", "wait", "_wait", "_try_wait"):
            pid = actor.obj(frame.refs.get("self", 0)).values.get("pid")
            return child_wait(scene, actor, pid or (actor.syscall.pid if actor.syscall else 0))
        if actor.syscall is None and actor.waits_in("subprocess", "communicate", "_communicate"):
            wait = child_wait(scene, actor)
            wait.text = "waits for a child process to close its output"
            return wait
        return None

    def fix(self, actor: Actor, kind: Kind) -> str:
        is_childs = kind == "fork-after-init" and actor.runs_in("subprocess", "_execute_child")
        return (
            "Pass no preexec_fn, so that no Python code runs before the exec" if is_childs else ""
        )
