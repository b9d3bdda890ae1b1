"""How often the examiner lets pystack stop a program."""

import contextlib
import time
from unittest import mock

from hangcheck.monitor import deadline, examiner


def test_a_pystack_that_the_steps_deadline_cuts_short_gets_more_time_and_then_a_pause(monkeypatch):
    collector = mock.Mock(**{"run_pystack.side_effect": deadline.OutOfTime})
    monkeypatch.setattr(examiner, "StackCollector", lambda _: collector)
    monkeypatch.setattr(examiner, "gc", mock.Mock())
    monkeypatch.setattr(deadline, "_count_tasks", [])
    monkeypatch.setattr(examiner, "resumes_after_ptrace_stop", bool)
    subject = examiner.Examiner(mock.Mock())
    subject.evidence = mock.Mock(unwind=lambda verdict: verdict)
    verdict = mock.Mock(progressing=False, wants_native=["process"])

    def limits_after_three_steps():
        for _ in range(3):
            with contextlib.suppress(deadline.OutOfTime):
                subject.with_native(verdict)
        return [call.args[1] for call in collector.run_pystack.call_args_list]

    assert limits_after_three_steps() == [10, 16]
    monkeypatch.setattr(examiner, "time", mock.Mock(monotonic=lambda: time.monotonic() + 31))
    assert limits_after_three_steps() == [10, 16, 16]
