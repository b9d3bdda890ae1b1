"""`reduce` on the projects in projects/, beside pysource-minimize on its own.

    python benchmarks/reduce.py [--peer | --show] [PROJECT...]

The peer takes one file, so it is given the project already inlined, and the same test for the hang
and the same time limit. It is installed apart: `pip install pysource-minimize`.
"""

import ast
import contextlib
import json
import subprocess
import sys
import time
from pathlib import Path

from common import FOLDER, HANGCHECK, PYTHON, QUIET

PROJECTS = Path(__file__).parent / "projects"
LIMITS = {"crawler": 420, "shop": 420, "etl": 420, "trainer": 1200, "sampler": 1200}
OUTPUT, RESULT = Path(FOLDER.name, "small.py"), Path(FOLDER.name, "result.json")


def reduced(name, budget):
    OUTPUT.unlink(missing_ok=True)
    flags = ["-o", OUTPUT, "--json", RESULT, "--out", FOLDER.name, "--budget", str(budget)]
    options = QUIET | {"cwd": PROJECTS / name}
    subprocess.run([HANGCHECK, "reduce", *flags, PYTHON, "main.py"], check=True, **options)
    return json.loads(RESULT.read_text())


def by_peer(name):
    from pysource_minimize import minimize

    from hangcheck.experiments.trials import Runner
    from hangcheck.experiments.workspace import Workspace
    from hangcheck.watching.options import Options

    wanted = reduced(name, 15)
    best, kind = [OUTPUT.read_text()], wanted["diagnosis"]["kind"]
    space = Workspace(Runner(Options()), PYTHON, str(PROJECTS / name / "main.py"), True)
    limits = {"stall": 1.5, "end_if_stuck": True, "is_brief": True}
    first = space.run({space.script: best[0]}, [], timeout=60, **limits).trial.report
    began, trials = time.monotonic(), 0

    def hangs(text):
        nonlocal trials
        if time.monotonic() - began > LIMITS[name]:
            raise TimeoutError
        trials += 1
        report = space.run(
            {space.script: text}, [], timeout=3 * first.seconds + 3, **limits
        ).trial.report
        found = report.diagnosis
        is_same = found and found.kind == kind and found.blame
        is_same = is_same and found.blame.source == first.diagnosis.blame.source
        best.extend([text] if is_same else [])
        return bool(is_same)

    with contextlib.suppress(TimeoutError):
        minimize(best[0], hangs)
    lines = sum(map(bool, ast.unparse(ast.parse(best[-1])).splitlines()))
    return {"lines": lines, "trials": trials, "seconds": time.monotonic() - began}


if __name__ == "__main__":
    for name in [word for word in sys.argv[1:] if word in LIMITS] or LIMITS:
        size = sum(path.read_text().count("\n") for path in (PROJECTS / name).rglob("*.py"))
        got = by_peer(name) if "--peer" in sys.argv else reduced(name, LIMITS[name])
        rate = f", hung {got['hangs']} of {got['runs']}" if "runs" in got else ""
        print(
            f"{name}: {size} to {got['lines']} lines, {got['trials']} trials, "
            f"{got['seconds']:.0f} s{rate} (40 lines, {LIMITS[name]} s)",
            flush=True,
        )
        if "--show" in sys.argv:
            print(OUTPUT.read_text(), flush=True)
