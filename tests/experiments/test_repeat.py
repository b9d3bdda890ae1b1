import signal

import pytest
from support import HANGCHECK, RING, until

from hangcheck.experiments.repeat import wilson_interval

TURNS = (
    RING
    + """
import os, queue, sys
turn = len(os.listdir("turns"))
open(f"turns/{turn}", "w").close()
"""
)


def repeat(lab, code, *flags):
    (lab.path / "turns").mkdir()
    return [*HANGCHECK, "repeat", "--json", "result.json", *flags, "--", lab.write(TURNS + code)]


@pytest.mark.slow
def test_hangs_are_grouped_and_crashes_counted_apart(lab):
    code = "[int, ring, ring, lambda: sys.exit(3), queue.Queue().get][turn]()"
    done = lab.call(*repeat(lab, code, "-n", "5", "--md", "table.md"))
    assert (done.status, done.report["runs"], done.report["hangs"], done.report["crashes"]) == (
        1,
        5,
        3,
        1,
    )
    assert [(g["kind"], g["count"]) for g in done.report["groups"]] == [
        ("lock-cycle", 2),
        ("orphaned-wait", 1),
    ]
    assert len(lab.folders()) == 2
    assert "95% interval 23% to 88%" in (lab.path / "table.md").read_text()


@pytest.mark.slow
def test_until_hang_and_cpus(lab):
    code = "if turn and len(os.sched_getaffinity(0)) == 1: ring()"
    done = lab.call(*repeat(lab, code, "-n", "9", "--until-hang", "--cpus", "1"))
    assert done.report["cpus"] == [{"cpus": 1, "runs": 2, "hangs": 1}]


def test_all_passed(lab):
    done = lab.call(*repeat(lab, "", "-n", "4", "--jobs", "2"))
    assert (done.status, done.report["runs"], done.report["hangs"], lab.folders()) == (0, 4, 0, [])


@pytest.mark.slow
def test_ctrl_c_keeps_the_results_and_leaves_no_process(lab):
    code = "import signal; signal.signal(15, signal.SIG_IGN)\nif turn == 2: time.sleep(999)"
    child = lab.start(*repeat(lab, code, "-n", "9"))
    until((lab.path / "turns/2").exists)
    child.send_signal(signal.SIGINT)
    done = lab.finish(child)
    assert (done.status, done.report["runs"], lab.survivors()) == (130, 2, [])


@pytest.mark.parametrize(
    ("hits", "runs", "interval"),
    [(0, 20, (0, 0.1611)), (20, 20, (0.8389, 1)), (5, 10, (0.2366, 0.7634))],
)
def test_wilson(hits, runs, interval):
    assert wilson_interval(hits, runs) == pytest.approx(interval, abs=1e-4)
