"""A part of the program is stuck, and the rest runs: when a run tells, ends, or says nothing."""

import json
import signal
import time
import urllib.request

import pytest
import subjects
from support import HANGCHECK, HEARTBEAT, READY, RING, RING_LINE, until

BACKGROUNDS = (subjects.FOLDER / "backgrounds.py").read_text()
PAIR = (
    RING
    + """
import os
for locks in ((a, b), (b, a)):
    threading.Thread(target=take, args=locks, daemon=True).start()
"""
)
WORKS = (
    "for step in range(9999):\n if os.path.exists('go'): break\n time.sleep(0.05)\nprint('done')"
)
# It could release either lock, so a ring beside it has no proof.
DOUBT = "def mend(lock):\n while True: time.sleep(0.1); os.path.exists('x') and lock.release()\n"
DOUBT += "threading.Thread(target=mend, args=(a,), daemon=True).start()\n"


def saved(lab, count=1):
    until(lambda: len(list(lab.path.glob("hangcheck-reports/*/report.zip"))) == count, 60)
    return [json.loads((folder / "report.json").read_text()) for folder in lab.folders()]


def test_a_stuck_pair_is_told_once_and_the_rest_runs_to_its_end(lab):
    child = lab.start(*lab.command(PAIR + WORKS))
    [report] = saved(lab)
    (lab.path / "go").touch()
    done = lab.finish(child)
    assert (done.status, done.out) == (0, "done\n")
    assert done.err.count("partly stuck for good · lock-cycle") == 1
    assert "--end-if-stuck" in done.err and "moved on" not in done.err
    assert (report["outcome"], report["diagnosis"]["certainty"]) == ("observed", "likely")
    assert [row["place"]["line"] for row in report["diagnosis"]["stuck"]] == [RING_LINE] * 2
    assert done.verdict == ("exited", "lock-cycle", "likely") and len(lab.folders()) == 1


def test_end_if_stuck(lab):
    done = lab.run(PAIR + WORKS, "--end-if-stuck")
    assert (done.status, done.verdict) == (124, ("hung", "lock-cycle", "proven"))
    assert len(done.diagnosis["stuck"]) == 2 and lab.survivors() == []
    assert "hangcheck: partly stuck for good · lock-cycle · ended after" in done.err


def test_a_main_thread_behind_a_holder_is_ended_where_the_rest_only_ticks(lab):
    done = lab.run(RING + HEARTBEAT + "ring()")
    assert (done.status, done.verdict) == (124, ("hung", "lock-cycle", "proven"))


@pytest.mark.slow
def test_but_not_where_the_rest_serves(lab):
    lab.write(BACKGROUNDS, "backgrounds.py")
    child = lab.start(*lab.command(RING + "import backgrounds; backgrounds.probed(); ring()"))
    [report] = saved(lab)
    assert len(report["diagnosis"]["stuck"]) == 2 and child.poll() is None
    child.terminate()
    assert lab.finish(child).status == -signal.SIGTERM


@pytest.mark.slow
def test_two_sets_are_each_told_the_earliest_cause_first(lab):
    twice = "c = threading.Lock()\ndef again():\n with c:\n  with c: pass\n"
    code = PAIR.replace(
        "import os", f"import os\n{twice}threading.Thread(target=again, daemon=True).start()"
    )
    child = lab.start(*lab.command(code + WORKS))
    saved(lab, 2)
    (lab.path / "go").touch()
    headlines = [line for line in lab.finish(child).err.splitlines() if "stuck for good" in line]
    assert [line.rpartition(" ")[2] for line in headlines] == ["self-deadlock", "lock-cycle"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "rest",
    [
        "backgrounds.probed(); threading.Event().wait()",
        "backgrounds.pulse(); threading.Event().wait()",
        "try:\n queue.Queue().get()\nexcept KeyboardInterrupt:\n pass",
        "for _ in range(999): time.sleep(0.1)",
    ],
    ids=["parked while serving", "parked while ticking", "awaiting Ctrl-C", "working"],
)
def test_spare_workers_and_a_parked_main_thread_are_no_fault(lab, rest):
    lab.write(BACKGROUNDS, "backgrounds.py")
    code = "import backgrounds, queue, threading, time\ndef work(jobs):\n while True: jobs.get()\n"
    code += "threading.Thread(target=work, args=(queue.Queue(),), daemon=True).start()\n"
    done = lab.run(code + rest, "--end-if-stuck", "--timeout", "6")
    assert done.report["outcome"] == "timeout" and not done.diagnosis["stuck"]
    assert not done.diagnosis["others"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "beside", ["probed", *(pytest.param(b, marks=pytest.mark.slow) for b in ("telemetry", "churn"))]
)
def test_a_background_hides_no_likely_hang_from_stall(lab, beside):
    lab.write(BACKGROUNDS, "backgrounds.py")
    code = f"import backgrounds, os, time\nbackgrounds.{beside}()\n"
    done = lab.run(code + "while not os.path.exists('x'): time.sleep(0.05)", "--stall", "1.5")
    assert (done.verdict, done.line) == (("stalled", "busy-loop", "likely"), 3)


@pytest.mark.slow
def test_a_likely_pair_beside_work_is_told_after_a_while_and_cleared_at_the_end(lab):
    child = lab.start(*lab.command(PAIR + DOUBT + WORKS))
    [report] = saved(lab)
    assert (report["diagnosis"]["kind"], report["diagnosis"]["stuck"]) == ("lock-cycle", [])
    (lab.path / "go").touch()
    done = lab.finish(child)
    assert (done.status, done.diagnosis) == (0, None)
    assert [bool(each["cleared"]) for each in saved(lab)] == [True]


@pytest.mark.slow
def test_attach_finds_the_pair_beside_work(lab):
    child = lab.start("python", lab.write(PAIR + READY + WORKS))
    lab.wait_ready()
    done = lab.hangcheck("attach", "--json", "result.json", child.pid)
    assert (
        done.verdict == ("observed", "lock-cycle", "likely") and len(done.diagnosis["stuck"]) == 2
    )
    assert child.poll() is None


@pytest.mark.slow
def test_merge_finds_the_rank_whose_pair_is_stuck_beside_work(lab):
    for rank, code in enumerate((RING + "import os\n", PAIR)):
        env = {"RANK": str(rank), "WORLD_SIZE": "2", "HANGCHECK_JOB_ID": "one"}
        program = lab.write(code + WORKS, f"rank{rank}.py")
        (lab.path / "job").mkdir(exist_ok=True)
        lab.hangcheck("run", "--timeout", "3", "--json", f"job/{rank}.json", program, env=env)
    done = lab.hangcheck("merge", "job", "--json", "result.json")
    assert (done.diagnosis["kind"], done.diagnosis["ranks"]) == ("lock-cycle", [1])
    assert done.line == RING_LINE and len(done.diagnosis["stuck"]) == 2


SERVERS = {
    "flask": """
import flask, werkzeug.serving
app = flask.Flask("shop")
app.add_url_rule("/<path>", "all", lambda path: answer(path))
server = werkzeug.serving.make_server("127.0.0.1", 0, app, threaded=True)
print(server.port, flush=True)
server.serve_forever()
""",
    "uvicorn": """
import socket, uvicorn
from starlette import applications, responses, routing
def view(request): return responses.PlainTextResponse(answer(request.path_params["path"]))
app = applications.Starlette(routes=[routing.Route("/{path}", view)])
listener = socket.create_server(("127.0.0.1", 0))
print(listener.getsockname()[1], flush=True)
uvicorn.Server(uvicorn.Config(app, log_level="error")).run([listener])
""",
}


@pytest.mark.slow
@pytest.mark.parametrize("name", SERVERS)
def test_two_handlers_in_a_real_server_whose_probes_do_not_hide_them(lab, name):
    import socket

    code = RING + "def answer(path):\n if path != 'health': take(*map(globals_.get, path))\n"
    code += " return 'ok'\nglobals_ = {'a': a, 'b': b}\n" + SERVERS[name]
    child = lab.start(*HANGCHECK, *lab.command(code, "--stall", "5")[1:])
    port = int(child.stdout.readline())
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    links = [socket.create_connection(("127.0.0.1", port)) for _ in range(2)]
    for link, path in zip(links, ("ab", "ba"), strict=True):
        link.sendall(f"GET /{path} HTTP/1.1\r\nHost: shop\r\n\r\n".encode())
    answered = 0
    for _ in range(600):
        try:
            answered += direct.open(f"http://127.0.0.1:{port}/health", timeout=20).read() == b"ok"
        except OSError:
            break
        time.sleep(0.1)
    done = lab.finish(child)
    assert (done.verdict, done.line) == (("stalled", "lock-cycle", "likely"), RING_LINE)
    assert "The rest of the program still runs" in done.err and answered > 5
    for link in links:
        link.close()
