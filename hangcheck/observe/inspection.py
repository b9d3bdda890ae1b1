"""The interface through which a platform tells about the processes in a tree.

`linux/inspector.py` implements all of it. `portable.py` implements only `read_view`, and leaves the
rest to the defaults here, each of which says that nothing is known.
"""

from abc import ABC, abstractmethod
from collections.abc import Hashable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import NamedTuple

from hangcheck.model.snapshot import Process, Reach, System, Task, Thread
from hangcheck.observe.cpython.marks import Marks
from hangcheck.observe.cpython.readings import Reading
from hangcheck.observe.cpython.usage import RunCounters
from hangcheck.observe.files import Files
from hangcheck.observe.tree import Member
from hangcheck.scene.beats import Bar, LoopState


class SchedulerTotals(NamedTuple):
    """What the scheduler has counted for one thread, over the thread's whole life."""

    running_ns: int = 0
    queued_ns: int = 0
    """The time for which the thread was ready to run, but had no CPU."""
    turns: int = 0
    """How many times the thread has been put on a CPU."""
    is_coarse: bool = False
    """Only whole ticks are counted, as under gVisor, so a short turn leaves no trace."""

    def shows_no_run_since(self, before: "SchedulerTotals | None") -> bool:
        return self == before and not self.is_coarse


@dataclass(slots=True)
class LookDepth:
    """How much one look reads."""

    thorough: bool = False
    """Read everything afresh, for a verdict, and not only what shows progress."""
    with_locals: bool = False
    with_secrets: bool = False
    """Read the secrets in the program's variables even if the look is not thorough."""
    samples_crowds: bool = False
    """Read only some of the tasks that wait at one place. See `cpython/crowds.py`."""


@dataclass(slots=True)
class View:
    """One process as read in one look. Only `process` goes into the snapshot."""

    process: Process
    scheduler_totals: dict[int, SchedulerTotals] = field(default_factory=dict)
    readings: dict[int, Reading] = field(default_factory=dict)
    """The state of each thread by its id, and of each task by its key."""
    io_bytes: dict[int, int] = field(default_factory=dict)
    """The bytes read and written so far, by each thread that was read afresh."""
    environment: dict[str, str] = field(default_factory=dict)
    exec_candidates: dict[int, list[str]] = field(default_factory=dict)
    """For each child by its pid, the paths that this process gave to exec in order to start it."""
    secrets: set[str] = field(default_factory=set)
    """The values to mask, which must stay out of the snapshot."""
    system: System = field(default_factory=System)
    import_path: list[str] = field(default_factory=list)
    shows_waits: bool = False
    """The kernel showed what each of the process's threads waits in."""
    is_python: bool = False
    is_thorough: bool = False
    note: str = ""
    """A clause for the report, on what could not be read."""


class Inspector(ABC):
    """Reads processes, without disturbing them."""

    _process_being_read: Process | None = None
    _most_tasks = 0

    @property
    def most_tasks(self) -> int:
        """The most tasks that any one process has had, counting a read that is under way."""
        if self._process_being_read:
            self._most_tasks = max(self._most_tasks, len(self._process_being_read.tasks))
        return self._most_tasks

    def _start_counting_tasks(self, process: Process) -> None:
        self._most_tasks = self.most_tasks  # This takes in the process that was read before.
        self._process_being_read = process

    @abstractmethod
    def read_view(
        self, member: Member, files: Files, depth: LookDepth, last: View | None
    ) -> View | None:
        """Read one process, or return None if it is gone.

        A quick look may copy from `last` the threads that have not run since.
        """

    def read_views(
        self, last_views: dict[Member, View | None], files: Files, depth: LookDepth
    ) -> list[View]:
        """Read each of these processes that is still there."""
        views = (self.read_view(member, files, depth, last) for member, last in last_views.items())
        return [view for view in views if view]

    def finish_look(self, processes: list[Process], thorough: bool) -> None:
        """Fill in who is at the other end of each awaited descriptor and shared semaphore.

        `processes` is the whole tree, so all that is kept of other processes may be dropped.
        """
        return

    def read_scheduler_totals(self, pid: int) -> dict[int, SchedulerTotals]:
        return {}

    def list_threads(self, pid: int) -> set[int] | None:
        """Return the ids of all threads at one moment, or None if some came or went just then."""
        return None

    def sample(self, pid: int, keys: list[int], files: Files, closely: bool) -> dict[int, Reading]:
        """Take fresh readings of a few threads by their ids, or of tasks by their keys."""
        return {}

    def read_beats(self, pid: int, files: Files) -> tuple[list[Bar], list[LoopState]]:
        """Read the progress bars and the main thread's loops of a process that was read before."""
        return [], []

    def read_marks(
        self, pid: int, tids: set[int], tids_that_ran: set[int], files: Files
    ) -> dict[int, Marks]:
        """Return the marks of all asyncio tasks by their keys, and of the threads that ran."""
        return {}

    def read_task_positions(self, pid: int, keys: list[int], files: Files) -> dict[int, int]:
        """Return where these tasks are, leaving out any that is running or ready to."""
        return {}

    def read_plain_values(self, process: Process, files: Files) -> set[str]:
        """Return the numbers, texts and lengths in the user's variables, each as `name=value`."""
        return set()

    def read_thread_positions(self, pid: int, tids: set[int]) -> dict[int, int] | None:
        """Return the `Reading.position` of each of these threads that runs Python code.

        Return None if no look has yet found an interpreter in the process.
        """
        return {}

    def read_native_stacks(self, process: Process) -> dict[int, list[str]]:
        """Return the native stacks that can be had without a stop, by thread id."""
        return {}

    def read_module_files(self, pid: int) -> dict[str, str]:
        """Return the file of each module that the process has imported."""
        return {}

    def read_path_and_position(self, pid: int, fd: int) -> tuple[str, Hashable]:
        """Return a path that leads to an open file even if it has no name, and its position."""
        return "", 0

    def read_transfer_mark(self, pid: int, fd: int) -> Hashable:
        """Return a value that changes as data goes through a descriptor, unless that is a log."""
        return None

    def list_recent_clients(self, pid: int, port: int) -> frozenset[bytes]:
        """Return the connections that a listener has now, or has had within about a minute."""
        return frozenset()

    def open_usage(self, pid: int, files: Files) -> AbstractContextManager[RunCounters | None]:
        """Open the process for questions on which of its code has run."""
        return nullcontext()

    def read_reach(
        self, process: Process, actors: list[Thread | Task], files: Files, briefly: bool
    ) -> None:
        """Add to the reach of these actors, and check which tasks have stayed still."""
        for actor in actors:
            actor.reach = Reach(gap="its memory cannot be read on this platform")

    def outward_streams(self, pid: int) -> list[str]:
        """Return which of "stdout" and "stderr" leave the tree.

        Only those are safe to flush, since output inside the tree could wake someone.
        """
        return ["stdout", "stderr"]

    def signal_thread(self, pid: int, thread: Thread, number: int) -> None:
        return
