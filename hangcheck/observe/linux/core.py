"""Make a Snapshot from a core file.

A `CoreImage` is read just as a live process's memory is, so the same reader finds the stacks, tasks
and lock holders in both.
"""

import contextlib
import os
import signal
from typing import BinaryIO

from hangcheck import libraries
from hangcheck.errors import HangcheckError
from hangcheck.model.snapshot import Process, Snapshot, Thread
from hangcheck.observe import system
from hangcheck.observe.cpython.check import layout_fits
from hangcheck.observe.cpython.heap import ProcessHeap
from hangcheck.observe.cpython.interpreter import Interpreter
from hangcheck.observe.cpython.locate import locate_runtime
from hangcheck.observe.cpython.memory import Unreadable
from hangcheck.observe.cpython.program import LoadedProgram
from hangcheck.observe.cpython.reader import ProcessReader
from hangcheck.observe.files import Files
from hangcheck.observe.linux import pthread, syscalls
from hangcheck.observe.linux.core_image import CoreImage, CoreThread
from hangcheck.observe.signals import signal_name

_CRASH_SIGNALS = (signal.SIGSEGV, signal.SIGBUS, signal.SIGFPE, signal.SIGILL)
_LIMITS_NOTE = (
    "A core shows one process at one moment: not its children, what its descriptors are open on, "
    "its timers, or whether it was getting anywhere."
)


def read_core(stream: BinaryIO, name: str, files: Files) -> Snapshot:
    """Read an open core file. `name` is what error messages call it."""
    image = CoreImage(stream, name)
    known_libraries = libraries.known()
    interpreter = _find_interpreter(image)
    process = Process(image.pid, image.ppid, name=image.program)
    process.python = f"3.{interpreter.runtime.minor}"
    process.threads = [_read_thread(image, saved) for saved in sorted(image.threads)]
    process.threads.sort(key=lambda thread: not thread.main)
    process.libraries = known_libraries.mapped(image.file_starts())
    made_at = os.fstat(stream.fileno()).st_mtime
    snapshot = Snapshot([process], "core", made_at, notes=[_LIMITS_NOTE])
    try:
        program = LoadedProgram(
            interpreter, files, known_libraries, lambda _: False, lambda _: None
        )
        process.argv = _recover_command_and_cwd(program, files)
        files.note_script(process.argv)
        reader = ProcessReader(program, process, files, lambda _: "", False)
        reader.read(process.threads, thorough=True)
    except Unreadable:
        raise HangcheckError(
            f"{name} is damaged: its threads cannot be followed. Copy it again, or make a new one"
        ) from None
    snapshot.cwd = files.cwd
    import_path = [
        path for path in reader.describe_interpreter(snapshot.system) if os.path.isabs(path)
    ]
    system.fill_in(snapshot.system, 0, import_path, reader.environment() or {})
    # These two describe this machine, and the core may be from another.
    snapshot.system.platform = ""
    snapshot.system.cores = 0
    _note_crash(snapshot, image.threads[0])
    files.add_source_lines(snapshot)
    return snapshot


def _find_interpreter(image: CoreImage) -> Interpreter:
    file_starts = image.file_starts()
    if not any("python" in name.lower() for name in file_starts):
        raise HangcheckError(f"{image.name} is a core of {image.program}, which is not Python")
    # With no libpython, the interpreter is linked into the executable, which is mapped first.
    binaries = [name for name in file_starts if "/libpython" in name] or list(file_starts)[:1]
    for name in binaries:
        if not os.path.isfile(name) or image.differs_from_disk(name):
            problem = "is another build here" if os.path.isfile(name) else "is missing"
            raise HangcheckError(
                f"{image.name} cannot be read without its interpreter, and {name} {problem}: run "
                "hangcheck on the machine or in the image where the core was made"
            )
    with contextlib.suppress(Unreadable):
        runtime = locate_runtime(image, file_starts, {name: name for name in binaries})
        if runtime and runtime.layout:
            interpreter = Interpreter(image, runtime, ({}, {}))
            if layout_fits(interpreter):
                return interpreter
    raise HangcheckError(
        f"no running Python can be read in {image.name}: the interpreter is too new for this "
        "release, was starting or exiting, or had its heap left out (see coredump_filter in "
        "core(5))"
    )


def _read_thread(image: CoreImage, saved: CoreThread) -> Thread:
    thread = Thread(saved.tid, image.program, main=saved.tid == image.pid)
    # Only on x86-64 do the registers show a system call, so that having none means running.
    thread.state = "running" if image.machine == "x86_64" else "unknown"
    if call := syscalls.decode(saved.syscall_line, image.machine, 0, 0, image.read):
        thread.state = "blocked"
        thread.syscall = call
        if call.call == "futex":
            thread.native_lock, thread.mutex_owner = pthread.identify_lock(image, call.address)
    return thread


def _recover_command_and_cwd(program: LoadedProgram, files: Files) -> list[str]:
    """Return the command line, and set `files.cwd` if the script's path gives it away.

    If `sys.argv[0]` is `app/main.py` and `__file__` is `/srv/app/main.py`, the folder was `/srv`.
    """
    heap = ProcessHeap(program, list)
    words = [heap.text(word) for word in heap.items(heap.member("sys", "argv"))]
    script = heap.text(heap.member("__main__", "__file__"))
    if words and script.endswith(f"/{words[0]}"):
        files.cwd = script.removesuffix(f"/{words[0]}") or "/"
    return ["python", *words]


def _note_crash(snapshot: Snapshot, first_thread: CoreThread) -> None:
    """After a crash, the thread that met the signal leads the report, in the main one's place."""
    if first_thread.signal in _CRASH_SIGNALS:
        snapshot.crash = signal_name(first_thread.signal)
        for thread in snapshot.processes[0].threads:
            thread.main = thread.tid == first_thread.tid
