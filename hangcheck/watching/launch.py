"""Start the program as a shell would have: same streams, terminal, group and signals."""

import contextlib
import errno
import os
import signal
import sys
from collections.abc import Callable

from hangcheck.errors import CANNOT_RUN, NOT_FOUND, HangcheckError
from hangcheck.files import open_descriptors, working_folder

Timers = dict[int, tuple[float, float]]
"""By interval timer: the seconds left, and its interval."""


def active_python() -> str:
    """The Python that the user means: their active environment's, ./.venv's, or hangcheck's own.

    conda activates its base in every shell, so that says less than a project's environment does.
    """
    conda, project = os.environ.get("CONDA_PREFIX"), os.path.join(working_folder(), ".venv")
    is_base = os.environ.get("CONDA_DEFAULT_ENV") == "base"
    for home in (
        os.environ.get("VIRTUAL_ENV"),
        *((project, conda) if is_base else (conda, project)),
    ):
        python = os.path.join(home or os.devnull, "bin", "python")
        if os.access(python, os.X_OK):
            return python
    # pipx and `uv tool` give hangcheck an environment of its own, with nothing of the user's.
    if any(os.path.exists(f"{sys.prefix}/{n}") for n in ("pipx_metadata.json", "uv-receipt.toml")):
        import shutil

        return shutil.which("python3") or shutil.which("python") or sys.executable
    return sys.executable


def check(command: list[str]) -> str:
    """The path of the script or notebook that the command starts with; empty if it does not."""
    if not command or not command[0]:
        raise HangcheckError("there is no command to run; try `hangcheck run train.py`")
    if not (script := command[0]).lower().endswith((".py", ".ipynb")):
        return ""
    if not os.path.exists(script):
        import shutil

        if not (script := shutil.which(script) or ""):
            raise HangcheckError(f"cannot run {command[0]}: no such file", NOT_FOUND)
    if not os.access(script, os.R_OK):
        raise HangcheckError(f"cannot run {script}: permission denied", CANNOT_RUN)
    return script


def resolve(command: list[str], folder: str) -> list[str]:
    if (script := check(command)).lower().endswith(".ipynb"):
        from hangcheck.watching import notebook

        return [active_python(), *notebook.arguments(command, folder)]
    return [active_python(), script, *command[1:]] if script else command


def reserve_standard_streams() -> None:
    """Keep hangcheck's own files off a closed 0, 1 or 2. For the program they stay closed."""
    while (fd := os.open(os.devnull, os.O_RDWR)) <= 2:
        pass
    os.close(fd)


def inherited_descriptors() -> list[int]:
    found = []
    for fd in open_descriptors():
        with contextlib.suppress(OSError):
            if os.get_inheritable(fd):
                found.append(fd)
    return found


def let_go(descriptors: list[int]) -> None:
    """Drop hangcheck's copies, so that a peer sees the end of file when the program closes its."""
    null = os.open(os.devnull, os.O_RDWR)
    for fd in descriptors:
        if fd > 2:  # It may lie above the limit, where nothing can be put in its place.
            os.close(fd)
        else:
            os.dup2(null, fd, inheritable=False)
    os.close(null)


def undo_locale_coercion(environment: dict[str, str]) -> None:
    """In the C locale, hangcheck's own Python has set LC_CTYPE (PEP 538)."""
    with contextlib.suppress(OSError), open("/proc/self/environ", "rb") as file:
        given = dict(item.partition(b"=")[::2] for item in file.read().split(b"\0"))
        environment.pop("LC_CTYPE", None)
        if b"LC_CTYPE" in given:
            environment["LC_CTYPE"] = os.fsdecode(given[b"LC_CTYPE"])


def take_timers() -> Timers:
    """Stop the timers that came through exec. They are the caller's limit on the program."""
    timers = (signal.ITIMER_REAL, signal.ITIMER_VIRTUAL, signal.ITIMER_PROF)
    return {timer: signal.setitimer(timer, 0) for timer in timers}


def _readdress(environment: dict[str, str]) -> None:
    """In the child: systemd addresses some variables to the process that it has started.

    Only these are changed. Any other may equal hangcheck's pid by chance, as `LOG_PID=1` does
    when hangcheck is the first process of a container.
    """
    addressed = ("LISTEN_PID", "WATCHDOG_PID", "SYSTEMD_EXEC_PID")
    ours = [name for name in addressed if environment.get(name) == str(os.getppid())]
    environment.update(dict.fromkeys(ours, str(os.getpid())))
    if "LISTEN_PID" in ours:
        environment.pop("LISTEN_PIDFDID", None)  # It names hangcheck too, and is optional.


def _become(
    command: list[str], environment: dict[str, str], streams: dict[int, int], timers: Timers
) -> None:
    _readdress(environment)
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these at start-up.
        signal.signal(number, signal.SIG_DFL)
    for target, fd in streams.items():
        os.dup2(fd, target)
    for timer, (left, interval) in timers.items():
        signal.setitimer(timer, left, interval)
    try:
        os.execvpe(command[0], command, environment)
    except OSError as error:
        if error.errno != errno.ENOEXEC:
            raise
        with open(error.filename, "rb") as file:  # Like a shell, run a script with no #! line.
            if b"\0" in file.read(200):
                raise
        os.execve("/bin/sh", ["sh", error.filename, *command[1:]], environment)


def spawn(
    command: list[str],
    environment: dict[str, str],
    streams: dict[int, int],
    timers: Timers,
    on_fork: Callable[[int], None],
) -> int:
    """Return the program's pid. `on_fork` is called with it too, in the child, before the exec."""
    undo_locale_coercion(environment)
    reader, writer = os.pipe()
    if (pid := os.fork()) == 0:
        try:
            on_fork(os.getpid())
            _become(command, environment, streams, timers)
        except OSError as error:
            os.write(writer, str(error.errno).encode())
        finally:
            os._exit(CANNOT_RUN)
    os.close(writer)
    failure = os.read(reader, 16)
    os.close(reader)
    if not failure:
        return pid
    os.waitpid(pid, 0)
    if int(failure) == errno.ENOENT:
        raise HangcheckError(f"cannot run {command[0]}: command not found", NOT_FOUND)
    raise HangcheckError(
        f"cannot run {command[0]}: {os.strerror(int(failure)).lower()}", CANNOT_RUN
    )


def die_of(number: int) -> None:
    """End as the program did, so that the caller sees the same. Process 1 lives through this."""
    import resource

    # The program has dumped its own core. A limit of 1 stops one that goes to a pipe as well.
    hard = resource.getrlimit(resource.RLIMIT_CORE)[1]
    resource.setrlimit(resource.RLIMIT_CORE, (int(hard != 0), hard))
    with contextlib.suppress(OSError):  # SIGKILL has no handler to reset.
        signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [number])
    signal.raise_signal(number)
