"""The entry points: turn a text that has dumps in it into one Snapshot."""

import io
from typing import TextIO

from hangcheck.errors import HangcheckError
from hangcheck.model.snapshot import Snapshot, Thread
from hangcheck.observe.dumps import sources
from hangcheck.observe.dumps.found import FoundDumps
from hangcheck.observe.dumps.parser import find_dumps
from hangcheck.observe.dumps.processes import processes_of
from hangcheck.observe.source.file import source_file
from hangcheck.observe.source.secrets import secrets_in_source

_NO_DUMP = (
    "there is no stack dump in this text. hangcheck reads faulthandler, py-spy, pystack, "
    "pytest-timeout, gdb, lldb, Ctrl-C, IPython and Rich tracebacks, bare frames, and the timeouts "
    "of gunicorn, NCCL and XLA"
)


def read_dump(stream: TextIO, source_folder: str | None = None) -> Snapshot:
    """Read a text. No file that the text names is opened, unless it lies in `source_folder`."""
    return snapshot_of(find_dumps(stream), source_folder)


def snapshot_of(found: FoundDumps, source_folder: str | None) -> Snapshot:
    processes = processes_of(found)
    if not processes:
        raise HangcheckError(_NO_DUMP)
    snapshot = Snapshot(processes, origin="dump", crash=found.crash)
    snapshot.sources = found.sources
    snapshot.system.python = processes[0].python
    if source_folder:
        sources.add_sources(snapshot, source_folder)
    return snapshot


def threads_in(text: str) -> list[Thread]:
    """Return the threads of all dumps in a text, just as the tool has printed them."""
    dumps = find_dumps(io.StringIO(text)).dumps.values()
    return [thread for dump in dumps for thread in dump.threads]


def secrets_in(snapshot: Snapshot, folder: str) -> set[str]:
    """Return the secrets that are written into the files from which the snapshot has lines."""
    files = (source_file(sources.find_in_folder(folder, file)) for file in snapshot.sources)
    return set[str]().union(*map(secrets_in_source, files))
