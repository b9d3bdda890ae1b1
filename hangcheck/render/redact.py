"""Mask what must not be posted, in every string of a report."""

import contextlib
import dataclasses
import functools
import getpass
import json
import math
import os
import re
from collections import Counter
from collections.abc import Callable, Iterable
from types import NoneType
from typing import Any, Literal, get_args, get_origin
from urllib.parse import quote

from hangcheck.fields import field_values
from hangcheck.files import without_colour
from hangcheck.model.report import Report
from hangcheck.model.secrets import SECRET_WORD, Inferred, in_command, is_secret_name, secret_part

MASK = "***"
_NAME = rf"(?i:{SECRET_WORD})[\w.-]{{0,40}}"
_TOKENS = re.compile(
    r"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(?s:.*?)(?:-----END [A-Z ]*-----|\Z)"
    r"|(?<![A-Za-z0-9])(?:(?:AKIA|ASIA|ABIA|ACCA)[A-Z0-9]{16}|gh[pousr]_\w{20,}|github_pat_\w{20,}"
    r"|gl[a-z]{2,4}-[\w-]{20,}|xox[a-z]-[\w-]{10,}|[sr]k[-_](?:live|test|proj|ant)[-_][\w-]{16,}"
    r"|sk-[A-Za-z0-9]{20,}|hf_[A-Za-z0-9]{20,}|pypi-[\w-]{40,}|npm_\w{30,}|AIza[\w-]{30,}"
    r"|SG\.[\w-]{20,}\.[\w-]{20,}|sq0csp-[\w-]{40,}|\d{8,10}:[\w-]{35}|(?:AC|SK)[a-f0-9]{32}"
    r"|eyJ[\w=-]{8,}\.[\w=-]{4,}(?:\.[\w=-]*)?)|(?<=hooks\.slack\.com/services/)[\w/]+"
)
_URL = re.compile(r"(?<=://)(?:[^/\s'\":@]{0,100}:(?!\d+/)[^\s'\"]{1,300}|[^/\s'\"]{1,300})(?=@)")
_BEARER = re.compile(r"(\b(?:Bearer|Basic|Token) +)(?=[\w.~+/=-]{0,200}[\d=])[\w.~+/=-]{8,}")
_HEADER = re.compile(
    r"""((?i:\b(?:proxy-)?authorization|\b(?:set-)?cookie): +)(?!\*\*\*$)[^\r\n"']+"""
)
_ELEMENT = rf"(<[\w.:-]{{0,40}}?{_NAME}>)[^<]+(?=</)"
_GIVEN = r"""\\?["']?\]?\s*(?::\s*\w+\s*(?==))?(?:[:=]=?|!=|=>|,(?<=["'],))\s*[bfru]{0,2}"""
_QUOTED = rf"({_NAME}{_GIVEN}(\"{{3}}|'{{3}}|\\?[\"']))(?:(?!\2)(?:\\.|.)){{1,4000}}+(?=\2)"
_BARE = (
    rf"({_NAME}(?:=|: +| = +| (?:is|was) +(?=\S*\d))|--[\w-]{{0,40}}?{_NAME} +(?!-))"
    r"""(?![\s"'=])[^\s"'&;]+"""
)
_LOGIN = re.compile(
    r"""(\s(?:-u|--user)[ =]\w+:"""
    r"""|\s(?:-u|--user(?:name)?)[ =]?[\w.@-]+ (?:-\w \S+ ){0,3}-p ?(?![\d-])"""
    r"""|\b(?:mysql\w*|mariadb\S*|sshpass)\b[^\n;|]{0,200}?\s-p ?(?!-))[^\s'"]+"""
)
_PAIR = rf"""((?:{_NAME}{_GIVEN}\(|Auth\(|\blogin\()\s*(["'])[^"'\n]*\2,\s*["'])[^"'\n]+(?=["'])"""
"""A user and a password side by side, as in `auth=("app", "...")`."""
_FALLBACK = rf"""({_NAME}[^\n#]{{0,120}}?(?: or |\belse )["'])[^"'\n]{{4,}}(?=["'])"""
_NAMED = (_PAIR, _QUOTED, _FALLBACK, _ELEMENT)
_TELLING = re.compile(rf"{_NAME}|Auth\(|\blogin\(")
"""A quick test for whether `_NAMED` or `_BARE` could match, since those are slow to compile."""
_LITERAL = re.compile(r"""(["'])(?:\\.|(?!\1)[^\\\n])*+\1|#.*""")
_WORD = re.compile(r"(?<![\w+=-])[\w+=/-]{20,}")
_COMMON_NAMES = {
    "root", "user", "admin", "test", "runner", "ubuntu", "debian", "app", "dev", "ci", "build",
    "worker", "main", "python", "node", "server", "host", "localhost", "nobody", "docker", "data",
}  # fmt: skip
_VOCABULARY = {
    "kind", "certainty", "outcome", "state", "call", "what", "origin", "type", "actor", "status",
    "version", "token", "peers", "id", "site", "masked", "packages", "powers",
    "hangs", "commit", "provides", "modules", "handles", "methods", "signal", "seed", "seeds",
    "fingerprint", "sort", "keyword", "package", "distributions",
}  # fmt: skip
_CODE = {
    "source", "sources", "context", "script", "function", "refs", "target", "names", "module",
    "native", "calls", "variables", "scope", "globals", "code", "action", "expression", "lines",
    "patch",
}  # fmt: skip
_KEYED = ("sources", "refs", "globals")
"""The fields whose dictionary keys come from the program, and so are masked like values."""
_PATHS = {"file", "cwd", "executable", "stack", "native", "function", "module", "names"}


def _is_random(word: str) -> bool:
    """By the measure that secret scanners use: Shannon entropy, lower for hexadecimal."""
    entropy = -sum(n / len(word) * math.log2(n / len(word)) for n in Counter(word).values())
    if re.fullmatch("[0-9a-fA-F]+", word):
        return entropy > 3 and not word.isdigit()
    changes = len(re.findall(r"[a-z](?=[A-Z0-9])|[A-Z](?=[0-9])|[0-9](?=[A-Za-z])", word))
    return entropy > 3.9 and changes > len(word) / 4.5


def command_secrets(report: Report) -> set[str]:
    """Return the secrets in the report's command lines, which a program may well print too."""
    processes = report.snapshot.processes if report.snapshot else []
    commands = {tuple(words) for words in (report.command, *(p.argv for p in processes))}
    return set[str]().union(*map(in_command, commands))


def _has_text(annotation: Any) -> bool:
    """Whether there is any to mask in such a value. A name from a fixed list is none."""
    if hasattr(annotation, "__dataclass_fields__"):
        return bool(_worded(annotation))
    origin, inner = get_origin(annotation), get_args(annotation)
    if origin is None:
        return annotation not in (int, float, bool, NoneType)
    return origin is not Literal and any(map(_has_text, inner[origin is dict :]))


@functools.cache
def _worded(kind: type) -> list[tuple[int, str]]:
    """The fields that may have text in them."""
    fields = enumerate(dataclasses.fields(kind))
    return [(at, each.name) for at, each in fields if each.name in _KEYED or _has_text(each.type)]


class Redactor:
    def __init__(self, secrets: Iterable[str], home: str, user: str, host: str) -> None:
        self.counts: Counter[str] = Counter()
        secrets = set(secrets)
        words = {s for s in secrets if isinstance(s, Inferred) and re.fullmatch(r"[^\W\d]+", s)}
        self._words_in_text = re.compile(rf"\b(?:{'|'.join(words)})\b" if words else "(?!)")
        parts = {
            p
            for secret in secrets - words
            for p in (secret, *(row for row in secret.splitlines() if len(row) > 7))
        }
        forms = {
            f
            for p in parts
            for f in (p, json.dumps(p)[1:-1], repr(p)[1:-1], quote(p, "", errors="replace"))
        }
        # A short value, such as PASSWORD=test, is masked as a word but not inside other words.
        spelled = [
            re.escape(f) if len(f) > 7 else rf"(?<!\w){re.escape(f)}(?!\w)"
            for f in sorted(forms, key=len, reverse=True)
        ]
        self._secrets = re.compile("|".join(spelled) or "(?!)")
        self._home = re.compile(
            rf"(?<![\w.~-]){re.escape(home)}(?![\w.-])" if len(home) > 1 else "(?!)"
        )
        hosts = [
            name for name in dict.fromkeys((host, host.partition(".")[0])) if name != "localhost"
        ]
        self._names = [
            *self._name_patterns(
                user,
                "user",
                r"/home/|/Users/|\\Users\\|~|pytest-of-",
                "@",
                "user(?:name)?|login|logname|owner|as",
            ),
            *(
                p
                for name in hosts
                for p in self._name_patterns(
                    name, "host", "@|//", r":\d", "host(?:name)?|node(?:name)?|on"
                )
            ),
        ]
        self._hosts = hosts
        self._masked: dict[tuple[str, str], str] = {}
        self._cache: dict[tuple[str, bool, bool], str] = {}

    @staticmethod
    def _name_patterns(
        name: str, what: str, before: str, after: str, keys: str
    ) -> list[tuple[re.Pattern[str], str, bool]]:
        """Patterns for where a name stands as such, and whether each is for source code too."""
        if not name:
            return []
        word, common = rf"{re.escape(name)}(?![\w-])", name.lower() in _COMMON_NAMES
        label = rf"""(?i:\b(?:{keys})["']?)"""
        patterns = [
            (rf"({before}){word}|(?<![\w.-]){word}(?={after})", True),
            (rf"""({label}\s*[=:]\s*["']){word}""", True),
            (rf"""({label}(?:\s*[=:]\s*| is | )["']?){word}""", False),
        ]
        if not common:
            anywhere = not name.isidentifier()
            patterns += [
                (rf"""(["']){word}(?=["'])""", True),
                (rf"()(?<![\w`-]){word}(?![`(]|\.py\b)", anywhere),
            ]
        return [(re.compile(pattern), what, in_code) for pattern, in_code in patterns]

    def _sub(
        self,
        pattern: re.Pattern[str],
        kind: str,
        text: str,
        mask: str = MASK,
        when: Callable[[str], bool] = bool,
    ) -> str:
        def replace(match: re.Match[str]) -> str:
            new = ((match[1] or "") if pattern.groups else "") + mask
            if new == match[0] or not when(match[0]):
                return match[0]
            self.counts[kind] += 1
            return new + "\n" * match[0].count("\n")

        return pattern.sub(replace, text)

    def text(self, text: str, code: bool = False, path: bool = False) -> str:
        key = (text, code, path)
        if key not in self._cache:
            text = self._sub(self._secrets, "values of secret variables", text)
            if not path and self._words_in_text.search(text):
                word = functools.partial(
                    self._sub, self._words_in_text, "values of secret variables"
                )
                text = _LITERAL.sub(lambda found: word(found[0]), text) if code else word(text)
            is_telling = _TELLING.search(text) is not None
            named = map(re.compile, _NAMED * is_telling)
            patterns = (_TOKENS, _URL, _HEADER, _BEARER, *named, _LOGIN)
            for pattern in patterns if len(text) > 7 else ():
                text = self._sub(pattern, "tokens and passwords", text)
            if is_telling and (code or not path):
                bare = functools.partial(self._sub, re.compile(_BARE), "tokens and passwords")
                # `token=token` is code, but "token=abc" in a string or comment is a value.
                text = _LITERAL.sub(lambda found: bare(found[0]), text) if code else bare(text)
            if not path:
                text = self._sub(_WORD, "tokens and passwords", text, when=_is_random)
            text = self._sub(self._home, "home folder", text, "~")
            for pattern, what, in_code in self._names:
                if in_code or not code:
                    text = self._sub(pattern, f"{what} name", text, f"<{what}>")
            self._cache[key] = text
        return self._cache[key]

    def _words(self, words: list[str]) -> list[str]:
        """A command line, in which an option's value may be a word of its own."""
        is_python = any("python" in word.rpartition("/")[2] for word in words[:1])
        masked = []
        for before, word in zip(["", *words], words, strict=False):
            if value := secret_part(words, before, word):
                self.counts["tokens and passwords"] += value != MASK
                masked.append(word.removesuffix(value) + MASK)
            else:
                masked.append(self.text(word, code=is_python and before == "-c"))
        return masked

    def value(self, value: Any, field: str = "") -> Any:
        """A masked copy. The field's name says whether its text is code, a path or prose."""
        if not value or isinstance(value, (int, float)):
            return value
        if hasattr(value, "__dataclass_fields__"):
            kind: type = type(value)
            items, known = list(field_values(value)), self._masked
            for at, name in _worded(kind):
                if item := items[at]:
                    masked = known.get((item, name)) if type(item) is str else None
                    items[at] = masked or self.value(item, name)
            return kind(*items)
        if field in _VOCABULARY:
            return value
        if isinstance(value, str):
            if field == "host":
                return "<host>" if value in self._hosts else value
            if field == "dumps":  # Their lines repeat, and each is masked only once.
                return "\n".join(self.text(line, path=True) for line in value.split("\n"))
            text = without_colour(value) if field == "output" else value
            masked = self._masked[value, field] = self.text(text, field in _CODE, field in _PATHS)
            return masked
        if field in ("command", "argv") and isinstance(value, list):
            return self._words(value)
        if field == "locals":
            return {n: MASK if is_secret_name(n) else self.text(text) for n, text in value.items()}
        if not isinstance(value, dict):
            return type(value)([self.value(item, field) for item in value])
        return {
            self.text(key, True, True) if field in _KEYED and type(key) is str else key: (
                item if type(item) is int else self.value(item, field)
            )
            for key, item in value.items()
        }


def local_redactor(secrets: Iterable[str]) -> Redactor:
    user = ""
    with contextlib.suppress(KeyError, OSError):
        user = getpass.getuser()
    return Redactor(secrets, os.path.expanduser("~").rstrip("/"), user, os.uname().nodename)


def redact(report: Report, secrets: Iterable[str]) -> Report:
    redactor = local_redactor({*secrets, *command_secrets(report)})
    masked: Report = redactor.value(report)
    return dataclasses.replace(masked, masked=dict(+redactor.counts + Counter(report.masked or {})))
