"""Read the `.dist-info` folders in site-packages, to tell whose code an installed module is.

An installed package counts as the user's own if they name it, or if it was installed from a folder
or a repository. Everything is read from files, since the watched interpreter is not this one.
"""

import contextlib
import csv
import functools
import json
import os
import re
from collections.abc import Iterable

from hangcheck.libraries import known
from hangcheck.model import paths


def is_in_packages(module: str, names: Iterable[str]) -> bool:
    """Return whether the module is one of these packages, or lies inside one."""
    return any(f"{module}.".startswith(f"{name}.") for name in names)


def own_modules(site: str, names: Iterable[str]) -> set[str]:
    """Return the user's modules in a site-packages folder. `names` are the projects they named.

    A library that hangcheck describes stays a library, even if it was installed from a folder.
    """
    named_projects = set(map(_normalise, names))
    modules = set()
    with contextlib.suppress(OSError, ValueError):
        for name in _list_dist_infos(site):
            dist_info = os.path.join(site, name)
            project = _project_of(name)
            if project in named_projects:
                modules |= _modules_of(dist_info)
            elif project != "hangcheck" and _is_installed_from_source(dist_info):
                modules |= {each for each in _modules_of(dist_info) if not known().of_module(each)}
    return modules


@functools.lru_cache(maxsize=256)
def distribution_of(site: str, module: str) -> str:
    """Return the distribution in a site-packages folder that has this module, or "" if none has."""
    with contextlib.suppress(OSError, ValueError):
        package = _normalise(module.partition(".")[0])
        # Most distributions are named after their package, so those are tried first.
        for name in sorted(
            _list_dist_infos(site), key=lambda name: package not in _normalise(name)
        ):
            if module in _modules_of(os.path.join(site, name)):
                return _project_of(name)
    return ""


def pinned_requirements(site: str, loaded_files: set[str]) -> dict[str, list[str]]:
    """Return a pin for each distribution that has some of these files, with their packages.

    For example, `{"yaml/nodes.py"}` gives `{"pyyaml==6.0.2": ["yaml"]}`. A local version, such as
    `+cpu`, is left out so that an index can serve the pin.
    """
    requirements = {}
    with contextlib.suppress(OSError):
        for name in _list_dist_infos(site):
            project, _, version = name.removesuffix(".dist-info").partition("-")
            with contextlib.suppress(OSError):
                rows = _read_text(os.path.join(site, name), "RECORD").splitlines()
                files = loaded_files.intersection(row.partition(",")[0] for row in rows)
                if files and project != "hangcheck":
                    pin = f"{_normalise(project)}=={version.partition('+')[0]}"
                    requirements[pin] = sorted({re.split("[/.]", file)[0] for file in files})
    return requirements


def _list_dist_infos(site: str) -> list[str]:
    return [name for name in os.listdir(site) if name.endswith(".dist-info")]


def _read_text(dist_info: str, name: str) -> str:
    with open(os.path.join(dist_info, name), encoding="utf-8-sig", errors="replace") as file:
        return file.read()


def _normalise(project: str) -> str:
    return re.sub(r"[-_.]+", "-", project).lower()


def _project_of(dist_info_name: str) -> str:
    return _normalise(dist_info_name.partition("-")[0])


def _is_installed_from_source(dist_info: str) -> bool:
    """Return whether the origin that PEP 610 records is a folder or a repository.

    conda's packages do not count, since they record the folder in which they were built.
    """
    with contextlib.suppress(OSError, ValueError, TypeError):
        origin = json.loads(_read_text(dist_info, "direct_url.json"))
        if "dir_info" in origin or "vcs_info" in origin:
            has_installer = os.path.exists(os.path.join(dist_info, "INSTALLER"))
            return not has_installer or "conda" not in _read_text(dist_info, "INSTALLER")
    return False


def _modules_of(dist_info: str) -> set[str]:
    with contextlib.suppress(OSError, csv.Error):
        files = (row[0] for row in csv.reader(_read_text(dist_info, "RECORD").splitlines()) if row)
        return {paths.dotted(file) for file in files if file.endswith(".py")}
    return set()
