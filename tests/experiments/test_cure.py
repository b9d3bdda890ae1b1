"""`cure`, with real programs and the real libraries."""

import pytest
from support import PYTHON, SCENARIOS

from hangcheck.experiments.cure.attempts import errors_in, passes_needed
from hangcheck.model.report import Report

FORK = """
import multiprocessing, threading
lock = threading.Lock()
def work(*_):
    with lock: pass
def hold(held):
    with lock:
        held.set()
        threading.Event().wait(3600)
if __name__ == "__main__":
    held = threading.Event()
    threading.Thread(target=hold, args=(held,), daemon=True).start()
    held.wait()
    child = multiprocessing.get_context("fork").Process(target=work, args=(%s,))
    child.start()
    child.join()
"""
POOL = """
from concurrent.futures import ThreadPoolExecutor
pool = ThreadPoolExecutor(1)
print(pool.submit(lambda: pool.submit(int).result()).result())
"""
LOADER = """
import threading, torch
lock = threading.Lock()
class Rows(torch.utils.data.Dataset):
    def __len__(self): return 2
    def __getitem__(self, index):
        with lock: return index
with lock:
    batches = iter(torch.utils.data.DataLoader(Rows(), num_workers=1, prefetch_factor=2))
print(list(batches))
"""
OPENMP = """
import os, torch
work = lambda: torch.ones(1 << 22).exp().sum()
work()
if not os.fork():
    work()
    os._exit(0)
os.wait()
"""
STOCK = """\
import threading
guard = threading.Lock()
token = None
password = "open-sesame"
def count():
    with guard: return 1
def report():
    with guard: return count()
"""
EARLY_MARKER = """\
import queue, threading
rows = queue.Queue()
def send(row):
    rows.put(row)
def show():
    for row in iter(rows.get, None):
        row * 2
for row in range(5):
    send(row)
show()
"""


def cure(lab, program, *flags, **options):
    """Run `cure` with no releases, which would come from a real index, and with no edits."""
    return cure_with(lab, "--no-releases", "--no-edits", *flags, program, **options)


def cure_with(lab, *words, **options):
    done = lab.hangcheck("cure", "--json", "result.json", *words, seconds=900, **options)
    assert "several times" in done.err.splitlines()[0]
    return done, {each["name"]: each for each in done.report["cures"]}


def test_a_rarer_hang_needs_more_passes():
    assert [passes_needed(*seen) for seen in ((3, 3), (5, 10), (1, 10))] == [3, 7, 190]


def test_errors_are_found_in_mixed_output_and_in_groups():
    output = (
        "Traceback (most recent call last):\n  File 'a.py'\nProcess Fork-2:\nKeyError: 1\n"
        "  + Exception Group Traceback (most recent call last):\n  |   File 'a.py'\n  | Group: x\n"
    )
    assert list(errors_in(Report(1, "exited", None, output=output))) == ["KeyError", "Group"]


@pytest.mark.slow
def test_spawn_cures_a_program_that_asks_for_fork(lab):
    done, cures = cure(lab, lab.write(FORK % "1"))
    assert done.status == 0 and cures["spawn"]["outcome"] == "passed"
    assert 'get_context("spawn")' in cures["spawn"]["change"] and "Use: " in done.out
    markdown = (lab.folders()[0] / "report.md").read_text()
    assert markdown.index("**Workaround:**") < markdown.index("**hangcheck:")


@pytest.mark.slow
def test_a_remedy_that_breaks_the_program_says_why(lab):
    done, cures = cure(lab, lab.write(FORK % "held"))
    assert done.status == 1 and cures["spawn"]["outcome"] == "failed"
    assert "can't be pickled" in cures["spawn"]["detail"]


@pytest.mark.slow
@pytest.mark.parametrize(("guard", "why", "most"), [("True", "__main__", 0), (None, "a child", 2)])
def test_spawn_does_not_run_the_top_level_again_and_again(lab, guard, why, most):
    code = FORK.partition("    child = ")[0] + "    state = 1\n"
    code += "    multiprocessing.get_context('fork').Pool(1, start).apply(work)\n"
    code = code.replace('__name__ == "__main__"', guard) if guard else code
    top = "print(__name__, file=open('ledger', 'a'))\ndef start(): state\n"
    _, cures = cure(lab, lab.write(top + code), "--stall", "2")
    assert cures["spawn"]["outcome"] == "failed" and why in cures["spawn"]["detail"]
    assert (lab.path / "ledger").read_text().count("__mp_main__") <= most


@pytest.mark.slow
def test_a_larger_pool_only_hides_the_fault(lab):
    done, cures = cure(lab, lab.write(POOL))
    assert cures["a larger pool"]["outcome"] == "passed" and cures["a larger pool"]["hides"]
    assert "only hides the fault" in done.out and "Fix: " in done.out


@pytest.mark.slow
def test_an_edit_is_tried_on_a_copy_and_given_as_a_diff(lab):
    lab.write(STOCK, "stock.py")
    lab.write("import stock\nprint(stock.report())\n", "main.py")
    done, cures = cure_with(lab, "-n", "2", "--", PYTHON, "-m", "main")
    assert done.status == 0 and "+guard = threading.RLock()" in done.out, done
    assert (lab.path / "stock.py").read_text() == STOCK and "sesame" not in str(done)
    assert "+guard = threading.RLock()" in (lab.folders()[0] / "report.md").read_text()
    assert "+guard" not in lab.hangcheck("report", "--no-code", "--format=md", lab.folders()[0]).out
    assert lab.call("git", "apply", given=cures["a re-entrant lock"]["patch"]).status == 0
    assert lab.call(PYTHON, "main.py").out == "1\n"


@pytest.mark.slow
def test_a_package_that_is_imported_by_its_absolute_path_is_edited_in_the_copy(lab):
    """That is how `pip install -e` has it imported. The call also shares its line."""
    (lab.path / "src").mkdir()
    lab.write(STOCK, "src/stock.py")
    script = lab.write("import stock; print(stock.report())\n")
    done, cures = cure_with(lab, "-n", "1", script, env={"PYTHONPATH": str(lab.path / "src")})
    assert done.status == 0 and "+++ b/src/stock.py" in cures["a re-entrant lock"]["patch"], done


FINDER = """
import importlib.machinery, sys
class Finder:
    def find_spec(name, *_):
        if name == "stock": return importlib.machinery.PathFinder.find_spec(name, [%r])
sys.meta_path.append(Finder)
import stock
print(stock.report())
"""


@pytest.mark.slow
@pytest.mark.parametrize("folder", ["src", "build"])
def test_a_package_that_an_import_hook_finds_is_edited_where_it_really_lies(lab, folder):
    """setuptools makes an editable install with such a hook, or with a folder of links."""
    (lab.path / "src").mkdir()
    (lab.path / "build").mkdir()
    lab.write(STOCK, "src/stock.py")
    (lab.path / "build/stock.py").symlink_to(lab.path / "src/stock.py")
    done, cures = cure_with(lab, "-n", "1", lab.write(FINDER % str(lab.path / folder)))
    assert done.status == 0 and "+++ b/src/stock.py" in cures["a re-entrant lock"]["patch"], done


@pytest.mark.slow
def test_a_file_outside_the_working_folder_is_named_as_not_edited(lab, tmp_path_factory):
    outside = tmp_path_factory.mktemp("elsewhere")
    (outside / "stock.py").write_text(STOCK)
    script = lab.write("import stock\nprint(stock.report())\n")
    done, _ = cure_with(lab, "-n", "1", script, env={"PYTHONPATH": str(outside)})
    assert done.status == 1 and "No edit was tried in `" in done.out and "/stock.py`" in done.out


@pytest.mark.slow
def test_a_file_that_hangcheck_cannot_parse_is_named_with_that_reason(lab):
    """Only the program knows this encoding, as only a newer Python knows its own syntax."""
    lab.write(f"# coding: private\n{STOCK}", "stock.py")
    script = lab.write(
        "import codecs\n"
        "codecs.register(lambda name: codecs.lookup('utf-8') if name == 'private' else None)\n"
        "import stock\nprint(stock.report())\n"
    )
    done, _ = cure_with(lab, "-n", "1", script)
    said = " ".join(done.out.split())
    assert "No edit was tried in `stock.py`, because hangcheck, which runs on" in said, done
    assert "unknown encoding" in said


@pytest.mark.slow
def test_an_edit_that_skips_work_is_no_cure(lab):
    done, cures = cure_with(lab, lab.write(EARLY_MARKER))
    assert done.status == 1 and "skips work" in cures["an end marker"]["detail"], done
    assert "patch" not in cures["an end marker"]


@pytest.mark.slow
def test_no_edit_is_tried_if_the_copy_does_not_hang(lab, tmp_path_factory):
    outside = tmp_path_factory.mktemp("unseen")
    code = f"import os\n{STOCK}if os.path.exists({str(outside)!r}): report()"
    done, cures = cure_with(lab, lab.write(code))
    assert (done.status, cures) == (1, {}) and "does not have the same hang" in done.out


@pytest.mark.parametrize(
    ("code", "said"),
    [("import queue\nqueue.Queue().get()", "No cure is known"), ("", "no hang to cure")],
)
@pytest.mark.slow
def test_with_nothing_to_try_it_says_so(lab, code, said):
    done, cures = cure_with(lab, "-n", "1", lab.write(code))
    assert (done.status, cures) == (1, {}) and said in done.out


@pytest.mark.slow
@pytest.mark.parametrize(
    ("scenario", "remedy", "outcome"),
    [
        ("fork_after_init", "spawn", "passed"),
        ("pure_callback", "async dispatch off", "passed"),
        ("pure_callback_sharded", "async dispatch off", "hung"),
    ],
)
def test_jax(lab, scenario, remedy, outcome):
    _, cures = cure(lab, SCENARIOS / f"{scenario}.py", "-n", "3")
    assert cures[remedy]["outcome"] == outcome


@pytest.mark.slow
@pytest.mark.parametrize(
    ("code", "remedy"),
    [(LOADER, "no DataLoader workers"), (OPENMP, "one OpenMP thread")],
    ids=["loader", "openmp"],
)
def test_torch(lab, code, remedy):
    _, cures = cure(lab, lab.write(code), "-n", "3", "--stall", "5", env={"OMP_NUM_THREADS": "2"})
    assert cures[remedy]["outcome"] == "passed"
