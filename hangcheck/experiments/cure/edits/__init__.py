"""The edits that `cure` tries, one module for each. `markers.py` serves several of them.

A module has a `NAME`, the `KINDS` of hang that it fits, and `propose(hang)`, which yields drafts.
A draft is only a guess that follows from the chain. Its trials decide.
"""

import itertools
from collections.abc import Iterator

from hangcheck.experiments.cure.checks import is_fair
from hangcheck.experiments.cure.draft import Draft
from hangcheck.experiments.cure.edits import (
    async_lock,
    barrier_for_all,
    blocking_marker,
    close_pipe,
    communicate,
    continue_child,
    daemon_thread,
    drain_first,
    end_marker,
    inner_pool,
    leave_lock,
    lock_order,
    notify_all,
    off_the_loop,
    reentrant_lock,
    release_finally,
    renew_after_fork,
    signal_finally,
    spawn,
    unread_stderr,
)
from hangcheck.experiments.cure.hang import LocatedHang

# Where several fit, the one that changes least of the program's meaning comes first.
_EDITS = (
    reentrant_lock,
    async_lock,
    lock_order,
    release_finally,
    blocking_marker,
    notify_all,
    signal_finally,
    end_marker,
    barrier_for_all,
    drain_first,
    communicate,
    close_pipe,
    unread_stderr,
    continue_child,
    spawn,
    renew_after_fork,
    inner_pool,
    off_the_loop,
    leave_lock,
    daemon_thread,
)
_MOST_OF_ONE_EDIT = 4
KINDS = {kind for edit in _EDITS for kind in edit.KINDS}


def proposed(hang: LocatedHang) -> Iterator[tuple[str, Draft]]:
    """Yield each fair draft once, with the name of its edit."""
    seen = {source.data for source in hang.sources.values()}
    for edit in (edit for edit in _EDITS if hang.kind in edit.KINDS):
        fair_drafts = filter(is_fair, edit.propose(hang))
        new_drafts = (draft for draft in fair_drafts if draft.data() not in seen)
        for draft in itertools.islice(new_drafts, _MOST_OF_ONE_EDIT):
            seen.add(draft.data())
            yield edit.NAME, draft
