"""Make virtual environments with uv, and cache them. The user's own is never changed.

An environment's folder is named by a hash of its Python and its requirements. An old release often
breaks with today's versions of its dependencies, so it gets those of its own time where possible.
"""

import contextlib
import datetime
import fcntl
import hashlib
import os
import re
import shutil

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from hangcheck.errors import HangcheckError
from hangcheck.experiments import index
from hangcheck.experiments.interpreters import Python, find_python, inspect_python
from hangcheck.experiments.scenarios import Script
from hangcheck.experiments.uv import InstallError, run_uv

COMPANIONS = {"jax": "jaxlib"}
"""Packages released in step with another, which does not always say so in its metadata."""
_UPLOAD_DELAY = datetime.timedelta(days=2)  # A release's wheels and companions trail it a little.
_READY_FILE = "hangcheck-ready"
"""This file is written last, so an environment without it was left half made."""


def cache_folder() -> str:
    all_caches = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    own_cache = os.environ.get("HANGCHECK_CACHE") or os.path.join(all_caches, "hangcheck")
    return os.path.join(own_cache, "environments")


def clear_cache() -> int:
    """Remove the environments, and nothing else that lies there. Return how many."""
    folder = cache_folder()
    count = 0
    for name in os.listdir(folder) if os.path.isdir(folder) else ():
        if re.fullmatch(r"[0-9a-f]{16}", name):
            shutil.rmtree(os.path.join(folder, name))
            count += 1
        elif re.fullmatch(r"[0-9a-f]{16}\.lock", name):
            os.unlink(os.path.join(folder, name))
    return count


def base_python(script: Script, wanted: str | None) -> Python:
    """Find the Python from which to make an environment, or raise InstallError.

    `wanted` is a version such as 3.12 or 3.14t, or a path. With None, the script's header decides.
    """
    if wanted and os.sep in wanted:
        found = inspect_python(wanted)
    elif wanted:
        if not re.fullmatch(r"3(\.\d+){1,2}t?", wanted):
            raise HangcheckError(f"--python {wanted!r} is no version (3.12, 3.14t) or path")
        found = find_python(SpecifierSet(f"=={wanted.rstrip('t')}.*"), wanted.endswith("t"))
    else:
        found = find_python(script.python)
    request = wanted or str(script.python)
    if found is None and os.sep not in request:
        with contextlib.suppress(InstallError):  # uv may be able to download one.
            command = ("run", "--no-project", "--python", request, "python", "-c")
            found = inspect_python(run_uv(*command, "import sys; print(sys.executable)").strip())
    if found is None:
        raise InstallError(f"no Python {request} was found")
    return found


def _pinned_version(requirement: Requirement) -> Version | None:
    for clause in requirement.specifier:
        if clause.operator == "==":
            with contextlib.suppress(InvalidVersion):  # `==1.*` pins no one version.
                return Version(clause.version)
    return None


def _cutoff_date(requirements: list[Requirement]) -> str:
    """Return a day just after the newest pinned release. It is empty if the index has no dates."""
    upload_times = [
        release.uploaded
        for requirement in requirements
        if (version := _pinned_version(requirement))
        for release in index.releases(requirement.name)
        if release.version == version and release.uploaded
    ]
    if not upload_times:
        return ""
    newest = datetime.date.fromisoformat(max(upload_times)[:10])
    return (newest + _UPLOAD_DELAY).isoformat()


def _requirements(script: Script, chosen: list[Requirement]) -> list[str]:
    """Return the header's dependencies, with the chosen versions in place of its own."""
    chosen_by_name = {str(canonicalize_name(each.name)): each for each in chosen}
    wanted = list(map(str, chosen))
    for dependency in script.dependencies:
        if canonicalize_name(dependency.name) not in chosen_by_name:
            wanted.append(str(dependency))
        elif dependency.extras:
            wanted.append(f"{dependency.name}[{','.join(sorted(dependency.extras))}]")
    for name, choice in chosen_by_name.items():
        if (companion := COMPANIONS.get(name)) and companion not in chosen_by_name:
            version = _pinned_version(choice)
            wanted.append(f"{companion}<={version}" if version else companion)
    return sorted(wanted)


def _build(folder: str, base: Python, wanted: list[str], chosen: list[Requirement]) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    run_uv("venv", "--no-project", "--python", base.executable, folder)
    if not wanted:
        return
    install = ("pip", "install", "--compile-bytecode", "--python", f"{folder}/bin/python", *wanted)
    if date := _cutoff_date(chosen):
        with contextlib.suppress(InstallError):  # This Python may be newer than any wheel then.
            run_uv(*install, "--exclude-newer", date, "--only-binary", ":all:")
            return
    run_uv(*install)


def environment(script: Script, chosen: list[Requirement], python: str | None = None) -> Python:
    """Return the Python of an environment for a script, with the `chosen` versions of packages.

    If that cannot be made, InstallError gives the reason.
    """
    base = base_python(script, python)
    wanted = _requirements(script, chosen)
    key = repr((os.path.realpath(base.executable), base.version, wanted, sorted(map(str, chosen))))
    folder = os.path.join(cache_folder(), hashlib.sha256(key.encode()).hexdigest()[:16])
    executable = f"{folder}/bin/python"
    os.makedirs(cache_folder(), exist_ok=True)
    with open(f"{folder}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # Another cell or command may want the same environment.
        if not os.path.exists(f"{folder}/{_READY_FILE}") or not os.path.exists(executable):
            try:
                _build(folder, base, wanted, chosen)
            except BaseException:
                shutil.rmtree(folder, ignore_errors=True)
                raise
            open(f"{folder}/{_READY_FILE}", "w").close()
    if (installed := inspect_python(executable)) is None:
        raise InstallError("the environment's Python does not start: try `hangcheck cache clear`")
    return installed
