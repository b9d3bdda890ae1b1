import ast
import shutil
from pathlib import Path

import pytest
from support import PYTHON

from hangcheck import agent
from hangcheck.observe.cpython import layout


def test_it_adds_no_thread_and_imports_next_to_nothing(lab):
    code = "import os, sys; print(len(os.listdir('/proc/self/task')), *sys.modules)"
    threads, *modules = lab.run(code).out.split()
    added = set(modules) - set(lab.call(PYTHON, "program.py").out.split())
    assert threads == "1" and added <= {
        "_posixsubprocess",
        "faulthandler",
        "gc",
        "ctypes",
        "_ctypes",
        "struct",
        "_struct",
        "types",
        "ctypes._endian",
    }


@pytest.mark.parametrize("name", [agent.MODULE, agent.CHILDREN, agent.PAST, "sitecustomize"])
def test_it_is_python_3_7(name):
    with open(f"{agent.FOLDER}/{name}.py") as file:
        assert ast.parse(file.read(), feature_version=(3, 7)).body


@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
def test_under_yama_each_process_names_the_watchdog(lab):
    env = agent.environment_with_agent({}, agent.settings_variable(str(lab.path), ptracer=4242))
    done = lab.call(
        "strace",
        "-f",
        "-e",
        "trace=prctl",
        PYTHON,
        "-c",
        "import os; os.fork() and os.wait()",
        env=env,
    )
    assert done.err.count("prctl(PR_SET_PTRACER, 4242") == 2


def test_workers_that_a_pool_ends_on_purpose_are_no_deaths(lab):
    code = (
        "import multiprocessing as m, time\nwith m.Pool(2) as p: p.apply_async(time.sleep, "
        "(9,)); time.sleep(0.2)\n"
    )
    assert lab.run(code + "m.Queue().get()").diagnosis["kind"] == "orphaned-wait"


def test_the_agent_knows_the_newest_release_that_is_read():
    source = Path(agent.FOLDER, f"{agent.MODULE}.py").read_text()
    assert f"_NEWEST_READABLE_PYTHON = (3, {layout.ALL_LAYOUTS[-1].minor})" in source
