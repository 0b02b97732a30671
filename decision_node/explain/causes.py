"""The causes of false stops and misses, added up, and the change that addresses most of them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from pathlib import Path

from decision_node.core.policy import Policy
from decision_node.explain.events import Miss, MissCause
from decision_node.explain.false_stops import ExplainedStop, FalseStopCause, with_same_places


class Change(str, Enum):
    """The first four are searches, by the same names."""

    TRACKING = "tracking"
    ZONE = "zone"
    TRIGGER = "trigger"
    HOLD = "hold"
    THRESHOLD = "threshold"
    DETECTOR = "detector"
    LOOK = "look"


@dataclass(frozen=True)
class Advice:
    change: Change
    false_stops: float
    """Those that it addresses, like the next two."""
    misses: int
    releases: int
    options: int
    """What a certificate would have to pay for."""
    recording: Path | None
    """For the detector, one in which it missed an event."""


@dataclass(frozen=True)
class Causes:
    false_stops: Mapping[FalseStopCause, float]
    misses: Mapping[MissCause, int]
    uncounted_misses: int
    """Those of them whose events are no fair sample."""
    events: int
    """The counted ones, like the next."""
    releases: int
    """Events in which the robot was released, and which count as caught."""
    example: ExplainedStop | None
    """One of the false stops that only a person can explain."""
    undetected_in: Path | None

    @classmethod
    def of(
        cls,
        stops: Sequence[ExplainedStop],
        weights: Iterable[float],
        misses: Sequence[Miss],
        events: int,
        releases: int,
    ) -> Causes:
        stops, missed = with_same_places(stops), Counter(each.cause for each in misses)
        counts = dict.fromkeys(FalseStopCause, 0.0)
        for stop, weight in zip(stops, weights, strict=True):
            counts[stop.cause] += weight
        unclear = (FalseStopCause.SAME_PLACE, FalseStopCause.OTHER)
        examples = (stop for cause in unclear for stop in stops if stop.cause is cause)
        false_stops = {c: int(n) if n.is_integer() else n for c, n in counts.items()}
        by_cause = {cause: missed[cause] for cause in MissCause}
        unseen = (each.recording for each in misses if each.cause is MissCause.NEVER_DETECTED)
        uncounted = sum(not each.counted for each in misses)
        return cls(
            false_stops,
            by_cause,
            uncounted,
            events,
            releases,
            next(examples, None),
            next(unseen, None),
        )

    def advice(
        self, policy: Policy, searches: Mapping[str, int], beta: float = 2.0
    ) -> Advice | None:
        """``searches`` could still be made, with so many options. A miss weighs as in F-beta."""

        def first(*changes: Change, otherwise: Change) -> Change:
            return next((each for each in changes if each.value in searches), otherwise)

        delays = {
            Change.TRIGGER: policy.trigger.frames > 1,
            Change.TRACKING: policy.longest_evidence_s > 0,
        }
        slow = [change for change, delaying in delays.items() if delaying]
        for_stops = {
            FalseStopCause.BRIEF_GHOST: first(
                Change.TRACKING, Change.TRIGGER, otherwise=Change.LOOK
            ),
            FalseStopCause.ZONE_EDGE: first(Change.ZONE, otherwise=Change.LOOK),
            FalseStopCause.SAME_PLACE: Change.LOOK,
            FalseStopCause.OTHER: Change.LOOK,
        }
        for_misses = {
            MissCause.NEVER_DETECTED: Change.DETECTOR,
            MissCause.UNDER_THRESHOLD: Change.THRESHOLD,
            MissCause.TOO_LATE: first(*slow, otherwise=Change.THRESHOLD),
            MissCause.ZONE_EDGE: first(Change.ZONE, otherwise=Change.LOOK),
            MissCause.RELEASED: first(Change.HOLD, otherwise=Change.THRESHOLD),
        }
        options = [
            Advice(
                change,
                sum(n for cause, n in self.false_stops.items() if for_stops[cause] is change),
                sum(n for cause, n in self.misses.items() if for_misses[cause] is change),
                self.releases if change is Change.HOLD and change.value in searches else 0,
                searches.get(change.value, 1),
                self.undetected_in if change is Change.DETECTOR else None,
            )
            for change in Change
        ]

        def worth(advice: Advice) -> float:
            return advice.false_stops + advice.releases + beta**2 * advice.misses

        best = max(options, key=worth)
        return best if worth(best) else None
