"""A package's releases and their dates, from the indexes that uv would use (PEP 503, 691, 700)."""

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
from urllib.parse import unquote, urlsplit

import tomli
from packaging.utils import canonicalize_name, parse_sdist_filename, parse_wheel_filename
from packaging.version import Version

from hangcheck import files
from hangcheck.errors import HangcheckError, reason
from hangcheck.experiments.uv import InstallError, uv

_ACCEPT = "application/vnd.pypi.simple.v1+json, text/html;q=0.1"
_INDEX_VARIABLES = ("UV_DEFAULT_INDEX", "UV_INDEX")
_LINK = re.compile(r"<a\s([^>]*)>\s*([^<\s]+)\s*</a>", re.IGNORECASE)


@dataclass(frozen=True)
class Release:
    version: Version
    uploaded: str
    """An ISO time; empty where the index gives none."""
    yanked: bool


@functools.cache
def _locations() -> list[tuple[bool, str]]:
    """Ask uv where it finds packages. Return whether each place is an index, and its address."""
    flags = ("--emit-index-url", "--emit-find-links", "--no-header", "--python", sys.executable)
    try:
        lines = uv("pip", "compile", *flags, "-").splitlines()
    except InstallError as error:
        raise HangcheckError(f"uv cannot read its settings: {error}") from None
    pairs = (line.split(None, 1) for line in lines if line.startswith("--") and " " in line)
    return [(flag != "--find-links", where) for flag, where in pairs]


def _named_indexes() -> Iterator[tuple[str, str]]:
    """The name and address of each index that has a name, in uv's variables or its files."""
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


def _login(url: str) -> tuple[str, str] | None:
    """From UV_INDEX_<NAME>_USERNAME and _PASSWORD, for the index that has that name alone."""
    for name, address in _named_indexes():
        prefix = "UV_INDEX_" + re.sub(r"\W", "_", name).upper()
        if url.startswith(address.rstrip("/") + "/") and f"{prefix}_PASSWORD" in os.environ:
            return os.environ.get(f"{prefix}_USERNAME", ""), os.environ[f"{prefix}_PASSWORD"]
    return None


def _fetch(url: str) -> str:
    """requests takes a login from the address or .netrc, and keeps it from any other host."""
    import requests

    try:
        reply = requests.get(url, headers={"Accept": _ACCEPT}, auth=_login(url), timeout=60)
    except requests.RequestException as error:
        cause: BaseException = error
        while inner := cause.__cause__ or cause.__context__:
            cause = inner
        why = reason(cause) if isinstance(cause, OSError) and cause.errno else type(error).__name__
    else:
        if reply.ok or reply.status_code in (403, 404):
            return reply.text if reply.ok else ""
        why = reply.reason
    parts = urlsplit(url)
    address = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
    raise HangcheckError(f"the package index cannot be reached at {address}: {why}")


def _files(where: str) -> Iterator[tuple[str, str, bool]]:
    """Name, upload time and whether it is yanked, for each file of a page or folder."""
    if urlsplit(where).scheme in ("http", "https"):
        page = _fetch(where)
    else:
        folder, page = unquote(where.removeprefix("file://")), ""
        with contextlib.suppress(OSError):
            yield from ((name, "", False) for name in os.listdir(folder))
            with open(os.path.join(folder, "index.html"), errors="replace") as file:
                page = file.read()
    with contextlib.suppress(ValueError, KeyError, TypeError):
        for entry in json.loads(page)["files"]:
            yield entry["filename"], entry.get("upload-time") or "", bool(entry.get("yanked"))
    for attributes, name in _LINK.findall(page):
        time = re.search(r'data-upload-time="([^"]*)"', attributes)
        yield html.unescape(name), time[1] if time else "", "data-yanked" in attributes


@functools.cache
def releases(package: str) -> list[Release]:
    """Oldest first; empty for a package that no index has."""
    name, found = canonicalize_name(package), dict[Version, Release]()
    for is_index, where in _locations():
        for file, time, yanked in _files(f"{where.rstrip('/')}/{name}/" if is_index else where):
            with contextlib.suppress(ValueError):
                parse = parse_wheel_filename if file.endswith(".whl") else parse_sdist_filename
                owner, version = parse(file)[:2]
                known = found.get(version)
                if owner == name and (not known or time < known.uploaded):
                    found[version] = Release(version, time, yanked)
    return sorted(found.values(), key=lambda release: release.version)
