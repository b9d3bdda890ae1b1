"""What a pasted dump says of a thread, beyond its frames."""

from dataclasses import dataclass


@dataclass(slots=True)
class Logged:
    timed: bool = False
    """The wait has a time limit."""
    active: bool | None = None
    """Whether it was on a CPU; null where the tool does not say."""
    among_all: bool = False
    """The tool lists every thread of its process."""
    exiting: bool = False
    """The thread was interrupted in an exit handler."""
    builtin: str = ""
    """The built-in that its innermost frame has called, as in `_thread.lock.acquire`."""
    collective: str = ""
    """The collective that its runtime's watchdog found it in."""
    not_reached: str = ""
    """The collective in which its peers wait, and which by its own count it has not called."""
    watchdog: str = ""
    """Who gave up waiting for it."""
