"""The zip to attach: every format, the raw dumps and the program, under 25 MB."""

import io
import re
import shlex
import zipfile
import zlib

from hangcheck.console import plain
from hangcheck.model.project import Project, import_folders
from hangcheck.model.report import Report
from hangcheck.model.snapshot import System
from hangcheck.render import view

LIMIT = 24_000_000


def is_inside(path: str) -> bool:
    return bool(path) and not {"", ".", ".."} & set(path.split("/")) and "\0" not in path


def _instructions(report: Report, project: Project) -> str:
    path = ":".join(import_folders(project.modules))
    setting = f"PYTHONPATH={shlex.quote(path)} " * (path not in ("", "."))
    command = f"    {setting}{shlex.join(project.command)}"
    steps = [
        "To see the hang: hangcheck run report.zip",
        "",
        "Or by hand:",
        "    pip install -r requirements.txt",
        "    cd project",
        command,
        *[f"Left out: {', '.join(project.left_out)}"] * bool(project.left_out),
    ]
    no_code = ["The program is not in this zip; `hangcheck run --code` adds it. It was:", command]
    lines = [
        *(steps if project.code else no_code),
        "",
        *view.system_lines(report),
        view.masked_note(report),
    ]
    return "".join(f"{plain(line)}\n" for line in lines)


def _program(report: Report) -> dict[str, str]:
    if (project := report.project) is None:
        system = report.snapshot.system if report.snapshot else System()
        names = (name for name in system.imported if name in system.packages)
        return {"requirements.txt": "".join(f"{n}=={system.packages[n]}\n" for n in names)}
    found = {"requirements.txt": "".join(f"{pin}\n" for pin in project.requirements)}
    found["README.txt"] = _instructions(report, project)
    if report.findings and report.findings.script:
        found["minimal.py"] = report.findings.script
    return found | {
        f"project/{path}": text for path, text in project.code.items() if is_inside(path)
    }


def render(report: Report, rendered: dict[str, str]) -> bytes:
    """`rendered` holds the other formats by file name, the most needed first."""
    members = {**_program(report), **rendered}
    for name, text in report.dumps.items():
        members[f"dumps/{re.sub(r'[^A-Za-z0-9_.-]', '_', name)[:100].lstrip('.')}"] = text
    buffer, left_out = io.BytesIO(), list[str]()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in members.items():
            data = text.encode(errors="backslashreplace")
            room = LIMIT - buffer.tell() - 300 * (len(archive.filelist) + len(left_out) + 2)
            if len(data) < room or len(zlib.compress(data)) < room:
                archive.writestr(name, data)
            else:
                left_out.append(name)
        if left_out:
            archive.writestr("LEFT-OUT.txt", "Too large for an attachment:\n" + "\n".join(left_out))
    return buffer.getvalue()
