"""Open a saved report, given its folder, its JSON file or its zip."""

import os
import zipfile
import zlib

from hangcheck import files
from hangcheck.errors import HangcheckError
from hangcheck.model import codec
from hangcheck.model.report import Report

_NAME = "report.json"


def _text(path: str) -> str:
    if not (os.path.isfile(path) and zipfile.is_zipfile(path)):
        return files.read_text(path)
    try:
        with zipfile.ZipFile(path) as archive:
            return files.decode(archive.read(_NAME))
    except RuntimeError:  # NotImplementedError is one too.
        why = "the zip is encrypted or oddly packed; unpack it first"
        raise HangcheckError(f"cannot read {path}: {why}") from None
    except (KeyError, zipfile.BadZipFile, zlib.error):
        raise HangcheckError(f"cannot read {path}: the zip has no whole {_NAME}") from None


def report_file(path: str) -> str:
    if os.path.isdir(path):
        folders = [path, *sorted((entry.path for entry in os.scandir(path)), reverse=True)]
        # Given hangcheck-reports itself, take the newest.
        found = (file for folder in folders if os.path.isfile(file := os.path.join(folder, _NAME)))
        path = next(found, os.path.join(path, _NAME))
    return path


def load_report(path: str) -> Report:
    path = report_file(path)
    try:
        return codec.loads(_text(path))
    except codec.FormatError as error:
        raise HangcheckError(f"cannot read {path}: {error}") from None
