"""`attach --via` on namespaces that stand for hosts, and the joining of many recorded hosts."""

import copy
import resource
import sys
import tempfile
import time
from pathlib import Path

from common import BIN, run_parts, show

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from hosts import Hosts
from support import HANGCHECK, Lab

from hangcheck.diagnose.cluster import diagnose_hosts
from hangcheck.watching.cluster import collector
from hangcheck.watching.options import Options

WAITS = """
import threading
never = threading.Event()
for _ in range(15):
    threading.Thread(target=never.wait).start()
open("{name}.ready", "w")
never.wait()
"""


def started(lab, count):
    hosts = Hosts(lab)
    for name in (f"h{number}" for number in range(count)):
        hosts.python(name, WAITS.format(name=name))
    hosts.wait_ready()
    return hosts


def cpu(work):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    work()
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def sixteen(lab):
    hosts = started(lab, 16)

    def dump_all():
        for name in hosts.names:
            assert lab.call("./enter", name, BIN / "py-spy", "dump", "--pid", 2).status == 0

    ours, theirs = cpu(lambda: hosts.attach().diagnosis), cpu(dump_all)
    show("16 hosts: CPU for each", ours / 16, "s", "")
    show("  against a loop of py-spy dump", ours / theirs, "×", "≤ 3")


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
    run_parts(in_lab(sixteen), in_lab(joining))
