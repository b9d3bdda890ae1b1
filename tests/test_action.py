"""The composite action's shell steps, run as a runner would. actionlint checks the rest."""

import pytest
import yaml
from support import BIN, PROVABLE, PYTHON, TESTS

STEPS = yaml.safe_load((TESTS.parent / "action.yml").read_text())["runs"]["steps"]


def step(lab, run, is_installed=True, **inputs):
    (lab.path / "temp").mkdir()
    if is_installed:
        (lab.path / "temp/hangcheck/bin").mkdir(parents=True)
        (lab.path / "temp/hangcheck/bin/hangcheck").symlink_to(BIN / "hangcheck")
    env = {"RUNNER_TEMP": str(lab.path / "temp"), "GITHUB_ACTIONS": "true"}
    env |= {"GITHUB_OUTPUT": str(lab.path / "outputs"), "GITHUB_ACTION_PATH": str(TESTS.parent)}
    env |= {f"HANGCHECK_{k.upper()}": v for k, v in ({"run": run} | inputs).items()}
    script = "\n".join(each["run"] for each in STEPS if "run" in each)
    return lab.call("bash", "-eo", "pipefail", lab.write(script, "step.sh"), env=env)


@pytest.mark.slow
def test_a_hang_fails_the_step_and_leaves_what_is_uploaded(lab):
    commands = f"echo first\n{PYTHON} {lab.write(PROVABLE)}"
    done = step(lab, commands, is_installed=False, stall="1m", options="--all\n--locals")
    assert (done.status, done.out) == (124, "first\n") and "::error " in done.err
    assert STEPS[-1]["with"]["path"] == "${{ steps.install.outputs.reports }}"
    assert (lab.path / "outputs").read_text() == f"reports={lab.path}/temp/hangcheck-reports/\n"
    assert list(lab.path.glob("temp/hangcheck-reports/*/report.zip"))


def test_a_failing_command_stops_the_step_with_its_own_status(lab):
    done = step(lab, "echo '$(x)' \"a  b\"; (exit 3) | cat\necho later")
    assert (done.status, done.out, done.err) == (3, "$(x) a  b\n", "")
