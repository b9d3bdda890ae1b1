"""The fixed point, against a simulation that knows nothing of it."""

from hypothesis import given, settings
from hypothesis import strategies as st

from hangcheck.graph import stuck

NODES = range(7)
# Each node needs all of its lists, and of each list any one: so both sorts of wait, and mixtures.
GRAPHS = st.fixed_dictionaries(
    {node: st.lists(st.lists(st.sampled_from(NODES), max_size=3), max_size=3) for node in NODES}
)


def can_ever_finish(needs):
    """Try every order in which actors could finish, one at a time."""
    seen, todo = {frozenset()}, [frozenset()]
    while todo:
        done = todo.pop()
        for node in set(needs) - done:
            if all(any(waker in done for waker in wakers) for wakers in needs[node]):
                if (after := done | {node}) not in seen:
                    seen.add(after)
                    todo.append(after)
    return set().union(*seen)


@given(GRAPHS)
@settings(max_examples=400)
def test_it_agrees_with_trying_every_schedule(needs):
    assert set(stuck.live(needs)) == can_ever_finish(needs)


@given(GRAPHS)
@settings(max_examples=100)
def test_each_waker_named_is_one_and_was_live_first(needs):
    order = list(found := stuck.live(needs))
    for node, waker in found.items():
        if waker is None:
            assert needs[node] == []
        else:
            assert any(waker in wakers for wakers in needs[node])
            assert order.index(waker) < order.index(node)


def test_a_long_chain_needs_no_recursion():
    assert len(stuck.live({0: []} | {n: [[n - 1]] for n in range(1, 50_000)})) == 50_000
