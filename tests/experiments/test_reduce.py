"""`reduce`: the inliner and the edits on their own, and the whole with real trials."""

import ast
import contextlib
import os
import re
import signal
import socket
import sys
import time
import tomllib
import zipfile

import psutil
import pytest
from rare import MISSED
from support import HANGCHECK, PYTHON, one_line, until

from hangcheck.experiments import confine, visible
from hangcheck.experiments.reduce import edits, inline, modules, oracle, syntax, tidy, witness
from hangcheck.experiments.reduce.facts import RunFacts
from hangcheck.experiments.reduce.inline import statement_at
from hangcheck.experiments.reduce.proposals import EditProposals
from hangcheck.experiments.reduce.script import is_untouched_result
from hangcheck.experiments.trials import Runner, TrialAbandoned
from hangcheck.experiments.workspace import Workspace
from hangcheck.model.diagnosis import Diagnosis, Link, Suspect
from hangcheck.model.names import actor_key
from hangcheck.model.report import Report
from hangcheck.model.snapshot import Frame, Hold, Process, Snapshot, Thread
from hangcheck.watching.options import Options

MAIN = """\
import json, sys, threading, time
from bank import ledger

def tick():
    while True:
        time.sleep(0.05)

def never():
    return json.dumps({"unused": True})

threading.Thread(target=tick, daemon=True).start()
book = ledger.Book(int(sys.argv[1]))
print("opened")
book.close()
"""
LEDGER = """\
import threading

class Book:
    def __init__(self, pages):
        self.pages, self.guard = pages, threading.Lock()

    def total(self):
        with self.guard:
            return self.pages

    def close(self):
        with self.guard:
            if self.pages > 2:
                print(self.total())
"""


def project(lab, main=MAIN):
    (lab.path / "bank").mkdir()
    lab.write("", "bank/__init__.py")
    lab.write(LEDGER, "bank/ledger.py")
    return lab.write(main, "main.py")


def header(text):
    return tomllib.loads("\n".join(row[2:] for row in text.split("# ///")[1].splitlines()[1:]))


MODULES = {
    "names that clash": {
        "main.py": "import a, b\nn = 3\nprint(a.get(), b.get(), n, a.n)",
        "a.py": "n = 1\ndef get(): return n",
        "b.py": "n = 2\ndef get(): return n",
    },
    "a package with relative imports": {
        "main.py": "from p import go\nimport p.deep.x as x\nprint(go(), x.V)",
        "p/__init__.py": "from .deep.x import go",
        "p/deep/__init__.py": "print('deep')",
        "p/deep/x.py": "from .. import y\nV = 5\ndef go(): return y.W + V",
        "p/y.py": "W = 7",
    },
    "a module's variable set from outside": {
        "main.py": "import a\ndef up(): a.level += 1\nup(); a.bump(); print(a.level)",
        "a.py": "level = 1\ndef bump():\n    global level\n    level *= 10",
    },
    "a guard that must not run": {
        "main.py": "from a import *\nprint(f(), __name__)",
        "a.py": "def f(): return __name__\nif __name__ == '__main__': print('no')",
    },
    "a local that would hide a module's name": {
        "main.py": "import a\ndef f(size): return size + a.size\nprint(f(1))",
        "a.py": "size = 40",
    },
    "one name for two libraries": {
        "main.py": "import a\nfrom os import path\nprint(path.sep, a.f())",
        "a.py": "from sys import path\ndef f(): return type(path)",
    },
    "a builtin that one module replaces": {
        "main.py": "import a\nprint(max(1, 2), a.max(1, 2))",
        "a.py": "def max(*_): return 0",
    },
}


@pytest.mark.parametrize("name", MODULES)
def test_one_script_does_what_the_modules_did(lab, name):
    texts = MODULES[name]
    for path, text in texts.items():
        (lab.path / path).parent.mkdir(parents=True, exist_ok=True)
        lab.write(text, path)
    stems = {path: path[:-3].removesuffix("/__init__").replace("/", ".") for path in texts}
    paths = {"__main__" if stem == "main" else stem: path for path, stem in stems.items()}
    script = syntax.to_source(inline.as_one_script(paths, texts, []))
    before, after = lab.call(PYTHON, "main.py"), lab.call(PYTHON, "-I", "-c", script)
    assert (after.status, after.out, after.err) == (0, before.out, ""), script


def test_tidying_keeps_what_acts_and_what_a_library_may_call():
    code = """
import os, threading
def unused(): return os.sep
class Worker(threading.Thread):
    def run(self): pass
class Plain:
    def spare(self): pass
spare = Worker().start()
Plain()
"""
    text = syntax.to_source(tidy.remove_unused_code(syntax.number_nodes(ast.parse(code)), ()))
    assert "def run" in text and "Worker().start()" in text
    assert not any(word in text for word in ("os", "unused", "spare"))


def test_functions_and_records_dissolve_with_no_change_in_what_is_done(capsys):
    code = """
from dataclasses import dataclass
@dataclass
class Pair:
    left: int
    right: int
class Box:
    def __init__(self, pair):
        self.total = pair.left - pair.right
def show(box, unused):
    print(box.total)
show(Box(Pair(7, right=2)), None)
"""
    tree = syntax.number_nodes(ast.parse(code))
    for _ in range(8):
        for edit in list(EditProposals(tree, RunFacts(), (), ()).restructure()):
            trial = syntax.clone(tree)
            edits.apply_edits(trial, [edit], ())
            text = syntax.to_source(syntax.number_nodes(tidy.remove_unused_code(trial, ())))
            with contextlib.suppress(NameError, TypeError, AttributeError):
                exec(text, {"__name__": "builtins"})
                assert capsys.readouterr().out == "5\n"
                tree = trial
    assert syntax.to_source(tree) == "print(7 - 2)\n"


@pytest.mark.slow
def test_a_project_becomes_one_scenario_and_leads_its_report(lab):
    project(lab)
    lab.hangcheck("run", "--end-if-stuck", "main.py", "3")
    done = lab.hangcheck(
        "reduce", "-o", "small.py", "--json", "result.json", "main.py", "3", seconds=900
    )
    text = (lab.path / "small.py").read_text()
    assert done.status == 0 and done.report["hangs"] == done.report["runs"] == 5
    assert done.report["stands_alone"] and done.report["lines"] <= 18, text
    assert header(text)["tool"]["hangcheck"]["kind"] == "self-deadlock"
    assert header(text)["requires-python"] == f"==3.{sys.version_info.minor}.*"
    assert not any(word in text for word in ("tick", "json", "bank", "opened"))
    assert (lab.path / "main.py").read_text() == MAIN
    [folder] = lab.folders()
    markdown = (folder / "report.md").read_text()
    assert markdown.index(text) < markdown.index("**hangcheck:")
    assert lab.hangcheck("smoke", "small.py").status == 0
    assert is_untouched_result(text) and not is_untouched_result(text + "# edited\n")
    with zipfile.ZipFile(folder / "report.zip") as archive:  # It was saved without --code.
        assert not any(b"/// script" in archive.read(name) for name in archive.namelist())


@pytest.mark.slow
def test_a_cut_that_arms_an_rmtree_does_no_harm(lab, tmp_path_factory):
    outside = tmp_path_factory.mktemp("precious")
    (outside / "data").write_text("kept")
    (lab.path / "notes").mkdir()
    lab.write(
        f"""
        import os, shutil, threading
        lock = threading.Lock()
        lock.acquire()
        shutil.rmtree({str(outside)!r}, ignore_errors=True)
        shutil.rmtree({str(lab.path / "notes")!r}, ignore_errors=True)
        lock.acquire()
        """
    )
    assert lab.hangcheck("reduce", "-o", "small.py", "program.py", seconds=600).status == 0
    assert (outside / "data").read_text() == "kept" and (lab.path / "notes").is_dir()


def test_a_trial_writes_only_in_its_folder_and_reaches_only_its_own_loopback(lab, tmp_path_factory):
    outside, inside = tmp_path_factory.mktemp("precious"), lab.path / "copy"
    inside.mkdir()
    (outside / "data").write_text("kept")
    with socket.create_server(("127.0.0.1", 0)) as server:
        code = f"""
import shutil, socket
shutil.rmtree({str(outside)!r}, ignore_errors=True)
open({str(inside / "made")!r}, "w").close()
print(socket.socket().connect_ex({server.getsockname()!r}) != 0)
own = socket.create_server(("127.0.0.1", 0))
print(socket.socket().connect_ex(own.getsockname()), [name for _, name in socket.if_nameindex()][0])
"""
        done = lab.call(
            PYTHON,
            "-IS",
            confine.__file__,
            inside,
            *visible.needed_by(PYTHON, []),
            outside,
            "--",
            PYTHON,
            "-c",
            code,
        )
    assert done.out.split() == ["True", "0", "lo"], done
    assert (outside / "data").read_text() == "kept" and (inside / "made").exists()


def test_a_trial_sees_only_what_is_allowed_and_reaches_no_socket_or_fifo_there(
    lab, tmp_path_factory
):
    shown, hidden = tmp_path_factory.mktemp("shown"), tmp_path_factory.mktemp("hidden")
    (shown / "data").write_text("readable")
    os.mkfifo(shown / "fifo")
    code = f"""
import os, socket
os.chdir({str(shown)!r})
print(open("data").read(), os.path.exists({str(hidden)!r}))
print(socket.socket(socket.AF_UNIX).connect_ex("renamed") != 0)
try: os.open("fifo", os.O_WRONLY | os.O_NONBLOCK)
except OSError: print("no reader")
"""
    with socket.socket(socket.AF_UNIX) as server, open(shown / "fifo", "rb+", buffering=0):
        with contextlib.chdir(shown):
            server.bind("first")
        server.listen()
        (shown / "first").rename(shown / "renamed")
        front = [PYTHON, "-IS", confine.__file__, lab.path, *visible.needed_by(PYTHON, []), shown]
        done = lab.call(*front, "--", PYTHON, "-c", code)
    assert done.out.splitlines() == ["readable False", "True", "no reader"], done


@pytest.mark.parametrize("is_confined", [True, False])
def test_a_trial_that_has_failed_is_ended_at_once_with_all_its_processes(
    lab, monkeypatch, is_confined
):
    code = f"""
        import subprocess, sys, time
        sleeper = [sys.executable, "-c", "import time; time.sleep(600)", {str(lab.path)!r}]
        subprocess.Popen(sleeper, start_new_session=True)
        print("broken", flush=True)
        time.sleep(600)
    """
    monkeypatch.chdir(lab.path)
    readable = visible.needed_by(PYTHON, []) if is_confined else None
    workspace = Workspace(Runner(Options(timeout=60)), PYTHON, lab.write(code), readable)
    began = time.monotonic()
    with pytest.raises(TrialAbandoned) as abandoned:
        workspace.run({}, [], abandon_on=re.compile(b"broken"), is_brief=True)
    assert "broken" in abandoned.value.output and time.monotonic() - began < 50
    commands = (process.info["cmdline"] or [] for process in psutil.process_iter(["cmdline"]))
    assert not any(str(lab.path) in command for command in commands)


@pytest.mark.parametrize(
    ("last_line", "is_new"),
    [
        ("KeyError: 'a.b'\n", False),
        ("BadRow\n", False),  # The class has lost its module, now that all is in one script.
        ("KeyErrorGroup: two\n", True),
        ("json.JSONDecodeError: empty\n", True),
        ("Key", False),  # The rest of the line has yet to be written.
    ],
)
def test_only_an_exception_that_the_hung_run_did_not_print_fails_a_cut(last_line, is_new):
    start = 'Traceback (most recent call last):\n  File "main.py", line 3, in run\n    work()\n'
    hung = Report(1, "hung", None, output=f"{start}KeyError: 'x'\n{start}app.errors.BadRow: 7\n")
    pattern = oracle._new_traceback_pattern(hung)
    assert bool(re.search(pattern, hung.output + start + last_line)) == is_new


def test_a_log_line_inside_a_traceback_does_not_make_its_exception_new():
    start = 'Traceback (most recent call last):\n  File "main.py", line 3, in run\n'
    broken = f"{start}INFO read a row\n    work()\nKeyError: 'x'\n"
    whole = f"INFO read a row\n{start}    work()\nKeyError: 'x'\n"
    for first, trial in ((broken, whole), (whole, broken)):
        pattern = oracle._new_traceback_pattern(Report(1, "hung", None, output=first))
        assert not re.search(pattern, trial)
        assert re.search(pattern, f"{start}NameError: name 'rows' is not defined\n")


def test_without_namespaces_it_refuses(lab):
    forbid = 'echo 0 > /proc/sys/user/max_user_namespaces; exec "$@"'
    words = [*HANGCHECK, "reduce", "-o", "small.py", lab.write("open('ran', 'w')")]
    assert "--unconfined" in one_line(lab.call("unshare", "-Ur", "sh", "-c", forbid, "-", *words))
    assert not (lab.path / "ran").exists()


@pytest.mark.slow
def test_ctrl_c_keeps_the_best_so_far(lab):
    project(lab)
    words = ["reduce", "-j", "1", "-o", "small.py", "--json", "result.json", "main.py", "3"]
    child, seen = lab.start(*HANGCHECK, *words), set()

    def has_run_five():
        seen.update(p.environ().get("HANGCHECK_RECORD") for p in lab.survivors() if p.is_running())
        return len(seen) > 5

    until(lambda: _quietly(has_run_five), 120)
    child.send_signal(signal.SIGINT)
    done = lab.finish(child)
    assert done.status == 0 and done.report["interrupted"] and done.report["hangs"]
    assert lab.hangcheck("smoke", "small.py").status == 0 and not lab.survivors()


def _quietly(look):
    try:
        return look()
    except psutil.Error:  # A trial has just ended.
        return False


@pytest.mark.slow
def test_the_budget_keeps_the_best_so_far(lab):
    code = MAIN.replace('print("opened")', "book.pages += book.total()\n" * 600)
    words = ["-j", "1", "-o", "small.py", project(lab, code), "3"]
    began, done = time.monotonic(), lab.hangcheck("reduce", "--budget", "15s", *words)
    assert time.monotonic() - began < 17 and not lab.survivors()
    assert done.status == 0 and "The budget ran out" in done.out
    assert lab.hangcheck("smoke", "small.py").status == 0


def test_the_budget_ends_the_first_run_too(lab):
    program = lab.write("import time\ntime.sleep(60)")
    done = lab.hangcheck("reduce", "--budget", "1s", "-o", "small.py", program, seconds=9)
    assert done.status == 1 and "budget ran out" in done.out and not lab.survivors()


@pytest.mark.slow
def test_every_wait_of_the_chain_is_kept(lab):
    code = """
        import queue, threading
        def work():
            queue.Queue().get()
        worker = threading.Thread(target=work)
        worker.start()
        worker.join()
    """
    assert lab.hangcheck("reduce", "-o", "small.py", lab.write(code)).status == 0
    assert ".join()" in (lab.path / "small.py").read_text()


def test_the_witness_has_the_waits_the_holds_and_the_users_own_suspects():
    own = Frame("main.py", 7, "work", user=True, holds=[Hold(1, 5)])
    process = Process(1, threads=[Thread(1, frames=[Frame("", 1, "Queue.get", "queue"), own])])
    suspects = [Suspect("main.py", 9), Suspect("pool.py", 3, package="pool")]
    chain = [Link("", actor=actor_key(process, process.threads[0]))]
    diagnosis = Diagnosis("orphaned-wait", "proven", "", chain=chain, suspects=suspects)
    report = Report(1, "hung", diagnosis, snapshot=Snapshot([process]))
    found = witness.witness_of(report, lambda _, line: line)
    assert found == {("waits", 7, "queue.get"), ("holds", 5, ""), ("suspect", 9, "")}


@pytest.mark.slow
def test_a_rare_hang_keeps_its_seed(lab):
    lab.write(f"{MISSED}print(sum(range(10)))\n")
    found = lab.hangcheck(
        "repeat", "--shake", "--until-hang", "--json", "result.json", "program.py"
    )
    words = ["--shake", found.report["seeds"][0], "--json", "result.json", "program.py"]
    done = lab.hangcheck("reduce", "--budget", "40s", "-o", "small.py", *words, seconds=600)
    assert done.status == 0, done.out + done.err
    text = (lab.path / "small.py").read_text()
    assert done.report["hangs"] and header(text)["tool"]["hangcheck"]["shake"] and "sum" not in text
    assert lab.hangcheck("scenario", "run", "small.py", "--timeout", "60").status == 124


@pytest.mark.slow
def test_a_program_with_nothing_to_cut_is_kept_whole(lab):
    code = "import threading\nl = threading.Lock()\nl.acquire()\nl.acquire()\n"
    done = lab.hangcheck("reduce", "-o", "small.py", lab.write(code))
    assert done.status == 0 and "The code is no shorter than it was" in done.out
    assert (lab.path / "small.py").read_text().endswith(f"# ///\n{code}")
    assert lab.hangcheck("scenario", "run", "small.py").status == 124


def test_the_paths_in_arguments_are_visible_but_never_the_root():
    arguments = ["/data/year=2020", "--set=input=/in/a=b", "-n=3", "/", "--root=//", "/usr/.."]
    added = set(visible.needed_by(PYTHON, arguments)) - set(visible.needed_by(PYTHON, []))
    assert added == {"/data/year=2020", "/in/a=b"}


def test_files_with_one_name_are_told_apart():
    paths = {modules.MAIN: "main.py", "jobs": "jobs/__init__.py", "jobs.main": "jobs/main.py"}
    texts = {
        "main.py": "import jobs.main\nprint('outer')\n",
        "jobs/__init__.py": "",
        "jobs/main.py": "import os\nprint('inner')\n",
    }
    tree = inline.as_one_script(paths, texts, [])
    for file, word in (("main.py", "outer"), ("jobs/main.py", "inner"), ("/a/main.py", "outer")):
        assert word in ast.unparse(statement_at(tree, file, 2))
    assert statement_at(tree, "domain.py", 2) is None


@pytest.mark.slow
def test_a_program_that_passes_gives_nothing(lab):
    done = lab.hangcheck("reduce", "-o", "small.py", lab.write("print(1)"))
    assert done.status == 1 and "passed 3 times" in done.out
    assert not (lab.path / "small.py").exists()


@pytest.mark.parametrize("output", ["program.py", "mine.py"])
def test_no_file_of_the_users_is_overwritten(lab, output):
    text = "# /// script\n# [tool.hangcheck]\n# ///\nx = 1"
    lab.write(text, "mine.py")
    assert output in one_line(lab.hangcheck("reduce", "-o", output, lab.write(text)))
    assert (lab.path / output).read_text() == text
