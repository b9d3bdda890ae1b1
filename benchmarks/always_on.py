"""Real servers under wrk: an hour with no incident, the cost, and the time to tell of each hang.

always_on.py [soak [SECONDS]] [cost] [hangs]
"""

import contextlib
import os
import sys
import tempfile
import time
from pathlib import Path

import psutil
from common import show

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from servers import HANGS, Server
from support import PYTHON, Lab, until

SERVERS = ("gunicorn", "uvicorn", "django", "celery")
NOTICE, WARM_UP, WINDOW = 10, 40, 60
TASKS = "import tasks, time\nwhile True: tasks.total.delay([1, 2]).get(); time.sleep({})"


@contextlib.contextmanager
def loaded(name, pause=0):
    """A watched server under load, which with no `pause` is as heavy as can be."""
    with contextlib.ExitStack() as stack:
        lab = Lab(Path(stack.enter_context(tempfile.TemporaryDirectory())))
        stack.callback(lab.close)
        server = stack.enter_context(Server(lab, name))
        if name == "celery":
            lab.start(PYTHON, "-c", TASKS.format(pause), env=server.env)
        else:
            script = lab.write(f"function delay() return {pause * 1000:.0f} end", "pace.lua")
            url = f"http://127.0.0.1:{server.port}/"
            lab.start("wrk", "-t1", "-c4", "-d9h", *["-s", script] * bool(pause), url)
        yield server


def own(server):
    """hangcheck and its helpers: the processes that have no part in serving."""
    watchdog = psutil.Process(server.child.pid)
    helpers = [p for p in watchdog.children() if "hangcheck" in " ".join(p.cmdline())]
    return [watchdog, *helpers]


def soak(seconds):
    with contextlib.ExitStack() as stack:
        servers = [stack.enter_context(loaded(name, pause=0.1)) for name in SERVERS]
        sizes = []
        for _ in range(4):
            time.sleep(seconds / 4)
            sizes.append([sum(p.memory_info().rss for p in own(each)) for each in servers])
        for server, (_, middle, _, last) in zip(servers, zip(*sizes, strict=True), strict=True):
            assert server.name == "celery" or server.is_healthy()
            show(f"{server.name}: incidents", len(server.events("opened")), "", "0")
            show(f"{server.name}: memory at the end, against half-way", last / middle, "×", "1")
            show(f"{server.name}: memory", last / 2**20, "MB", "")


def cost():
    """Throughput varies by more than 1% from minute to minute, but CPU time can be counted."""
    for name in SERVERS:
        with loaded(name) as server:
            time.sleep(WARM_UP)
            clocks = [(~process.pid << 3) | 2 for process in own(server)]
            before = sum(map(time.clock_gettime, clocks))
            time.sleep(WINDOW)
            share = (sum(map(time.clock_gettime, clocks)) - before) / WINDOW / os.cpu_count()
            assert not server.events("opened"), server.told
            show(f"{name}: hangcheck's share of the machine's CPU", 100 * share, "%", "< 1")


def hangs():
    for name, hang in HANGS.items():
        with loaded(hang.server, pause=0.01) as server:
            time.sleep(10)
            sent = server.send(*hang.requests)
            (event, *_) = until(lambda server=server: server.events("opened"), 60)
            server.send(*hang.requests)
            time.sleep(NOTICE + 3)
            count = len(server.events("opened"))
            label = f"{name}: {count} incident, {event['kind']}, after"
            show(label, event["time"] - sent, "s", f"≤ {NOTICE + 3}")


if __name__ == "__main__":
    wanted = sys.argv[1:] or ["soak", "cost", "hangs"]
    if "soak" in wanted:
        soak(next((float(word) for word in wanted if word.isdigit()), 3600))
    for part in (cost, hangs):
        if part.__name__ in wanted:
            part()
