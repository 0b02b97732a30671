"""The search for one threshold for each source and, if asked, for the trigger."""

from __future__ import annotations

from dataclasses import replace
from functools import partial, reduce

import numpy as np
from scipy.special import expit, logit

from decision_node.core.policy import Platt, Policy, Trigger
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
from decision_node.tuning.study import Folds, Study
from decision_node.tuning.sweep import StopSweep, Sweep, choose

TRIGGERS = (Trigger(1, 1), Trigger(2, 2), Trigger(2, 3), Trigger(3, 4), Trigger(3, 5))
"""Few and fixed beforehand, because the certificate pays for each."""

_Scales = dict[str, Platt]


class ThresholdSearch:
    """Sweeps one source's score, or several sources' shared probability. It drops any band.

    ``n_searches`` is the number of searches, this one included, among which the caller chooses.
    """

    def __init__(self, study: Study, start: Policy, n_searches: int = 1) -> None:
        self.study, self._n_searches = study, n_searches
        self.start = with_every_source(start, band=None)
        self._effective: dict[tuple[Trigger, str], EffectiveScores] = {}
        self._levels: dict[tuple[Trigger, str], StopLevels] = {}
        self._bins: dict[str, ScoreBins] = {}
        self._sweeps: dict[Trigger, tuple[object, Sweep]] = {}

    def fit(self, requirements: Requirements, without: int | None = None) -> Fitted:
        triggers = [self.start.trigger]
        if requirements.search_trigger and not self.start.follows_robot:
            triggers = list(dict.fromkeys([*TRIGGERS, self.start.trigger]))
        scales, spent = self._scales(requirements, without)

        def fit_with(trigger: Trigger) -> Fitted:
            sweep = self._sweep(trigger, scales, requirements.has_ceiling)
            choice = choose(sweep, requirements, without, len(triggers) * self._n_searches, spent)
            policy = self._policy(trigger, scales, choice.threshold) if choice.threshold else None
            return Fitted(policy, choice, lambda: sweep, spent, swept_with=(trigger, scales))

        return max(map(fit_with, triggers), key=lambda fitted: fitted.choice.rank)

    def predict(self, policy: Policy) -> Prediction:
        says = [
            self._scores(policy.trigger, name).at(source.threshold)
            for name, source in policy.sources.items()
        ]
        return reduce(lambda a, b: Prediction(a.positive | b.positive, a.stopped | b.stopped), says)

    def stops(self, policy: Policy, during: Spans) -> Stops:
        sources = policy.sources.items()
        parts = [self.levels(policy.trigger, name).at(source.threshold) for name, source in sources]
        return Stops.union(parts).within(during)

    def levels(self, trigger: Trigger, source: str) -> StopLevels:
        if (trigger, source) not in self._levels:
            study, policy = self.study, replace(self.start, trigger=trigger)
            assert study.judge
            levels = stop_levels(study.timeline.recordings, study.judge, policy, source)
            self._levels[trigger, source] = levels
        return self._levels[trigger, source]

    def explain(self, fitted: Fitted, requirements: Requirements) -> Refusal:
        return explain_threshold(self, fitted, requirements)

    def on(self, folds: Folds) -> ThresholdSearch:
        search = ThresholdSearch(replace(self.study, folds=folds), self.start, self._n_searches)
        search._effective, search._levels = self._effective, self._levels
        return search

    def _scores(self, trigger: Trigger, source: str) -> EffectiveScores:
        if (trigger, source) not in self._effective:
            policy = replace(self.start, trigger=trigger)
            scores = effective_scores(self.study.timeline.recordings, policy, source)
            self._effective[trigger, source] = scores
        return self._effective[trigger, source]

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

    def _sweep(self, trigger: Trigger, scales: _Scales, ceiling: bool) -> Sweep:
        key = (scales, ceiling)
        if trigger not in self._sweeps or self._sweeps[trigger][0] != key:
            if scales:
                mapped = [
                    [to_probability(scale, scores) for scores in self._scores(trigger, name)]
                    for name, scale in scales.items()
                ]
                highest = (reduce(np.maximum, column) for column in zip(*mapped, strict=True))
                effective = EffectiveScores(*highest)
            else:
                effective = self._scores(trigger, self.study.timeline.source)
            stops = self._stop_sweep(trigger, scales) if ceiling else None
            self._sweeps[trigger] = key, Sweep(self.study, effective, stops)
        return self._sweeps[trigger][1]

    def _stop_sweep(self, trigger: Trigger, scales: _Scales) -> StopSweep:
        levels = {name: self.levels(trigger, name) for name in self.start.sources}
        for name, scale in scales.items():
            levels[name] = levels[name].mapped(partial(to_probability, scale))
        return StopSweep(self.study, StopLevels.highest(list(levels.values())), self.start.hold_s)

    def _policy(self, trigger: Trigger, scales: _Scales, level: float) -> Policy:
        policy = replace(self.start, trigger=trigger)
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
