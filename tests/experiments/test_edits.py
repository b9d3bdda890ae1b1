"""The edits of `cure`, on source text and made-up reports. No process runs but git."""

import re
import subprocess
import textwrap

import pytest

from hangcheck.experiments.cure import checks, edits
from hangcheck.experiments.cure.diff import diff
from hangcheck.experiments.cure.draft import Draft
from hangcheck.experiments.cure.hang import LocatedHang
from hangcheck.experiments.cure.releases import packages_at_fault
from hangcheck.experiments.cure.source import EditableFile
from hangcheck.experiments.cure.work import WorkCounter
from hangcheck.model.diagnosis import Blame, Diagnosis, Link, Suspect
from hangcheck.model.names import actor_key
from hangcheck.model.project import Project
from hangcheck.model.report import Report
from hangcheck.model.snapshot import Death, Frame, Hold, Process, Snapshot, Syscall, Thread


def report_of(kind, stacks, output=""):
    threads = [Thread(n, frames=each, syscall=Syscall("futex")) for n, each in enumerate(stacks)]
    process = Process(1, threads=threads, forked=True)
    chain = [Link("", actor=actor_key(process, thread)) for thread in threads]
    return Report(
        1, "hung", Diagnosis(kind, "proven", "", chain=chain), output=output,
        project=Project(modules={"__main__": "main.py"}), snapshot=Snapshot([process]),
    )  # fmt: skip


def hang_of(kind, data):
    """Each `# waits` is an actor's frame, below one of the module that follows the word."""
    source, stacks = EditableFile("main.py", data), []
    holds = [Hold(1, n) for n, line in enumerate(source.lines, 1) if "# holds" in line]
    for number, line in enumerate(source.lines, 1):
        for module in re.findall(r"# waits ?([\w.]*)", line):
            name = getattr(source.scope_of(source.statement_at(number)), "name", "")
            own = Frame("main.py", number, name, user=True, holds=holds)
            stacks.append([Frame("library.py", 1, "call", module), own])
    return LocatedHang(report_of(kind, stacks), {"main.py": source})


def proposals(kind, data):
    return [draft.data() for _, draft in edits.proposed(hang_of(kind, data))]


def sides(text):
    """The program before and after, from a text whose changed lines start with - or +."""
    rows = textwrap.dedent(text).lstrip("\n").splitlines(keepends=True)
    return ("".join(r[2:] or "\n" for r in rows if r[0] != other).encode() for other in "+-")


EDITS = {
    "an RLock for the lock that is awaited": ("self-deadlock", """
        - from threading import Lock as Mutex
        + import threading
        + from threading import Lock as Mutex
          other = Mutex()
        - guard = Mutex()
        + guard = threading.RLock()
          with guard:  # holds
              with guard:  # waits
                  pass
    """),
    "one order of two named locks": ("lock-cycle", """
        - with a:
        + with b, a:
              first()
        -     with b:  # waits
        -         second()
        +     second()
    """),
    "one order of locks that are arguments": ("lock-cycle", """
          def move(a, b):
        -     with a.lock, b.lock:  # waits # waits
        +     first_lock, second_lock = sorted((a.lock, b.lock), key=id)
        +     with first_lock, second_lock:  # waits # waits
                  pass
    """),
    "a join after the lock": ("lock-cycle", """
          with lock:  # holds
              stop.set()
        -     thread.join()  # waits
        + thread.join()  # waits
    """),
    "a release on every path": ("abandoned-lock", """
          def save(row):
              lock.acquire()  # waits
        -     # Nothing to do?
        -     if not row:
        -         lock.release()
        -         return
        -     write('''a
        +     try:
        +         # Nothing to do?
        +         if not row:
        +             return
        +         write('''a
              b''')
        -     lock.release()  # At last.
        +     finally:
        +         lock.release()  # At last.
              log()
    """),
    "a task_done for the end marker too": ("orphaned-wait", """
          def work(inbox):
              while True:
                  job = inbox.get()
        -         if job is None:
        -             break
                  try:
        +             if job is None:
        +                 break
                      job()
                  finally:
                      inbox.task_done()
          jobs.join()  # waits queue
    """),
    "a task_done that is missing": ("orphaned-wait", """
          def work():
              for job in iter(jobs.get, None):
        -         job()
        +         try:
        +             job()
        +         finally:
        +             jobs.task_done()
          jobs.join()  # waits queue
    """),
    "a set on every path": ("orphaned-wait", """
          def load():
              "Load the next job."
              job = take()
        -     if not job.rows:
        -         return
        -     job.done.set()
        +     try:
        +         if not job.rows:
        +             return
        +     finally:
        +         job.done.set()
          job.done.wait()  # waits
    """),
    "an end marker that waits for room": ("orphaned-wait", """
          async def feed():
        -     rows.put_nowait(END)
        +     await rows.put(END)
          async def eat():
              while (row := await rows.get()) is not END:  # waits asyncio.queues
                  pass
    """),
    "an end marker for each worker": ("orphaned-wait", """
          def work():
              for job in iter(jobs.get, None):  # waits
                  job()
        - jobs.put(None)
        + for _ in crew:
        +     jobs.put(None)
          for each in crew:
              each.join()  # waits
    """),
    "an end marker that is missing": ("orphaned-wait", """
          def feed():
              for row in table:
                  rows.put(row)
        +     rows.put('end')
          while True:
              row = rows.get()  # waits
              if row == "end":
                  break
    """),
    "notify_all": ("orphaned-wait", """
        - changed.notify()
        + changed.notify_all()
          changed.wait()  # waits
    """),
    "a barrier in the other branch": ("collective-mismatch", """
          class Model:
              def save(self):
                  self.fence.wait()  # waits
          if rank == 0:
              model.save()
        + else:
        +     model.fence.wait()
    """),
    "a read before the join": ("pipe-deadlock", """
          def call():
        -     child.join()  # waits
        -     return results.get()
        +     try:
        +         return results.get()
        +     finally:
        +         child.join()  # waits
    """),
    "both pipes at once": ("pipe-deadlock", """
        - errors = child.stderr.read()  # waits
        - text = child.stdout.read().decode()
        + child_stdout, child_stderr = child.communicate()
        + errors = child_stderr  # waits
        + text = child_stdout.decode()
    """),
    "a closed input": ("pipe-deadlock", """
          child.stdin.write(data)
        + child.stdin.close()
          rows = list(child.stdout)  # waits
    """),
    "the parent's copy of a pipe": ("pipe-deadlock", """
          near, far = Pipe()
          child = Process(target=work, args=(far,))
          child.start()
        + far.close()
          near.recv()  # waits multiprocessing.connection
    """),
    "no pipe for errors that no one reads": ("pipe-deadlock", """
        - child = Popen(words, stdout=PIPE, stderr=PIPE)
        + child = Popen(words, stdout=PIPE, stderr=None)
          rows = list(child.stdout)  # waits
    """),
    "SIGCONT": ("stopped", """
          import os, signal as signals
          os.killpg(group, signals.SIGTERM)
        + os.killpg(group, signals.SIGCONT)
          os.wait()  # waits
    """),
    "spawn": ("fork-after-init", """
          import multiprocessing as mp
          if __name__ == "__main__":
        +     mp.set_start_method("spawn")
              mp.Pool().map(work, rows)  # waits multiprocessing.pool
    """),
    "a new pool after the fork": ("fork-after-init", """
          import os
          pool = Pool(2)
        +
        +
        + def _renew_pool():
        +     global pool
        +     pool = Pool(2)
        +
        +
        + os.register_at_fork(after_in_child=_renew_pool)
          pool.submit(work).result()  # waits
    """),
    "a pool for the inner jobs": ("pool-starvation", """
          from concurrent.futures import ThreadPoolExecutor
          def outer():
        -     job = pool.submit(inner)
        -     return job.result()  # waits concurrent.futures.thread
        +     with ThreadPoolExecutor() as inner_pool:
        +         job = inner_pool.submit(inner)
        +         return job.result()  # waits concurrent.futures.thread
    """),
    "a call off the loop": ("callback-deadlock", """
          import asyncio
          async def handle():
        -     reply = ask("é", twice=True)  # waits asyncio
        +     reply = await asyncio.to_thread(ask, "é", twice=True)  # waits asyncio
    """),
    "an asyncio lock": ("self-deadlock", """
          import asyncio, threading
        - guard = threading.Lock()
        + guard = asyncio.Lock()
          async def renew():
        -     with guard:  # waits
        +     async with guard:  # waits
                  await fetch()
    """),
    "a task_done for an item that is dropped": ("orphaned-wait", """
          while not jobs.empty():
              jobs.get_nowait()
        +     jobs.task_done()
          jobs.join()  # waits queue
    """),
    "a daemon of a subclass": ("exit-blocked", """
          class Poller(Thread):
              def __init__(self):
        -         super().__init__()
        +         super().__init__(daemon=True)
              def run(self):
                  closed.wait()  # waits
    """),
    "a daemon": ("exit-blocked", """
          from threading import Thread
          def poll():
              closed.wait()  # waits
        - Thread(target=poll).start()
        + Thread(target=poll, daemon=True).start()
    """),
}  # fmt: skip


@pytest.mark.parametrize("name", EDITS)
def test_an_edit_changes_only_what_it_must(name):
    kind, text = EDITS[name]
    before, after = sides(text)
    assert after in proposals(kind, before)


@pytest.mark.parametrize(
    ("kind", "code"),
    [
        ("self-deadlock", "lock = threading.Lock()\nwith lock:  # waits\n  pass"),
        ("lock-cycle", "with a.lock:\n  go()\n  with b.lock, c, d:  # waits\n    a.n -= 1"),
        ("abandoned-lock", "lock.acquire()  # waits\ngo(); lock.release()"),
        ("pipe-deadlock", "child.join()  # waits multiprocessing\nwhile not q.empty(): q.get()"),
        ("fork-after-init", "get_context('fork').Pool().map(f, x)  # waits multiprocessing"),
    ],
    ids=["another's lock", "both locks needed", "one line", "a peeking reader", "no main guard"],
)
def test_no_edit_is_proposed_where_it_would_do_harm(kind, code):
    assert not proposals(kind, code.encode())


@pytest.mark.parametrize(
    "lines", [["pass"], ["done.wait(timeout=1)"], ["try: done.wait()", "except: pass"], ["("]]
)
def test_no_edit_may_dodge_the_wait(lines):
    source = EditableFile("main.py", b"start()\ndone.wait()\n")
    draft = Draft(source, "")
    draft.remove(source.tree.body[1])
    draft.add_after(source.tree.body[0], *lines)
    assert not checks.is_fair(draft)


@pytest.mark.parametrize(
    ("start", "encoding", "line_end"),
    [("", "utf-8-sig", "\n"), ("# coding: latin-1\n", "latin-1", "\r\n")],
)
def test_git_applies_the_diff_and_the_file_keeps_its_form(tmp_path, start, encoding, line_end):
    texts = [
        "def f():\n\tlock.acquire()  # waits\n\tsay('é')\n\tlock.release()",
        "def f():\n\tlock.acquire()  # waits\n\ttry:\n\t\tsay('é')\n\tfinally:\n\t\tlock.release()",
    ]
    before, after = ((start + text).replace("\n", line_end).encode(encoding) for text in texts)
    assert proposals("abandoned-lock", before) == [after]
    (tmp_path / "my main.py").write_bytes(before)
    patch = diff("my main.py", before, after, str).encode(errors="surrogateescape")
    subprocess.run(["git", "apply"], input=patch, cwd=tmp_path, check=True)
    assert (tmp_path / "my main.py").read_bytes() == after


def test_the_diff_leaves_out_context_that_would_be_masked():
    before = b"key = 'secret'\none\ntwo\nold\n"
    patch = diff("a.py", before, before.replace(b"old", b"new"), lambda t: t.replace("secret", "*"))
    assert "key" not in patch and " two\n-old\n+new\n" in patch


@pytest.mark.parametrize(
    ("rounds", "ends", "said"), [(2, 1, "skips work"), (3, 0, "without getting past"), (3, 1, "")]
)
def test_an_edit_must_do_the_work_and_pass_the_wait(rounds, ends, said):
    hang = hang_of("orphaned-wait", b"for job in iter(jobs.get, None):  # waits\n    job()\n")
    hang.diagnosis.blame = Blame("main.py", 1)
    after = "main.py:2\n" * rounds + "main.py:1\n" * ends
    found = WorkCounter(hang).shortfall(
        Draft(hang.sources["main.py"], ""), "main.py:2\n" * 3, after
    )
    assert said in found and bool(found) == bool(said)


def test_a_passing_run_must_keep_the_output_and_tell_of_the_error():
    hung = report_of("dead-worker", [], "read 12 rows\nx.py:1: UserWarning: leaked\n")
    assert not checks.lost_output(hung, report_of("", [], "read 13 rows\ndone\n"))
    assert "read 12 rows" in checks.lost_output(hung, report_of("", [], "done\n"))
    hung.snapshot.processes[0].deaths = [
        Death("task", "", "KeyError: 1", frames=[Frame("", 1, "")])
    ]
    assert "KeyError" in checks.lost_output(hung, report_of("", [], "read 12 rows\n"))


def test_the_suspected_package_leads_and_the_test_runner_is_none():
    modules = ("threading", "yaml.reader", "", "client.calls", "_pytest.runner")
    report = report_of("unknown", [[Frame("", 1, "", module) for module in modules]])
    pins = {"pytest==8": ["_pytest"], "client==2": ["client"], "pyyaml==6": ["yaml"]}
    report.project.provides = pins
    report.diagnosis.suspects = [Suspect("", 1), Suspect("", 1, package="Pool", version="3")]
    assert list(packages_at_fault(report).items()) == [
        ("pool", "3"),
        ("pyyaml", "6"),
        ("client", "2"),
    ]
