"""Turn on what the run's settings ask for. `races/settings.py` writes those.

The pytest plugin also reaches `shake.flush` and `holds.start_afresh` through this module.
"""

from __future__ import annotations

import marshal
from functools import partial
from io import FileIO
from posix import O_CREAT, O_EXCL, close
from posix import open as open_file

from . import handovers, holds, hooks, locks, log, runtimes, shake, tasks, tracing

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_installed: set[str] = set()


def _claim_first_process(folder: str) -> bool:
    """Return True in the first process of a run to ask.

    Only that process buffers its log, since it mostly ends in good order, with time to write.
    """
    try:
        close(open_file(folder + "/probe.first", O_CREAT | O_EXCL, 0o600))
    except OSError:
        return False
    return True


def _apply_remedy(code: str, module: Any) -> None:
    """Run the code with which `hangcheck cure` patches a module."""
    exec(compile(code, log.PROBE_FILENAME, "exec"), {"module": module})
    log.record("patched", module.__name__)


def start(folder: str) -> None:
    """Read the settings in `folder`, and follow them.

    pytest calls this again for each run of a test, so each part is installed only the first time.
    """
    with FileIO(folder + "/probe.settings") as file:
        settings: dict[str, Any] = marshal.loads(file.readall())
    shake.flush()
    log.RunPaths.folder = folder
    log.RunPaths.own_packages = settings["own"]
    log.RunPaths.hangcheck_folder = settings["home"]
    if settings["predict"] and "predict" not in _installed:
        _installed.add("predict")
        locks.install()
        handovers.install()
        tasks.install()
        runtimes.install(settings["probes"])
    if settings["seed"] and "shake" not in _installed:
        _installed.add("shake")
        shake.install()
        tracing.install([path for role, _, path in settings["probes"] if role == "calls back"])
    if "remedy" not in _installed:
        _installed.add("remedy")
        for module, code in settings["remedy"]:
            hooks.on_import(module, partial(_apply_remedy, code))
    shake.set_seed(settings["seed"], is_buffered=_claim_first_process(folder))
    tracing.restart()
    holds.start_afresh()
