"""Start hangcheck and subject programs for real, and clean up after them."""

import contextlib
import json
import os
import pty
import select
import signal
import subprocess
import sys
import textwrap
import time
from dataclasses import dataclass
from pathlib import Path

import psutil
import pytest

TESTS = Path(__file__).parent
DATA, SCENARIOS = TESTS / "data", TESTS.parent / "scenarios"
BIN = Path(sys.executable).parent
HANGCHECK = [str(BIN / "hangcheck")]
PYTHON = sys.executable
EAGER = [PYTHON, "-P", str(TESTS / "eager.py")]

READY = "open('ready', 'w').close()\n"
RING = """
import threading, time
a, b, both = threading.Lock(), threading.Lock(), threading.Barrier(2)
def take(first, second):
    with first:
        both.wait()
        with second:
            pass
def ring():
    threading.Thread(target=take, args=(b, a), name="other", daemon=True).start()
    take(a, b)
"""
HEARTBEAT = """
def beat():
    while True:
        time.sleep(0.1)
threading.Thread(target=beat, daemon=True).start()
"""
PROVABLE = RING + READY + "ring()\n"
# This ticker could release one of the locks, so a ring beside it has no proof.
MENDER = HEARTBEAT.replace("(0.1)", "(0.1); time.time() < 0 and a.release()")
LIKELY = RING + MENDER + READY + "ring()\n"
RING_LINE = 7


def one_quick(cases):
    """The cases of a parametrised test, with all but the first left to the slow tests."""
    first, *rest = cases
    values = (case if isinstance(case, tuple) else (case,) for case in rest)
    return [first, *(pytest.param(*value, marks=pytest.mark.slow) for value in values)]


def until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
    return value


def survives(child):
    """Still running well after the time in which a proof comes."""
    with contextlib.suppress(subprocess.TimeoutExpired):
        child.wait(2.5)
    assert child.poll() is None, child.communicate()


@dataclass
class Done:
    status: int
    out: str
    err: str
    report: dict | None

    @property
    def diagnosis(self):
        return self.report["diagnosis"]

    @property
    def verdict(self):
        return self.report["outcome"], self.diagnosis["kind"], self.diagnosis["certainty"]

    @property
    def line(self):
        return self.diagnosis["blame"]["line"]


class Lab:
    """A working folder, and the processes started in it."""

    def __init__(self, path):
        self.path, self.program = path, HANGCHECK
        """What `run` takes for hangcheck."""
        self._children = []
        dropped = (
            "GITHUB_",
            "PYTEST_",
            "VIRTUAL_ENV",
            "CONDA_PREFIX",
            "PYTHONUNBUFFERED",
            "NO_COLOR",
        )
        self.env = {k: v for k, v in os.environ.items() if not k.startswith(dropped)}
        self.env |= {"HANGCHECK_DEBUG": "1", "LAB": str(path)}
        self.env["PATH"] = f"{BIN}{os.pathsep}{self.env['PATH']}"

    def write(self, code, name="program.py"):
        (self.path / name).write_text(textwrap.dedent(code))
        return name

    def start(self, *words, env=None, **options):
        options = {
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.PIPE,
            "text": True,
            "errors": "replace",
            "start_new_session": True,
        } | options
        child = subprocess.Popen(
            [*map(str, words)], cwd=self.path, env=self.env | (env or {}), **options
        )
        self._children.append(child)
        return child

    def finish(self, child, given=None, seconds=120):
        out, err = child.communicate(given, timeout=seconds)
        path = self.path / "result.json"
        report = json.loads(path.read_text()) if path.exists() else None
        path.unlink(missing_ok=True)
        return Done(child.returncode, out, err, report)

    def call(self, *words, given=None, seconds=120, **options):
        if given is not None:
            options["stdin"] = subprocess.PIPE
        return self.finish(self.start(*words, **options), given, seconds)

    def hangcheck(self, *words, **options):
        return self.call(*HANGCHECK, *words, **options)

    def command(self, code, *flags, python=(PYTHON,)):
        return [
            *self.program,
            "run",
            "--json",
            "result.json",
            *flags,
            "--",
            *python,
            self.write(code),
        ]

    def run(self, code, *flags, python=(PYTHON,), **options):
        return self.call(*self.command(code, *flags, python=python), **options)

    def wait_ready(self):
        until((self.path / "ready").exists)

    def stuck(self, code, python=PYTHON, **options):
        """A program on its own, once its main thread has come to rest."""
        child = self.start(python, self.write(code), **options)
        self.wait_ready()
        self.wait_at_rest(child.pid)
        return child

    def wait_at_rest(self, pid):
        looks = []

        def rests():
            looks.append(Path(f"/proc/{pid}/schedstat").read_text())
            return len(looks) > 10 and looks[-1] == looks[-10]

        until(rests)

    def folders(self):
        return sorted(self.path.glob("hangcheck-reports/*"))

    def survivors(self):
        """Live processes started from this lab, known by its mark in their environment."""
        found = []
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                if process.environ().get("LAB") == str(self.path):
                    found.append(process)
        return found

    def close(self):
        for process in self.survivors():
            with contextlib.suppress(psutil.Error):
                process.send_signal(signal.SIGKILL)
        for child in self._children:
            child.kill()
            child.wait()
            for stream in filter(None, (child.stdin, child.stdout, child.stderr)):
                with contextlib.suppress(OSError):
                    stream.close()


class Terminal:
    def __init__(self, lab, *words):
        self.fd, other = pty.openpty()
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), other)
        command = ["setsid", "--ctty", *words]
        self.child = lab.start(
            *command, start_new_session=False, env={"PS1": "$ ", "TERM": "xterm"}, **streams
        )
        os.close(other)
        self.text = ""

    def type(self, keys):
        os.write(self.fd, keys.encode())

    def expect(self, wanted):
        while wanted not in self.text:
            assert select.select([self.fd], [], [], 30)[0], f"no {wanted!r} in {self.text!r}"
            self.text += os.read(self.fd, 4096).decode(errors="replace")
        before, _, self.text = self.text.partition(wanted)
        return before


def one_line(done, status=125):
    """The message of a refusal, which must be a single line."""
    assert done.status == status, done
    assert len(done.err.splitlines()) == 1 and "internal error" not in done.err, done.err
    return done.err
