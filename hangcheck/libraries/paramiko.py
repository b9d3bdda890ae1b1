"""paramiko: a channel's window is a pipe, and the remote command stops when it is full."""

from hangcheck.model.snapshot import Obj
from hangcheck.scene.actors import Actor
from hangcheck.scene.index import Scene
from hangcheck.scene.library import Library
from hangcheck.scene.shapes import Heap, Shape
from hangcheck.scene.waits import Wait, outside_wait

_AWAITED = {
    "recv_exit_status": "the remote command's exit status",
    "recv": "output of the remote command",
    "recv_stderr": "error output of the remote command",
    "_wait_for_send_window": "room in the SSH channel's window",
}


def _read_unread(heap: Heap, channel: int, obj: Obj) -> None:
    pipes = (heap.attribute(channel, name) for name in ("in_buffer", "in_stderr_buffer"))
    obj.values["unread"] = sum(heap.length(heap.attribute(pipe, "_buffer")) for pipe in pipes)


class Paramiko(Library):
    name = "paramiko"
    modules = ("paramiko",)
    shapes = {
        "paramiko.Channel": Shape("in_window_size in_window_sofar", plain=True, read=_read_unread)
    }
    cures = {
        "pipe-deadlock": (
            "Read the output to its end first, and only then call recv_exit_status(). For both "
            "streams at once, use set_combine_stderr(True)."
        )
    }

    def refine(self, scene: Scene, actor: Actor) -> Wait | None:
        frame = actor.calls_into("paramiko.channel", *_AWAITED)
        if frame is None or actor.wait.kind not in ("event", "condition"):
            return None
        wait = outside_wait(f"waits for {_AWAITED[frame.name]}")
        values = actor.obj(frame.refs.get("self", 0)).values
        room = values.get("in_window_size", 0) - values.get("in_window_sofar", 0)
        if 0 < room <= values.get("unread", 0):
            wait.relation, wait.possible_wakers = "full pipe", [actor]
            wait.notes = [f"{values['unread'] // 1024} KiB of output fill the channel's window."]
        return wait
