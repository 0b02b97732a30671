"""Finding out why a search has no policy, and what this data would support instead."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from decision_node.stats.certificate import Certificate, certify
from decision_node.stats.timeline import classify
from decision_node.tuning.certification import count_units
from decision_node.tuning.refusal import Obstacle, Refusal
from decision_node.tuning.requirements import Requirements
from decision_node.tuning.search import Fitted, Search
from decision_node.tuning.study import Study
from decision_node.tuning.sweep import Curve

SUSPECT_CUTOFF = 0.05
"""A detector whose lowest score is above this has been told to drop the weaker ones."""
SUSPECT_UNUSABLE = 0.1
"""From this share of frames that are not good, a refusal names them as a likely cause."""


def explain_threshold(search: Search, fitted: Fitted, requirements: Requirements) -> Refusal:
    curve, certificate = fitted.sweep().curve(), fitted.choice.certificate
    recall, precision = curve.counts.recall, curve.counts.precision
    best_recall = float(recall.max(initial=0))
    of_frames = _frame_obstacle(curve, requirements)
    of_events = _event_obstacle(search.study, certificate)
    obstacles = tuple(filter(None, (of_frames, of_events))) or (Obstacle.CAP,)
    unseen = best_recall < requirements.min_recall or (certificate and certificate.uncatchable)
    refusal = Refusal(
        obstacles,
        requirements,
        certificate,
        best_recall,
        precision_there=float(precision[0]) if len(precision) else np.nan,
        unusable=dict(_unusable_frames(search)) if of_frames else {},
        latency_budget_ms=search.start.latency_budget_ms,
        cutoffs=dict(_cutoffs(search)) if unseen else {},
        alternatives=tuple(_alternatives(search, requirements)),
    )
    if not (enough := recall >= requirements.min_recall).any():
        return refusal
    stops = curve.false_stops_per_hour
    return replace(
        refusal,
        best_precision=float(np.nanmax(precision[enough])),
        least_clear_stopped=float(curve.clear_stopped[enough].min()),
        least_false_stops_per_hour=None if stops is None else float(stops[enough].min()),
    )


def explain_band(
    plain: Search, requirements: Requirements, options: int, max_escalation: float
) -> Refusal:
    """``plain`` is the same search with no second opinion."""
    if (level := requirements.confidence_level) is not None:
        all_caught = np.ones(count_units(plain.study, requirements))
        at_best = certify(all_caught, requirements.min_recall, level, options)
        if at_best.needed and at_best.units < at_best.needed:
            return Refusal((Obstacle.TOO_FEW_FOR_A_BAND,), requirements, at_best)
    return Refusal((Obstacle.ESCALATION,), requirements, None, max_escalation=max_escalation)


def _frame_obstacle(curve: Curve, asked: Requirements) -> Obstacle | None:
    if not len(curve.threshold):
        return Obstacle.NO_SCORES
    if not (curve.counts.recall >= asked.min_recall).any():
        return Obstacle.RECALL
    return None if curve.meets(asked).any() else Obstacle.OTHER_LIMITS


def _event_obstacle(study: Study, certificate: Certificate | None) -> Obstacle | None:
    if not certificate or certificate.granted:
        return None
    untimed = study.timeline.arrival_ns is None and not len(study.events)
    return Obstacle.NO_EVENTS if untimed else Obstacle.TOO_FEW_EVENTS


def _unusable_frames(search: Search) -> Iterator[tuple[str, float]]:
    timeline, budget_ns = search.study.timeline, search.start.latency_budget_ns
    for source in search.start.sources if timeline.arrival_ns is not None else ():
        good = np.concatenate(
            [classify(r.frames[source], budget_ns)[0] for r in timeline.recordings]
        )
        if len(good) and (unusable := 1 - float(good.mean())) >= SUSPECT_UNUSABLE:
            yield source, unusable


def _cutoffs(search: Search) -> Iterator[tuple[str, float]]:
    for source in search.start.sources:
        scores = (recording.frames[source].score for recording in search.study.timeline.recordings)
        lowest = min(float(score.min(initial=1, where=score > 0)) for score in scores)
        if SUSPECT_CUTOFF <= lowest < 1:
            yield source, lowest


def _alternatives(search: Search, asked: Requirements) -> list[Requirements]:
    """Each has been tuned, so it is known to succeed. Other limits yield only if they must."""
    unlimited = replace(asked, min_precision=0.0, max_false_stops_per_hour=None)
    for limits in dict.fromkeys([asked, unlimited, replace(unlimited, max_clear_stopped=1.0)]):
        kinds = dict.fromkeys([limits, replace(limits, confidence_level=None)])
        if found := [nearest for kind in kinds if (nearest := _highest_floor(search, kind))]:
            return found
    return []


def _highest_floor(search: Search, asked: Requirements) -> Requirements | None:
    floors = [asked.min_recall, *(n / 100 for n in range(99, 0, -1) if n / 100 < asked.min_recall)]
    options = [replace(asked, min_recall=floor) for floor in floors]
    first = bisect_left(options, True, key=lambda option: search.fit(option).policy is not None)
    return options[first] if first < len(options) else None
