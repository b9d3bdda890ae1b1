"""Describe the watched interpreter's packages and settings, without running anything in it."""

import os
import re

from hangcheck.model.secrets import is_secret_name
from hangcheck.model.snapshot import System

_RELEVANT_VARIABLE = re.compile(
    r"(JAX|XLA|OMP|KMP|MKL|OPENBLAS|NCCL|GLOO|MXNET|GRPC_(ENABLE|POLL)|TORCH_(NCCL|DIST))_\w+"
    r"|\w+_(NUM|MAX|MAXIMUM)_THREADS|CUDA_VISIBLE_DEVICES|TOKENIZERS_PARALLELISM|PYTHON_GIL"
    r"|PYTHON(UNBUFFERED|FAULTHANDLER|HASHSEED|ASYNCIODEBUG|OPTIMIZE|DEVMODE)|NPROC"
)
"""A report shows only these environment variables, which bear on threads and on hangs."""
_METADATA_FOLDER = re.compile(r"([\w.]+)-(\d[^-]*)(?:-py[\d.]+)?\.(?:dist|egg)-info")
_IMPORT_NAMES = {"grpcio": "grpc", "scikit-learn": "sklearn", "pyzmq": "zmq", "pyyaml": "yaml"}
"""These common distributions are imported under another name."""


def is_reported_variable(variable: str) -> bool:
    """Return whether a report may show the value of this environment variable."""
    return bool(_RELEVANT_VARIABLE.fullmatch(variable)) and not is_secret_name(variable)


def installed_packages(import_path: list[str]) -> dict[str, str]:
    """Return the version of each distribution in these folders. An earlier folder wins."""
    versions: dict[str, str] = {}
    for folder in import_path:
        try:
            names = os.listdir(folder)
        except (OSError, ValueError):  # A damaged core can give a path with a zero in it.
            continue
        for match in filter(None, map(_METADATA_FOLDER.fullmatch, names)):
            versions.setdefault(re.sub(r"[_.]+", "-", match[1]).lower(), match[2])
    return dict(sorted(versions.items()))


def fill_in(system: System, pid: int, import_path: list[str], environment: dict[str, str]) -> None:
    """Add the machine, the packages and the environment to what was read from the interpreter.

    `system.imported` comes in as the names of modules, and goes out as those of distributions.
    """
    uname = os.uname()
    system.platform = f"{uname.sysname} {uname.release} {uname.machine}"
    system.python = " ".join(system.python.split())
    try:
        system.cores = len(os.sched_getaffinity(pid))
    except (OSError, AttributeError):
        system.cores = os.cpu_count() or 0
    system.packages = installed_packages(import_path)
    modules = {name.lower().replace("_", "-") for name in system.imported}
    system.imported = [
        name for name in system.packages if name in modules or _IMPORT_NAMES.get(name) in modules
    ]
    system.environment = {
        name: value for name, value in sorted(environment.items()) if is_reported_variable(name)
    }
