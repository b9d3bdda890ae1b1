"""The loop on real processes, with no front end."""

import itertools
import time

from support import PROVABLE, PYTHON, READY

from hangcheck.monitor.loop import Monitor
from hangcheck.observe.platform import new_tree
from hangcheck.watching.options import Options


def test_a_hang_at_the_time_limit_opens_an_incident_with_its_verdict(lab):
    child = lab.stuck(PROVABLE)
    code = f"""
import time
from hangcheck.monitor.loop import Monitor
from hangcheck.observe.platform import new_tree
from hangcheck.watching.options import Options
monitor = Monitor(new_tree({child.pid}), "", Options())
monitor.time_limit = time.monotonic()
event = next(monitor.watch(lambda seconds: True))
print(event.name, event.outcome, event.verdict.diagnosis.kind)
"""  # In a process of its own, since examining takes over SIGALRM and the collector's settings.
    assert lab.call(PYTHON, "-c", code).out == "opened timeout lock-cycle\n"
    assert child.poll() is None


def test_a_program_that_computes_is_watched_without_the_examiner(lab):
    child = lab.start(PYTHON, lab.write(READY + "while True: pass"))
    lab.wait_ready()
    tree, turns = new_tree(child.pid), itertools.count()
    # The clocks are those of a program with a core to itself, however busy this machine is.
    tree.main_thread_clock = time.monotonic_ns
    tree.process_clock = tree.thread_clock = lambda *_: time.monotonic_ns()
    monitor = Monitor(tree, "", Options())
    assert list(monitor.watch(lambda seconds: time.sleep(seconds) or next(turns) < 15)) == []
    assert "examiner" not in vars(monitor) and monitor.failure is None
