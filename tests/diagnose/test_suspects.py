"""The suspects of real hangs, and the fixes that follow from them."""

import pytest
from support import PYTHON

SKIPPED = """
import threading
class Job:
    def __init__(self):
        self.done = threading.Event()
    def result(self):
        self.done.wait()
def finish(job, rows):
    print(len(rows))
    if not rows:
        return
    job.done.set()
job = Job()
threading.Thread(target=finish, args=(job, []), name="finisher").start()
job.result()
"""

WRAPPED = """
from concurrent.futures import Future
class Reply:
    def __init__(self):
        self._future = Future()
    def deliver(self, value):
        self._future.set_result(value)
    def fetch(self):
        return self._future.result()
def handle(message, reply):
    if message.startswith("get"):
        reply.deliver(1)
reply = Reply()
handle("put", reply)
reply.fetch()
"""

POLLED = """
import threading, time
class Pump:
    def __init__(self):
        self.running = False
    def start(self):
        self.running = True
        self.thread = threading.Thread(target=self.pump)
        self.thread.start()
    def keeps_going(self):
        return self.running
    def pump(self):
        while self.keeps_going():
            time.sleep(0.05)
    def stop(self, force=False):
        if force:
            self.running = False
        self.thread.join()
pump = Pump()
pump.start()
pump.stop()
"""

RAISED = """
import logging, threading
ready = threading.Event()
def load(settings):
    port = settings["port"]
    ready.set()
def work():
    try:
        load({})
    except KeyError:
        logging.exception("no settings")
threading.Thread(target=work).start()
ready.wait()
"""

LIBRARY = """
import threading
class Cache:
    def __init__(self):
        self._lock = threading.Lock()
    def evict(self):
        with self._lock:
            pass
    def store(self):
        with self._lock:
            self.evict()
"""


def places(done):
    return [(each["function"], each["line"]) for each in done.diagnosis["suspects"]]


def test_a_bypassed_line_is_the_suspect_and_gives_the_fix(lab):
    done = lab.run(SKIPPED)
    assert places(done) == [("finish", 12)]
    why = done.diagnosis["suspects"][0]["why"]
    assert "finish() was called" in why and "the `return` at line 11" in why
    assert "finisher, which ran finish(), ended" in why
    assert done.diagnosis["fixes"] == [
        "Call `job.done.set()` before the `return` at program.py:11 too, or from a `finally`."
    ]
    assert "▶ 12 │ job.done.set()" in done.err


def test_a_wrapper_that_was_never_called_passes_the_blame_to_its_caller(lab):
    done = lab.run(WRAPPED, "--stall", "1")
    assert places(done)[0] == ("handle", 12)
    assert "Reply.deliver" in str(places(done)) and "never been called" in str(done.diagnosis)
    assert done.diagnosis["fixes"] == [] and "docs/hangs.md#orphaned-wait" in done.err


@pytest.mark.slow
def test_a_loop_leads_to_the_assignment_that_would_end_it(lab):
    done = lab.run(POLLED, "--stall", "2")
    assert places(done)[0] == ("Pump.stop", 17) and "Pump.start" not in str(places(done))


def test_a_handled_exception_is_the_suspect_for_what_it_cut_short(lab):
    done = lab.run(RAISED)
    assert places(done)[0] == ("load", 5) and "KeyError" in done.diagnosis["suspects"][0]["why"]


def test_a_wait_that_no_line_would_end_is_said_to_be_one(lab):
    done = lab.run("import queue\njobs = queue.Queue()\njobs.put(1)\njobs.get()\njobs.join()")
    [suspect] = done.diagnosis["suspects"]
    assert suspect["why"].startswith("Nothing in your code calls task_done()")


def test_a_packages_own_fault_names_its_release_and_gives_no_fix(lab):
    site = lab.path / "lib/site-packages"
    (site / "fast_store-2.5.dist-info").mkdir(parents=True)
    (site / "fast_store-2.5.dist-info/RECORD").write_text("hoard.py,,\n")
    (site / "hoard.py").write_text(LIBRARY)
    done = lab.run("import hoard\nhoard.Cache().store()", env={"PYTHONPATH": str(site)})
    first = done.diagnosis["suspects"][0]
    assert (first["function"], first["package"], first["version"]) == ("store", "fast-store", "2.5")
    assert "None of your code" in first["why"] and done.diagnosis["fixes"] == []
    assert "(fast-store 2.5)" in done.err


GATES = """
import threading
class Gate:
    def __init__(self):
        self._lock = threading.Lock()
        self._lock.acquire()
    def wait(self):
        self._lock.acquire()
    def count(self):
        with self._lock:
            return 1
"""


@pytest.mark.slow
@pytest.mark.parametrize(("method", "kind"), [("wait", "unknown"), ("count", "abandoned-lock")])
def test_a_packages_lock_with_no_holder_may_be_a_signal_unless_with_enters_it(lab, method, kind):
    site = lab.path / "lib/site-packages"
    site.mkdir(parents=True)
    (site / "gates.py").write_text(GATES)
    done = lab.run(f"import gates\ngates.Gate().{method}()", env={"PYTHONPATH": str(site)})
    assert (done.diagnosis["kind"], done.line) == (kind, 2)


FLAG = """import queue, threading
class Writer(threading.Thread):
    is_open, lines = True, queue.Queue()
    def run(self):
        while self.is_open:
            try:
                print(self.lines.get(timeout=0.1))
            except queue.Empty:
                pass
writer = Writer()
writer.is_open = True
writer.start()
{}
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("ending", "is_never_set"),
    [
        ("writer.opened = False\nwriter.join()", True),
        ("writer.join()\nwriter.is_open = False", False),
    ],
)
def test_a_loop_on_a_flag_that_nothing_sets_is_the_suspect(lab, ending, is_never_set):
    done = lab.run(FLAG.format(ending), "--stall", "1")
    whys = [suspect["why"] for suspect in done.diagnosis["suspects"]]
    assert ("no statement was found" in whys[0]) == is_never_set, done.err
    assert any("is_open = False" in why for why in whys) != is_never_set, done.err


@pytest.mark.slow
def test_a_task_is_not_orphaned_while_its_executors_thread_waits_in_a_package(lab):
    site = lab.path / "lib/site-packages"
    site.mkdir(parents=True)
    (site / "gates.py").write_text(GATES)
    code = """
        import asyncio, gates
        async def main():
            await asyncio.get_running_loop().run_in_executor(None, gates.Gate().wait)
        asyncio.run(main())
    """
    done = lab.run(code, "--stall", "3", env={"PYTHONPATH": str(site)})
    assert done.diagnosis["kind"] == "unknown" and "gates" in done.diagnosis["summary"], done.err


HELD_BY_A_GENERATOR = """import threading
class Turn:
    def __init__(self):
        self.changed, self.is_taken = threading.Condition(), False
    def __enter__(self):
        with self.changed:
            self.changed.wait_for(lambda: not self.is_taken)
            self.is_taken = True
    def __exit__(self, *error):
        with self.changed:
            self.is_taken = False
            self.changed.notify()
turn, names = Turn(), ["old"]
def each_name():
    with turn:
        yield from names
def forget(name):
    with turn:
        names.remove(name)
for name in each_name():
    forget(name)
"""


@pytest.mark.slow
def test_a_lock_of_any_class_is_held_by_whoever_drives_the_generator_that_took_it(lab):
    done = lab.run(HELD_BY_A_GENERATOR, "--stall", "1")
    assert done.diagnosis["kind"] == "self-deadlock", done.err
    first = done.diagnosis["suspects"][0]
    assert first["line"] == 21 and "holds the lock `turn`" in first["why"], done.err


@pytest.mark.slow
def test_a_native_call_that_lasts_is_named_by_its_native_function(lab):
    code = "import zlib, os\nzlib.compress(bytes(b % 4 for b in os.urandom(1 << 20)) * 300, 9)"
    done = lab.run(code, "--timeout", "4", python=(PYTHON,))
    assert "native function" in done.diagnosis["suspects"][0]["why"], done.err


NAMESAKES = """
import threading
done = threading.Event()
class Logger(threading.Thread):
    def run(self):
        raise ValueError("unrelated")
class Worker(threading.Thread):
    def run(self):
        done.set()
Logger().start()
done.wait()
"""


def test_a_function_is_not_taken_for_another_by_the_same_name(lab):
    suspects = lab.run(NAMESAKES).diagnosis["suspects"]
    [worker] = [each["why"] for each in suspects if each["function"] == "Worker.run"]
    assert "never been called" in worker and "ValueError" not in worker


def test_a_script_that_a_profiler_runs_is_not_said_never_to_have_run(lab):
    done = lab.run(SKIPPED, python=(PYTHON, "-m", "cProfile"))
    assert places(done)[0] == ("finish", 12) and "never been called" not in str(done.diagnosis)


@pytest.mark.slow
def test_a_call_by_a_computed_name_is_not_denied(lab):
    code = "import threading\ndone = threading.Event()\nwake = getattr(done, 'set')\ndone.wait()"
    assert "Nothing in your code" not in lab.run(code, "--stall", "1").err


@pytest.mark.slow
def test_a_huge_function_does_not_cost_the_verdict(lab):
    rows = "".join(f"    if n == {n}: done.set()\n" for n in range(6000))
    code = f"import threading\ndone = threading.Event()\ndef wake(n):\n{rows}done.wait()"
    assert lab.run(code, "--stall", "2").diagnosis["blame"]["line"] == 6004
