"""musl's waiters, in memory that is laid out by hand. `make platforms` runs the real library."""

import struct

import pytest

from hangcheck.observe.cpython import musl
from hangcheck.observe.cpython.memory import Memory

CONDITION, OTHER_NODE, NODE = 0x10000, 0x20000, 0x30000


class Words(Memory):
    def __init__(self, words):
        super().__init__()
        self._words = words

    def _read_uncached(self, address, size):
        values = [self._words.get(each, 0) for each in range(address, address + size, 8)]
        return struct.pack(f"{len(values)}Q", *values)


@pytest.mark.parametrize("is_on_list", [True, False])
def test_a_pointer_on_the_stack_counts_only_if_the_waiter_is_on_its_list(is_on_list):
    words = {NODE - 40: CONDITION, CONDITION + 8: OTHER_NODE, OTHER_NODE + 8: NODE * is_on_list}
    found = musl.awaited_condition(Words(words), NODE + 20, lambda each: each == CONDITION)
    assert found == CONDITION * is_on_list
