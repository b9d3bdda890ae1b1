"""torch's Flight Recorder: a file for each rank, with the collectives that it has called last.

The files are pickles of plain data, or JSON. Each name ends in the rank's number.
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
from hangcheck.observe.dumps.found import Dump, Found

_RANK = re.compile(r"(\d{1,7})(?:\.(?:json|pkl|pickle))?$")
_WITH_EQUAL_SHAPES = ("all_reduce", "broadcast", "reduce")


@dataclass
class _Frame:
    filename: str
    line: int
    name: str


@dataclass
class _Entry:
    collective_seq_id: int
    process_group: tuple[str, str]
    profiling_name: str
    is_p2p: bool = False
    retired: bool = False
    input_sizes: list[list[int]] = field(default_factory=list)
    frames: list[_Frame] = field(default_factory=list)

    @property
    def title(self) -> str:
        name = self.profiling_name.rpartition(":")[2].strip("_")
        shapes = f" of shape {self.input_sizes[0]}" if self.input_sizes[:1] else ""
        return f"{name} number {self.collective_seq_id}{shapes * (name in _WITH_EQUAL_SHAPES)}"


@dataclass
class _Record:
    pg_config: dict[str, Any]
    entries: list[_Entry] = field(default_factory=list)


class _PlainData(pickle.Unpickler):
    def find_class(self, *_: str) -> NoReturn:
        raise pickle.UnpicklingError("it names code, which hangcheck does not run")


def _entries(path: str) -> list[_Entry]:
    try:
        with open(path, "rb") as file:
            data = file.read()
        is_pickle = data.startswith(pickle.PROTO)
        plain = _PlainData(io.BytesIO(data)).load() if is_pickle else json.loads(files.decode(data))
        return [each for each in codec.validate(_Record, plain).entries if not each.is_p2p]
    except Exception as error:  # A damaged pickle can raise nearly anything.
        raise HangcheckError(f"{path} is no Flight Recorder dump: {reason(error)}") from None


def read_folder(folder: str) -> Found:
    names = ((_RANK.search(name), name) for name in sorted(os.listdir(folder)))
    paths = {int(match[1]): os.path.join(folder, name) for match, name in names if match}
    if len(paths) < 2:
        raise HangcheckError(
            f"{folder} is a folder, but not one with the Flight Recorder dumps of several ranks"
        )
    found, ranks = Found(), {rank: _entries(path) for rank, path in paths.items()}
    counts: dict[str, dict[int, int]] = {}
    for rank, entries in ranks.items():
        for entry in entries:
            counts.setdefault(entry.process_group[0], {})[rank] = entry.collective_seq_id
    fewest = {group: min(by_rank.values()) for group, by_rank in counts.items()}
    for rank, entries in ranks.items():
        source = f"rank {rank}"
        for group in (group for group in counts if rank in counts[group]):
            found.count(group, source, rank, counts[group][rank])
        alone = [each for each in entries if each.collective_seq_id > fewest[each.process_group[0]]]
        awaited = alone[:1] or [each for each in entries if not each.retired][:1]
        if not awaited:
            found.warn(source, rank, Logged(watchdog="torch", not_reached="its next collective"))
        for entry in awaited:
            found.warn(source, rank, Logged(collective=entry.title, watchdog="torch"))
            frames = (found.frame(f.filename, f.line, f.name, "") for f in entry.frames)
            thread = Thread(0, "MainThread", main=True, frames=[f for f in frames if f.user])
            found.add(Dump("flight recorder", source, rank, threads=[thread]))
    return found
