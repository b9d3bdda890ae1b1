"""`hangcheck run --pytest`, where hangcheck is not installed."""

import pytest
from support import BIN, MENDER, PYTHON, RING, one_line

UV = BIN / "uv"
TESTS = RING + "def test_ring(): ring()\ndef test_next(): pass\n"
UNTOUCHED = """
import os, subprocess, sys
def test_it(tmp_path):
    assert not {"PYTHONPATH", "HANGCHECK_PYTEST", "HANGCHECK_AGENT"} & set(os.environ)
    assert "hangcheck" not in subprocess.getoutput("echo $PYTHONPATH")
    (tmp_path / "test_inner.py").write_text("def test_inner(request): print(request.config.pluginmanager.has_plugin('hangcheck-session'))")
    inner = subprocess.run([sys.executable, "-m", "pytest", "-s", tmp_path], capture_output=True)
    assert b"False" in inner.stdout
"""  # noqa: E501
LAUNCHERS = {
    "tox": ("tox.ini", "[testenv]\nskip_install = true\ndeps = pytest\ncommands = pytest", "tox"),
    "nox": (
        "noxfile.py",
        "import nox\n@nox.session(venv_backend='uv')\ndef tests(s):\n"
        " s.install('pytest'); s.run('sh', '-c', 'pytest', external=True)",
        "nox",
    ),
}


def environment(lab, python, *packages):
    assert lab.call(UV, "venv", "-q", "-p", python, ".env").status == 0
    done = lab.call(UV, "pip", "install", "-q", "-p", ".env/bin/python", *packages)
    assert done.status == 0, done.err
    return lab.path / ".env/bin"


def assert_one_fails_alone(lab, *command, flags=(), state="stuck for good"):
    done = lab.hangcheck("run", "--pytest", *flags, "--", *command)
    said = done.out + done.err
    assert done.status == 1 and "1 failed, 1 passed" in said, said
    assert f"{state} · lock-cycle" in said and "test_it.py::test_ring" in said
    assert len(lab.folders()) == 1 and not lab.survivors()
    return said


@pytest.mark.slow
def test_on_every_python(lab, python):
    lab.write(TESTS, "test_it.py")
    assert_one_fails_alone(lab, environment(lab, python.executable, "pytest") / "pytest")


@pytest.mark.slow
def test_under_xdist_and_coverage(lab):
    lab.write(TESTS, "test_it.py")
    folder = environment(lab, PYTHON, "pytest", "pytest-xdist", "pytest-cov")
    said = assert_one_fails_alone(lab, folder / "pytest", "-n", "2", "--cov")
    assert "TOTAL" in said and "session.py" not in said


@pytest.mark.slow
@pytest.mark.parametrize("name", LAUNCHERS)
def test_through_a_runner(lab, name):
    file, text, program = LAUNCHERS[name]
    lab.write(TESTS, "test_it.py"), lab.write(text, file)
    assert_one_fails_alone(lab, environment(lab, PYTHON, program) / program)


@pytest.mark.slow
def test_through_uv_run_with_a_stall_for_each_test(lab):
    lab.write(TESTS.replace(RING, RING + MENDER), "test_it.py")
    command = [UV, "run", "-q", "--isolated", "--no-project", "--with", "pytest", "pytest"]
    assert_one_fails_alone(lab, *command, flags=["--stall", "5"], state="likely stuck")


@pytest.mark.slow
def test_beside_an_installed_copy_a_test_sees_nothing_of_it(lab):
    lab.write(UNTOUCHED, "test_it.py")
    done = lab.hangcheck("run", "--pytest", "--", "pytest", "--hangcheck-stall=1m")
    assert done.status == 0 and "hangcheck:" not in done.err, done.out


def test_it_says_so_if_no_pytest_came(lab):
    done = lab.hangcheck("run", "--pytest", "--", "true")
    assert done.status == 0 and "--pytest had no effect" in done.err


@pytest.mark.parametrize("flag", ["--no-agent", "--events=events"])
def test_options_that_do_not_go_with_it(lab, flag):
    assert "--pytest" in one_line(lab.hangcheck("run", "--pytest", flag, "--", "true"))


@pytest.mark.slow
@pytest.mark.parametrize("workers", ["0", "1"])
def test_a_plain_run_names_the_test(lab, workers):
    lab.write(TESTS, "test_it.py")
    flags = ["--stall", "5", "--json", "result.json"]
    done = lab.hangcheck("run", *flags, "--", "pytest", "-n", workers)
    assert done.status == 124 and "test_it.py::test_ring" in done.err
    assert done.diagnosis["blame"]["file"] == "test_it.py"
