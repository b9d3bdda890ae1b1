"""The Python API, each time in a process of its own, which must be left as it was."""

import pytest
from support import DATA, MENDER, PROVABLE, PYTHON, RING, RING_LINE

import hangcheck

STATE = """
import hangcheck, os, psutil, signal, subprocess, threading, _thread
def state():
    handlers = [signal.getsignal(n) for n in signal.valid_signals()]
    caught = [line for line in open("/proc/self/status") if line.startswith("SigCgt")]
    child = subprocess.check_output("env")
    kept = (os.putenv, signal.alarm, threading.excepthook, _thread.start_new_thread)
    labs = {p: (p.info["environ"] or {}).get("LAB") for p in psutil.process_iter(["environ"])}
    marked = [p.pid for p, lab in labs.items() if lab == os.environ["LAB"]]
    return handlers, caught, dict(os.environ), child, kept, os.listdir("/dev/fd"), marked
threading.Thread(target=int).start()
before = state()
"""


def quietly(lab, code):
    done = lab.call(PYTHON, lab.write(f"{STATE}{code}\nassert state() == before", "caller.py"))
    assert (done.status, done.err) == (0, ""), done.err
    assert not lab.folders()
    return done.out


def test_the_import_is_cheap(lab):
    code = "import sys; old = set(sys.modules); import hangcheck; print(set(sys.modules) - old)"
    assert lab.call(PYTHON, "-c", code).out == "{'hangcheck'}\n"


def test_run(lab):
    lab.write(PROVABLE)
    code = """
report = hangcheck.run("program.py")
print(report.outcome, report.diagnosis.kind, report.diagnosis.blame.line, report.exit_status)
import sys; sys.stdout.flush()
report = hangcheck.run(["sh", "-c", "echo mine; exit 3"], stall="1m")
print(report.outcome, report.diagnosis, report.exit_status)
try: hangcheck.run(["no-such-program"])
except hangcheck.HangcheckError as error: print(error)
"""
    assert quietly(lab, code).splitlines() == [
        f"hung lock-cycle {RING_LINE} 124",
        "mine",
        "exited None 3",
        "cannot run no-such-program: command not found",
    ]


@pytest.mark.slow
def test_attach(lab):
    code = f"print(hangcheck.attach({lab.stuck(PROVABLE).pid}).diagnosis.kind)\n"
    code += (
        "try: hangcheck.attach(2**22 + 1)\nexcept hangcheck.HangcheckError as error: print(error)"
    )
    assert quietly(lab, code).splitlines() == ["lock-cycle", "there is no process 4194305"]


def test_an_error_arrives_whole_with_its_status():
    with pytest.raises(hangcheck.HangcheckError) as caught:
        hangcheck.run(["two\nhangcheck: lines"])
    assert str(caught.value) == "cannot run two\nhangcheck: lines: command not found"
    assert caught.value.status == 127


@pytest.mark.parametrize(
    ("command", "how", "words"),
    [
        (["true"], {"cwd": "absent"}, "No such file or directory: 'absent'"),
        (["true"], {"env": {"A": 1}}, "not int"),
        (["true", "a\0b"], {}, "null byte"),
    ],
)
def test_a_command_that_cannot_be_started_is_an_error_of_hangchecks(command, how, words):
    with pytest.raises(hangcheck.HangcheckError, match=words):
        hangcheck.run(command, **how)


def test_a_run_that_is_killed_says_so():
    with pytest.raises(hangcheck.HangcheckError, match="ended with status -9 and left no result"):
        hangcheck.run(["sh", "-c", "kill -9 $PPID"])


@pytest.mark.parametrize("pid", [0, -1, "train.py"])
def test_attach_needs_a_process_id(pid):
    with pytest.raises(hangcheck.HangcheckError, match="is not a process id"):
        hangcheck.attach(pid)


def test_explain_and_load(capfd):
    dump = 'Thread 0x01 (most recent call first):\n  File "/srv/app.py", line 3 in main\n'
    assert hangcheck.explain(dump).diagnosis.blame.line == 3
    assert isinstance(hangcheck.load(DATA / "format-1.json"), hangcheck.Report)
    for call, wrong in ((hangcheck.explain, "no stacks here"), (hangcheck.load, "absent")):
        with pytest.raises(hangcheck.HangcheckError):
            call(wrong)
    assert capfd.readouterr() == ("", "")


CATCH = """
try:
    with hangcheck.watch({}):
        {}
except hangcheck.Hang as hang:
    print(hang.report.outcome, hang.report.diagnosis.kind, hang.report.diagnosis.kind in str(hang))
"""
DIES = "q = queue.Queue(); threading.Thread(target=lambda: q.put(exit())).start(); q.get()"


@pytest.mark.parametrize(
    ("code", "printed"),
    [
        (RING + CATCH.format("", "ring()"), "hung lock-cycle True"),
        pytest.param(
            RING + MENDER + CATCH.format("stall=1", "ring()"),
            "stalled lock-cycle True",
            marks=pytest.mark.slow,
        ),
        pytest.param(
            CATCH.format("timeout='1s'", "[0 for n in range(10**12) if n < 0]"),
            "timeout slow True",
            marks=pytest.mark.slow,
        ),
        pytest.param(
            "import queue" + CATCH.format("", DIES), "hung dead-worker True", marks=pytest.mark.slow
        ),
    ],
    ids=["proof", "stall", "timeout", "dead thread"],
)
def test_watch_raises_in_the_block(lab, code, printed):
    assert quietly(lab, code) == f"{printed}\n"


@pytest.mark.slow
def test_watch_leaves_a_healthy_block_alone_and_can_be_used_again(lab):
    code = """
done = threading.Event()
old = signal.signal(signal.SIGALRM, lambda *_: done.set())
signal.alarm(3)
with hangcheck.watch():
    done.wait()
signal.signal(signal.SIGALRM, old)
with hangcheck.watch():
    for _ in range(2):
        try:
            with hangcheck.watch():
                threading.Event().wait()
        except hangcheck.Hang:
            print("inner")
"""
    assert quietly(lab, code) == "inner\ninner\n"


@pytest.mark.slow
def test_what_cannot_be_interrupted_is_printed_and_saved(lab):
    code = "import ctypes, hangcheck\nmutex = ctypes.create_string_buffer(64)\n"
    code += "with hangcheck.watch():\n"
    code += "    for _ in range(2): ctypes.PyDLL(None).pthread_mutex_lock(mutex)"
    child = lab.start(PYTHON, lab.write(code))
    last = "hangcheck: the main thread is in native code, where Hang cannot be raised\n"
    said = "".join(iter(child.stderr.readline, last))
    assert "self-deadlock" in said and len(lab.folders()) == 1 and child.poll() is None


@pytest.mark.slow
def test_watch_inside_run(lab):
    done = lab.run("import hangcheck" + RING + CATCH.format("", "ring()"))
    assert (done.status, done.out) == (0, "hung lock-cycle True\n"), done.err
