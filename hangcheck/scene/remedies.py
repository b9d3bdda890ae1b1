"""A cure that `hangcheck cure` can try with no edit of the program."""

from dataclasses import dataclass

from hangcheck.model.diagnosis import Kind


@dataclass(frozen=True, slots=True)
class Remedy:
    name: str
    change: str
    """What the user would write or set."""
    kinds: tuple[Kind, ...]
    shown_by: tuple[str, ...] = ()
    """The remedy fits if an actor has a frame in one of these modules. With none, it fits if the
    library's native code is loaded."""
    patches: tuple[tuple[str, str], ...] = ()
    """A module, and Python 3.7 code to run with it as `module` once it is imported."""
    variables: tuple[tuple[str, str], ...] = ()
    hides: str = ""
    """Why the fault is still there, even if the run passes."""
    excuses: tuple[tuple[str, str], ...] = ()
    """A pattern in the output of a run that the remedy broke, and what that output means."""


def larger_pool(module: str, pool: str, size: str, change: str) -> Remedy:
    code = f"""
def __init__(self, {size}=None, *args, _real=module.{pool}.__init__, **kwargs):
    _real(self, 4 * ({size} or __import__("os").cpu_count()) + 16, *args, **kwargs)
module.{pool}.__init__ = __init__
"""
    hides = "more work at once fills any pool. Do not let a job wait for another of its own pool"
    patches = ((module, code),)
    return Remedy("a larger pool", change, ("pool-starvation",), (module,), patches, hides=hides)
