"""`--debug` shows the log, with nothing secret in it and nothing that can act on a terminal."""

import os
import time

import pytest
from support import PROVABLE, PYTHON, READY

# This is hangcheck with one more record for each diagnosis, which quotes all that it can.
QUOTING = """
import logging
from hangcheck import cli
from hangcheck.diagnose import Verdict

def quoting(self, snapshot, *rest, usual=Verdict.__init__, **named):
    for process in snapshot.processes:
        for thread in process.threads:
            lines = " ".join(frame.source for frame in thread.frames)
            logging.getLogger("hangcheck.diagnose").debug("seen %s at %s", thread.name, lines)
    usual(self, snapshot, *rest, **named)

Verdict.__init__ = quoting
cli.main()
"""
SECRETS = ("from-environment", "from-argument", "from-memory", "from-module")
TELLTALE = f"""
import os, sys, threading, vault
password = "-".join(["from", "memory"])
words = [os.environ["DB_PASSWORD"], sys.argv[2], password, vault.API_KEY]
threading.current_thread().name = " ".join(words) + "\\x1b[2J\\n::error::##[x"
del words
lock = threading.Lock()
lock.acquire()
{READY}
lock.acquire()
"""
ENVIRONMENT = {"DB_PASSWORD": "from-environment"}


def telltale(lab):
    lab.write('API_KEY = "from-module"', "vault.py")
    return [PYTHON, lab.write(TELLTALE), "--token", "from-argument"]


def quoting(lab, *words, **options):
    return lab.call(PYTHON, "-P", "-c", QUOTING, *words, **options)


def log_of(done):
    return "\n".join(line for line in done.err.split("\n") if line.startswith("hangcheck: debug: "))


def assert_safe(done):
    assert "seen *** *** *** ***\\x1b[2J\nhangcheck: debug: ::error::#\\#[x" in log_of(done)
    assert not any(text in done.err for text in (*SECRETS, "\x1b", "\n::"))


def test_run(lab):
    done = quoting(lab, "run", "--debug", "--stall=20", *telltale(lab), env=ENVIRONMENT)
    assert done.status == 124
    assert_safe(done)


def test_attach(lab):
    program = lab.start(*telltale(lab), env=ENVIRONMENT)
    lab.wait_ready()
    lab.wait_at_rest(program.pid)
    done = quoting(lab, "attach", "--debug", program.pid)
    assert done.status == 0 and "debug:" not in done.out
    assert_safe(done)


@pytest.mark.parametrize(("flags", "shown"), [((), "***"), (("--no-redact",), "from-source")])
def test_explain(lab, flags, shown):
    lab.write('SECRET_KEY = (\n    "from-source"\n)\nconnect("from-source")\n', "app.py")
    dump = 'Thread 0x01 (most recent call first):\n  File "/srv/app.py", line 4 in <module>\n'
    done = quoting(lab, "explain", "--debug", "--source", ".", *flags, given=dump)
    assert done.status == 0 and f'connect("{shown}")' in log_of(done)


def test_there_is_no_log_without_the_flag(lab):
    assert "debug:" not in quoting(lab, "run", lab.write(PROVABLE)).err


def test_a_healthy_program_is_left_as_it_is(lab):
    done = lab.run("import sys, time; time.sleep(1); print('mine'); sys.exit(3)", "--debug")
    assert (done.status, done.out) == (3, "mine\n") and log_of(done) == done.err.rstrip() != ""


def test_a_faulty_record_or_a_full_stderr_holds_nothing_up(lab):
    code = """
import logging
from hangcheck.monitor import debug_log
debug_log.start(is_masking=True)
logging.getLogger("hangcheck").debug("%d", "no number")
for _ in range(200):
    logging.getLogger("hangcheck").debug("word " * 200)
"""
    reader, writer = os.pipe()
    with open(reader), open(writer, "w") as unread:
        began = time.monotonic()
        assert lab.call(PYTHON, "-c", code, stderr=unread).status == 0
        assert time.monotonic() - began < 60  # A wait for each record would take minutes.
