"""The zip has all that it takes to see the hang elsewhere, and no more."""

import json
import shutil
import zipfile

import pytest
from support import one_line

TOKEN = "ghp_" + "a1B2c3D4e5" * 3 + "F6g7H8"
MAIN = "import sys, yaml\nfrom shop import stock\nstock.count(sys.argv[1])\n"
STOCK = f"""import threading
KEY = "{TOKEN}"
lock = threading.Lock()
def count(name):
    with lock, lock: pass
"""


def packed(lab, *flags):
    (lab.path / "shop").mkdir()
    for name, text in {"__init__": "", "stock": STOCK, "unused": "x = 1"}.items():
        lab.write(text, f"shop/{name}.py")
    lab.write(MAIN, "main.py")
    lab.write("", "__editable___shop_finder.py")
    who = ["-c", "user.name=A", "-c", "user.email=a@example.org"]
    for words in (["init"], ["add", "."], [*who, "commit", "-m", "Start"]):
        assert lab.call("git", *words).status == 0
    lab.write(MAIN + "# edited\n", "main.py")
    lab.write("import __editable___shop_finder", "sitecustomize.py")
    done = lab.hangcheck("run", *flags, "main.py", "nails", env={"PYTHONPATH": str(lab.path)})
    with zipfile.ZipFile(lab.folders()[0] / "report.zip") as archive:
        return done, {name: archive.read(name).decode() for name in archive.namelist()}


def test_it_has_the_imported_modules_and_pins_and_the_commit(lab):
    done, members = packed(lab, "--code")
    own = {"main.py", "shop/__init__.py", "shop/stock.py"}
    assert {name[8:] for name in members if name.startswith("project/")} == own
    assert all(name in done.err.partition("your code")[2] for name in own)
    assert [pin.partition("==")[0] for pin in members["requirements.txt"].split()] == ["pyyaml"]
    commit = lab.call("git", "rev-parse", "HEAD").out.strip()
    assert f"{commit}, with uncommitted changes" in members["README.txt"]
    assert "python main.py nails" in members["README.txt"] and "cores: " in members["README.txt"]
    assert not any(TOKEN in text for text in members.values())


def test_by_default_it_has_no_code_and_says_what_to_ask_for(lab):
    _, members = packed(lab)
    assert not any(name.startswith("project/") for name in members)
    assert "--code" in one_line(lab.hangcheck("run", "--yes", lab.folders()[0] / "report.zip"))


def test_nothing_runs_until_the_user_agrees(lab):
    packed(lab, "--code")
    done = lab.hangcheck("run", lab.folders()[0] / "report.zip")
    assert done.status == 125 and "--yes" in done.err and len(lab.folders()) == 1
    assert "python main.py nails" in done.err and "pyyaml==" in done.err


@pytest.mark.slow
def test_a_zip_that_leads_outside_is_refused(lab):
    report = json.loads(packed(lab, "--code")[1]["report.json"])
    for change in (
        {"code": {"../out.py": ""}},
        {"provides": {"--index-url=http://localhost": []}},
        {"command": ["../../bin/sh"]},
    ):
        changed = report | {"project": report["project"] | change}
        with zipfile.ZipFile(lab.path / "other.zip", "w") as archive:
            archive.writestr("report.json", json.dumps(changed))
        assert "not as hangcheck writes" in one_line(lab.hangcheck("run", "--yes", "other.zip"))


@pytest.mark.slow
def test_it_hangs_where_the_project_is_not(lab):
    packed(lab, "--code")
    shutil.copy(lab.folders()[0] / "report.zip", lab.path)
    shutil.rmtree(lab.path / "shop")
    (lab.path / "main.py").unlink()
    done = lab.hangcheck("run", "--yes", "--json", "result.json", "report.zip", seconds=600)
    assert done.verdict == ("hung", "self-deadlock", "proven")
    assert done.diagnosis["blame"]["file"] == "shop/stock.py"
