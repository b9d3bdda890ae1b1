"""What is concluded from a pasted dump: each rule, and look-alikes that it must leave alone."""

import io

import pytest

import hangcheck
from hangcheck.diagnose import diagnose
from hangcheck.graph.text.lines import searches
from hangcheck.model.snapshot import Frame
from hangcheck.observe.dumps.reader import read_dump

STARTED = "run threading.py:982, _bootstrap_inner threading.py:1045, _bootstrap threading.py:1002"
WAIT, TIMED = "wait threading.py:327", "wait threading.py:331"
GET = f"{WAIT}, get queue.py:171"
EVENT = f"{WAIT}, wait threading.py:629"
JOIN = "_wait_for_tstate_lock threading.py:1139, join threading.py:1119"
RESULT = f"{WAIT}, result concurrent/futures/_base.py:451"
POOLED = "run concurrent/futures/thread.py:58, _worker concurrent/futures/thread.py:83"
LOGS = "acquire logging/__init__.py:927, handle logging/__init__.py:976"
EMITS = "emit logging/__init__.py:1110, handle logging/__init__.py:978"
CHILD = "run multiprocessing/process.py:108, _bootstrap multiprocessing/process.py:314"
FORKED = f"{CHILD}, _launch multiprocessing/popen_fork.py:71"
READS = "readinto socket.py:706"
MAIN = "<module> app.py:90"


def stack(text):
    pairs = (frame.split() for frame in text.split(", "))
    return "".join(f"    {name} ({place})\n" for name, place in pairs)


def spy(main, *others, pid=10, **named):
    """py-spy's dump of a process. A stack that begins with `!` has the GIL and a CPU."""
    threads = [("MainThread", f"{main}, {MAIN}")] if main else []
    workers = [*((f"Thread-{n}", text) for n, text in enumerate(others)), *named.items()]
    threads += [(name, f"{text}, {STARTED}") for name, text in workers]
    return f"Process {pid}: python app.py\n" * bool(main) + "".join(
        f'Thread {pid + n} ({"active+gil" if text[0] == "!" else "idle"}): "{name}"\n'
        + stack(text.lstrip("!"))
        for n, (name, text) in enumerate(threads)
    )


def gdb(*stacks):
    return "".join(
        f'Thread {n} (Thread 0x7f{n} (LWP {n}) "python"):\n'
        + "".join(f"#{i}  0x00007f in {name} ()\n" for i, name in enumerate(text.split()))
        for n, text in enumerate(stacks, 1)
    )


def lines(*frames):
    """A traceback's frames, outermost first, from `function line source`."""
    parts = (frame.split(" ", 2) for frame in frames)
    return "".join(f'  File "app.py", line {n}, in {name}\n    {text}\n' for name, n, text in parts)


def listed(*stacks):
    """pytest-timeout's dump, which has every thread. The first is the main one."""
    names = ["MainThread", *(f"Thread-{n}" for n in range(1, len(stacks)))]
    return "".join(f"Stack of {names[n]} ({7000 + n})\n{text}" for n, text in enumerate(stacks))


def py_bt(lock):
    return (
        "Traceback (most recent call first):\n"
        f"  <built-in method __enter__ of _thread.{lock} object at remote 0x7f>\n"
        + lines("walk 4 with lock:", "walk 5 walk(child)")
    )


EVAL = "_PyEval_EvalFrameDefault"
CASES = {
    "self-deadlock": [
        spy("__enter__ threading.py:272, put queue.py:133, tick app.py:3, get queue.py:170"),
        spy("drop store.py:9, __del__ app.py:3, add store.py:5"),
        spy("drop store.py:9, on_sigterm app.py:3, add store.py:5"),
        lines("walk 5 walk(child)", "walk 4 with lock:"),
        lines("poll 5 self.poll()", "poll 4 with self._lock:").replace(
            "app.py", "/usr/lib/python3.11/site-packages/kafka/client.py"
        ),
        py_bt("lock"),
        spy("count meter.py:9, on_gc hooks.py:3, collect meter.py:30"),
        spy("__del__ app.py:3, notify threading.py:376, put queue.py:152"),
        spy(f"{LOGS}, forget app.py:3, release threading.py:189, save app.py:9"),
        listed(lines("put 9 self.size()", "size 4 with self.lock:")),
        spy(
            f"{EVENT}, shutdown socketserver.py:253, stop app.py:3, select selectors.py:415, "
            "serve_forever socketserver.py:233"
        ),
        gdb(f"sem_wait acquire_timed {EVAL} slot_tp_finalize {EVAL}"),
    ],
    "lock-cycle": [
        listed(lines("buy 4 with stock:"), lines("sell 9 with ledger:")),
        spy("take a.py:3, give b.py:9", "take b.py:3, give a.py:9"),
        spy(f"{LOGS}, poll bus.py:5", f"send bus.py:9, {EMITS}"),
        spy(
            f"{LOGS}, pay app.py:5", f"__repr__ app.py:9, getMessage logging/__init__.py:3, {EMITS}"
        ),
        spy(
            JOIN, "acquire a.py:3, one a.py:9, f app.py:1", "acquire b.py:3, two b.py:9, g app.py:5"
        ),
    ],
    "abandoned-lock": [
        spy(f"{LOGS}, pay app.py:5", f"{LOGS}, audit app.py:9"),
        spy("acquire filelock/_api.py:173, build app.py:3"),
    ],
    "fork-after-init": [
        spy(f"{TIMED}, wait grpc/_common.py:154, work app.py:3, {FORKED}"),
        gdb(f"sem_wait PyThread_acquire_lock PyOS_AfterFork_Child os_fork {EVAL}"),
        spy(f"{LOGS}, work app.py:3, {FORKED}"),
        spy(f"_flush_std_streams multiprocessing/util.py:435, {FORKED.partition(', ')[2]}"),
        spy("drop_rights app.py:3, _execute_child subprocess.py:1883"),
        spy("_execute_child subprocess.py:1906") + spy("_execute_child subprocess.py:1883", pid=20),
        gdb(f"do_wait gomp_team_barrier_wait_end GOMP_parallel {EVAL}"),
    ],
    "gil-held": [
        spy(JOIN, "!search re/__init__.py:176, scan app.py:3"),
        gdb(f"pthread_mutex_lock db_close {EVAL}", "pthread_cond_timedwait take_gil on_event"),
    ],
    "slow": [
        spy("!search re/__init__.py:176"),
        spy(JOIN, "!crunch app.py:3"),
        lines("main 9 parse()", "parse 4 def parse():"),
        lines("main 9 parse()", "parse 4 text = part + text"),
        spy(RESULT, f"!crunch app.py:3, {POOLED}"),
        gdb(f"pthread_cond_timedwait take_gil {EVAL}", f"{EVAL} thread_run"),
    ],
    "busy-loop": [
        "Stack dump for PID 7, thread 7 (main thread, has GIL, on CPU; most recent call last):\n"
        + lines("<module> 3 while not done: pass"),
        lines("main 9 wait_for_job()", "wait_for_job 4 time.sleep(2)"),
        "File: '/srv/app.py', line 9, in wait_for_job\n  time.sleep(2)\n",
    ],
    "pipe-deadlock": [
        spy("_try_wait subprocess.py:2004, wait subprocess.py:1264") + spy(EMITS, pid=20),
        spy("_stdin_write subprocess.py:1142"),
        spy(
            f"{JOIN}, _finalize_join multiprocessing/queues.py:199, "
            "_bootstrap multiprocessing/process.py:317"
        ),
    ],
    "external-wait": [
        spy("_blocking grpc/_channel.py:933"),
        lines("main 9 load()", "load 4 cursor.execute(sql)"),
        gdb(f"__libc_recv ?? {EVAL}"),
        spy("do_execute sqlalchemy/engine/default.py:9"),
        spy("_read_bytes pymysql/connections.py:9"),
        spy(f"{WAIT}, read paramiko/buffered_pipe.py:160"),
        spy(RESULT, f"{READS}, fetch app.py:3, {POOLED}"),
        spy(GET, f"{READS}, fetch app.py:3"),
        spy(LOGS, f"sendall ssl.py:9, {EMITS}"),
        gdb(f"__poll pqSocketCheck PQexec {EVAL}"),
    ],
    "collective-mismatch": [
        spy(
            "wait multiprocessing/synchronize.py:268, _wait threading.py:732, "
            f"wait threading.py:697, work app.py:3, {FORKED}"
        ),
        lines("<module> 3 comm.Barrier()"),
        "[1,0]<stderr>:HorovodAllreduce_gradients_0 [missing ranks: 1]\n",
        gdb(f"opal_progress PMPI_Allreduce {EVAL}"),
    ],
    "pool-starvation": [
        spy(f"{WAIT}, get sqlalchemy/util/queue.py:9, _do_get sqlalchemy/pool/impl.py:9"),
        spy(JOIN, f"{WAIT}, result _base.py:9, f app.py:3, run thread.py:9, _worker thread.py:20"),
        spy(RESULT, a_0=f"{RESULT}, f app.py:3, {POOLED}", b_0=POOLED.partition(", ")[2]),
    ],
    "callback-deadlock": [
        spy(EVENT, f"{WAIT}, result grpc/_channel.py:9, done app.py:3, spin grpc/_channel.py:20"),
        spy(f"{EVENT}, f app.py:3, _run asyncio/events.py:8, run_forever asyncio/base_events.py:9"),
        spy(EVENT, f"{RESULT}, done app.py:3, _invoke_callbacks concurrent/futures/_base.py:340"),
    ],
    "exit-blocked": [
        gdb(f"sem_wait acquire_timed {EVAL} wait_for_thread_shutdown Py_FinalizeEx"),
        'Thread 7 (idle): "MainThread"\n' + stack(f"{EVENT}, shutdown logging/__init__.py:2185"),
    ],
    "dead-worker": [
        "Traceback (most recent call last):\n"
        '  File "/usr/lib/python3.11/multiprocessing/queues.py", line 244, in _feed\n'
        "    obj = _ForkingPickler.dumps(obj)\nTypeError: cannot pickle a lock\n"
    ],
    "orphaned-wait": [spy(JOIN, f"{GET}, work app.py:3")],
    "unknown": [
        py_bt("RLock"),
        lines("main 9 parse()", "parse 4 text = await part"),
        lines("main 9 wait_forever()", "wait_forever 4 time.sleep(2)"),
        spy("_execute_child subprocess.py:1906"),
        lines("put 9 self.size()", "size 4 with self.lock:"),
        lines("main 9 show()", "show 4 print(replies.get())"),
        listed(lines("save 4 fcntl.flock(file, fcntl.LOCK_EX)")),
        spy("__enter__ torch/autograd/profiler.py:3"),
        spy("notify app.py:3, post_save_signal app.py:8, save app.py:20"),
        spy("select selectors.py:9, serve_forever socketserver.py:9", "acquire app.py:3"),
        spy(GET),
        spy("", f"{GET}, work app.py:3", f"{GET}, work app.py:3"),
        spy(JOIN, f"{TIMED}, get queue.py:180, work app.py:3"),
        spy(EVENT, f"{GET}, work app.py:3"),
        spy("", f"{LOGS}, pay app.py:5", f"{LOGS}, audit app.py:9"),
        spy("walk app.py:4, walk app.py:5"),
        lines("main 9 save()", "save 4 with lock:"),
        gdb(f"sem_wait acquire_timed {EVAL}"),
    ],
}


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        pytest.param(kind, text, id=f"{kind}-{number}")
        for kind, texts in CASES.items()
        for number, text in enumerate(texts)
    ],
)
def test_kind(kind, text):
    diagnosis = diagnose(read_dump(io.StringIO(text)))
    assert (diagnosis.kind, diagnosis.certainty == "proven") == (kind, False)


@pytest.mark.parametrize(
    ("module", "function", "source", "is_search"),
    [
        ("app", "f", "cells = row.split(',')", False),
        ("app", "f", "found = pattern.search(row)", True),
        ("re", "split", "", True),
    ],
)
def test_a_strings_split_is_no_regular_expression(module, function, source, is_search):
    assert searches(Frame("f.py", 1, function, module=module, source=source)) == is_search


def test_two_threads_at_one_line_are_not_said_to_hold_what_they_wait_for(tmp_path):
    source = "def move(first, second):\n    with first:\n        with second:\n            pass\n"
    (tmp_path / "app.py").write_text(source)
    stack = '(most recent call first):\n  File "app.py", line 3 in move\n'
    found = hangcheck.explain(f"Thread 0x1 {stack}\nThread 0x2 {stack}", source=tmp_path).diagnosis
    assert found.kind == "lock-cycle" and "same order" in found.fixes[0]
    assert [line for line in found.evidence if "holds the lock `second`" in line] == []
