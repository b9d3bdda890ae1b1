"""Run other projects' test suites bare, under `run` and with the plugin, and compare each test.

    python benchmarks/pytest_suites.py [--time] FOLDER... [-- PYTEST OPTION...]

Each folder is a project's unpacked source. Install it, its test dependencies and hangcheck first.
With --time, it is run bare and with the plugin in turn, and the quickest runs are compared.
"""

import re
import subprocess
import sys
import time
import xml.etree.ElementTree as ET
from collections import defaultdict
from pathlib import Path

from common import FOLDER, HANGCHECK, PYTHON, QUIET

WAYS = {
    "bare": (PYTHON, "-m", "pytest"),
    "run": (HANGCHECK, "run", "--", PYTHON, "-m", "pytest"),
    "plugin": (PYTHON, "-m", "pytest", "--hangcheck"),
    "brought": (HANGCHECK, "run", "--pytest", "--", PYTHON, "-m", "pytest"),
    "predict": (PYTHON, "-m", "pytest", "--hangcheck-predict"),
}
SECONDS, ROUNDS = defaultdict(list), 3


def results(folder, way, options):
    path = Path(FOLDER.name, f"{Path(folder).name}-{way}.xml")
    command = [*WAYS[way], f"--junitxml={path}", *options]
    settings = QUIET | {"cwd": folder, "stdin": subprocess.DEVNULL, "start_new_session": True}
    began = time.perf_counter()
    done = subprocess.run(command, **settings | {"stdout": subprocess.PIPE, "text": True})
    SECONDS[folder, way].append(time.perf_counter() - began)
    if way == "predict":
        print(*re.findall(r"^hangcheck: \w+ risk.*?(?=^[-=]{3})", done.stdout, re.M | re.S))
    found = {"exit status": done.returncode}
    for case in ET.parse(path).iter("testcase") if path.exists() else ():
        faults = [child.tag for child in case if child.tag in ("failure", "error", "skipped")]
        found[f"{case.get('classname')}.{case.get('name')}"] = ",".join(faults) or "passed"
    return found


def compare(folder, options, ways):
    """Print what differs, and tell whether anything did."""
    bare, faults = results(folder, "bare", options), 0
    passed = list(bare.values()).count("passed")
    for way in ways:
        watched = results(folder, way, options)
        differ = [name for name in bare | watched if bare.get(name) != watched.get(name)]
        print(f"{folder}, {way}: {len(bare) - 1} tests, {passed} pass, {len(differ)} differ")
        for name in differ[:30]:
            print(f"  {name}: {bare.get(name)} bare, {watched.get(name)} watched")
        sys.stdout.flush()
        faults += len(differ)
    return bool(faults) or not passed


if __name__ == "__main__":
    words = [*sys.argv[1:], "--"]
    is_timed = words[0] == "--time"
    folders, options = words[is_timed : words.index("--")], words[words.index("--") + 1 : -1]
    ways = ["plugin"] if is_timed else list(WAYS)[1:]
    differences = [compare(f, options, ways) for f in folders * (ROUNDS if is_timed else 1)]
    for (folder, way), seconds in SECONDS.items():
        ratio = min(seconds) / min(SECONDS[folder, "bare"])
        print(f"{folder}, {way}: {min(seconds):.2f} s, {ratio:.3f} of bare")
    sys.exit(any(differences))
