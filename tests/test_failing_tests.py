"""A test that fails at a limit of its own, and a pytest that itself gets stuck."""

import pytest
from suites import run
from support import BIN, PYTHON, RING

pytestmark = pytest.mark.slow

BEFORE, LEFT = "hangcheck: just before the failure", "hangcheck: left waiting"
# These limits leave time for a look on a crowded machine. `benchmarks/limits.py` tries 1 s.
HEAD = f"{RING}import anyio, asyncio, queue, subprocess, sys\nLIMIT = 6\ndef test_it():\n"
LIMITED = {
    "join": (
        "lock-cycle",
        "(t := threading.Thread(target=ring, daemon=True)).start(); t.join(LIMIT)\n"
        " assert not t.is_alive()",
    ),
    "wait_for": (
        "self-deadlock",
        "async def twice(lock):\n  async with lock, lock: pass\n"
        " asyncio.run(asyncio.wait_for(twice(asyncio.Lock()), LIMIT))",
    ),
    "fail_after": (
        "orphaned-wait",
        "async def main():\n  done = anyio.Event()\n"
        "  with anyio.fail_after(LIMIT):\n   await done.wait()\n"
        " anyio.run(main)",
    ),
    "child": (
        "self-deadlock",
        "code = 'import threading as t\\nlock = t.Lock()\\nwith lock, lock: pass'\n"
        " subprocess.run([sys.executable, '-c', code], timeout=LIMIT)",
    ),
    "get": (
        "dead-worker",
        "q = queue.Queue(); threading.Thread(target=lambda: q.put(1 / 0)).start()\n"
        " q.get(timeout=LIMIT)",
    ),
    "event": ("orphaned-wait", "done = threading.Event()\n assert done.wait(LIMIT)"),
}
HELD = """
import logging, logging.config, os, threading
class Stuck(logging.Handler):
    def flush(self):
        {}
def test_first(): pass
def test_it():
    handler = Stuck()
    t = threading.Thread(target=logging.config.dictConfig, args=[{{"version": 1}}], daemon=True)
    t.start()
    t.join(1)
"""


@pytest.mark.parametrize("name", LIMITED)
def test_a_failure_at_the_tests_own_limit_says_what_was_stuck(lab, name):
    kind, body = LIMITED[name]
    done, results = run(lab, f"{HEAD} {body}", "--hangcheck")
    assert done.status == 1 and f"· {kind}" in results["test_it"].partition(BEFORE)[2], done.out
    assert (LEFT in results["test_it"]) == (name == "join") and len(lab.folders()) == 1


def test_a_failure_after_a_healthy_wait_gets_nothing(lab):
    waits = [
        "time.sleep(1)",
        "asyncio.run(asyncio.sleep(1))",
        "subprocess.run(['sleep', '1'], timeout=60)",
        "q = queue.Queue(); threading.Timer(1, q.put, [1]).start(); q.get(timeout=60)",
    ]
    code = "".join(f"def test_{n}():\n {wait}\n assert 0\n" for n, wait in enumerate(waits))
    done, _ = run(lab, f"{HEAD} threading.Event().wait(1)\n{code}", "--hangcheck")
    assert "4 failed, 1 passed" in done.out and "hangcheck:" not in done.out, done.out
    assert not lab.folders()


def test_an_earlier_tests_timeout_is_no_suspect(lab):
    later = "\ndef test_later():\n asyncio.run(asyncio.Event().wait())"
    _, results = run(lab, f"{HEAD} {LIMITED['wait_for'][1]}{later}", "--hangcheck")
    assert "orphaned-wait" in results["test_later"] and "died" not in results["test_later"]


@pytest.mark.parametrize(
    ("wait", "flags"),
    [
        ("threading.Event().wait()", ()),
        ("threading.Event().wait()", ("-n", "1")),
        ("os.read(0, 1) or threading.Event().wait(999)", ("--hangcheck-timeout=3",)),
    ],
)
def test_the_run_ends_though_a_thread_keeps_loggings_lock(lab, wait, flags):
    done, results = run(lab, HELD.format(wait), "--hangcheck", *flags)
    assert done.status != 0 and "test_it.py:5" in done.out + done.err
    assert results["test_first"] == "" and results["test_it"]


def test_a_dead_thread_on_pytest_7(lab):
    lab.call(
        BIN / "uv",
        "pip",
        "install",
        "-q",
        "-p",
        PYTHON,
        "--target",
        "old/site-packages",
        "pytest==7.4.4",
    )
    env = {"PYTHONPATH": "old/site-packages", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    code = f"{HEAD} {LIMITED['get'][1].replace('timeout=LIMIT', '')}"
    done, results = run(
        lab, code, "-p", "hangcheck.pytest_plugin", "--hangcheck", "test_it.py", env=env
    )
    assert "pytest-7.4.4" in done.out and "dead-worker" in results["test_it"]
