"""All that is known of each library, one module a library.

A package adds one by naming a subclass of `Library` under the `hangcheck.libraries` entry point.
"""

import functools
import pkgutil
from importlib import import_module
from importlib.metadata import entry_points

from hangcheck.scene.actors import Actor, Wait
from hangcheck.scene.calls import Blocking, Call
from hangcheck.scene.farms import Farm
from hangcheck.scene.finding import Finding
from hangcheck.scene.index import Scene
from hangcheck.scene.library import Libraries, Library, Remedy, Shape

__all__ = [
    "Actor",
    "Blocking",
    "Call",
    "Farm",
    "Finding",
    "Library",
    "Remedy",
    "Scene",
    "Shape",
    "Wait",
    "known",
]

GROUP = "hangcheck.libraries"


def built_in() -> list[Library]:
    """Each module's `ALL`, or else one of each library that it defines."""
    found: list[Library] = []
    for each in pkgutil.iter_modules(__path__, f"{__name__}."):
        members = vars(import_module(each.name))
        own = (c for c in members.values() if isinstance(c, type) and c.__module__ == each.name)
        found += members.get("ALL") or [kind() for kind in own if issubclass(kind, Library)]
    return found


@functools.cache
def added() -> tuple[list[Library], list[str]]:
    """The libraries that other packages add, and a note on each that could not be loaded."""
    found, notes = [], []
    for entry in entry_points(group=GROUP):
        try:
            if not isinstance(library := entry.load()(), Library):
                raise TypeError("it is not a subclass of hangcheck.libraries.Library")
            found.append(library)
        except Exception as error:
            notes.append(f"The library module {entry.value} was left out: {error}.")
    return found, notes


@functools.cache
def known() -> Libraries:
    return Libraries([*built_in(), *added()[0]])
