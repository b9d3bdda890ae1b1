"""Keep what experiments have found with each saved report of the same hang, now and later."""

import contextlib
import dataclasses
import json
import os
from collections.abc import Iterator

from hangcheck.model import codec
from hangcheck.model.diagnosis import Diagnosis
from hangcheck.model.project import Findings

NAME = "findings.json"
_MOST_FOLDERS = 200


def key(diagnosis: Diagnosis | None) -> str:
    """Return a key for the hang, which survives edits elsewhere and a move to another folder."""
    if not diagnosis or not (blame := diagnosis.blame):
        return ""
    return f"{diagnosis.kind} {os.path.basename(blame.file)} {blame.function} {blame.source}"


def folders(parent: str) -> list[str]:
    """The newest first."""
    with contextlib.suppress(OSError):
        return sorted((entry.path for entry in os.scandir(parent)), reverse=True)[:_MOST_FOLDERS]
    return []


def _saved(parent: str) -> Iterator[Findings]:
    for folder in folders(parent):
        with contextlib.suppress(OSError, ValueError), open(f"{folder}/{NAME}", "rb") as file:
            yield codec.validate(Findings, json.load(file))


def of(hang: str, parent: str) -> Findings | None:
    return next((each for each in _saved(parent) if hang in each.hangs), None) if hang else None


def merged(old: Findings | None, new: Findings) -> Findings:
    news = {name: value for name, value in dataclasses.asdict(new).items() if value}
    hangs = list(dict.fromkeys([*(old.hangs if old else ()), *new.hangs]))
    return dataclasses.replace(dataclasses.replace(old or new, **news), hangs=hangs)


def key_of_folder(folder: str) -> str:
    with contextlib.suppress(OSError, ValueError), open(f"{folder}/report.json", "rb") as file:
        if diagnosis := codec.parse(file.read().decode()).get("diagnosis"):
            return key(codec.validate(Diagnosis, diagnosis))
    return ""
