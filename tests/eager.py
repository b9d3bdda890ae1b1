"""hangcheck at its most exposed: it tries for a proof all the time, and is held up as it reads.

A loaded machine does that now and then. Take it in place of the `hangcheck` command.
"""

import random
import time

from hangcheck.cli import main
from hangcheck.monitor.schedule import Schedule
from hangcheck.observe.cpython.memory import LiveMemory

chance, read = random.Random(0), LiveMemory._read_uncached


def held_up(memory, address, size):
    if chance.random() < 0.002:
        time.sleep(0.3 * chance.random())
    return read(memory, address, size)


if __name__ == "__main__":
    Schedule.tick, LiveMemory._read_uncached = lambda *_: "try_proof", held_up
    main()
