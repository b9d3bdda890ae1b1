"""Each state of a program has one phrase, which is the same in every format."""

import json
from typing import get_args

import pytest
from support import TESTS

from hangcheck.model import codec
from hangcheck.model.diagnosis import Diagnosis, State, StuckActor
from hangcheck.model.report import Report
from hangcheck.render import formats, github

PAIR = [StuckActor(f"p1-t{tid}", f"Thread-{tid}", "waits for a lock") for tid in (2, 3)]
ENDED_FOR_A_PART = Diagnosis("lock-cycle", "proven", "", stuck=PAIR, was_ended_for_a_part=True)
CASES = [
    ("stuck for good", Diagnosis("lock-cycle", "proven", "", stuck=PAIR)),
    ("stuck for good", Diagnosis("unknown", "proven", "")),
    ("partly stuck for good", Diagnosis("lock-cycle", "likely", "", stuck=PAIR)),
    ("partly stuck for good", ENDED_FOR_A_PART),
    ("likely stuck", Diagnosis("external-wait", "likely", "")),
    ("maybe stuck", Diagnosis("unknown", "unknown", "")),
    ("still working", Diagnosis("slow", "likely", "")),
    ("nothing is stuck", Diagnosis("external-wait", "likely", "", is_healthy=True)),
]


@pytest.mark.parametrize(("state", "diagnosis"), CASES)
def test_every_format_has_the_same_phrase(state, diagnosis):
    saved = codec.dumps(Report(1, "observed", diagnosis))
    report = codec.loads(saved)
    assert json.loads(saved)["diagnosis"]["state"] == state
    assert json.loads(formats.render(report, "brief"))["diagnosis"]["state"] == state
    assert formats.render(report, "text").startswith(f"hangcheck: {state}")
    assert f"**hangcheck: {state}" in formats.render(report, "md")
    assert f"hangcheck · {state}" in formats.render(report, "html")
    assert f'message="{state}'.encode() in formats.render(report, "junit")
    assert f"title=hangcheck%3A {state}" in github.annotation(report, "/", "/")


def test_the_manual_explains_each_state():
    page = (TESTS.parent / "docs/script.md").read_text()
    assert [state for state in get_args(State) if f"| `{state}` |" not in page] == []
