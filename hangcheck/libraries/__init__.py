"""All that is known of each library, one module a library.

A package adds one by naming a subclass of `Library` under the `hangcheck.libraries` entry point.
"""

import functools
import pkgutil
from importlib import import_module
from importlib.metadata import entry_points

from hangcheck.scene.actors import Actor
from hangcheck.scene.calls import Blocking, Call
from hangcheck.scene.farms import Farm
from hangcheck.scene.index import Scene
from hangcheck.scene.library import Libraries, Library
from hangcheck.scene.objects import object_wait
from hangcheck.scene.remedies import Remedy
from hangcheck.scene.shapes import Shape
from hangcheck.scene.waits import Resource, Wait

__all__ = [
    "Actor",
    "Blocking",
    "Call",
    "Farm",
    "Library",
    "Remedy",
    "Resource",
    "Scene",
    "Shape",
    "Wait",
    "known",
    "object_wait",
]

GROUP = "hangcheck.libraries"


def built_in() -> list[Library]:
    """An instance of each subclass of `Library` that a module of this package defines."""
    found: list[Library] = []
    for each in pkgutil.iter_modules(__path__, f"{__name__}."):
        members = vars(import_module(each.name)).values()
        classes = (c for c in members if isinstance(c, type) and c.__module__ == each.name)
        found += [kind() for kind in classes if issubclass(kind, Library)]
    return found


@functools.cache
def known() -> Libraries:
    """The built-in libraries, and those that other packages add."""
    found, failures = built_in(), {}
    for entry in entry_points(group=GROUP):
        try:
            if not isinstance(library := entry.load()(), Library):
                raise TypeError("it is not a subclass of hangcheck.libraries.Library")
            Libraries([library])  # A table of the wrong form fails here, and not for all.
            found.append(library)
        except Exception as error:
            failures[entry.value] = f"The library module {entry.value} was left out: {error}."
    libraries = Libraries(found)
    libraries.failures |= failures
    return libraries
