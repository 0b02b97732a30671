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
from decision_node.evaluation.specification import (
    OF_STOPS,
    Aggregation,
    Bar,
    Check,
    Metric,
    Specification,
)
from decision_node.recording import Flags, Floats, Label
from decision_node.stats.counts import share
from decision_node.stats.spans import Spans, Weights
from decision_node.tuning.effective import Prediction


@dataclass(frozen=True)
class Scorecard:
    sample: Sample
    prediction: Prediction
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

    def checks(self, spec: Specification, hold_s: float) -> dict[Bar, Check]:
        """One for each bar, and for each implied bar that is broken."""
        implied = map(self.check, spec.implied_bars(hold_s))
        found = [*map(self.check, spec.bars), *(each for each in implied if not each.passed)]
        return {each.bar: each for each in found}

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
        elif metric in OF_STOPS:
            weight = np.ones(len(weight))  # Stops and seconds already carry theirs.
            part, whole = self._stops(metric)
        elif metric is Metric.BRIER:
            error = (self.probability() - hazard) ** 2
            whole = labelled & ~np.isnan(error)
            part = np.where(whole, error, 0)
        else:
            # F-beta is the hits over a blend of the hazards and the stops; these are its two ends.
            blend = {Metric.RECALL: 0.0, Metric.PRECISION: 1.0}.get(metric, 1 / (1 + self.beta**2))
            part = hazard & self.prediction.positive
            whole = (1 - blend) * hazard + blend * (labelled & self.prediction.positive)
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

    def _stops(self, metric: Metric) -> tuple[Floats, Floats]:
        """The stops or the seconds, and the hours, from each frame to the next.

        They are counted as a ceiling counts them: with unlabelled stops, and without parked time.
        """
        study, stops = self.sample.study, self.prediction.stops
        judge, weights = study.judge, study.ceiling_weights
        assert judge and weights and stops and study.in_service is not None
        time_ns = study.frame_times_ns(np.arange(len(study.timeline.label)))
        order = np.argsort(time_ns, kind="stable")
        frames = Spans(time_ns[order], np.append(time_ns[order][1:], judge.everywhere.end_ns[-1]))
        if metric is Metric.NEEDLESS_S_PER_HOUR:
            amount = (
                judge.possibly_needless(judge.weights_for(stops, weights))
                .within(stops.sightings)
                .seconds(frames)
            )
        else:
            weight = judge.judge(stops, weights).weight_of(Label.CLEAR, Label.UNLABELLED)
            frame = frames.index(judge.onset_ns(stops.stopped)).clip(0)
            amount = np.bincount(frame, weight, len(frames)).astype(float)
        back = np.argsort(order)
        return amount[back], judge.exposure(Weights.over(study.in_service)).seconds(frames)[
            back
        ] / 3600
