"""What a platform must tell of the processes in a tree."""

from abc import ABC, abstractmethod
from collections.abc import Hashable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import NamedTuple

from hangcheck.model.snapshot import Process, Reach, System, Task, Thread
from hangcheck.observe.cpython.marks import Marks
from hangcheck.observe.cpython.readings import Reading
from hangcheck.observe.cpython.usage import Usage
from hangcheck.observe.files import Files
from hangcheck.observe.tree import Member
from hangcheck.scene.beats import Bar, LoopState


class Counters(NamedTuple):
    """A thread's scheduler totals: nanoseconds run, nanoseconds ready to run, and turns."""

    run: int = 0
    ready: int = 0
    turns: int = 0
    is_coarse: bool = False
    """Only whole ticks are counted, as under gVisor, so a short turn leaves no trace."""

    def stands(self, before: "Counters | None") -> bool:
        """The thread has surely not run since."""
        return self == before and not self.is_coarse


@dataclass(slots=True)
class Depth:
    thorough: bool = False
    """Read everything afresh, for a verdict, and not only what shows progress."""
    with_locals: bool = False
    with_secrets: bool = False
    """Read the secrets in the program's variables even if the look is not thorough."""


@dataclass(slots=True)
class View:
    """One process as read in one look."""

    process: Process
    counters: dict[int, Counters] = field(default_factory=dict)
    readings: dict[int, Reading] = field(default_factory=dict)
    traffic: dict[int, int] = field(default_factory=dict)
    """Bytes read and written so far, by each thread that was read afresh."""
    environment: dict[str, str] = field(default_factory=dict)
    spawned: dict[int, list[str]] = field(default_factory=dict)
    """By the pid of a child: the files that it was started to run."""
    secrets: set[str] = field(default_factory=set)
    """Values to mask, which must stay out of the snapshot."""
    system: System = field(default_factory=System)
    import_path: list[str] = field(default_factory=list)
    readable: bool = False
    """The kernel showed what its threads wait in."""
    is_python: bool = False
    thorough: bool = False
    note: str = ""


class Inspector(ABC):
    """Reads processes. The defaults are for a platform that cannot tell."""

    _reading: Process | None = None
    _most_tasks = 0

    @property
    def most_tasks(self) -> int:
        """The most that it has read of any one process, the one that it is reading included."""
        self._most_tasks = max(self._most_tasks, len(self._reading.tasks) if self._reading else 0)
        return self._most_tasks

    @abstractmethod
    def view(self, member: Member, files: Files, depth: Depth, last: View | None) -> View | None:
        """Read one process; None if it is gone. Threads that have not run since `last` stand."""

    def views(self, last: dict[Member, View | None], files: Files, depth: Depth) -> list[View]:
        """Of those of these processes that are still there."""
        return [view for each in last if (view := self.view(each, files, depth, last[each]))]

    def counters(self, pid: int) -> dict[int, Counters]:
        return {}

    def threads(self, pid: int) -> set[int] | None:
        """All that it has at one moment; None if some came or went just then."""
        return None

    def sample(self, pid: int, keys: list[int], files: Files, closely: bool) -> dict[int, Reading]:
        """Fresh readings of a few threads by their ids, or tasks by their keys."""
        return {}

    def beats(self, pid: int, files: Files) -> tuple[list[Bar], list[LoopState]]:
        """Read the progress bars and the main thread's loops of a process that was read before."""
        return [], []

    def marks(self, pid: int, tids: set[int], ran: set[int], files: Files) -> dict[int, Marks]:
        """The marks of all asyncio tasks by their keys, and of the threads that `ran`."""
        return {}

    def task_positions(self, pid: int, keys: list[int], files: Files) -> dict[int, int]:
        """Where these tasks are, but for those that are running or ready to."""
        return {}

    def plain_values(self, process: Process, files: Files) -> set[str]:
        """The numbers, texts and lengths in the variables of the user's frames, as `name=value`."""
        return set()

    def positions(self, pid: int, tids: set[int]) -> dict[int, int] | None:
        """`Reading.position` of those that run Python code; None for a process not read before."""
        return {}

    def native_stacks(self, process: Process) -> dict[int, list[str]]:
        """The native stacks that can be had without a stop, by thread id."""
        return {}

    def modules(self, pid: int) -> dict[str, str]:
        """The file of each module that it has imported."""
        return {}

    def open_file(self, pid: int, fd: int) -> tuple[str, Hashable]:
        """A path that leads to an open file even if it has no name, and the position in it."""
        return "", 0

    def data_passed(self, pid: int, fd: int) -> Hashable:
        """A value that changes as data goes through a bare descriptor, unless that is a log."""
        return None

    def recent_clients(self, pid: int, port: int) -> frozenset[bytes]:
        """The connections that a listener has now, or has had within about a minute."""
        return frozenset()

    def usage(self, pid: int, files: Files) -> AbstractContextManager[Usage | None]:
        """Open the process for questions on which of its code has run."""
        return nullcontext()

    def survey(
        self, process: Process, parties: list[Thread | Task], files: Files, briefly: bool
    ) -> None:
        """Add to the reach of these actors, and check which tasks have stayed still."""
        for party in parties:
            party.reach = Reach(gap="its memory cannot be read here")

    def connect(self, processes: list[Process], thorough: bool) -> None:
        """Fill in who is at the other end of each awaited descriptor and shared semaphore."""
        return

    def outward_streams(self, pid: int) -> list[str]:
        """Which of stdout and stderr leave the tree. Output inside it could wake someone."""
        return ["stdout", "stderr"]

    def signal_thread(self, pid: int, thread: Thread, number: int) -> None:
        return
