"""Qt, through PySide or PyQt: a blocking signal waits for the receiver's event loop."""

import re

from hangcheck.model.diagnosis import Kind
from hangcheck.scene.actors import Actor
from hangcheck.scene.index import Scene
from hangcheck.scene.library import Library
from hangcheck.scene.waits import Wait, outside_wait

_CALL = re.compile(r"(?:PySide\d|PyQt\d)\..*\.(\w+)$|\?\.(emit)$")


def _methods(actor: Actor) -> set[str]:
    found = map(_CALL.match, actor.frames[0].calls if actor.frames else ())
    return {match[1] or match[2] for match in found if match}


def _is_qt_thread(actor: Actor) -> bool:
    """Qt's threads enter the user's code with no frame of `threading` beneath."""
    return bool(actor.thread and not actor.is_main and actor.frames and actor.frames[-1].user)


class Qt(Library):
    name = "Qt"
    modules = ("PySide2", "PySide6", "PyQt5", "PyQt6")
    native = r"/libQt\dCore"
    cures = {
        "self-deadlock": (
            "The signal's sender and receiver are on one thread, so BlockingQueuedConnection can "
            "never be served. Use Qt.AutoConnection."
        ),
        "lock-cycle": (
            "Connect the signal with Qt.QueuedConnection, which does not wait for the slot; or "
            "keep the receiver's event loop running until the thread has finished."
        ),
    }

    def refine(self, scene: Scene, actor: Actor) -> Wait | None:
        methods, call = _methods(actor), actor.syscall
        if call and call.call == "poll" and methods & {"exec", "exec_"}:
            return outside_wait("runs Qt's event loop", is_idle=True)
        if actor.wait.kind != "native":
            return None
        others = [peer for peer in scene.peers(actor) if peer is not actor and _is_qt_thread(peer)]
        if methods & {"wait", "waitForDone"} and others:
            return Wait("join", "waits for a Qt thread to end", blocked_by=others)
        if not methods & {"emit", "invokeMethod"}:
            return None
        receivers = (others or [actor]) if actor.is_main else scene.mains(actor.process.pid)
        text = "waits for the slot of a blocking queued signal to be run"
        return Wait("reply", text, blocked_by=receivers)

    def fix(self, actor: Actor, kind: Kind) -> str:
        is_emitting = actor.wait.library is self and actor.wait.kind == "reply"
        return self.cures.get(kind, "") if is_emitting else ""
