"""What it takes to run the program elsewhere, and what experiments have found of its hang."""

from dataclasses import dataclass, field


@dataclass(slots=True)
class Project:
    command: list[str] = field(default_factory=list)
    """To be run among the files. It starts with `python`, or a program that a requirement has."""
    code: dict[str, str] = field(default_factory=dict)
    """The script and the user's modules that were imported, by relative path."""
    modules: dict[str, str] = field(default_factory=dict)
    """The path of each of those, by the name under which it was imported."""
    left_out: list[str] = field(default_factory=list)
    provides: dict[str, list[str]] = field(default_factory=dict)
    """The distributions that were imported, pinned, and the packages that came from each."""
    commit: str = ""
    dirty: bool | None = None
    """Whether tracked files differed from the commit; null if that is unknown."""

    @property
    def requirements(self) -> list[str]:
        return sorted(self.provides)


def import_folders(modules: dict[str, str]) -> list[str]:
    """Return the folders from which modules were imported, given their paths by name."""
    found: dict[str, None] = {}
    for name, path in modules.items():
        stem, tail = path.removesuffix(".py").removesuffix("/__init__"), name.replace(".", "/")
        if f"/{stem}".endswith(f"/{tail}"):
            found[stem.removesuffix(tail).rstrip("/") or "."] = None
    return list(found)


@dataclass(slots=True)
class Findings:
    """Each is empty until its command has been run on this hang."""

    hangs: list[str] = field(default_factory=list)
    """Kind, file and text of the blamed line: in the program, and in its minimal script."""
    script: str = ""
    script_rate: str = ""
    rate: str = ""
    release: str = ""
    workarounds: list[str] = field(default_factory=list)
    patch: str = ""
    """A diff of the user's code, with which the program passed."""
