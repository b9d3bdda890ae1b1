"""What `hangcheck run` costs a healthy program, and what it costs to start."""

import ctypes
import mmap
import os
import random
import re
import shutil
import statistics
import subprocess
import time
from pathlib import Path

from common import FOLDER, HANGCHECK, PYTHON, QUIET, measure, run_parts, running, script, show

CONTINUE, SEIZE, INTERRUPT = 7, 0x4206, 0x4207
WORKLOADS = {
    "CPU-bound": ("", "sum(n * n % 7 for n in range(100_000 * SIZE))"),
    "lock-heavy": (
        "import threading\nlock = threading.Lock()\n"
        "def work():\n    for _ in range(20_000 * SIZE):\n        with lock: pass",
        "threads = [threading.Thread(target=work) for _ in range(4)]\n"
        "[t.start() for t in threads], [t.join() for t in threads]",
    ),
    "flood of output": ("", "for n in range(5_000 * SIZE): print('step', n, 'x' * 60)"),
}
EVENTS = {
    "a thread that does nothing": (
        "import threading\ndef idle(): pass",
        "thread = threading.Thread(target=idle); thread.start(); thread.join()",
    ),
    "a future that does nothing": (
        "import concurrent.futures\npool = concurrent.futures.ThreadPoolExecutor(1)",
        "pool.submit(int).result()",
    ),
    "an exception that is formatted": (
        "import traceback",
        "try: int('x')\n    except ValueError: traceback.format_exc()",
    ),
}
JAX_LOOP = """
import mmap, jax
step = jax.jit(lambda x: jax.numpy.tanh(x @ x))
x = step(jax.numpy.ones((64, 64))).block_until_ready()
with open("steps", "w+b") as file:
    file.truncate(8)
    steps = memoryview(mmap.mmap(file.fileno(), 8)).cast("Q")
print(flush=True)
while True:
    x = step(x).block_until_ready()
    steps[0] += 1
"""
TEMPLATE = "SIZE = 40\n{}\n{}\n"


def instructions(*launcher, subject):
    """The whole program's, the agent's start-up included."""
    count = ["valgrind", "--tool=cachegrind", "--cache-sim=no", "--log-file=count"]
    subprocess.run(["env", "PYTHONHASHSEED=0", *launcher, *count, PYTHON, subject], **QUIET)
    found = re.search(r"I\s+refs:\s+([\d,]+)", Path(FOLDER.name, "count").read_text())
    return int(found[1].replace(",", ""))


def ptrace(request, pid):
    """A stop that, unlike SIGSTOP and SIGCONT, gives the watchdog no signal to pass on."""
    assert ctypes.CDLL(None).ptrace(*map(ctypes.c_long, (request, pid, 0, 0))) == 0
    if request == INTERRUPT:
        os.waitpid(pid, 0)


def jax_loop(pairs=3000, window=0.05):
    """One run, in which the watchdog is stopped and let go in short windows, in random order.

    The machine's drift is the same for two windows side by side, and so cancels. What the watchdog
    has missed falls due when it is let go, so this errs on the high side.
    """
    chance, windows, was_watched = random.Random(0), [], True
    with running(HANGCHECK, "run", PYTHON, script(JAX_LOOP)) as watchdog:
        time.sleep(10)
        with open(Path(FOLDER.name, "steps"), "rb") as file:
            steps = memoryview(mmap.mmap(file.fileno(), 8, access=mmap.ACCESS_READ)).cast("Q")
        ptrace(SEIZE, watchdog.pid)
        for _ in range(pairs):
            pace = {}
            for is_watched in chance.sample([False, True], 2):
                if is_watched != was_watched:
                    ptrace(CONTINUE if is_watched else INTERRUPT, watchdog.pid)
                before, began, was_watched = steps[0], time.perf_counter(), is_watched
                time.sleep(window)
                pace[is_watched] = (steps[0] - before) / (time.perf_counter() - began)
            windows.append((pace[False], pace[True]))
    watched = statistics.mean(pace for _, pace in windows)
    losses = [(bare - pace) / watched for bare, pace in windows]
    error = 1.96 * statistics.stdev(losses) / pairs**0.5
    what = f"JAX step loop, watched / bare (95%: ± {error:.4f})"
    show(what, 1 + statistics.mean(losses), "×", "≤ 1.005")


def counts():
    """CPU time varies by far more than the 1% in question."""
    if not shutil.which("valgrind"):
        raise SystemExit("counting instructions needs valgrind")
    for name, parts in WORKLOADS.items():
        subject = script(TEMPLATE.format(*parts))
        ratio = instructions(HANGCHECK, "run", subject=subject) / instructions(subject=subject)
        show(f"{name}: instructions, watched / bare", ratio, "×", "≤ 1.01")


def events(count=2000):
    """The cost of what the agent's history records, with the start-up taken away."""
    for name, (setup, step) in EVENTS.items():
        costs = []
        for launcher in ((HANGCHECK, "run"), ()):
            none, many = (
                instructions(
                    *launcher, subject=script(f"{setup}\nfor _ in range({n}):\n    {step}")
                )
                for n in (0, count)
            )
            costs.append(many - none)
        show(f"{name}: instructions, watched / bare", costs[0] / costs[1], "×", "≤ 1.5")


def start_up():
    empty, peer = [HANGCHECK, "run", "--", PYTHON, "-c", "pass"], [PYTHON, "-c", "import typer"]
    ratios = [measure(*empty)[0] / measure(*peer)[0] for _ in range(21)]
    show("`run -- python -c pass` / `import typer`", ratios, "×", "≤ 1.5")


if __name__ == "__main__":
    run_parts(start_up, jax_loop, counts, events)
