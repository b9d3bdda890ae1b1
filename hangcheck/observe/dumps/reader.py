"""Find the dumps in a text, and join them into one Snapshot."""

import io
import itertools
import os
from dataclasses import replace
from typing import TextIO

from hangcheck.errors import HangcheckError
from hangcheck.model.logged import Logged
from hangcheck.model.snapshot import Frame, Process, Snapshot, Thread
from hangcheck.observe.dumps import lines, modules
from hangcheck.observe.dumps.floods import Floods
from hangcheck.observe.dumps.format import Sheet
from hangcheck.observe.dumps.formats import ALL
from hangcheck.observe.dumps.found import Dump, Found, logged
from hangcheck.observe.dumps.parser import Parser, has_words, shows
from hangcheck.observe.dumps.time_limits import is_timed
from hangcheck.observe.source.file import source_file
from hangcheck.observe.source.secrets import in_source

FORMATS = (
    "faulthandler, py-spy, pystack, pytest-timeout, gdb, lldb, Ctrl-C, IPython and Rich "
    "tracebacks, bare frames, and the timeouts of gunicorn, NCCL and XLA"
)
_SIGNS = list(dict.fromkeys(sign for kind in ALL for sign in kind.signs))
_CHILD_STARTS = {("multiprocessing.process", "_bootstrap"), ("multiprocessing.spawn", "spawn_main")}
_FORKS = ("multiprocessing.popen_fork", "multiprocess.popen_fork", "billiard.popen_fork")
_SOURCE_BEFORE, _SOURCE_AFTER = 40, 3


def _title(above: list[str]) -> str:
    return next(filter(has_words, (lines.clean(raw[:500])[2] for raw in reversed(above))), "")


def _parse(stream: TextIO) -> Found:
    found, parsers = Found(), dict[str, Parser]()
    for block in map(Floods().thinned, lines.blocks(stream)):
        signs = [sign for sign in _SIGNS if shows([sign], block)]
        rows = block.split("\n") if signs or parsers else []
        for index, raw in enumerate(rows):
            if not parsers and not shows(signs, raw):
                continue
            source, rank, line = lines.clean(raw)
            has_sign, parser = shows(signs, line), parsers.get(source)
            if parser is None and has_sign:
                title = _title(rows[max(0, index - 3) : index])
                parser = parsers[source] = Parser(Sheet(found, source, rank, before=title))
            if parser and not line:
                parser.sheet.gap = True
            elif parser:
                parser.feed(line, has_sign)
                if parser.is_done or len(parsers) > 100_000:
                    parsers.pop(source).close()
    for parser in parsers.values():
        parser.close()
    return found


def threads_in(text: str) -> list[Thread]:
    dumps = _parse(io.StringIO(text)).dumps.values()
    return [thread for dump in dumps for thread in dump.threads]


def _is_child(process: Process) -> bool:
    frames = (frame for thread in process.threads if thread.main for frame in thread.frames)
    return any((frame.module, frame.name) in _CHILD_STARTS for frame in frames)


def _is_forked(dump: Dump, main: Thread) -> bool:
    """A forked worker's stack goes on into its parent's. In a traceback only its name tells."""
    launched = (
        inner.name == "_bootstrap" and outer.module in _FORKS
        for inner, outer in itertools.pairwise(main.frames)
    )
    return any(launched) or dump.name.startswith(("ForkPoolWorker", "ForkProcess"))


def _main_thread(dump: Dump) -> Thread | None:
    def is_started(thread: Thread) -> bool:
        return any(
            f.module == "threading" and f.name.startswith("_bootstrap") for f in thread.frames[-2:]
        )

    named = [
        t for t in dump.threads if t.main or t.name == "MainThread" or (t.tid and t.tid == dump.pid)
    ]
    others = [
        t
        for t in dump.threads
        if t.frames and not is_started(t) and not t.name.startswith("Thread-")
    ]
    rooted = [t for t in others if t.frames[-1].name in ("<module>", "_run_module_as_main")]
    native = [
        t
        for t in dump.threads
        if not t.frames and not {"Py_RunMain", "Py_Main"}.isdisjoint(t.native)
    ]
    unnamed = [t for t in others if not (t.name and t.logged and t.logged.among_all)]
    only = [t for t in dump.threads[:1] if len(dump.threads) == 1 and not t.frames]
    # Most tools list the oldest thread last.
    return next(iter(named or rooted or native or unnamed[::-1] or only), None)


def _process(dump: Dump, number: int) -> Process:
    main = _main_thread(dump)
    pid = dump.pid or (main.tid if main else 0) or -number
    for index, thread in enumerate(dump.threads, 1):
        thread.main = thread is main
        modules.place_bare_files(thread.frames)
        if is_timed(thread, dump.python):
            logged(thread).timed = True
        if thread.logged and main is None:
            thread.logged.among_all = False  # Someone has picked these threads out.
        fallback = f"thread {thread.tid or (hex(thread.ident) if thread.ident else index)}"
        thread.name = "MainThread" if thread.main else thread.name or fallback
        thread.tid = thread.tid or -index
    threads = sorted(dump.threads, key=lambda thread: not thread.main)
    name = " ".join(filter(None, (dump.source, dump.name))) or "python" * (pid > 0)
    process = Process(pid, dump.ppid, dump.argv, name, python=dump.python, threads=threads)
    process.rank, process.forked = dump.rank, main is not None and _is_forked(dump, main)
    return process


def _with_warnings(found: Found) -> list[Dump]:
    """The dumps, and for each watchdog that speaks of none of them, one with no frames."""
    found.compare_counts()
    dumps = list(found.dumps.values()) or found.loose
    known = {(dump.source, dump.rank): dump for dump in reversed(dumps)}
    has_stacks, is_ranked = bool(dumps), any(dump.rank is not None for dump in dumps)
    for (source, rank), warning in found.warned.items():
        dump = known.get((source, rank)) or (dumps[0] if has_stacks and not is_ranked else None)
        if dump and (main := _main_thread(dump)):
            told = logged(main)
            told.not_reached = warning.not_reached
            told.collective, told.watchdog = told.collective or warning.collective, warning.watchdog
        elif warning.collective or warning.not_reached or not has_stacks:
            dumps.append(Dump("warning", source, rank, threads=[Thread(0, logged=warning)]))
    if found.deaths and not dumps:
        source, _ = next(iter(found.deaths))
        return [Dump("warning", source, None, threads=[Thread(0, logged=Logged())])]
    return dumps


def _world(processes: list[Process]) -> int:
    """A log need not have every rank's warning, so ranks that all say the same are not compared."""
    threads = [thread for process in processes for thread in process.threads]
    told = {thread.logged.collective if thread.logged else "" for thread in threads}
    if len(told) == 1 and not any(thread.frames or thread.native for thread in threads):
        return 0
    return 1 + max((process.rank or 0 for process in processes), default=0)


def _find_source(folder: str, file: str) -> str:
    """The longest end of a dump's path that exists inside the folder, and nowhere outside it."""
    parts, root = file.replace("\\", "/").replace("\0", "").split("/"), os.path.realpath(folder)
    for start in range(max(0, len(parts) - 30), len(parts)):
        path = os.path.realpath(os.path.join(root, *parts[start:]))
        if path.startswith(root.rstrip("/") + "/") and os.path.isfile(path):
            return path
    return ""


def _add_sources(snapshot: Snapshot, folder: str | None) -> None:
    located: dict[str, str] = {}
    done: dict[tuple[str, int, str, str], Frame] = {}

    def complete(frame: Frame) -> Frame:
        known = snapshot.sources.setdefault(frame.file, {})
        if folder and frame.file not in located:
            located[frame.file] = path = _find_source(folder, frame.file)
            snapshot.sites += source_file(path).sites(frame.file)
        source = source_file(located.get(frame.file, ""))
        scope = source.scope(frame.line, frame.name)
        first, last = max(1, frame.line - _SOURCE_BEFORE), frame.line + _SOURCE_AFTER
        known |= {n: source.line(n) for n in range(first, min(last, len(source.lines)) + 1)}
        text = frame.source or source.line(frame.line).strip()
        return replace(frame, source=text, loop=scope.loop_at(frame.line) if scope else None)

    for thread in (thread for process in snapshot.processes for thread in process.threads):
        for index, frame in enumerate(thread.frames):
            if frame.user and folder:
                key = (frame.file, frame.line, frame.function, frame.source)
                thread.frames[index] = done.get(key) or done.setdefault(key, complete(frame))


def secrets_in(snapshot: Snapshot, folder: str) -> set[str]:
    """The secrets that are written into the files from which the snapshot has lines."""
    sources = (source_file(_find_source(folder, file)) for file in snapshot.sources)
    return set[str]().union(*map(in_source, sources))


def read_dump(stream: TextIO, source_folder: str | None = None) -> Snapshot:
    """No file that the dump names is read, unless it lies in `source_folder`."""
    return snapshot_of(_parse(stream), source_folder)


def snapshot_of(found: Found, source_folder: str | None) -> Snapshot:
    dumps = _with_warnings(found)
    if not dumps:
        raise HangcheckError(f"there is no stack dump in this text. hangcheck reads {FORMATS}")
    pairs = [(dump, _process(dump, number)) for number, dump in enumerate(dumps, 1)]
    taken: set[int] = set()
    for number, (_, process) in enumerate(pairs, 1):  # Containers and hosts reuse pids.
        process.pid = -number if process.pid in taken else process.pid
        taken.add(process.pid)
    # Of a program's several dumps, the last says where it ended up.
    pairs.sort(
        key=lambda pair: (
            _is_child(pair[1]) or pair[1].ppid in taken,
            pair[1].rank or 0,
            -abs(min(pair[1].pid, 0)) * (pair[0].form not in ("traceback", "bare")),
        )
    )
    parents = {dump.source: process for dump, process in reversed(pairs)}
    world = _world([process for _, process in pairs])
    for dump, process in pairs:
        first = parents[dump.source]
        process.world = 0 if process.rank is None else world
        if process is not first and _is_child(process):
            process.ppid = process.ppid or first.pid
    for (source, _), death in found.deaths.items():
        if parent := parents.get(source):
            parent.deaths.append(death)
    snapshot = Snapshot([process for _, process in pairs], origin="dump", crash=found.crash)
    snapshot.sources = found.sources
    snapshot.system.python = snapshot.processes[0].python
    _add_sources(snapshot, source_folder)
    return snapshot
