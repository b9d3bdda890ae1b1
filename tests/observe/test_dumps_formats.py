"""Each format: as its real tool prints it (see data/dumps/record_cases.py), and as it is edited."""

import io
import json
import random
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rich.console import Console
from support import DATA

from hangcheck import files
from hangcheck.diagnose import diagnose
from hangcheck.errors import HangcheckError
from hangcheck.files import decode
from hangcheck.observe.dumps.modules import make_frame
from hangcheck.observe.dumps.reader import read_dump

CASES = {path.stem: path.read_text() for path in sorted(DATA.glob("dumps/cases/*.txt"))}
LIB = "/usr/lib/python3.11"
GET = f"""\
  File "/srv/app/feed.py", line 9, in <module>
    pull()
  File "/srv/app/feed.py", line 5, in pull
    reply.readline()
  File "{LIB}/socket.py", line 706, in readinto
    return self._sock.recv_into(b)
"""
SPY = "readinto (socket.py:706)\npull (feed.py:5)\n<module> (feed.py:9)\n"
NCCL = (
    "[E ProcessGroupNCCL.cpp:475] [Rank {}] Watchdog caught collective operation timeout: "
    "WorkNCCL(SeqNum=7, OpType={}, NumelIn=1, NumelOut=1, Timeout(ms)=60000) ran for 60001 "
    "milliseconds before timing out.\n"
)


def read(text):
    data = text if isinstance(text, bytes) else text.encode()
    return read_dump(files.open_text(io.BufferedReader(io.BytesIO(data))))


def explain(text):
    return diagnose(read(text))


def names(text):
    return [[[f.name for f in t.frames] for t in p.threads] for p in read(text).processes]


@pytest.mark.parametrize("prefix", ["", "> ", "web-1  | ", "Jan  2 03:04:05 host app[7]: "])
@pytest.mark.parametrize("name", CASES)
def test_recorded(name, prefix):
    text = "".join(f"{prefix}{line}\r\n" for line in CASES[name].splitlines())
    assert explain(text).kind == name.partition(".")[0]


@pytest.mark.parametrize(
    "text",
    [
        GET,
        GET.replace("  ", ""),
        GET.replace("\n", "\n\n"),
        GET.replace("File ", "File: "),
        GET.replace('"', "&quot;"),
        GET.replace('"/', "“/").replace('",', "”,"),
        GET.replace("/srv/app", "...").replace(LIB, "..."),
        GET.replace("line 5, ", "").replace("line 706, ", ""),
        GET.replace("in pull", "in pull   <--- here"),
        GET.replace("<module>", ""),
        GET + "KeyboardInterrupt",
        "".join(f"WARNING root: {line}\n" for line in GET.splitlines()),
        json.dumps({"stack": "Stack:\n" + GET}),
        "".join(reversed([f"  File{part}" for part in GET.split("  File")[1:]])),
        "Traceback (most recent call last): " + " ".join(GET.split()) + " KeyboardInterrupt",
        re.sub(r'File "(.*)", line (\d+), in (.*)\n +', r"\1(\2)\3()\n-> ", GET),
        re.sub(r'File "(.*)", line (\d+), in', r"\1:\2: in", GET),
        re.sub(r"(.*) \((.*):(.*)\)", r"\2 (\3): \1", SPY),
        "".join(f"[WARNING/w-1] {line}\n" for line in ["Thread 7 (idle)", *SPY.splitlines()]),
        SPY,
        f"```\n{SPY}```",
        SPY.replace(":5", "").replace(":706", ""),
        SPY.replace("5)", "5)  # never returns").replace("706)", "706) ← here"),
        SPY.replace("<module>", ""),
        SPY.replace("pull", "...\npull"),
        "".join(f"- {line}\n" for line in SPY.splitlines()),
    ],
)
def test_frames_with_no_header(text):
    assert names(text) == [[["readinto", "pull", "<module>"]]]
    assert explain(text).kind == "external-wait"


def test_titles_part_threads_and_processes():
    work = "wait (threading.py:327)\nwork (feed.py:2)\n"
    [process] = read(f"main:\n{SPY}uploader:\n{work}\n{work}").processes
    assert [t.name for t in process.threads] == ["MainThread", "uploader", "thread 3"]
    assert len(read(f"parent:\n{SPY}child:\n{work}").processes) == 2
    assert [p.rank for p in read(f"Rank 0:\n{SPY}Rank 1:\n{SPY}").processes] == [0, 1]


def test_a_thread_that_lost_its_header_joins_the_dump():
    assert len(names(SPY + 'Thread 8 (idle): "worker"\n  work (feed.py:2)\n')[0]) == 2


@pytest.mark.parametrize(
    "title",
    [
        "# Thread: feeder(140213)",
        "Thread 140213 (feeder):",
        "Stack for thread feeder [0x223b5]",
        "Thread <Thread(feeder, started daemon 140213)>:",
        "Thread feeder 140213\nTraceback (most recent call last):",
    ],
)
def test_titles_of_home_made_dumps(title):
    [process] = read(f"{title}\n{GET.replace('<module>', 'run')}").processes
    assert [(t.name, t.ident) for t in process.threads] == [("feeder", 140213)]


@pytest.mark.parametrize(
    ("file", "module"),
    [
        ("threading.py", "threading"),
        (".../queue.py", "queue"),
        ("logging/init.py", "logging"),
        ("python3.8/concurrent/futures/_base.py", "concurrent.futures._base"),
        ("…/filelock/_api.py", "filelock._api"),
        ("site-packages/shop/db.py", "shop.db"),
        ("psycopg/connection.py", "psycopg.connection"),
        (r"c:\tools\snake\lib\multiprocessing\pool.py", "multiprocessing.pool"),
        ("/src/pytorch/torch/distributed/utils.py", "torch.distributed.utils"),
        ("/srv/app/queue.py", ""),
        ("/srv/lib/shop/db.py", ""),
        (".../leases.py", ""),
        ("test.py", ""),
        ("/usr/lib/python2.7/Queue.py", "queue"),
        ("multiprocess/pool.py", "multiprocessing.pool"),
    ],
)
def test_whose_file(file, module):
    frame = make_frame(file, 1, "f")
    assert (frame.module, frame.user) == (module, not module)


@pytest.mark.parametrize(
    "text",
    [
        f"Traceback (most recent call last):\n{GET}KeyError: 1\n",
        f"{GET}KeyError: 1\n",
        f"Traceback (most recent call last):\n{GET}SystemExit: 0\n",
        "started (main.py:3)\nINFO Thread 5 is up\n",
        "KeyError Traceback (most recent call last)\nCell In[1], line 1\n----> 1 a[0]\nKeyError: 0",
    ],
)
def test_an_error_is_no_dump(text):
    with pytest.raises(HangcheckError, match="no stack dump"):
        read(text)


def test_stray_frames_give_way_to_a_real_dump():
    text = GET + "INFO x\n" * 20 + CASES["gil-held.py-spy"]
    assert names(text) == names(CASES["gil-held.py-spy"])


def test_the_handler_that_gave_up_is_not_the_wait():
    alarm = '  File "/srv/app/feed.py", line 2, in on_alarm\n    raise TimeoutError\nTimeoutError\n'
    assert names(f"Traceback (most recent call last):\n{GET}{alarm}")[0][0][0] == "readinto"


def test_ctrl_c_in_asyncio_shows_the_cancelled_task():
    text = f"""Traceback (most recent call last):
  File "feed.py", line 5, in pull
  File "{LIB}/asyncio/streams.py", line 525, in _wait_for_data
asyncio.exceptions.CancelledError
During handling of the above exception, another exception occurred:
Traceback (most recent call last):
  File "{LIB}/asyncio/runners.py", line 123, in run
KeyboardInterrupt"""
    assert explain(text).kind == "external-wait"


def test_an_older_ipython():
    text = f"""KeyboardInterrupt                Traceback (most recent call last)
<ipython-input-3-9f> in <module>()
----> 2 pull()
{LIB}/socket.py in readinto(self, b)
   1705             try:
-> 1706                 return self._sock.recv_into(b)
KeyboardInterrupt: """
    assert (explain(text).kind, explain(text).blame.line) == ("external-wait", 2)


def test_python_frames_among_gdbs_arguments():
    text = f"""#0  0x00007f01 in recv () from /lib/libc.so.6
#1  0x00007f02 in PyEval_EvalFrameEx (f=Frame 0x7f, for file {LIB}/ssl.py, line 9, in read (), x=0)
"""
    assert names(text) == [[["read"]]]


def test_gdb_wraps_a_frame_that_two_native_ones_share():
    inner = f"    Frame 0x7f, for file {LIB}/ssl.py, line 9, in read (), x=0)\n"
    text = f"#0  recv ()\n#1  call_function (f=\n{inner}#2  PyEval_EvalFrameEx (f=\n{inner}"
    assert names(text) == [[["read"]]]


def test_threads_picked_one_by_one_in_gdb():
    one = (
        "[Switching to thread {0} (Thread 0x7f{0} (LWP {0}))]\n#0  recv ()\n(gdb) bt\n#0  recv ()\n"
    )
    [process] = read(one.format(1) + one.format(2)).processes
    assert [(t.tid, t.logged.among_all) for t in process.threads] == [(1, False), (2, False)]


@pytest.mark.parametrize("width", [40, 200])
def test_rich(width):
    def pull():
        raise KeyboardInterrupt

    console = Console(file=io.StringIO(), width=width)
    try:
        pull()
    except KeyboardInterrupt:
        console.print_exception(width=width)
    [thread] = read(console.file.getvalue()).processes[0].threads
    assert [(f.file, f.name) for f in thread.frames] == [
        (__file__, "pull"),
        (__file__, "test_rich"),
    ]
    assert thread.frames[1].source == "pull()"


def test_a_handler_of_any_name_that_exits():
    leave = '  File "/srv/app/feed.py", line 2, in bye\n    sys.exit(1)\nSystemExit: 1\n'
    assert names(f"Traceback (most recent call last):\n{GET}{leave}")[0][0][0] == "readinto"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
@given(text=st.text(st.characters(codec="utf-8", exclude_characters="\0\r\ufeff")))
def test_any_text_is_decoded_as_it_was_written(encoding, text):
    assert decode(text.encode(encoding)) == text


def test_an_empty_file_logs_nothing(caplog):
    assert (decode(b""), caplog.records) == ("", [])


def test_lldb():
    text = """* thread #1, stop reason = signal SIGSTOP
  * frame #0: 0x00007fff01 libsystem_kernel.dylib`__recvfrom + 10
    frame #1: 0x00000001a2 _socket.so`sock_recv_impl + 27"""
    assert explain(text).kind == "external-wait"


def test_nccl_names_the_rank_that_differs():
    ranks = ["ALLREDUCE", "ALLREDUCE", "BROADCAST"]
    odd = explain("".join(NCCL.format(*pair) for pair in enumerate(ranks)))
    alike = explain("".join(NCCL.format(*pair) for pair in enumerate(ranks[:2])))
    assert (odd.kind, odd.ranks, alike.kind) == ("collective-mismatch", [2], odd.kind)
    assert "devices" not in alike.summary


def test_xla_takes_its_warning_back():
    warning = CASES["collective-mismatch.xla"].splitlines()[0]
    assert "not all of its devices" in explain(warning.replace(" Rendez", "\n Rendez")).summary
    assert explain(f"{warning}\nThread is unstuck!").kind == "unknown"


def test_a_timeout_of_gunicorn_with_no_stack():
    assert "gunicorn" in explain("[CRITICAL] WORKER TIMEOUT (pid:8)").summary


def test_a_death_alone():
    death = CASES["dead-worker.ctrl-c"].rpartition("Traceback")[0]
    assert (explain(death).kind, explain(death).blame.line) == ("dead-worker", 4)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-be", "utf-32"])
def test_names_beyond_the_first_megabyte(encoding):
    text = "INFO x\n" * 160_000 + f'Thread 8 (idle): "café"\n{SPY.replace("<module>", "run")}'
    assert read(text.encode(encoding)).processes[0].threads[0].name == "café"


def test_a_bad_byte_spoils_one_character():
    data = f'Thread 8 (idle): "é?é"\n{SPY.replace("<module>", "run")}'.encode()
    assert read(data.replace(b"?", b"\xff")).processes[0].threads[0].name == "é\ufffdé"


@pytest.mark.parametrize("name", CASES)
def test_a_flood_of_errors_around_a_dump_changes_nothing(name):
    error = 'Traceback (most recent call last):\n  File "/srv/v.py", line 3, in get\nKeyError: 1\n'
    few, many = (explain(f"{error * n}\n{CASES[name]}\n{error * n}") for n in (2, 150))
    assert (many.kind, many.blame) == (few.kind, few.blame)


def test_a_log_that_starts_with_a_hole():
    assert names(bytes(20_001) + SPY.encode()) == names(SPY)


def test_binary_output_in_the_log():
    assert names(random.Random(0).randbytes(3000) + f"\n{SPY}".encode()) == names(SPY)


LINES = sorted({line for text in (*CASES.values(), GET, SPY, NCCL) for line in text.splitlines()})


@given(st.lists(st.sampled_from(LINES) | st.text(max_size=30), max_size=40))
@settings(max_examples=300, deadline=None)
def test_shuffled_lines_are_read_or_refused(lines):
    try:
        assert explain("\n".join(lines).encode(errors="replace")).certainty != "proven"
    except HangcheckError as error:
        assert "no stack dump" in str(error)
