"""Take a dataclass apart quickly, for the code that goes through every object of a snapshot."""

import dataclasses
import functools
import operator
from collections.abc import Callable
from typing import Any


@functools.cache
def _getter(kind: type) -> Callable[[Any], tuple[Any, ...]]:
    names = [each.name for each in dataclasses.fields(kind)]
    # With a single name, `attrgetter` would give the bare value.
    return operator.attrgetter(*names) if names[1:] else lambda value: (getattr(value, names[0]),)


def field_values(value: Any) -> tuple[Any, ...]:
    """Return a dataclass's values in the order that its constructor takes, and copy none."""
    kind: type = type(value)
    return _getter(kind)(value)
