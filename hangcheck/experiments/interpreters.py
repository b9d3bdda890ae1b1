"""Find a Python of a given version, and see what is installed in one."""

import functools
import glob
import json
import os
import re
import subprocess
import sys
from dataclasses import dataclass

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from hangcheck.observe.system import installed_packages

_PRINT_DETAILS = """
import json, platform, sys
print(json.dumps([platform.python_version(), sys.abiflags, sys.path]))
"""
_CONDA_FOLDERS = (".conda", "micromamba", "miniforge3", "miniconda3")


@dataclass(frozen=True)
class Python:
    """An interpreter on this machine."""

    executable: str
    version: str
    free_threaded: bool
    packages: dict[str, str]
    """The version of each installed package, by its canonical name."""

    def unmet(self, requirements: list[Requirement]) -> list[Requirement]:
        """Return the requirements that apply to this Python, and that it does not meet."""
        return [each for each in requirements if self._needs(each) and not self._meets(each)]

    def _needs(self, requirement: Requirement) -> bool:
        short_version = self.version.rpartition(".")[0]
        markers = {"python_version": short_version, "python_full_version": self.version}
        return not requirement.marker or requirement.marker.evaluate(markers)

    def _meets(self, requirement: Requirement) -> bool:
        version = self.packages.get(canonicalize_name(requirement.name))
        return bool(version and requirement.specifier.contains(version, prereleases=True))


@functools.cache
def inspect_python(executable: str) -> Python | None:
    """Ask an interpreter for its version and packages. Return None if it does not run."""
    try:
        done = subprocess.run(
            [executable, "-c", _PRINT_DETAILS],
            capture_output=True,
            stdin=subprocess.DEVNULL,
            timeout=30,
            check=True,
        )
        version, abi_flags, import_path = json.loads(done.stdout.splitlines()[-1])
    except (OSError, subprocess.SubprocessError, ValueError, IndexError):
        return None
    version = version.rstrip("+")  # A build from between two releases ends its version in a plus.
    return Python(executable, version, "t" in abi_flags, installed_packages(import_path))


def _python_executables() -> list[str]:
    """Return hangcheck's own Python, then those on PATH, and then pyenv's, uv's and conda's."""
    pyenv = os.environ.get("PYENV_ROOT", "~/.pyenv")
    folders = [*os.get_exec_path(), f"{pyenv}/versions/*/bin", "~/.local/share/uv/python/*/bin"]
    folders += [f"~/{name}/envs/*/bin" for name in _CONDA_FOLDERS]
    executables = [sys.executable]
    for folder in folders:
        for path in sorted(glob.glob(f"{os.path.expanduser(folder)}/python3.*")):
            if re.search(r"/python3\.\d+t?$", path) and "/shims/" not in path:
                executables.append(path)
    return list(dict.fromkeys(executables))


def find_python(wanted: SpecifierSet, free_threaded: bool = False) -> Python | None:
    for python in filter(None, map(inspect_python, _python_executables())):
        if python.free_threaded == free_threaded:
            if wanted.contains(python.version, prereleases=True):
                return python
    return None
