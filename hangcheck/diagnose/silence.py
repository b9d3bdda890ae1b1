"""Restate a diagnosis for a program whose sign of progress, or whose steady rhythm, has stopped."""

from dataclasses import replace

from hangcheck.durations import format_duration
from hangcheck.model.diagnosis import Diagnosis
from hangcheck.model.report import Silence


def with_silence(diagnosis: Diagnosis, silence: Silence, started: float) -> Diagnosis:
    """Lead with the silence. A kind with a witness stays, but mere motion is no longer `slow`."""
    opening = _sentence(silence, started)
    if diagnosis.kind != "slow":
        return replace(diagnosis, summary=f"{opening} {diagnosis.summary}", idle=False)
    place = diagnosis.blame
    where = f" at {place}" + f" in {place.function}" * bool(place.function) if place else ""
    summary = f"{opening} The program is running{where}, and nothing was seen to block it."
    return replace(diagnosis, kind="unknown", certainty="unknown", summary=summary, fixes=[])


def _sentence(silence: Silence, started: float) -> str:
    seconds = format_duration(silence.seconds)
    if silence.last is None:
        return f"Your sign of progress never came: no {silence.sign} in the first {seconds}."
    since = f"for {seconds}, since {format_duration(max(0, silence.last - started))} into the run"
    if silence.step is None:
        return f"Your sign of progress has stopped: no {silence.sign} {since}."
    usual = f"Until then a step took at most about {format_duration(max(silence.step, 0.1))}."
    return f"A loop that had a steady pace has stopped: no {silence.sign} {since}. {usual}"
