"""Judge a *burst*: many readings of one running thread, taken within about a second.

Two looks cannot tell a computation from a tight loop that goes nowhere. A burst can, since such a
loop keeps coming back to the same instructions and the same values.
"""

import itertools
from collections.abc import Hashable

from hangcheck.model.snapshot import Activity, Thread
from hangcheck.observe.cpython.readings import Reading
from hangcheck.observe.signs_of_work import is_in_untimed_wait

Bursts = dict[tuple[int, int], list[Reading]]
"""The bursts of one profile, by pid and thread id."""

_FEWEST_SAMPLES = 8


def judge_burst(thread: Thread, activity: Activity, samples: list[Reading]) -> None:
    """Set `moved`, `pinned` and `looping` in the activity, as far as the samples show them."""
    if len(samples) < _FEWEST_SAMPLES or not activity.ran:
        return
    instructions = [sample.instruction for sample in samples]
    steps = sum(one != other for one, other in itertools.pairwise(instructions))
    has_come_back = steps >= len(set(instructions))  # Passing each only once takes one step fewer.
    if not _only_repeats(samples):
        activity.moved = True
    elif not steps:
        activity.pinned = True
    elif has_come_back and not is_in_untimed_wait(thread):
        activity.looping = True
        activity.moved = False


def _only_repeats(samples: list[Reading]) -> bool:
    """Return whether the later samples repeat the earlier ones, in place and in every variable."""
    half = len(samples) // 2
    later_values = _values_by_name(samples[half:])
    for name, earlier in _values_by_name(samples[:half]).items():
        later = later_values.get(name, [])
        # A helper function that was caught only now and then has not shown all its values.
        if min(len(earlier), len(later)) < max(2, half // 3):
            continue
        if set(earlier).isdisjoint(later) or len({*earlier, *later}) > half:
            return False
    return True


def _values_by_name(samples: list[Reading]) -> dict[Hashable, list[Hashable]]:
    values: dict[Hashable, list[Hashable]] = {}
    for sample in samples:
        for name, value in (*sample.all_values.items(), ("position", sample.position)):
            values.setdefault(name, []).append(value)
    return values
