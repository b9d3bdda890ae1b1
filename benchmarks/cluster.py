"""`attach --via` on namespaces that stand for hosts, and the joining of many recorded hosts."""

import copy
import resource
import sys
import tempfile
import time
from pathlib import Path

import psutil
from common import BIN, run_parts, show

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from hosts import Hosts
from support import HANGCHECK, Lab

from hangcheck.diagnose.cluster import diagnose_hosts
from hangcheck.watching.cluster import collector
from hangcheck.watching.options import Options

WAITS = """
import os, threading
is_child = any(os.fork() == 0 for _ in range({processes} - 1))
never = threading.Event()
for _ in range(15):
    threading.Thread(target=never.wait).start()
is_child or open("{name}.ready", "w")
never.wait()
"""


def started(lab, count, processes=1):
    hosts = Hosts(lab)
    for name in (f"h{number}" for number in range(count)):
        hosts.python(name, WAITS.format(name=name, processes=processes))
    hosts.wait_ready()
    return hosts


def cpu(work):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    work()
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def sixteen_hosts(lab, processes):
    hosts = started(lab, 16, processes)
    time.sleep(2)  # Only each host's first process says when it is ready.
    tree = psutil.Process().children(recursive=True)
    pids = [process.pid for process in tree if process.name().startswith("python")]

    def dump_all():
        for pid in pids:
            assert lab.call(BIN / "py-spy", "dump", "--pid", pid).status == 0

    assert len(pids) == 16 * processes
    ours, theirs = cpu(lambda: hosts.attach().diagnosis), cpu(dump_all)
    show(f"16 hosts of {processes} processes: CPU for each", ours / 16, "s", "")
    show("  against a loop of py-spy dump", ours / theirs, "×", "≤ 3")


def small_hosts(lab):
    sixteen_hosts(lab, 1)


def large_hosts(lab):
    sixteen_hosts(lab, 8)


def joining(lab):
    started(lab, 1)
    output = lab.call("./enter", "h0", *collector.words(HANGCHECK, "service_", Options())).out
    one = collector.read_reply("h0", output)
    seconds = []
    for count in (1000, 10_000):
        replies = [copy.copy(one) for _ in range(count)]
        for number, reply in enumerate(replies):
            reply.name = f"h{number}"
        began = time.process_time()
        assert diagnose_hosts(replies)
        seconds.append(time.process_time() - began)
    show("joining 10,000 / 1,000 recorded hosts", seconds[1] / seconds[0], "×", "≤ 10")


def in_lab(part):
    def run():
        with tempfile.TemporaryDirectory() as folder:
            lab = Lab(Path(folder))
            try:
                part(lab)
            finally:
                lab.close()

    run.__name__ = part.__name__
    return run


if __name__ == "__main__":
    run_parts(in_lab(small_hosts), in_lab(large_hosts), in_lab(joining))
