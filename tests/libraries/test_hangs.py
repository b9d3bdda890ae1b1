"""A real hang in each library: its kind, its line, and that the first fix is the one that works."""

import os

import pytest
import subjects

pytestmark = pytest.mark.slow
OLDER = os.environ.get("HANGCHECK_OLDER_LIBRARIES")
TOO_LARGE = {"jax", "torch", "ray", "PySide6", "tensorstore", "g++"}
IN_OLDER = [
    label for label in subjects.LIBRARIES if label["needs"] and TOO_LARGE.isdisjoint(label["needs"])
]


def each(labels):
    return pytest.mark.parametrize("label", labels, ids=lambda label: label["name"])


def check(lab, label, **options):
    done = subjects.run(lab, label, *subjects.limits(label), **options)
    assert done.status == 124 and subjects.kind_is_right(label, done.diagnosis["kind"]), done.err
    assert subjects.line_is_right(label, done.diagnosis["blame"]["file"], done.line), done.err
    assert label["fix"] in done.diagnosis["fixes"][0], done.err
    assert lab.survivors() == []


@each(subjects.LIBRARIES)
def test_hang(lab, label):
    check(lab, label)


@each(subjects.LIBRARIES)
def test_the_fix_works_and_the_cured_program_is_unharmed(lab, label):
    done = subjects.run(lab, label, "--end-if-stuck", env={"CURED": "1"})
    assert done.status == 0 and not lab.folders(), done.err


@pytest.mark.skipif(not OLDER, reason="needs a Python with requirements-older.txt installed")
@each(IN_OLDER)
def test_hang_in_an_older_release(lab, label):
    check(lab, label, python=(OLDER,))
