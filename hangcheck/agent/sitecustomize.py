"""Start the agent, then hand over to the program's own sitecustomize.

Any Python below the watched command may import this file, so it must parse in all of them. That is
why its types are in comments.

The agent's modules are not imported, but run by hand and kept as attributes of `_signal`. Their
code gets a made-up file name. So no list of modules, coverage report or mock will find them.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any  # noqa: F401

_PROBE_MODULES = (
    "log", "hooks", "order", "holds", "locks", "handovers", "tasks", "runtimes", "seeds", "points",
    "shake", "tracing", "main",
)  # fmt: skip
"""The probe's modules, each after those that it imports."""


def _run_module(module, path, shown_as):  # type: (Any, str, str) -> None
    """Run a file as the body of a module. Its frames get `shown_as` for their file name."""
    loader = sys.modules["_frozen_importlib_external"].SourceFileLoader(module.__name__, path)
    code = loader.get_code(module.__name__)
    __import__("_imp")._fix_co_filename(code, shown_as)
    exec(code, vars(module))


def _load_hidden(folder, name, **initial_globals):  # type: (str, str, **Any) -> Any
    module = type(sys)(name)
    vars(module).update(initial_globals)
    _run_module(module, os.path.join(folder, name + ".py"), "<hangcheck agent>")
    return module


def load(folder):  # type: (str) -> Any
    """Return the agent's module, which is loaded from `folder` the first time."""
    home = __import__("_signal")
    name = "_hangcheck_agent"
    if not hasattr(home, name):
        agent = _load_hidden(folder, name, __file__=os.path.join(folder, name + ".py"))
        builtins = vars(agent)["__builtins__"]  # This is a copy, which the program cannot patch.
        agent.children = _load_hidden(folder, "_hangcheck_children", __builtins__=builtins)
        agent.past = _load_hidden(folder, "_hangcheck_past", __builtins__=builtins)
        agent.past.agent = agent
        setattr(home, name, agent)
    return getattr(home, name)


def load_probe(folder):  # type: (str) -> Any
    """Return the probe's module `main`. The probe is loaded from `folder` the first time."""
    home = __import__("_signal")
    name = "_hangcheck_probe"
    if not hasattr(home, name):
        builtins = vars(load(folder))["__builtins__"]
        # The modules import each other, so they are in `sys.modules` until all have been run.
        package = sys.modules[name] = type(sys)(name)
        try:
            for part in _PROBE_MODULES:
                dotted = name + "." + part
                module = sys.modules[dotted] = type(sys)(dotted)
                vars(module).update(__package__=name, __builtins__=builtins)
                _run_module(module, os.path.join(folder, name, part + ".py"), "<hangcheck probe>")
                setattr(package, part, module)
        finally:
            for dotted in [each for each in sys.modules if each.startswith(name)]:
                del sys.modules[dotted]
        setattr(home, name, package)
    return getattr(home, name).main


def _await_pytest(folder, settings):  # type: (str, str) -> None
    """Bring hangcheck's plugin to pytest, if this process or any below it turns out to be one."""
    agent = load(folder)
    agent.SEEKS_PYTEST.append(True)
    agent.past.after_import(
        "_pytest.config",
        lambda: _load_hidden(folder, "_hangcheck_plugin").register_plugin(folder, settings),
    )


def _restore_environment(folder):  # type: (str) -> dict[str, str]
    """Make the environment what it would be with no hangcheck, and return what was taken out."""
    entries = os.environ.get("PYTHONPATH", folder).split(os.pathsep)
    if entries == [folder]:
        os.environ.pop("PYTHONPATH", None)
    else:
        os.environ["PYTHONPATH"] = os.pathsep.join(entry for entry in entries if entry != folder)
    names = ("HANGCHECK_AGENT", "HANGCHECK_PROBE", "HANGCHECK_PYTEST")
    return {name: os.environ.pop(name) for name in names if name in os.environ}


def _start():  # type: () -> None
    folder = os.path.dirname(__file__)
    try:
        variables = _restore_environment(folder)
        is_supported = sys.hexversion >= 0x03070000 and sys.implementation.name == "cpython"
        if variables.get("HANGCHECK_AGENT") and is_supported:
            load(folder).install(variables)
            if variables.get("HANGCHECK_PROBE"):
                load_probe(folder).start(variables["HANGCHECK_PROBE"])
            if variables.get("HANGCHECK_PYTEST"):
                _await_pytest(folder, variables["HANGCHECK_PYTEST"])
    except Exception:
        pass  # The program runs on without an agent, and the report says so.
    sys.path[:] = [entry for entry in sys.path if entry != folder]
    sys.path_importer_cache.pop(folder, None)


# A guard imports this file under another name, only for `load` and `load_probe`.
if __name__ == "sitecustomize":
    _start()
    # If the program has no sitecustomize, `site` takes the ImportError to mean just that.
    _this_module = sys.modules.pop("sitecustomize")
    __import__("sitecustomize")
