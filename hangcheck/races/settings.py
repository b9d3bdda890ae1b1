"""Tell the probe what to do, through a folder that it finds in the environment.

`agent/_hangcheck_probe/main.py` reads the settings.
"""

import contextlib
import marshal
import os
from typing import get_args

from hangcheck import agent, libraries
from hangcheck.agent._hangcheck_probe.log import MARSHAL_VERSION
from hangcheck.scene.traits import Probe

_REMEDY_FILE = "probe.remedy"
_SETTINGS_FILE = "probe.settings"


def request_patches(folder: str, patches: tuple[tuple[str, str], ...]) -> None:
    """Have the run that is given this folder patch some modules as they are imported.

    Each patch is a module's name, and code that gets the module as `module`.
    """
    with open(f"{folder}/{_REMEDY_FILE}", "wb") as file:
        marshal.dump(patches, file)


def _patches_asked_for(folder: str) -> object:
    with contextlib.suppress(FileNotFoundError), open(f"{folder}/{_REMEDY_FILE}", "rb") as file:
        return marshal.load(file)
    return ()


def prepare(
    folder: str,
    predict: bool,
    seed: str | None,
    own: tuple[str, ...] = (),
) -> dict[str, str]:
    """Write the probe's settings, and return the environment variables that turn it on.

    `own` names the installed packages that count as the user's code.
    """
    settings = {
        "predict": predict,
        "seed": seed or "",
        "own": tuple(f"-packages/{name.replace('-', '_').replace('.', '/')}" for name in own),
        "home": os.path.dirname(agent.FOLDER) + "/",
        "probes": [
            (role, library.name, path)
            for role in get_args(Probe)
            for path, library in libraries.known().with_trait(role).items()
        ],
        "remedy": _patches_asked_for(folder),
    }
    with open(f"{folder}/{_SETTINGS_FILE}", "wb") as file:
        file.write(marshal.dumps(settings, MARSHAL_VERSION))
    return {agent.PROBE_VARIABLE: folder}


def clear(folder: str) -> None:
    """Remove the probe's files, so that the next run begins with an empty log."""
    for entry in os.scandir(folder):
        if entry.name.startswith("probe."):
            os.unlink(entry.path)
