"""Run scenarios and their fixed twins, and compare what happens with what their headers say."""

import sys
from dataclasses import dataclass
from typing import Literal

from hangcheck.experiments.environments import environment
from hangcheck.experiments.interpreters import Python, describe
from hangcheck.experiments.scenarios import HEALTHY, Script
from hangcheck.experiments.trials import Runner, Trial
from hangcheck.experiments.uv import InstallError
from hangcheck.watching.launch import active_python
from hangcheck.watching.options import Options

NOT_REPRODUCED = "not reproduced on this version"
DEFAULT_TIMEOUT = 120.0


@dataclass
class Check:
    name: str
    expected: str
    observed: str
    verdict: Literal["ok", "mismatch", "skipped"]
    trial: Trial | None = None


def python_for(script: Script, isolated: bool) -> Python:
    """Raises InstallError, saying what to install, if the script cannot run."""
    if isolated:
        return environment(script, [])
    pythons = [p for p in map(describe, dict.fromkeys([active_python(), sys.executable])) if p]
    fitting = [p for p in pythons if script.python.contains(p.version, prereleases=True)]
    if not fitting:
        raise InstallError(f"it needs Python {script.python}: add --isolated")
    for python in fitting:
        if not python.lacks(script.dependencies):
            return python
    lacking = fitting[0].lacks(script.dependencies)
    words = " ".join(f"'{r}'" if r.specifier or r.extras else r.name for r in lacking)
    extra = " (hangcheck's `jax` extra has it)" * any(r.name == "jax" for r in lacking)
    raise InstallError(f"it needs `pip install {words}`{extra}, or --isolated")


def limits(script: Script, options: Options) -> Options:
    """The header's limits, where the user has set none."""
    return options._replace(
        timeout=options.timeout or script.timeout,
        stall=options.stall or script.stall,
        shake=options.shake or script.shake or None,
    )


def check(script: Script, fixed: bool, isolated: bool) -> Check:
    name = script.name + " --fixed" * fixed
    should_hang = not fixed and script.kind != HEALTHY
    expected = script.kind if should_hang else "exit 0"
    try:
        python = python_for(script, isolated)
    except InstallError as error:
        return Check(name, expected, f"skipped: {error}", "skipped")
    options = limits(script, Options())
    runner = Runner(options._replace(timeout=options.timeout or DEFAULT_TIMEOUT))
    trial = runner.run([python.executable, script.path, *["--fixed"] * fixed])
    if trial.result != "passed":
        return Check(
            name, expected, trial.detail, "ok" if trial.kind == expected else "mismatch", trial
        )
    if should_hang and not script.is_affected(python.packages):
        return Check(name, "exit 0", f"exit 0: {NOT_REPRODUCED}", "ok", trial)
    return Check(name, expected, "exit 0", "mismatch" if should_hang else "ok", trial)


def plan(scripts: list[Script]) -> list[tuple[Script, bool]]:
    twins = {id(script): script.has_twin and script.kind != HEALTHY for script in scripts}
    return [
        (script, fixed)
        for script in scripts
        for fixed in (False, True)
        if not fixed or twins[id(script)]
    ]
