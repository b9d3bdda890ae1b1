from importlib.metadata import entry_points

import pytest
from suites import run
from support import BIN, HEARTBEAT, MENDER, PYTHON, RING

AROUND = "\ndef test_before(): pass\n{}\ndef test_after(): pass\n"
NATIVE = """
import ctypes
def test_stuck():
    mutex = ctypes.create_string_buffer(64)
    ctypes.PyDLL(None).pthread_mutex_lock(mutex)
    ctypes.PyDLL(None).pthread_mutex_lock(mutex)
"""


def test_it_does_nothing_unless_asked(lab):
    code = "import os, sys\ndef test_it():\n assert 'HANGCHECK_AGENT' not in os.environ\n"
    assert run(lab, code + " assert 'hangcheck.watching' not in sys.modules")[0].status == 0


@pytest.mark.parametrize("flags", [(), pytest.param(("-n", "1"), marks=pytest.mark.slow)])
def test_hung_tests_fail_with_their_own_diagnosis_and_the_rest_run(lab, flags):
    code = "def test_ring(): ring()\ndef test_queue():\n import queue\n queue.Queue().get()"
    done, results = run(lab, RING + AROUND.format(code), "--hangcheck", *flags)
    assert done.status == 1
    assert (
        "stuck for good · lock-cycle" in results["test_ring"]
        and "test_it.py:7" in results["test_ring"]
    )
    assert "stuck for good · orphaned-wait" in results["test_queue"]
    assert results["test_before"] == results["test_after"] == ""


@pytest.mark.slow
def test_a_dead_thread_and_a_stuck_child(lab):
    code = """
import multiprocessing, queue, threading
def test_thread():
    q = queue.Queue()
    threading.Thread(target=lambda: q.put(1 / 0)).start()
    q.get()
def test_child():
    child = multiprocessing.Process(target=threading.Event().wait)
    child.start()
    child.join()
"""
    done, results = run(lab, code, "--hangcheck")
    assert "dead-worker" in results["test_thread"] and "orphaned-wait" in results["test_child"]
    assert "pytest hangs" not in done.err


@pytest.mark.slow
@pytest.mark.parametrize("flag", ["--hangcheck-stall=1", "--hangcheck-timeout=1"])
def test_limits(lab, flag):
    _, results = run(lab, RING + MENDER + AROUND.format("def test_ring(): ring()"), flag)
    assert "likely stuck · lock-cycle" in results["test_ring"] and results["test_after"] == ""


@pytest.mark.slow
def test_a_heartbeat_does_not_keep_a_stuck_test_from_failing(lab):
    code = "import queue\ndef test_queue():\n jobs = queue.Queue(1)\n jobs.put(1); jobs.put(2)"
    _, results = run(lab, RING + HEARTBEAT + AROUND.format(code), "--hangcheck")
    assert "stuck for good · orphaned-wait" in results["test_queue"] and results["test_after"] == ""


@pytest.mark.slow
@pytest.mark.parametrize("body", ["ring(); yield", "yield; ring()"])
def test_fixtures(lab, body):
    code = f"import pytest\n@pytest.fixture\ndef db(): {body}\ndef test_db(db): pass"
    _, results = run(lab, RING + AROUND.format(code), "--hangcheck")
    assert results["test_db"].startswith("error") and "lock-cycle" in results["test_db"]
    assert results["test_after"] == ""


@pytest.mark.slow
def test_collection(lab):
    done, results = run(lab, RING + "ring()", "--hangcheck")
    assert done.status == 2 and "lock-cycle" in results["test_it"]


@pytest.mark.slow
def test_conftest(lab):
    lab.write(RING + "ring()", "conftest.py")
    done, _ = run(lab, "", "--hangcheck")
    assert done.status == 1 and "lock-cycle" in done.err


@pytest.mark.slow
def test_a_hang_at_exit(lab):
    code = (
        "import threading\ndef test_it(): threading.Thread(target=threading.Event().wait).start()"
    )
    done, results = run(lab, code, "--hangcheck")
    assert (done.status, results) == (1, {"test_it": ""})
    assert "exit-blocked" in done.err


@pytest.mark.slow
def test_what_cannot_be_interrupted_ends_the_run_with_its_results(lab):
    done, results = run(lab, AROUND.format(NATIVE), "--hangcheck")
    assert done.status != 0 and "1 failed, 1 passed" in done.err
    assert (
        list(results) == ["test_before", "test_stuck"] and "self-deadlock" in results["test_stuck"]
    )


@pytest.mark.slow
def test_under_xdist_it_ends_only_the_worker(lab):
    _, results = run(lab, AROUND.format(NATIVE), "--hangcheck", "-n", "1")
    assert "self-deadlock" in results["test_stuck"] and results["test_after"] == ""


@pytest.mark.slow
def test_it_stands_down_under_a_debugger(lab):
    code = "import time\ndef test_it():\n breakpoint()\n time.sleep(2.5)"
    assert run(lab, code, "--hangcheck-timeout=1", given="c\n")[0].status == 0


def test_a_bad_duration(lab):
    done, _ = run(lab, "", "--hangcheck-stall=soon")
    assert done.status == 4 and "not a duration" in done.err


@pytest.mark.slow
def test_a_session_fixtures_server_outlives_a_hung_test(lab):
    code = """
import pytest, subprocess
@pytest.fixture(scope="session")
def server():
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as process:
        time.sleep(0.5)
        yield process
def test_ring(server): ring()
def test_after(server): time.sleep(0.5); assert server.poll() is None
"""
    _, results = run(lab, RING + code, "--hangcheck")
    assert "lock-cycle" in results["test_ring"] and results["test_after"] == ""


@pytest.mark.slow
def test_the_caller_of_pytest_main_is_not_watched(lab):
    code = "import pytest, time\npytest.main(['--hangcheck-stall=1', '--help'])\ntime.sleep(3)"
    assert lab.call(PYTHON, lab.write(code)).status == 0


PATCHES = {
    "os.path.join": "mock.patch('os.path.join', return_value='precious.txt')",
    "open": "mock.patch('builtins.open', mock.mock_open(read_data='{}'))",
    "json": "mock.patch.multiple('json', load=None, loads=None, dump=None, dumps=None)",
    "os": "mock.patch.multiple('os', write=None, replace=None, getpid=None, kill=None)",
    "the clock": "mock.patch.multiple('time', time=None, monotonic=None, sleep=None)",
}


@pytest.mark.slow
def test_what_a_test_patches_is_nothing_to_the_plugin(lab):
    """Each patch is on in a test that passes, from set-up to teardown, and in one that hangs."""
    lab.write("mine", "precious.txt")
    code = "import pytest, threading\nfrom unittest import mock\n"
    for n, patch in enumerate(PATCHES.values()):
        code += f"@pytest.fixture\ndef patch{n}():\n with {patch}: yield\n"
        code += f"def test_passes{n}(patch{n}): pass\n"
        code += f"def test_hangs{n}():\n with {patch}: threading.Event().wait()\n"
    done, results = run(lab, AROUND.format(code), "--hangcheck")
    assert (lab.path / "precious.txt").read_text() == "mine" and results["test_after"] == ""
    for n, name in enumerate(PATCHES):
        assert results[f"test_passes{n}"] == "", name
        assert "orphaned-wait" in results[f"test_hangs{n}"], (name, done.err)


@pytest.mark.slow
@pytest.mark.parametrize("pins", [("pytest==6.2.5",), ("pytest==7.2.2", "pluggy==1.0.0")], ids=str)
def test_old_pytest(lab, pins):
    lab.call(BIN / "uv", "pip", "install", "-q", "--python", PYTHON, "--target", "old", *pins)
    env = {"PYTHONPATH": "old", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    plugin = ("-p", entry_points(group="pytest11")["hangcheck"].value, "test_it.py")
    done, _ = run(lab, AROUND.format(""), *plugin, env=env)
    assert done.status == 0 and pins[0].replace("==", "-") in done.out
    code = RING + AROUND.format("def test_ring(): ring()")
    _, results = run(lab, code, *plugin, "--hangcheck", env=env)
    assert "lock-cycle" in results["test_ring"] and results["test_after"] == ""


STUCK = "threading.Event().wait()"


@pytest.mark.slow
def test_the_marker_alone_turns_it_on_for_its_test(lab):
    code = f"""
import pytest
@pytest.mark.hangcheck
def test_proof(): {STUCK}
@pytest.mark.hangcheck(timeout=1)
def test_limit(): time.sleep(99)
def test_unmarked(): time.sleep(2)
"""
    _, results = run(lab, RING + code, "--strict-markers")
    assert "stuck for good" in results["test_proof"] and "timed out" in results["test_limit"]
    assert results["test_unmarked"] == ""


@pytest.mark.slow
def test_ini_keys_and_what_overrides_them(lab):
    lab.write("[pytest]\nhangcheck_timeout = 1", "pytest.ini")
    code = """
import pytest, time
def test_plain(): time.sleep(4)
@pytest.mark.hangcheck(False)
def test_off(): time.sleep(2)
@pytest.mark.hangcheck(timeout="1m")
def test_longer(): time.sleep(2)
"""
    failed = [name for name, text in run(lab, code)[1].items() if text]
    assert failed == ["test_plain"]
    assert run(lab, code, "-k", "plain", "--no-hangcheck")[0].status == 0


@pytest.mark.slow
@pytest.mark.parametrize("marker", ["stal=1", "stall='soon'"])
def test_a_bad_marker(lab, marker):
    done, _ = run(lab, f"import pytest\n@pytest.mark.hangcheck({marker})\ndef test_it(): pass")
    assert done.status == 4 and "test_it.py::test_it: @pytest.mark.hangcheck" in done.err


@pytest.mark.slow
@pytest.mark.parametrize("method", ["signal", "thread"])
def test_pytest_timeouts_timer_does_not_delay_a_proof(lab, method):
    flags = ("--hangcheck", "--timeout=100", f"--timeout-method={method}")
    _, results = run(lab, RING + AROUND.format(f"def test_it(): {STUCK}"), *flags)
    assert "stuck for good · orphaned-wait" in results["test_it"] and results["test_after"] == ""


@pytest.mark.slow
@pytest.mark.parametrize("flags", [(), ("--timeout=100", "--timeout-method=thread")])
def test_faulthandlers_timer_does_not_delay_a_proof(lab, flags):
    flags = ("--hangcheck", "-o", "faulthandler_timeout=100", *flags)
    _, results = run(lab, RING + AROUND.format(f"def test_it(): {STUCK}"), *flags)
    assert "stuck for good · orphaned-wait" in results["test_it"] and results["test_after"] == ""


@pytest.mark.slow
def test_a_run_that_faulthandler_ends_gets_the_diagnosis(lab):
    keys = ("-o", "faulthandler_timeout=12", "-o", "faulthandler_exit_on_timeout=true")
    done, _ = run(lab, RING + MENDER + "def test_it(): ring()", "--hangcheck", *keys)
    assert (
        "Timeout" in done.err
        and "likely stuck · lock-cycle" in done.err
        and len(lab.folders()) == 1
    )


@pytest.mark.slow
def test_a_tests_own_alarm_still_counts_beside_pytest_timeout(lab):
    code = """
import signal, threading
def test_it():
    done = threading.Event()
    signal.signal(signal.SIGALRM, lambda *_: done.set())
    signal.alarm(3)
    done.wait()
"""
    assert run(lab, code, "--hangcheck", "--timeout=100")[0].status == 0


@pytest.mark.slow
@pytest.mark.parametrize("method", ["signal", "thread"])
def test_a_test_that_pytest_timeout_ends_gets_the_diagnosis(lab, method):
    flags = ("--hangcheck", "--timeout=12", f"--timeout-method={method}")
    done, _ = run(lab, RING + MENDER + "def test_it(): ring()", *flags)
    assert "Timeout" in done.out and "likely stuck · lock-cycle" in done.out + done.err
    assert len(lab.folders()) == 1


@pytest.mark.slow
@pytest.mark.parametrize("runner", ["asyncio", "anyio"])
def test_async_tests(lab, runner):
    code = f"""
import asyncio, pytest
@pytest.fixture
def anyio_backend(): return "asyncio"
pytestmark = pytest.mark.{runner}
async def take(first, second):
    async with first:
        await asyncio.sleep(0)
        async with second: pass
async def test_ring():
    a, b = asyncio.Lock(), asyncio.Lock()
    await asyncio.gather(take(a, b), take(b, a))
async def test_after(): await asyncio.sleep(1)
"""
    _, results = run(lab, code, "--hangcheck")
    assert (
        "stuck for good · lock-cycle" in results["test_ring"]
        and "test_it.py:9" in results["test_ring"]
    )
    assert results["test_after"] == ""


@pytest.mark.slow
def test_trio_under_anyio(lab):
    code = """
import anyio, pytest
@pytest.fixture
def anyio_backend(): return "trio"
pytestmark = pytest.mark.anyio
async def test_stuck(): await anyio.Event().wait()
async def test_after(): await anyio.sleep(0.1)
"""
    _, results = run(lab, code, "--hangcheck-stall=2")
    # anyio runs trio as a guest of its own queue, behind which no task is seen.
    assert "_call_in_runner_task" in results["test_stuck"] and results["test_after"] == ""


@pytest.mark.slow
@pytest.mark.parametrize("flags", [(), ("-n", "1")])
def test_a_thread_left_deadlocked_gets_a_warning(lab, flags):
    code = """
def test_idle(): threading.Thread(target=threading.Event().wait, daemon=True).start()
def test_leaves(): threading.Thread(target=ring, name="courier", daemon=True).start()
"""
    done, _ = run(lab, RING + AROUND.format(code), "--hangcheck", *flags)
    assert done.status == 0 and "4 passed, 1 warning" in done.out, done.out
    assert "test_leaves left a deadlocked thread" in done.out and "courier" in done.out


def test_on_windows_it_does_nothing_and_says_so(lab):
    lab.write("import pytest\n@pytest.mark.hangcheck(stall=1)\ndef test_it(): pass", "test_it.py")
    code = """
import pytest, sys
sys.platform, sys.modules["posix"], sys.modules["fcntl"] = "win32", None, None
sys.exit(pytest.main(["-qs", "-p", "hangcheck.pytest_plugin", "-p", "no:faulthandler"]))
"""
    done = lab.call(PYTHON, lab.write(code), env={"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"})
    assert done.status == 0 and "Windows is not supported" in done.out, done.out + done.err
