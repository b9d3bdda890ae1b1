"""Which earlier exceptions a verdict tells of, on a snapshot that is made up."""

import pytest

from hangcheck.diagnose import Verdict
from hangcheck.model.report import FORMAT, Report
from hangcheck.model.snapshot import (
    Death,
    Frame,
    Obj,
    PastEvent,
    Process,
    Site,
    Snapshot,
    Syscall,
    Thread,
)
from hangcheck.render import private, timeline, view

QUEUE, OTHER = 100, 200
POOL = Frame("/lib/concurrent/futures/thread.py", 58, "run", "concurrent.futures.thread")


def own(function, line=3):
    return Frame("job.py", line, function, user=True)


def waiting(*past):
    """The main thread waits for an item, which only `work` puts."""
    frames = [
        Frame("/lib/threading.py", 327, "wait", "threading"),
        Frame("/lib/queue.py", 171, "get", "queue", refs={"self": QUEUE}),
        Frame("job.py", 9, "<module>", user=True, refs={"results": QUEUE}),
    ]
    main = Thread(7, "MainThread", main=True, state="blocked", frames=frames)
    main.syscall = Syscall("futex")
    process = Process(7, python="3.11", threads=[main], past=list(past))
    process.objects = {QUEUE: Obj("queue.Queue", "results")}
    return Snapshot([process], sites=[Site("put", "results", "job.py", 4, "work", "<module>")])


def exception(actor, frames, touched):
    return PastEvent("exception", actor, 2.0, frames, "KeyError: unshown", [touched])


@pytest.mark.parametrize(
    ("event", "is_told"),
    [
        (exception("worker", [own("work")], QUEUE), True),
        (exception("pooled", [own("load"), POOL], QUEUE), True),
        (exception("worker", [own("work")], OTHER), False),
        (exception("pooled", [own("load"), POOL], OTHER), False),
        (exception("heartbeat", [own("beat")], QUEUE), False),
        (exception("MainThread", [own("work")], QUEUE), False),
        (exception("pooled", [POOL], OTHER), False),
    ],
)
def test_only_an_exception_in_code_that_could_end_the_wait_is_told(event, is_told):
    plain, told = Verdict(waiting()).diagnosis, Verdict(waiting(event)).diagnosis
    assert (told.kind, told.blame) == (plain.kind, plain.blame)
    assert ("KeyError: unshown at job.py:3" in told.summary) == is_told
    assert is_told or told == plain


def report_of(snapshot):
    diagnosis = Verdict(snapshot).diagnosis
    report = Report(FORMAT, "stalled", None, "1", ["python", "job.py"], 1.0, 5.0)
    report.snapshot, report.diagnosis = snapshot, diagnosis
    return private.shown_only(report)


def test_the_timeline_has_the_events_but_no_text_that_the_markdown_lacks():
    end = PastEvent("end", "unlisted", 3.0, [own("beat", 1)])
    report = report_of(waiting(exception("unlisted", [own("beat")], OTHER), end))
    assert "unshown" not in repr(report) and "unlisted'" not in repr(report)
    assert [each[:2] for each in timeline.moments(report)[-3:-1]] == [
        (2.0, "A thread raises KeyError (job.py:3 in beat)"),
        (3.0, "A thread ends (job.py:1 in beat)"),
    ]


def test_a_dead_childs_traceback_is_shown():
    snapshot = waiting()
    death = Death("process", "process 12", "ValueError: bad", pid=12, frames=[own("train")])
    snapshot.processes[0].deaths = [death]
    ((title, lines),) = view.tracebacks(report_of(snapshot))
    assert (title, lines[-1]) == ("Death of process 12", "ValueError: bad")
