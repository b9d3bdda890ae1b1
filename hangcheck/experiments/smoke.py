"""Run scenarios and their fixed twins, and compare what happens with what their headers say."""

import sys
from dataclasses import dataclass
from typing import Literal

from hangcheck.experiments.environments import environment
from hangcheck.experiments.interpreters import Python, inspect_python
from hangcheck.experiments.scenarios import HEALTHY, Script
from hangcheck.experiments.trials import Runner, Trial
from hangcheck.experiments.uv import InstallError
from hangcheck.watching.launch import active_python
from hangcheck.watching.options import Options

NOT_REPRODUCED = "not reproduced on this version"
_DEFAULT_TIMEOUT = 120.0


@dataclass
class ScenarioCheck:
    """One row of the smoke test's table."""

    name: str
    expected: str
    observed: str
    verdict: Literal["ok", "mismatch", "skipped"]
    trial: Trial | None = None


def python_for(script: Script, isolated: bool) -> Python:
    """Return a Python that can run the script: the user's, hangcheck's, or a new environment's.

    If there is none, InstallError says what to install.
    """
    if isolated:
        return environment(script, [])
    pythons = filter(None, map(inspect_python, dict.fromkeys([active_python(), sys.executable])))
    fitting = [each for each in pythons if script.python.contains(each.version, prereleases=True)]
    if not fitting:
        raise InstallError(f"it needs Python {script.python}: add --isolated")
    for python in fitting:
        if not python.unmet(script.dependencies):
            return python
    unmet = fitting[0].unmet(script.dependencies)
    words = " ".join(f"'{each}'" if each.specifier or each.extras else each.name for each in unmet)
    needs_jax = any(each.name == "jax" for each in unmet)
    hint = " (hangcheck's `jax` extra has it)" if needs_jax else ""
    raise InstallError(f"it needs `pip install {words}`{hint}, or --isolated")


def with_header_limits(script: Script, options: Options) -> Options:
    """Return the options with the header's limits and seed, where the user has given none."""
    return options._replace(
        timeout=options.timeout or script.timeout,
        stall=options.stall or script.stall,
        shake=options.shake or script.shake or None,
    )


def check(script: Script, fixed: bool, isolated: bool) -> ScenarioCheck:
    """Run a scenario, or its fixed twin, and compare the result with its header."""
    arguments = ["--fixed"] if fixed else []
    name = " ".join([script.name, *arguments])
    should_hang = not fixed and script.kind != HEALTHY
    expected = script.kind if should_hang else "exit 0"
    try:
        python = python_for(script, isolated)
    except InstallError as error:
        return ScenarioCheck(name, expected, f"skipped: {error}", "skipped")
    options = with_header_limits(script, Options())
    runner = Runner(options._replace(timeout=options.timeout or _DEFAULT_TIMEOUT))
    trial = runner.run([python.executable, script.path, *arguments])
    if trial.result != "passed":
        is_expected = trial.kind == expected
        return ScenarioCheck(
            name, expected, trial.detail, "ok" if is_expected else "mismatch", trial
        )
    if should_hang and not script.is_affected(python.packages):
        return ScenarioCheck(name, "exit 0", f"exit 0: {NOT_REPRODUCED}", "ok", trial)
    return ScenarioCheck(name, expected, "exit 0", "mismatch" if should_hang else "ok", trial)


def plan(scripts: list[Script]) -> list[tuple[Script, bool]]:
    """Return the runs to make: each script, with True for the run of its fixed twin."""
    runs = []
    for script in scripts:
        runs.append((script, False))
        if script.has_twin and script.kind != HEALTHY:
            runs.append((script, True))
    return runs
