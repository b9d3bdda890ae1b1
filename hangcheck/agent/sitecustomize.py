"""Start the agent, then hand over to the program's own sitecustomize.

Any Python below the watched command may import this file, so it must parse in all of them.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any  # noqa: F401

# Each after those that it imports.
_PROBE = "log hooks order holds locks handovers tasks runtimes seeds points shake tracing main"


def _hidden_module(folder, name, **given):  # type: (str, str, **Any) -> Any
    path, module = os.path.join(folder, name + ".py"), type(sys)(name)
    code = sys.modules["_frozen_importlib_external"].SourceFileLoader(name, path).get_code(name)
    __import__("_imp")._fix_co_filename(code, "<hangcheck agent>")
    vars(module).update(given)
    exec(code, vars(module))
    return module


def load(folder):  # type: (str) -> Any
    """The agent, where no list of modules, coverage report or mock will find it."""
    home, name = __import__("_signal"), "_hangcheck_agent"
    if not hasattr(home, name):
        agent = _hidden_module(folder, name, __file__=os.path.join(folder, name + ".py"))
        builtins = vars(agent)["__builtins__"]
        agent.children = _hidden_module(folder, "_hangcheck_children", __builtins__=builtins)
        agent.past = _hidden_module(folder, "_hangcheck_past", __builtins__=builtins)
        agent.past.agent = agent
        setattr(home, name, agent)
    return getattr(home, name)


def load_probe(folder):  # type: (str) -> Any
    """The probe's `main`, hidden in the same way."""
    home, name = __import__("_signal"), "_hangcheck_probe"
    if not hasattr(home, name):
        loader = sys.modules["_frozen_importlib_external"].SourceFileLoader
        builtins, package = vars(load(folder))["__builtins__"], type(sys)(name)
        sys.modules[name] = package
        try:
            for part in _PROBE.split():
                dotted, path = name + "." + part, os.path.join(folder, name, part + ".py")
                module = sys.modules[dotted] = type(sys)(dotted)
                vars(module).update(__package__=name, __builtins__=builtins)
                code = loader(dotted, path).get_code(dotted)
                __import__("_imp")._fix_co_filename(code, "<hangcheck probe>")
                exec(code, vars(module))
                setattr(package, part, module)
        finally:
            for dotted in [each for each in sys.modules if each.startswith(name)]:
                del sys.modules[dotted]
        setattr(home, name, package)
    return getattr(home, name).main


def _await_pytest(folder, settings):  # type: (str, str) -> None
    agent = load(folder)
    agent.SEEKS_PYTEST.append(True)
    agent.past.after_import(
        "_pytest.config",
        lambda: _hidden_module(folder, "_hangcheck_plugin").offer(folder, settings),
    )


def _restore_environment(here):  # type: (str) -> dict[str, str]
    """Make the environment what it would be with no hangcheck, and return what was taken out."""
    entries = os.environ.get("PYTHONPATH", here).split(os.pathsep)
    if entries == [here]:
        os.environ.pop("PYTHONPATH", None)
    else:
        os.environ["PYTHONPATH"] = os.pathsep.join(entry for entry in entries if entry != here)
    names = ("HANGCHECK_AGENT", "HANGCHECK_PROBE", "HANGCHECK_PYTEST")
    return {name: os.environ.pop(name) for name in names if name in os.environ}


def _start():  # type: () -> None
    here = os.path.dirname(__file__)
    try:
        variables = _restore_environment(here)
        is_supported = sys.hexversion >= 0x03070000 and sys.implementation.name == "cpython"
        if variables.get("HANGCHECK_AGENT") and is_supported:
            load(here).install(variables)
            if variables.get("HANGCHECK_PROBE"):
                load_probe(here).start(variables["HANGCHECK_PROBE"])
            if variables.get("HANGCHECK_PYTEST"):
                _await_pytest(here, variables["HANGCHECK_PYTEST"])
    except Exception:
        pass  # The program runs on without an agent, and the report says so.
    sys.path[:] = [entry for entry in sys.path if entry != here]
    sys.path_importer_cache.pop(here, None)


if __name__ == "sitecustomize":
    _start()
    # If the program has no sitecustomize, `site` takes the ImportError for just that.
    _this = sys.modules.pop("sitecustomize")
    __import__("sitecustomize")
