"""Healthy programs that wait for a signal, or for something else that is hard to see."""

import signal
import textwrap

import pytest
from support import PYTHON, READY, RING, one_quick, survives, until

from hangcheck.diagnose import Verdict
from hangcheck.model import codec

IMPORTS = "import asyncio, contextlib, ctypes, fcntl, os, queue, signal, subprocess, threading\n"


def program(code):
    return IMPORTS + READY + textwrap.dedent(code)


def doubts(lab, code, *flags, python=(PYTHON,)):
    """Why the program, at rest, is not proven stuck."""
    done = lab.run(program(code), "--stall", "1", *flags, python=python)
    assert done.report["outcome"] == "stalled", done.err
    return " ".join(done.diagnosis["doubts"])


PARKS = {
    "an event made on the spot": "other = threading.Event(); other.set(); threading.Event().wait()",
    "an event that no line sets": "forever = threading.Event(); forever.wait()",
    "an event that is set on the way out": """
        stop = threading.Event()
        threading.Thread(target=stop.wait).start()
        try: stop.wait()
        finally: stop.set()
    """,
    "a server that no one stops": """
        class Server:
            stopped = threading.Event()
            def stop(self): self.stopped.set()
            def serve(self): self.stopped.wait()
        Server().serve()
    """,
    "a server of tasks that no one stops": """
        class Server:
            def stop(self): self.stopped.set()
            async def serve(self):
                self.stopped = asyncio.Event()
                await self.stopped.wait()
        asyncio.run(Server().serve())
    """,
    "a loop in a thread": """
        (thread := threading.Thread(target=asyncio.new_event_loop().run_forever)).start()
        thread.join()
    """,
    "a future": "async def main(): await asyncio.Future()\nasyncio.run(main())",
    "run_forever": "asyncio.new_event_loop().run_forever()",
    "a child": """
        subprocess.run([os.sys.executable, "-c", "import threading; threading.Event().wait()"])
    """,
}


@pytest.mark.parametrize("name", one_quick(PARKS))
def test_a_park_is_no_proof(lab, name):
    assert "signal on purpose" in doubts(lab, PARKS[name])


@pytest.mark.slow
def test_a_park_is_told_once_in_a_line_and_leaves_no_report(lab):
    with open(lab.path / "errors", "w") as errors:
        child = lab.start(*lab.command(program("threading.Event().wait()")), stderr=errors)
    until((lab.path / "errors").read_text, 60)
    child.terminate()
    assert lab.finish(child).status == -signal.SIGTERM and not lab.folders()
    assert (lab.path / "errors").read_text().splitlines() == [
        "hangcheck: the main thread waits for a signal at program.py:3; nothing else runs"
    ]


def test_a_park_in_a_test_is_a_hang(lab):
    code = """
        import unittest
        class Case(unittest.TestCase):
            def test_it(self): threading.Event().wait()
        unittest.main()
    """
    assert lab.run(program(code)).verdict == ("hung", "orphaned-wait", "proven")


# Only a main thread gets Ctrl-C, so each case runs in a process of its own.
CATCHES = """
import contextlib, os, queue
STOPS, ERRORS = (OSError, KeyboardInterrupt), (OSError, ValueError)
wait = queue.Queue().get
@contextlib.contextmanager
def until_stopped():
    try: yield
    except KeyboardInterrupt: pass
@contextlib.contextmanager
def tidied():
    try: yield
    finally: print()
class Quiet:
    def __enter__(self): pass
    def __exit__(self, kind, *_): return kind is not None
class Loud(Quiet):
    def __exit__(self, *_): print()
def yes_tuple():
    try: wait()
    except STOPS: pass
def yes_second_clause_further_out():
    try:
        try: wait()
        except ValueError: pass
    except OSError: pass
    except BaseException as error: print(error)
def yes_bare():
    try: wait()
    except OSError: pass
    except: pass
def yes_generator():
    with until_stopped(): wait()
def yes_class():
    with Quiet(): wait()
def yes_stack():
    with contextlib.ExitStack() as stack:
        stack.enter_context(contextlib.suppress(*STOPS))
        wait()
def yes_pushed_method():
    with contextlib.ExitStack() as stack:
        stack.push(Quiet().__exit__)
        wait()
def yes_decorator():
    until_stopped()(wait)()
def no_other_errors():
    try: wait()
    except ERRORS: pass
    except Exception: pass
    finally: print()
def no_managers():
    with tidied(), Loud(), contextlib.suppress(OSError): wait()
def no_catch_that_is_over():
    try: pass
    except KeyboardInterrupt: pass
    wait()
for name, case in list(globals().items()):
    if name.startswith(("yes_", "no_")) and not os.fork():
        case()
os.wait()
"""


def catches_in(done):
    found = {}
    for process in done.report["snapshot"]["processes"][1:]:
        frames = process["threads"][0]["frames"]
        [name] = [f["function"] for f in frames if f["function"].startswith(("yes_", "no_"))]
        found[name] = any(frame.get("awaits_interrupt") for frame in frames)
    return found


@pytest.mark.slow
def test_each_way_to_catch_ctrl_c_is_read_from_the_bytecode(lab, python):
    words = ["--stall", "1", "--json", "result.json", python.executable, "-c", CATCHES]
    found = catches_in(lab.hangcheck("run", *words))
    assert found == {name: name.startswith("yes_") for name in found} and len(found) == 11


@pytest.mark.slow
def test_handlers_and_temporaries_are_read_with_no_agent(lab, python):
    code = """
        signal.signal(signal.SIGHUP, print)
        ctypes.CDLL(None).signal(signal.SIGUSR1, ctypes.CDLL(None).getpid)
        async def on_the_spot(): await asyncio.Future()
        async def named(event): await event.wait()
        async def main():
            await asyncio.gather(on_the_spot(), named(asyncio.Event()))
        class Keeper: event = threading.Event()
        threading.Thread(target=lambda: threading.Event().wait(), name="spot").start()
        threading.Thread(target=lambda: Keeper.event.wait(), name="kept").start()
        asyncio.run(main())
    """
    done = lab.run(program(code), "--stall", "1", python=(python.executable, "-E"))
    [process] = done.report["snapshot"]["processes"]
    assert process["handlers"] == {"SIGHUP": "print", "SIGUSR1": "native code"}
    threads = {each["name"] for each in process["threads"] if each.get("awaits_temporary")}
    tasks = {t["frames"][-1]["function"] for t in process["tasks"] if t.get("awaits_temporary")}
    assert (threads, tasks) == ({"spot"}, {"on_the_spot"})


def test_an_excepthook_can_catch_ctrl_c(lab):
    code = "os.sys.excepthook = lambda kind, *_: os._exit(kind is not KeyboardInterrupt)"
    assert "SIGINT" in doubts(lab, code + "\nqueue.Queue().get()")


@pytest.mark.slow
def test_a_catch_counts_after_a_child_has_failed(lab):
    code = "subprocess.run('false')\ntry: queue.Queue().get()\nexcept KeyboardInterrupt: pass"
    assert "SIGINT" in doubts(lab, code)


CHAINS = {
    "an RLock": """
        gate = threading.RLock()
        gate.acquire()
        def on_signal(*_): gate.release()
        (worker := threading.Thread(target=gate.acquire)).start()
        wait = worker.join
    """,
    "a barrier": """
        start = threading.Barrier(2)
        def on_signal(*_): start.wait()
        (worker := threading.Thread(target=start.wait)).start()
        wait = worker.join
    """,
    "a full pipe": """
        reader, writer = os.pipe()
        def on_signal(*_): os.set_blocking(writer, False); os.read(reader, 1 << 20)
        def wait():
            for _ in range(17): os.write(writer, bytes(4096))
    """,
    "a file lock": """
        fcntl.flock(held := open("lock", "w"), fcntl.LOCK_EX)
        def on_signal(*_): held.close()
        def wait(): fcntl.flock(other := open("lock"), fcntl.LOCK_EX)
    """,
}


@pytest.mark.parametrize("name", one_quick(CHAINS))
def test_a_handler_may_end_a_wait_through(lab, name):
    code = IMPORTS + textwrap.dedent(CHAINS[name])
    child = lab.start(
        *lab.command(code + f"signal.signal(signal.SIGUSR1, on_signal)\n{READY}wait()")
    )
    lab.wait_ready()
    survives(child)
    child.send_signal(signal.SIGUSR1)
    done = lab.finish(child)
    assert (done.status, done.err) == (0, "")


def test_a_handler_that_cannot_reach_a_ring_does_not_excuse_it(lab):
    code = RING + "import signal, sys\nsignal.signal(signal.SIGTERM, lambda *_: sys.exit())\nring()"
    assert lab.run(code).verdict == ("hung", "lock-cycle", "proven")


def test_the_awaited_signal_brings_no_verdict(lab):
    code = "try: queue.Queue().get()\nexcept KeyboardInterrupt: pass"
    child = lab.start(
        *lab.command(program(code)), preexec_fn=lambda: signal.signal(2, signal.SIG_DFL)
    )
    lab.wait_ready()
    survives(child)
    child.send_signal(signal.SIGINT)
    done = lab.finish(child)
    assert (done.status, done.err, lab.folders()) == (0, "", [])


@pytest.mark.slow
def test_a_child_may_have_an_alarm_unless_that_is_ruled_out(lab):
    code = "subprocess.Popen({}, stdin=subprocess.PIPE).wait()"
    limited = ["perl", "-e", "alarm 600; exec 'cat'"]
    assert "may have an alarm" in doubts(lab, code.format(limited))
    assert lab.run(program(code.format(["cat"]))).verdict == ("hung", "pipe-deadlock", "proven")


LENDER = """
import threading, time
class Lease:
    def __init__(self, lock): self.lock = lock
    def lend(self): self.lock.release()
    def run(self):
        while True:
            time.sleep(0.2)
            if time.time() < 0: self.lend()
def start(lock): threading.Thread(target=Lease(lock).run, daemon=True).start()
"""
HIDDEN = {
    "a library that releases a lent lock": """
        import lender
        lender.start(lock := threading.Lock())
        with lock, lock: pass
    """,
    "a waker that a library finds by name": """
        import logging.config, time
        done = queue.Queue()
        def reload():
            while True:
                time.sleep(0.2)
                if time.time() < 0: logging.config.fileConfig("logging.ini")
        threading.Thread(target=reload, daemon=True).start()
        done.get()
    """,
}


@pytest.mark.slow
@pytest.mark.parametrize("name", HIDDEN)
def test_no_proof_beside(lab, name):
    (lab.path / "site-packages").mkdir()
    lab.write(LENDER, "site-packages/lender.py")
    lab.env["PYTHONPATH"] = "site-packages"
    assert doubts(lab, HIDDEN[name], "--end-if-stuck")


def test_unread_tasks_give_no_proof_and_no_blame_on_an_idle_one(lab):
    code = "async def main(): await asyncio.Queue().get()\nasyncio.run(main())"
    snapshot = codec.report_from(lab.run(program(code), "--code").report).snapshot
    assert Verdict(snapshot).hung
    snapshot.processes[0].has_unread_tasks = True
    assert (Verdict(snapshot).hung, Verdict(snapshot).diagnosis.kind) == (False, "unknown")


@pytest.mark.slow
def test_a_ring_among_many_tasks(lab):
    code = """
        async def take(first, second):
            async with first:
                await asyncio.sleep(0)
                async with second: pass
        async def main():
            inbox, a, b = asyncio.Queue(), asyncio.Lock(), asyncio.Lock()
            idle = [asyncio.create_task(inbox.get()) for _ in range(8000)]
            await asyncio.gather(take(a, b), take(b, a))
        asyncio.run(main())
    """
    assert lab.run(program(code)).verdict == ("hung", "lock-cycle", "proven")
