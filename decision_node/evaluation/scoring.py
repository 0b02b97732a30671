"""One candidate's predictions, turned into any metric: overall, by stratum or resampled.

Every metric but the certified one is a ratio of two sums over frames, so weights, strata and
resampling are each written once.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from decision_node.evaluation.catches import Catches
from decision_node.evaluation.samples import Sample, frame_weights, per_recording
from decision_node.evaluation.specification import Aggregation, Bar, Check, Metric
from decision_node.recording import Flags, Floats, Label
from decision_node.stats.counts import share
from decision_node.stats.timeline import false_stop_ranges


@dataclass(frozen=True)
class Scorecard:
    sample: Sample
    positive: Flags
    beta: float
    probability: Callable[[], Floats]
    """Of each frame of the first source. It is worked out only for a Brier score."""
    catches: Catches | None = None

    def overall(self, metric: Metric, weighted: bool = False) -> float:
        part, whole = self._terms(metric, weighted)
        return share(float(part.sum()), float(whole.sum()))

    def by_stratum(self, metric: Metric, weighted: bool = False) -> dict[str, float]:
        if not self.sample.strata:
            return {}
        timeline = self.sample.study.timeline
        part, whole = (per_recording(timeline, term) for term in self._terms(metric, weighted))
        return {
            each.name: share(float(part @ each.recordings), float(whole @ each.recordings))
            for each in self.sample.strata
        }

    def by_unit(self, metric: Metric, weighted: bool) -> Floats:
        """Shape (units with labels, 2): the two sums in each part that is resampled whole."""
        unit, label = self.sample.study.folds.unit, self.sample.study.timeline.label
        sums = np.column_stack([np.bincount(unit, term) for term in self._terms(metric, weighted)])
        return sums[np.bincount(unit, label != Label.UNLABELLED) > 0].astype(float)

    def check(self, bar: Bar) -> Check:
        if bar.over is Aggregation.OVERALL:
            if bar.metric is Metric.CERTIFIED_EVENT_RECALL:
                everywhere = np.ones(len(self.sample.dataset.recordings), bool)
                return Check(bar, self._bound(everywhere, bar))
            return Check(bar, self.overall(bar.metric, bar.weighted))
        values = self.strata_for(bar)
        if bar.over is Aggregation.MACRO:
            return Check(bar, float(np.mean(list(values.values()))))
        goodness = np.nan_to_num(bar.metric.sign * np.array([*values.values()]), nan=-math.inf)
        worst = list(values)[int(goodness.argmin())]
        return Check(bar, values[worst], worst)

    def strata_for(self, bar: Bar) -> dict[str, float]:
        if bar.metric is not Metric.CERTIFIED_EVENT_RECALL:
            return self.by_stratum(bar.metric, bar.weighted)
        return {each.name: self._bound(each.recordings, bar) for each in self.sample.strata}

    def _bound(self, recordings: Flags, bar: Bar) -> float:
        shared_by = len(self.sample.strata) if bar.over is Aggregation.MACRO else 1
        return self.catches.bound(recordings, bar.limit, shared_by) if self.catches else math.nan

    def _terms(self, metric: Metric, weighted: bool) -> tuple[Floats, Floats]:
        """Each frame's part of the metric's numerator and of its denominator."""
        timeline = self.sample.study.timeline
        hazard, labelled = timeline.label == Label.HAZARD, timeline.label != Label.UNLABELLED
        weight = frame_weights(timeline)
        if metric is Metric.VALID_SHARE:
            weight = np.ones(len(weight))  # Every message counts, labelled or not.
            part, whole = self._valid(), weight
        elif metric is Metric.FALSE_STOPS_PER_HOUR:
            weight = np.ones(len(weight))  # As everywhere, they are counted per labelled hour.
            part, whole = self._false_stops(), self._hours(labelled)
        elif metric is Metric.BRIER:
            error = (self.probability() - hazard) ** 2
            whole = labelled & ~np.isnan(error)
            part = np.where(whole, error, 0)
        else:
            # F-beta is the hits over a blend of the hazards and the stops; these are its two ends.
            blend = {Metric.RECALL: 0.0, Metric.PRECISION: 1.0}.get(metric, 1 / (1 + self.beta**2))
            part = hazard & self.positive
            whole = (1 - blend) * hazard + blend * (labelled & self.positive)
        if weighted:
            assert self.sample.mix is not None
            factor = np.repeat(self.sample.mix, np.diff(timeline.bounds), axis=0)
            weight = weight * np.where(hazard, factor[:, 1], factor[:, 0])
        return part * weight, whole * weight

    def _valid(self) -> Floats:
        """Each frame carries its recording's share of valid messages, among all its sources."""
        dataset = self.sample.dataset
        scores = ([f.score for f in each.frames.values()] for each in dataset.recordings)
        valid = [share(np.isfinite(s).sum(), len(s)) for s in map(np.concatenate, scores)]
        return np.repeat(valid, np.diff(self.sample.study.timeline.bounds))

    def _false_stops(self) -> Floats:
        started, outlasting = (
            np.bincount(each.frame, each.high > each.low, len(self.positive))
            for each in false_stop_ranges(self.sample.study.timeline, self.positive.astype(float))
        )
        return (started - outlasting).astype(float)

    def _hours(self, labelled: Flags) -> Floats:
        """Each recording's labelled time, shared among its labelled frames."""
        timeline = self.sample.study.timeline
        spans = [(r.labels.end_ns - r.labels.start_ns).sum() for r in timeline.recordings]
        hours = np.array(spans) / sum(spans) * timeline.labelled_hours
        each = hours / np.maximum(per_recording(timeline, labelled.astype(float)), 1)
        return np.where(labelled, np.repeat(each, np.diff(timeline.bounds)), 0)
