"""Not seen is not absent: signal handlers, and partners that /proc does not show."""

import fcntl
import os
import shutil
import signal
import socket
import subprocess

import pytest
from support import PYTHON, READY, RING, RING_LINE, survives

slow = pytest.mark.slow
HANDLED = {
    "a lambda, beside another in the stack": """
jobs = queue.Queue()
signal.signal(signal.SIGINT, lambda *_: jobs.put(None))
list(iter(lambda: jobs.get(), None))
""",
    "a handler named like asyncio's": """
stop = threading.Event()
def _on_sigint(*_): stop.set()
signal.signal(signal.SIGINT, _on_sigint)
stop.wait()
""",
    "a try that awaits Ctrl-C": """
try: threading.Event().wait()
except KeyboardInterrupt: pass
""",
    "a supervisor that would end its child": """
child = subprocess.Popen([sys.executable, "-c", "import queue; queue.Queue().get()"])
signal.signal(signal.SIGINT, lambda *_: child.terminate())
child.wait()
""",
    "a supervisor that would close its child's pipe": """
reader, writer = os.pipe()
if not os.fork(): os.close(writer); os.read(reader, 1); os._exit(0)
signal.signal(signal.SIGINT, lambda *_: os.close(writer))
os.wait()
""",
    "a supervisor that would feed its child": """
orders, results = multiprocessing.Queue(), multiprocessing.Queue()
multiprocessing.Process(target=lambda: results.put(orders.get())).start()
signal.signal(signal.SIGINT, lambda *_: orders.put(1))
results.get()
""",
    "a select on its own pipe and a child's": """
child = subprocess.Popen("cat", stdin=subprocess.PIPE, stdout=subprocess.PIPE)
reader, writer = os.pipe()
signal.signal(signal.SIGINT, lambda *_: os.write(writer, b"x"))
select.select([child.stdout, reader], [], [])
""",
}


@slow
@pytest.mark.parametrize("name", HANDLED)
def test_a_signal_is_awaited(lab, name):
    code = "import multiprocessing, os, queue, select, signal, subprocess, sys, threading\n"
    code += "open('pid', 'w').write(str(os.getpid()))\n" + READY + HANDLED[name]
    child = lab.start(*lab.command(code, "--end-if-stuck"))
    lab.wait_ready()
    survives(child)
    os.kill(int((lab.path / "pid").read_text()), signal.SIGINT)
    done = lab.finish(child)
    assert (done.status, done.err) == (0, "")


@slow
def test_a_ring_beside_a_handler_is_still_named(lab):
    code = RING + "import signal\nsignal.signal(signal.SIGTERM, lambda *_: print('bye'))\n"
    done = lab.run(code + "try: ring()\nexcept KeyboardInterrupt: pass", "--stall", "1")
    assert (done.status, done.diagnosis["kind"], done.line) == (124, "lock-cycle", RING_LINE)


SENDS_ITS_PIPE = f"""
import os, socket
reader, writer = os.pipe()
link = socket.socket(socket.AF_UNIX)
link.connect("service")
socket.send_fds(link, [b"?"], [writer])
{READY}
print(os.read(reader, 9).decode())
"""


@pytest.fixture
def service(lab):
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(lab.path / "service"))
        listener.listen()
        yield listener


def test_a_descriptor_in_flight(lab, service):
    child = lab.start(*lab.command(SENDS_ITS_PIPE))
    lab.wait_ready()
    survives(child)
    with service.accept()[0] as link, open(socket.recv_fds(link, 1, 1)[1][0], "w") as reply:
        reply.write("late")
    assert lab.finish(child).out == "late\n"


@slow
@pytest.mark.skipif(os.geteuid() or not shutil.which("setpriv"), reason="needs root and setpriv")
def test_a_descriptor_in_another_users_process(lab, service):
    code = "import array, os, socket\nos.setuid(65534)\n"
    code += f"link = socket.socket(fileno={service.fileno()}).accept()[0]\n"
    code += "os.write(socket.recv_fds(link, 1, 1)[1][0], os.read(0, 9))"
    other = lab.start(PYTHON, "-c", code, stdin=subprocess.PIPE, pass_fds=[service.fileno()])
    plain = ("setpriv", "--bounding-set=-all", "--inh-caps=-all")
    child = lab.start(*plain, *lab.command(SENDS_ITS_PIPE))
    lab.wait_ready()
    survives(child)
    other.communicate("late")
    assert lab.finish(child).out == "late\n"


@pytest.mark.parametrize("name", ["table", pytest.param("hard link", marks=slow)])
def test_an_outsider_holds_the_bytes_and_the_program_holds_others(lab, name):
    os.link(lab.path / lab.write("x" * 99, "table"), lab.path / "hard link")
    code = "import fcntl\nhead, row = open('table', 'r+'), open('table', 'r+')\n"
    code += "fcntl.lockf(head, fcntl.LOCK_EX, 9, 0)\nfcntl.lockf(row, fcntl.LOCK_EX, 9, 50)"
    with open(lab.path / name, "r+") as held:
        fcntl.lockf(held, fcntl.LOCK_EX, 9, 50)
        done = lab.run(code, "--timeout", "3")
    assert (done.verdict, done.line) == (("timeout", "external-wait", "likely"), 4)


def test_a_thread_whose_target_took_the_lock_is_not_the_main_thread(lab):
    code = "import threading\nlock = threading.Lock()\nt = threading.Thread(target=lock.acquire)\n"
    done = lab.run(code + "t.start(); t.join()\nlock.acquire()")
    assert (done.diagnosis["kind"], done.line) in [("abandoned-lock", 5), ("orphaned-wait", 5)]


@slow
def test_a_poll_on_a_pipes_writing_end_is_ended_by_its_reader(lab):
    code = """
import select, subprocess, sys
nap = [sys.executable, "-c", "import time; time.sleep(5)"]
child = subprocess.Popen(nap, stdin=subprocess.PIPE)
poll = select.poll()
poll.register(child.stdin, select.POLLIN)
poll.poll()
print("hung up")
"""
    done = lab.run(code, "--end-if-stuck")
    assert (done.status, done.out, done.err) == (0, "hung up\n", "")
