"""Which installed code is the user's own: what came from a folder or a VCS, and what they name."""

import contextlib
import csv
import functools
import json
import os
import re
from collections.abc import Iterable

from hangcheck.libraries import known
from hangcheck.model import paths


def _text(folder: str, name: str) -> str:
    with open(os.path.join(folder, name), encoding="utf-8-sig", errors="replace") as file:
        return file.read()


def _project(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def _is_local(info: str) -> bool:
    """By PEP 610. conda's packages tell of the folder in which they were built."""
    with contextlib.suppress(OSError, ValueError, TypeError):
        origin = json.loads(_text(info, "direct_url.json"))
        if "dir_info" in origin or "vcs_info" in origin:
            has_installer = os.path.exists(os.path.join(info, "INSTALLER"))
            return not has_installer or "conda" not in _text(info, "INSTALLER")
    return False


def _modules(info: str) -> set[str]:
    with contextlib.suppress(OSError, csv.Error):
        files = (row[0] for row in csv.reader(_text(info, "RECORD").splitlines()) if row)
        return {paths.dotted(file) for file in files if file.endswith(".py")}
    return set()


def is_named(module: str, names: Iterable[str]) -> bool:
    return any(f"{module}.".startswith(f"{name}.") for name in names)


def own_modules(site: str, names: Iterable[str]) -> set[str]:
    """The user's modules in a site-packages folder. A described library is never one of them."""
    projects, found = set(map(_project, names)), set()
    with contextlib.suppress(OSError, ValueError):
        for name in (name for name in os.listdir(site) if name.endswith(".dist-info")):
            info, project = os.path.join(site, name), _project(name.partition("-")[0])
            if project in projects:
                found |= _modules(info)
            elif project != "hangcheck" and _is_local(info):
                found |= {module for module in _modules(info) if not known().of_module(module)}
    return found


@functools.lru_cache(maxsize=256)
def distribution_of(site: str, module: str) -> str:
    """The distribution in a site-packages folder that has this module; empty if none is found."""
    with contextlib.suppress(OSError, ValueError):
        infos = [name for name in os.listdir(site) if name.endswith(".dist-info")]
        top = _project(module.partition(".")[0])
        # Most are named after their module, and that one's list of files is read first.
        for name in sorted(infos, key=lambda name: top not in _project(name)):
            if module in _modules(os.path.join(site, name)):
                return _project(name.partition("-")[0])
    return ""


def pins(site: str, loaded: set[str]) -> dict[str, list[str]]:
    """The distributions that have some of these files, as an index knows them, and what of them."""
    found = {}
    with contextlib.suppress(OSError):
        for name in (name for name in os.listdir(site) if name.endswith(".dist-info")):
            project, _, version = name.removesuffix(".dist-info").partition("-")
            with contextlib.suppress(OSError):
                rows = _text(os.path.join(site, name), "RECORD").splitlines()
                own = loaded.intersection(row.partition(",")[0] for row in rows)
                if own and project != "hangcheck":
                    pin = f"{_project(project)}=={version.partition('+')[0]}"
                    found[pin] = sorted({re.split("[/.]", file)[0] for file in own})
    return found
