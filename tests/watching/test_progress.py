"""--stall, --timeout, the notice, and interrupts."""

import json
import os
import re
import signal
import socket
import time

import pytest
from support import (
    HANGCHECK,
    HEARTBEAT,
    LIKELY,
    PYTHON,
    READY,
    RING,
    RING_LINE,
    one_quick,
    survives,
    until,
)

from hangcheck import agent
from hangcheck.monitor.examiner import Examiner
from hangcheck.observe.asking import AgentAsker
from hangcheck.observe.observer import Observer
from hangcheck.observe.platform import new_tree

PROGRESS = {
    "computing": "end = time.time() + 3\nwhile time.time() < end: pass",
    "stepping": "for step in range(15): time.sleep(0.2)",
    "joining a worker that steps": "def work():\n for step in range(15): time.sleep(0.2)\n"
    "t = threading.Thread(target=work); t.start(); t.join()",
    "reading a trickle": "import subprocess\n"
    "subprocess.run('for i in $(seq 15); do echo; sleep 0.2; done', shell=True, "
    "capture_output=True)",
    "asyncio": "import asyncio\nasync def main():\n for step in range(15): await "
    "asyncio.sleep(0.2)\n"
    "asyncio.run(main())",
    "Queue.join": "import queue\nq = queue.Queue()\ndef work():\n while True:\n"
    "  job = q.get(); time.sleep(0.2); q.task_done()\n"
    "threading.Thread(target=work, daemon=True).start()\nlist(map(q.put, range(15))); q.join()",
    "a child that copies": "import subprocess\n"
    "copy = 'for (1..30) { print 1 x 99999; select undef, undef, undef, 0.1 }'\n"
    "subprocess.run(['perl', '-e', copy], stdout=subprocess.DEVNULL)",
    "equal items": "for _ in [None] * 15: time.sleep(0.2)",
    "tasks that finish": "import asyncio\nasync def main():\n"
    " await asyncio.gather(*(asyncio.sleep(n / 5) for n in range(15)))\nasyncio.run(main())",
    "a pool": "import multiprocessing as m\nwith m.Pool(2) as p: p.map(time.sleep, [0.2] * 30, 1)",
    "a polled pool that replaces its workers": "import multiprocessing as m\n"
    "with m.Pool(2, maxtasksperchild=1) as p:\n r = p.map_async(time.sleep, [0.2] * 30, 1)\n"
    " while not r.ready(): time.sleep(0.05)",
    "a silent child on a pseudo-terminal": "import os, pty\npid, master = pty.fork()\n"
    "if not pid:\n for step in range(15): time.sleep(0.2)\n os.write(1, b'x'); os._exit(0)\n"
    "os.read(master, 1)",
    "a tally that is used": "import asyncio\nclass Job: steps = 0\n"
    "async def count(job, done):\n while True:\n  await asyncio.sleep(0.2); job.steps += 1\n"
    "  if job.steps == 15: done.set()\n"
    "async def main(job):\n done = asyncio.Event(); task = asyncio.create_task(count(job, done))\n"
    " await done.wait()\nasyncio.run(main(Job()))",
}


@pytest.mark.parametrize("name", one_quick(PROGRESS))
def test_stall_spares_progress(lab, name):
    assert lab.run(RING + HEARTBEAT + PROGRESS[name], "--stall", "1s").status == 0


CLIENTS = {
    "timeout": "peer = socket.create_connection(address, 30).makefile('rb').read()",
    "asyncio": "async def main():\n reader, writer = await asyncio.open_connection(*address)\n"
    " await asyncio.wait_for(reader.read(), 30)\nasyncio.run(main())",
}


@pytest.mark.slow
@pytest.mark.parametrize("name", CLIENTS)
def test_stall_spares_a_slow_download(lab, name):
    with socket.create_server(("127.0.0.1", 0)) as server:
        code = f"import asyncio, socket\naddress = {server.getsockname()}\n{CLIENTS[name]}"
        child = lab.start(*lab.command(code, "--stall", "1s"))
        with server.accept()[0] as peer:
            for _ in range(20):
                peer.sendall(b"x")
                time.sleep(0.2)
    assert lab.finish(child).status == 0


@pytest.mark.slow
def test_stall_spares_a_server_for_as_long_as_it_has_clients(lab):
    code = (
        "import socketserver as s\nserver = s.TCPServer(('127.0.0.1', 0), s.BaseRequestHandler)\n"
    )
    code += "print(server.server_address[1], flush=True)\nserver.serve_forever()"
    child = lab.start(*lab.command(code, "--stall", "2s"))
    port = int(child.stdout.readline())
    for _ in range(50):
        socket.create_connection(("127.0.0.1", port)).close()
        time.sleep(0.1)
    assert lab.finish(child).verdict == ("stalled", "external-wait", "likely")


STALLS = {
    "lock-cycle": LIKELY,
    "busy-loop": (
        "import os, time\nn = 0\nwhile not os.path.exists('x'):\n n += 1\n print(n)\n "
        "time.sleep(0.05)"
    ),
    "orphaned-wait": "import asyncio, time\nclass Link: pings = 0\n"
    "async def ping(link):\n while True:\n  await asyncio.sleep(0.1)\n"
    "  link.pings += 1; link.seen = time.time()\n"
    "async def main(link):\n task = asyncio.create_task(ping(link))\n"
    " await asyncio.Event().wait()\nasyncio.run(main(Link()))",
    "pipe-deadlock": "import os, pty, time\nif not pty.fork()[0]: print('x' * 99999); os._exit(0)\n"
    "while not os.waitpid(-1, os.WNOHANG)[0]: time.sleep(0.1)",
    "unknown": "import time; time.sleep(1000)",
}


@pytest.mark.parametrize("kind", one_quick(STALLS))
def test_stall_ends_what_makes_none(lab, kind):
    done = lab.run(STALLS[kind], "--stall", "1s")
    certainty = "unknown" if kind == "unknown" else "likely"
    assert (done.status, done.verdict) == (124, ("stalled", kind, certainty))
    assert any("timer" in doubt for doubt in done.diagnosis["doubts"])


@pytest.mark.slow
def test_a_poller_that_only_its_own_ticker_wakes_makes_no_progress(lab):
    code = "import os, select, threading, time\nkick = os.eventfd(0)\npoll = select.epoll()\n"
    code += "poll.register(kick, select.EPOLLIN | select.EPOLLET)\n"
    code += "def tick():\n while True: time.sleep(0.1); os.eventfd_write(kick, 1)\n"
    code += "threading.Thread(target=tick, daemon=True).start()\nwhile True: poll.poll(5)"
    assert lab.run(code, "--stall", "1s", "--timeout", "20").report["outcome"] == "stalled"


SLOW = {
    "counting": "n = 0\nwhile True: n += 1",
    "until a deadline": "import time\nend = time.time() + 99\nwhile time.time() < end: pass",
    "one native call": "sum(range(10 ** 15))",
    "slow steps": "import time\nfor step in range(99): time.sleep(0.9)",
}


@pytest.mark.parametrize("name", one_quick(SLOW))
def test_work_cut_short_is_slow(lab, name):
    timeout = "6" if name == "slow steps" else "3"  # A pace shows only after several steps.
    assert lab.run(SLOW[name], "--timeout", timeout).verdict == ("timeout", "slow", "likely")


@pytest.mark.slow
def test_the_steps_of_a_start_up_give_the_wait_after_them_no_pace(lab):
    code = "import time\ntime.sleep(2)\ntime.sleep(2.5)\ntime.sleep(999)"
    done = lab.run(code, "--stall", "4")
    assert (done.verdict, done.line) == (("stalled", "unknown", "unknown"), 4)


@pytest.mark.slow
def test_a_likely_hang_is_told_once_and_then_marked_as_cleared(lab):
    code = (
        RING
        + "a.acquire()\ndef poll():\n import os\n while not os.path.exists('go'): time.sleep(0.1)\n"
    )
    code += "t = threading.Thread(target=poll); t.start(); t.join()"
    child = lab.start(*lab.command(code))
    until(lambda: list(lab.path.glob("hangcheck-reports/*/report.zip")), 60)
    (lab.path / "go").touch()
    done = lab.finish(child)
    assert done.status == 0 and done.diagnosis is None
    assert done.err.count("no progress for") == 1
    assert "--stall" in done.err and "marked as cleared" in done.err
    [folder] = lab.folders()
    assert folder.name in done.err and "cleared after" in (folder / "report.md").read_text()
    assert ">cleared</span></h1>" in (folder / "report.html").read_text()


@pytest.mark.slow
def test_a_likely_hang_of_no_known_kind_is_told_and_left_running(lab):
    code = """
import ctypes, threading, time
libc, semaphore = ctypes.CDLL(None), ctypes.create_string_buffer(64)
libc.sem_init(semaphore, 0, 0)
def beat():
    while True:
        time.sleep(0.1)
threading.Thread(target=beat, daemon=True).start()
libc.sem_wait(semaphore)
"""
    child = lab.start(*HANGCHECK, "run", lab.write(code))
    until(lambda: list(lab.path.glob("hangcheck-reports/*/report.zip")), 60)
    survives(child)
    child.terminate()
    done = lab.finish(child)
    assert done.err.count("no progress for") == 1 and "maybe stuck · cause unknown" in done.err
    assert "still watching" in done.err and len(lab.folders()) == 1


@pytest.mark.slow
def test_a_long_sleep_is_idle_and_gets_no_notice(lab):
    done = lab.run("import time\ntime.sleep(999)", "--timeout", "14")
    assert done.verdict == ("timeout", "unknown", "unknown") and done.diagnosis["idle"]
    assert "no progress for" not in done.err


@pytest.mark.slow
def test_an_idle_server_gets_no_notice(lab):
    code = "import socket\ns = socket.create_server(('127.0.0.1', 0))\ns.accept()"
    done = lab.run(code, "--timeout", "14")
    assert done.verdict == ("timeout", "external-wait", "likely")
    assert "no progress for" not in done.err


@pytest.mark.slow
@pytest.mark.parametrize(
    ("send", "number"), [(os.kill, signal.SIGTERM), (os.killpg, signal.SIGINT)]
)
def test_an_interrupt_of_a_stuck_program_saves_a_report(lab, send, number):
    with open(lab.path / "log", "w") as log:
        child = lab.start(*lab.command(LIKELY, "--debug", "--notice", "0"), stderr=log)
    # A signal to the group leaves no time to look, so hangcheck must have seen the hang before.
    has_seen = re.compile(r"full snapshot.\n.*MainThread> waits for the lock")
    until(lambda: has_seen.search((lab.path / "log").read_text()), 60)
    lab.wait_at_rest(child.pid)
    send(child.pid, number)
    done = lab.finish(child)
    assert (done.status, done.verdict) == (-number, ("interrupted", "lock-cycle", "likely"))
    saved = json.loads((lab.folders()[0] / "report.json").read_text())
    assert saved["diagnosis"]["blame"]["line"] == RING_LINE


@pytest.mark.parametrize("goes_on", [False, True])
def test_a_profile_is_void_if_the_program_went_on_before_it_was_over(lab, goes_on):
    os.mkfifo(lab.path / "word")
    code = f"{READY}open('word').close()\nopen('went', 'w').close()\nimport time; time.sleep(99)"
    child = lab.stuck(code)
    examiner = Examiner(Observer(new_tree(child.pid), str(lab.path)))
    examiner.check_progress()
    verdict = examiner.profile()
    assert not verdict.progressing
    if goes_on:
        (lab.path / "word").write_text("")
        until((lab.path / "went").exists)
    assert examiner.moved_during_profile(verdict.stall) == goes_on


def test_a_handler_that_has_gone_since_the_look_gets_no_signal(lab):
    os.mkfifo(lab.path / "word")
    code = f"""import signal, time
{READY}open('word').close()
signal.signal({agent.ASK}, signal.SIG_DFL)
open('went', 'w').close()
time.sleep(99)"""
    env = agent.environment_with_agent({}, agent.settings_variable(str(lab.path), 0))
    child = lab.stuck(code, env={name: env[name] for name in ("PYTHONPATH", agent.VARIABLE)})
    observer = Observer(new_tree(child.pid), str(lab.path), str(lab.path))
    [process] = observer.take_snapshot().processes
    assert process.agent
    (lab.path / "word").write_text("")
    until((lab.path / "went").exists)
    assert AgentAsker(observer.tree, observer.journal).ask([(process, "")], 0.5) == {}
    assert child.poll() is None


def test_a_main_thread_whose_worker_sleeps_between_jobs_is_at_work(lab):
    code = f"""import queue, threading, time
results = queue.Queue()
def work():
    while True:
        time.sleep(0.05)
        results.put(1)
threading.Thread(target=work, daemon=True).start()
{READY}for step in range(10**9): results.get()
"""
    child = lab.start(PYTHON, lab.write(code))
    lab.wait_ready()
    examiner = Examiner(Observer(new_tree(child.pid), str(lab.path)))

    def with_worker_asleep():
        verdict = examiner.check_progress()
        main, worker = verdict.snapshot.processes[0].threads
        sleeps = worker.syscall and worker.syscall.call == "sleep" and worker.frames[0].line == 5
        return sleeps and main.lock and main.activity and main.activity.moved and verdict

    assert until(with_worker_asleep).main_works
