"""A library module from outside the project. It is the example in docs/libraries.md."""

import re

import pytest
from support import TESTS, one_quick

SHOPDB = """
import queue
free = queue.Queue()
def lend():
    return free.get()
"""


def install(lab, module):
    folder = lab.path / "added/hangcheck_shopdb-1.dist-info"
    folder.mkdir(parents=True)
    (folder / "METADATA").write_text("Name: hangcheck-shopdb\nVersion: 1\n")
    (folder / "entry_points.txt").write_text(
        "[hangcheck.libraries]\nshopdb = hangcheck_shopdb:ShopDatabase\n"
    )
    lab.write(module, "added/hangcheck_shopdb.py")
    (lab.path / "site-packages").mkdir()
    lab.write(SHOPDB, "site-packages/shopdb.py")
    return lab.run("import shopdb\nshopdb.lend()", env={"PYTHONPATH": "added:site-packages"})


def test_it_is_asked_about_its_own_frames(lab):
    page = (TESTS.parent / "docs/libraries.md").read_text()
    done = install(lab, re.search(r"```python\n(.*?)```", page, re.DOTALL)[1])
    assert (done.verdict, done.line) == (("hung", "pool-starvation", "proven"), 2)


def test_one_that_cannot_be_loaded_leaves_a_note(lab):
    done = install(lab, "raise ImportError('it needs more')")
    assert (done.verdict, done.line) == (("hung", "orphaned-wait", "proven"), 2)
    assert "hangcheck_shopdb:ShopDatabase was left out: it needs more" in " ".join(done.err.split())


@pytest.mark.parametrize("hook", one_quick(["marks", "wait", "refine", "fix", "read_process"]))
def test_a_hook_that_raises_costs_a_note_and_nothing_else(lab, hook):
    module = f"""
        from hangcheck.libraries import Library

        class ShopDatabase(Library):
            name, modules = "shopdb", ("shopdb",)

            def {hook}(self, *args):
                raise KeyError("self")
    """
    done = install(lab, module)
    assert (done.verdict, done.line) == (("hung", "orphaned-wait", "proven"), 2)
    assert "for shopdb failed (KeyError: 'self')" in " ".join(done.err.split())
