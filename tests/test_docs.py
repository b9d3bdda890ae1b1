"""Every example in the manual of the API, the settings and pytest is run."""

import re

import pytest
from support import PROVABLE, PYTHON, RING, TESTS

DUMP = 'Thread 0x01 (most recent call first):\n  File "/srv/app.py", line 3 in main\n'


def examples(page, heading=""):
    text = (TESTS.parent / "docs" / page).read_text()
    return re.findall(r"```(\w+)\n(.*?)```", text[text.index(heading) :], re.DOTALL)


@pytest.mark.slow
def test_the_api_and_the_settings(lab):
    lab.write(PROVABLE, "train.py")
    lab.write(DUMP, "ci.log")
    *programs, (_, settings) = examples("python.md")
    expected = ["hung lock-cycle train.py:7\n", "sleep", "orphaned-wait\n"]
    for (_, code), words in zip(programs, expected, strict=True):
        done = lab.call(PYTHON, lab.write(code))
        assert (done.status, done.err) == (0, "") and words in done.out
    lab.write(settings, "pyproject.toml")
    assert lab.hangcheck("run", "train.py").status == 124
    assert list(lab.path.glob("build/hangs/*-train/report.md"))


@pytest.mark.slow
def test_pytest(lab):
    brought, command, settings, marked, _ = (code for _, code in examples("ci.md", "## pytest"))
    lab.write(f"{marked}{RING}def test_ring(): ring()", "test_it.py")
    by_option = lab.call("sh", "-c", command)
    by_run = lab.call("sh", "-c", brought.splitlines()[0])
    lab.write(settings, "pyproject.toml")
    for done in (by_run, by_option, lab.call("pytest")):
        assert "1 failed, 2 passed" in done.out and "lock-cycle · proven" in done.out
