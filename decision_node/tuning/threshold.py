"""The search for one threshold for each source."""

from __future__ import annotations

from dataclasses import replace
from functools import partial, reduce

import numpy as np
from scipy.special import expit, logit

from decision_node.core.policy import Platt, Policy
from decision_node.recording import Floats
from decision_node.stats.false_stops import Stops
from decision_node.stats.spans import Spans
from decision_node.tuning.advice import explain_threshold
from decision_node.tuning.calibration import ScoreBins, fit_platt
from decision_node.tuning.effective import (
    EffectiveScores,
    Prediction,
    effective_scores,
    stop_levels,
)
from decision_node.tuning.refusal import Refusal
from decision_node.tuning.requirements import Requirements
from decision_node.tuning.search import Fitted, with_every_source
from decision_node.tuning.stop_levels import StopLevels
from decision_node.tuning.study import Folds, Study, outside
from decision_node.tuning.sweep import StopSweep, Sweep, choose

_Scales = dict[str, Platt]


class ThresholdSearch:
    """Sweeps one source's score, or several sources' shared probability. It drops any band.

    ``n_searches`` is the number of searches, this one included, among which the caller chooses.
    """

    def __init__(self, study: Study, start: Policy, n_searches: int = 1) -> None:
        self.study, self._n_searches = study, n_searches
        self.start = with_every_source(start, band=None)
        self._effective: dict[str, EffectiveScores] = {}
        self._levels: dict[str, StopLevels] = {}
        self._bins: dict[str, ScoreBins] = {}
        self._last_sweep: tuple[object, Sweep] | None = None

    def fit(
        self,
        requirements: Requirements,
        without: int | None = None,
        options: int = 1,
        to_catch: int = 0,
        level: float | None = None,
    ) -> Fitted:
        """One of ``options``: the best level that catches enough events, or ``level``."""
        scales, spent = self._scales(requirements, without)
        sweep, highest = self._sweep(scales, requirements.has_ceiling), 1.0
        if to_catch:
            highest = float(np.sort(self._critical(sweep, requirements, without))[-to_catch])
        options *= self._n_searches
        choice = choose(sweep, requirements, without, options, spent, highest, level)
        policy = self._policy(scales, choice.threshold) if choice.threshold else None
        return Fitted(policy, choice, lambda: sweep, spent, scales=scales)

    def caught(self, fitted: Fitted, requirements: Requirements, without: int | None) -> int:
        """How many events a fit catches, among all those on which it was made."""
        if not fitted.choice.threshold:
            return 0
        critical = self._critical(fitted.sweep(), requirements, without)
        return int(np.count_nonzero(critical >= fitted.choice.threshold))

    def predict(self, policy: Policy) -> Prediction:
        says = [self._scores(name).at(source.threshold) for name, source in policy.sources.items()]
        return reduce(lambda a, b: Prediction(a.positive | b.positive, a.stopped | b.stopped), says)

    def stops(self, policy: Policy, during: Spans) -> Stops:
        parts = [self.levels(name).at(source.threshold) for name, source in policy.sources.items()]
        return Stops.union(parts).within(during)

    def levels(self, source: str) -> StopLevels:
        if source not in self._levels:
            recordings, judge = self.study.timeline.recordings, self.study.judge
            assert judge
            self._levels[source] = stop_levels(recordings, judge, self.start, source)
        return self._levels[source]

    def explain(self, fitted: Fitted, requirements: Requirements) -> Refusal:
        return explain_threshold(self, fitted, requirements)

    def on(self, folds: Folds) -> ThresholdSearch:
        search = ThresholdSearch(replace(self.study, folds=folds), self.start, self._n_searches)
        search._effective, search._levels = self._effective, self._levels
        return search

    def _scores(self, source: str) -> EffectiveScores:
        if source not in self._effective:
            recordings = self.study.timeline.recordings
            self._effective[source] = effective_scores(recordings, self.start, source)
        return self._effective[source]

    def _critical(self, sweep: Sweep, requirements: Requirements, without: int | None) -> Floats:
        critical = self.study.critical_scores(sweep.effective.positive, requirements)
        return critical[outside(self.study.folds.of_event, () if without is None else (without,))]

    def _scales(
        self, requirements: Requirements, without: int | None
    ) -> tuple[_Scales, tuple[int, ...]]:
        """Maps onto one probability for several sources, and the folds spent on fitting them."""
        if len(self.start.sources) == 1:
            return {}, ()
        self._bins = self._bins or {n: ScoreBins.of(self.study, n) for n in self.start.sources}
        folds = [fold for fold in range(self.study.folds.count) if fold != without]
        spent: tuple[int, ...] = ()
        if requirements.confidence_level is not None:
            hazards = self._bins[self.study.timeline.source].hazard
            spent = (next((fold for fold in folds if hazards[fold].any()), folds[0]),)
        return {n: bins.fit(fit_platt, spent or folds) for n, bins in self._bins.items()}, spent

    def _sweep(self, scales: _Scales, ceiling: bool) -> Sweep:
        key = (scales, ceiling)
        if not self._last_sweep or self._last_sweep[0] != key:
            if scales:
                mapped = [
                    [to_probability(scale, scores) for scores in self._scores(name)]
                    for name, scale in scales.items()
                ]
                highest = (reduce(np.maximum, column) for column in zip(*mapped, strict=True))
                effective = EffectiveScores(*highest)
            else:
                effective = self._scores(self.study.timeline.source)
            stops = self._stop_sweep(scales) if ceiling else None
            self._last_sweep = key, Sweep(self.study, effective, stops)
        return self._last_sweep[1]

    def _stop_sweep(self, scales: _Scales) -> StopSweep:
        levels = {name: self.levels(name) for name in self.start.sources}
        for name, scale in scales.items():
            levels[name] = levels[name].mapped(partial(to_probability, scale))
        return StopSweep(self.study, StopLevels.highest(list(levels.values())), self.start.hold_s)

    def _policy(self, scales: _Scales, level: float) -> Policy:
        policy = self.start
        for name in policy.sources:
            threshold = to_score(scales[name], level) if scales else level
            policy = policy.with_source(name, threshold=threshold)
        return policy


def to_probability(scale: Platt, score: Floats) -> Floats:
    """Unclipped, so that it has an inverse: 0 stays 0, and 1 reaches every threshold."""
    probability: Floats = expit(scale.a * logit(np.minimum(score, 1)) + scale.b)
    return probability


def to_score(scale: Platt, probability: float) -> float:
    return max(float(expit((logit(probability) - scale.b) / scale.a)), float(np.finfo(float).tiny))
