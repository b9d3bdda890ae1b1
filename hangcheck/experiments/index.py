"""List a package's releases and their dates, from the indexes that uv would install it from.

uv is asked where those indexes are, and their pages are read here, as HTML (PEP 503) or as JSON
(PEP 691 and 700). A plain folder of wheels works too.
"""

import contextlib
import functools
import html
import json
import os
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

import tomli
from packaging.utils import canonicalize_name, parse_sdist_filename, parse_wheel_filename
from packaging.version import Version

from hangcheck import files
from hangcheck.errors import HangcheckError, reason
from hangcheck.experiments.uv import InstallError, run_uv

_ACCEPT = "application/vnd.pypi.simple.v1+json, text/html;q=0.1"
_INDEX_VARIABLES = ("UV_DEFAULT_INDEX", "UV_INDEX")
_LINK = re.compile(r"<a\s([^>]*)>\s*([^<\s]+)\s*</a>", re.IGNORECASE)


@dataclass(frozen=True)
class Release:
    version: Version
    uploaded: str
    """The time of the first upload, in ISO format. It is empty if the index gives none."""
    yanked: bool

    @property
    def is_regular(self) -> bool:
        """True for a release that is neither withdrawn nor a pre-release."""
        return not self.yanked and not self.version.is_prerelease


class _PackageLocation(NamedTuple):
    address: str
    has_page_per_package: bool
    """True for an index, and False for a `--find-links` place, which lists all files together."""


class _ListedFile(NamedTuple):
    name: str
    uploaded: str = ""
    yanked: bool = False


@functools.cache
def _package_locations() -> list[_PackageLocation]:
    """Ask uv where it finds packages, by having it compile an empty list of requirements."""
    flags = ("--emit-index-url", "--emit-find-links", "--no-header", "--python", sys.executable)
    try:
        lines = run_uv("pip", "compile", *flags, "-").splitlines()
    except InstallError as error:
        raise HangcheckError(f"uv cannot read its settings: {error}") from None
    pairs = (line.split(None, 1) for line in lines if line.startswith("--") and " " in line)
    return [_PackageLocation(address, flag != "--find-links") for flag, address in pairs]


def _named_indexes() -> Iterator[tuple[str, str]]:
    """Yield the name and address of each index that has a name, in uv's variables or its files."""
    for word in " ".join(os.environ.get(name, "") for name in _INDEX_VARIABLES).split():
        if found := re.fullmatch(r"([\w.-]+)=(.+)", word):
            yield found[1], found[2]
    config = os.path.expanduser(os.environ.get("XDG_CONFIG_HOME", "~/.config"))
    folders = [Path.cwd(), *Path.cwd().parents]
    paths = [folder / name for folder in folders for name in ("uv.toml", "pyproject.toml")]
    for path in (*paths, Path(config, "uv/uv.toml"), Path("/etc/uv/uv.toml")):
        with contextlib.suppress(OSError, ValueError, AttributeError, KeyError, TypeError):
            settings = tomli.loads(files.decode(path.read_bytes()))
            entries = settings.get("tool", {}).get("uv", settings).get("index", ())
            yield from ((entry["name"], entry["url"]) for entry in entries if "name" in entry)


def _login_for(url: str) -> tuple[str, str] | None:
    """Return UV_INDEX_<NAME>_USERNAME and _PASSWORD, if the address is in that index."""
    for name, address in _named_indexes():
        prefix = "UV_INDEX_" + re.sub(r"\W", "_", name).upper()
        if url.startswith(address.rstrip("/") + "/") and f"{prefix}_PASSWORD" in os.environ:
            return os.environ.get(f"{prefix}_USERNAME", ""), os.environ[f"{prefix}_PASSWORD"]
    return None


def _root_cause(error: BaseException) -> str:
    """Say in a few words why a request failed, such as `Connection refused`."""
    cause = error
    while inner := cause.__cause__ or cause.__context__:
        cause = inner
    return reason(cause) if isinstance(cause, OSError) and cause.errno else type(error).__name__


def _fetch_page(url: str) -> str:
    """Return a page of an index, or an empty text if the index lacks that package.

    `requests` also takes a login from the address or .netrc, and drops it on a redirect to another
    host.
    """
    import requests

    try:
        reply = requests.get(url, headers={"Accept": _ACCEPT}, auth=_login_for(url), timeout=60)
    except requests.RequestException as error:
        why = _root_cause(error)
    else:
        if reply.ok:
            return reply.text
        if reply.status_code in (403, 404):
            return ""
        why = reply.reason
    parts = urlsplit(url)
    without_login = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
    raise HangcheckError(f"the package index cannot be reached at {without_login}: {why}")


def _files_on_page(page: str) -> Iterator[_ListedFile]:
    with contextlib.suppress(ValueError, KeyError, TypeError):  # The page need not be JSON.
        for entry in json.loads(page)["files"]:
            uploaded = entry.get("upload-time") or ""
            yield _ListedFile(entry["filename"], uploaded, bool(entry.get("yanked")))
    for attributes, name in _LINK.findall(page):
        time = re.search(r'data-upload-time="([^"]*)"', attributes)
        yield _ListedFile(html.unescape(name), time[1] if time else "", "data-yanked" in attributes)


def _files_at(address: str) -> Iterator[_ListedFile]:
    """Yield the files that a web page lists, or that a folder holds or lists in an index.html."""
    if urlsplit(address).scheme in ("http", "https"):
        yield from _files_on_page(_fetch_page(address))
        return
    folder = unquote(address.removeprefix("file://"))
    with contextlib.suppress(OSError):
        yield from map(_ListedFile, os.listdir(folder))
        yield from _files_on_page(Path(folder, "index.html").read_text(errors="replace"))


@functools.cache
def releases(package: str) -> list[Release]:
    """Return a package's releases, the oldest first. The list is empty if no index has it."""
    name = canonicalize_name(package)
    by_version: dict[Version, Release] = {}
    for address, has_page_per_package in _package_locations():
        page = f"{address.rstrip('/')}/{name}/" if has_page_per_package else address
        for file in _files_at(page):
            parse = parse_wheel_filename if file.name.endswith(".whl") else parse_sdist_filename
            try:
                owner, version = parse(file.name)[:2]
            except ValueError:
                continue
            is_earliest = version not in by_version or file.uploaded < by_version[version].uploaded
            if owner == name and is_earliest:
                by_version[version] = Release(version, file.uploaded, file.yanked)
    return sorted(by_version.values(), key=lambda release: release.version)
