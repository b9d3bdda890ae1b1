"""Events, hooks, metrics, restarts and the list of reports."""

import contextlib
import json
import os
import re
import signal
import urllib.error
import urllib.request

import psutil
import pytest
from servers import free_port
from support import PROVABLE, READY, RING, TESTS, one_line, until

from hangcheck.alerts import notifier
from hangcheck.alerts.sender import Sender
from hangcheck.render import shelf
from hangcheck.watching.screen import as_shown

RECOVERS = f"""
import os, threading, time
ledger = threading.Lock()
def load():
    with ledger:
        open("resume").read()
def post():
    with ledger:
        pass
for job in load, post, post:
    threading.Thread(target=job).start()
    time.sleep(0.2)
{READY}
while not os.path.exists("stop"):
    sum(range(1000)), time.sleep(0.01)
"""
COUNTS = f"""{RING}import os
step = os.path.getsize("steps") if os.path.exists("steps") else 0
print("step", step, flush=True)
open("steps", "a").write("x")
if step < 2:
    ring()
"""


def lines_of(lab, name):
    path = lab.path / name
    lines = path.read_text().splitlines(keepends=True) if path.exists() else []
    return [json.loads(line) for line in lines if line.endswith("\n")]


def names(events):
    return [each["event"] for each in events]


def get(port, path):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with contextlib.suppress(OSError):
        try:
            with opener.open(f"http://127.0.0.1:{port}{path}", timeout=5) as reply:
                return reply.status, reply.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, ""
    return None, ""


def test_a_hang_that_ends_the_program_is_opened_and_ended(lab):
    hook = "cat >> hooked; sleep 100 >/dev/null 2>&1 & echo $! >> daemons"
    done = lab.run(PROVABLE, "--events", "events", "--on-hang", hook)
    events = lines_of(lab, "events")
    assert (done.status, names(events)) == (124, ["opened", "ended"])
    assert lines_of(lab, "hooked") == events
    assert set(events[0]) == {"event", "time", "fingerprint", "kind", "summary", "report"}
    assert events[0]["fingerprint"] == done.diagnosis["fingerprint"]
    assert events[0]["report"] == str(lab.folders()[0])


@pytest.mark.slow
def test_a_full_disk_and_a_failing_hook_cost_a_line_each(lab):
    done = lab.run(PROVABLE, "--events", "/dev/full", "--on-hang", "echo no route >&2; exit 3")
    assert done.verdict == ("hung", "lock-cycle", "proven")
    assert "--events /dev/full has missed an event: No space left" in done.err
    assert "--on-hang failed with status 3: no route" in done.err


def test_the_notifier_is_gone_once_the_last_event_is_out(lab):
    sender = Sender.start(str(lab.path / "events"), None, None)
    sender.send("opened", "0123", "lock-cycle", "Two threads wait for each other.", "")
    sender.close()
    assert not psutil.pid_exists(sender.pid)
    assert names(lines_of(lab, "events")) == ["opened"]


def test_a_hook_that_hangs_is_ended(capfd):
    notifier.run_hook("sleep 100", "{}\n", seconds=0.1)
    assert "--on-hang was ended" in capfd.readouterr().err


@pytest.mark.slow
def test_a_hook_that_hangs_holds_up_neither_the_events_nor_the_program(lab):
    os.mkfifo(lab.path / "resume")
    flags = ["--notice", "1", "--events", "events", "--on-hang", "sleep 100"]
    child = lab.start(*lab.command(RECOVERS, *flags))
    until(lambda: lines_of(lab, "events"))
    (lab.path / "resume").write_text("")
    until(lambda: names(lines_of(lab, "events")) == ["opened", "cleared"])
    (lab.path / "stop").touch()
    assert lab.finish(child, seconds=30).status == 0


@pytest.mark.slow
def test_prometheus_fires_and_clears_the_documented_rule(lab):
    page, ours, theirs = (TESTS.parent / "docs/unattended.md").read_text(), free_port(), free_port()
    lab.write(re.search(r"```yaml\n(groups:.*?)```", page, re.DOTALL)[1], "rules.yml")
    targets = [{"job_name": "shop", "static_configs": [{"targets": [f"127.0.0.1:{ours}"]}]}]
    pace = {"scrape_interval": "1s", "evaluation_interval": "1s"}
    settings = {"global": pace, "rule_files": ["rules.yml"], "scrape_configs": targets}
    lab.write(json.dumps(settings), "prometheus.yml")
    where = ["--storage.tsdb.path=data", f"--web.listen-address=127.0.0.1:{theirs}"]
    lab.start("prometheus", "--config.file=prometheus.yml", *where)
    os.mkfifo(lab.path / "resume")
    lab.start(*lab.command(RECOVERS, "--notice", "1", "--metrics", f"127.0.0.1:{ours}"))
    until(lambda: '"firing"' in get(theirs, "/api/v1/alerts")[1], 90)
    metrics = get(ours, "/metrics")[1]
    assert 'hangcheck_incidents_total{kind="external-wait"} 1' in metrics and ".py" not in metrics
    assert (get(ours, "/healthz")[0], get(ours, "/program.py")[0]) == (503, 404)
    (lab.path / "resume").write_text("")
    # A scrape that fails also ends the alert, so the value that Prometheus has read comes first.
    until(lambda: '"0"]' in get(theirs, "/api/v1/query?query=hangcheck_open_incidents")[1], 90)
    until(lambda: '"alerts":[]' in get(theirs, "/api/v1/alerts")[1], 90)
    assert get(ours, "/healthz")[0] == 200


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--metrics", ":9464"], "is not HOST:PORT"),
        (["--metrics", "192.0.2.1:9464"], "cannot listen on --metrics"),
        (["--restarts", "many"], "is not a whole number"),
        (["--events", "absent/events"], "there is no folder"),
    ],
)
def test_a_bad_option_is_refused_before_the_program_starts(lab, flags, words):
    assert words in one_line(lab.run(READY, *flags))
    assert not (lab.path / "ready").exists()


@pytest.mark.slow
def test_restarts_go_on_while_the_program_gets_further(lab):
    done = lab.run(COUNTS, "--restarts", "5", "--events", "events")
    assert (done.status, done.out) == (0, "step 0\nstep 1\nstep 2\n"), done.err
    assert "restart 1 of 5 in 1.0 s" in done.err and "restart 2 of 5 in 2.0 s" in done.err
    assert names(lines_of(lab, "events")) == ["opened", "ended"] * 2 and len(lab.folders()) == 2
    assert not lab.survivors()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("code", "flags", "why"),
    [
        (PROVABLE, ["--restarts=5"], "the same hang has come back"),
        (COUNTS, ["--restarts=5", "--progress=epoch"], "the same hang has come back"),
        (COUNTS, ["--restarts=1"], "all 1 of --restarts are used up"),
    ],
)
def test_restarts_stop(lab, code, flags, why):
    done = lab.run(code, *flags)
    assert (done.status, len(lab.folders())) == (124, 2) and why in done.err, done.err


@pytest.mark.slow
def test_a_signal_in_the_pause_starts_no_other_try(lab):
    child = lab.start(*lab.command(COUNTS.replace("< 2", "< 9"), "-q", "--restarts=9"))
    next(line for line in child.stderr if "restart 3 of 9" in line)
    child.send_signal(signal.SIGTERM)
    assert child.wait(30) == 124 and (lab.path / "steps").read_text() == "xxx"


@pytest.mark.slow
def test_list_groups_by_a_fingerprint_that_outlasts_an_edit(lab):
    other = "import queue\nqueue.Queue().get()"
    first, moved, another = (
        lab.run(code).diagnosis for code in (PROVABLE, f"\n\n{PROVABLE}", other)
    )
    (lab.path / "hangcheck-reports/cut").mkdir()
    (lab.path / "hangcheck-reports/cut/report.json").write_text('{"format": 1, "diagno')
    done = lab.hangcheck("list", "--json", "-")
    counts = [(each["fingerprint"], each["count"]) for each in json.loads(done.out)]
    assert counts == [(another["fingerprint"], 1), (first["fingerprint"], 2)]
    assert "cut cannot be read" in done.err and "lock-cycle, 2 times" in done.err
    assert moved["blame"]["line"] != first["blame"]["line"]


def test_a_watch_keeps_its_first_and_latest_reports_and_removes_only_its_own(tmp_path):
    own = shelf.Shelf()
    for name in ["foreign", *map(str, range(30))]:
        (tmp_path / name).mkdir()
        (tmp_path / name / ("notes.txt" if name == "3" else "report.json")).touch()
        if name != "foreign":
            own.add("f00d", str(tmp_path / name))
    assert set(os.listdir(tmp_path)) == {"foreign", "0", "3", *map(str, range(11, 30))}


@pytest.mark.slow
def test_check_tells_a_ring_from_a_program_at_work(lab):
    assert lab.hangcheck("attach", "--check", lab.stuck(PROVABLE).pid).status == 1
    busy = lab.start("python", "-c", "import itertools\nfor n in itertools.count(): pass")
    done = lab.hangcheck("attach", "--check", busy.pid)
    assert (done.status, done.out) == (0, "hangcheck: nothing is stuck\n")


@pytest.mark.slow
def test_the_json_is_the_last_line_of_stdout(lab):
    done = lab.hangcheck("run", "--json", "-", lab.write(f"print(end='half a line')\n{PROVABLE}"))
    said, report = done.out.splitlines()
    assert (said, json.loads(report)["outcome"]) == ("half a line", "hung")
    brief = json.loads(lab.hangcheck("report", "hangcheck-reports", "--format", "brief").out)
    assert (brief["diagnosis"]["kind"], brief["report"]) == ("lock-cycle", str(lab.folders()[0]))


@pytest.mark.parametrize(
    ("output", "shown"),
    [
        ("go\n\r 1%|  |\r50%|# |\r100%|##|\nend\n", "go\n100%|##|\nend\n"),
        ("one\r\ntwo\r\n", "one\ntwo\n"),
        ("epoch 1\nstep 1\x1b[A\repoch 2\n\rstep 9", "epoch 2\nstep 9"),
        ("a\nb\n\x1b[1A\x1b[2K\x1b[1A\x1b[2Kc\n", "c\n"),
        ("token=0123456789\rok", "ok"),
    ],
)
def test_output_is_kept_as_a_terminal_shows_it(output, shown):
    assert as_shown(output) == shown


@pytest.mark.slow
def test_the_report_tells_the_story_of_the_run(lab):
    code = """
import os, sys, time, tqdm
print("first words", file=sys.stderr)
for _ in tqdm.trange(5000, mininterval=0, miniters=1): pass
if not os.fork():
    os._exit(time.sleep(60))
ballast, until = b"x" * 100_000_000, time.time() + 7
while time.time() < until: pass
"""
    report = lab.run(code + PROVABLE, "--capture", "--end-if-stuck", "--stall=3").report
    assert report["output"].startswith("first words\n100%") and report["output"].count("\n") == 2
    assert max(report["load"][0]["cpu"]) > 0.05 and report["load"][0]["memory"][-1] > 95
    page = (lab.folders()[0] / "report.html").read_text()
    assert page.count('class="memory"') == 2 and re.search(r"\d\d:\d\d:\d\d Last progress", page)
