"""Native stacks with no stop: against pystack's, and on files that are damaged."""

import os
import random
import re

import pytest
from support import PYTHON, READY, SCENARIOS, until

from hangcheck.observe import tools
from hangcheck.observe.native.elf import DAMAGED_FILE_ERRORS, Elf
from hangcheck.observe.native.rules import NoRule, rule_at
from hangcheck.observe.observer import Observer
from hangcheck.observe.platform import new_tree

pytestmark = pytest.mark.skipif(os.uname().machine != "x86_64", reason="it unwinds only x86-64")

LIBRARY = """
#include <sys/epoll.h>
namespace deep {
__attribute__((noinline)) int rest(int fd) {
    epoll_event events[9];
    return epoll_wait(fd, events, 9, -1) + 1;
}
__attribute__((noinline)) int grow(int n) {
    volatile char *room = (char *)__builtin_alloca(n);
    return rest(epoll_create1(0)) + room[0];
}
}
extern "C" int enter() { return deep::grow(5000) + 1; }
"""
CALLER = f"import ctypes\nlibrary = ctypes.CDLL('./deep.so')\n{READY}library.enter()\n"


def built(lab, *flags):
    source = lab.write(LIBRARY, "deep.cpp")
    assert lab.call("g++", "-shared", "-fPIC", *flags, source, "-o", "deep.so").status == 0
    return lab.path / "deep.so"


@pytest.mark.parametrize("flags", ["-O0", "-O2 -fno-omit-frame-pointer -fno-schedule-insns2"])
def test_a_wait_that_a_stop_would_break_gets_its_frames_and_goes_on(lab, flags):
    built(lab, *flags.split())
    child = lab.stuck(CALLER)
    frames = _stacks(child.pid)[child.pid]
    assert [name for name in frames if "deep::" in name] == ["deep::rest(int)", "deep::grow(int)"]
    assert frames[0] == "epoll_wait" and "_PyEval_EvalFrameDefault" in frames
    assert child.poll() is None


@pytest.mark.parametrize(
    "flags",
    ["-O2", "-fno-asynchronous-unwind-tables -fno-exceptions"],
    ids=["the frame's size is only in a register", "no rules"],
)
def test_there_is_no_stack_rather_than_half_of_one(lab, flags):
    built(lab, *flags.split())
    assert _stacks(lab.stuck(CALLER).pid) == {}


def _stacks(pid):
    observer = Observer(new_tree(pid), "/")
    return observer.inspector.read_native_stacks(observer.take_snapshot().processes[0])


@pytest.mark.slow
def test_jax_gets_its_proof_with_no_stop_and_the_frames_that_pystack_gives(lab):
    command = lab.command((SCENARIOS / "pure_callback.py").read_text())
    done = lab.call(*command)
    assert done.verdict == ("hung", "callback-deadlock", "proven")
    assert not any(name.startswith("pystack") for name in done.report["dumps"])
    child = lab.start(PYTHON, "program.py")
    until(
        lambda: sum("Semaphore::Acquire" in str(s) for s in _stacks(child.pid).values()) == 2, 120
    )
    ours, theirs = _stacks(child.pid), tools.run_pystack(child.pid, 120)
    for tid, frames in ours.items():
        assert _xla(frames)[:8] == _xla(theirs[tid])[:8]
    assert ours.keys() == theirs.keys()


def _xla(frames):
    return [found[0] for frame in frames if (found := re.match(r"xla::[\w:]+", frame))]


def test_a_damaged_file_is_refused(lab):
    path, chance = built(lab, "-O2"), random.Random(1)
    whole, outcomes = path.read_bytes(), set()
    start, _ = Elf(str(path)).find_symbols([b"enter"])[b"enter"]
    for _ in range(400):
        data = bytearray(whole)
        for _ in range(60):
            data[chance.randrange(len(data))] = chance.randrange(256)
        path.unlink()
        path.write_bytes(data)
        try:
            elf = Elf(str(path))
            outcomes.add(
                elf.function_names([rule_at(elf, start + 5).function]).get(start) == "enter"
            )
        except (NoRule, *DAMAGED_FILE_ERRORS):
            outcomes.add("refused")
    assert outcomes >= {True, "refused"}
