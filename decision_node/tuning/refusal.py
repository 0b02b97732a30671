"""Why nothing qualifies, what is reachable, and what to ask for instead."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from decision_node.recording import Floats
from decision_node.stats.certificate import Certificate
from decision_node.tuning.effective import classify
from decision_node.tuning.requirements import Requirements
from decision_node.tuning.sweep import Curve
from decision_node.tuning.tuner import Pick, Tuner

SUSPECT_CUTOFF = 0.05
"""A detector whose lowest score is above this has been told to drop the weaker ones."""
SUSPECT_UNUSABLE = 0.1
"""From this share of frames that are not good, a refusal names them as a likely cause."""


@dataclass(frozen=True)
class Refusal:
    reasons: tuple[str, ...]
    best_recall: float
    """At any threshold."""
    best_precision: float | None
    """Where the recall floor is met; None if it is met nowhere."""
    more_needed: int | None
    """The events, recordings or rows that the certificate lacks, if all are caught."""
    cutoffs: dict[str, float]
    """The lowest score of each source whose own cut-off stands in the way."""
    alternatives: tuple[Requirements, ...]
    """The nearest requirements that this data does meet: certified first, if there are any."""


def explain(tuner: Tuner, pick: Pick, requirements: Requirements) -> Refusal:
    curve, certificate = pick.sweep.curve(), pick.choice.certificate
    recall = curve.counts.recall
    best_recall = float(recall.max(initial=0))
    precision = curve.counts.precision[recall >= requirements.min_recall]
    reasons = [*_frame_reasons(curve, requirements)]
    if reasons:
        reasons += _unusable_frames(tuner)
    more_needed = None
    if certificate and tuner.study.timeline.arrival_ns is None and not len(tuner.study.events):
        reasons.append(
            "A table with no times has no events to certify. Name its --time-column or, only if "
            "no row resembles its neighbours, pass --independent rows."
        )
    elif certificate and not certificate.granted:
        more_needed = certificate.needed and certificate.needed - certificate.units
        reasons.append(_certificate_reason(certificate, requirements))
    elif certificate and not reasons:
        reasons.append(
            f"The certificate allows no threshold above {certificate.cap:.4g}, and none that low "
            "meets the other requirements."
        )

    unseen = bool(certificate and certificate.uncatchable)
    cutoffs = _cutoffs(tuner) if unseen or best_recall < requirements.min_recall else {}
    reasons += [
        f"The source {name} reports no score under {lowest:.2f}, so its own cut-off may hide the "
        "hazards that no threshold reaches. Lower it in the detector and record again."
        for name, lowest in cutoffs.items()
    ]
    best_precision = float(np.nanmax(precision)) if len(precision) else None
    alternatives = tuple(_alternatives(tuner, requirements))
    return Refusal(tuple(reasons), best_recall, best_precision, more_needed, cutoffs, alternatives)


def _frame_reasons(curve: Curve, asked: Requirements) -> Iterator[str]:
    recall, precision = curve.counts.recall, curve.counts.precision
    if not len(recall):
        yield "No hazard frame has a score above 0; check the source's classes and zone."
        return
    enough = recall >= asked.min_recall
    if not enough.any():
        yield (
            f"No threshold reaches a recall of {asked.min_recall:g}: recall ends at "
            f"{recall[0]:.3f}, with a precision of {precision[0]:.3f}."
        )
    elif not curve.meets(asked).any():
        stops = curve.false_stops_per_hour
        yield (
            f"A recall of {asked.min_recall:g} conflicts with the other limits. With it, precision "
            f"is at best {np.nanmax(precision[enough]):.3f} (floor {asked.min_precision:g}), and "
            f"the robot stands for at least {curve.clear_stopped[enough].min():.1%} of clear "
            f"frames, faults included (limit {asked.max_clear_stopped:.0%})"
            + ("." if stops is None else f", with {stops[enough].min():.1f} false stops an hour.")
        )


def _unusable_frames(tuner: Tuner) -> Iterator[str]:
    timeline, policy = tuner.study.timeline, tuner.start
    for source in policy.sources if timeline.arrival_ns is not None else ():
        parts = [
            classify(r.frames[source], policy.latency_budget_ns)[0] for r in timeline.recordings
        ]
        good = np.concatenate(parts)
        if len(good) and (unusable := 1 - good.mean()) >= SUSPECT_UNUSABLE:
            yield (
                f"{unusable:.0%} of the frames of {source} cannot release the robot: they are over "
                f"the latency budget of {policy.latency_budget_ms:g} ms, invalid, or stamped ahead "
                "or out of order. `decision-node inspect` shows their latency."
            )


def _certificate_reason(certificate: Certificate, asked: Requirements) -> str:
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


def _cutoffs(tuner: Tuner) -> dict[str, float]:
    def lowest(score: Floats) -> float:
        return float(score.min(initial=1, where=score > 0))

    recordings = tuner.study.timeline.recordings
    found = {s: min(lowest(r.frames[s].score) for r in recordings) for s in tuner.start.sources}
    return {source: score for source, score in found.items() if SUSPECT_CUTOFF <= score < 1}


def _alternatives(tuner: Tuner, asked: Requirements) -> Iterator[Requirements]:
    """Each has been tuned, so it is known to succeed. Other limits yield only if they must."""
    unlimited = replace(asked, min_precision=0.0, max_false_stops_per_hour=None)
    for limits in dict.fromkeys([asked, unlimited, replace(unlimited, max_clear_stopped=1.0)]):
        kinds = dict.fromkeys([limits, replace(limits, confidence_level=None)])
        if found := [nearest for kind in kinds if (nearest := _highest_floor(tuner, kind))]:
            yield from found
            return


def _highest_floor(tuner: Tuner, asked: Requirements) -> Requirements | None:
    floors = [asked.min_recall, *(n / 100 for n in range(99, 0, -1) if n / 100 < asked.min_recall)]
    options = [replace(asked, min_recall=floor) for floor in floors]
    first = bisect_left(options, True, key=lambda option: tuner.pick(option).policy is not None)
    return options[first] if first < len(options) else None
