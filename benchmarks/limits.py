"""How often the plugin explains a test that fails at a limit of its own, of one second."""

import sys
import tempfile
from pathlib import Path

from common import show

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from suites import run
from support import Lab
from test_failing_tests import BEFORE, HEAD, LIMITED

ROUNDS = 3

if __name__ == "__main__":
    for name, (kind, body) in LIMITED.items():
        right = 0
        for _ in range(ROUNDS):
            with tempfile.TemporaryDirectory() as folder:
                code = f"{HEAD.replace('LIMIT = 6', 'LIMIT = 1')} {body}"
                _, results = run(Lab(Path(folder)), code, "--hangcheck")
                right += f"· {kind}" in results["test_it"].partition(BEFORE)[2]
        show(f"{name}, as a session's first test: explained", right, "", f"{ROUNDS}")
