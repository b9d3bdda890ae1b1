"""Start-up and the watchdog's CPU against another release.

    python benchmarks/baseline.py ITS_HANGCHECK

Install both in the same way, as an editable install starts more slowly.
"""

import contextlib
import sys
import time

from common import HANGCHECK, PYTHON, measure, running, script, show
from watchdog import THREADS, cpu_seconds

WARM_UP, WINDOW = 20, 180


def start_up(other):
    empty = ["run", "--", PYTHON, "-c", "pass"]
    ratios = [measure(HANGCHECK, *empty)[0] / measure(other, *empty)[0] for _ in range(61)]
    show("`run -- python -c pass`, this / the other", ratios, "×", "≤ 1")


def watching(other):
    """All four at once, so that they meet the same machine."""
    subject, pairs = (
        script(THREADS),
        [(n, each) for n in (100, 1000) for each in (HANGCHECK, other)],
    )
    with contextlib.ExitStack() as stack:
        pids = [
            stack.enter_context(running(each, "run", PYTHON, subject, str(threads))).pid
            for threads, each in pairs
        ]
        time.sleep(WARM_UP)
        before = list(map(cpu_seconds, pids))
        time.sleep(WINDOW)
        used = [cpu_seconds(pid) - was for pid, was in zip(pids, before, strict=True)]
    for threads, own, theirs in zip((100, 1000), used[::2], used[1::2], strict=True):
        what = f"watchdog's CPU, {threads} threads: {own / WINDOW:.2%} / {theirs / WINDOW:.2%}"
        show(what, own / theirs, "×", "≤ 1")


if __name__ == "__main__":
    start_up(sys.argv[1])
    watching(sys.argv[1])
