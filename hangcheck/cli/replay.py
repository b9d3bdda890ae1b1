"""`hangcheck run report.zip`. The zip may be a stranger's, so nothing runs before it is shown."""

import os
import re
import shlex
import sys
import tempfile
import zipfile

from packaging.requirements import Requirement

from hangcheck import console, files
from hangcheck.errors import MISUSE, HangcheckError
from hangcheck.experiments import environments, scenarios
from hangcheck.experiments.interpreters import Python
from hangcheck.experiments.uv import InstallError
from hangcheck.model.project import Project, import_folders
from hangcheck.model.report import Report
from hangcheck.observe.system import is_reported_variable
from hangcheck.render.archive import is_inside
from hangcheck.render.publish import DEFAULT_FOLDER
from hangcheck.render.saved import load_report
from hangcheck.watching import run as watch
from hangcheck.watching.options import FLAGS, Options, PathFlag

_PIN = re.compile(r"[a-z0-9][a-z0-9-]*==\d[\w.!]*")
_STALL = 10.0


def is_report(path: str) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return "report.json" in archive.namelist()
    except (OSError, zipfile.BadZipFile):
        return os.path.isfile(path) and not os.access(path, os.X_OK)


def _project(report: Report, path: str) -> Project:
    project = report.project
    if not project or not project.command or not (project.code or "-c" in project.command):
        raise HangcheckError(
            f"{path} has no program in it: ask its sender for the zip from `hangcheck run --code`"
        )
    wrong = [name for name in (*project.code, *project.modules.values()) if not is_inside(name)]
    wrong += [pin for pin in project.requirements if not _PIN.fullmatch(pin)]
    wrong += [word for word in project.command[:1] if not re.fullmatch(r"\w[\w.-]*", word)]
    if wrong:
        raise HangcheckError(f"{path} is not as hangcheck writes it: it names {wrong[0]!r}")
    return project


def _agrees(project: Project, python: str, variables: dict[str, str], options: Options) -> bool:
    settings = [f"{name}={shlex.quote(value)}" for name, value in variables.items()]
    lines = [
        "hangcheck: this would install and run someone's code, with all your rights.",
        f"  command   {' '.join([*settings, shlex.join(project.command)])}",
        f"  python    {python or 'any'}, in an environment of its own",
        f"  packages  {' '.join(project.requirements) or 'none'}",
        f"  files     {' '.join(project.code) or 'none'}",
        *[f"  missing   {' '.join(project.left_out)}"] * bool(project.left_out),
    ]
    console.say(console.inert("\n".join(map(console.plain, lines))))
    if options.agrees:
        return True
    if not os.isatty(0):
        raise HangcheckError("there is no terminal to ask on: read the zip, and add --yes")
    console.say("Run it? [y/N]")
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def _environment(project: Project, version: str) -> Python:
    script = scenarios.Script("", [Requirement(pin) for pin in project.requirements])
    try:
        try:
            environments.base_python(script, version or None)
        except InstallError:
            console.complain(f"there is no Python {version} here, so another is used")
            version = ""
        return environments.environment(script, [], version or None)
    except InstallError as error:
        raise HangcheckError(f"its packages cannot be installed: {error}") from None


def run(command: list[str], options: Options) -> int:
    if command[1:]:
        raise HangcheckError(f"a report has its own arguments; put options before {command[0]}")
    report = load_report(command[0])
    project, system = _project(report, command[0]), report.snapshot and report.snapshot.system
    version = "".join(re.findall(r"^3\.\d+", system.python if system else ""))
    variables = {
        n: v for n, v in (system.environment if system else {}).items() if is_reported_variable(n)
    }
    if not _agrees(project, version, variables, options):
        return MISUSE
    programs = os.path.dirname(_environment(project, version).executable)
    options = options._replace(out=options.out or DEFAULT_FOLDER)
    # The program runs in a temporary folder, so relative paths must be resolved first.
    fields = [flag.field for flag in FLAGS.values() if isinstance(flag, PathFlag)]
    paths = {name: os.path.abspath(path) for name in fields if (path := getattr(options, name))}
    options = options._replace(**paths, end_if_stuck=True)
    if report.outcome != "hung" and not (options.stall or options.timeout):
        options = options._replace(stall=_STALL)
    if report.shaking and not options.shake:
        options = options._replace(shake=report.shaking.seed)
    with tempfile.TemporaryDirectory(prefix="hangcheck-") as folder:
        for path, text in project.code.items():
            files.write_or_fail(os.path.join(folder, path), text)
        os.chdir(folder)
        os.environ.update(variables, PATH=f"{programs}{os.pathsep}{os.environ.get('PATH', '')}")
        os.environ["PYTHONPATH"] = os.pathsep.join(
            map(os.path.abspath, import_folders(project.modules))
        )
        return watch.run([f"{programs}/{project.command[0]}", *project.command[1:]], options)
