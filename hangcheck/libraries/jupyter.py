"""IPython, its kernel and the clients that run notebooks: only a cell's work is progress."""

from collections.abc import Iterator

from hangcheck.model.snapshot import Process
from hangcheck.scene.actors import Actor, package
from hangcheck.scene.index import Scene, per_scene
from hangcheck.scene.library import Library, Mark, ProcessFacts
from hangcheck.scene.shapes import Heap
from hangcheck.scene.waits import Wait, idle_wait, listener_wait

_RUNNER = "hangcheck.agent.notebook"
_SHELL = "IPython.core.interactiveshell"
_PACKAGES = ("ipykernel", "IPython", "jupyter_client", "nbclient")
_AWAITS_CELL = ("async_execute_cell", "_async_poll_for_reply")


def _main_runs(process: Process, module: str, name: str) -> bool:
    frames = next((thread.frames for thread in process.threads if thread.main), [])
    return any((frame.module, frame.name) == (module, name) for frame in frames)


def _is_kernel(process: Process) -> bool:
    return not process.forked and _main_runs(process, "ipykernel.kernelapp", "start")


def _kernels(scene: Scene, client: Process) -> list[Process]:
    return [process for process in scene.family(client)[1:] if _is_kernel(process)]


def _in_cells(scene: Scene, process: Process) -> list[Actor]:
    return scene.running(process, _SHELL, "run_cell_async")


def _keeps_house(scene: Scene, actor: Actor) -> bool:
    """Whether an actor carries messages, output or history, or watches for a peer's death."""
    process = actor.process
    if actor.is_main or actor.user_frame or actor.runs_in(_SHELL, "run_cell_async"):
        return False
    if not actor.frames:
        is_client = scene.running(process, "nbclient.client", *_AWAITS_CELL)
        is_client = is_client or scene.running(process, _RUNNER, "main")
        return actor.name.startswith("ZMQbg") and bool(is_client or _is_kernel(process))
    if actor.runs_in("nbclient.client", *_AWAITS_CELL):
        return False
    outermost = next((f for f in actor.frames[::-1] if package(f) != "threading"), None)
    return outermost is not None and package(outermost) in _PACKAGES


@per_scene
def _is_shut_in(scene: Scene, pid: int) -> bool:
    """Whether no message can end the wait of a kernel's cell.

    That is so if no thread of the kernel waits for a message, and hangcheck's own runner is the
    only client. A browser could interrupt the cell, or have a widget's callback run in a subshell.
    """
    kernel, root = scene.processes[pid], scene.snapshot.processes[0]
    threads = [a for a in scene.by_process[pid] if a.thread and a.frames]
    calls = [thread.syscall for thread in threads if not _keeps_house(scene, thread)]
    if not all(call and call.call == "futex" for call in calls):
        return False
    is_ours = kernel.ppid == root.pid and _main_runs(root, _RUNNER, "_await_cell")
    return is_ours and any(a.is_main and a.user_frame for a in _in_cells(scene, kernel))


def _is_runner(actor: Actor) -> bool:
    return bool(actor.is_main and actor.syscall and actor.runs_in(_RUNNER, "_await_cell"))


def _cell_wait(scene: Scene, client: Process) -> Wait:
    pids = [kernel.pid for kernel in _kernels(scene, client) or scene.children(client)]
    cells = [actor for pid in pids for actor in _in_cells(scene, scene.processes[pid])]
    return Wait("result", "waits for the cell to finish", blocked_by=cells or scene.mains(*pids))


class Jupyter(Library):
    name = "Jupyter"
    modules = (*_PACKAGES, _RUNNER)
    native = "/libzmq"
    traits = {"default handler": ("ipykernel.ipkernel.handle_sigint",)}

    def marks(self, scene: Scene, actor: Actor) -> Iterator[Mark]:
        process, keeps_house = actor.process, _keeps_house(scene, actor)
        if keeps_house:
            yield "supervisor"
        elif "ipykernel" in actor.packages:
            yield "in cell"
        if keeps_house or (_is_runner(actor) and actor.syscall and actor.syscall.call == "poll"):
            kernels = [process] if _is_kernel(process) else _kernels(scene, process)[:1]
            if any(_is_shut_in(scene, kernel.pid) for kernel in kernels):
                yield "harmless"

    def wait(self, scene: Scene, actor: Actor) -> Wait | None:
        if _keeps_house(scene, actor):
            return idle_wait("keeps house for Jupyter")
        return _cell_wait(scene, actor.process) if _is_runner(actor) else None

    def refine(self, scene: Scene, actor: Actor) -> Wait | None:
        if actor.runs_in("nbclient.client", "_async_poll_for_reply"):
            return _cell_wait(scene, actor.process) if scene.children(actor.process) else None
        if not (actor.is_main and actor.wait.kind == "loop" and _is_kernel(actor.process)):
            return None
        if cells := _in_cells(scene, actor.process):
            return None if actor in cells else Wait("loop", actor.wait.text, blocked_by=cells)
        return listener_wait("waits for the next cell")

    def read_process(self, heap: Heap) -> ProcessFacts:
        shell = heap.attribute(heap.member(_SHELL, "InteractiveShell"), "_instance")
        table = heap.entries(heap.attribute(heap.attribute(shell, "compile"), "_filename_map"))
        return ProcessFacts(cells={file: heap.integer(n) or 0 for file, n in table.items()})
