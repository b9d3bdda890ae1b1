"""The reports that lie in one folder, by the fingerprint of their hang."""

import contextlib
import json
import os
from dataclasses import dataclass

from hangcheck.errors import HangcheckError, reason
from hangcheck.model import codec
from hangcheck.model.diagnosis import Diagnosis

MOST_KEPT = 20
"""One watch keeps this many reports of a hang: its first, and the latest ones."""

_OWN_FILES = (
    "report.json", "report.md", "report.html", "report.zip", "findings.json", ".gitignore"
)  # fmt: skip


@dataclass(slots=True)
class SavedHang:
    fingerprint: str
    count: int
    kind: str
    first: float
    last: float
    report: str
    """The folder of the latest one."""
    summary: str


def _read(folder: str) -> SavedHang:
    """The snapshot is most of a report, and is not needed here, so it is not validated."""
    with open(os.path.join(folder, "report.json"), "rb") as file:
        data = json.load(file)
    found = codec.validate(Diagnosis, data["diagnosis"])
    when = round(data.get("started", 0) + data.get("seconds", 0), 3) or os.path.getmtime(folder)
    return SavedHang(found.fingerprint, 1, found.kind, when, when, folder, found.summary)


def groups(parent: str) -> tuple[list[SavedHang], list[str]]:
    """Return the groups, the latest first, and the folders whose report cannot be read."""
    try:
        folders = [os.path.join(parent, name) for name in os.listdir(parent)]
    except OSError as error:
        raise HangcheckError(f"cannot read {parent}: {reason(error)}") from None
    reports, damaged = [], []
    for folder in (f for f in (parent, *folders) if os.path.lexists(f"{f}/report.json")):
        try:
            reports.append(_read(folder))
        except (OSError, ValueError, LookupError, TypeError, RecursionError):
            damaged.append(folder)
    found: dict[str, SavedHang] = {}
    for each in sorted(reports, key=lambda each: -each.last):
        if (group := found.setdefault(each.fingerprint, each)) is not each:
            group.count, group.first = group.count + 1, each.first
    return list(found.values()), damaged


class Shelf:
    """The folders that this very watch has saved. It removes no others."""

    def __init__(self) -> None:
        self._folders: dict[str, list[str]] = {}

    def add(self, fingerprint: str, folder: str) -> None:
        kept = self._folders.setdefault(fingerprint, [])
        kept += [folder] * (bool(folder) and folder not in kept)
        if len(kept) > MOST_KEPT:
            _remove(kept.pop(1))


def _remove(folder: str) -> None:
    """A folder into which someone has put a file of their own is left whole."""
    with contextlib.suppress(OSError):
        if set(names := os.listdir(folder)) <= set(_OWN_FILES):
            for name in names:
                os.unlink(os.path.join(folder, name))
            os.rmdir(folder)
