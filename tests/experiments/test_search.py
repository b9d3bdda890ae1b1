"""How `reduce` spares trials. The trials here are made up, so no process runs."""

import ast
import sys
import textwrap

import pytest

from hangcheck.experiments import visible
from hangcheck.experiments.reduce import syntax
from hangcheck.experiments.reduce.cuts import Cut, CutMaker
from hangcheck.experiments.reduce.edits import Edit
from hangcheck.experiments.reduce.facts import RunFacts
from hangcheck.experiments.reduce.lessons import FailedEdits
from hangcheck.experiments.reduce.nones import would_raise_on_none
from hangcheck.experiments.reduce.oracle import Judgement
from hangcheck.experiments.reduce.relevance import irrelevant_statements
from hangcheck.experiments.reduce.search import CutSearch
from hangcheck.experiments.reduce.usage import UsageIndex


def parse(code):
    return syntax.number_nodes(ast.parse(textwrap.dedent(code)))


def node(tree, text):
    """Return the innermost node that reads like this."""
    return [each for each in syntax.walk(tree) if ast.unparse(each) == text][-1]


def statement(tree, text):
    return next(each for each in syntax.statements(tree) if ast.unparse(each) == text)


def number(tree, text):
    return syntax.number_of(statement(tree, text))


class MadeUpOracle:
    """A tree hangs if `hangs` says so of its source."""

    def __init__(self, kept, hangs):
        self.kept = kept
        self.hangs = hangs
        self.trials = 0
        self.stands_alone = True

    def judge(self, tree):
        self.trials += 1
        return Judgement("report" if self.hangs(syntax.to_source(tree)) else None)

    def record_facts(self, tree):
        return RunFacts()


def reduce(code, hangs, jobs=1):
    tree = parse(code)
    oracle = MadeUpOracle({number(tree, "hang()")}, hangs)
    search = CutSearch(oracle, tree, jobs, lambda _: None)
    search.run([])
    search.close()
    assert all(hangs(syntax.to_source(each)) for each in search.history)
    return syntax.to_source(search.best), oracle.trials


def test_the_slice_keeps_what_feeds_starts_or_changes_the_hang():
    tree = parse("""
        import queue, threading
        jobs = queue.Queue()
        total = 0
        def work():
            print("working")
            jobs.get()
        def fill():
            jobs.put(1)
        total += 1
        fill()
        worker = threading.Thread(target=work)
        worker.start()
        print(total)
    """)
    found = irrelevant_statements(UsageIndex(tree), RunFacts(), {number(tree, "jobs.get()")})
    assert set(map(ast.unparse, found)) == {
        "total = 0", "total += 1", "print(total)", "print('working')",
    }  # fmt: skip


def test_all_that_is_irrelevant_goes_in_one_trial():
    code = "".join(f"print({n})\n" for n in range(100)) + "hang()"
    assert reduce(code, lambda _: True) == ("hang()\n", 1)


def test_a_statement_that_the_slice_misses_is_found_by_halving():
    code = "".join(f"print({n})\n" for n in range(64)) + "hang()"
    source, trials = reduce(code, lambda source: "print(37)" in source)
    assert source == "print(37)\nhang()\n" and trials < 20


def test_two_cuts_that_hang_apart_but_not_together_are_not_both_kept():
    code = "print(1)\nprint(2)\nhang()"
    source, _ = reduce(code, lambda source: "print" in source, jobs=2)
    assert source.count("print") == 1


@pytest.mark.parametrize(
    ("code", "raises"),
    [
        ("a = make()\nprint(a)", False),
        ("a = make()\nb = a\nb.start()", True),
        ("def f(x): return x + 1\nf(make())", True),
        ("def f(): return make()\nfor x in f(): pass", True),
        ("jobs = [make() for _ in (1, 2)]\nfor job in jobs: job.start()", True),
        ("jobs = [make() for _ in (1, 2)]\nfor job in jobs: print(job)", False),
    ],
)
def test_none_is_not_tried_where_it_would_raise(code, raises):
    tree = parse(code)
    assert would_raise_on_none(node(tree, "make()"), UsageIndex(tree)) == raises


def test_a_cut_is_refused_if_a_kept_statement_would_lack_a_name_or_an_attribute():
    tree = parse("box = make()\nbox.lock = make()\nbox.lock.acquire()")
    maker = CutMaker({number(tree, "box.lock.acquire()")}, FailedEdits())
    maker.note_names_in(tree)
    boxes = (each for each in syntax.walk(tree) if getattr(each, "id", "") == "box")
    maker.facts.types = {syntax.number_of(each): {"__main__.Box"} for each in boxes}
    drops = [Edit.dropping(each) for each in tree.body[:2]]
    assert not maker.extend(Cut.of(tree, []), drops).edits and maker.refused == set(drops)


def test_a_cut_keeps_a_use_of_an_attribute_that_was_already_defined_out_of_sight():
    tree = parse("box = SimpleNamespace(**fields)\nfirst()\nprint(box.size)\nhang()")
    maker = CutMaker({number(tree, "hang()")}, FailedEdits())
    maker.note_names_in(parse("class Box:\n    size = 1"))
    maker.note_names_in(tree)
    maker.facts.types = {syntax.number_of(node(tree, "box.size").value): {"__main__.Box"}}
    cut = maker.extend(Cut.of(tree, []), [Edit.dropping(statement(tree, "first()"))])
    assert "first()" not in cut.source and "print(box.size)" in cut.source


def test_a_failure_is_remembered_until_the_statement_that_crashed_has_gone():
    tree = parse("rows.append(1)\nprint(rows[0])\nhang()")
    fill, use, _ = tree.body
    failed = FailedEdits()
    failed.add(Edit.dropping(fill), UsageIndex(tree), crashed_at=syntax.number_of(use))
    failed.forget_outdated(Cut.of(tree, []).nodes)
    assert Edit.dropping(fill) in failed
    tree.body.remove(use)
    failed.forget_outdated(Cut.of(tree, []).nodes)
    assert Edit.dropping(fill) not in failed


def test_a_shim_gives_way_to_the_interpreter_that_it_starts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "shims").mkdir()
    shim = tmp_path / "shims/python3"
    shim.write_text(f'#!/bin/sh\n[ -d shims ] && exec {sys.executable} "$@"\n')
    shim.chmod(0o755)
    assert visible.behind_shim(str(shim)) == sys.executable
