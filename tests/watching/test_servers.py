"""A server's stuck requests are told once, and its healthy ones draw no word."""

import json
import os
import signal
import time
from pathlib import Path

import pytest
from servers import HANGS, Hang, Server
from support import until

pytestmark = pytest.mark.slow

NOTICE = ("--notice", "3")
UNDER_OTHER_SERVERS = {
    "greenlets queue": HANGS["queue behind a silent backend"]._replace(server="gevent"),
    "hypercorn": HANGS["leaked semaphore"]._replace(server="hypercorn"),
    "no thread left": Hang("waitress", ["/quote"] * 2, "external-wait", "GET /quote", "recv"),
    "full thread pool": Hang("gunicorn", ["/quote"] * 8, "external-wait", "GET /quote", "recv"),
}


def diagnosis_of(event):
    return json.loads(Path(event["report"], "report.json").read_text())["diagnosis"]


@pytest.mark.parametrize("name", HANGS | UNDER_OTHER_SERVERS)
def test_a_hang_is_one_incident_that_names_its_requests(lab, name):
    hang = (HANGS | UNDER_OTHER_SERVERS)[name]
    with Server(lab, hang.server, *NOTICE) as server:
        server.probe()
        server.send(*hang.requests)
        until(lambda: server.events("opened"), 60)
        server.send(*hang.requests[:1])  # One more joins it.
        time.sleep(5)
        (event,) = server.events("opened", "cleared", "ended")
        found = diagnosis_of(event)
        assert found["kind"] == hang.kind and hang.source in found["blame"]["source"], server.told
        held_up = sorted(each["name"] for each in found["requests"])
        # A blocked loop also holds up a health probe that happens to be in flight just then.
        may_hold_probe = name.startswith("loop blocked")
        with_probe = ["GET /", hang.name] if may_hold_probe else None
        assert held_up in ([hang.name], with_probe), server.told
        assert server.child.poll() is None and len(lab.folders()) == 1
    assert not any(b"hunter2" in file.read_bytes() for file in lab.folders()[0].iterdir())


@pytest.mark.parametrize(
    ("name", "requests"),
    [
        ("gunicorn", "/poll /feed /quote"),
        ("django", "/invoices/7"),
        ("uvicorn", "/poll /changes /presence /feed /quote"),
        ("hypercorn", "/poll /changes /presence /feed /quote"),
    ],
)
@pytest.mark.parametrize("is_probed", [True, False])
def test_subscriptions_and_one_slow_backend_draw_no_word(lab, name, requests, is_probed):
    with Server(lab, name, *NOTICE) as server:
        if is_probed:
            server.probe()
        server.send(*requests.split())
        time.sleep(9)
        assert "hangcheck" not in server.told and not server.events("opened"), server.told


def test_a_hang_that_clears_and_comes_back_is_two_incidents_of_one_bug(lab):
    with Server(lab, "gunicorn", *NOTICE) as server:
        server.probe()
        for count in (1, 2):
            server.send("/rates/eur", "/rates/usd")
            until(lambda count=count: len(server.events("opened")) == count, 90)
            for _ in range(2):
                server.backend.accept()[0].close()
            until(lambda count=count: len(server.events("cleared")) == count, 90)
    (group,) = json.loads(lab.hangcheck("list", "--json", "-").out)
    assert (group["count"], group["kind"]) == (2, "external-wait")
    assert {each["fingerprint"] for each in server.events("opened")} == {group["fingerprint"]}


@pytest.mark.parametrize("name", ["gunicorn", "uvicorn", "celery"])
def test_attach_says_that_nothing_is_stuck(lab, name):
    with Server(lab, name, is_watched=False) as server:
        server.probe()
        done = lab.hangcheck("attach", server.child.pid)
        assert done.out.startswith("hangcheck: nothing is stuck"), done.out
        assert lab.hangcheck("attach", "--check", server.child.pid).status == 0


def test_a_sidecar_outlasts_a_worker_and_a_probe_keeps_one_report(lab):
    with Server(lab, "django", is_watched=False) as server:
        pid = server.child.pid
        sidecar = lab.start(
            "hangcheck", "attach", "--follow", *NOTICE, "--events=events.jsonl", pid
        )
        server.send(*["/invoices/7"] * 2)
        (event,) = until(lambda: server.events("opened"), 60)
        for _ in range(2):
            done = lab.hangcheck("attach", "--check", "--out", "probed", *NOTICE, pid)
            assert done.status == 1 and "GET /invoices/<int:number>" in done.out
        assert len(list(lab.path.glob("probed/*"))) == 1
        workers = json.loads(Path(event["report"], "report.json").read_text())["snapshot"]
        lab.call("kill", "-9", *(each["pid"] for each in workers["processes"][1:]))
        until(lambda: server.events("cleared"), 60)
        until(server.is_healthy)
        server.send(*["/invoices/8"] * 2)
        until(lambda: len(server.events("opened")) == 2, 60)
        os.killpg(pid, signal.SIGKILL)
        assert lab.finish(sidecar).status == 0 and len(server.events("ended")) == 1
