"""matrix, bisect and cure: on small wheels behind a local index, and then on real releases."""

import base64
import http.server
import json
import socket
import threading
import zipfile

import pytest
from packaging.specifiers import SpecifierSet
from support import PYTHON, one_line

from hangcheck.experiments.interpreters import find_python

HANG = "import os, queue\nif not os.environ.get('CURE'): queue.Queue().get()"
LOGIN = "Basic " + base64.b64encode(b"team:letmein").decode()
WHEELS = {
    ("toy", "1.0"): "", ("toy", "1.1"): "", ("toy", "1.2"): "", ("toy", "1.3"): "1 / 0",
    ("toy", "1.4"): "", ("toy", "1.5"): HANG, ("toy", "1.6"): HANG, ("toy", "1.7"): HANG,
    ("toy", "1.8"): "", ("toy", "1.9"): "", ("helper", "1.0"): "", ("helper", "2.0"): "",
}  # fmt: skip


def wheel(folder, name, version, code):
    needs = "absent" if (name, version) == ("toy", "1.4") else "helper" * (name == "toy")
    info = f"{name}-{version}.dist-info"
    with zipfile.ZipFile(path := folder / f"{name}-{version}-py3-none-any.whl", "w") as archive:
        archive.writestr(f"{name}.py", code)
        requires = f"Requires-Dist: {needs}\n" * bool(needs)
        archive.writestr(
            f"{info}/METADATA",
            f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{requires}",
        )
        archive.writestr(
            f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
        )
        archive.writestr(f"{info}/RECORD", f"{name}.py,,\n")
    month = int(version[-1]) + 1 if name == "toy" else 1 if version == "1.0" else 6
    return {
        "filename": path.name,
        "url": f"/{path.name}",
        "hashes": {},
        "upload-time": f"2020-{month:02}-01T00:00:00Z",
    }


@pytest.fixture
def index(lab):
    """An open index, and a private one that redirects there. It gives the private one's address,
    and the logins that the open one was sent."""
    folder, logins = lab.path / "wheels", set()
    folder.mkdir()
    files = [wheel(folder, *key, code) for key, code in WHEELS.items()]

    class Index(http.server.SimpleHTTPRequestHandler):
        def __init__(self, *args):
            super().__init__(*args, directory=folder)

        def do_GET(self):
            login = self.headers["Authorization"]
            if self.server is front and login != LOGIN:
                return self.send_error(401)
            if self.server is front:
                self.send_response(302)
                self.send_header("Location", f"http://localhost:{server.server_port}{self.path}")
                return self.end_headers()
            logins.add(login)
            own = [f for f in files if self.path == f"/simple/{f['filename'].partition('-')[0]}/"]
            if not own:
                return super().do_GET()
            self.send_response(200)
            self.send_header("Content-Type", "application/vnd.pypi.simple.v1+json")
            self.end_headers()
            self.wfile.write(json.dumps({"files": own}).encode())

        def log_message(self, *args):
            pass

    server, front = (http.server.ThreadingHTTPServer(("127.0.0.1", 0), Index) for _ in range(2))
    with server, front:
        for each in (server, front):
            threading.Thread(target=each.serve_forever, args=(0.02,), daemon=True).start()
        lab.env |= {
            "PIP_INDEX_URL": f"http://127.0.0.1:{server.server_port}/simple",
            "HANGCHECK_CACHE": str(lab.path / "cache"),
            "UV_CACHE_DIR": str(lab.path / "uv"),
            "UV_PYTHON_DOWNLOADS": "never",
            "UV_HTTP_RETRIES": "0",
        }
        lab.env["UV_DEFAULT_INDEX"] = lab.env["PIP_INDEX_URL"]
        lab.write("import toy")
        yield f"127.0.0.1:{front.server_port}", logins
        server.shutdown()
        front.shutdown()


def bisect(lab, good, bad, package="toy", script="program.py", **options):
    return lab.hangcheck(
        "bisect",
        package,
        "--good",
        good,
        "--bad",
        bad,
        "--json",
        "result.json",
        "--",
        script,
        **options,
    )


@pytest.mark.slow
def test_cure_finds_the_first_release_that_passes_or_says_why_not(lab, index):
    lab.call("uv", "venv", "--python", PYTHON, "own")
    lab.call("uv", "pip", "install", "--python", "own", "toy==1.6", "helper==1.0")
    words = ["cure", "--no-edits", "--json", "result.json", "--", "own/bin/python", "program.py"]
    done = lab.hangcheck(*words)
    [found] = done.report["cures"]
    assert (done.status, found["change"]) == (0, "pip install toy==1.8"), done
    assert "1.7 hangs" in found["detail"] and list(lab.path.glob("own/lib/*/*/toy-1.6.*"))
    locked = {"UV_DEFAULT_INDEX": f"http://{index[0]}/simple"}
    done = lab.hangcheck(words[0], "-n", "1", *words[1:], env=locked)
    assert done.status == 1 and "releases of toy could not be tried" in done.out


@pytest.mark.slow
def test_bisect_skips_what_crashes_or_does_not_install(lab, index):
    done = bisect(lab, "1.0", "1.7")
    assert (done.status, done.report["last_good"], done.report["first_bad"]) == (0, "1.2", "1.5")
    assert done.report["skipped"] == ["1.3", "1.4"]
    assert "ZeroDivisionError" in done.out and "couldn't install" in done.out


@pytest.mark.slow
@pytest.mark.parametrize("source", ["the address", "netrc", "uv's variables"])
def test_a_private_index_gets_the_login_and_no_other_host_does(lab, index, source):
    address, logins = index
    prefix = {"the address": "http://team:letmein@", "netrc": "http://"}.get(source, "own=http://")
    env = {"UV_DEFAULT_INDEX": f"{prefix}{address}/simple"}
    if source == "netrc":
        env["NETRC"] = str(
            lab.path / lab.write("machine 127.0.0.1 login team password letmein", "n")
        )
    if source == "uv's variables":
        env |= {"UV_INDEX_OWN_USERNAME": "team", "UV_INDEX_OWN_PASSWORD": "letmein"}
    done = bisect(lab, "1.2", "1.5", env=env)
    assert (done.status, done.report["first_bad"], logins) == (0, "1.5", {None}), done


@pytest.mark.slow
def test_bisect_finds_the_fix(lab, index):
    done = bisect(lab, "1.9", "1.5")
    assert (done.report["last_good"], done.report["first_bad"]) == ("1.8", "1.7")
    assert "Fixed in toy 1.8" in done.out and "\n| 1.9 | passed" in done.out


@pytest.mark.slow
def test_matrix_with_dependencies_of_each_releases_time(lab, index):
    lab.write("# /// script\n# dependencies = ['toy>=1.9', 'helper']\n# ///\nimport toy")
    flags = ["--with", "toy==1.0,1.6", "--with", "toy==1.4", "--env", "CURE=,1", "-j", "2"]
    done = lab.hangcheck("matrix", *flags, "--json", "result.json", "--", "program.py")
    cells = done.report["cells"]
    assert [c["result"] for c in cells] == [
        "passed",
        "passed",
        "hung",
        "passed",
        "not-installed",
        "not-installed",
    ]
    assert (done.status, cells[2]["kind"]) == (0, "orphaned-wait") and "absent" in cells[4][
        "detail"
    ]
    assert [cells[n]["installed"]["helper"] for n in (0, 2)] == ["1.0", "2.0"]
    assert lab.hangcheck("cache", "clear").out == "Removed 2 environments.\n"


@pytest.mark.slow
def test_a_python_that_cannot_be_had(lab, index):
    done = lab.hangcheck("matrix", "--python", "3.99", "--json", "result.json", "program.py")
    assert done.report["cells"][0]["detail"] == "no Python 3.99 was found"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("good", "bad", "package", "words"),
    [
        ("1.0", "1.1", "toy", "passes on both"),
        ("1.5", "1.6", "toy", "hangs on both"),
        ("1.5", "1.0", "toy", "swap"),
        ("1.0", "7", "toy", "toy 7 cannot be an end"),
        ("1.0", "new", "toy", "not a version"),
        ("1.0", "1.5", "absent", "no package 'absent'"),
    ],
)
def test_bad_ends(lab, index, good, bad, package, words):
    done = bisect(lab, good, bad, package)
    assert done.status == 125 and words in done.err.splitlines()[-1]


def test_an_unreachable_index(lab, index):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        lab.env["UV_DEFAULT_INDEX"] = f"http://127.0.0.1:{closed.getsockname()[1]}/simple"
        assert "cannot be reached" in one_line(bisect(lab, "1.0", "1.5"))


@pytest.mark.slow
@pytest.mark.xdist_group("heavy")
def test_real_jax_releases(lab):
    flags = ["--with", "jax==0.4.30,0.4.34", "--env", "JAX_CPU_ENABLE_ASYNC_DISPATCH=0,1"]
    done = lab.hangcheck("matrix", *flags, "--json", "result.json", "pure-callback", seconds=900)
    assert [cell["result"] for cell in done.report["cells"]] == [
        "passed",
        "passed",
        "passed",
        "hung",
    ], done.out
    assert "stuck for good · callback-deadlock" in done.out
    assert done.report["cells"][3]["installed"]["jaxlib"] == "0.4.34"


@pytest.mark.slow
@pytest.mark.xdist_group("heavy")
def test_real_mxnet(lab):
    if not find_python(SpecifierSet("==3.7.*")):
        pytest.skip("no Python 3.7")
    done = lab.hangcheck(
        "matrix",
        "--with",
        "mxnet==1.4.1,1.9.1",
        "--json",
        "result.json",
        "mxnet-custom-op",
        seconds=900,
    )
    assert [(c["result"], c["kind"]) for c in done.report["cells"]] == [
        ("hung", "fork-after-init"),
        ("passed", ""),
    ], done.out
