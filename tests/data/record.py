"""Record the test data again with the real tools: `python tests/data/record.py dumps|replay`,
or `programs [NAME...]`.

`dumps` needs gdb with CPython's extension (Debian's python3.11-dbg), and a Python 3.14 on PATH.
"""

import gzip
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
from packaging.specifiers import SpecifierSet

from hangcheck.experiments import interpreters, scenarios, smoke
from hangcheck.watching.options import Options

sys.path.insert(0, str(Path(__file__).parent.parent))
import subjects
from support import Lab

HERE, BIN = Path(__file__).parent, Path(sys.executable).parent
SUBJECT = """\
import faulthandler, signal, threading
from concurrent.futures import ThreadPoolExecutor

pool, both = ThreadPoolExecutor(2, "pages"), threading.Barrier(2)


def render(page):
    both.wait()
    return pool.submit(len, page).result()


def test_site():
    faulthandler.register(signal.SIGUSR1)
    signal.signal(signal.SIGUSR2, dump_with_c_stack)
    list(pool.map(render, ["index", "about"]))


def dump_with_c_stack(*_):
    faulthandler.dump_traceback()
    faulthandler.dump_c_stack()


if __name__ == "__main__":
    test_site()
"""
CHILDREN = """\
import multiprocessing, threading
children = [multiprocessing.Process(target=threading.Event().wait) for _ in range(2)]
for child in children:
    child.start()
for child in children:
    child.join()
"""


def neutral(text, folder):
    text = text.replace(folder, "/srv/app").replace(sys.prefix, "/srv/venv")
    text = text.replace(str(HERE.parent.parent), "/srv/hangcheck")
    text = text.replace(str(Path.home() / ".config"), "~/.config")
    text = re.sub(r"/tmp/[^\s:]*/(?=\w+\.c)", "", text)  # where the interpreter was built
    return re.sub(r"""[/~][^\s"'(=]*(?=/(?:lib/(?:lib)?python3|bin/python3))""", "/usr", text)


def interrupt_each(pid):
    """One after the other; a real Ctrl-C may interleave the tracebacks."""
    for process in [psutil.Process(pid), *psutil.Process(pid).children()]:
        process.send_signal(signal.SIGINT)
        time.sleep(0.5)


def hung(folder, command, look):
    """What `look` returns for a hung program, or else what the program then printed."""
    with tempfile.TemporaryFile("w+") as log:
        child = subprocess.Popen(
            command, cwd=folder, stdout=log, stderr=log, start_new_session=True
        )
        time.sleep(3)
        text = look(child.pid)
        time.sleep(1)
        os.killpg(child.pid, signal.SIGKILL)
        child.wait()
        log.seek(0)
        return text or log.read()


def tool(*words):
    return lambda pid: subprocess.run([*words, str(pid)], capture_output=True, text=True).stdout


def dumps(folder):
    Path(folder, "site_test.py").write_text(SUBJECT)
    Path(folder, "children.py").write_text(CHILDREN)
    usual, debian = [sys.executable, "site_test.py"], ["/usr/bin/python3.11-dbg", "site_test.py"]
    newest = interpreters.find_python(SpecifierSet(">=3.14")).executable
    pytest = [BIN / "pytest", "-q", "--timeout=1", "--timeout-method=thread", "site_test.py"]
    spy, gdb = [BIN / "py-spy", "dump"], ["gdb", "-batch", "-ex"]
    ways = {
        "faulthandler": (usual, lambda pid: os.kill(pid, signal.SIGUSR1)),
        "faulthandler-3.14": ([newest, "site_test.py"], lambda pid: os.kill(pid, signal.SIGUSR2)),
        "py-spy": (usual, tool(*spy, "--pid")),
        "py-spy-native": (usual, tool(*spy, "--native", "--locals", "--pid")),
        "py-spy-json": (usual, tool(*spy, "--json", "--pid")),
        "pystack": (usual, tool(BIN / "pystack", "remote")),
        "pystack-native": (usual, tool(BIN / "pystack", "remote", "--native-all")),
        "pytest-timeout": (pytest, lambda pid: None),
        "pytest-timeout-signal": ([*pytest, "--timeout-method=signal"], lambda pid: None),
        "gdb-bt": (
            usual,
            tool(*gdb, "set print frame-arguments none", "-ex", "thread apply all bt", "-p"),
        ),
        "gdb-py-bt": (debian, tool(*gdb, "thread apply all py-bt", "-p")),
        "ctrl-c": (usual, lambda pid: os.kill(pid, signal.SIGINT)),
        "ctrl-c-children": ([sys.executable, "children.py"], interrupt_each),
    }
    for name, (command, look) in ways.items():
        (HERE / f"dumps/{name}.txt").write_text(neutral(hung(folder, command, look), folder))


def replay(folder):
    for script in scenarios.built_in():
        is_wanted = not sys.argv[2:] or Path(script.path).stem in sys.argv[2:]
        if is_wanted and script.kind != scenarios.HEALTHY and not script.python:
            shutil.copy(script.path, f"{folder}/program.py")
            options = smoke.with_header_limits(
                script, Options(json="report.json", quiet=True, with_code=True)
            )
            subprocess.run(
                [BIN / "hangcheck", "run", *options.arguments(), "program.py"], cwd=folder
            )
            text = neutral(Path(folder, "report.json").read_text(), folder)
            path = HERE / f"replay/{Path(script.path).stem}.json.gz"
            path.write_bytes(gzip.compress(text.encode(), mtime=0))


def record_program(label, beside):
    """A healthy one is cut short in the middle of its wait. Tell whether a hang was proven."""
    seconds = subjects.time_to_hang(label) + 3 * bool(beside)
    if label["kind"] == "healthy":
        seconds = 3 if label["needs"] else 1
    flags = ["--end-if-stuck"] * (beside is not None or not label["file"].startswith("hangs"))
    flags = subjects.limits(label) if "fix" in label else ["--timeout", str(seconds), *flags]
    with tempfile.TemporaryDirectory() as folder:
        lab = Lab(Path(folder))
        try:
            done = subjects.run(lab, label, "--code", *flags, beside=beside)
        finally:
            lab.close()
        if not (snapshot := done.report["snapshot"]):
            print(f"{label['name']} ended before it could be recorded.")
            return False
        del snapshot["system"]  # No diagnosis reads it.
        text = neutral(json.dumps(snapshot), folder)
    subjects.recording(label["name"], beside).write_bytes(gzip.compress(text.encode(), mtime=0))
    return bool(done.diagnosis["stuck"])


def programs(_):
    """Each labelled program alone, and each quiet hang beside one of the backgrounds too."""
    quiet = [label for label in subjects.HANGS if label["file"].startswith("hangs")]
    runs = [(label, None) for label in subjects.LABELS]
    runs += [
        (label, subjects.BACKGROUNDS[zlib.crc32(label["name"].encode()) % 4])
        for label in quiet
        if label["name"] not in ("pager_repeats_last_cursor", "xla_loop_never_ends")
    ]
    runs = [run for run in runs if not sys.argv[2:] or run[0]["name"] in sys.argv[2:]]
    path = HERE / "programs/unproven.json"
    unproven = set(json.loads(path.read_text()))
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda run: record_program(*run), runs)
        for (label, beside), is_proven in zip(runs, results, strict=True):
            name = label["name"] + (f"+{beside}" if beside else "")
            is_noisy = beside or label["file"].startswith("noisy")
            if is_proven:
                unproven.discard(name)
            elif label["provable"] and name not in unproven:
                print(f"{name} was not proven." + " Add it to unproven.json?" * bool(is_noisy))
    path.write_text(json.dumps(sorted(unproven), indent=0) + "\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        {"dumps": dumps, "replay": replay, "programs": programs}[sys.argv[1]](temporary)
