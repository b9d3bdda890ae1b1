"""Under --stall, motion with no new state is ended, and work is spared wherever it is kept."""

import socket
import time

import pytest
from support import READY

pytestmark = pytest.mark.slow

CIRCLES = {
    "an endless count inside a finite loop": (
        "import itertools, os, time\nfor name in ['a', 'b']:\n for _ in itertools.count():\n"
        "  if os.path.exists(name): break\n  time.sleep(0.1)",
        "gets nowhere",
    ),
    "retry": (
        """
import random, time
tries = 0
while True:
    tries += 1
    try:
        settings = open("absent.toml").read()
        break
    except OSError:
        print("try", tries)
        time.sleep(0.1 + random.random() / 10)
""",
        "the same FileNotFoundError",
    ),
    "pages": (
        """
import time
def fetch(cursor):
    return {"rows": [1, 2], "next": {"a": "b", "b": "a"}[cursor]}
rows, cursor = [], "a"
while cursor:
    page = fetch(cursor)
    rows.extend(page["rows"])
    cursor = page["next"]
    time.sleep(0.1)
""",
        "The loop's exit depends on `cursor`, and `cursor` is '",
    ),
    "spin": ("left = 7\nwhile left:\n    left = left % 3 + 1", "spins at full speed"),
    "native spin": ("import itertools\n'c' in itertools.cycle('ab')", "a loop inside the call"),
    "failing command": (
        "import subprocess\nwhile subprocess.run(['false']).returncode:\n    pass",
        "the same failure of a command",
    ),
    "livelock": (
        """
import queue, threading, time
left, right = queue.Queue(), queue.Queue()
def pass_on(inbox, outbox):
    while (parcel := inbox.get()) != "mine":
        time.sleep(0.05)
        outbox.put(parcel)
threading.Thread(target=pass_on, args=(left, right), daemon=True).start()
left.put("yours")
pass_on(right, left)
""",
        "get",
    ),
    "swallowed cancellation": (
        """
import asyncio, itertools
async def follow(seen):
    while True:
        try:
            seen.append(await asyncio.sleep(0.1))
        except BaseException:
            pass
async def main():
    task = asyncio.create_task(follow([]))
    await asyncio.sleep(0.2)
    task.cancel()
    await task
asyncio.run(main())
""",
        "catches the cancellation",
    ),
}


@pytest.mark.parametrize("name", CIRCLES)
def test_motion_that_gets_nowhere_is_ended(lab, name):
    code, words = CIRCLES[name]
    done = lab.run(code, "--stall", "2")
    assert done.verdict == ("stalled", "busy-loop", "likely"), done.err
    assert words in " ".join([done.diagnosis["summary"], *done.diagnosis["evidence"]]), done.err


STORES = {
    "file": (
        "open('out', 'w').close()",
        "os.path.getsize('out') < 40",
        "open('out', 'a').write('x')",
    ),
    "folder": (
        "os.makedirs('top' + '/in' * 40)",
        "os.path.exists('top')",
        "os.rmdir(next(os.walk('top', topdown=False))[0])",
    ),
    "open file": (
        "file = tempfile.TemporaryFile(buffering=0); file.write(b'x' * 40); file.seek(0)",
        "file.tell() < 40",
        "file.read(1)",
    ),
    "files by a stem": (
        "open('jobs.dat', 'w').close(); size = lambda stem: os.path.getsize(stem + '.dat')",
        "size('jobs') < 40",
        "open('jobs' + '.dat'.lower(), 'a').write('x')",
    ),
    "bare pipe": (
        "source, sink = os.pipe(); os.write(sink, b'x' * 40); os.close(sink)",
        "os.read(source, 1)",
        "pass",
    ),
    "database": (
        "db = sqlite3.connect(':memory:'); db.execute('create table rows(a)')",
        "db.execute('select count(*) from rows').fetchone()[0] < 40",
        "db.execute('insert into rows values(1)')",
    ),
    "mapped memory": (
        "memory = mmap.mmap(-1, 1 << 20)",
        "memory[-1] < 40",
        "memory[-1] += 1",
    ),
    "native iterator": (
        "import itertools; turns = itertools.chain(itertools.repeat(True, 40))",
        "next(turns, False)",
        "pass",
    ),
    "thread-local attribute": (
        "import threading; own = threading.local(); own.sent = 0\n"
        "def is_left(): return own.sent < 40",
        "is_left()",
        "own.sent += 1",
    ),
    "global of a callee": (
        "flags = [False] * 500 + [True] * 40\ndef is_left(): return True in flags",
        "is_left() == True",
        "flags[flags.index(True)] = False",
    ),
}


@pytest.mark.parametrize("name", STORES)
def test_work_is_spared_wherever_it_is_kept(lab, name):
    setup, test, step = STORES[name]
    code = f"import mmap, os, sqlite3, tempfile, time\n{setup}\ndef step(): {step}\n"
    done = lab.run(f"{code}while {test}:\n    step()\n    time.sleep(0.2)", "--stall", "4")
    assert (done.status, done.err) == (0, "")


def test_a_long_native_computation_is_spared_and_comes_out_the_same(lab):
    code = """
import hashlib, time
began = time.process_time(); hashlib.pbkdf2_hmac("sha256", b"a", b"b", 200_000)
rounds = int(6 * 200_000 / (time.process_time() - began))
print(len(hashlib.pbkdf2_hmac("sha256", b"a", b"b", rounds)))
"""
    done = lab.run(code, "--stall", "2")
    assert (done.status, done.out, done.err) == (0, "32\n", "")


def test_a_server_with_short_requests_is_spared(lab):
    code = f"""
import socketserver
server = socketserver.TCPServer(("127.0.0.1", 0), socketserver.BaseRequestHandler)
with open("port", "w") as file:
    file.write(str(server.server_address[1]))
{READY}
server.serve_forever()
"""
    child = lab.start(*lab.command(code, "--stall", "4"))
    lab.wait_ready()
    for _ in range(8):
        socket.create_connection(("127.0.0.1", int((lab.path / "port").read_text()))).close()
        time.sleep(1)
    assert child.poll() is None
    assert lab.finish(child).report["outcome"] == "stalled"
