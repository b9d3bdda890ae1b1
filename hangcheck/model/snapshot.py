"""What a program looked like at one moment: all that the diagnosis needs, as plain data."""

from dataclasses import dataclass, field
from typing import Literal

from hangcheck.model.leads import Leads
from hangcheck.model.logged import Logged

Call = Literal[
    "futex", "sleep", "read", "write", "poll", "child", "file-lock", "accept", "connect",
    "open", "signal", "suspend", "other",
]  # fmt: skip
State = Literal["running", "blocked", "stopped", "zombie", "unknown"]
DescriptorKind = Literal[
    "pipe", "fifo", "unix", "network", "listener", "terminal", "file", "device", "event",
    "timer", "pidfd", "signal", "other",
]  # fmt: skip
NativeLock = Literal["", "mutex", "read lock", "write lock", "static guard"]
Power = Literal["signal", "exit", "descriptors", "release", "computed", "rebind", "files", "finder"]
"""What code can do without a reference to its target: signal a process or start one; end its own;
use any descriptor; release whichever lock it is handed; call a method by a computed name; assign
a global or a closure's variable; open a file; have a library find any object by its name."""


@dataclass(slots=True)
class Hold:
    """A lock that a frame has taken, by a `with` block or by a bare `acquire()`."""

    lock: int
    line: int = 0
    bare: bool = False
    lent: bool = False
    """The lock is kept by a paused generator or an exit stack, which another actor could close."""


@dataclass(slots=True)
class Claim:
    """An object of an undescribed class, which a frame has entered or acquired, or is trying to."""

    subject: int
    """The address of the context manager, or of the object whose method was called."""
    objects: list[int] = field(default_factory=list)
    """For a waiter: the objects that it is blocked in, the innermost first. For a holder: those of
    the waiters' objects that its subject leads to."""
    likeness: int = 0
    """Equal for subjects of one class whose text attributes are equal; 0 if it has none."""
    line: int = 0
    way: int = 0
    """Equal for claims that were made alike, and different for a read lock and a write lock."""


@dataclass(slots=True)
class Loop:
    """The innermost `while` loop around a frame's line."""

    line: int
    clocked: bool = False
    """The loop's way out depends on the clock."""
    endless: bool = False
    """The loop has no way out at all."""
    paced: bool = False
    """The loop pauses on a timer each time round, or a loop around it does."""
    objects: list[int] = field(default_factory=list)
    """The containers and instances that its ways out read."""
    variables: list[str] = field(default_factory=list)
    """The global and closure variables that its ways out read."""
    subjects: list[int] = field(default_factory=list)
    """The strings and numbers that they read, which may name a file or a descriptor."""
    test: str = ""
    """The source of its first way out that does not depend on the clock."""
    values: dict[str, str] = field(default_factory=dict)
    """What the expressions in that test hold."""
    starts_processes: bool = False
    swallows: bool = False
    """At the frame's line, a cancellation is caught and the loop goes on."""


@dataclass(slots=True)
class Frame:
    """One Python frame. Stacks list the innermost frame first."""

    file: str
    line: int
    function: str
    module: str = ""
    """The dotted name of a library module; empty for the user's own code."""
    user: bool = False
    source: str = ""
    refs: dict[str, int] = field(default_factory=dict)
    """Expressions of this function, such as `self.lock`, and their keys in `Process.objects`."""
    holds: list[Hold] = field(default_factory=list)
    loop: Loop | None = None
    locals: dict[str, str] = field(default_factory=dict)
    calls: list[str] = field(default_factory=list)
    """The native functions on its line, by their own dotted names: for the innermost frame, and
    for the user's frames further out if the thread is blocked in native code."""
    handles: str = ""
    """The signal whose handler this code is."""
    awaits_interrupt: bool = False
    """The line is inside a block that catches what Ctrl-C raises."""
    statement: str = ""
    """The SQL that it runs, up to the first value."""
    claims: list[Claim] = field(default_factory=list)
    wants: Claim | None = None
    dispatches: bool = False
    """The frame is a library's loop over events or messages, and is handling one just now."""

    @property
    def name(self) -> str:
        """The function's name without its class, which only some dumps give."""
        return self.function.rpartition(".")[2]


@dataclass(slots=True)
class Syscall:
    """The system call in which a thread is blocked."""

    call: Call
    name: str = ""
    timed: bool = False
    limit: float = 0.0
    """The time limit of a poll or select, in seconds."""
    left: float = 0
    """The seconds to the deadline of a sleep or futex, if it has one by the clock."""
    address: int = 0
    shared: str = ""
    """For a futex in shared memory: a key that is the same in every process."""
    outside: bool = False
    """That memory is mapped by a process outside the tree."""
    fds: list[int] = field(default_factory=list)
    """Descriptors awaited for reading, or the one to be locked."""
    write_fds: list[int] = field(default_factory=list)
    pid: int = 0
    """The awaited child; 0 for any."""
    path: str = ""
    site: str = ""
    """Stack pointer and program counter: equal for two looks at one wait."""


@dataclass(slots=True)
class Activity:
    """What a thread or task did between the looks that led to this snapshot."""

    seconds: float = 0.0
    """How far apart the last two looks were."""
    cpu: float = 0.0
    """The share of that time for which it ran or was ready to."""
    ran: bool = True
    moved: bool = False
    """The actor went to other code, or changed or moved data."""
    quiet: float = 0.0
    """Seconds since it was last seen to move."""
    pace: float = 0.0
    """Seconds between the last two times that it was seen to move, if it goes round a loop."""
    wakeups: int = 0
    """How often it has gone back to waiting since then."""
    circles: float = 0.0
    """For how long the actor has gone round a loop with nothing new in its state, if it has."""
    repeats: bool = False
    """The user's own state repeats, though the passing values of a library's calls may not."""
    failure: str = ""
    """The type of the exception that it kept meeting meanwhile."""
    failures: int = 0
    """How many of those were seen, which is fewer than there were."""
    looping: bool = False
    """The thread was seen to repeat the same instructions, and so is in no single call."""
    pinned: bool = False
    """The thread stayed on one bytecode instruction: a single native call."""
    load: float = 0.0
    """The share of a core that it has used over its whole life."""


@dataclass(slots=True)
class Reach:
    """What an actor's code could ever touch, from its frames on."""

    objects: list[int] = field(default_factory=list)
    """Of the objects that are awaited or polled, those that it can change."""
    releases: list[int] = field(default_factory=list)
    """The locks whose `release` it has."""
    shared: list[str] = field(default_factory=list)
    """Semaphores in shared memory, as in `Obj.shared`."""
    descriptors: list[str] = field(default_factory=list)
    """What the descriptors that it has are open on, as in `Descriptor.ends`."""
    powers: list[Power] = field(default_factory=list)
    gap: str = ""
    """What could not be followed. With a gap, the rest is only a part of its reach."""
    methods: list[str] = field(default_factory=list)
    """Of the methods that end waits, those that the user's code in it names."""
    unlisted: bool = False
    """The objects are too many to list for each of a crew, so each counts as having them all."""
    lent: list[int] = field(default_factory=list)
    """The locks that a library in it could release, though another's `with` block holds them."""

    def has_any(self, keys: set[int]) -> bool:
        return bool(keys) and (self.unlisted or not keys.isdisjoint(self.objects))


@dataclass(slots=True)
class Request:
    """What an actor is working on for another: a web request, a queue's task or a test."""

    name: str = ""
    """A method and a route, or the name of the task or test."""
    sort: Literal["request", "task", "test"] = "request"
    identity: int = 0
    """Differs from that of the worker's next request; 0 if that cannot be told."""
    key: int = 0
    """Equal for the tasks that work on one request just now."""
    seconds: float = 0.0
    """For how long the actor has been seen with this very request."""
    is_stream: bool = False
    """It is a websocket, or its response has begun."""
    has_time_limit: bool = False
    """The user's code is inside a block that limits its time."""
    most_workers: int = 0
    """The size of the thread pool that runs it; 0 if it is in none."""


@dataclass(slots=True)
class Thread:
    tid: int
    name: str = ""
    ident: int = 0
    main: bool = False
    daemon: bool = False
    state: State = "unknown"
    frames: list[Frame] = field(default_factory=list)
    native: list[str] = field(default_factory=list)
    syscall: Syscall | None = None
    lock: int = 0
    """The Python lock or simple queue on which it is blocked."""
    mutex_owner: int = 0
    """The thread that owns the pthread mutex or rwlock on which it is blocked."""
    native_lock: NativeLock = ""
    """What its futex belongs to, going by the words around it."""
    has_gil: bool = False
    wants_gil: bool = False
    started: Frame | None = None
    born: float = 0.0
    reported: bool = False
    """The thread was already stuck in an earlier test's hang, and explains no later one."""
    still: bool = False
    """The thread did not run at all from before the first thread was read until after the last."""
    activity: Activity | None = None
    reach: Reach | None = None
    """Null where it was not looked for."""
    logged: Logged | None = None
    excused: bool = False
    """The thread only keeps the time limit of the test that is watched."""
    awaits_temporary: bool = False
    """Nothing else has the object that it awaits, as in `threading.Event().wait()`."""
    request: Request | None = None
    waited: float = 0.0
    """For how many seconds it has surely been where it is."""


@dataclass(slots=True)
class Task:
    """A suspended task of asyncio or of another library, or a greenlet."""

    key: int
    name: str = ""
    loop: int = 0
    awaits: int = 0
    frames: list[Frame] = field(default_factory=list)
    activity: Activity | None = None
    still: bool = False
    """The task awaited the same unfinished future before and after the reach of others was read."""
    reach: Reach | None = None
    runtime: str = ""
    """The library that runs it; empty for asyncio."""
    body: int = 0
    """For those of another library: the coroutine or greenlet that has its frames."""
    thread: int = 0
    """The thread that runs it, where that is known."""
    main: bool = False
    """That thread's loop ends when this task does."""
    awaits_temporary: bool = False
    """Nothing else has the object that it awaits, as in `await asyncio.Future()`."""
    request: Request | None = None
    waited: float = 0.0
    """For how many seconds it has surely been where it is."""
    stands_for: int = 0
    """How many more tasks of its loop wait at the same place, and were not read."""


@dataclass(slots=True)
class Obj:
    """A lock, queue, future or the like: its shape and counters, never the program's data."""

    type: str
    name: str = ""
    values: dict[str, int] = field(default_factory=dict)
    links: dict[str, list[int]] = field(default_factory=dict)
    shared: str = ""
    kept_as: str = ""
    """The class and attribute that keep it, as in `Ledger.lock`."""

    def link(self, name: str) -> int:
        return keys[0] if (keys := self.links.get(name)) else 0


@dataclass(slots=True)
class Descriptor:
    kind: DescriptorKind
    key: str = ""
    path: str = ""
    readers: list[int] = field(default_factory=list)
    """Processes of the tree that can take what is written here."""
    writers: list[int] = field(default_factory=list)
    """Processes of the tree that can supply what is read here."""
    outside: bool = False
    timed: bool | None = False
    """A socket timeout is set or a timer armed; null when that could not be read."""
    only_in_flight: bool = False
    """`timed` is set only because data is on its way, for which the kernel has timers."""
    capacity: int = 0
    pid: int = 0
    lock_holders: list[tuple[int, int]] = field(default_factory=list)
    """Process and descriptor through which the file is locked."""
    ends: list[str] = field(default_factory=list)
    """What it is open on, and what its peer is."""
    accepted: bool = False
    """The socket is a connection that a client made to this machine's listener."""
    received: int = 0
    """Bytes that have come in on a TCP connection."""
    as_before: bool = False
    """In a saved report: its readers and writers are those of the first descriptor with its key."""
    peers: list[tuple[int, int]] = field(default_factory=list)
    """Process and descriptor of a socket's other end, inside the tree."""
    servers: list[int] = field(default_factory=list)
    """For a connection that no one has accepted yet: the processes of the tree that could."""


@dataclass(slots=True)
class LostThread:
    name: str
    ident: int = 0
    frames: list[Frame] = field(default_factory=list)


@dataclass(slots=True)
class Fork:
    """Where a process was forked, and the threads that did not come along."""

    time: float
    frames: list[Frame] = field(default_factory=list)
    threads: int = 1
    """How many threads the parent had, the native ones and the one that forked included."""
    lost: list[LostThread] = field(default_factory=list)
    """The parent's Python threads, but for the one that forked."""


@dataclass(slots=True)
class Raised:
    """An exception that led to another."""

    cause: str
    frames: list[Frame] = field(default_factory=list)


@dataclass(slots=True)
class Death:
    """A thread, task or child process that ended badly."""

    what: Literal["thread", "task", "process"]
    name: str
    cause: str
    time: float = 0.0
    pid: int = 0
    frames: list[Frame] = field(default_factory=list)
    touched: list[int] = field(default_factory=list)
    """The objects that its code could reach."""
    names: list[str] = field(default_factory=list)
    """The global and closure variables that its code names."""
    command: bool = False
    """The process was a command run through subprocess, and not a worker."""
    signal: str = ""
    """The signal that killed it."""
    earlier: list[Raised] = field(default_factory=list)
    """The exceptions behind the one that ended it, the nearest first."""
    status: int = 0
    """A process's exit status. If it died of an exception, `cause` and `frames` are that one's."""


@dataclass(slots=True)
class PastEvent:
    """Something that happened in a process before the snapshot."""

    what: Literal["start", "end", "exception", "cancellation"]
    actor: str
    """The name of the thread or task."""
    time: float = 0.0
    """By the clock; 0 if it is not known."""
    frames: list[Frame] = field(default_factory=list)
    """For an exception, its traceback. For the rest, the function that the actor was to run."""
    cause: str = ""
    """An exception's type and text."""
    touched: list[int] = field(default_factory=list)
    """The objects that an exception's code could reach."""
    names: list[str] = field(default_factory=list)
    """The global and closure variables that its code names."""
    pid: int = 0
    """The child in which it happened, if that has ended; 0 for the process itself."""
    is_fatal: bool = False
    """Nothing caught the exception, so it ended the main code. The process may still be exiting."""

    @property
    def has_escaped(self) -> bool:
        """None of the user's code caught the exception: a library did, such as a pool or a loop."""
        return bool(self.frames) and not self.frames[-1].user


@dataclass(slots=True)
class Site:
    """A place in the user's source that calls `put`, `set`, `acquire` or the like."""

    method: str
    target: str
    file: str
    line: int
    function: str
    scope: str = ""
    """The function or `<module>` whose variable the target is; empty for an attribute."""
    is_uncalled: bool = False
    """None of the files with frames names the site's function, as with a spare `stop`."""


@dataclass(slots=True)
class Process:
    pid: int
    ppid: int = 0
    argv: list[str] = field(default_factory=list)
    name: str = ""
    state: State = "unknown"
    started: float = 0.0
    python: str = ""
    forked: bool = False
    agent: bool = False
    traced: bool = False
    threads: list[Thread] = field(default_factory=list)
    tasks: list[Task] = field(default_factory=list)
    objects: dict[int, Obj] = field(default_factory=dict)
    descriptors: dict[int, Descriptor] = field(default_factory=dict)
    caught: list[str] = field(default_factory=list)
    pending: list[str] = field(default_factory=list)
    handlers: dict[str, str] | None = None
    """Signals with a handler of the program's own, and its name; null when unknown."""
    handler_reach: Reach | None = None
    """What those handlers could touch; null where that was not looked for."""
    alarm: bool | None = None
    """Whether an alarm or interval timer is armed; null when unknown."""
    posix_timers: int = 0
    devices: list[str] = field(default_factory=list)
    async_io: bool = False
    """The process has an io_uring or AIO ring, whose requests finish with no thread waiting."""
    libraries: list[str] = field(default_factory=list)
    """Native runtimes that it has loaded."""
    fork: Fork | None = None
    deaths: list[Death] = field(default_factory=list)
    past: list[PastEvent] = field(default_factory=list)
    """The latest events, the oldest first."""
    failed_children: int = 0
    """How many children in a row have failed as the one before them did."""
    rank: int | None = None
    world: int = 0
    host: str = ""
    globals: dict[str, int] = field(default_factory=dict)
    """The main script's variables, and their attributes, as keys in `objects`."""
    stray_release: bool | None = None
    """Whether the user's code could release a lock that it has not taken; null when unknown."""
    exposed: bool = False
    """A descriptor may have left over one of the process's Unix sockets, to a place unseen."""
    newcomers: Reach | None = None
    """The reach of threads and tasks that began after the others were listed."""
    has_unread_threads: bool = False
    """At the end of the look it had threads that are not listed, or may have had."""
    has_unread_tasks: bool = False
    """The process has more tasks or greenlets than are read."""
    always_alone: bool = False
    """The process is known never to have started a thread or forked."""
    ran_unseen: bool = False
    """The process has used the CPU since the last look, though none of the threads listed has."""
    opaque: bool = False
    """The process is a Python whose memory is not laid out as this release expects."""
    locked: dict[int, str] = field(default_factory=dict)
    """The descriptors through which it has a file locked, with that file's path."""
    locked_out: dict[int, str] = field(default_factory=dict)
    """The process's other descriptors on files that the tree has locked."""

    @property
    def threads_and_tasks(self) -> list[Thread | Task]:
        return [*self.threads, *self.tasks]


@dataclass(slots=True)
class System:
    """The watched interpreter and its surroundings."""

    python: str = ""
    executable: str = ""
    platform: str = ""
    cores: int = 0
    start_method: str = ""
    packages: dict[str, str] = field(default_factory=dict)
    imported: list[str] = field(default_factory=list)
    """The installed packages that the program has imported."""
    distributions: dict[str, str] = field(default_factory=dict)
    """For each top-level module on a stack, the one of `packages` that it belongs to."""
    environment: dict[str, str] = field(default_factory=dict)


@dataclass(slots=True)
class Snapshot:
    processes: list[Process] = field(default_factory=list)
    """The first is the root of the tree."""
    origin: Literal["run", "attach", "dump", "merge", "core"] = "run"
    time: float = 0.0
    cwd: str = ""
    complete: bool = False
    """The kernel's view of every thread was read, between two equal lists of the tree."""
    closed: bool = False
    """No process came or went meanwhile, though threads may have."""
    orphans_ended: bool = False
    """Since the last look, a process has ended that had outlived its parent."""
    must_finish: bool = False
    """A test or a guarded block is watched, in which even a deliberate park is a hang."""
    is_overdue: bool = False
    """The user has taken the program for stuck, by `--stall` or by interrupting it."""
    crash: str = ""
    """For a dump that was printed because the program crashed: how."""
    sources: dict[str, dict[int, str]] = field(default_factory=dict)
    sites: list[Site] = field(default_factory=list)
    leads: Leads = field(default_factory=Leads)
    system: System = field(default_factory=System)
    notes: list[str] = field(default_factory=list)

    @property
    def is_one_moment(self) -> bool:
        """The snapshot says nothing of who runs and who has stood still."""
        return self.origin in ("dump", "core")
