"""The manual's links lead somewhere, its commands are accepted, and its examples run."""

import re
import shlex

import pytest
import typer
from support import PROVABLE, PYTHON, RING, TESTS

from hangcheck.cli.app import COMMANDS, build

DUMP = 'Thread 0x01 (most recent call first):\n  File "/srv/app.py", line 3 in main\n'
ROOT = TESTS.parent
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("skills/*/*.md")])


def anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists() and (not anchor or anchor in anchors(target)), (path, anchor)


def test_each_command_line_is_accepted():
    text = "\n".join(page.read_text() for page in PAGES).replace("\\\n", "")
    blocks = "".join(re.findall(r"```sh\n(.*?)```", text, re.DOTALL))
    lines = re.findall(rf"hangcheck ((?:{'|'.join(COMMANDS)})\b.*)", blocks)
    assert len(lines) > 40
    root = typer.main.get_command(build())
    for line in lines:
        command, words = root, shlex.split(re.sub(r'"\$\(.*\)"', "4107", line), comments=True)
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        # Parsing runs no command, and fails on an option that the command lacks.
        command.make_parser(typer.Context(command, **command.context_settings)).parse_args(words)


def test_the_readme_shows_what_its_example_prints(lab):
    shown = " ".join((ROOT / "README.md").read_text().split())
    lab.write((ROOT / "docs/runner.py").read_text(), "runner.py")
    found = lab.hangcheck("run", "--json", "result.json", "runner.py").diagnosis
    assert f"hangcheck: {found['state']} · {found['kind']} ·" in shown
    assert found["summary"] in shown and found["fixes"][0] in shown


def examples(page, heading=""):
    text = (TESTS.parent / "docs" / page).read_text()
    return re.findall(r"```(\w+)\n(.*?)```", text[text.index(heading) :], re.DOTALL)


@pytest.mark.slow
def test_the_api_and_the_settings(lab):
    lab.write(PROVABLE, "train.py")
    lab.write(DUMP, "ci.log")
    *programs, (_, settings) = examples("python.md")
    expected = ["hung lock-cycle train.py:7\n", "sleep", "orphaned-wait\n"]
    for (_, code), words in zip(programs, expected, strict=True):
        done = lab.call(PYTHON, lab.write(code))
        assert (done.status, done.err) == (0, "") and words in done.out
    lab.write(settings, "pyproject.toml")
    assert lab.hangcheck("run", "train.py").status == 124
    assert list(lab.path.glob("build/hangs/*-train/report.md"))


@pytest.mark.slow
def test_pytest(lab):
    brought, command, settings, marked, *_ = (code for _, code in examples("ci.md", "## pytest"))
    lab.write(f"{marked}{RING}def test_ring(): ring()", "test_it.py")
    by_option = lab.call("sh", "-c", command)
    by_run = lab.call("sh", "-c", brought.splitlines()[0])
    lab.write(settings, "pyproject.toml")
    for done in (by_run, by_option, lab.call("pytest")):
        assert "1 failed, 2 passed" in done.out and "stuck for good · lock-cycle" in done.out
