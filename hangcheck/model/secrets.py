"""Decide which names, and which words of a command, look as if they hold a secret."""

import contextlib
import functools
import itertools
import re
import shlex
from collections.abc import Iterable, Mapping, Sequence

_NOT_ACCESS = "pad bos eos unk sep cls mask start end stop special first last next per max num"
_NOT_KEYS = """
    sort order group partition primary foreign cache hash row column col join index lookup dict map
    label input output target feature metric rng prng routing shard range hot short public pub
"""


def _not_after(words: str) -> str:
    return "".join(rf"(?<!{word}[_-])" for word in words.split())


SECRET_WORD = (
    r"passw(?:or)?d|passphrase|passcode|secret|credential|authorization|cookie"
    rf"|{_not_after(_NOT_ACCESS)}token"
    r"(?!iz|s(?![a-z])|[_-](?:ids?|count|type|len|budget|limit|usage|size|index|embed|dim|level))"
    r"|(?:api|access|private|priv|account|client|service|signing|master|session|license|licence"
    r"|encryption|db|database|auth)[_-]?(?:key|pass)"
    r"|(?<![a-z])(?:auth|dsn|creds?|jwt|pwd|pw)(?![a-z])"
    r"|(?<!by)(?<!com)(?<!sur)(?<!over)(?<!under)(?<!multi)(?<!high)(?<!low)(?<!band)"
    rf"{_not_after('forward backward first second single one two test render')}pass(?![a-z_-])"
    rf"|(?<=[_-]){_not_after(_NOT_KEYS)}(?:key|pat)"
    r"(?:(?![a-z_-])|(?=[_-](?:live|prod|test|dev|stag|\d)))"
)
_SECRET_NAME = re.compile(SECRET_WORD, re.IGNORECASE)
_URL_WITH_KEY = re.compile(r"https?://[^/\s]+/\S*(?<![a-z0-9-])(?=[a-z-]*\d)[a-z0-9-]{32}", re.I)
_HARMLESS = {"SSH_AUTH_SOCK", "PWD", "OLDPWD"}
_SHORTEST, _LONGEST_INFERRED = 4, 4000
_SWITCH_WORDS = ("true", "false", "none")
_PLURAL = re.compile(r"(?i)(?<=key|ken)s(?![a-z])")
_CLIENT = re.compile(r"(^|/)(mysql\w*|mariadb\S*|sshpass)$")
_USER_OPTIONS = ("-u", "-U", "--user", "--username", "--login")
_OWN_OPTIONS = {"redis-cli": "-a", "valkey-cli": "-a", "ldapsearch": "-w", "sqlcmd": "-P"}
"""Programs that take a password after an option whose name does not say so."""


class Inferred(str):
    """A value that is secret only by the name under which the program keeps it.

    It may be an ordinary word, as in `auth = "basic"`. Such a word is masked in strings and prose,
    but not where it is the name of a variable or a file.
    """


@functools.lru_cache(maxsize=4096)
def is_secret_name(name: str) -> bool:
    return bool(_SECRET_NAME.search(name)) and name not in _HARMLESS


def _could_be_secret(value: str) -> bool:
    """Masking a short value, or that of a switch such as USE_AUTH=true, would garble a report."""
    return len(value) >= _SHORTEST and value.lower() not in _SWITCH_WORDS


def _is_secret_url(name: str, value: str) -> bool:
    """Whoever knows a webhook's address can post to it, so the address is its own password."""
    is_webhook = "webhook" in name.lower() and "://" in value
    return is_webhook or bool(_URL_WITH_KEY.match(value))


def secret_values(variables: Mapping[str, str]) -> set[str]:
    """Return the values of the environment variables that have a secret's name or look."""
    return {
        value
        for name, value in variables.items()
        if (is_secret_name(name) and _could_be_secret(value)) or _is_secret_url(name, value)
    }


def holds_secrets(name: str) -> bool:
    """For the program's own variables. `API_TOKENS` holds secrets, and `tokens` mostly words."""
    is_telling = name.isupper() or re.search("api|access|refresh|bearer", name)
    return is_secret_name(_PLURAL.sub("", name) if is_telling else name)


def inferred(pairs: Iterable[tuple[str, str]]) -> set[str]:
    """The secrets among some of the program's strings, each given with its name."""
    return {
        Inferred(value)
        for name, value in pairs
        if holds_secrets(name) and _could_be_secret(value) and len(value) <= _LONGEST_INFERRED
    }


def _logs_in(words: Sequence[str]) -> bool:
    """Python's own `-u` is followed by a script or another option, and not by a user's name."""
    users = (word for before, word in itertools.pairwise(words) if before in _USER_OPTIONS)
    named = any(not word.startswith("-") and not word.endswith(".py") for word in users)
    return named or any(map(_CLIENT.search, words))


def secret_part(words: Sequence[str], before: str, word: str) -> str:
    """The end of a command's word that is a secret, going by it and the word before."""
    # `-p` is a password only beside a user's name. Elsewhere it is a port, a path or a plugin.
    is_client = word.startswith("-p") and any(map(_CLIENT.search, words))
    if before == "-p" and not re.match(r"-|\d{1,5}$", word) and _logs_in(words):
        return word
    if is_client and re.match(r"-p.", word):
        return word[2:]
    if len(before) == 2 and any(_OWN_OPTIONS.get(w.rpartition("/")[2]) == before for w in words):
        return word
    name, _, value = word.partition("=")
    if re.fullmatch(r"-[\w-]+", before) and is_secret_name(before) and not word.startswith("-"):
        return word
    if before in ("-u", "--user") and re.fullmatch(r"\w+:.+", word):
        return word.partition(":")[2]
    return value if re.fullmatch(r"[\w.+-]+", name) and is_secret_name(name) else ""


def in_command(words: Sequence[str]) -> set[str]:
    """The secrets in a command's words, and in any word that is a shell's command in its turn."""
    found = {secret_part(words, *pair) for pair in itertools.pairwise(("", *words))}
    for index, (before, word) in enumerate(itertools.pairwise(words)):
        if re.fullmatch(r"--[\w-]+(?<!s)s", before) and holds_secrets(before):  # --api-keys A B
            found.update(itertools.takewhile(lambda w: not w.startswith("-"), words[index + 1 :]))
        if re.fullmatch(r"-\w*c", before) and words[0].endswith("sh"):
            with contextlib.suppress(ValueError):
                found |= in_command(shlex.split(word))
    return {part for part in found if len(part) >= 6}
