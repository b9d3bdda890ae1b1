"""Tell the probe what to do, through a folder that it finds in the environment."""

import contextlib
import marshal
import os
from typing import get_args

from hangcheck import agent, libraries
from hangcheck.scene.traits import Probe

_REMEDY = "probe.remedy"


def ask_for(folder: str, patches: tuple[tuple[str, str], ...]) -> None:
    """Have the run that is given this folder run some code as some modules are imported."""
    with open(f"{folder}/{_REMEDY}", "wb") as file:
        marshal.dump(patches, file)


def prepare(
    folder: str,
    predict: bool,
    seed: str | None,
    own: tuple[str, ...] = (),
) -> dict[str, str]:
    """The variables that turn it on."""
    remedy = ()
    with contextlib.suppress(FileNotFoundError), open(f"{folder}/{_REMEDY}", "rb") as given:
        remedy = marshal.load(given)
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
        "remedy": remedy,
    }
    with open(os.path.join(folder, "probe.settings"), "wb") as file:
        file.write(marshal.dumps(settings, 2))
    return {agent.PROBE_VARIABLE: folder}


def clear(folder: str) -> None:
    """Forget the last run."""
    for entry in os.scandir(folder):
        if entry.name.startswith("probe."):
            os.unlink(entry.path)
