"""What the verdict says of locks and deaths, and how it fits a narrow screen."""

import gzip
from dataclasses import replace

import pytest
import subjects
from support import DATA

from hangcheck.diagnose import Verdict, diagnose
from hangcheck.diagnose.job import diagnose_job
from hangcheck.diagnose.ranks import Rank
from hangcheck.model import codec
from hangcheck.model.report import Report
from hangcheck.render import text, timeline, view

OWNERS = """
import threading
both = threading.Barrier(2)
class Store:
    def __init__(self): self.lock = threading.Lock()
    def read(self):
        both.wait()
        with self.lock: pass
class Ledger(Store):
    def refund(self):
        with self.lock:
            stock.read()
class Stock(Store):
    def reserve(self):
        with self.lock:
            ledger.read()
ledger, stock = Ledger(), Stock()
threading.Thread(target=ledger.refund, name="refunder").start()
stock.reserve()
"""
TRANSFER = """
import threading
both = threading.Barrier(2)
class Account:
    def __init__(self): self.lock = threading.Lock()
def transfer(payer, payee):
    with payer.lock:
        both.wait()
        with payee.lock: pass
ann, bob = Account(), Account()
threading.Thread(target=transfer, args=(ann, bob)).start()
transfer(bob, ann)
"""
DIES = """
import queue, threading
def parse(row): return row["amount"]
def work():
    try: results.put(parse({}))
    except KeyError as error: raise ValueError("bad row") from error
results = queue.Queue()
threading.Thread(target=work).start()
results.get()
"""


def test_locks_are_known_by_their_owners_and_by_where_they_were_taken(lab):
    done = lab.run(OWNERS)
    assert [link["text"] for link in done.diagnosis["chain"][:2]] == [
        "waits for the lock `Ledger.lock`, which thread refunder took at program.py:11",
        "waits for the lock `Stock.lock`, which the main thread took at program.py:15",
    ]
    assert done.diagnosis["fixes"] == [
        "Take `Stock.lock` before `Ledger.lock` in refund() (program.py:11), the same order as in "
        "reserve()."
    ]


def test_one_function_with_crossed_arguments_is_told_to_sort_them(lab):
    done = lab.run(TRANSFER)
    assert "`ann.lock`" in done.err and "`bob.lock`" in done.err
    assert "sort them first" in done.diagnosis["fixes"][0] and "single lock" not in done.err
    cured = TRANSFER.replace(
        "    with payer", "    payer, payee = sorted((payer, payee), key=id)\n    with payer"
    )
    assert lab.run(cured.replace("both.wait()", "pass")).status == 0


def test_a_dead_workers_whole_traceback(lab):
    lab.run(DIES)
    for form in ("md", "html"):
        page = (lab.folders()[0] / f"report.{form}").read_text()
        parts = [
            "program.py:5 in work",
            "program.py:3 in parse",
            "KeyError: amount",
            "led to this",
            "ValueError: bad row",
        ]
        after = page[page.index("Traceback") :]
        assert [after.index(part) for part in parts] == sorted(after.index(part) for part in parts)


def report_of(path):
    snapshot = subjects.snapshot(path)
    return Report(1, "stalled", diagnose(snapshot), snapshot=snapshot, started=snapshot.time - 9)


@pytest.mark.parametrize("label", subjects.HANGS[::12], ids=lambda label: label["name"])
def test_sixty_columns(label):
    lines = text.render(report_of(subjects.recording(label["name"])), 60).splitlines()
    assert [line for line in lines if len(line) > 60 and len(line.split()) > 1] == []


def test_tasks_that_share_a_name_are_counted():
    found = report_of(subjects.recording("anyio_locks_in_opposite_order")).diagnosis
    assert found.summary.startswith("Task __main__.move (×2) wait for each other")


def test_ten_thousand_ranks_fit_one_screen():
    recorded = (DATA / "replay/collective_skipped_rank.json.gz").read_bytes()
    report, kinds = codec.loads(gzip.decompress(recorded).decode()), []
    processes = report.snapshot.processes
    for rank in (0, 1):
        verdict = Verdict(
            replace(report.snapshot, processes=[p for p in processes if p.rank == rank])
        )
        kinds.append((verdict.as_rank(rank), verdict.diagnosis))
    chosen = ((rank, *kinds[rank == 3]) for rank in range(10_000))
    report.diagnosis = diagnose_job([Rank(replace(s, rank=n), local) for n, s, local in chosen])
    screen = text.render(report, 80, folder="hangcheck-reports/20261225-041511-train")
    assert len(screen.splitlines()) < 24 and "0-2,4-9999" in screen and "Fix" in screen


def test_the_page_parts_the_stuck_from_the_rest_and_has_their_history():
    report = report_of(subjects.recording("await_under_threading_lock", "pulse"))
    sections = dict(view.sections(report, view.stack_groups(report)))
    stuck = {key for group in sections["Stuck for good"] for key in group.keys}
    assert stuck == {row.actor for row in report.diagnosis.stuck} and sections["Still running"]
    assert any(each.text.startswith("From here on") for each in timeline.moments(report))
