"""Why nothing qualifies, what is reachable, and what to ask for instead."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import Any

from decision_node.stats.certificate import Certificate, recall_lower_bound
from decision_node.tuning.requirements import REQUIREMENTS, Requirements

LEAST_USEFUL_FLOOR = 0.5
"""A policy that may miss most people is never worth suggesting."""
_BAD_LUCK = 0.05


class Obstacle(Enum):
    NO_SCORES = auto()
    RECALL = auto()
    OTHER_LIMITS = auto()
    NO_EVENTS = auto()
    TOO_FEW_EVENTS = auto()
    CAP = auto()
    TOO_FEW_FOR_A_BAND = auto()
    ESCALATION = auto()


class Limit(str, Enum):
    """A requirement that can conflict with the floor on recall."""

    PRECISION = "min_precision"
    CLEAR_STOPPED = "max_clear_stopped"
    CEILING = "false_stop_ceiling"
    DEADLINE = "deadline_s"
    HELD = "catch"

    def dropped(self, asked: Requirements) -> Requirements:
        if self is Limit.CEILING:
            return asked.without_ceiling()
        _, longest_s = REQUIREMENTS["deadline_s"].bounds or (0, math.inf)
        loosest: dict[Limit, Any] = {
            Limit.PRECISION: 0.0,
            Limit.CLEAR_STOPPED: 1.0,
            Limit.DEADLINE: longest_s,
            Limit.HELD: "first",
        }
        return replace(asked, **{self.value: loosest[self]})

    def binds(self, asked: Requirements) -> bool:
        return self.dropped(asked) != asked

    def describe(self, asked: Requirements) -> str:
        ceilings = {
            "--max-false-stops-per-hour": asked.max_false_stops_per_hour,
            "--max-needless-s-per-hour": asked.max_needless_s_per_hour,
        }
        ceiling = " ".join(f"{key} {n:g}" for key, n in ceilings.items() if n is not None)
        return {
            Limit.PRECISION: f"the precision floor (--min-precision {asked.min_precision:g})",
            Limit.CLEAR_STOPPED: "the limit on clear frames stopped "
            f"(--max-clear-stopped {asked.max_clear_stopped:g})",
            Limit.CEILING: f"the false-stop ceiling ({ceiling})",
            Limit.DEADLINE: f"the deadline (--deadline-s {asked.deadline_s:g})",
            Limit.HELD: "the rule that a stop must last (--catch held)",
        }[self]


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
    conflicts: tuple[tuple[Limit, ...], ...] = ()
    """Without the limits of any one of these, the floor on recall is met."""
    caught_without: dict[Limit, int] = field(default_factory=dict)
    """How many of the certificate's uncatchable units only that limit makes so."""
    least_needless_s_per_hour: float | None = None
    curated: bool = False
    """Some of the labels are those of a curated set."""

    @property
    def more_needed(self) -> int | None:
        """The events, recordings or rows that the certificate lacks, if misses keep their rate.

        None when more data of the same kind would not help.
        """
        too_few = {Obstacle.TOO_FEW_EVENTS, Obstacle.TOO_FEW_FOR_A_BAND} & set(self.obstacles)
        unreachable = {Obstacle.NO_SCORES, Obstacle.RECALL} & set(self.obstacles)
        if not self.certificate or not too_few or unreachable or self.curated:
            return None
        needed = self.certificate.needed_at_this_rate
        return needed and needed - self.certificate.units

    @property
    def reasons(self) -> tuple[str, ...]:
        """The fields in sentences, as an exception has its message."""
        parts = _frame_reasons, _event_reasons, _conflict_reasons, _other_reasons
        return tuple(reason for part in parts for reason in part(self))

    @property
    def with_reachable_floor(self) -> Requirements:
        """What was asked, with the best floor that was found if its own is out of reach."""
        floors = [each.min_recall for each in self.alternatives]
        unreachable = Obstacle.RECALL in self.obstacles and floors
        return replace(self.asked, min_recall=max(floors)) if unreachable else self.asked

    def dropped_by(self, alternative: Requirements) -> list[Limit]:
        return [each for each in Limit if each.binds(self.asked) and not each.binds(alternative)]

    def terms_of(self, alternative: Requirements) -> str:
        """What an alternative gives up, to end a sentence."""
        floor, dropped = alternative.min_recall, self.dropped_by(alternative)
        terms = f"with a recall floor of {floor:g}"
        if floor != self.asked.min_recall:
            terms += f" in place of {self.asked.min_recall:g}"
        if alternative.searched != self.asked.searched:
            terms += " and nothing searched but the threshold"
        return f"{terms}, without {_listed(dropped, self.asked)}" if dropped else terms

    def summary(self) -> dict[str, Any]:
        """What ``--json`` and a notebook show."""
        shown = "reasons", "best_recall", "best_precision", "more_needed", "cutoffs", "alternatives"
        return {
            **{name: getattr(self, name) for name in shown},
            "conflicts": [[limit.value for limit in limits] for limits in self.conflicts],
            "dropped": [[limit.value for limit in self.dropped_by(a)] for a in self.alternatives],
        }

    def __repr__(self) -> str:
        return f"Refusal({', '.join(f'{k}={v!r}' for k, v in self.summary().items())})"


def _listed(limits: Iterable[Limit], asked: Requirements) -> str:
    return " and ".join(limit.describe(asked) for limit in limits)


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
            f"frames, faults included (limit {asked.max_clear_stopped:.0%})."
        )
        if stops is not None and math.isfinite(stops):
            yield (
                f"With that recall the fewest false stops are about {stops:,.1f} an hour, and the "
                f"fewest needless seconds {refusal.least_needless_s_per_hour:,.1f}, counting "
                "unlabelled stops as false. A ceiling only ever raises the threshold."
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
    asked = refusal.asked
    if refusal.curated and not certificate.granted:
        yield (
            "Imported labels stay out of the bound, because a curated set is not a fair sample "
            "of what the robot meets. If nobody chose its frames for what they show, run "
            "`decision-node import` again with --sampling full; otherwise tune with "
            "--confidence-level none."
        )
        if not certificate.units:
            return
    if Obstacle.NO_EVENTS in refusal.obstacles:
        yield (
            "A table with no times has no events for a bound. Name its --time-column or, only if "
            "no row resembles its neighbours, pass --independent rows."
        )
    if Obstacle.TOO_FEW_EVENTS in refusal.obstacles:
        yield f"{_too_few(refusal, certificate)}{_supported(certificate)}"
        if refusal.more_needed and not asked.growing:
            yield "Try again when you have them all: only --growing allows for repeated tries."
    if Obstacle.CAP in refusal.obstacles:
        yield (
            f"The bound allows no threshold above {certificate.cap:.4g}, and none that low "
            "meets the other requirements."
        )
    if Obstacle.TOO_FEW_FOR_A_BAND in refusal.obstacles:
        yield _too_few_for_a_band(refusal, certificate)
    for limit, count in refusal.caught_without.items():
        yield (
            f"Without {limit.describe(asked)}, {count:,} of those {certificate.uncatchable:,} "
            f"{asked.units} would be caught."
        )


def _too_few(refusal: Refusal, certificate: Certificate) -> str:
    asked, needed = refusal.asked, certificate.needed_at_this_rate
    if certificate.needed is None:
        return f"No number of {asked.units} can show a recall of {asked.min_recall:g}."
    searched = f" over {certificate.options} options" if certificate.options > 1 else ""
    wanted = f"bound of {asked.min_recall:g} at confidence {asked.confidence_level:g}{searched}" + (
        " with --growing" if asked.growing else ""
    )
    missed = _misses(certificate, asked)
    if needed is None:
        return (
            f"{missed} At that rate no amount of data would give a {wanted}."
            f"{_bad_luck(certificate, asked)}"
        )
    advice = ", but no amount of data would help while frame recall ends under the floor"
    if refusal.curated:
        advice = " that are not curated"
    if refusal.more_needed:
        advice = f": collect {refusal.more_needed:,} more"
    opening = f"{missed} At that rate a {wanted} needs about" if missed else f"A {wanted} needs"
    return f"{opening} {needed:,} {asked.units}. The data has {certificate.units:,}{advice}."


def _too_few_for_a_band(refusal: Refusal, certificate: Certificate) -> str:
    asked, needed = refusal.asked, certificate.needed_at_this_rate
    missed = _misses(certificate, asked)
    if missed:
        missed += " So does a band, which only asks about what the first detector saw. "
    if needed is None:
        return f"{missed}No amount of such data would give a band a bound of {asked.min_recall:g}."
    return (
        f"{missed}A band is chosen among {certificate.options} options, so its bound needs "
        f"{'about ' if missed else ''}{needed:,} {asked.units}{' at that rate' if missed else ''}, "
        f"and the data has {certificate.units:,}."
    )


def _misses(certificate: Certificate, asked: Requirements) -> str:
    """What is missed at every threshold, as a sentence; empty if nothing is."""
    if not certificate.uncatchable:
        return ""
    some = f"{certificate.uncatchable:,} of the {certificate.units:,} {asked.units}"
    if not asked.by_recording:
        return f"Every threshold misses {some}."
    average = f"; the average recording has {certificate.best_recall:.1%} caught"
    return f"Every threshold misses an event in {some}{average if asked.averaged else ''}."


def _bad_luck(certificate: Certificate, asked: Requirements) -> str:
    """One miss in ten events does not show that a detector is under a floor of 0.95."""
    caught = round((certificate.best_recall or 0) * certificate.units)
    least_miss_rate = recall_lower_bound(certificate.units, caught, _BAD_LUCK)
    if least_miss_rate > 1 - asked.min_recall:
        return " The detector, or what counts as a catch, has to change."
    return (
        f" The data has {certificate.units:,}, though, so that rate may be bad luck: with no "
        f"further miss, {certificate.needed:,} {asked.units} in all would do."
    )


def _supported(certificate: Certificate) -> str:
    if certificate.supported_recall < LEAST_USEFUL_FLOOR:
        return ""
    return f" These support a floor of {math.floor(certificate.supported_recall * 1000) / 1000:g}."


def _conflict_reasons(refusal: Refusal) -> Iterator[str]:
    asked = refusal.asked
    if refusal.conflicts:
        either = ", or else ".join(_listed(limits, asked) for limits in refusal.conflicts)
        yield f"To keep a recall of {asked.min_recall:g}, loosen {either}."
    for each in filter(refusal.dropped_by, refusal.alternatives):
        kind = "with" if each.confidence_level else "without"
        yield f"A policy {kind} a statistical bound exists {refusal.terms_of(each)}."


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
