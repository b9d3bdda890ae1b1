"""Every CPython that the machine has, each with nothing of hangcheck's installed in it."""

import pytest
from support import HEARTBEAT, PROVABLE, RING, SCENARIOS

from hangcheck.experiments import scenarios

pytestmark = pytest.mark.slow

NAMES = [
    "lock_cycle", "self_deadlock", "abandoned_lock", "pipe_deadlock", "pool_starvation",
    "orphaned_wait", "barrier_mismatch", "exit_blocked", "dead_worker", "busy_loop", "gil_held",
]  # fmt: skip
TASKS = """
import asyncio
async def take(first, second):
    async with first:
        await asyncio.sleep(0)
        async with second:
            pass
async def main():
    a, b = asyncio.Lock(), asyncio.Lock()
    await asyncio.gather(take(a, b), take(b, a))
asyncio.run(main())
"""
FORK = """
import multiprocessing
from concurrent.futures import ThreadPoolExecutor
pool = ThreadPoolExecutor(1)
pool.submit(int).result()
child = multiprocessing.get_context("fork").Process(target=lambda: pool.submit(int).result())
child.start()
child.join()
"""
SKIPPED = """
import threading
done = threading.Event()
def finish(rows):
    if not len(rows):
        return
    done.set()
for _ in range(50):
    finish([])
threading.Thread(target=finish, args=([],)).start()
done.wait()
"""
DEFAULT_START = """
import multiprocessing, os
def work(results):
    os.kill(os.getpid(), 9)
if __name__ == "__main__":
    results = multiprocessing.Queue()
    child = multiprocessing.Process(target=work, args=(results,))
    child.start()
    child.join()
    results.get()
"""


def test_scenarios(lab, python):
    lacking = {"gil_held"} if python.free_threaded else set()
    lacking |= {"dead_worker"} if python.version.startswith("3.7") else set()  # no excepthook
    for name in (name for name in NAMES if name not in lacking):
        script = scenarios.read_script(str(SCENARIOS / f"{name}.py"))
        code = (SCENARIOS / f"{name}.py").read_text()
        done = lab.run(code, "--timeout", str(script.timeout), python=[python.executable])
        assert done.diagnosis["kind"] == script.kind, done.err
        assert (done.report["outcome"] == "hung") == (name not in ("busy_loop", "gil_held")), (
            done.err
        )


@pytest.mark.parametrize(
    ("code", "kind", "line"),
    [
        (PROVABLE, "lock-cycle", 7),
        (RING + HEARTBEAT + "ring()", "lock-cycle", 7),
        (TASKS, "lock-cycle", 6),
        (FORK, "fork-after-init", 7),
        (DEFAULT_START, "dead-worker", 10),
    ],
    ids=["threads", "beside a heartbeat", "tasks", "fork", "default start method"],
)
def test_proof(lab, python, code, kind, line):
    done = lab.run(code, "--timeout", "30", python=[python.executable])
    assert (done.verdict, done.line) == (("hung", kind, "proven"), line), done.err
    assert done.report["snapshot"]["system"]["python"].startswith(python.version)
    assert done.report["snapshot"].get("notes", []) == []


def test_what_has_run_is_said_only_where_the_interpreter_tells(lab, python):
    done = lab.run(SKIPPED, python=[python.executable])
    minor = int(python.version.split(".")[1])
    why = done.diagnosis["suspects"][0]["why"]
    assert "finish() was called" in why, why  # The history has that, whatever the interpreter.
    assert ("line 7 never ran" in why) == (minor >= 12 and not python.free_threaded), why


def test_healthy(lab, python):
    code = "import signal, sys, threading\nsignal.signal(signal.SIGALRM, lambda *_: sys.exit(3))\n"
    done = lab.run(code + "signal.alarm(2)\nthreading.Event().wait()", python=[python.executable])
    assert (done.status, done.err) == (3, "")


def test_stall_spares_a_loop_that_works(lab, python):
    code = "import time\nfor step in range(16): time.sleep(0.25)"
    assert lab.run(code, "--stall", "2", python=[python.executable]).status == 0


def test_stall_spares_the_tasks_of_a_subinterpreter(lab, python):
    if int(python.version.split(".")[1]) < 14:
        pytest.skip("concurrent.interpreters is new in 3.14")
    steps = "async def count():\n    for step in range(24): await asyncio.sleep(0.25)"
    inner = f"import asyncio\n{steps}\nasyncio.run(count())"
    code = f"from concurrent import interpreters\ninterpreters.create().exec({inner!r})"
    done = lab.run(code, "--stall", "3", python=[python.executable])
    assert done.status == 0, done.err


def test_a_layout_that_fails_its_check_neither_proves_nor_stalls(lab):
    done = lab.run(PROVABLE, "--stall", "1", "--timeout", "8", env={"HANGCHECK_LAYOUT": "wrong"})
    assert done.report["outcome"] == "timeout" and done.diagnosis["certainty"] != "proven"
    assert "--stall is off" in done.err and "cannot read the memory" in done.err
    assert done.line == 7 and any(name.startswith("py-spy") for name in done.report["dumps"])


def test_every_dependency_has_a_wheel_for_musl(lab):
    target = ("--python-platform", "x86_64-unknown-linux-musl", "--only-binary", ":all:")
    done = lab.call("uv", "pip", "compile", "-q", SCENARIOS.parent / "pyproject.toml", *target)
    assert done.status == 0 and "pystack==" in done.out, done.err
