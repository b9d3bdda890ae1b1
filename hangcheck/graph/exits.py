"""Whether a main thread has finished the program's code, and is on its way out."""

from hangcheck.graph.text import symbols
from hangcheck.scene.actors import Actor

_FIRST_FRAMES = ("<module>", "_run_module_as_main", "_bootstrap")
_EXIT_SYMBOLS = (
    r"^(?:Py_Finalize|wait_for_thread_shutdown|atexit_call|_PyAtExit_Call|__run_exit_handlers)"
)


def is_exiting(actor: Actor) -> bool:
    if actor.is_main and "exiting" in actor.marks:
        return True
    if actor.thread and actor.thread.logged:
        return actor.thread.logged.exiting or _dump_shows_exit(actor)
    return actor.is_main and _has_lost_first_frame(actor)


def _dump_shows_exit(actor: Actor) -> bool:
    """A pasted stack may just be cut short, so only the frames of an exit handler tell."""
    if symbols.has(actor, _EXIT_SYMBOLS):
        return True
    if not actor.is_main or not actor.frames:
        return False
    outermost = actor.frames[-1]
    return (
        any(frame.name in ("_python_exit", "_run_exitfuncs") for frame in actor.frames)
        or actor.libraries.is_frame("exit handler", outermost)
        or "atexit" in outermost.module + outermost.name
    )


def _has_lost_first_frame(actor: Actor) -> bool:
    """An atexit handler or a finaliser runs with no frame of the main module beneath it."""
    if not actor.frames or not actor.thread or actor.thread.state == "unknown":
        return False
    if actor.inherited_frames:
        return False  # A forked worker's stack goes on in its parent's frames.
    outermost, process = actor.frames[-1], actor.process
    # A greenlet's stack starts at its own function, and so does a call from an embedding program.
    switchers = actor.libraries.with_trait("switches stacks")
    may_be_greenlet = not outermost.user and any(name in switchers for name in process.libraries)
    if may_be_greenlet or any(
        each.task and each.task.body == each.task.key for each in actor.tasks
    ):
        return False
    is_embedded = not any("python" in word or word.endswith(".py") for word in process.argv[:2])
    return not is_embedded and outermost.name not in _FIRST_FRAMES and outermost.line > 0
