import xml.etree.ElementTree as ET
from typing import get_args

import pytest
from support import PROVABLE, SCENARIOS, TESTS, one_line

from hangcheck.experiments import scenarios
from hangcheck.model.diagnosis import Kind

HEADER = (
    '# /// script\n# dependencies = [{}]\n# [tool.hangcheck]\n# kind = "{}"\n# timeout = '
    "20\n{}# ///\n"
)


def own(lab, name, kind, code, needs="", more=""):
    return lab.write(HEADER.format(needs, kind, more) + code, f"{name}.py")


def test_each_kind_has_a_scenario_with_a_twin_and_a_section_in_the_docs():
    covered = {script.kind for script in scenarios.built_in() if script.has_twin}
    assert covered >= set(get_args(Kind))
    page = (TESTS.parent / "docs/hangs.md").read_text()
    assert [kind for kind in get_args(Kind) if f"\n## {kind}\n" not in page] == []


def test_list_show_and_run(lab):
    assert "pure-callback-sharded" in lab.hangcheck("scenario", "list").out
    assert (
        lab.hangcheck("scenario", "show", "lock-cycle").out
        == (SCENARIOS / "lock_cycle.py").read_text()
    )
    done = lab.hangcheck("scenario", "run", "dead-worker", "--json", "result.json")
    assert done.verdict == ("hung", "dead-worker", "proven")
    assert "ValueError" in done.report["output"] and "ValueError" in done.err
    assert lab.hangcheck("scenario", "run", "dead-worker", "--fixed").status == 0


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "kind", "fix"),
    [
        ("fork-after-init", "fork-after-init", 'get_context("spawn")'),
        ("pure-callback-sharded", "callback-deadlock", "do not help here"),
        ("pure-callback", "callback-deadlock", "Or call block_until_ready"),
    ],
)
@pytest.mark.xdist_group("heavy")
def test_real_jax(lab, name, kind, fix):
    done = lab.run((SCENARIOS / f"{name.replace('-', '_')}.py").read_text(), "--timeout", "100")
    packages = done.report["snapshot"]["system"]["packages"] if done.diagnosis else {}
    if not done.diagnosis:  # It is fixed in the newest JAX.
        import jax

        assert not scenarios.find(name).is_affected({"jax": jax.__version__})
        return
    assert done.verdict == ("hung", kind, "proven"), done.err
    assert fix in " ".join(done.diagnosis["fixes"])
    page = (lab.folders()[0] / "report.md").read_text()
    assert "### System info (python version, jaxlib version, accelerator, etc.)" in page
    assert f"jaxlib: {packages['jaxlib']}" in page
    assert ("XLA_FLAGS=--xla_force" in page) == ("sharded" in name)


@pytest.mark.slow
@pytest.mark.xdist_group("heavy")
def test_slow_scan_cut_short_is_slow(lab):
    code = (SCENARIOS / "slow_scan.py").read_text().replace("12_000", "12_000_000")
    assert lab.run(code, "--timeout", "15").verdict == ("timeout", "slow", "likely")


@pytest.mark.slow
def test_smoke_compares_expected_with_observed(lab):
    own(lab, "right", "lock-cycle", PROVABLE)
    own(lab, "cured", "lock-cycle", "", '"rich"', '# hangs-on = ["rich<1"]\n')
    own(lab, "lacking", "lock-cycle", "", '"no-such-thing"')
    done = lab.hangcheck("smoke", ".", "--junit", "out.xml")
    assert done.status == 0 and "not reproduced on this version" in done.out
    assert "pip install no-such-thing" in done.out
    own(lab, "wrong", "dead-worker", PROVABLE)
    assert lab.hangcheck("smoke", ".", "--junit", "out.xml").status == 1
    results = {
        c.get("name"): [r.tag for r in c] for c in ET.parse(lab.path / "out.xml").iter("testcase")
    }
    assert results == {"cured": [], "lacking": ["skipped"], "right": [], "wrong": ["failure"]}
    assert lab.hangcheck("smoke", "lacking.py").status == 1
    assert "pip install no-such-thing" in one_line(lab.hangcheck("scenario", "run", "lacking.py"))
    assert "not reproduced on this version" in lab.hangcheck("scenario", "run", "cured.py").err


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_header_reads_the_same_from_windows(tmp_path, encoding):
    text = (SCENARIOS / "pure_callback.py").read_text()
    (tmp_path / "s.py").write_bytes(text.replace("\n", "\r\n").encode(encoding))
    script = scenarios.read_script(str(tmp_path / "s.py"))
    assert (script.kind, script.timeout, str(script.hangs_on[0])) == (
        "callback-deadlock",
        90,
        "jax<0.12,>=0.4.32",
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("header", "words"),
    [
        ("# /// script\n# x = 1\n", "no closing"),
        ("# /// script\n# x = \n# ///\n", "line 2"),
        (HEADER.format("", "deadlock", ""), "must be one of"),
        (HEADER.format("1", "slow", ""), "dependencies"),
        (HEADER.format("", "slow", '# stall = "soon"\n'), "not a duration"),
        (HEADER.format("", "slow", "# limit = 1\n"), "no key 'limit'"),
        ("print()", "is no scenario"),
    ],
)
def test_a_broken_header(lab, header, words):
    assert words in one_line(lab.hangcheck("scenario", "run", lab.write(header)))
