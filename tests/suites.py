"""Run a small test suite."""

import xml.etree.ElementTree as ET

from support import PYTHON, until


def run(lab, code, *flags, **options):
    """Return what pytest did, and the text of each test's failure by its name."""
    lab.write(code, "test_it.py")
    done = lab.call(
        PYTHON, "-m", "pytest", "-p", "no:cacheprovider", "--junitxml=out.xml", *flags, **options
    )
    cases = (
        ET.parse(lab.path / "out.xml").iter("testcase") if (lab.path / "out.xml").exists() else ()
    )
    results = {c.get("name"): "".join(f"{r.tag}: {r.text}" for r in c) for c in cases}
    until(lambda: not lab.survivors())
    return done, results
