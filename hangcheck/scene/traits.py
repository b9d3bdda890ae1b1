"""The fixed facts that a library module can state about its modules and functions.

A library lists names under each trait. A name is a package or a module, which stands for all of
its code, or one of those followed by a function: "celery", "celery.join", "asyncio.tasks.sleep".
"""

from typing import Literal

from hangcheck.model.snapshot import Power

FrameTrait = Literal[
    "machinery",  # The package's frames only wait on behalf of their caller.
    "signals by lock",  # The function blocks on a private lock, which stands for another event.
    "spins",  # The module's waits use the CPU, so it is asked about running threads too.
    "polls",  # The function waits by trying again, so what it does is no progress.
    "pauses",  # A task in this function waits for a timer.
    "varies",  # The module's variables change with each wait, whether or not data came.
    "shows progress",  # The module varies, but its objects do tell that data came.
    "runs SQL",  # The function has the SQL in a variable named `query` or `statement`.
    "forks",  # The function forks a worker, whose stack goes on from here.
    "starts worker",  # The function is the first that a worker process runs.
    "forks safely",  # The module's forked children stay clear of the parent's native threads.
    "switches stacks",  # In a process that has loaded this, a thread may show just one greenlet.
    "native loop",  # The function, known by its bare name, loops out of Python's sight.
    "symbol",  # Part of the names of the library's native functions.
]

RequestTrait = Literal[
    "ends request",  # The function catches whatever a test or request raises, and reports it.
    "serves",  # A main thread or a task in this module is a server's, or a queue's worker.
    "has request",  # The function's variables tell of the request. Only a whole name counts.
    "request variable",  # Not a function: any frame with a variable of this name may tell of one.
    "passes request on",  # The function waits for another task that has the same request.
    "awaits client",  # The module or function waits for the request's own client.
    "standing worker",  # The function is the loop of a worker thread, in a pool that never grows.
    "time limit",  # The function, or a `with` block on this type, limits the time of a wait.
]

DeviceTrait = Literal[
    "driver thread",  # A pattern for the names of a driver's threads. Only a driver has this trait.
    "device call",  # A pattern for the functions of a driver's own that wait for the device.
    "awaits device",  # The function returns only once the device has done its queued work.
    "uses device",  # The package's functions queue work for a device, and its objects live there.
    "host work",  # The module or function needs no device, however long it takes, as a compiler.
]
"""These traits count only in a process that has a GPU or TPU open."""

TextTrait = Literal[
    "client",  # The package's functions with names like `recv` and `send` wait for a socket.
    "database driver",  # The module's functions with names like `execute` wait for a server.
    "answered",  # The module's callers wait on a condition, for a thread that reads the socket.
    "calls server",  # The function waits in native code for a server's answer.
    "lock file",  # The package takes a lock by making a file.
    "re-entrant",  # The module's locks can be taken again by their holder.
    "computes only",  # The package never blocks.
    "exit handler",  # The function is one that the interpreter calls at exit.
    "network symbol",  # A pattern for native functions that talk to a server.
    "collective symbol",  # A pattern for native functions that wait in a collective.
    "device collective",  # The same, or a watchdog's name, where the peers are devices.
    "team symbol",  # A pattern for native functions that wait for the library's own threads.
]
"""These traits are used only where the kernel's view is missing, as in a pasted dump."""

ReachTrait = Literal[
    "lookup",  # With this function, the user's code finds objects that nothing names.
    "opaque",  # The function or type can call or keep what cannot be seen from outside.
    "registry",  # The global lists everything of a sort, and the library wakes no one through it.
    "starts actor",  # The function does nothing more once it has called an actor's code.
    "default handler",  # The signal handler only does what Ctrl-C does anyway.
]
"""These traits and `Power` decide what an actor can reach. A mistake can lead to a false proof."""

Probe = Literal[
    "starts",  # The function starts the runtime's threads.
    "registers",  # The function takes a callback.
    "calls back",  # The function's second argument is one that the runtime will call.
    "computes",  # The function hands work to the runtime.
    "rests in",  # Not a function, but the shared object in which the runtime's threads wait.
]
"""`--predict` and `--shake` wrap these functions, which are named as "module:Class.name"."""

Trait = FrameTrait | RequestTrait | DeviceTrait | TextTrait | ReachTrait | Power | Probe
