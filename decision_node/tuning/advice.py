"""Finding out why a search has no policy, and what this data would support instead."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from decision_node.stats.certificate import Certificate
from decision_node.stats.timeline import classify
from decision_node.tuning.certification import certificate_for
from decision_node.tuning.refusal import LEAST_USEFUL_FLOOR, Limit, Obstacle, Refusal
from decision_node.tuning.requirements import Requirements, deadline_for
from decision_node.tuning.search import Fitted, Search
from decision_node.tuning.study import Study
from decision_node.tuning.sweep import Curve

SUSPECT_CUTOFF = 0.05
"""A detector whose lowest score is above this has been told to drop the weaker ones."""
SUSPECT_UNUSABLE = 0.1
"""From this share of frames that are not good, a refusal names them as a likely cause."""

_OF_FRAMES = (Limit.PRECISION, Limit.CEILING, Limit.CLEAR_STOPPED)
_OF_EVENTS = (Limit.HELD, Limit.DEADLINE)
"""They define a catch, so a refusal names them and no alternative drops them."""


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
        conflicts=_conflicts(search, requirements),
        caught_without=dict(_caught_without(search, fitted, requirements)) if of_events else {},
        curated=any(each.curated for each in search.study.timeline.recordings),
    )
    if not (enough := recall >= requirements.min_recall).any():
        return refusal
    stops, seconds = curve.false_stops_per_hour, curve.needless_s_per_hour
    return replace(
        refusal,
        best_precision=float(np.nanmax(precision[enough])),
        least_clear_stopped=float(curve.clear_stopped[enough].min()),
        least_false_stops_per_hour=None if stops is None else float(stops[enough].min()),
        least_needless_s_per_hour=None if seconds is None else float(seconds[enough].min()),
    )


def explain_band(
    plain: Search, requirements: Requirements, options: int, max_escalation: float
) -> Refusal:
    """``plain`` is the same search with no second opinion.

    A verdict can only take a detection away, so no band catches more than ``plain`` can.
    """
    sweep = plain.fit(requirements).sweep()
    at_best = certificate_for(plain.study, sweep.effective.positive, requirements, options)
    curve = sweep.curve()
    obstacles: list[Obstacle] = []
    if (of_frames := _frame_obstacle(curve, requirements)) in (Obstacle.NO_SCORES, Obstacle.RECALL):
        obstacles.append(of_frames)
    if of_events := _event_obstacle(plain.study, at_best):
        too_few = of_events is Obstacle.TOO_FEW_EVENTS
        obstacles.append(Obstacle.TOO_FEW_FOR_A_BAND if too_few else of_events)
    if not obstacles:
        return Refusal((Obstacle.ESCALATION,), requirements, None, max_escalation=max_escalation)
    best_recall = float(curve.counts.recall.max(initial=0))
    precision = float(curve.counts.precision[0]) if len(curve.threshold) else np.nan
    return Refusal(tuple(obstacles), requirements, at_best, best_recall, precision)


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


def _of_events(search: Search, asked: Requirements) -> tuple[Limit, ...]:
    """Nobody may be told to loosen a deadline that a stopping path sets."""
    at_limit = deadline_for(search.start, math.inf, given=False) <= asked.deadline_s
    return (Limit.HELD,) if at_limit else _OF_EVENTS


def _caught_without(
    search: Search, fitted: Fitted, asked: Requirements
) -> Iterator[tuple[Limit, int]]:
    certificate, effective = fitted.choice.certificate, fitted.sweep().effective.positive
    for limit in _of_events(search, asked):
        looser = certificate_for(search.study, effective, limit.dropped(asked), 1, fitted.spent)
        if certificate and looser and looser.uncatchable < certificate.uncatchable:
            yield limit, certificate.uncatchable - looser.uncatchable


def _conflicts(search: Search, asked: Requirements) -> tuple[tuple[Limit, ...], ...]:
    """Where no certificate is within reach, what conflicts with the floor on frames alone."""
    found = _to_drop(search, asked, _OF_FRAMES + _of_events(search, asked))
    return tuple(found or _to_drop(search, _uncertified(asked), _OF_FRAMES))


def _to_drop(
    search: Search, asked: Requirements, among: Sequence[Limit]
) -> list[tuple[Limit, ...]]:
    """Each limit without which a policy qualifies; else one set, of which none can be spared."""

    def enough(limits: Sequence[Limit]) -> bool:
        return _qualifies(search, _without(asked, limits))

    limits = [limit for limit in among if limit.binds(asked)]
    if enough([]) or not enough(limits):
        return []
    if alone := [limit for limit in limits if enough([limit])]:
        return [(limit,) for limit in alone]
    for limit in reversed(limits.copy()):
        if enough(rest := [other for other in limits if other is not limit]):
            limits = rest
    return [tuple(limits)]


def _alternatives(search: Search, asked: Requirements) -> Iterator[Requirements]:
    """Each has been tuned, so it is known to succeed.

    For a certified policy and then an uncertified one: the highest floor within the other limits,
    and the highest without those in its way, where that is higher.
    """
    for kind in (asked, _uncertified(asked)) if asked.confidence_level else (asked,):
        if within := _highest_floor(search, kind):
            yield within
        beyond = _highest_floor(search, without_frame_limits(kind))
        if beyond and (not within or beyond.min_recall > within.min_recall):
            limited = replace(kind, min_recall=beyond.min_recall)
            yield from (_without(limited, s) for s in _to_drop(search, limited, _OF_FRAMES)[:1])


def _highest_floor(search: Search, asked: Requirements) -> Requirements | None:
    lower = (n / 100 for n in range(99, 0, -1) if LEAST_USEFUL_FLOOR <= n / 100 < asked.min_recall)
    floors = [max(asked.min_recall, LEAST_USEFUL_FLOOR), *lower]
    options = [replace(asked, min_recall=floor) for floor in floors]
    first = bisect_left(options, True, key=lambda option: _qualifies(search, option))
    return options[first] if first < len(options) else None


def _qualifies(search: Search, asked: Requirements) -> bool:
    return search.fit(asked).policy is not None


def without_frame_limits(asked: Requirements) -> Requirements:
    return _without(asked, _OF_FRAMES)


def _without(asked: Requirements, limits: Sequence[Limit]) -> Requirements:
    return reduce(lambda looser, limit: limit.dropped(looser), limits, asked)


def _uncertified(asked: Requirements) -> Requirements:
    return replace(asked, confidence_level=None, growing=False)
