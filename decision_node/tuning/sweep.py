"""Every threshold's counts from one sort of the scores, and the choice among them."""

from __future__ import annotations

import math
from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from decision_node.recording import Flags, Floats, Ints, Label
from decision_node.stats.certificate import Certificate
from decision_node.stats.counts import Counts, share
from decision_node.stats.rates import Budget
from decision_node.tuning.certification import certificate_for
from decision_node.tuning.effective import EffectiveScores
from decision_node.tuning.requirements import Requirements
from decision_node.tuning.stop_levels import Amounts, StopLevels, count_stops, possibly_needless
from decision_node.tuning.study import Study

ROUNDING = 1e-12
"""Sums of weights that are equal on paper may differ by this share."""
_RATE_ROUNDING = 1e-7
"""Stops are added and taken back again, which leaves this much where there are none."""
_TOTAL = 0.0
"""Everything reaches this level, so each column of counts starts with its total."""


@dataclass(frozen=True)
class Curve:
    """Figures at rising thresholds."""

    threshold: Floats
    counts: Counts[Floats]
    clear_stopped: Floats
    false_stops_per_hour: Floats | None = None
    """As a ceiling counts them, like the next: with unlabelled stops, and without parked time."""
    needless_s_per_hour: Floats | None = None
    hold_s: float = 0.0

    def meets(self, requirements: Requirements) -> Flags:
        """Where the floors and ceilings hold. The certificate's cap comes on top."""
        met = self.counts.recall >= requirements.min_recall - ROUNDING
        met &= ~(self.clear_stopped > requirements.max_clear_stopped + ROUNDING)
        if requirements.min_precision:
            met &= self.counts.precision >= requirements.min_precision - ROUNDING
        most, seconds = requirements.max_false_stops_per_hour, requirements.max_needless_s_per_hour
        if budget := Budget.of(most, seconds, self.hold_s):
            assert self.false_stops_per_hour is not None and self.needless_s_per_hour is not None
            met &= self.needless_s_per_hour <= budget.needless_s_per_hour + _RATE_ROUNDING
            if most is not None:
                met &= self.false_stops_per_hour <= most + _RATE_ROUNDING
        return met


class Sweep:
    """Works on any effective scores. A ceiling needs ``stops``, which take time to sweep."""

    def __init__(
        self, study: Study, effective: EffectiveScores, stops: StopSweep | None = None
    ) -> None:
        self.study, self.effective, self._stops = study, effective, stops
        timeline, (positive, stopped) = study.timeline, effective

        def tally(frame: Ints, values: Floats, weight: Floats | None) -> _ByFold:
            fold = study.folds.of_frame[frame]
            members = (np.flatnonzero(fold == index) for index in range(study.folds.count))
            return [
                _Sorted(values[m], None if weight is None else weight[frame[m]]) for m in members
            ]

        hazard = np.flatnonzero(timeline.label == Label.HAZARD)
        clear = np.flatnonzero(timeline.label == Label.CLEAR)
        # Few frames stop for another cause, so time stopped is false positives plus a correction.
        faulty = np.flatnonzero((timeline.label == Label.CLEAR) & (stopped != positive))
        counted = ((hazard, positive), (clear, positive), (faulty, stopped), (faulty, positive))
        self._tallies = [tally(frame, score[frame], timeline.weight) for frame, score in counted]

        # Raising a threshold to the next hazard's score loses nothing.
        # A frame of a disputed start is in no count, and may still catch its event.
        disputed = study.events.frame[timeline.label[study.events.frame] != Label.HAZARD]
        catching = [positive[disputed], *(part.values for part in self._tallies[0])]
        scores = np.unique(np.concatenate(catching))
        levels = np.append(_TOTAL, scores[(scores > 0) & (scores <= 1)])
        # Nor is a level the best when the one below it adds nothing but hazards.
        costs = [_reaching(t, levels) for t in self._tallies[1:]]
        changed = np.ones(len(levels), bool)
        changed[2:] = np.any([column[2:] != column[1:-1] for column in costs], axis=0)
        kept = np.flatnonzero(changed)
        self._levels = levels[kept]
        self._whole = [_reaching(self._tallies[0], self._levels), *(c[kept] for c in costs)]

    def curve(self, without: int | None = None, min_recall: float = 0.0) -> Curve:
        """The figures at each threshold that could be the best one with this recall."""

        def column(index: int, levels: Floats) -> Floats:
            whole = self._whole[index][: len(levels)]
            return (
                whole if without is None else whole - self._tallies[index][without].reaching(levels)
            )

        tp = column(0, self._levels)
        levels = self._levels[: 1 + np.count_nonzero(tp[1:] >= (min_recall - ROUNDING) * tp[0])]
        columns = [tp[: len(levels)], *(column(i, levels) for i in range(1, len(self._tallies)))]
        return self._curve(levels, columns, without)

    def at(self, thresholds: Floats, without: int | None = None) -> Curve:
        """The figures at any rising thresholds, such as a plot's."""
        levels = np.append(_TOTAL, thresholds)
        return self._curve(levels, [_reaching(t, levels, without) for t in self._tallies], without)

    def midway(self, level: float, without: int | None = None) -> float:
        """The threshold that predicts as ``level`` does, as far as can be from any score."""
        neighbours = [part.neighbours(level) for part in _parts(self._tallies, without)]
        return midway(max(low for low, _ in neighbours), min(high for _, high in neighbours))

    def raised(
        self, threshold: float, asked: Requirements, without: int | None, cap: float
    ) -> float | None:
        """The first threshold from this one up that also meets the ceiling, if there is one."""
        assert self._stops
        parts = _parts([*self._tallies, *self._stops.tallies], without)
        scores = np.concatenate([[threshold, cap], *(part.values for part in parts)])
        levels = np.unique(scores[(scores >= threshold) & (scores <= cap)])
        if not (met := self.at(levels, without).meets(asked)).any():
            return None
        first = int(met.argmax())
        return midway(float(levels[first - 1]), float(levels[first])) if first else threshold

    def _curve(self, levels: Floats, reaching: list[Floats], without: int | None) -> Curve:
        hazards, clears = reaching[0][0], reaching[1][0]
        tp, fp, faulty_stopped, faulty_positive = (column[1:] for column in reaching)
        stopped = share(fp + faulty_stopped - faulty_positive, clears)
        curve = Curve(levels[1:], Counts(tp, fp, hazards - tp, clears - fp), stopped)
        return self._stops.added_to(curve, without) if self._stops else curve


class StopSweep:
    """False stops and needless time at every threshold, as a ceiling counts them."""

    def __init__(self, study: Study, levels: StopLevels, hold_s: float) -> None:
        judge, weights, (blocks, fold) = study.judge, study.ceiling_weights, study.blocks
        assert judge and weights
        folds = range(study.folds.count)

        def tally(found: Amounts) -> _ByFold:
            own = fold[blocks.index(found.time_ns)]
            return [_Sorted(found.level[own == each], found.amount[own == each]) for each in folds]

        seconds = (
            possibly_needless(levels, judge, each, blocks.start_ns)
            for each in (weights, weights.at_least(1))
        )
        self.tallies = [tally(each) for each in (*count_stops(levels, judge, weights), *seconds)]
        self._hours = [study.hours_in_service([each]) for each in folds]
        self._hold_s = hold_s

    def added_to(self, curve: Curve, without: int | None) -> Curve:
        hours = sum(each for fold, each in enumerate(self._hours) if fold != without)
        sampled, every, drawn, sampled_s, every_s = (
            _reaching(tally, curve.threshold, without) for tally in self.tallies
        )
        # The choice of ``StopJudge.weights_for``.
        stops, seconds = np.where(drawn > 0, [sampled, sampled_s], [every, every_s])
        with np.errstate(divide="ignore", invalid="ignore"):  # No hours meet no ceiling.
            stops, seconds = stops / hours, seconds / hours
        return replace(
            curve, false_stops_per_hour=stops, needless_s_per_hour=seconds, hold_s=self._hold_s
        )


def midway(lower: float, upper: float) -> float:
    """A threshold that ``upper`` reaches and ``lower`` does not."""
    middle = round((lower + upper) / 2, 12)
    return middle if lower < middle <= upper else upper


class _Sorted:
    """Weighted values that can say how much of them reaches a level."""

    def __init__(self, values: Floats, weight: Floats | None) -> None:
        self._tail: Floats | None = None
        if weight is None:
            self.values = np.sort(values)
        else:
            order = np.argsort(values)
            self.values = values[order]
            self._tail = np.append(np.cumsum(weight[order][::-1])[::-1], 0)

    def reaching(self, levels: Floats) -> Floats:
        below = np.searchsorted(self.values, levels)
        if self._tail is None:
            return np.subtract(len(self.values), below, dtype=np.float64)
        return self._tail[below]

    def neighbours(self, level: float) -> tuple[float, float]:
        """The nearest value under ``level``, or 0, and the nearest from it up, or 1."""
        below = int(np.searchsorted(self.values, level))
        lower = self.values[below - 1] if below else 0
        return float(lower), float(self.values[below : below + 1].min(initial=1))


_ByFold = list[_Sorted]
"""One part for each fold."""


def _parts(tallies: list[_ByFold], without: int | None) -> list[_Sorted]:
    return [part for tally in tallies for fold, part in enumerate(tally) if fold != without]


def _reaching(tally: _ByFold, levels: Floats, without: int | None = None) -> Floats:
    total = np.zeros(len(levels))
    for part in _parts([tally], without):
        if len(part.values):
            total += part.reaching(levels)
    return total


@dataclass(frozen=True)
class Choice:
    threshold: float | None
    """None when nothing qualifies."""
    certificate: Certificate | None
    """None when none was asked for."""
    merit: float = -math.inf
    recall: float = 0.0

    @property
    def certified(self) -> bool:
        return bool(self.threshold and self.certificate and self.certificate.granted)

    @property
    def rank(self) -> tuple[bool, float, float, float]:
        """Higher is better. Among refusals, the one that came nearest a certificate leads."""
        supported = self.certificate.supported_recall if self.certificate else 0.0
        return self.certified, self.merit, self.recall, 0.0 if self.threshold else supported


def choose(
    sweep: Sweep,
    requirements: Requirements,
    without: int | None = None,
    options: int = 1,
    spent: Collection[int] = (),
    highest: float = 1.0,
    only: float | None = None,
) -> Choice:
    """The best threshold on all the data, or on all but the fold ``without``.

    Floors come first, then the certificate's cap, then merit. A ceiling then only ever raises it,
    because stops also become fewer by running into each other at low thresholds.

    ``options`` is the number of sweeps that the caller picks among. ``spent`` names folds on
    which the caller has fitted something, whose events therefore cannot certify it. No
    threshold is above ``highest``, and with ``only`` no other is considered.
    """
    excluded = [*spent] if without is None else [*spent, without]
    certificate = certificate_for(
        sweep.study, sweep.effective.positive, requirements, options, excluded
    )
    cap = highest
    # A fold has fewer events than the whole, and must not fail for that alone.
    if certificate and (without is None or certificate.granted):
        cap = min(cap, certificate.cap)

    if only:
        there = sweep.at(np.array([only]), without)
        if only > cap or not there.meets(requirements)[0]:
            return Choice(None, certificate)
        figures = requirements.merit(there.counts), there.counts.recall
        return Choice(only, certificate, *(float(each[0]) for each in figures))

    curve = sweep.curve(without, requirements.min_recall)
    usable = np.flatnonzero(curve.meets(requirements.without_ceiling()) & (curve.threshold <= cap))
    if not len(usable):
        return Choice(None, certificate)
    counts = curve.counts.take(usable)
    merit = requirements.merit(counts)
    # The first of equals has the lowest threshold, and so the highest recall.
    best = int(np.argmax(merit >= merit.max() - abs(merit.max()) * ROUNDING))
    threshold = min(sweep.midway(curve.threshold[usable[best]], without), cap)
    if requirements.has_ceiling:
        if (raised := sweep.raised(threshold, requirements, without, cap)) is None:
            return Choice(None, certificate)
        threshold, best, counts = raised, 0, sweep.at(np.array([raised]), without).counts
        merit = requirements.merit(counts)
    return Choice(threshold, certificate, float(merit[best]), float(counts.recall[best]))
