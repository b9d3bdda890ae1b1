"""Find the release that brought a hang, or the one that fixed it.

Both are one search, over a list that runs from the good end to the bad one. A release that crashes
or does not install is skipped, so the answer may be a range.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

from packaging.version import InvalidVersion, Version

from hangcheck.errors import HangcheckError
from hangcheck.experiments.matrix import Cell, known_releases


def _parse_version(flag: str, text: str) -> Version:
    try:
        return Version(text)
    except InvalidVersion:
        raise HangcheckError(f"{flag} {text!r} is not a version") from None


def releases_between(package: str, good: str, bad: str) -> list[Version]:
    """Return the releases from the good end to the bad one, whichever of them is newer."""
    good_end = _parse_version("--good", good)
    bad_end = _parse_version("--bad", bad)
    if good_end == bad_end:
        raise HangcheckError("--good and --bad are the same version")
    oldest, newest = sorted([good_end, bad_end])
    usable = (release.version for release in known_releases(package) if release.is_regular)
    between = [version for version in usable if oldest < version < newest]
    # An end that is not listed may still install, as a withdrawn release does when it is pinned.
    return sorted([oldest, *between, newest], reverse=good_end > bad_end)


@dataclass
class Bisection:
    """A bisection under way. The fields hold all that is known, so Ctrl-C loses nothing."""

    package: str
    versions: list[Version]
    """The releases, from the good end to the bad one."""
    tried: dict[Version, Cell] = field(default_factory=dict)
    last_good: Version | None = None
    first_bad: Version | None = None

    @property
    def finds_fix(self) -> bool:
        return self.versions[0] > self.versions[-1]

    @property
    def undecided(self) -> list[Version]:
        """The releases between the last good one and the first bad one."""
        if self.last_good is None or self.first_bad is None:
            return []
        start = self.versions.index(self.last_good) + 1
        return self.versions[start : self.versions.index(self.first_bad)]

    def run(self, test: Callable[[Version], Cell]) -> None:
        self._check_ends(test)
        while untried := [version for version in self.undecided if version not in self.tried]:
            version = untried[len(untried) // 2]
            cell = self.tried[version] = test(version)
            if cell.result == "passed":
                self.last_good = version
            elif cell.result == "hung":
                self.first_bad = version

    def _check_ends(self, test: Callable[[Version], Cell]) -> None:
        good, *_, bad = self.versions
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
        self.last_good = good
        self.first_bad = bad

    def conclusion(self) -> list[str]:
        if self.last_good is None:
            return ["The search ended before both of its ends had been checked."]
        good = f"{self.package} {self.last_good}"
        if self.finds_fix:
            lines = [f"Fixed in {good}. The last release that hangs is {self.first_bad}."]
        else:
            lines = [f"Last good: {good}. First bad: {self.package} {self.first_bad}."]
        if self.undecided:
            versions = ", ".join(map(str, self.undecided))
            lines.append(f"The change may instead lie in {versions}, skipped or not yet tried.")
        return lines
