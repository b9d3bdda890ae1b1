"""Find the release that brought a hang, or the one that fixed it."""

from collections.abc import Callable
from dataclasses import dataclass, field

from packaging.version import InvalidVersion, Version

from hangcheck.errors import HangcheckError
from hangcheck.experiments.matrix import Cell, known_releases


def candidates(package: str, good: str, bad: str) -> list[Version]:
    """The releases from the good end to the bad one, whichever is newer."""
    ends = []
    for option, text in (("--good", good), ("--bad", bad)):
        try:
            ends.append(Version(text))
        except InvalidVersion:
            raise HangcheckError(f"{option} {text!r} is not a version") from None
    if ends[0] == ends[1]:
        raise HangcheckError("--good and --bad are the same version")
    # An end that is not listed may still install, as a withdrawn release does when it is pinned.
    low, high = sorted(ends)
    between = [
        r.version
        for r in known_releases(package)
        if low < r.version < high and not r.yanked and not r.version.is_prerelease
    ]
    return sorted([*ends, *between], reverse=ends[0] > ends[1])


@dataclass
class Search:
    """A bisection under way. The fields hold all that is known, so Ctrl-C loses nothing."""

    package: str
    versions: list[Version]
    tried: dict[Version, Cell] = field(default_factory=dict)
    last_good: Version | None = None
    first_bad: Version | None = None

    @property
    def finds_fix(self) -> bool:
        return self.versions[0] > self.versions[-1]

    @property
    def between(self) -> list[Version]:
        if self.last_good is None or self.first_bad is None:
            return []
        return self.versions[
            self.versions.index(self.last_good) + 1 : self.versions.index(self.first_bad)
        ]

    def run(self, test: Callable[[Version], Cell]) -> None:
        self._check_ends(test)
        while untried := [version for version in self.between if version not in self.tried]:
            version = untried[len(untried) // 2]
            cell = self.tried[version] = test(version)
            if cell.result == "passed":
                self.last_good = version
            elif cell.result == "hung":
                self.first_bad = version

    def _check_ends(self, test: Callable[[Version], Cell]) -> None:
        good, bad = self.versions[0], self.versions[-1]
        for version in (good, bad):
            cell = self.tried[version] = test(version)
            if cell.result not in ("passed", "hung"):
                raise HangcheckError(
                    f"{self.package} {version} cannot be an end of the search, since it "
                    f"{cell.outcome}"
                )
        results = (self.tried[good].result, self.tried[bad].result)
        if results == ("hung", "passed"):
            raise HangcheckError(
                f"the script hangs on {good} and passes on {bad}: swap --good and --bad"
            )
        if results == ("hung", "hung"):
            raise HangcheckError(f"the script hangs on both {good} and {bad}: try another --good")
        if results == ("passed", "passed"):
            raise HangcheckError(
                f"the script passes on both {good} and {bad}: if the hang is flaky, add -n 20"
            )
        self.last_good, self.first_bad = good, bad

    def conclusion(self) -> list[str]:
        if self.last_good is None:
            return ["Both ends had not been checked yet."]
        name = self.package
        if self.finds_fix:
            lines = [
                (
                    f"Fixed in {name} {self.last_good}. The last release that hangs is "
                    f"{self.first_bad}."
                )
            ]
        else:
            lines = [f"Last good: {name} {self.last_good}. First bad: {name} {self.first_bad}."]
        if self.between:
            unknown = ", ".join(map(str, self.between))
            lines.append(f"The change may instead lie in {unknown}, skipped or not yet tried.")
        return lines
