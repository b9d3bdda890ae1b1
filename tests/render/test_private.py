"""What a report holds of the user's text, and who can read it. All values are made up."""

import os
import re
import stat
import zipfile

import pytest
from support import PROVABLE

from hangcheck.model.diagnosis import Diagnosis
from hangcheck.model.report import Report
from hangcheck.observe.source.file import SourceFile
from hangcheck.observe.source.secrets import secrets_in_source
from hangcheck.render import markdown, private
from hangcheck.render.redact import Redactor

MARK = re.compile(r"mark_[a-z]+")
PROGRAM = """
import queue, local, closed, other  # mark_import
def mark_unused():
    mark_queue.put("mark_item")

def wait():
    # mark_near
    queue.Queue().get()  # mark_blamed



# mark_above
wait()  # mark_caller
# mark_below
"""


def texts_in(path):
    """By name: a saved file's text, or that of each member of a zip."""
    if not zipfile.is_zipfile(path):
        return {path.name: path.read_text()}
    with zipfile.ZipFile(path) as archive:
        return {f"{path.name}/{name}": archive.read(name).decode() for name in archive.namelist()}


def saved(lab):
    [folder] = lab.folders()
    return {name: text for path in folder.iterdir() for name, text in texts_in(path).items()}


def marks(*texts):
    return {mark for text in texts for mark in MARK.findall(text)}


@pytest.fixture
def project(lab):
    for name in ("local", "closed", "other"):
        lab.write(f"# mark_{name}", f"{name}.py")
    lab.write("local.py\n", ".gitignore")
    lab.call("git", "init", "-q")
    (lab.path / "closed.py").chmod(0o600)
    (lab.path / lab.write("")).chmod(0o644)
    (lab.path / "other.py").chmod(0o644)
    return lab


def test_every_format_holds_only_what_the_markdown_shows(project):
    done = project.run(PROGRAM)
    texts = saved(project)
    shown = marks(texts["report.md"])
    assert shown == {"mark_near", "mark_blamed", "mark_caller"}
    assert marks(*texts.values(), str(done.report)) == shown


def test_code_adds_the_modules_but_no_private_one_and_can_be_taken_out_again(project):
    project.run(PROGRAM, "--code")
    found = marks(*saved(project).values())
    assert {"mark_other", "mark_item"} <= found and not {"mark_local", "mark_closed"} & found
    project.hangcheck("report", "--no-code", "hangcheck-reports", "-o", "plain.zip")
    found = marks(*texts_in(project.path / "plain.zip").values())
    assert found == {"mark_near", "mark_blamed", "mark_caller"}


def test_an_ignored_module_stays_out_behind_a_link_or_in_a_clone_of_its_own(project):
    (project.path / "other.py").unlink()
    (project.path / "other.py").symlink_to("local.py")
    project.call("git", "init", "-q", "vendor")
    project.write("# mark_vendor", "vendor/tool.py")
    project.write("local.py\nvendor/\n", ".gitignore")
    project.run("import vendor.tool" + "\n" * 5 + PROGRAM, "--code")
    found = marks(*saved(project).values())
    assert "mark_item" in found and not {"mark_local", "mark_vendor"} & found


def test_new_files_are_private_and_an_old_one_keeps_its_mode(lab):
    (lab.path / lab.write("", "old.xml")).chmod(0o664)
    lab.run(PROVABLE, "--junit", "old.xml", preexec_fn=lambda: os.umask(0))
    [folder] = lab.folders()
    paths = (folder, folder / "report.zip", lab.path / "old.xml")
    assert [stat.S_IMODE(path.stat().st_mode) for path in paths] == [0o700, 0o600, 0o664]


@pytest.mark.parametrize(
    "code",
    [
        'SECRET_KEY = (\n    "fake1part"\n    "fake2part"\n)',
        'API_KEYS = [\n    "fake1value",\n    "fake2value",\n]',
        'db = {\n    "password": (\n        b"fake1value"\n    ),\n}',
        'token = os.environ.get(\n    "TOKEN",\n    "fake1value",\n)',
        'run([\n    "sshpass",\n    "-p",\n    "fake1value",\n])',
        'run(["redis-cli", "-a", "fake1value"])',
        'SECRET_KEY = base64.b64decode(\n    "fake1value".strip()\n)',
        'API_KEY = (\n    f"fake1value{suffix}"\n)',
        'HTTPBasicAuth(\n    "bob",\n    "fake1value",\n)',
        'add_argument(\n    "--password",\n    default="fake1value",\n)',
        'run(["tool", "--api-keys", "fake1value", "fake2value"])',
        'passwords = ["fakeword"]',
    ],
)
def test_a_secret_is_masked_however_its_lines_are_broken(code):
    redactor = Redactor(
        secrets_in_source(SourceFile(code.split("\n"))), "/users/ada", "ada", "box7"
    )
    assert "fake" not in "".join(redactor.text(line, code=True) for line in code.split("\n"))


def test_a_word_under_a_secret_name_is_still_a_name_elsewhere():
    redactor = Redactor(
        secrets_in_source(SourceFile(['auth = "session"'])), "/users/ada", "ada", "box7"
    )
    assert redactor.text("session.close()", code=True) == "session.close()"
    assert redactor.text("session.py", path=True) == "session.py"


def test_a_secret_in_an_exception_or_in_a_childs_arguments(lab):
    lab.write("fake1value fake2value", "words")
    code = """
        import queue, subprocess, threading
        def sign_in(account):
            raise OSError("refused: " + account["password"])
        def main(api_key):
            child = subprocess.Popen(["sh", "-c", "read line", api_key], stdin=subprocess.PIPE)
            queue.Queue().get()
        threading.Thread(target=sign_in, args=({"password": open("words").read(10)},)).start()
        main(open("words").read()[11:])
    """
    lab.run(code, "--stall", "1")
    text = "".join(saved(lab).values())
    assert "refused: ***" in text and "read line" in text and "fake" not in text


def test_the_output_of_a_run_that_ends_by_itself_is_masked_too(lab):
    lab.write('API_KEY = "plum-walrus-4471"', "settings.py")
    done = lab.run("import settings; print(settings.API_KEY)", "--capture")
    assert (done.out, done.report["output"]) == ("plum-walrus-4471\n", "***\n")


@pytest.mark.parametrize(("character", "is_shown"), [("a", True), ("\N{SNAKE}", False)])
def test_the_output_is_saved_only_if_the_markdown_has_room_for_it(character, is_shown):
    output = f"{character * 99}\n" * 150
    report = Report(1, "hung", Diagnosis("unknown", "unknown", "It waits."), output=output)
    assert (output in markdown.render(report)) == is_shown
    assert private.shown_only(report).output == (output if is_shown else "")
