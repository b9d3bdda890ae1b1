"""Run a notebook's cells in its own kernel, and pass on what they print. The file is not changed.

The user's Python runs this, since it is their environment that knows their kernels.
`watching/notebook.py` writes the plan that it is given: the kernel, the folder and the cells.
"""

import io
import json
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_MISUSE = 125
"""The exit status for a run that hangcheck could not start."""


def _refuse(why: str) -> int:
    print("hangcheck: " + why, file=sys.stderr)
    return _MISUSE


def _print_output(message: "Any") -> None:
    kind = message["msg_type"]
    content = message["content"]
    if kind == "stream":
        stream = sys.stderr if content["name"] == "stderr" else sys.stdout
        print(content["text"], end="", file=stream, flush=True)
    elif kind in ("execute_result", "display_data") and "text/plain" in content["data"]:
        print(content["data"]["text/plain"], flush=True)
    elif kind == "error":
        print("\n".join(content["traceback"]), file=sys.stderr, flush=True)


def _await_cell(manager: "Any", client: "Any", request: str) -> "bool | None":
    """Print a cell's output until it ends. Return whether it passed, or None if the kernel died.

    `libraries/jupyter.py` looks for this function's name on the stack.
    """
    from queue import Empty

    passed = True
    while True:
        try:
            message = client.get_iopub_msg(timeout=1)
        except Empty:
            if not manager.is_alive():
                return None
            continue
        _print_output(message)
        if message["parent_header"].get("msg_id") == request:
            passed = passed and bool(message["msg_type"] != "error")
            if message["content"].get("execution_state") == "idle":
                return passed


def _run_cells(manager: "Any", client: "Any", cells: "list[Any]") -> int:
    client.start_channels(hb=False)
    client.wait_for_ready()
    if not sys.stderr.isatty():
        client.execute("get_ipython().colors = 'nocolor'", silent=True, stop_on_error=False)
    for source, may_fail in cells:
        request = client.execute(source, allow_stdin=False, stop_on_error=False)
        passed = _await_cell(manager, client, request)
        if passed is None:
            print("The kernel has died.", file=sys.stderr)
            return 1
        if not passed and not may_fail:
            return 1
    return 0


def main(plan_file: str) -> int:
    with open(plan_file, encoding="utf-8") as file:
        plan = json.load(file)
    try:
        from jupyter_client import KernelManager
        from jupyter_client.kernelspec import NoSuchKernel
    except ImportError:
        command = "%s -m pip install ipykernel" % sys.executable
        return _refuse("a notebook needs a kernel: install one with `%s`" % command)
    prefix = os.path.join(os.path.dirname(plan_file), "kernel")
    manager = KernelManager(
        kernel_name=plan["kernel"], connection_file=prefix + ".json", transport="ipc", ip=prefix
    )
    try:
        manager.start_kernel(cwd=plan["folder"])
    except NoSuchKernel:
        names = ", ".join(sorted(manager.kernel_spec_manager.find_kernel_specs())) or "none"
        return _refuse("the kernel %r is not installed; there is: %s" % (plan["kernel"], names))
    client = manager.client()
    try:
        return _run_cells(manager, client, plan["cells"])
    except RuntimeError as error:
        return _refuse("the notebook's kernel did not start: %s" % error)
    finally:
        manager.shutdown_kernel()
        # The garbage collector would close the context before its sockets, which blocks for good.
        client.stop_channels()


if __name__ == "__main__":
    del sys.path[0]  # This is the agent's folder, which is not for the user's packages to see.
    if isinstance(sys.stdout, io.TextIOWrapper):  # An ASCII terminal must not end the run.
        sys.stdout.reconfigure(errors="backslashreplace")
    sys.exit(main(sys.argv[1]))
