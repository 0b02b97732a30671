"""Why nothing qualifies, what is reachable, and what to ask for instead."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any

from decision_node.stats.certificate import Certificate
from decision_node.tuning.requirements import Requirements


class Obstacle(Enum):
    NO_SCORES = auto()
    RECALL = auto()
    OTHER_LIMITS = auto()
    NO_EVENTS = auto()
    TOO_FEW_EVENTS = auto()
    CAP = auto()
    TOO_FEW_FOR_A_BAND = auto()
    ESCALATION = auto()


@dataclass(frozen=True)
class Refusal:
    """A figure that does not bear on the ``obstacles``, or that the search lacks, may be empty."""

    obstacles: tuple[Obstacle, ...]
    asked: Requirements
    certificate: Certificate | None
    best_recall: float = math.nan
    """At any threshold."""
    precision_there: float = math.nan
    best_precision: float | None = None
    """Where the recall floor is met, like the next two; None if it is met nowhere."""
    least_clear_stopped: float | None = None
    least_false_stops_per_hour: float | None = None
    unusable: dict[str, float] = field(default_factory=dict)
    """The share of frames that are not good, for each source of which that is a likely cause."""
    latency_budget_ms: float | None = None
    cutoffs: dict[str, float] = field(default_factory=dict)
    """The lowest score of each source whose own cut-off stands in the way."""
    max_escalation: float = math.nan
    alternatives: tuple[Requirements, ...] = ()
    """The nearest requirements that this data does meet: certified first, if there are any."""

    @property
    def more_needed(self) -> int | None:
        """The events, recordings or rows that the certificate lacks, if all are caught."""
        if not self.certificate or Obstacle.TOO_FEW_EVENTS not in self.obstacles:
            return None
        return self.certificate.needed and self.certificate.needed - self.certificate.units

    @property
    def reasons(self) -> tuple[str, ...]:
        """The fields in sentences, as an exception has its message."""
        return (*_frame_reasons(self), *_event_reasons(self), *_other_reasons(self))

    def summary(self) -> dict[str, Any]:
        """What ``--json`` and a notebook show."""
        shown = "reasons", "best_recall", "best_precision", "more_needed", "cutoffs", "alternatives"
        return {name: getattr(self, name) for name in shown}

    def __repr__(self) -> str:
        return f"Refusal({', '.join(f'{k}={v!r}' for k, v in self.summary().items())})"


def _frame_reasons(refusal: Refusal) -> Iterator[str]:
    asked, stops = refusal.asked, refusal.least_false_stops_per_hour
    if Obstacle.NO_SCORES in refusal.obstacles:
        yield "No hazard frame has a score above 0; check the source's classes and zone."
    if Obstacle.RECALL in refusal.obstacles:
        yield (
            f"No threshold reaches a recall of {asked.min_recall:g}: recall ends at "
            f"{refusal.best_recall:.3f}, with a precision of {refusal.precision_there:.3f}."
        )
    if Obstacle.OTHER_LIMITS in refusal.obstacles:
        yield (
            f"A recall of {asked.min_recall:g} conflicts with the other limits. With it, precision "
            f"is at best {refusal.best_precision:.3f} (floor {asked.min_precision:g}), and "
            f"the robot stands for at least {refusal.least_clear_stopped:.1%} of clear "
            f"frames, faults included (limit {asked.max_clear_stopped:.0%})"
            + ("." if stops is None else f", with {stops:.1f} false stops an hour.")
        )
    for source, share in refusal.unusable.items():
        yield (
            f"{share:.0%} of the frames of {source} cannot release the robot: they are over the "
            f"latency budget of {refusal.latency_budget_ms:g} ms, invalid, or stamped ahead or "
            "out of order. `decision-node inspect` shows their latency."
        )


def _event_reasons(refusal: Refusal) -> Iterator[str]:
    if not (certificate := refusal.certificate):
        return
    if Obstacle.NO_EVENTS in refusal.obstacles:
        yield (
            "A table with no times has no events to certify. Name its --time-column or, only if "
            "no row resembles its neighbours, pass --independent rows."
        )
    if Obstacle.TOO_FEW_EVENTS in refusal.obstacles:
        yield _too_few(certificate, refusal.asked)
    if Obstacle.CAP in refusal.obstacles:
        yield (
            f"The certificate allows no threshold above {certificate.cap:.4g}, and none that low "
            "meets the other requirements."
        )
    if Obstacle.TOO_FEW_FOR_A_BAND in refusal.obstacles:
        yield (
            f"A band is chosen among {certificate.options} options, so its certificate needs "
            f"{certificate.needed:,} {refusal.asked.independent}, and the data has "
            f"{certificate.units:,}."
        )


def _too_few(certificate: Certificate, asked: Requirements) -> str:
    unit = asked.independent
    if certificate.needed is None:
        return f"No number of {unit} can certify a recall of {asked.min_recall:g}."
    searched = f" over {certificate.options} options" if certificate.options > 1 else ""
    missed = ""
    if certificate.uncatchable:
        missed = f", as no threshold catches {certificate.uncatchable:,} of them in time"
    return (
        f"A certificate of {asked.min_recall:g} at confidence {asked.confidence_level:g}{searched} "
        f"needs {certificate.needed:,} {unit}{missed}. The data has {certificate.units:,}: collect "
        f"{certificate.needed - certificate.units:,} more. These support a floor of "
        f"{math.floor(certificate.supported_recall * 1000) / 1000:g}."
    )


def _other_reasons(refusal: Refusal) -> Iterator[str]:
    for source, lowest in refusal.cutoffs.items():
        yield (
            f"The source {source} reports no score under {lowest:.2f}, so its own cut-off may hide "
            "the hazards that no threshold reaches. Lower it in the detector and record again."
        )
    if Obstacle.ESCALATION in refusal.obstacles:
        yield (
            f"No band that escalates at most {refusal.max_escalation * 100:g}% of frames meets the "
            "requirements."
        )
