import json
import re
import zipfile

import pytest
from support import DATA, PROVABLE, TESTS, one_line

from hangcheck.cli.app import COMMANDS, invoke
from hangcheck.durations import parse_duration
from hangcheck.watching import options

SAMPLE = DATA / "format-1.json"


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ("run", 125, "no command"),
        ("run no-such-program", 127, "not found"),
        ("run absent.py", 127, "no such file"),
        ("run /dev/null", 126, "permission denied"),
        ("run --timeout soon touch started", 125, "not a duration"),
        ("run --stall=-1 touch started", 125, "not a duration"),
        ("run --json absent/r.json touch started", 125, "no folder"),
        ("run --junit . touch started", 125, "not a file"),
        ("run --out /proc/x touch started", 125, "cannot write --out"),
        ("run --timout 1 touch started", 125, "--timeout"),
        ("scenario run pure-calback", 125, "did you mean pure-callback?"),
        ("repeat -n 0 true", 125, "-n"),
        ("repeat --cpus 9999 true", 125, "core counts"),
        ("repeat no-such-program", 125, "not found"),
        ("matrix --env X lock-cycle", 125, "NAME=A,B"),
        ("attach", 125, "either a PID"),
        ("report absent.json", 125, "No such file"),
        ("frobnicate", 125, "No such command"),
    ],
)
def test_bad_input(lab, words, status, message):
    assert message in one_line(lab.hangcheck(*words.split()), status)
    assert list(lab.path.iterdir()) == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "damaged"),
        ("[1]", "not a hangcheck report"),
        ('{"format": 99}', "upgrade hangcheck"),
        ('{"format": 1, "outcome": "fine", "diagnosis": null}', "outcome"),
        (SAMPLE.read_text()[:2000], "damaged"),
        (SAMPLE.read_text().replace('"parent": 0', '"parent": 70'), "chain"),
    ],
    ids=range(6),
)
def test_a_damaged_report(lab, text, message):
    assert message in one_line(lab.hangcheck("report", lab.write(text, "r.json")))


@pytest.mark.slow
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le"])
def test_a_report_reads_the_same_from_windows(lab, encoding):
    (lab.path / "r.json").write_bytes(SAMPLE.read_text().replace("\n", "\r\n").encode(encoding))
    assert lab.hangcheck("report", "r.json").out == lab.hangcheck("report", SAMPLE).out != ""


@pytest.mark.slow
def test_each_format_is_made_again_from_the_folder_or_the_zip(lab):
    done = lab.run(PROVABLE, "--junit", "run.xml", "--quiet")
    assert done.err == "" and "stuck for good · lock-cycle" in (lab.path / "run.xml").read_text()
    [folder] = lab.folders()
    for form in ("md", "html", "json"):
        assert (
            lab.hangcheck("report", folder / "report.zip", "--format", form).out
            == (folder / f"report.{form}").read_text()
        )
    lab.hangcheck("report", "hangcheck-reports", "--format", "zip", "-o", "again.zip")
    with zipfile.ZipFile(lab.path / "again.zip") as archive:
        assert {name.partition("/")[0] for name in archive.namelist()} == {
            "report.md",
            "report.html",
            "report.json",
            "requirements.txt",
            "README.txt",
            "dumps",
        }
        assert archive.read("requirements.txt") == b""  # It imports no package.


def test_options_after_the_program_are_the_programs(lab):
    done = lab.hangcheck(
        "run", lab.write("import sys; print(sys.argv[1:])"), "--help", "--", "--all"
    )
    assert done.out == "['--help', '--', '--all']\n"


def test_a_script_runs_under_the_active_environment(lab):
    (lab.path / "bin").mkdir()
    (lab.path / "bin/python").symlink_to("/bin/echo")
    assert (
        lab.hangcheck("run", lab.write(""), env={"VIRTUAL_ENV": str(lab.path)}).out
        == "program.py\n"
    )


def test_help_groups_every_command_with_the_everyday_ones_first(lab):
    text = lab.hangcheck("--help").out
    assert re.findall(r"^  ([a-z]+)  +[A-Z].*\.$", text, re.MULTILINE) == list(COMMANDS)
    assert "Diagnose a hang:\n  run " in text


@pytest.mark.slow
@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_an_example_and_the_manual_a_section(lab, command):
    assert "Example: " in lab.hangcheck(command, "--help").out
    assert f"\n## {command}\n" in (TESTS.parent / "docs/commands.md").read_text()


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("hangcheck sm", "smoke"),
        ("hangcheck scenario run slow-s", "slow-scan"),
        ("hangcheck run --stal", "--stall"),
    ],
)
def test_completion(lab, line, offered):
    env = {
        "_HANGCHECK_COMPLETE": "complete_bash",
        "COMP_WORDS": line,
        "COMP_CWORD": str(line.count(" ")),
    }
    assert lab.hangcheck(env=env).out.split() == [offered]


def test_the_published_schema_is_the_models(lab):
    published = json.loads((TESTS.parent / "docs/report.schema.json").read_text())
    assert json.loads(lab.hangcheck("report", "--schema").out) == published


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("90", 90), ("1.5s", 1.5), (".5m", 30), ("2h", 7200), ("1d", 86400), ("0", None)],
)
def test_durations(text, seconds):
    assert parse_duration(text, "--timeout") == seconds


SWITCHES = [flag for flag in options.FLAGS.values() if isinstance(flag, options.Switch)]
OPPOSITES = [flag.opposite for flag in SWITCHES if flag.opposite]
SPELLINGS = [
    *(name if flag in SWITCHES else f"{name}=1" for name, flag in options.FLAGS.items()),
    *OPPOSITES,
    "-q",
    "--kill-after=0",
    "--own=a --own=b",
]


@pytest.mark.parametrize("flag", SPELLINGS)
def test_the_quick_parser_of_run_agrees_with_typer(flag, monkeypatch):
    calls = []
    monkeypatch.setattr("hangcheck.cli.run.start", lambda *parsed: calls.append(parsed))
    for words in ([*flag.split(), "x", "--all"], [*flag.replace("=", " ").split(), "--", "-x"]):
        invoke(["run", *words])
        command, given = options.parse_run(words)
        assert given and calls.pop() == (command, given)
        again = options.parse_run([*options.Options(**given).arguments(), "--", *command])
        assert again == (command, {} if flag in OPPOSITES else given)


@pytest.mark.parametrize("word", ["--help", "--all=1", "--stall", "--no-yes", "-", "-qx"])
def test_the_quick_parser_leaves_help_and_mistakes_to_typer(word):
    assert options.parse_run([word]) is None


def test_each_option_has_one_flag_and_the_manual_lists_the_public_ones():
    flags = options.FLAGS.values()
    assert sorted(flag.field for flag in flags) == sorted(options.Options._fields)
    manual = (TESTS.parent / "docs/commands.md").read_text()
    assert [f.name for f in flags if not f.is_internal and f"`{f.name}" not in manual] == []


def test_zero_lifts_a_limit_but_gives_a_handler_no_time():
    _, given = options.parse_run(["--stall=0", "--kill-after=0", "x"])
    assert given == {"stall": None, "kill_after": 0}


def test_a_zip_that_cannot_be_read_or_has_nowhere_to_go(lab):
    lab.run(PROVABLE)
    path = lab.folders()[0] / "report.zip"
    one_line(lab.call("sh", "-c", f"hangcheck report {path} --format zip >&-"))
    with zipfile.ZipFile(lab.path / "locked.zip", "w") as archive:
        archive.write(path.with_suffix(".json"), "report.json")
        archive.getinfo("report.json").flag_bits |= 1
    assert "encrypted" in one_line(lab.hangcheck("report", "locked.zip"))


@pytest.mark.parametrize("shell", ["bash", "zsh"])
def test_the_completion_script_is_the_shells_own(lab, shell):
    script = lab.hangcheck(env={"_HANGCHECK_COMPLETE": f"source_{shell}"}).out
    assert "hangcheck" in script and lab.call(shell, "-n", lab.write(script, "it")).status == 0


def test_completion_in_zsh(lab):
    env = {"_HANGCHECK_COMPLETE": "complete_zsh", "_TYPER_COMPLETE_ARGS": "hangcheck run --end-if"}
    assert "--end-if-stuck" in lab.hangcheck(env=env).out
