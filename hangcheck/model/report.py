"""A saved result: the outcome, the diagnosis and the snapshot that it rests on."""

from dataclasses import dataclass, field
from typing import Literal

from hangcheck.model.diagnosis import Diagnosis
from hangcheck.model.job import Job
from hangcheck.model.project import Findings, Project
from hangcheck.model.races import Risk, Shaking
from hangcheck.model.snapshot import Snapshot

FORMAT = 1

Outcome = Literal["exited", "hung", "stalled", "timeout", "interrupted", "observed"]


@dataclass(slots=True)
class Silence:
    """The user's sign of progress has stopped, or a steady rhythm of the program's has."""

    sign: str
    """What has not come, such as "change of out.log"."""
    seconds: float
    last: float | None
    """When it last came; null if it never did."""
    step: float | None
    """The seconds between a rhythm's steps; null for the user's own sign."""


@dataclass(slots=True)
class Load:
    """One process's use of the machine in the minutes before a report. The lists run in step."""

    pid: int
    times: list[float]
    cpu: list[float]
    """The cores that it used, since the time before."""
    memory: list[int]
    """Its resident megabytes."""


@dataclass(slots=True)
class Report:
    """What hangcheck saw of one program, and why that program hangs."""

    format: int
    outcome: Outcome
    diagnosis: Diagnosis | None
    version: str = ""
    command: list[str] = field(default_factory=list)
    started: float = 0.0
    """Like every time in a report, in seconds since 1970."""
    seconds: float = 0.0
    last_progress: float = 0.0
    exit_status: int | None = None
    cleared: float | None = None
    """When the wait that this report tells of was seen to be over; null if it never was."""
    output: str | None = None
    """The end of the program's output, when it was captured."""
    script: str = ""
    """The program's text, when it is one small file."""
    masked: dict[str, int] | None = None
    """How often each kind of private text was replaced; null when masking was off."""
    risks: list[Risk] = field(default_factory=list)
    """Under --predict."""
    shaking: Shaking | None = None
    project: Project | None = None
    findings: Findings | None = None
    job: Job | None = None
    snapshot: Snapshot | None = None
    dumps: dict[str, str] = field(default_factory=dict)
    """What the collectors printed, by file name."""
    silence: Silence | None = None
    load: list[Load] = field(default_factory=list)
