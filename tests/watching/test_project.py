"""The user's project: its environment, its installed packages and its settings."""

import json
import re
import sys

import pytest
from support import PROVABLE, PYTHON, one_line

from hangcheck.errors import HangcheckError
from hangcheck.observe.files import Files
from hangcheck.render.publish import _slug
from hangcheck.watching import launch, settings
from hangcheck.watching.options import Options, parse_run

FOLDER, VCS = {"url": "file:///src", "dir_info": {}}, {"url": "ssh://x", "vcs_info": {"vcs": "git"}}


def install(site, project, module, origin=None, installer="pip", code=""):
    (info := site / f"{project}-1.0.dist-info").mkdir(parents=True)
    (info / "RECORD").write_text(f"{module}.py,,\n")
    (info / "INSTALLER").write_text(installer)
    (site / f"{module}.py").write_text(code)
    if origin:
        (info / "direct_url.json").write_text(origin if origin == "{" else json.dumps(origin))


@pytest.mark.parametrize(
    ("module", "origin", "installer", "own", "is_own"),
    [
        ("shop", FOLDER, "pip", (), True),
        ("shop", VCS, "uv", (), True),
        ("shop", None, "pip", (), False),
        ("shop", "{", "pip", (), False),
        ("shop", {"url": "file:///x.whl", "archive_info": {}}, "pip", (), False),
        ("shop", FOLDER, "conda", (), False),
        ("jax", FOLDER, "pip", (), False),
        ("shop", None, "pip", ("shop",), True),
        ("shop", None, "pip", ("Acme-Shop",), True),
        ("shop", None, "pip", ("sho",), False),
    ],
)
def test_whose_an_installed_file_is(tmp_path, module, origin, installer, own, is_own):
    install(site := tmp_path / "site-packages", "acme_shop", module, origin, installer)
    assert Files("/", own).frame(f"{site}/{module}.py", 1, "f").user == is_own


def test_own_moves_the_blame_into_a_package(lab):
    install(site := lab.path / "site-packages", "shop", "shop", code=PROVABLE)
    done = lab.run("import shop", "--own", "shop", env={"PYTHONPATH": str(site)})
    assert done.diagnosis["blame"]["file"] == "site-packages/shop.py"


@pytest.mark.parametrize(
    ("variables", "chosen"),
    [
        ({}, ".venv"),
        ({"VIRTUAL_ENV": "active"}, "active"),
        ({"CONDA_PREFIX": "active", "CONDA_DEFAULT_ENV": "work"}, "active"),
        ({"CONDA_PREFIX": "active", "CONDA_DEFAULT_ENV": "base"}, ".venv"),
    ],
)
def test_which_python_runs_a_script(tmp_path, monkeypatch, variables, chosen):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("os.environ", variables)
    for name in (".venv", "active"):
        (tmp_path / name / "bin").mkdir(parents=True)
        (tmp_path / name / "bin/python").symlink_to(PYTHON)
    assert launch.active_python().endswith(f"{chosen}/bin/python")


@pytest.fixture
def project(tmp_path, monkeypatch):
    (tmp_path / "src/deep").mkdir(parents=True)
    (tmp_path / "src/pyproject.toml").write_text('[project]\ndependencies = ["hangcheck"]\n')
    monkeypatch.chdir(tmp_path / "src/deep")
    return tmp_path / "pyproject.toml"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_settings_and_the_command_line_over_them(project, encoding):
    text = '[tool.hangcheck]\r\nstall = "5m"\r\ntimeout = 90\r\nown = ["shop"]\r\nout = "hangs"\r\n'
    project.write_bytes(f"{text}capture = true\r\nno-agent = true\r\n".encode(encoding))
    found = Options(90, 300, out="../../hangs", capture=True, with_agent=False, own=("shop",))
    assert settings.for_run({}) == found
    _, given = parse_run(["--stall=0", "--no-capture", "--agent", "--own", "bank", "x"])
    assert settings.for_run(given) == Options(90, out="../../hangs", own=("bank",))


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("stal = 5", "stal is not a setting; the nearest is 'stall'"),
        ("end_if_stuck = true", "the nearest is 'end-if-stuck'"),
        ('stall = "soon"', "stall = 'soon' is not a duration"),
        ("stall = true", "is not a duration"),
        ("timeout = -1", "is not a duration"),
        ('capture = "yes"', "capture = 'yes' is not true or false"),
        ("own = [1]", 'is not a list such as ["shop"]'),
        ("out = 3", "is not a path"),
        ("stall = ", "is not valid TOML"),
    ],
)
def test_a_bad_setting_names_the_file_and_the_key(project, line, words):
    project.write_text(f"[tool.hangcheck]\n{line}\n")
    with pytest.raises(HangcheckError, match=f"^{project}.*{re.escape(words)}"):
        settings.read()


def test_any_valid_toml_is_read(project):
    text = (
        'text = "one\u2028line"\n[tool]\nhangcheck = {\n kill-after = "1m",\n no-code = false,\n}'
    )
    project.write_bytes(text.encode())
    assert settings.for_run({}) == Options(kill_after=60, with_code=True)


def test_a_bad_setting_starts_nothing(lab):
    lab.write("[tool.hangcheck]\nstal = 1", "pyproject.toml")
    assert "stall" in one_line(lab.hangcheck("run", "touch", "ran"))
    assert not (lab.path / "ran").exists()


def test_a_plain_run_loads_no_parser_or_model_for_a_project_without_settings(lab):
    lab.write('[project]\nname = "shop"', "pyproject.toml")
    done = lab.call(sys.executable, "-X", "importtime", "-m", "hangcheck", "run", "true")
    assert done.status == 0 and not re.search(r"\b(tomli|typer|dataclasses|logging)\b", done.err)


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("python -m shop.worker -c 3", "shop.worker"),
        ("python3 -um shop", "shop"),
        ("uv run python -mshop", "shop"),
        ("python -c 1", "inline"),
        ("python train.py -m x", "train"),
        ("pytest tests/test_a.py::test_b", "test_a"),
        ("sh -c x", "sh"),
    ],
)
def test_the_folder_is_named_after_the_program(command, name):
    assert _slug(command.split()) == name


def test_reports_stay_out_of_git_status(lab):
    lab.call("git", "init", "-q")
    lab.run(PROVABLE)
    assert lab.folders() and "hangcheck" not in lab.call("git", "status", "--short").out
