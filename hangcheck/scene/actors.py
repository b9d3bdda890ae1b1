"""Actors, which are threads and tasks, and what one of them waits for."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from hangcheck.model import paths
from hangcheck.model.diagnosis import Kind, Place
from hangcheck.model.names import actor_label
from hangcheck.model.snapshot import (
    Activity,
    Descriptor,
    DescriptorKind,
    Frame,
    Obj,
    Process,
    Syscall,
    Task,
    Thread,
)
from hangcheck.scene.library import Host, Libraries, Library, Mark

WaitKind = Literal[
    "running", "gil", "stopped", "sleep", "signal", "native", "unknown", "loop",
    "lock", "semaphore", "file-lock",
    "event", "condition", "barrier", "get", "put", "drain", "future", "result", "collective",
    "join", "child", "read", "write", "reply", "outside",
]  # fmt: skip

OPEN = ("event", "condition", "barrier", "get", "put", "drain", "future", "result", "semaphore")
"""Waits that anyone could end, so that no waker is known for sure."""

LOCKS = ("lock", "file-lock", "semaphore")

BUSY = 0.15
"""The share of a core from which a thread counts as computing."""

FEWEST_ROUNDS = 2
"""The wake-ups without progress from which it counts as polling."""


def package(frame: Frame) -> str:
    return frame.module.partition(".")[0]


def place_of(frame: Frame) -> Place:
    return Place(frame.file, frame.line, frame.function, frame.source)


def own_frame(frames: list[Frame]) -> Frame | None:
    return next((frame for frame in frames if frame.user), None)


@dataclass(eq=False)
class Wait:
    kind: WaitKind
    text: str
    """What the actor does, as in "waits for the lock `self._lock`"."""
    on: "list[Actor]" = field(default_factory=list)
    """Actors that must act first: any one of them, or with `every` all."""
    may: "list[Actor]" = field(default_factory=list)
    """Actors whose code looks as if it ends the wait."""
    key: int = 0
    """The awaited object, in `Process.objects`."""
    resource: Hashable = None
    """Its identity across processes."""
    name: str = ""
    idle: bool = False
    """A library's worker with nothing to do, or a server or prompt that awaits its user."""
    shared: bool = False
    """Other processes take part."""
    slot: bool = False
    """It needs one of a bounded pool's slots, and `on` fills them."""
    runtime: str = ""
    """The runtime that must do some work for it."""
    descriptor: Descriptor | None = None
    every: bool = False
    spins: bool = False
    """It is waited out by polling, so what the thread does meanwhile is no progress."""
    expression: str = ""
    """What the user's code calls the resource."""
    outside: DescriptorKind = "network"
    """For a wait on the outside: through what."""
    pool: "list[Actor]" = field(default_factory=list)
    """All the workers of the pool whose result it awaits."""
    borrowed: bool = False
    """It wants one of a library's bounded stock of connections, which others have not returned."""
    turn: "list[Actor]" = field(default_factory=list)
    """For a task: the thread that must run it, whatever else it awaits."""
    ring_fix: str = ""
    """The cure for a ring through this wait, if it is a special one."""
    paired: bool = False
    """It ends only when a peer makes the opposite call, as a send needs a receive."""
    owner: str = ""
    """The library that the resource belongs to, if it is not the user's own."""
    notes: list[str] = field(default_factory=list)
    """What else was seen of it, as sentences for the evidence."""
    library: Library | None = None
    """The library that recognised it."""
    marks: tuple[Mark, ...] = ()
    """Those of its actor's that depend on what the other actors do."""


@dataclass(eq=False)
class Actor:
    process: Process
    party: Thread | Task
    known: Libraries
    alone: bool = False
    """Its process is the only one."""
    has_namesake: bool = False
    """Another actor of its process has the same name, as a pool's workers may."""
    wait: Wait = field(default_factory=lambda: Wait("unknown", "waits"))
    unrefined: Wait | None = None
    """The wait that memory and the kernel show, once `wait` is what that was inferred to mean."""
    runtime: Library | None = None
    """The library whose task it is, or whose tasks it runs."""
    tasks: "list[Actor]" = field(default_factory=list)
    """For a thread: the tasks that name it as theirs."""

    def __post_init__(self) -> None:
        self.thread = self.party if isinstance(self.party, Thread) else None
        self.task = self.party if isinstance(self.party, Task) else None
        self.frames = self._own_stack()
        """Its stack, without the parent's frames that a forked worker's stack still ends in."""
        self._modules = {frame.module for frame in self.frames}

    def _own_stack(self) -> list[Frame]:
        frames = self.party.frames
        libraries = map(self.known.of_module, {frame.module for frame in frames})
        count = max((library.inherited(frames) for library in libraries if library), default=0)
        return frames[:-count] if count else frames

    @property
    def exact(self) -> Wait:
        """All that a proof may rest on."""
        return self.unrefined or self.wait

    @property
    def inherited(self) -> list[Frame]:
        """The frames that `frames` leaves out: the stack at the fork."""
        return self.party.frames[len(self.frames) :]

    @property
    def forked_at(self) -> Place | None:
        """The user's line that forked its process."""
        fork = self.process.fork
        frame = own_frame(fork.frames if fork else self.inherited)
        return place_of(frame) if frame else None

    @property
    def activity(self) -> Activity | None:
        return self.party.activity

    @property
    def syscall(self) -> Syscall | None:
        return self.party.syscall if isinstance(self.party, Thread) else None

    @property
    def polls(self) -> bool:
        """It has woken again and again, with little work and no progress."""
        activity = self.activity
        if not activity or activity.moved:
            return False
        return activity.cpu < BUSY and activity.wakeups >= FEWEST_ROUNDS

    @property
    def keeps_gil(self) -> bool:
        """It has the GIL, and stays in one native call."""
        thread, activity = self.thread, self.activity
        if not thread or not thread.has_gil or thread.wants_gil:
            return False
        if thread.state == "unknown":  # A dump that names both the holder and its waiters.
            return bool(thread.native) and "_PyEval_EvalFrame" not in thread.native[0]
        if self.polls and self.frames and (self.tail or "time.sleep" in self.frames[0].calls):
            return False  # It was caught with the GIL between two waits that release it.
        rests = bool(activity and thread.syscall and not activity.moved and activity.cpu < BUSY)
        return rests or bool(activity and activity.pinned)

    @property
    def is_main(self) -> bool:
        return isinstance(self.party, Thread) and self.party.main

    @property
    def label(self) -> str:
        return actor_label(self.process, self.party) + self._number

    @property
    def _number(self) -> str:
        return f" {self.thread.tid}" if self.has_namesake and self.thread else ""

    @property
    def title(self) -> str:
        """For a sentence: "thread worker-1"."""
        if self.is_main:
            if self.process.pid > 0 and not self.frames:
                return f"process {self.process.pid} ({self.process.name})"
            if self.alone or self.process.pid <= 0:
                return "the main thread"
            return f"process {self.process.pid}"
        noun, name = "task" if self.task else "thread", self.party.name + self._number
        return name if name.lower().startswith((noun, "greenlet")) else f"{noun} {name}"

    @cached_property
    def tail(self) -> list[Frame]:
        """The innermost frames, as long as they only wait on behalf of their caller."""
        machinery = self.known.machinery
        count = next(
            (i for i, frame in enumerate(self.frames) if package(frame) not in machinery),
            len(self.frames),
        )
        return self.frames[:count]

    @cached_property
    def below(self) -> list[Frame]:
        """The frames inside the user's innermost one."""
        return self.frames[: self.frames.index(own)] if (own := self.own) else self.frames

    @property
    def caller(self) -> Frame | None:
        """The frame that called into the tail."""
        return self.frames[len(self.tail)] if len(self.tail) < len(self.frames) else None

    @cached_property
    def own(self) -> Frame | None:
        """The innermost frame of the user's own code."""
        return own_frame(self.frames)

    @property
    def frame(self) -> Frame | None:
        """The frame that best says where it is."""
        return self.own or self.caller or next(iter(self.frames), None)

    @cached_property
    def where(self) -> str:
        return f" at {paths.at(self.frame.file, self.frame.line)}" if self.frame else ""

    @property
    def looped(self) -> Frame | None:
        """The innermost frame that is inside a `while` loop."""
        return next((frame for frame in self.frames if frame.loop), None)

    @property
    def handler(self) -> Frame | None:
        """The frame of the signal handler that it is running."""
        return next((frame for frame in self.frames if self.is_main and frame.handles), None)

    @cached_property
    def libraries(self) -> list[Library]:
        """Those that may know what it does, the one whose word counts most first.

        In the tail the caller knows best: a pool's `get` waits on an event, and that on a lock.
        Beyond it, the nearest does.
        """
        known, count = self.known, len(self.tail)
        awaited = self.thread.lock if self.thread else self.task.key if self.task else 0
        inner = dict.fromkeys(known.of_module(frame.module) for frame in self.tail)
        called = [known.of_module(name) for frame in self.frames[:1] for name in frame.calls]
        outer = [known.of_module(frame.module) for frame in self.frames[count:]]
        by_type = known.of_type(self.obj(awaited).type)
        found = [*reversed(inner), by_type, *called, *outer, *known.of_process(self.process)]
        found = [by_type, *found] if self.task and not self.task.runtime else found
        found.append(self.runtime)
        if self.task and self.own:  # A lock whose `acquire` is no coroutine leaves no frame.
            found += [known.of_type(self.obj(key).type) for key in self.own.refs.values()]
        return [library for library in dict.fromkeys(found) if library]

    @property
    def marks(self) -> set[Mark]:
        more = self.exact.marks
        return self._marks.union(more) if more else self._marks

    @property
    def is_at_a_job(self) -> bool:
        """It handles a server's client, or is one of a pool's workers."""
        return not self.marks.isdisjoint(("serving", "pooled"))

    @cached_property
    def _marks(self) -> set[Mark]:
        if self.thread and self.thread.excused:
            return {"harmless", "supervisor"}
        return {mark for library in self.libraries for mark in library.marks(self)}

    @cached_property
    def host(self) -> Host | None:
        """The runtime on whose own thread it runs a callback."""
        return next(filter(None, (library.host(self) for library in self.libraries)), None)

    def fix(self, kind: Kind) -> str:
        """The cure that one of its libraries has for this kind; empty if none has."""
        return next(filter(None, (library.fix(self, kind) for library in self.libraries)), "")

    def waits_in(self, module: str, *names: str) -> Frame | None:
        """The outermost frame of the tail that is one of these functions."""
        return _find(self.tail[::-1], module, names) if module in self._modules else None

    def runs_in(self, module: str, *names: str) -> Frame | None:
        """The innermost frame of the whole stack that is one of these functions."""
        return _find(self.frames, module, names) if module in self._modules else None

    def inside(self, module: str, *names: str) -> Frame | None:
        """The outermost of `below` that is one of these functions, in this module or under it."""
        return next((f for f in self.below[::-1] if f.name in names and _under(f, module)), None)

    def called_from(self, module: str, *names: str) -> Frame | None:
        """The same for the whole stack, and the innermost."""
        return next((f for f in self.frames if f.name in names and _under(f, module)), None)

    def is_in(self, *modules: str) -> bool:
        """The call that it is making goes into one of these modules."""
        names = [frame.module for frame in self.below]
        names += self.frames[0].calls if self.frames else []
        return any(f"{name}.".startswith(f"{module}.") for name in names for module in modules)

    def linked(self, keys: Iterable[int], depth: int = 4) -> list[int]:
        """These objects, and those that they wrap."""
        found = dict.fromkeys(keys, 0)
        for key in (queue := list(found)):
            obj = self.obj(key)
            if found[key] < depth and self.known.shape(obj.type).plain:
                new = [k for links in obj.links.values() for k in links[:8] if k not in found]
                found |= dict.fromkeys(new, found[key] + 1)
                queue += new
        return list(found)

    @cached_property
    def uses(self) -> list[int]:
        """The objects that its frames refer to, the innermost frame's first."""
        return self.linked(key for frame in self.frames for key in frame.refs.values())

    def obj(self, key: int) -> Obj:
        """An object of its process; an empty one where that is not known."""
        return self.process.objects.get(key) or Obj("")

    def is_queue(self, key: int) -> bool:
        return self.known.shape(self.obj(key).type).queue


def _under(frame: Frame, module: str) -> bool:
    return f"{frame.module}.".startswith(f"{module}.")


def _find(frames: list[Frame], module: str, names: tuple[str, ...]) -> Frame | None:
    for frame in frames:
        if frame.module == module and frame.name in names:
            return frame
    return None
