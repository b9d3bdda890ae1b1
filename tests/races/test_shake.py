"""`--shake`, on real processes."""

import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rare import BOTH, MISSED, ONE_LINE, RARE
from support import HEARTBEAT, PYTHON, one_line, one_quick

from hangcheck.agent._hangcheck_probe import seeds

PAUSES = st.tuples(st.integers(100_000, 999_999), st.integers(0, 999), st.integers(0, 9))
# Here `post` always comes second, and only a pause lets it overtake.
LATE = "import time; tested = []; " + MISSED.replace(
    "box:", "box and not tested.append(1):"
).replace("post():\n", "post():\n    while not tested: time.sleep(0.01)\n    time.sleep(0.2)\n")
IN_READ = seeds.spell([(seeds.place("read", "with news:", 0), 1, 8)])


@given(st.lists(PAUSES, max_size=5))
def test_a_seed_spells_its_pauses(pauses):
    assert seeds.pauses_of(seeds.spell(pauses)) == pauses


@pytest.mark.parametrize("seed", ["7", "1798356211", "tuesday", "123456001400", "١٢٣٤٥٦٧٨٩٠١٢"])
def test_any_other_text_is_chance(seed):
    assert seeds.pauses_of(seed) is None
    assert 100 < sum(bool(seeds.by_chance(seed, place)) for place in range(1000)) < 300


@pytest.mark.slow
@pytest.mark.parametrize("name", one_quick(list(RARE)))
def test_repeat_finds_it_and_the_seed_hangs_again(lab, name):
    code, kind = RARE[name]
    flags = ("--shake", "--until-hang", "-n", "40", "--json", "result.json")
    done = lab.hangcheck("repeat", *flags, PYTHON, lab.write(code))
    (group,), (seed,) = done.report["groups"], done.report["seeds"]
    assert (done.status, group["kind"], group["diagnosis"]["certainty"]) == (1, kind, "proven")
    assert f"Seed {seed} hangs" in done.out and lab.survivors() == []


def test_the_pause_is_told_in_words_and_survives_an_edit(lab):
    done = lab.run("\n\n" + LATE, "--shake", IN_READ)
    assert done.verdict == ("hung", "orphaned-wait", "proven")
    said = " ".join(done.err.split())
    assert "hangs when `post` notifies (line 14) between line 6 and line 7 of `read`" in said
    assert done.report["shaking"]["seed"] == IN_READ


@pytest.mark.slow
def test_each_interpreter(lab, python):
    between = seeds.spell([(seeds.place("upload", "with disk, net: pass", 1), 1, 8)])
    crossed = "import time; " + ONE_LINE.replace(
        "download():\n", "download():\n    while not disk.locked(): time.sleep(0.01)\n"
    )
    for code, seed, kind in ((LATE, IN_READ, "orphaned-wait"), (crossed, between, "lock-cycle")):
        done = lab.run(code, "--shake", seed, "--timeout", "60", python=(python.executable,))
        assert done.status == 124 and done.verdict == ("hung", kind, "proven"), done.err


@pytest.mark.slow
def test_a_pause_undoes_no_write_to_a_shared_variable(lab, python):
    code = """import threading, time
def main():
    value = 0
    def write():
        nonlocal value
        time.sleep(0.05); value = 1
    writer = threading.Thread(target=write); writer.start()
    writer.join()
    print(value)
main()"""
    seed = seeds.spell([(seeds.place("main", "writer.join()", 0), 1, 7)])
    done = lab.run(code, "--shake", seed, python=(python.executable,))
    assert done.out == "1\n" and done.report["shaking"]["pauses"]


@pytest.mark.slow
def test_a_seed_is_shrunk_to_the_pause_that_matters(lab, monkeypatch):
    from hangcheck.experiments.shake import Shaker
    from hangcheck.experiments.trials import Runner
    from hangcheck.watching.options import Options

    monkeypatch.chdir(lab.path)
    idle = [(seeds.place("<module>", line, 0), 1, 0) for line in ("def read():", "def post():")]
    runner, command = Runner(Options()), [PYTHON, lab.write(LATE)]
    report = runner.run(command, shake=seeds.spell(idle) + IN_READ).report
    assert len(report.shaking.pauses) == 3
    assert Shaker(runner, command).shrink(report, print).shaking.seed == IN_READ


@pytest.mark.slow
@pytest.mark.parametrize("has_race", [True, False])
def test_a_hang_that_came_by_luck_gets_another_seed_or_is_told_as_such(lab, has_race):
    code = MISSED.replace("both(read, post)", "both(read, post)" if has_race else "post(); read()")
    once = "import os\nif not os.path.exists('ran'): os.mkdir('ran'); both(read)\n"
    code, _, last = code.rstrip().rpartition("\n")
    flags = ("--shake", "--until-hang", "--json", "result.json")
    done = lab.hangcheck("repeat", *flags, lab.write(f"{code}\n{once}{last}\n"))
    assert (done.report["runs"], done.report["seeds"] != [seeds.NONE]) == (1, has_race)
    assert ("but not every time" in done.out) != has_race


@pytest.mark.slow
def test_what_is_safe_never_hangs_and_ready_tasks_keep_their_order(lab):
    code = ONE_LINE.replace("with ", "with gate, ").replace(
        "disk, net =", "gate = threading.Lock(); disk, net ="
    )
    code += """import asyncio
order = []
async def step(name):
    for _ in range(2):
        order.append(name)
        await asyncio.sleep(0)
async def main(): await asyncio.gather(step("a"), step("b"))
asyncio.run(main())
assert order == list("abab")
"""
    done = lab.hangcheck("repeat", "--shake", "-n", "20", "--json", "result.json", lab.write(code))
    assert (done.status, done.report["passed"], done.report["seeds"]) == (0, 20, [])


@pytest.mark.slow
def test_a_pause_is_no_stall(lab):
    seed = seeds.spell([(seeds.place("<module>", "print(1)", 0), 1, 9)])
    done = lab.run("print(1)\n" * 2, "--stall", "0.5", "--shake", seed)
    assert (done.status, done.out) == (0, "1\n1\n") and done.report["seconds"] > 1.6


@pytest.mark.slow
def test_a_proof_is_kept_beside_a_ticker(lab):
    code = LATE.replace("both(read", f"{HEARTBEAT}both(read")
    done = lab.run(code, "--shake", IN_READ, "--predict", "--end-if-stuck", "--timeout", "60")
    assert done.verdict == ("hung", "orphaned-wait", "proven")


@pytest.mark.slow
def test_beside_coverage(lab):
    def covered(*front):
        assert lab.call(*front, PYTHON, "-m", "coverage", "run", "program.py").status == 0
        lab.call(PYTHON, "-m", "coverage", "json", "-o", "lines.json")
        files = json.loads((lab.path / "lines.json").read_text())["files"]
        return {name: each["executed_lines"] for name, each in files.items()}

    lab.write(f"import threading\ndef job():\n    return 1\n{BOTH}both(job, job)")
    seed = seeds.spell([(seeds.place("job", "return 1", 0), 1, 4)])
    bare = covered()
    assert (
        covered("hangcheck", "run", "--predict", "--json", "out.json", "--shake", seed, "--")
        == bare
    )
    assert json.loads((lab.path / "out.json").read_text())["shaking"]["pauses"]


@pytest.mark.slow
def test_a_callback_on_xlas_own_thread(lab):
    code = """import threading, time, jax, jax.numpy as jnp
seen, calls = threading.Condition(), []
def report(x):
    with seen:
        calls.append(threading.current_thread().name)
        seen.notify()
@jax.jit
def step(m):
    m = jax.lax.fori_loop(0, 50, lambda _, a: jnp.tanh(a @ a), m)
    jax.debug.callback(report, m[0, 0])
    return m
m = jnp.ones((256, 256))
ready = step.lower(m).compile()
gate = jax.jit(lambda m: jax.lax.fori_loop(0, 3000, lambda _, a: jnp.tanh(a @ a), m))
ready(gate(m))  # Its argument is not there yet, so it is queued and not run at once.
jax.effects_barrier()
print(calls)
"""
    done = lab.run(code, "--shake", seeds.spell([(seeds.place("report", "with seen:", 0), 1, 4)]))
    assert done.status == 0 and "MainThread" not in done.out
    assert [pause["place"]["line"] for pause in done.report["shaking"]["pauses"]] == [4]


def test_misuse(lab):
    assert "--no-agent" in one_line(lab.hangcheck("run", "--no-agent", "--shake", "1", "true"))
    assert "needs a seed" in one_line(lab.hangcheck("run", "--shake", "--", "true"))
    assert "made no pause" in lab.run("pass", "--shake", IN_READ).err


TESTS = """
import pytest, threading
@pytest.fixture(scope="module")
def wide(): open("set-ups", "a").write("x")
class TestFresh:
    def test_self(self, wide):
        assert not vars(self)
        self.used = open("runs", "a").write("x")
def test_race(wide):
"""


@pytest.mark.slow
@pytest.mark.parametrize("flags", [(), ("-n", "1")])
def test_pytest(lab, flags):
    body = re.sub("(?m)^(?=.)", "    ", ONE_LINE.replace("target=job", "target=job, daemon=True"))
    lab.write(TESTS + body, "test_it.py")
    done = lab.call(PYTHON, "-m", "pytest", "--hangcheck-shake", "12", *flags)
    assert "1 failed, 1 passed" in done.out and "stuck for good · lock-cycle" in done.out
    assert [(lab.path / name).read_text() for name in ("set-ups", "runs")] == ["x", "x" * 12]
    assert re.search(r"Again: hangcheck run --shake \d+ -- pytest test_it.py::test_race", done.out)


@pytest.mark.slow
def test_pytest_says_so_when_a_failure_needed_no_pause(lab):
    lab.write("def test_it(): assert False", "test_it.py")
    done = lab.call(PYTHON, "-m", "pytest", "--hangcheck-shake", "3")
    assert "Run 1 of 3 failed with no pause.\nAgain: hangcheck run --shake 0 " in done.out
