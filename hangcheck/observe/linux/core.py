"""A Snapshot from a core file, through the same reader as a live interpreter."""

import contextlib
import os
import signal
from typing import BinaryIO

from hangcheck import libraries
from hangcheck.errors import HangcheckError
from hangcheck.model.snapshot import Process, Snapshot, Thread
from hangcheck.observe import system
from hangcheck.observe.cpython.check import fits
from hangcheck.observe.cpython.heap import ProcessHeap
from hangcheck.observe.cpython.interpreter import Interpreter
from hangcheck.observe.cpython.locate import locate
from hangcheck.observe.cpython.memory import Unreadable
from hangcheck.observe.cpython.program import Program
from hangcheck.observe.cpython.reader import Reader
from hangcheck.observe.files import Files
from hangcheck.observe.linux import pthread, syscalls
from hangcheck.observe.linux.core_image import CoreImage, CoreThread
from hangcheck.observe.signals import signal_name

_CRASHES = (signal.SIGSEGV, signal.SIGBUS, signal.SIGFPE, signal.SIGILL)
_LIMITS = (
    "A core shows one process at one moment: not its children, what its descriptors are open on, "
    "its timers, or whether it was getting anywhere."
)


def _interpreter(image: CoreImage) -> Interpreter:
    files = image.files()
    holders = [name for name in files if "/libpython" in name] or list(files)[:1]
    if not any("python" in name.lower() for name in files):
        raise HangcheckError(f"{image.name} is a core of {image.program}, which is not Python")
    for name in holders:
        if not os.path.isfile(name) or image.differs(name):
            how = "is another build here" if os.path.isfile(name) else "is missing"
            raise HangcheckError(
                f"{image.name} cannot be read without its interpreter, and {name} {how}: run "
                "this on the machine or in the image where the core was made"
            )
    with contextlib.suppress(Unreadable):
        runtime = locate(image, files, {name: name for name in holders})
        if runtime and runtime.layout and fits(found := Interpreter(image, runtime, ({}, {}))):
            return found
    raise HangcheckError(
        f"no running Python can be read in {image.name}: it is too new for this release, was "
        "starting or exiting, or its heap was left out (see coredump_filter in core(5))"
    )


def _thread(image: CoreImage, saved: CoreThread) -> Thread:
    thread = Thread(saved.tid, image.program, main=saved.tid == image.pid, state="running")
    if image.machine != "x86_64":
        thread.state = "unknown"
    if call := syscalls.decode(saved.call, image.machine, 0, 0, image.read):
        thread.state, thread.syscall = "blocked", call
        if call.call == "futex":
            thread.native_lock, thread.mutex_owner = pthread.lock_at(image, call.address)
    return thread


def _name_script(program: Program, files: Files) -> list[str]:
    """The command line. The script's path, where it is relative, tells the working folder."""
    heap = ProcessHeap(program, list)
    words = [heap.text(word) for word in heap.items(heap.member("sys", "argv"))]
    script = heap.text(heap.member("__main__", "__file__"))
    if words and script.endswith(f"/{words[0]}"):
        files.cwd = script.removesuffix(f"/{words[0]}") or "/"
    return ["python", *words]


def read_core(stream: BinaryIO, name: str, files: Files) -> Snapshot:
    image, known = CoreImage(stream, name), libraries.known()
    interpreter = _interpreter(image)
    process = Process(image.pid, image.ppid, name=image.program)
    process.python = f"3.{interpreter.runtime.minor}"
    process.threads = [_thread(image, each) for each in sorted(image.threads)]
    process.threads.sort(key=lambda thread: not thread.main)
    process.libraries = known.mapped(image.files())
    snapshot = Snapshot([process], "core", os.fstat(stream.fileno()).st_mtime, notes=[_LIMITS])
    try:
        program = Program(interpreter, files, known, lambda _: False, lambda _: None)
        process.argv = _name_script(program, files)
        files.note_command(process.argv)
        reader = Reader(program, process, files, lambda _: "", False)
        reader.read(process.threads, thorough=True)
    except Unreadable:
        raise HangcheckError(f"{name} is damaged: its threads cannot be followed") from None
    folders = [path for path in reader.describe(snapshot.system) if os.path.isabs(path)]
    system.complete(snapshot.system, 0, folders, reader.environment() or {})
    snapshot.system.platform, snapshot.system.cores, snapshot.cwd = "", 0, files.cwd
    if (number := image.threads[0].signal) in _CRASHES:
        snapshot.crash = signal_name(number)
        for thread in process.threads:  # The one that met it is what the reader wants to see.
            thread.main = thread.tid == image.threads[0].tid
    files.annotate(snapshot)
    return snapshot
