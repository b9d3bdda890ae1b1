"""Signs in a pasted stack that a thread has come back into code whose lock it already holds."""

import itertools
import re

from hangcheck.graph.text import symbols
from hangcheck.graph.text.calls import logged
from hangcheck.model.paths import is_uncalled
from hangcheck.model.snapshot import Frame
from hangcheck.scene.actors import Actor, package

DEPTH = 200
"""How many of a stack's frames are searched."""

_HANDLER = re.compile(
    r"(?i)(?:^|_)(?:sig(?:term|int|alrm|hup|usr\d|chld|quit|winch)(?:_|$|handler)|alarm"
    r"|(?:sig|signal|term|exit|shutdown)_?handler"
    r"|(?:handle|on)_(?:sig|signals?|term|exit|hup|int|chld)$)"
)
_PRIMITIVES = ("threading", "multiprocessing.synchronize", "contextlib")
_UNDER_LOCK = ("release", "notify", "notify_all", "set", "__exit__")
_COLLECTOR = re.compile(r"(?:\b|_)gc_(?:callback|collector|hook|cb)|\bon_gc\b")
_WRAPPER = re.compile(r"_*(?:enter__|acquire\w*)$")
_NATIVE_LOCKS = ".*(?:acquire_timed|PyThread_acquire_lock|lll_lock_wait)"
_NATIVE_INTERRUPTIONS = (
    r"<signal handler called>|^slot_tp_(?:finalize|del)$|^handle_callback$|PyErr_CheckSignals"
)


def asking_depth(actor: Actor) -> int:
    """The index of the frame that asks for the lock, beneath the frames of the lock itself."""
    for depth, frame in enumerate(actor.frames):
        # An Event or a Semaphore asks for the lock inside it.
        asks_itself = frame.module == "threading" and frame.name in ("set", "clear", "release")
        if asks_itself or (frame.module not in _PRIMITIVES and not _WRAPPER.match(frame.name)):
            return depth
    return 0


def is_finaliser(frame: Frame) -> bool:
    is_weak = package(frame) in ("weakref", "_weakrefset")
    return frame.name in ("__del__", "<GC>") or is_weak


def looks_like_finaliser(frame: Frame) -> bool:
    return is_finaliser(frame) or bool(
        _COLLECTOR.search(f"{frame.name} {frame.file.rpartition('/')[2]}")
    )


def find_interrupter(actor: Actor) -> Frame | None:
    """The signal handler that a main thread is running. In a dump, nothing has called its frame."""
    if not (actor.thread and actor.thread.logged and actor.is_main):
        return actor.signal_handler
    pairs = itertools.pairwise(actor.frames[:DEPTH])
    return next((frame for frame, outer in pairs if frame.user and is_uncalled(frame, outer)), None)


def reentering_frame(actor: Actor) -> Frame | None:
    """The finaliser or signal handler through which a thread has entered the same file again."""
    frames = actor.frames[asking_depth(actor) : DEPTH]
    if not frames or actor.libraries.is_frame("re-entrant", frames[0]):
        return None
    for depth, (frame, outer) in enumerate(itertools.pairwise(frames)):
        interrupts = looks_like_finaliser(frame) or _HANDLER.search(frame.name)
        if interrupts or is_uncalled(frame, outer):
            if any(f.file == frames[0].file and not _is_start(f) for f in frames[depth + 1 :]):
                return frame
    return None


def _is_start(frame: Frame) -> bool:
    is_thread = frame.module == "threading" and (frame.name == "run" or "bootstrap" in frame.name)
    return frame.name == "<module>" or is_thread


def breaks_into_primitive(actor: Actor) -> bool:
    """Whether a thread, further out, is in the middle of a lock's or a queue's own code."""
    frames = actor.frames[:DEPTH]
    start = asking_depth(actor) if actor.wait.kind == "lock" else len(frames)
    start = next((at for at, f in enumerate(frames[:start]) if looks_like_finaliser(f)), start)
    interrupted = (frame for frame in frames[start + 1 :] if frame.module == "threading")
    return actor.wait.kind != "running" and any(frame.name in _UNDER_LOCK for frame in interrupted)


def locks_in_native_handler(actor: Actor) -> bool:
    """Whether native frames alone show a wait for a lock inside a finaliser or signal handler."""
    takes_lock = symbols.calls(actor, _NATIVE_LOCKS) and actor.wait.kind != "gil"
    is_interruption = symbols.has(actor, _NATIVE_INTERRUPTIONS)
    return not actor.frames and takes_lock and is_interruption and not awaits_rlock(actor)


def enters_twice(actor: Actor) -> bool:
    """Whether the function that asks for the lock is on the stack already, past that line."""
    frames = actor.frames[asking_depth(actor) : DEPTH]
    if not frames or actor.libraries.is_frame("re-entrant", frames[0]):
        return False
    return any(is_past(frame, frames[0]) for frame in frames[1:])


def is_past(frame: Frame, asking: Frame) -> bool:
    """Whether a frame is further on in the function in which another frame asks for a lock."""
    is_same = (frame.file, frame.function) == (asking.file, asking.function)
    return is_same and asking.name != "<module>" and (frame.line > asking.line or not asking.line)


def awaits_rlock(actor: Actor) -> bool:
    """Whether the dump shows that the lock is an RLock, for which no thread waits behind itself."""
    names = (logged(actor).builtin, *symbols.innermost(actor))
    return any("RLock" in name or name.startswith("rlock_acquire") for name in names)


def calls_own_method(actor: Actor) -> bool:
    """Whether a method that takes its object's lock was called by another method of that object."""
    frames = actor.frames[asking_depth(actor) :][:2]
    if len(frames) < 2 or actor.libraries.is_frame("re-entrant", frames[0]):
        return False
    asking, outer = frames
    owner = asking.function.rpartition(".")[0]
    by_class = bool(owner) and outer.function.rpartition(".")[0] == owner
    by_source = f"self.{asking.name}" in outer.source and "self." in asking.source
    return outer.file == asking.file and (by_class or by_source)
