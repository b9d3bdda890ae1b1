"""Time `reduce` on the projects in projects/, or on those that are named.

    python benchmarks/reduce.py [--against HANGCHECK | --peer] [--show] [PROJECT...]

`--against` also runs another hangcheck, such as an older release, and prints the ratios.

`--peer` runs pysource-minimize instead, which is installed apart: `pip install pysource-minimize`.
It takes one file, so it is given the project already inlined, and the same time limit. Its test
for the hang is the same kind at the same line of source.
"""

import argparse
import ast
import contextlib
import json
import os
import shutil
import subprocess
import time
from pathlib import Path

from common import FOLDER, HANGCHECK, PYTHON, QUIET

PROJECTS = Path(__file__).parent / "projects"
SECONDS_ALLOWED = {"crawler": 420, "shop": 420, "etl": 420, "trainer": 1200, "sampler": 1200}
LINES_WANTED = 40
SCRIPT_FILE = Path(FOLDER.name, "small.py")
RESULT_FILE = Path(FOLDER.name, "result.json")


def cpu_seconds_of_children():
    times = os.times()
    return times.children_user + times.children_system


def run_reduce(project, hangcheck):
    """Return the fields of `reduce --json`, with the script and the CPU time that it took."""
    SCRIPT_FILE.unlink(missing_ok=True)
    flags = ["-o", SCRIPT_FILE, "--json", RESULT_FILE, "--out", FOLDER.name]
    flags += ["--budget", str(SECONDS_ALLOWED[project])]
    options = QUIET | {"cwd": PROJECTS / project}
    cpu_before = cpu_seconds_of_children()
    subprocess.run([hangcheck, "reduce", *flags, PYTHON, "main.py"], check=True, **options)
    measured = {"cpu": cpu_seconds_of_children() - cpu_before, "script": SCRIPT_FILE.read_text()}
    return json.loads(RESULT_FILE.read_text()) | measured


def run_peer(project):
    from pysource_minimize import minimize

    from hangcheck.experiments import visible
    from hangcheck.experiments.reduce import inline, syntax
    from hangcheck.experiments.trials import Runner
    from hangcheck.experiments.workspace import Workspace
    from hangcheck.watching.options import Options

    runner = Runner(Options(stall=1.5, end_if_stuck=True, redact=False))
    with contextlib.chdir(PROJECTS / project):
        workspace = Workspace(runner, PYTHON, "main.py", visible.needed_by(PYTHON, []))
    code = workspace.run({}, [], timeout=60, with_code=True).trial.report.project
    best = syntax.to_source(inline.as_one_script(code.modules, code.code, []))

    def report_of(source, timeout):
        run = workspace.run({workspace.script: source}, [], timeout=timeout, is_brief=True)
        return run.trial.report

    def hang_in(report):
        diagnosis = report.diagnosis
        return diagnosis and diagnosis.blame and (diagnosis.kind, diagnosis.blame.source)

    first = report_of(best, timeout=60)
    began = time.monotonic()
    trials = 0

    def has_same_hang(source):
        nonlocal best, trials
        if time.monotonic() - began > SECONDS_ALLOWED[project]:
            raise TimeoutError
        trials += 1
        if hang_in(report_of(source, timeout=3 * first.seconds + 3)) != hang_in(first):
            return False
        best = source
        return True

    with contextlib.suppress(TimeoutError):
        minimize(best, has_same_hang)
    script = syntax.to_source(ast.parse(best))
    seconds = time.monotonic() - began
    return {"lines": script.count("\n"), "trials": trials, "seconds": seconds, "script": script}


def show_result(label, project, result, with_script):
    size = sum(path.read_text().count("\n") for path in (PROJECTS / project).rglob("*.py"))
    line = f"{label}: {size} to {result['lines']} lines, {result['trials']} trials"
    line += f", {result['seconds']:.0f} s"
    if "runs" in result:
        line += f", {result['cpu']:.0f} s of CPU, hung {result['hangs']} of {result['runs']}"
    print(f"{line} ({LINES_WANTED} lines, {SECONDS_ALLOWED[project]} s)", flush=True)
    if with_script:
        print(result["script"], flush=True)


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("projects", nargs="*")
    parser.add_argument("--show", action="store_true", help="print each script")
    rival = parser.add_mutually_exclusive_group()
    rival.add_argument("--against", metavar="HANGCHECK", help="another executable to compare with")
    rival.add_argument("--peer", action="store_true", help="run pysource-minimize instead")
    arguments = parser.parse_args()
    if unknown := set(arguments.projects) - set(SECONDS_ALLOWED):
        parser.error(f"there is no project {unknown.pop()}; take {', '.join(SECONDS_ALLOWED)}")
    other = arguments.against and shutil.which(arguments.against)
    if arguments.against and not other:
        parser.error(f"{arguments.against} is not an executable")
    for project in arguments.projects or SECONDS_ALLOWED:
        result = run_peer(project) if arguments.peer else run_reduce(project, HANGCHECK)
        show_result(project, project, result, arguments.show)
        if other:
            theirs = run_reduce(project, os.path.abspath(other))
            show_result(f"{project}, the other", project, theirs, arguments.show)
            keys = ("seconds", "cpu", "trials", "lines")
            ratios = ", ".join(f"{key} {result[key] / theirs[key]:.2f}" for key in keys)
            print(f"{project}, this one over the other: {ratios}", flush=True)


if __name__ == "__main__":
    main()
