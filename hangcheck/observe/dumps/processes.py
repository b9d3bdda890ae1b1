"""Turn the dumps of a text into processes, and work out what the text leaves unsaid.

Few tools say which thread is the main one, or which process is whose child, so that is told from
the stacks. A process or thread with no known id gets a negative one.
"""

import itertools

from hangcheck.model.logged import Logged
from hangcheck.model.snapshot import Process, Thread
from hangcheck.observe.dumps import modules
from hangcheck.observe.dumps.builder import BARE
from hangcheck.observe.dumps.found import Dump, FoundDumps, logged
from hangcheck.observe.dumps.time_limits import is_timed

_CHILD_STARTS = {("multiprocessing.process", "_bootstrap"), ("multiprocessing.spawn", "spawn_main")}
_FORKING_MODULES = ("multiprocessing.popen_fork", "multiprocess.popen_fork", "billiard.popen_fork")


def _is_child(process: Process) -> bool:
    frames = (frame for thread in process.threads if thread.main for frame in thread.frames)
    return any((frame.module, frame.name) in _CHILD_STARTS for frame in frames)


def _is_forked(dump: Dump, main: Thread) -> bool:
    """A forked worker's stack goes on into its parent's. In a traceback only its name tells."""
    goes_on_into_parent = any(
        inner.name == "_bootstrap" and outer.module in _FORKING_MODULES
        for inner, outer in itertools.pairwise(main.frames)
    )
    return goes_on_into_parent or dump.name.startswith(("ForkPoolWorker", "ForkProcess"))


def _may_be_main(thread: Thread) -> bool:
    """Return True for a Python thread that `threading` does not seem to have started."""
    was_started = any(
        frame.module == "threading" and frame.name.startswith("_bootstrap")
        for frame in thread.frames[-2:]
    )
    return bool(thread.frames) and not was_started and not thread.name.startswith("Thread-")


def _main_thread(dump: Dump) -> Thread | None:
    """Find the main thread by the best evidence that there is."""
    for thread in dump.threads:
        if thread.main or thread.name == "MainThread" or (thread.tid and thread.tid == dump.pid):
            return thread
    candidates = list(filter(_may_be_main, dump.threads))
    for thread in candidates:
        if thread.frames[-1].name in ("<module>", "_run_module_as_main"):
            return thread
    for thread in dump.threads:
        if not thread.frames and not {"Py_RunMain", "Py_Main"}.isdisjoint(thread.native):
            return thread
    for thread in reversed(candidates):  # Most tools list the oldest thread last.
        is_named_by_tool = thread.name and thread.logged and thread.logged.among_all
        if not is_named_by_tool:
            return thread
    if len(dump.threads) == 1 and not dump.threads[0].frames:
        return dump.threads[0]
    return None


def _complete_thread(thread: Thread, number: int, main: Thread | None, python: str) -> None:
    thread.main = thread is main
    modules.recognise_folderless_files(thread.frames)
    if is_timed(thread, python):
        logged(thread).timed = True
    if thread.logged and main is None:
        thread.logged.among_all = False  # Someone has picked these threads out.
    if thread.main:
        thread.name = "MainThread"
    elif not thread.name:
        thread.name = f"thread {thread.tid or (hex(thread.ident) if thread.ident else number)}"
    thread.tid = thread.tid or -number


def _process_of(dump: Dump, number: int) -> Process:
    main = _main_thread(dump)
    pid = dump.pid or (main.tid if main else 0) or -number
    for thread_number, thread in enumerate(dump.threads, 1):
        _complete_thread(thread, thread_number, main, dump.python)
    threads = sorted(dump.threads, key=lambda thread: not thread.main)
    name = " ".join(filter(None, (dump.printer, dump.name)))
    if not name and pid > 0:
        name = "python"
    process = Process(pid, dump.ppid, dump.argv, name, python=dump.python, threads=threads)
    process.rank = dump.rank
    process.forked = main is not None and _is_forked(dump, main)
    return process


def _dump_without_stack(printer: str, rank: int | None, warning: Logged) -> Dump:
    return Dump("warning", printer, rank, threads=[Thread(0, logged=warning)])


def _dumps_with_warnings(found: FoundDumps) -> list[Dump]:
    """Put each watchdog's warning on its dump's main thread, or in an empty dump of its own."""
    dumps = list(found.dumps.values()) or found.doubtful_dumps
    has_stacks = bool(dumps)
    first_by_speaker = {(dump.printer, dump.rank): dump for dump in reversed(dumps)}
    # With no ranks to go by, any warning is taken to be about the first dump.
    fallback = dumps[0] if has_stacks and all(dump.rank is None for dump in dumps) else None
    warnings = found.warnings | found.collectives.compare(found.warnings)
    for (printer, rank), warning in warnings.items():
        dump = first_by_speaker.get((printer, rank)) or fallback
        if dump and (main := _main_thread(dump)):
            record = logged(main)
            record.not_reached = warning.not_reached
            record.collective = record.collective or warning.collective
            record.watchdog = warning.watchdog
        elif warning.collective or warning.not_reached or not has_stacks:
            dumps.append(_dump_without_stack(printer, rank, warning))
    if found.deaths and not dumps:  # A death needs a process to belong to.
        printer, _ = next(iter(found.deaths))
        return [_dump_without_stack(printer, None, Logged())]
    return dumps


def _world_size(processes: list[Process]) -> int:
    """Return the number of ranks, or 0 to keep the ranks from being compared.

    A log need not have every rank's warning. So nothing follows from ranks that have no stacks and
    all say the same.
    """
    threads = [thread for process in processes for thread in process.threads]
    collectives = {thread.logged.collective if thread.logged else "" for thread in threads}
    if len(collectives) == 1 and not any(thread.frames or thread.native for thread in threads):
        return 0
    return 1 + max((process.rank or 0 for process in processes), default=0)


def processes_of(found: FoundDumps) -> list[Process]:
    """Return a process for each dump, with the one that the diagnosis should start from first."""
    dumps = _dumps_with_warnings(found)
    pairs = [(dump, _process_of(dump, number)) for number, dump in enumerate(dumps, 1)]
    pids: set[int] = set()
    for number, (_, process) in enumerate(pairs, 1):
        if process.pid in pids:  # Containers and hosts reuse pids.
            process.pid = -number
        pids.add(process.pid)

    def parents_first(pair: tuple[Dump, Process]) -> tuple[bool, int, int]:
        dump, process = pair
        # Several dumps with no pid may be of one program, and the last says where it ended up. A
        # later dump has a lower pid. Tracebacks and bare stacks keep the text's order.
        is_latest_first = process.pid < 0 and dump.tool not in ("traceback", BARE)
        has_parent = _is_child(process) or process.ppid in pids
        return has_parent, process.rank or 0, process.pid if is_latest_first else 0

    pairs.sort(key=parents_first)
    processes = [process for _, process in pairs]
    first_by_printer = {dump.printer: process for dump, process in reversed(pairs)}
    world_size = _world_size(processes)
    for dump, process in pairs:
        process.world = 0 if process.rank is None else world_size
        first = first_by_printer[dump.printer]
        if process is not first and _is_child(process):
            process.ppid = process.ppid or first.pid
    for (printer, _), death in found.deaths.items():
        if parent := first_by_printer.get(printer):
            parent.deaths.append(death)
    return processes
