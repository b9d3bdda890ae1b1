"""From the start of a hang to the verdict on the screen."""

import contextlib
import os
import statistics
import subprocess
import time

import psutil
from common import HANGCHECK, PYTHON, QUIET, SCENARIOS, run_parts, script, show

PURE = [
    "lock_cycle", "self_deadlock", "abandoned_lock", "pipe_deadlock", "dead_worker",
    "pool_starvation", "orphaned_wait", "barrier_mismatch", "exit_blocked",
]  # fmt: skip
JAX = ["fork_after_init", "pure_callback", "pure_callback_sharded", "custom_op_subprocess"]
_STEP, _BUSY = 0.02, 0.002
_NO_SUSPECTS = """
from hangcheck import __main__
from hangcheck.observe.leads import search
search.add_leads = lambda *_: None
__main__.main()
"""
_IN_LIBRARY = """
import anyio
async def main():
    sender, receiver = anyio.create_memory_object_stream()
    await receiver.receive()
anyio.run(main)
"""


def scenario(name):
    return str(SCENARIOS / f"{name}.py")


def latency(path, hangcheck=(HANGCHECK,)):
    """The hang starts when the program last used a tenth of a core, seen from here."""
    options = QUIET | {"stderr": subprocess.PIPE}
    with subprocess.Popen([*hangcheck, "run", PYTHON, path], **options) as child:
        os.set_blocking(child.stderr.fileno(), False)
        said, clocks, last_work = b"", {}, time.monotonic()
        while b"hangcheck: stuck for good" not in said:
            assert child.poll() is None, f"{path} did not end on a proof"
            with contextlib.suppress(psutil.Error, OSError):
                for process in psutil.Process(child.pid).children(recursive=True):
                    if process.cmdline()[1:2] == [path] or "-c" in process.cmdline():
                        used = time.clock_gettime((~process.pid << 3) | 2)
                        # Once it stands still, hangcheck's own questions are not its work.
                        recent = time.monotonic() - last_work < 0.2 or not clocks
                        if used - clocks.get(process.pid, 0) > _BUSY and recent:
                            last_work = time.monotonic()
                        clocks[process.pid] = used
            time.sleep(_STEP)
            said += child.stderr.read() or b""
        return time.monotonic() - last_work


def suspects():
    """Both sides start alike, and one of them searches no source."""
    sides = [_NO_SUSPECTS.replace("search.add_leads =", "_ ="), _NO_SUSPECTS]
    own = [scenario(name) for name in ("abandoned_lock", "dead_worker", "orphaned_wait")]
    for title, paths in (("own code", own * 3), ("inside anyio", [script(_IN_LIBRARY)] * 9)):
        pairs = [[latency(path, (PYTHON, "-c", side)) for side in sides] for path in paths]
        show(f"with suspects / without, {title}", [a / b for a, b in pairs], "×", "≤ 1.25")


def scenarios():
    pure, jax = ([latency(scenario(name)) for name in names * 3] for names in (PURE, JAX))
    show("hang to verdict, pure Python", pure, "s", "≤ 1")
    show("hang to verdict, JAX", jax, "s", "")
    show("  JAX / pure Python", statistics.median(jax) / statistics.median(pure), "×", "≤ 2")


if __name__ == "__main__":
    run_parts(scenarios, suspects)
