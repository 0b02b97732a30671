"""The causes of false stops and misses, and the change to try, for `calibrate` and `monitor`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from decision_node.core.units import NS_PER_S
from decision_node.explain.causes import Advice, Causes, Change
from decision_node.explain.events import MissCause
from decision_node.explain.false_stops import FalseStopCause
from decision_node.reports.terminal import say

_Cause = TypeVar("_Cause", FalseStopCause, MissCause)

_STOP_WORDS = {
    FalseStopCause.BRIEF_GHOST: "a brief ghost",
    FalseStopCause.ZONE_EDGE: "the zone's edge",
    FalseStopCause.SAME_PLACE: "the same place again",
    FalseStopCause.OTHER: "another lasting detection",
}
_MISS_WORDS = {
    MissCause.NEVER_DETECTED: "never detected",
    MissCause.UNDER_THRESHOLD: "under the threshold",
    MissCause.TOO_LATE: "too late",
    MissCause.ZONE_EDGE: "just outside the zone's edge",
    MissCause.RELEASED: "released while the hazard lasted",
}
_CHANGES = {
    Change.TRACKING: "tune how long evidence is gathered on each object",
    Change.ZONE: "tune the zone's edges",
    Change.TRIGGER: "tune how many frames it takes to stop",
    Change.HOLD: "tune the hold",
    Change.THRESHOLD: "lower the threshold, by weighing misses more",
    Change.DETECTOR: "check the detector's classes and its own cut-off, or use a better one",
    Change.LOOK: "look at the recordings, then mend the label, remove the object or retrain",
}


@dataclass(frozen=True)
class Suggestion:
    advice: Advice
    command: str | None
    events_needed: int | None = None
    """Set when the data is too little to certify the search, which is then only tried."""


def cause_text(cause: FalseStopCause | MissCause) -> str:
    return _MISS_WORDS[cause] if isinstance(cause, MissCause) else _STOP_WORDS[cause]


def cause_sentences(causes: Causes, suggestion: Suggestion | None, of: str = "") -> Iterator[str]:
    """``of`` says whose they are. The suggestion's command is to follow the last sentence."""
    if stops := _listed(causes.false_stops, _STOP_WORDS):
        yield f"False stops{of}, by cause: {stops}."
    if misses := _listed(causes.misses, _MISS_WORDS):
        others = f" {causes.uncounted_misses:,} of them are no fair sample, so in no other figure."
        yield f"Missed events{of}, by cause: {misses}.{others if causes.uncounted_misses else ''}"
    if not suggestion:
        return
    advice, example = suggestion.advice, causes.example
    amounts = {"false stop": advice.false_stops, "miss": advice.misses, "release": advice.releases}
    aims = " and ".join(_counted(n, noun) for noun, n in amounts.items() if n)
    sentence = f"The change most likely to help, aimed at {aims}: {_CHANGES[advice.change]}."
    if advice.change is Change.LOOK and example and example.recording:
        sentence += f" One stop is in {example.recording} at {example.time_ns / NS_PER_S:,.1f} s."
    if suggestion.events_needed:
        sentence += (
            f" A bound after that search takes at least {suggestion.events_needed:,} events, so "
            "this only tries it."
        )
    yield sentence


def print_causes(causes: Causes, suggestion: Suggestion | None, of: str = "") -> None:
    for sentence in cause_sentences(causes, suggestion, of):
        say(sentence)
    if suggestion and suggestion.command:
        say(f"  {suggestion.command}")


def causes_json(causes: Causes, suggestion: Suggestion | None) -> dict[str, Any]:
    change = None
    if suggestion:
        aims = ("change", "false_stops", "misses", "releases")
        change = {key: getattr(suggestion.advice, key) for key in aims}
        change |= {"command": suggestion.command, "events_needed": suggestion.events_needed}
    return {
        "causes": {
            "false_stops": {cause.value: n for cause, n in causes.false_stops.items()},
            "misses": {cause.value: n for cause, n in causes.misses.items()},
            "uncounted_misses": causes.uncounted_misses,
            "events": causes.events,
        },
        "best_change": change,
    }


def _listed(counts: Mapping[_Cause, float], words: Mapping[_Cause, str]) -> str:
    ranked = sorted(counts.items(), key=lambda pair: -pair[1])
    return "; ".join(f"{words[cause]} {_number(n)}" for cause, n in ranked if n)


def _counted(amount: float, noun: str) -> str:
    plural = "" if amount == 1 else "es" if noun.endswith("s") else "s"
    return f"{_number(amount)} {noun}{plural}"


def _number(amount: float) -> str:
    """Weighted, it is an estimate."""
    return f"{amount:,.0f}" if amount == round(amount) else f"about {amount:,.0f}"
