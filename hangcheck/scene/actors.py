"""An actor is a thread, a task or a greenlet. A process acts through its threads.

Stacks list the innermost frame first. The parts of a stack have these names:

    threading.wait          ┐ waiting_frames  ┐
    queue.get               ┘                 │ library_frames
    urllib3._get_conn         caller          │
    requests.get                              ┘
    app.py: fetch             user_frame      ┐ outer_frames
    threading._bootstrap                      ┘
"""

import sys
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

from hangcheck.model import paths
from hangcheck.model.diagnosis import Place
from hangcheck.model.names import actor_key, actor_label, with_noun
from hangcheck.model.snapshot import (
    Activity,
    Frame,
    Obj,
    Process,
    Reach,
    Request,
    Syscall,
    Task,
    Thread,
)
from hangcheck.scene.library import Libraries, Library, Mark
from hangcheck.scene.shapes import Shape
from hangcheck.scene.waits import Wait

BUSY = 0.15
"""The share of a core from which a thread counts as computing."""

FEWEST_ROUNDS = 2
"""The number of wake-ups without progress from which a thread counts as polling."""

_NOT_INSTALLED = {*sys.stdlib_module_names, "hangcheck", ""}
_NO_OBJECT = Obj("")
_NO_OWNERS = ("?", "builtins", "dict", "list", "set", "str", "time", "type", "pybind11_builtins")


def package(frame: Frame) -> str:
    return frame.module.partition(".")[0]


def is_outside_python(frame: Frame) -> bool:
    """Whether a frame is the user's or an installed package's, and not the standard library's."""
    return frame.user or package(frame) not in _NOT_INSTALLED


def called_package(frame: Frame) -> str:
    """The package that a frame is part of, or else the one whose native code its line calls."""
    names = (name.partition(".")[0] for name in frame.calls if "." in name)
    return package(frame) or next((name for name in names if name not in _NO_OWNERS), "")


def place_of(frame: Frame) -> Place:
    return Place(frame.file, frame.line, frame.function, frame.source)


def first_user_frame(frames: Iterable[Frame]) -> Frame | None:
    return next((frame for frame in frames if frame.user), None)


@dataclass(eq=False, repr=False)
class Actor:
    process: Process
    thread_or_task: Thread | Task
    libraries: Libraries
    is_in_only_process: bool = False
    has_namesake: bool = False
    """Another actor of the process has the same name, as a pool's workers may."""
    scheduler: Library | None = None
    """The library whose task this is, or whose tasks this thread runs."""
    tasks: "list[Actor]" = field(default_factory=list)
    """For a thread: the tasks that name it as their thread."""
    marks: dict[Mark, Library | None] = field(default_factory=dict)
    """What libraries say of the actor, each mark with the library that gave it."""

    def __post_init__(self) -> None:
        subject = self.thread_or_task
        self.thread = subject if isinstance(subject, Thread) else None
        self.task = subject if isinstance(subject, Task) else None
        self.is_main = bool(self.thread and self.thread.main)
        self.frames = subject.frames[: self.libraries.count_own_frames(subject.frames)]
        """The stack, without the parent's frames that a forked worker's stack still ends in."""
        self.packages = {package(frame) for frame in self.frames}
        self.exact_wait = Wait("unknown", "waits")
        """The wait as memory and the kernel show it. A proof rests on nothing else."""
        self.wait = self.exact_wait
        """What the exact wait is inferred to stand for, or else the exact wait itself."""
        self.inferred_by: list[str] = []
        """The rules that have led from the one to the other."""

    def __repr__(self) -> str:
        is_nameless = self.thread and not self.frames  # A native pool's threads share one name.
        return f"<{self.key} {self.name}>" if is_nameless else f"<{self.label}>"

    # What the snapshot says

    @property
    def name(self) -> str:
        return self.thread_or_task.name

    @property
    def activity(self) -> Activity | None:
        return self.thread_or_task.activity

    @property
    def reach(self) -> Reach | None:
        return self.thread_or_task.reach

    @property
    def request(self) -> Request | None:
        return self.thread_or_task.request

    @property
    def waited(self) -> float:
        """For how long the actor has stood where it is, or gone round one loop in vain."""
        activity = self.activity or Activity()
        polled = activity.quiet if self.polls and not self.request else 0
        # A server's request is first looked at only when it has been in hand for a while.
        circled = activity.circles
        circled = min(2 * circled, self.request.seconds or circled) if self.request else circled
        return max(self.thread_or_task.waited, polled, circled)

    @property
    def age(self) -> float:
        """For how long the actor is known to have had its request."""
        return max(self.waited, self.request.seconds) if self.request else 0.0

    @property
    def syscall(self) -> Syscall | None:
        return self.thread.syscall if self.thread else None

    @property
    def native_frames(self) -> list[str]:
        return self.thread.native if self.thread else []

    @property
    def has_time_limit(self) -> bool:
        limit = self.syscall or (self.thread.logged if self.thread else None)
        return bool(limit and limit.timed)

    @property
    def is_busy(self) -> bool:
        return self.activity is not None and self.activity.cpu >= BUSY

    @property
    def has_moved(self) -> bool:
        return self.activity is not None and self.activity.moved

    @property
    def circles(self) -> bool:
        """The actor goes round a loop with nothing new in its state, however much it moves."""
        return self.activity is not None and self.activity.circles > 0

    @property
    def polls(self) -> bool:
        """The actor has woken again and again, with little work and no progress."""
        wakeups = self.activity.wakeups if self.activity else 0
        return wakeups >= FEWEST_ROUNDS and not self.has_moved and not self.is_busy

    @property
    def was_reported(self) -> bool:
        """The thread was already stuck in an earlier test's hang, so it explains no later one."""
        return bool(self.thread and self.thread.reported)

    @property
    def is_at_a_job(self) -> bool:
        """The actor handles a server's client, or is one of a pool's workers."""
        return "serving" in self.marks or "pooled" in self.marks

    @property
    def is_refined(self) -> bool:
        return bool(self.inferred_by)

    # Names

    @property
    def key(self) -> str:
        """What a report calls the actor, which stays the same from one look to the next."""
        return actor_key(self.process, self.thread_or_task)

    @property
    def label(self) -> str:
        return actor_label(self.process, self.thread_or_task) + self._number

    @property
    def _number(self) -> str:
        return f" {self.thread.tid}" if self.has_namesake and self.thread else ""

    @property
    def title(self) -> str:
        """What a sentence calls the actor, as in "thread worker-1"."""
        process = self.process
        if not self.is_main:
            return with_noun("task" if self.task else "thread", self.name + self._number)
        if process.pid > 0 and not self.frames:
            return f"process {process.pid} ({process.name})"
        if self.is_in_only_process or process.pid <= 0:
            return "the main thread"
        return f"process {process.pid}"

    @cached_property
    def where(self) -> str:
        """The end of a sentence, as in " at app.py:12"."""
        return f" at {paths.at(self.frame.file, self.frame.line)}" if self.frame else ""

    # The parts of the stack

    @cached_property
    def waiting_frames(self) -> list[Frame]:
        """The innermost frames, for as long as they only wait on behalf of their caller."""
        machinery = self.libraries.machinery
        others = (at for at, frame in enumerate(self.frames) if package(frame) not in machinery)
        return self.frames[: next(others, len(self.frames))]

    @cached_property
    def library_frames(self) -> list[Frame]:
        """The frames inside the user's innermost one."""
        users = (at for at, frame in enumerate(self.frames) if frame.user)
        return self.frames[: next(users, len(self.frames))]

    @property
    def outer_frames(self) -> list[Frame]:
        """The user's innermost frame, and all that lie further out."""
        return self.frames[len(self.library_frames) :]

    @property
    def inherited_frames(self) -> list[Frame]:
        """For a forked worker: the parent's stack at the fork."""
        return self.thread_or_task.frames[len(self.frames) :]

    @cached_property
    def caller(self) -> Frame | None:
        """The frame that called into the waiting frames."""
        return next(iter(self.frames[len(self.waiting_frames) :]), None)

    @cached_property
    def entry_frame(self) -> Frame | None:
        """The outermost frame, but for those that only start a thread or a task."""
        machinery = self.libraries.machinery
        return next((f for f in reversed(self.frames) if package(f) not in machinery), None)

    @cached_property
    def user_frames(self) -> list[Frame]:
        return [frame for frame in self.frames if frame.user]

    @cached_property
    def user_frame(self) -> Frame | None:
        return first_user_frame(self.frames)

    @property
    def frame(self) -> Frame | None:
        """The frame that best says where the actor is."""
        return self.user_frame or self.caller or next(iter(self.frames), None)

    @property
    def loop_frame(self) -> Frame | None:
        """The innermost frame that is inside a `while` loop."""
        return next((frame for frame in self.frames if frame.loop), None)

    @property
    def signal_handler(self) -> Frame | None:
        return next((frame for frame in self.frames if self.is_main and frame.handles), None)

    @property
    def called_package(self) -> str:
        """The package on whose behalf the actor waits; empty if that is the user's own code."""
        return called_package(self.caller) if self.caller else ""

    # Each of these finds a frame of one of the named functions, in a module or in any below it.

    def waits_in(self, module: str, *names: str) -> Frame | None:
        """Search the waiting frames, from the outside in."""
        return self._find(reversed(self.waiting_frames), module, names)

    def calls_into(self, module: str, *names: str) -> Frame | None:
        """Search the library frames, from the outside in."""
        return self._find(reversed(self.library_frames), module, names)

    def runs_in(self, module: str, *names: str) -> Frame | None:
        """Search the whole stack, from the inside out."""
        return self._find(self.frames, module, names)

    def _find(self, frames: Iterable[Frame], module: str, names: tuple[str, ...]) -> Frame | None:
        if module.partition(".")[0] not in self.packages:
            return None
        return next((f for f in frames if f.name in names and _is_under(f.module, module)), None)

    def is_in(self, *modules: str) -> bool:
        """Whether the call that the user's code is making goes into one of these modules."""
        names = [frame.module for frame in self.library_frames]
        names += self.frames[0].calls if self.frames else []
        return any(_is_under(name, module) for name in names for module in modules)

    @cached_property
    def relevant_libraries(self) -> list[Library]:
        """The libraries that may know what the actor does, the one whose word counts most first.

        Among the waiting frames the outermost knows best: a pool's `get` waits on an event, and
        the event on a lock. Beyond them, the nearest frame does.
        """
        known = self.libraries
        awaited = self.thread.lock if self.thread else self.task.key if self.task else 0
        by_type = known.of_type(self.obj(awaited).type)
        inner = dict.fromkeys(known.of_module(frame.module) for frame in self.waiting_frames)
        called = [name for frame in self.frames[:1] for name in frame.calls]
        outer = [frame.module for frame in self.frames[len(self.waiting_frames) :]]
        found = [by_type] if self.task and not self.task.runtime else []
        found += [*reversed(inner), by_type, *map(known.of_module, called + outer)]
        found += [*known.of_process(self.process), self.scheduler]
        if self.task and self.user_frame:  # A lock whose `acquire` is no coroutine leaves no frame.
            found += [known.of_type(self.obj(key).type) for key in self.user_frame.refs.values()]
        return [library for library in dict.fromkeys(found) if library]

    # Objects

    def obj(self, key: int) -> Obj:
        """An object of the actor's process, or an empty one if the snapshot does not have it."""
        return self.process.objects.get(key) or _NO_OBJECT

    def shape(self, key: int) -> Shape:
        return self.libraries.shape(self.obj(key).type)

    def with_wrapped(self, keys: Iterable[int], depth: int = 4) -> list[int]:
        """These objects, and the ones that they wrap, as a stream wraps its socket."""
        distances = dict.fromkeys(keys, 0)
        for key in (queue := list(distances)):  # The queue grows as it is walked.
            if distances[key] < depth and self.shape(key).plain:
                linked = (each for links in self.obj(key).links.values() for each in links[:8])
                new = [each for each in linked if each not in distances]
                distances |= dict.fromkeys(new, distances[key] + 1)
                queue += new
        return list(distances)

    @cached_property
    def used_objects(self) -> list[int]:
        """The objects that the actor's frames refer to, those of the innermost frame first."""
        return self.with_wrapped(referred_to(self.frames))

    @cached_property
    def used_descriptors(self) -> set[int]:
        numbers = (self.obj(key).values.get("fd", -1) for key in self.used_objects)
        return {number for number in numbers if number >= 0}


def referred_to(frames: Iterable[Frame]) -> list[int]:
    """The keys of the objects that these frames refer to."""
    return [key for frame in frames for key in frame.refs.values()]


def _is_under(name: str, module: str) -> bool:
    return name == module or name.startswith(f"{module}.")
