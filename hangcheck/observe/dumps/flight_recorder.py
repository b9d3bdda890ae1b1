"""Read torch's Flight Recorder: a file for each rank, with the collectives that it has called last.

The files are pickles of plain data, or JSON. Each name ends in the rank's number. The fields of the
dataclasses below have torch's own names.
"""

import io
import json
import os
import pickle
import re
from dataclasses import dataclass, field
from typing import Any, NoReturn

from hangcheck import files
from hangcheck.errors import HangcheckError, reason
from hangcheck.model import codec
from hangcheck.model.logged import Logged
from hangcheck.model.snapshot import Thread
from hangcheck.observe.dumps.found import Dump, FoundDumps

_RANK_IN_NAME = re.compile(r"(\d{1,7})(?:\.(?:json|pkl|pickle))?$")
_NEED_EQUAL_SHAPES = ("all_reduce", "broadcast", "reduce")
"""Every rank must give these collectives the same shape, so the shape is part of their title."""


@dataclass
class _RecordedFrame:
    filename: str
    line: int
    name: str


@dataclass
class _RecordedCollective:
    collective_seq_id: int
    process_group: tuple[str, str]
    """The group's name and its description."""
    profiling_name: str
    is_p2p: bool = False
    retired: bool = False
    input_sizes: list[list[int]] = field(default_factory=list)
    frames: list[_RecordedFrame] = field(default_factory=list)

    @property
    def group(self) -> str:
        return self.process_group[0]

    @property
    def title(self) -> str:
        name = self.profiling_name.rpartition(":")[2].strip("_")
        title = f"{name} number {self.collective_seq_id}"
        if name in _NEED_EQUAL_SHAPES and self.input_sizes:
            title += f" of shape {self.input_sizes[0]}"
        return title


@dataclass
class _RecorderFile:
    pg_config: dict[str, Any]
    """This is not used, but tells a Flight Recorder dump from any other data."""
    entries: list[_RecordedCollective] = field(default_factory=list)


class _PlainDataUnpickler(pickle.Unpickler):
    def find_class(self, *_: str) -> NoReturn:
        raise pickle.UnpicklingError("the pickle names code, which hangcheck does not run")


def _read_collectives(path: str) -> list[_RecordedCollective]:
    try:
        with open(path, "rb") as file:
            data = file.read()
        if data.startswith(pickle.PROTO):
            plain = _PlainDataUnpickler(io.BytesIO(data)).load()
        else:
            plain = json.loads(files.decode(data))
        return [each for each in codec.validate(_RecorderFile, plain).entries if not each.is_p2p]
    except Exception as error:  # A damaged pickle can raise nearly anything.
        raise HangcheckError(f"{path} is not a Flight Recorder dump: {reason(error)}") from None


def _paths_by_rank(folder: str) -> dict[int, str]:
    paths = {}
    for name in sorted(os.listdir(folder)):
        if match := _RANK_IN_NAME.search(name):
            paths[int(match[1])] = os.path.join(folder, name)
    if len(paths) < 2:
        raise HangcheckError(
            f"{folder} is a folder, but does not hold the Flight Recorder dumps of several ranks. "
            "Give a file, or a folder in which each file's name ends in its rank"
        )
    return paths


def _awaited_collective(
    collectives: list[_RecordedCollective], reached_by_all: dict[str, int]
) -> _RecordedCollective | None:
    """Return the first collective that another rank lacks, or else the first unfinished one."""
    unmatched = (
        each for each in collectives if each.collective_seq_id > reached_by_all[each.group]
    )
    unfinished = (each for each in collectives if not each.retired)
    return next(unmatched, None) or next(unfinished, None)


def read_folder(folder: str) -> FoundDumps:
    """Give each waiting rank a dump with the stack that called its collective."""
    ranks = {rank: _read_collectives(path) for rank, path in _paths_by_rank(folder).items()}
    found = FoundDumps()
    for rank, collectives in ranks.items():
        for each in collectives:
            found.collectives.record(each.group, (f"rank {rank}", rank), each.collective_seq_id)
    reached_by_all = found.collectives.reached_by_all()
    for rank, collectives in ranks.items():
        printer = f"rank {rank}"
        awaited = _awaited_collective(collectives, reached_by_all)
        if awaited is None:
            warning = Logged(watchdog="torch", not_reached="its next collective")
            found.add_warning(printer, rank, warning)
            continue
        found.add_warning(printer, rank, Logged(collective=awaited.title, watchdog="torch"))
        frames = (found.frame(each.filename, each.line, each.name, "") for each in awaited.frames)
        thread = Thread(0, "MainThread", main=True, frames=[each for each in frames if each.user])
        found.add_dump(Dump("flight recorder", printer, rank, threads=[thread]))
    return found
