import zipfile

import pytest
from detect_secrets import SecretsCollection
from detect_secrets.settings import default_settings
from support import RING

from hangcheck.model.secrets import secret_values
from hangcheck.render.redact import Redactor

# Put together here, so that this file trips no scanner itself.
SECRETS = {
    "aws": "AKIA" + "Q7RZ2M4XK9PLW3TB",
    "github": "ghp_" + "u8Jk2LmQ9xTz4VbN7cRw1YsE5aHd3FgP6oZi",
    "random": "Zx9Qm2Lk7Vb4" + "Nc8Rt1Yw5Hs3Jd6Fp0GaUe",
    "password": "correct-" + "horse",
    "url": "s3cr3t" + "pw",
    "variable": "plain " + "words here",
    "argument": "swordfish" + "!",
    "local": "open" + "sesame",
}
PROGRAM = (
    RING
    + f"""
import os, sys
key = "{SECRETS["aws"]}"
blob = "{SECRETS["random"]}"
password = "{SECRETS["password"]}"
print("using", os.environ["MY_API_KEY"], "{SECRETS["github"]}")
def connect():
    raise ConnectionError("postgres://app:{SECRETS["url"]}@db/x: " + os.environ["MY_API_KEY"])
def main(root=1, token=sys.argv[3][::-1]):
    t = threading.Thread(target=connect); t.start(); t.join()
    ring()
main()
"""
)


def saved(lab, *flags):
    command = [
        *lab.command(PROGRAM, "--capture", "--junit", "out.xml", *flags),
        "--password",
        SECRETS["argument"],
        SECRETS["local"][::-1],
    ]
    done = lab.call(
        *command,
        env={
            "MY_API_KEY": SECRETS["variable"],
            "UNLISTED": "not-wanted",
            "HOME": str(lab.path.parent),
            "OMP_NUM_THREADS": "3",
        },
    )
    [folder] = lab.folders()
    with zipfile.ZipFile(folder / "report.zip") as archive:
        archive.extractall(folder / "zip")
    paths = [
        p for p in (*folder.rglob("*"), lab.path / "out.xml") if p.is_file() and p.suffix != ".zip"
    ]
    scan = SecretsCollection()
    with default_settings():
        for path in paths:
            scan.scan_file(str(path))
    found = {secret.secret_value for _, secret in scan if "***" not in secret.secret_value}
    return done, "".join(path.read_text() for path in paths), found


def test_every_saved_file_is_safe_to_post(lab):
    done, text, found = saved(lab, "--locals", "--code")
    assert [name for name, value in SECRETS.items() if value in text] == [] and found == set()
    assert "not-wanted" not in text and str(lab.path.parent) not in text
    assert "OMP_NUM_THREADS=3" in text and "root = 1" in text and "Masked: " in text
    assert done.report["masked"]["values of secret variables"]


def test_no_redact_keeps_it_all_but_locals(lab):
    done, text, found = saved(lab, "--no-redact", "--code")
    assert [name for name, value in SECRETS.items() if value not in text] == ["local"]
    assert SECRETS["aws"] in found and done.report["masked"] is None


@pytest.mark.parametrize(
    ("user", "code", "before", "after"),
    [
        ("root", True, "root = tree.root; self.root.lock.acquire()", None),
        ("root", False, "WARNING:root:the root cause", None),
        (
            "root",
            False,
            "user=root root@box7 /home/root",
            "user=<user> <user>@<host> /home/<user>",
        ),
        ("ada", False, "ada ran it on box7.example.org", "<user> ran it on <host>"),
        (
            "ada",
            True,
            "ada = open('/users/ada/x'); canada = 'ada'",
            "ada = open('~/x'); canada = '<user>'",
        ),
        ("ada", True, "login(token=token, max_tokens=5, key=len)", None),
        (
            "ada",
            True,
            "db = {'password': 'pw', 'port': 'x'}",
            "db = {'password': '***', 'port': 'x'}",
        ),
        ("ada", True, 'password = """pw"""', 'password = """***"""'),
        ("ada", False, "redis://:pa/ss9@db http://h:80/a@b", "redis://***@db http://h:80/a@b"),
        ("ada", True, 'secret = r"""' + "\\alpha " * 200, None),
        ("ada", False, "GET /a?api_key=abc&b=1", "GET /a?api_key=***&b=1"),
        ("ada", False, "Authorization: Bearer abc123def456", "Authorization: ***"),
        ("ada", True, "xla_force_host_platform_device_count=ThreadPoolExecutorManager2", None),
    ],
)
def test_what_is_masked_and_what_stays(user, code, before, after):
    assert Redactor([], "/users/ada", user, "box7.example.org").text(before, code) == (
        after or before
    )


def test_a_secret_in_a_shell_command_or_echoed_from_the_arguments(lab):
    lab.write(RING + "import sys; print(sys.argv, flush=True); ring()")
    shell = "export API_KEY=abcd1234; python program.py --password hunter2x; true"
    done = lab.hangcheck("run", "--capture", "--json", "result.json", "sh", "-c", shell)
    assert done.status == 124 and "hunter2x" in done.out
    assert "hunter2x" not in str(done.report) and "abcd1234" not in str(done.report)


@pytest.mark.parametrize(
    ("code", "text"),
    [
        (False, "mysql -u app -pfake9value orders"),
        (False, "Server=db;Uid=app;Pwd=fake9value;"),
        (False, "Cookie: theme=dark; sid=fake9value"),
        (False, "Authorization: Digest fake9value"),
        (False, "<password>fake9value</password>"),
        (False, "{'user': 'app', 'pwd': 'fake9value'}"),
        (True, "auth = ('app', 'fake9value')"),
        (True, "settings['pw'] = 'fake9value'"),
        (True, "password = os.environ.get('APP_PASSWORD') or 'fake9value'"),
        (True, "command = ['psql', '--password', 'fake9value']"),
    ],
)
def test_shapes_of_a_secret(code, text):
    masked = Redactor([], "/users/ada", "ada", "box7").text(text, code)
    assert "fake9value" not in masked and masked[:4] == text[:4]


@pytest.mark.parametrize("text", ["pad_token=<pad>", "token_budget=4096", "tokenizer=bert-base"])
def test_settings_that_only_sound_secret(text):
    assert Redactor([], "/users/ada", "ada", "box7").text(text, False) == text


def test_short_options_and_odd_variables(lab):
    code = "import os, queue\nprint(os.environ['SMTPPASS'], flush=True)\n"
    words = ["-u", "admin", "-p", "fake1value", "--pwd=fake2value", "--sort-key", "created"]
    command = lab.command(code + "queue.Queue().get()", "--capture")
    text = str(lab.call(*command, *words, env={"SMTPPASS": "fake3value"}).report)
    assert "fake" not in text and "created" in text


@pytest.mark.parametrize(
    ("name", "value", "is_secret"),
    [
        ("SLACK_WEBHOOK", "https://hooks.example/services/T0/B0/kiwi", True),
        ("TEAMS_WEBHOOK_URL", "https://hooks.example/kiwi", True),
        ("PING", "https://ping.example/5f0c2a9e-1b7d-4c3a-9e21-0a6b8d4f7c13/start", True),
        ("WEBHOOK_PORT", "8080", False),
        ("MODEL", "https://models.example/team/a-long-name-of-plain-words-and-no-key", False),
    ],
)
def test_an_address_that_is_its_own_password_is_a_secret(name, value, is_secret):
    assert secret_values({name: value}) == ({value} if is_secret else set())
