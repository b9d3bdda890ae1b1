"""Reports to and from JSON. Writing needs only the standard library; reading validates."""

import dataclasses
import functools
import json
from typing import Any, TypeVar, get_args

from hangcheck.model.diagnosis import Diagnosis, State
from hangcheck.model.report import FORMAT, Report
from hangcheck.model.snapshot import Descriptor, Process, Snapshot

T = TypeVar("T")

_ALWAYS_WHOLE = (Report, Diagnosis)
_FEW_HOLDERS = 16


class FormatError(ValueError):
    """The text is not a document that this release can read."""


@functools.cache
def _defaults(cls: type) -> list[tuple[str, Any]]:
    return [
        (f.name, f.default if f.default_factory is dataclasses.MISSING else f.default_factory())
        for f in dataclasses.fields(cls)
    ]


def _without_repeats(processes: list[Process]) -> list[Process]:
    """Many processes that share a pipe would each list all the others."""
    first: dict[str, Descriptor] = {}

    def brief(end: Descriptor) -> Descriptor:
        known = first.setdefault(end.key, end)
        is_same = known is not end and (known.readers, known.writers) == (end.readers, end.writers)
        if not is_same or len(end.readers) + len(end.writers) <= _FEW_HOLDERS:
            return end
        return dataclasses.replace(end, readers=[], writers=[], as_before=True)

    return [
        dataclasses.replace(p, descriptors={fd: brief(end) for fd, end in p.descriptors.items()})
        for p in processes
    ]


def restore_repeats(snapshot: Snapshot) -> Snapshot:
    first: dict[str, Descriptor] = {}
    for end in (end for process in snapshot.processes for end in process.descriptors.values()):
        known = first.setdefault(end.key, end)
        if end.as_before:
            end.readers, end.writers, end.as_before = known.readers, known.writers, False
    return snapshot


def _fields(value: Any) -> dict[str, Any]:
    """A dataclass as a dict. Below the top levels, fields at their default are left out."""
    whole = isinstance(value, _ALWAYS_WHOLE)
    if isinstance(value, Snapshot):
        value = dataclasses.replace(value, processes=_without_repeats(value.processes))
    fields = {
        name: item
        for name, default in _defaults(value.__class__)
        if (item := getattr(value, name)) != default or whole
    }
    # The state follows from the other fields, so it is written for readers and never read back.
    return {"state": value.state, **fields} if isinstance(value, Diagnosis) else fields


def dumps(value: Any, indent: int | None = 1) -> str:
    if indent is None or not isinstance(value, Report):
        return json.dumps(value, default=_fields, indent=indent) + "\n"
    # Indenting is slow, and the snapshot is large and not for people, so it stays on one line.
    members = (
        f'"{name}": {dumps(item, None if name in ("snapshot", "load") else indent).strip()}'
        for name, item in _fields(value).items()
    )
    return "{\n " + ",\n".join(members).replace("\n", "\n ") + "\n}\n"


@functools.cache
def _adapter(cls: type) -> Any:
    from pydantic import TypeAdapter

    return TypeAdapter(cls)


def parse(text: str) -> dict[str, Any]:
    """The JSON object in `text`, once its format version is known to be readable."""
    try:
        data = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise FormatError(f"it is damaged or not JSON ({error})") from None
    if not isinstance(data, dict) or type(data.get("format")) is not int or data["format"] < 1:
        raise FormatError('it is not a hangcheck report (it has no "format" number)')
    if data["format"] > FORMAT:
        raise FormatError(
            f"it has format {data['format']} and this release reads up to {FORMAT}: "
            "upgrade hangcheck"
        )
    return data


def validate(cls: type[T], data: Any) -> T:
    from pydantic import ValidationError

    kind: type = cls
    try:
        value: T = _adapter(kind).validate_python(data)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))
        raise FormatError(f"it is damaged ({where}: {first['msg']})") from None
    return value


def loads(text: str) -> Report:
    return report_from(parse(text))


def report_from(data: dict[str, Any]) -> Report:
    report = validate(Report, data)
    report.snapshot = report.snapshot and restore_repeats(report.snapshot)
    for index, link in enumerate(report.diagnosis.chain if report.diagnosis else ()):
        if any(other is not None and not 0 <= other < index for other in (link.parent, link.back)):
            raise FormatError(f"it is damaged (diagnosis.chain.{index} points to no earlier row)")
    return report


def schema() -> dict[str, Any]:
    fields = _adapter(Report).json_schema()
    state = {"enum": list(get_args(State)), "title": "State", "type": "string"}
    fields["$defs"]["Diagnosis"]["properties"]["state"] = state
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **fields}
