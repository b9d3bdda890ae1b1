import os
import subprocess
import textwrap
from collections import Counter

import pytest
from support import HANGCHECK, LIKELY, PROVABLE, PYTHON, READY, RING_LINE, one_line


def attach(lab, *words):
    return lab.hangcheck("attach", "--json", "result.json", *words)


def test_a_hung_process_is_diagnosed_and_not_woken(lab):
    child = lab.stuck(PROVABLE)
    before = open(f"/proc/{child.pid}/schedstat").read()  # noqa: SIM115
    done = attach(lab, child.pid)
    assert (done.status, done.verdict, done.line) == (
        0,
        ("observed", "lock-cycle", "proven"),
        RING_LINE,
    )
    assert "`hangcheck run` keeps one" in " ".join(done.out.split())
    assert open(f"/proc/{child.pid}/schedstat").read() == before  # noqa: SIM115
    assert (lab.folders()[0] / "report.html").exists()


def test_a_fork_is_seen_from_the_kernels_flag(lab):
    code = f"""
import multiprocessing
from concurrent.futures import ThreadPoolExecutor
pool = ThreadPoolExecutor(1)
pool.submit(int).result()
def work():
    {READY.strip()}
    pool.submit(int).result()
child = multiprocessing.get_context("fork").Process(target=work)
child.start()
child.join()
"""
    done = attach(lab, lab.stuck(code).pid)
    assert (done.diagnosis["kind"], done.line) == ("fork-after-init", 10)


CROWD = f"""
import asyncio
async def take(first, second):
    async with first:
        await asyncio.sleep(0)
        async with second: pass
async def idle(inbox): await inbox.get()
async def holding(inbox):
    async with asyncio.Lock(): await inbox.get()
async def main():
    inbox, a, b = asyncio.Queue(), asyncio.Lock(), asyncio.Lock()
    crowd = {{asyncio.create_task(work(inbox)) for work in [idle] * 1200 + [holding] * 600}}
    asyncio.get_running_loop().call_soon(lambda: {READY.strip()})
    await asyncio.gather(take(a, b), take(b, a))
asyncio.run(main())
"""


@pytest.mark.slow
def test_a_crowd_of_tasks_is_sampled_but_no_holder_is_left_out(lab):
    child = lab.stuck(CROWD)
    done = attach(lab, child.pid)
    assert done.verdict == ("observed", "lock-cycle", "proven")
    tasks = done.report["snapshot"]["processes"][0]["tasks"]
    places = Counter(task["frames"][-1]["function"] for task in tasks)
    left_out = sum(task.get("stands_for", 0) for task in tasks)
    assert left_out > 0 and (places["idle"] + left_out, places["holding"]) == (1200, 600)
    assert f"{left_out} more tasks wait at the same places" in " ".join(done.out.split())


def test_what_only_ctrl_c_could_wake_is_likely_after_one_look(lab):
    done = attach(lab, lab.stuck("import threading\n" + READY + "threading.Event().wait()").pid)
    assert done.verdict == ("observed", "orphaned-wait", "likely")
    assert "signal on purpose" in done.diagnosis["doubts"][0]
    assert "activity" not in done.report["snapshot"]["processes"][0]["threads"][0]


@pytest.mark.slow
@pytest.mark.parametrize(("seconds", "is_watched"), [(3600, False), (2, True)])
def test_only_a_timer_that_is_near_is_waited_for(lab, seconds, is_watched):
    code = f"import threading\n{READY}while True: threading.Event().wait({seconds})"
    done = attach(lab, lab.stuck(code).pid)
    assert done.diagnosis["certainty"] != "proven"
    assert ("activity" in done.report["snapshot"]["processes"][0]["threads"][0]) == is_watched


@pytest.mark.slow
def test_a_ring_beside_a_distant_timer_is_still_found(lab):
    ring = f"def run():\n{textwrap.indent(PROVABLE, '    ')}\n"
    code = f"import threading, time\n{ring}threading.Thread(target=run).start()\ntime.sleep(3600)"
    assert attach(lab, lab.stuck(code).pid).diagnosis["kind"] == "lock-cycle"


@pytest.mark.slow
def test_a_process_at_rest_keeps_its_locks_while_another_is_watched(lab):
    ticking = "import os, time\nif os.fork() == 0:\n    while True: time.sleep(0.05)\n"
    done = attach(lab, lab.stuck(ticking + PROVABLE).pid)
    assert (done.verdict, done.line) == (("observed", "lock-cycle", "likely"), RING_LINE + 3)
    assert done.report["snapshot"]["system"]["python"]


@pytest.mark.slow
def test_match_and_native(lab):
    lab.start(PYTHON, lab.write(LIKELY), lab.path.name)
    lab.wait_ready()
    done = attach(lab, "--match", f"program.py {lab.path.name}", "--native")
    assert done.verdict == ("observed", "lock-cycle", "likely")
    assert done.report["snapshot"]["processes"][0]["threads"][0]["native"]


def test_a_working_process_is_slow_with_its_line(lab):
    child = lab.start(PYTHON, lab.write(READY + "for n in range(10 ** 12): pass"))
    lab.wait_ready()
    done = attach(lab, child.pid)
    assert (done.diagnosis["kind"], done.line) == ("slow", 2)


@pytest.mark.slow
def test_a_wait_that_a_stop_would_break_is_not_stopped(lab):
    code = "import ctypes, select\np = select.epoll(); p.register(0)\n" + READY
    code += (
        "print(ctypes.CDLL(None).epoll_wait(p.fileno(), ctypes.create_string_buffer(16), 1, -1))"
    )
    child = lab.stuck(code, stdin=subprocess.PIPE)
    assert attach(lab, child.pid).diagnosis["certainty"] != "proven"
    assert lab.finish(child, "x").out == "1\n"


@pytest.mark.slow
def test_a_watched_program_gives_its_history_and_runs_on(lab):
    code = "import queue, threading\nq = queue.Queue()\n"
    code += "t = threading.Thread(target=lambda: q.put(1 / 0)); t.start(); t.join()\n"
    run = lab.start(*HANGCHECK, "run", lab.write(code + READY + "q.get(timeout=999)"))
    lab.wait_ready()
    done = attach(lab, run.pid)
    assert (done.diagnosis["kind"], done.line) == ("dead-worker", 3)
    assert run.poll() is None


def test_a_process_that_is_not_python(lab):
    done = attach(lab, lab.start("sleep", "99").pid)
    assert done.status == 0 and "not a Python program" in done.out


def test_a_missing_process(lab):
    assert "no process 4194999" in one_line(attach(lab, 4194999))
    assert "no process has" in one_line(attach(lab, "--match", f"absent{lab.path}"))


def test_a_process_that_has_exited(lab):
    child = lab.start("true")
    os.waitid(os.P_PID, child.pid, os.WEXITED | os.WNOWAIT)
    assert "has exited" in one_line(attach(lab, child.pid))


@pytest.mark.skipif(os.geteuid() != 0, reason="starts a process as another user")
def test_another_users_process(lab):
    child = lab.start("sleep", "99", user=65534)
    done = lab.call("setpriv", "--bounding-set=-all", *HANGCHECK, "attach", child.pid)
    assert "sudo" in one_line(done)


@pytest.mark.slow
def test_doctor(lab):
    lines = lab.hangcheck("doctor").out.splitlines()
    assert {"agent", "kernel", "memory", "py-spy", "pystack", "faulthandler"} <= {
        row.split()[1] for row in lines if row.startswith("ok")
    }
    broken = lab.hangcheck("doctor", env={"HANGCHECK_PY_SPY": "/nowhere"})
    assert broken.status == 0 and "NO  py-spy" in broken.out


@pytest.mark.slow
def test_a_long_write_is_not_cut_short_for_native_frames(lab):
    code = "import ctypes, os, threading\n"
    code += (
        "threading.Thread(target=lambda: os.write(1, bytes(1_000_000)) and os._exit(0)).start()\n"
    )
    child = lab.stuck(code + READY + "ctypes.CDLL(None).sem_wait(ctypes.create_string_buffer(32))")
    assert attach(lab, child.pid).status == 0
    assert len(lab.finish(child).out) == 1_000_000
