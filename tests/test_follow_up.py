"""The questions that a script or a coding agent asks after a verdict."""

import json
import re
import shlex

import pytest
from support import PROVABLE, RING, TESTS, one_line

SETTINGS = """
import dataclasses, threading, numpy
@dataclasses.dataclass
class Job:
    size: int
    api_key: str
    note: str = dataclasses.field(repr=False)
def load(job, batch, lock):
    with lock, lock:
        pass
def main():
    job = Job(3, "-".join(["hunter", "22"]), "-".join(["private", "note"]))
    arguments = job, numpy.zeros((4, 2), "float32"), threading.Lock()
    (thread := threading.Thread(target=load, args=arguments)).start()
    thread.join()
main()
"""
RACE = """
import threading, time
ready, changed = [], threading.Condition()
def load():
    time.sleep(0.05)
    with changed:
        ready.append(1)
        changed.notify()
def use():
    if not ready:
        with changed:
            changed.wait()
threading.Thread(target=load).start()
use()
"""


def against(lab, code, *flags):
    lab.write(code)
    words = ["--against", lab.first, "--json", "result.json", *flags, "--", "program.py"]
    done = lab.hangcheck("repeat", *words)
    return done.status, done.report["against"]["answer"], done.report["against"]["seed_fits"]


@pytest.mark.slow
def test_one_stack_with_its_locals(lab):
    lab.run(SETTINGS, "--locals")
    shown = lab.hangcheck("report", "--actor", "Thread-1", "hangcheck-reports").out
    assert "batch = <numpy.ndarray of float32, shape (4, 2)>" in shown and "job.size = 3" in shown
    assert "job.api_key = " in shown and "in main" not in shown
    saved = "".join(f.read_text() for f in lab.folders()[0].glob("report.[hjm]*"))
    assert "hunter-22" not in saved + shown and "private-note" not in saved + shown


def test_a_stack_from_a_report_of_the_first_format(lab):
    path = TESTS / "data/format-1.json"
    assert "`--locals` saves them" in lab.hangcheck("report", "--actor", "MainThread", path).out
    assert "MainThread" in one_line(lab.hangcheck("report", "--actor", "nobody", path))


@pytest.mark.slow
def test_repeat_says_whether_an_edit_has_cured_the_hang(lab):
    lab.run(PROVABLE)
    (lab.first,) = lab.folders()
    assert against(lab, "# An edit elsewhere.\n" + PROVABLE) == (1, "still hangs", None)
    assert against(lab, f"{RING}with a, a: pass") == (1, "another hang", None)
    assert against(lab, "1 / 0", "-n2") == (1, "fails", None)
    assert against(lab, RING, "-n2") == (0, "cured", None)


@pytest.mark.slow
def test_a_seed_that_no_longer_fits_is_no_cure(lab):
    lab.hangcheck("repeat", "--shake", "--until-hang", "-n40", "--", lab.write(RACE))
    (lab.first,) = lab.folders()
    renamed = RACE.replace("use", "consume")
    assert against(lab, RACE) == (1, "still hangs", True)
    assert against(lab, renamed, "-n3")[0] == 1
    assert against(lab, renamed, "-n40")[:2] == (1, "another hang")
    mended = renamed.replace("wait()", "wait_for(lambda: ready)")
    assert against(lab, mended, "-n3") == (1, "unsure", False)
    assert against(lab, mended) == (0, "cured", False)


@pytest.mark.slow
def test_the_commands_of_the_page_for_agents(lab):
    page = (TESTS.parent / "skills/hangcheck/SKILL.md").read_text()
    run, brief, stack, confirm = map(shlex.split, re.findall(r"```sh\n(.*)\n```", page))
    lab.write(PROVABLE, "main.py")
    assert lab.call(*run).status == 124
    found = json.loads(lab.call(*brief).out)
    assert found["diagnosis"]["kind"] == "lock-cycle" and "first = " in lab.call(*stack).out
    lab.write(RING, "main.py")
    assert lab.call(*(word.replace("REPORT", found["report"]) for word in confirm)).status == 0
