"""The time between SIGTERM and SIGKILL, and the time that hangcheck gives itself."""

import time

import pytest
from support import HEARTBEAT, RING, one_quick

from hangcheck.monitor import deadline

START = RING + "import os, signal\nstop = threading.Event()\n"
SAVE = "def save(*_):\n time.sleep(3); open('saved', 'w').close(); os._exit(0)\n"
SAVERS = {
    "the handler itself": "signal.signal(signal.SIGTERM, save)",
    "a thread that it wakes": "signal.signal(signal.SIGTERM, lambda *_: stop.set())\n"
    "threading.Thread(target=lambda: (stop.wait(), save())).start()",
    "a child that it leaves": "signal.signal(signal.SIGTERM, lambda *_: "
    "os._exit(os.system('(sleep 3; touch saved) &')))",
}


@pytest.mark.parametrize("name", one_quick(SAVERS))
def test_there_is_time_to_save(lab, name):
    done = lab.run(START + SAVE + SAVERS[name] + "\nring()", "--stall", "1")
    assert done.status == 124 and (lab.path / "saved").exists() and not lab.survivors()


def test_a_look_that_earns_more_time_sends_the_program_no_alarm(monkeypatch):
    monkeypatch.setattr(deadline, "_limits", [(time.monotonic() - 30, 20, False)])
    monkeypatch.setattr(deadline, "_count_tasks", [lambda: 90_000])
    assert deadline.take_alarm()
    deadline.scale_by(int)
    with pytest.raises(deadline.OutOfTime):
        deadline.take_alarm()


def test_kill_after_is_the_limit(lab):
    code = START + "signal.signal(signal.SIGTERM, lambda *_: time.sleep(999))\nring()"
    done = lab.run(code, "--stall", "1", "--kill-after", "1.5")
    assert done.status == 124 and not lab.survivors()


@pytest.mark.slow
def test_a_handler_that_changes_nothing_is_not_waited_for(lab):
    code = START + HEARTBEAT + "signal.signal(signal.SIGTERM, lambda *_: stop.set())\nring()"
    done = lab.run(code, "--stall", "1", "--kill-after", "1h")
    assert done.status == 124 and not lab.survivors()
