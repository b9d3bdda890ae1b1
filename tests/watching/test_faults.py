"""Promise 2: whatever goes wrong, hangcheck ends, with the best report it can, leaving nothing."""

import os
import shutil
import signal
import stat

import pytest
from support import (
    HANGCHECK,
    LIKELY,
    PROVABLE,
    PYTHON,
    READY,
    RING,
    RING_LINE,
    SCENARIOS,
    until,
)

PROVEN = ("hung", "lock-cycle", "proven")
UNDUMPABLE = "import ctypes; ctypes.CDLL(None).prctl(4, 0, 0, 0, 0)\n"
# Even root is refused once it has given up these capabilities.
UNPRIVILEGED = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if os.geteuid() == 0 else []


def test_the_whole_tree_is_ended(lab):
    code = """
        import os, signal, subprocess, time
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        subprocess.Popen(["sleep", "999"])
        subprocess.Popen(["sleep", "999"]).send_signal(signal.SIGSTOP)
        subprocess.run("setsid sh -c 'setsid sleep 999 &'", shell=True)
        while True:
            subprocess.run("sleep 999 &", shell=True)
            time.sleep(0.1)
    """
    assert lab.run(code, "--timeout", "1").status == 124
    assert lab.survivors() == []


def test_a_child_from_before_the_exec_is_not_the_programs(lab):
    lab.write(PROVABLE)
    done = lab.call(
        "sh", "-c", "sleep 99 >/dev/null 2>&1 & exec hangcheck run --json result.json program.py"
    )
    assert done.verdict == PROVEN
    assert [process.name() for process in lab.survivors()] == ["sleep"]


def test_semaphores_are_not_leaked(lab):
    code = "import multiprocessing as m\nl = m.get_context('spawn').Lock()\n"
    done = lab.run(code + "print(l._semlock.name, flush=True)\nl.acquire(); l.acquire()")
    assert done.status == 124
    assert not os.path.exists(f"/dev/shm/sem.{done.out.strip('/ ').strip()}")


@pytest.mark.parametrize("tool", [None, "kill -SEGV $$", "echo nonsense", "exec sleep 999"])
@pytest.mark.slow
def test_dumpers_that_are_missing_crash_or_hang(lab, tool):
    if tool:
        lab.write(f"#!/bin/sh\n{tool}\n", "tool")
        (lab.path / "tool").chmod(0o755)
    env = dict.fromkeys(("HANGCHECK_PY_SPY", "HANGCHECK_PYSTACK"), str(lab.path / "tool"))
    done = lab.run(LIKELY, "--stall", "0.5", env=env)
    assert done.verdict == ("stalled", "lock-cycle", "likely")
    notes = " ".join(done.report["snapshot"]["notes"])
    assert "pystack" in notes and "py-spy" not in notes  # Memory has given what py-spy would.
    assert lab.survivors() == []


@pytest.mark.slow
def test_a_pystack_that_runs_out_of_time_gets_more_and_then_a_pause(lab):
    lab.write("#!/bin/sh\necho $2 >> limits\nexec sleep 999\n", "tool")
    (lab.path / "tool").chmod(0o755)
    code = (SCENARIOS / "pure_callback_sharded.py").read_text()
    lab.start(*lab.command(code), env={"HANGCHECK_PYSTACK": str(lab.path / "tool")})
    until(lab.folders, 120)  # The notice comes once pystack no longer keeps the watchdog busy.
    limits = lab.path / "limits"
    # If the notice is already due at the first try, the second try comes after it.
    until(lambda: len(limits.read_text().split()) > 1, 120)
    first, second = map(int, limits.read_text().split())
    assert first < second


@pytest.mark.slow
def test_a_timeout_dumps_with_both_tools(lab):
    done = lab.run(LIKELY, "--timeout", "1")
    assert sorted(name.split("-")[-2] for name in done.report["dumps"]) == ["pystack", "spy"]
    threads = done.report["snapshot"]["processes"][0]["threads"]
    assert len(threads) == 3 and all(thread["frames"] and thread["native"] for thread in threads)


def test_ptrace_denied_falls_back_on_the_agent(lab):
    many = (
        "for _ in range(120): threading.Thread(target=time.sleep, args=(999,), "
        "daemon=True).start()\n"
    )
    done = lab.call(
        *UNPRIVILEGED, *lab.command(RING + UNDUMPABLE + many + "ring()", "--timeout", "2")
    )
    assert (done.verdict, done.line) == (("timeout", "lock-cycle", "likely"), RING_LINE)
    assert "ptrace is denied" in done.err and "from the agent" in " ".join(done.err.split())
    assert len(done.report["snapshot"]["processes"][0]["threads"]) == 122


@pytest.mark.slow
def test_faulthandler_gives_every_thread_past_its_hundred(lab):
    """The launcher tells the agent what hangcheck does where it cannot read its own children."""
    launcher = ("bash", "-c", 'HANGCHECK_AGENT=${HANGCHECK_AGENT/,-/,} exec "$@"', "-", PYTHON)
    code = f"""{UNDUMPABLE}import threading, time
for _ in range(120): threading.Thread(target=lambda: time.sleep(999), daemon=True).start()
mutex = ctypes.create_string_buffer(64)
for _ in range(2): ctypes.CDLL(None).pthread_mutex_lock(mutex)
"""
    done = lab.call(*UNPRIVILEGED, *lab.command(code, "--timeout", "3", python=launcher))
    threads = done.report["snapshot"]["processes"][0]["threads"]
    assert "from faulthandler" in " ".join(done.err.split())
    assert sorted(thread["frames"][0]["line"] for thread in threads) == [3] * 120 + [5]


@pytest.mark.slow
def test_the_portable_path(lab):
    daemon = "import os; os.system('setsid sleep 999 &')\n"
    done = lab.run(
        RING + daemon + "ring()", "--timeout", "2", env={"HANGCHECK_PLATFORM": "portable"}
    )
    assert (done.verdict, done.line) == (("timeout", "lock-cycle", "likely"), RING_LINE)
    assert any(name.startswith("faulthandler") for name in done.report["dumps"])
    assert lab.survivors() == []


def test_no_dump_is_written_into_a_reused_descriptor(lab):
    code = (
        RING + "import os\nos.closerange(3, 4096)\nfd = os.open('data', os.O_WRONLY | os.O_CREAT)\n"
    )
    code += "for n in range(4, 1024): os.dup2(fd, n)\nring()"
    assert lab.run(code, "--timeout", "1", env={"HANGCHECK_PLATFORM": "portable"}).status == 124
    assert (lab.path / "data").read_bytes() == b""


ODD = {
    "closes every descriptor": "import os; os.closerange(0, 4096); ring()",
    "clears its environment": "import os; os.environ.clear(); ring()",
    "has 5,000 threads": "threading.stack_size(1 << 17); idle = threading.Event()\n"
    "for _ in range(5000): threading.Thread(target=idle.wait, daemon=True).start()\nring()",
    "has 10,000 frames": "import sys; sys.setrecursionlimit(20000)\n"
    "def down(n): return down(n - 1) if n else ring()\ndown(10000)",
    "has names that are not UTF-8": "threading.main_thread().name = 'caf\\udce9\\x1b[2J'\n"
    "open('/proc/self/comm', 'wb').write(b'\\xff) x'); ring()",
}


@pytest.mark.parametrize("name", ODD)
@pytest.mark.slow
def test_a_program_that(lab, name):
    done = lab.run(RING + ODD[name], "--timeout", "60")
    assert (done.verdict, done.line) == (PROVEN, RING_LINE)
    assert "\x1b" not in done.err and len(done.err.splitlines()) < 40
    assert len((lab.folders()[0] / "report.md").read_bytes()) < 65536


def test_a_file_name_that_is_not_utf_8(lab):
    done = lab.hangcheck("run", "--json", "result.json", lab.write(PROVABLE, "caf\udce9.py"))
    assert (done.verdict, done.line) == (PROVEN, RING_LINE)
    assert lab.hangcheck("report", lab.folders()[0], "--format", "junit").status == 0


@pytest.mark.slow
@pytest.mark.parametrize(
    "step",
    [
        "os.fork() or os._exit(0); os.wait()",
        "os.execv(sys.executable, [sys.executable, *sys.argv])",
    ],
)
def test_forks_and_execs_during_the_dump(lab, step):
    done = lab.run(f"import os, sys\nwhile True:\n {step}", "--timeout", "1")
    assert (done.status, done.report["outcome"]) == (124, "timeout")
    assert lab.survivors() == []


def test_a_closed_stderr(lab):
    lab.write(PROVABLE)
    done = lab.call("sh", "-c", "hangcheck run --json result.json program.py 2>&- >&- <&-")
    assert (done.status, done.verdict) == (124, PROVEN)


@pytest.mark.slow
def test_a_stderr_that_no_one_reads(lab):
    child = lab.start(*lab.command("import os; os.write(2, bytes(1 << 20))", "--timeout", "1"))
    assert child.wait(60) == 124


@pytest.mark.skipif(os.geteuid() != 0 or not shutil.which("unshare"), reason="mounts a file system")
def test_a_full_disk(lab):
    lab.write(PROVABLE)
    fill = (
        "mkdir full; mount -t tmpfs -o size=4k none full; head -c 9999 /dev/zero >full/x "
        "2>/dev/null"
    )
    run = "TMPDIR=$PWD/full hangcheck run --out full/reports program.py; echo $?; find full -type f"
    done = lab.call("unshare", "-m", "sh", "-c", f"{fill}; {run}")
    assert done.out.split() == ["124", "full/x"]
    assert "stuck for good · lock-cycle" in done.err and "No space left" in done.err


@pytest.mark.slow
def test_hangcheck_inside_hangcheck(lab):
    inner = lab.command(PROVABLE)
    done = lab.hangcheck("run", *inner)
    assert (done.status, done.verdict) == (124, PROVEN)
    assert len(lab.folders()) == 1


def test_killed_it_takes_the_program_along_and_leaves_no_files(lab):
    temporary = lab.path / "tmp"
    temporary.mkdir()
    child = lab.start(*lab.command(LIKELY), env={"TMPDIR": str(temporary)})
    lab.wait_ready()
    [folder] = temporary.iterdir()
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700
    child.send_signal(signal.SIGKILL)
    until(lambda: not folder.exists())
    until(lambda: not lab.survivors())


def test_a_reused_pid_is_not_signalled(lab):
    from hangcheck.observe.platform import new_tree

    child = lab.start("sleep", "99")
    tree = new_tree(child.pid)
    [member] = tree.members()
    tree.send_signal(member._replace(start=member.start - 1), signal.SIGKILL)
    tree.send_signal(member, signal.SIGTERM)
    assert child.wait(10) == -signal.SIGTERM


def test_without_privileges(lab):
    done = lab.call(
        *UNPRIVILEGED, *HANGCHECK, "run", "--json", "result.json", PYTHON, lab.write(PROVABLE)
    )
    assert done.verdict == PROVEN


@pytest.mark.slow
def test_outputs_that_no_one_reads(lab):
    os.mkfifo(lab.path / "fifo")
    flags = ["--capture", "--timeout", "1", "--json", "fifo"]
    child = lab.start(*HANGCHECK, "run", *flags, "head", "-c", "100000", "/dev/zero")
    assert child.wait(30) == 0


def test_signals_on_each_others_heels(lab):
    child = lab.start(*lab.command(READY + "import time; time.sleep(999)"))
    lab.wait_ready()
    for _ in range(300):
        os.killpg(child.pid, signal.SIGWINCH)
        os.kill(child.pid, signal.SIGCONT)
    child.terminate()
    assert child.wait(30) == -signal.SIGTERM


@pytest.mark.slow
def test_the_report_grows_in_step_with_the_processes(lab):
    code = "import os, select\npipes = [os.pipe()[0] for _ in range(8)]\n"
    code += "all(os.fork() for _ in range({} - 1))\nselect.select(pipes, [], [])"
    few, many = (len(str(lab.run(code.format(n), "--stall", "3").report)) for n in (10, 50))
    assert many < 7 * few


@pytest.mark.slow
def test_an_interpreter_that_finished_before_the_first_look_can_still_stall(lab):
    code = (
        "import ctypes\nc = ctypes.CDLL(None)\nc.__cxa_atexit(c.sleep, ctypes.c_void_p(999), None)"
    )
    done = lab.run(code, "--stall", "1", "--timeout", "60")
    assert done.report["outcome"] == "stalled" and "cannot read" not in done.err
