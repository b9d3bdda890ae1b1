"""--progress, --progress-file, --startup and broken rhythms, on real programs."""

import fcntl
import json
import struct
import termios

import pytest
from support import PROVABLE, PYTHON, Terminal, one_line, until

import hangcheck
from hangcheck.watching import settings
from hangcheck.watching.matcher import Matcher
from hangcheck.watching.progress_file import ProgressFile

SPIN = """
import sys, time
def spin(seconds=999):
    turns, end = 0, time.monotonic() + seconds
    while time.monotonic() < end: turns += 1
"""
SPIN_LINE = 5
# The state of this loop never changes, so by hangcheck's own judgement it is stalled.
POLLS = """
import os, time
while not os.path.exists("stop"):
    {}
    time.sleep(0.1)
"""


@pytest.fixture
def matcher():
    made = []
    yield lambda pattern: made.append(Matcher(pattern)) or made[-1]
    for each in made:
        each.close()


@pytest.mark.parametrize(
    "pieces",
    [[b"a\nstep 1\nb"], [b"\rstep 1"], [b"x\rstep 1\rx"], [b"st", b"ep \x1b[1m1\xc2", b"\xb0\r\n"]],
)
def test_a_line_may_end_in_cr_be_coloured_or_come_in_pieces(matcher, pieces):
    found = matcher(r"^step \d°?$")
    for piece in pieces:
        found.feed(1, piece)
        found.feed(2, b"other")
    until(lambda: found.read().sure > 0)


def test_a_search_that_backtracks_is_given_up_and_the_next_goes_on(matcher):
    found = matcher("(a+)+$")
    found.feed(1, b"a" * 99 + b"b\n")
    until(lambda: found.has_skipped)
    assert found.read().sure < 0 < found.read().possible
    found.feed(1, b"a\n")
    until(lambda: found.read().sure > 0)


def test_a_file_counts_when_it_appears_or_grows_in_a_folder_but_not_by_our_own_write(tmp_path):
    watched, log = ProgressFile(str(tmp_path / "out"), 0.1), tmp_path / "out/log"
    log.parent.mkdir()
    log.write_text("")
    watched._poll()
    assert (first := watched.read().sure) > 0
    with watched.own_writes():
        log.write_text("notice")
    watched._poll()
    assert watched.read().sure == first < watched.read().possible
    log.write_text("notice, and a step")
    watched._poll()
    assert watched.read().sure > first


@pytest.mark.parametrize(
    ("flags", "words"),
    [(["--progress", "a("], "not a regular expression"), (["--startup", "5"], "add --stall")],
)
def test_bad_input_is_refused_before_the_start(lab, flags, words):
    done = lab.run("print('ran')", *flags)
    assert words in one_line(done) and not done.out


def test_the_settings(lab, monkeypatch):
    table = "[tool.hangcheck]\nprogress = 'a\\d'\nprogress-file = 'out'\nstartup = '1m'\nstall = 5"
    lab.write(table, "pyproject.toml")
    monkeypatch.chdir(lab.path)
    found = settings.for_run({})
    assert (found.progress, found.progress_file, found.startup) == (r"a\d", "out", 60)
    assert not settings.for_run({"stall": None, "progress": "", "progress_file": ""}).startup


@pytest.mark.slow
def test_a_program_that_computes_is_ended_once_its_sign_stops(lab):
    code = SPIN + "print('\\rstep 1', end='', file=sys.stderr); spin()"
    done = lab.run(code, "--progress", r"step \d", "--stall", "1", "--startup", "99")
    assert (done.status, done.verdict[0], done.line) == (124, "stalled", SPIN_LINE)
    assert done.diagnosis["summary"].startswith("Your sign of progress has stopped")
    assert done.diagnosis["kind"] != "slow" and "program is still working" not in done.err
    assert done.report["silence"]["last"] and done.report["output"] is None


@pytest.mark.slow
@pytest.mark.parametrize(
    ("sign", "flag"),
    [("print('step')", "--progress=step"), ("open('beat', 'w').close()", "--progress-file=beat")],
)
def test_a_poller_lives_while_its_signs_come_even_into_a_buffer(lab, sign, flag):
    child = lab.start(*lab.command(POLLS.format(sign), flag, "--stall=2", "--startup=3"))
    lab.call("sh", "-c", "sleep 8; touch stop")
    done = lab.finish(child)
    assert (done.status, done.err) == (0, "")


def test_a_proof_needs_no_missing_sign(lab):
    done = lab.run(PROVABLE, "--progress", "x", "--startup", "99")
    assert done.verdict == ("hung", "lock-cycle", "proven") and not lab.survivors()


@pytest.mark.slow
def test_startup_with_no_sign_flag(lab):
    assert lab.run("import time; time.sleep(4)", "--stall=1", "--startup=99").status == 0


@pytest.mark.slow
def test_a_sign_that_never_comes_from_python(lab):
    lab.write(SPIN + "spin()")
    report = hangcheck.run([PYTHON, "program.py"], stall=1, progress_file="beat", cwd=lab.path)
    assert report.outcome == "stalled" and "never came" in report.diagnosis.summary


def notice(lab, code, *flags):
    """Run a program until its notice, and return it with that notice's report."""
    child = lab.start(*lab.command(code, *flags))
    (path,) = until(lambda: list(lab.path.glob("hangcheck-reports/*/report.json")), 120)
    return child, path, json.loads(path.read_text())


@pytest.mark.slow
def test_with_no_stall_a_missing_sign_is_told_and_then_cleared(lab):
    code = SPIN + "import os\nwhile not os.path.exists('go'): spin(0.2)\n"
    child, path, report = notice(lab, code + POLLS.format("print('x', flush=True)"), "--progress=x")
    assert report["outcome"] == "observed" and report["silence"]["last"] is None
    (lab.path / "go").touch()
    until(lambda: json.loads(path.read_text())["cleared"])
    (lab.path / "stop").touch()
    done = lab.finish(child)
    assert done.status == 0 and done.err.count("no sign of progress for") == 1


def test_a_flood_passes_unchanged_beside_a_pattern_that_backtracks(lab):
    code = """
        import os
        assert not os.isatty(1)
        for n in range(2000):
            os.write(1, (b"a" * 50 + b"%d\\r\\n" % n) * 70)
    """
    done = lab.run(code, "--progress", "(a+)+$", "--stall", "99", text=False, errors=None)
    assert done.out == b"".join((b"a" * 50 + b"%d\r\n" % n) * 70 for n in range(2000))
    assert done.status == 0


def test_the_program_keeps_its_terminal(lab):
    code = """
        import os, signal, sys, time, tty
        print("tty", os.isatty(0), os.isatty(1), os.isatty(2))
        print("hello", input("name? "))
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGWINCH])
        print("resize")
        while signal.sigwait([signal.SIGWINCH]) and os.get_terminal_size() != (99, 33):
            pass
        tty.setcbreak(1)
        print("key?")
        try:
            print("got", os.read(0, 1))
            time.sleep(99)
        except KeyboardInterrupt:
            sys.exit(5)
    """
    terminal = Terminal(lab, *lab.command(code, "--progress", "x", "--startup", "99"))
    terminal.expect("tty True True True\r\nname? ")
    terminal.type("ada\n")
    terminal.expect("hello ada\r\nresize\r\n")
    fcntl.ioctl(terminal.fd, termios.TIOCSWINSZ, struct.pack("4H", 33, 99, 0, 0))
    terminal.expect("key?")
    terminal.type("k")
    terminal.expect("got b'k'")
    terminal.type("\x03")
    assert terminal.child.wait(30) == 5


@pytest.mark.slow
def test_one_ranks_signs_keep_a_job_alive_and_their_end_ends_it(lab):
    steps = POLLS.format("print('step', flush=True)").replace("not os", "is_first and not os")
    code = f"{SPIN}import os\nis_first = os.environ['RANK'] == '0'\n{steps}spin()"
    command = lab.command(code, "--job=job", "--progress=step", "--stall=3")
    ranks = [lab.start(*command, env={"RANK": rank, "WORLD_SIZE": "2"}) for rank in "01"]
    until(lambda: list(lab.path.glob("job/*/verdict-*")), 60)
    assert [rank.poll() for rank in ranks] == [None, None]
    (lab.path / "stop").touch()
    told = "".join(rank.communicate(timeout=120)[1] for rank in ranks)
    assert [rank.returncode for rank in ranks] == [124, 124]
    assert told.count("Your sign of progress") == 1 and "program is still working" not in told


RHYTHMS = {
    "tqdm bar at": "for n in tqdm(range(99)):\n    spin(0.12 if n < 8 else 999)",
    "tqdm bar at 8 of 99": "bar = tqdm(total=99)\nfor n in range(99):\n"
    "    spin(0.12 if n < 8 else 999); bar.update()",
    "loop at program.py:7": "for n in range(99):\n    spin(0.25 if n < 48 else 999)",
}


@pytest.mark.slow
@pytest.mark.parametrize("name", RHYTHMS)
def test_a_broken_rhythm_is_told_though_the_program_computes(lab, name):
    child, _, report = notice(lab, f"{SPIN}from tqdm import tqdm\n{RHYTHMS[name]}", "--stall=5")
    assert name in report["silence"]["sign"] and report["diagnosis"]["kind"] != "slow"
    assert report["diagnosis"]["blame"]["line"] == SPIN_LINE and child.poll() is None


@pytest.mark.slow
def test_a_loop_that_awaits_clients_is_no_broken_rhythm(lab):
    code = """
        import socket, threading, time
        server = socket.create_server(("127.0.0.1", 0))
        def clients():
            for pause in [0.2] * 35 + [14]:
                time.sleep(pause)
                socket.create_connection(server.getsockname()).close()
        threading.Thread(target=clients).start()
        for n in range(36):
            server.accept()[0].close()
    """
    done = lab.run(code)
    assert done.status == 0 and "steady pace" not in done.err


@pytest.mark.slow
def test_bars_that_are_full_closed_or_left_behind_are_no_broken_rhythm(lab):
    code = """
from tqdm import tqdm
full, closed, left = tqdm(total=8), tqdm(total=99), tqdm(total=99)
for n in (broken_off := tqdm(range(99))):
    spin(0.12); full.update(), closed.update(), left.update()
    if n == 7: break
closed.close()
for n in range(1):
    full.refresh(), closed.refresh(), spin(15)
"""
    done = lab.run(SPIN + code)
    assert done.status == 0 and "hangcheck" not in done.err
