"""Dumps made by the real tools (see data/record.py), and the forms in which people paste them."""

import io
import re
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import DATA, PYTHON, one_line

from hangcheck import files
from hangcheck.diagnose import diagnose
from hangcheck.errors import HangcheckError
from hangcheck.observe.dumps.reader import read_dump

DUMPS = {path.stem: path.read_text() for path in sorted(DATA.glob("dumps/*.txt"))}
WHOLE = [name for name in DUMPS if name not in ("ctrl-c", "ctrl-c-children", "gdb-bt")]


def each_line(change):
    return lambda text: "".join(change(line) + "\n" for line in text.splitlines()).encode()


FORMS = {
    "BOM and CRLF": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "UTF-16": lambda text: text.encode("utf-16"),
    "UTF-16 without a BOM": lambda text: text.encode("utf-16-le"),
    "Latin-1": lambda text: f"café\n{text}".encode("latin-1", "replace"),
    "CI timestamps": each_line(lambda line: f"2026-01-02T03:04:05.6789012Z {line}"),
    "compose": each_line(lambda line: f"web-1  | {line}"),
    "torchrun": each_line(lambda line: f"[rank0]: {line}"),
    "srun": each_line(lambda line: f"0: {line}"),
    "quoted": each_line(lambda line: f"> {line}"),
    "colour": each_line(lambda line: "\x1b[1;32m" + line.replace(" ", " \x1b[0m")),
    "blank lines": each_line(lambda line: f"{line}\n"),
    "no indentation": each_line(str.strip),
    "pager": lambda text: text.replace(
        "\n", "\n--Type <RET> for more, q to quit, c to continue without paging--", 7
    ).encode(),
    "in a log": lambda text: ("INFO step\n" * 999 + text + "\nINFO done\n" * 999).encode(),
}


def read(data, source=None):
    return read_dump(files.open_text(io.BufferedReader(io.BytesIO(data))), source)


def stacks(snapshot):
    return [
        [
            (t.name, [(f.file, f.line, f.function, f.source) for f in t.frames], t.native)
            for t in p.threads
        ]
        for p in snapshot.processes
    ]


@pytest.mark.parametrize("name", WHOLE)
def test_each_tool_gives_the_same_diagnosis(name):
    diagnosis = diagnose(read(DUMPS[name].encode()))
    assert (diagnosis.kind, diagnosis.certainty, diagnosis.blame.line) == (
        "pool-starvation",
        "likely",
        9,
    )


def test_native_frames_and_thread_names():
    assert all(
        "start_thread" in t.native for t in read(DUMPS["gdb-bt"].encode()).processes[0].threads[1:]
    )
    main, *workers = read(DUMPS["faulthandler-3.14"].encode()).processes[0].threads
    assert main.native and sorted(worker.name for worker in workers) == ["pages_0", "pages_1"]


def test_ctrl_c_tracebacks_of_several_processes_are_joined():
    parent, *children = read(DUMPS["ctrl-c-children"].encode()).processes
    assert len(children) == 2 and {child.ppid for child in children} == {parent.pid}
    assert diagnose(read(DUMPS["ctrl-c"].encode())).blame.line == 15


@pytest.mark.parametrize("form", FORMS)
def test_pasted_forms(form):
    for text in DUMPS.values():
        assert stacks(read(FORMS[form](text))) == stacks(read(text.encode()))


def test_windows_paths():
    text = re.sub(r'"/[^"]*/lib/python3\.\d+/', r'"C:/Python311/Lib/', DUMPS["faulthandler"])
    assert diagnose(read(text.replace("/", "\\").encode())).kind == "pool-starvation"


def test_interleaved_ranks():
    waits = [
        'File "/e/site-packages/torch/distributed/distributed_c10d.py", line 9 in barrier',
        'File "t.py", line 8 in <module>',
    ]
    saves = ['File "t.py", line 3 in save', 'File "t.py", line 7 in <module>']
    rows = zip(
        *(["Thread 0x01 (most recent call first):", *stack] for stack in (waits, saves, waits)),
        strict=True,
    )
    text = "".join(f"[rank{rank}]: {line}\n" for row in rows for rank, line in enumerate(row))
    assert (
        diagnose(read(text.encode())).summary
        == "Ranks 0,2 wait in barrier at t.py:8; rank 1 is in save() at t.py:3."
    )


@given(st.sampled_from(sorted(DUMPS)), st.floats(0, 1))
@settings(max_examples=200)
def test_a_cut_off_dump_gives_what_it_has(name, share):
    text = DUMPS[name][: int(len(DUMPS[name]) * share)].rpartition("\n")[0]
    whole = {f[:3] for p in stacks(read(DUMPS[name].encode())) for t in p for f in t[1]}
    try:
        snapshot = read(text.encode())
    except HangcheckError:
        assert not re.search(r'File ".*", line \d', text)
    else:
        assert {f[:3] for p in stacks(snapshot) for t in p for f in t[1]} <= whole
        assert diagnose(snapshot).certainty != "proven"


LINES = sorted({line for text in DUMPS.values() for line in text.splitlines()})


@given(st.lists(st.sampled_from(LINES) | st.text(max_size=30), max_size=60))
@settings(max_examples=400)
def test_shuffled_lines_are_read_or_refused(lines):
    try:
        assert diagnose(read("\n".join(lines).encode(errors="replace"))).certainty != "proven"
    except HangcheckError as error:
        assert "no stack dump" in str(error)


@pytest.mark.slow
def test_a_long_log_takes_flat_memory():
    noise = (
        b'Traceback (most recent call last):\n  File "a.py", line 1, in f\nKeyError: 1\n'
        + (b"INFO " + b"x" * 64 + b"\n") * 2000
    )
    peaks = []
    for copies in (20, 80):
        stream = io.BufferedReader(io.BytesIO(noise * copies + DUMPS["py-spy"].encode()))
        tracemalloc.start()
        assert len(read_dump(files.open_text(stream)).processes) == 1
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("data", "limit"),
    [
        (lambda: b"x" * (18 << 20), "16 MiB"),
        (
            lambda: b"Stack (most recent call first):\n" + b'File "a.py", line 1 in f\n' * 100_001,
            "100,000 frames",
        ),
        (lambda: b"".join(b"Thread %d (idle)\n" % n for n in range(1, 100_002)), "100,000 threads"),
    ],
)
def test_limits(data, limit):
    with pytest.raises(HangcheckError, match=limit):
        read(data())


def test_a_text_with_just_the_most_frames_is_read(monkeypatch):
    monkeypatch.setattr("hangcheck.observe.dumps.found._MOST_FRAMES", 3)
    header, frame = b"Stack (most recent call first):\n", b'File "a.py", line 1 in f\n'
    assert len(read(header + frame * 3).processes[0].threads[0].frames) == 3
    with pytest.raises(HangcheckError, match="more than 3 frames"):
        read(header + frame * 4)


def test_source_is_read_only_from_the_given_folder(lab):
    (lab.path / "src").mkdir()
    lab.write("with a:\n with b:\n  pass\nwith b:\n with a:\n  pass\n", "src/app.py")
    lab.write("outside\n", "other.py")
    thread = 'Thread 0x0{} (most recent call first):\n  File "{}", line {} in <module>\n'
    dump = thread.format(3, "../other.py", 1) + "".join(
        thread.format(n, lab.path / "src/app.py", n) for n in (2, 5)
    )
    bare = lab.hangcheck("explain", "-", "--json", "result.json", given=dump)
    assert bare.verdict == ("observed", "unknown", "unknown") and "with a" not in str(bare.report)
    assert "hangcheck attach PID" in " ".join(bare.out.split()) and not lab.folders()
    done = lab.hangcheck("explain", "-", "--source", "src", "--json", "result.json", given=dump)
    assert done.verdict == ("observed", "lock-cycle", "likely") and "outside" not in str(
        done.report
    )


def test_text_with_no_dump(lab):
    message = one_line(
        lab.hangcheck("explain", "-", given="Traceback (most recent call last):\nKeyError: 1")
    )
    assert all(
        name in message for name in ("faulthandler", "py-spy", "pystack", "pytest-timeout", "gdb")
    )


def test_pytest_timeouts_signal_leaves_the_main_thread_in_the_failure():
    [process] = read(DUMPS["pytest-timeout-signal"].encode()).processes
    main = process.threads[0]
    assert len(process.threads) == 3 and main.main
    assert [(f.function, f.line) for f in main.frames if f.user] == [("test_site", 15)]


def test_a_crash_is_not_called_a_hang(lab):
    crash = lab.call(PYTHON, "-X", "faulthandler", "-c", "import ctypes; ctypes.string_at(0)")
    assert "crashed (Segmentation fault)" in lab.hangcheck("explain", given=crash.err).out
