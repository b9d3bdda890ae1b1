"""What is read from the user's source depends on what it does, and not on how it is spelled."""

import argparse
import asyncio
import subprocess
import tarfile
import textwrap

import pytest

from hangcheck.observe.source import hazards
from hangcheck.observe.source.file import SourceFile, source_file


def source(text):
    return SourceFile(textwrap.dedent(text).splitlines())


@pytest.mark.parametrize("step", ["n += 1", "n = n + 1", "n = 1 + n"])
def test_a_tally_is_one_however_it_is_written(step):
    assert source(f"while not done():\n {step}").scope(2, "<module>").motion_names == {"n"}


@pytest.mark.parametrize(
    ("head", "call", "paced"),
    [
        ("import time", "time.sleep(1)", True),
        ("import time as t", "t.sleep(1)", True),
        ("from time import sleep as nap", "nap(1)", True),
        ("def sleep(n): pass", "sleep(1)", False),
        ("class A: sleep = lambda: 0\ndef sleep(): pass", "a.sleep(1)", False),
    ],
)
def test_a_pause_is_known_by_what_is_called(head, call, paced):
    text = f"{head}\nwhile True:\n {call}"
    assert source(text).scope(9, "<module>").loop_at(text.count("\n") + 1).paced == paced


def test_each_site_knows_whose_variable_it_is():
    file = source("""
        def outer(given):
            kept = 1
            def inner():
                kept.set(); given.set(); shared.set(); given.part.set()
    """)
    scopes = {site.target: site.scope for site in file.sites("a.py")}
    assert scopes == {"kept": "outer", "given": "outer", "shared": "<module>", "given.part": ""}


@pytest.mark.parametrize(
    ("text", "is_stray"),
    [
        ("with a: pass", False),
        ("def release(): pass\nrelease()", False),
        ("a.acquire()\ntry: pass\nfinally: a.release()", False),
        ("if a.acquire(timeout=1):\n a.release()", False),
        ("a.release()", True),
        ("a.acquire()\nb.release()", True),
        ("if not a.acquire(timeout=1):\n a.release()", True),
        ("a.acquire(timeout=1)\na.release()", True),
        ("a.acquire()\nTimer(1, a.release)", True),
        ("getattr(a, 'release')()", True),
        ("exec('a.release()')", True),
        ("a.release(", True),
    ],
)
def test_stray_releases(text, is_stray):
    assert hazards.has_stray_release(source(text)) == is_stray


@pytest.mark.parametrize(
    ("text", "is_hidden"),
    [
        ("import sys\nsys.addaudithook(f)", True),
        ("import codecs\ncodecs.register(f)", True),
        ("import weakref\nweakref.ref(a, f)", True),
        ("class A:\n def __del__(self): self.done.set()", True),
        ("class A:\n def __del__(self): self.callback()", True),
        ("import atexit\natexit.register(f)", False),
        ("import weakref\nweakref.ref(a)", False),
        ("class A:\n def __del__(self): self.file.close()", False),
    ],
)
def test_hidden_callbacks(text, is_hidden):
    assert bool(hazards.hidden_callback(source(text))) == is_hidden


@pytest.mark.parametrize(
    ("loop", "noise"),
    [
        ("while not ready():\n n += 1\n print(n)\n sleep(n)", {"n"}),
        ("while not ready(n):\n n += 1", set()),
        ("while n < 5:\n n += 1", set()),
        ("while take():\n n += 1", set()),
        ("while True:\n try: go()\n except OSError: n += 1", {"n", "OSError"}),
        ("while not ready():\n pause = min(2 * pause, 5) + random()\n sleep(pause)", {"pause"}),
        ("while not ready():\n state = fetch()\n print(state)", set()),
        ("while at:\n page = fetch(at)\n rows.extend(page)\n at = page.next", {"rows"}),
        ("while True:\n block = read()\n if block is None: break\n rows.append(block)", set()),
    ],
)
def test_what_is_mere_motion_in_a_loop(loop, noise):
    text = f"from time import sleep\nfrom random import random\n{loop}"
    assert source(text).scope(4, "<module>").motion_names == noise


@pytest.mark.parametrize("module", [argparse, asyncio.base_events, subprocess, tarfile])
def test_any_function_of_a_large_module_can_be_studied(module):
    file = source_file(module.__file__)
    scopes = [file.scope(root.lineno, root.name) for root in file.functions]
    assert any(scope.loops for scope in scopes) and isinstance(file.motion_names, set)
