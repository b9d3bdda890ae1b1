"""Promise 1: a healthy program behaves as it does without hangcheck."""

import os
import signal
import subprocess

import psutil
import pytest
from support import HANGCHECK, PROVABLE, PYTHON, READY, Terminal, one_quick, until

SAME = {
    "streams": (
        "import sys; print(sys.stdin.read().upper()); print('e', file=sys.stderr); sys.exit(7)"
    ),
    "traceback": "import signal; signal.signal(signal.SIGKILL, print)",
    "thread error": "import threading; t = threading.Thread(target=lambda: 1 / 0); t.start()",
    "import path": "import sys; print(sys.path, 'sitecustomize' in sys.modules)",
    "signals": """
        import signal
        print([signal.getsignal(n) for n in range(1, 65)], signal.pthread_sigmask(0, []))
    """,
    "descriptors": "import os; print(os.open(os.devnull, 0), os.pipe())",
    "open descriptors, in a child too": """
        import os, subprocess, sys
        print(os.listdir('/dev/fd'), flush=True)
        subprocess.run([sys.executable, '-c', 'import os; print(os.listdir("/dev/fd"))'])
    """,
    "children": """
        import os
        try:
            os.wait()
        except ChildProcessError as error:
            print(error)
    """,
    "pickled builtins": """
        import os, pickle, signal
        functions = (signal.alarm, os.putenv, os.execv, os.posix_spawn, os.WTERMSIG)
        print(pickle.loads(pickle.dumps(functions)))
    """,
}


@pytest.mark.parametrize("name", one_quick(SAME))
def test_same_output_and_status(lab, name):
    bare = lab.call(PYTHON, lab.write(SAME[name]), given="input")
    watched = lab.run(SAME[name], given="input")
    assert (watched.status, watched.out, watched.err) == (bare.status, bare.out, bare.err)
    assert (watched.report["outcome"], watched.diagnosis) == ("exited", None)
    assert os.listdir(lab.path) == ["program.py"]


def test_ignored_and_default_signals_are_inherited(lab):
    show = "grep SigIgn /proc/self/status"
    bare = lab.call("sh", "-c", f"trap '' HUP; {show}")
    assert lab.call("sh", "-c", f"trap '' HUP; hangcheck run {show}").out == bare.out


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM, signal.SIGSEGV])
def test_death_by_a_signal_is_passed_on(lab, number):
    done = lab.run(f"import os; os.kill(os.getpid(), {number})")
    assert (done.status, done.report["exit_status"]) == (-number, 128 + number)


def test_an_inherited_alarm_is_the_programs(lab):
    code = "import signal; print(50 < signal.alarm(0) <= 600)"
    assert lab.run(code, preexec_fn=lambda: signal.alarm(600)).out == "True\n"


def test_only_the_variables_that_systemd_addresses_get_the_programs_pid(lab):
    code = "import os; print([int(os.environ[n + '_PID']) == os.getpid() for n in ('LISTEN', 'X')])"
    front = ("sh", "-c", 'export LISTEN_PID=$$ X_PID=$$; exec "$@"', "sh")
    assert lab.call(*front, *lab.command(code)).out == "[True, False]\n"


def test_the_projects_modules_are_not_hangchecks(lab):
    (lab.path / "lib").mkdir()
    for name in ("signal", "json", "psutil", "queue"):
        lab.write("MINE = True", f"lib/{name}.py")
    done = lab.run(
        PROVABLE.replace("ring()\n", "import signal; signal.MINE; ring()\n"),
        env={"PYTHONPATH": "lib"},
    )
    assert done.verdict == ("hung", "lock-cycle", "proven")


def test_the_programs_own_sitecustomize_and_faulthandler_work(lab):
    (lab.path / "site").mkdir()
    lab.write("MARK = 'mine'", "site/sitecustomize.py")
    code = """
        import faulthandler, os, signal, sitecustomize
        print(sitecustomize.MARK)
        faulthandler.register(signal.SIGUSR1)
        os.kill(os.getpid(), signal.SIGUSR1)
    """
    done = lab.run(code, env={"PYTHONPATH": "site"})
    assert (done.status, done.out) == (0, "mine\n")
    assert "most recent call first" in done.err


def test_extra_descriptors_pass_through_and_close_when_the_program_closes_them(lab):
    reader, writer = os.pipe()
    code = f"import os, sys; os.write({writer}, b'x'); os.close({writer}); sys.stdin.read()"
    child = lab.start(*lab.command(code), pass_fds=[writer], stdin=subprocess.PIPE)
    os.close(writer)
    with open(reader, "rb") as stream:
        assert stream.read() == b"x"
    assert lab.finish(child, "").status == 0


@pytest.mark.parametrize("flags", [(), ("--capture",), ("--progress", "x")])
@pytest.mark.slow
def test_a_daemon_outlives_the_run(lab, flags):
    daemon = "while [ ! -e go ]; do sleep 0.05; done; echo late; touch done"
    code = f"import subprocess; subprocess.Popen(['sh', '-c', {daemon!r}], start_new_session=True)"
    child = lab.start(*lab.command(code, *flags))
    assert child.wait(30) == 0
    (lab.path / "go").touch()
    assert lab.finish(child).out == "late\n"


COUNTS = f"""
import signal, time
seen = []
for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGRTMIN):
    signal.signal(number, lambda n, _: seen.append(n))
{READY}
while not seen:
    time.sleep(0.01)
time.sleep(0.5)
print(len(seen))
"""


@pytest.mark.parametrize("send", [os.kill, os.killpg])
@pytest.mark.parametrize(
    "number", one_quick([signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGRTMIN])
)
def test_each_signal_arrives_exactly_once(lab, send, number):
    child = lab.start(*lab.command(COUNTS))
    lab.wait_ready()
    send(child.pid, number)
    done = lab.finish(child)
    assert (done.status, done.out) == (0, "1\n")


def test_input_pdb_job_control_and_ctrl_c_at_a_terminal(lab):
    lab.write("""
        import sys
        print("tty", sys.stdout.isatty())
        print("hello", input("name? "))
        import pdb; pdb.Pdb(nosigint=True).set_trace()
        try:
            input("more? ")
        except KeyboardInterrupt:
            sys.exit(5)
    """)
    shell = Terminal(lab, "bash", "--norc", "-i")
    shell.type("hangcheck run program.py\n")
    shell.expect("tty True")
    shell.expect("name? ")
    shell.type("\x1a")
    shell.expect("Stopped")
    shell.type("fg\n")
    shell.expect("hangcheck run")
    until(lambda: all(p.status() != psutil.STATUS_STOPPED for p in lab.survivors()))
    shell.type("ada\n")
    shell.expect("hello ada")
    shell.expect("(Pdb) ")
    shell.type("c\n")
    shell.expect("more? ")
    lab.wait_at_rest(next(p.pid for p in lab.survivors() if p.cmdline()[1:] == ["program.py"]))
    shell.type("\x03")
    shell.expect("$ ")
    shell.type("echo status $?\n")
    shell.expect("status 5")
    assert not lab.folders()


@pytest.mark.parametrize(("env", "coloured"), [([], True), (["NO_COLOR=1"], False)])
def test_colour_on_a_terminal_unless_no_color(lab, env, coloured):
    terminal = Terminal(lab, "env", *env, *HANGCHECK, "scenario", "run", "self-deadlock")
    assert ("\x1b[" in terminal.expect("Full report")) == coloured


def test_a_native_read_gets_no_eintr(lab):
    code = """
        import ctypes, os, threading
        handle = ctypes.CDLL(None)
        reader, writer = os.pipe()
        if not os.fork():
            handle.alarm(2)
            threading.Event().wait()
        os.close(writer)
        print(handle.read(reader, b" ", 1))
    """
    assert lab.run(code).out == "0\n"


def test_a_tracer_sees_none_of_hangchecks_code(lab):
    code = """
        import signal, sys, threading
        files = set()
        trace = lambda frame, *_: files.add(frame.f_code.co_filename)
        sys.settrace(trace), threading.settrace(trace)
        signal.signal(signal.SIGTERM, print)
        worker = threading.Thread(target=int); worker.start(); worker.join()
        sys.settrace(None)
        print(sorted(file for file in files if not file.startswith("<")))
    """
    assert lab.run(code).out == lab.call(PYTHON, "program.py").out


def test_a_default_import_path_takes_effect_and_the_child_still_has_the_agent(lab):
    lab.env.pop("PYTHONPATH", None)
    (lab.path / "lib").mkdir()
    job = "import queue, threading\nq = queue.Queue()\n"
    lab.write(job + "threading.Thread(target=lambda: q.put(1 / 0)).start(); q.get()", "lib/job.py")
    code = """
        import os, subprocess, sys
        os.environ.setdefault("PYTHONPATH", "lib")
        subprocess.run([sys.executable, "-c", "import job"])
    """
    assert lab.run(code).diagnosis["kind"] == "dead-worker"  # Only the agent sees a thread die.


SHOWS_ENVIRONMENT = """
    import os, subprocess, sys
    print(sorted(os.environ.items()), flush=True)
    os.putenv("ONLY_IN_C", "1")
    show = "import os; print(sorted(os.environ.items()))"
    subprocess.run([sys.executable, "-c", show])
    subprocess.run([sys.executable, "-I", "-c", show])
    subprocess.run([sys.executable, "-c", show], env={"LANG": "C.UTF-8"})
    subprocess.run("env | sort", shell=True)
    os.system("env | sort")
    os.execv(sys.executable, [sys.executable, "-c", show])
"""


@pytest.mark.parametrize("path", [None, "", "lib:"])
def test_no_child_finds_anything_of_hangchecks_in_its_environment(lab, path):
    lab.env.pop("PYTHONPATH", None)
    lab.env |= {} if path is None else {"PYTHONPATH": path}
    assert lab.run(SHOWS_ENVIRONMENT).out == lab.call(PYTHON, "program.py").out


@pytest.mark.parametrize("command", [("sh", "-c", ". ./paths"), ("sh", "job.sh"), ("make", "-s")])
def test_a_launcher_that_reads_the_import_path_finds_its_own(lab, command):
    lab.env.pop("PYTHONPATH", None)
    lab.write('echo "${PYTHONPATH:-lib}"', "paths")
    lab.write('. "$(dirname "$0")/paths"', "job.sh")
    lab.write("all:\n\tsh job.sh\n", "Makefile")
    assert lab.hangcheck("run", "--", *command).out == "lib\n"


def test_ctrl_c_stops_a_shell_loop(lab):
    lab.write(f"import time\nprint('round', flush=True)\n{READY}time.sleep(9)")
    shell = lab.start("bash", "-c", f"for i in 1 2; do hangcheck run {PYTHON} program.py; done")
    lab.wait_ready()
    os.killpg(shell.pid, signal.SIGINT)
    assert lab.finish(shell).out == "round\n"


@pytest.mark.parametrize(
    ("before", "code", "status"),
    [("rmdir ../gone", "", 0), ("true", "os.rmdir('../gone'); queue.Queue().get()", 124)],
)
def test_a_deleted_working_folder(lab, before, code, status):
    program = lab.path / lab.write(f"import os, queue\nprint('ran')\n{code}")
    script = f"mkdir gone && cd gone && {before} && hangcheck run {PYTHON} {program}"
    done = lab.call("sh", "-c", script)
    assert (done.status, done.out) == (status, "ran\n") and "Traceback" not in done.err


def test_a_descriptor_above_the_soft_limit(lab):
    lab.write("import os; print(os.read(700, 6).decode())")
    script = f"exec 700<program.py; ulimit -Sn 256; hangcheck run {PYTHON} program.py"
    done = lab.call("bash", "-c", script)
    assert (done.status, done.out, done.err) == (0, "import\n", "")
