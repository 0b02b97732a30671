"""From requirements to a policy: the trigger, and one threshold for each source."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
from scipy.special import expit, logit

from decision_node.core.calibrators import Platt
from decision_node.core.policy import Policy, Trigger
from decision_node.recording import Floats
from decision_node.tuning.calibration import Pools
from decision_node.tuning.choice import Choice, choose
from decision_node.tuning.effective import Effective, Prediction, effective_scores
from decision_node.tuning.fitting import fit_platt
from decision_node.tuning.requirements import Requirements
from decision_node.tuning.study import Study
from decision_node.tuning.sweep import Sweep

TRIGGERS = (Trigger(1, 1), Trigger(2, 2), Trigger(2, 3), Trigger(3, 4), Trigger(3, 5))
"""Few and fixed beforehand, because the certificate pays for each."""

_Scales = dict[str, Platt]


@dataclass(frozen=True)
class Pick:
    policy: Policy | None
    """None when nothing qualifies."""
    choice: Choice
    sweep: Sweep
    """Over the source's score or, with several sources, over their shared probability."""
    spent: tuple[int, ...]
    """The folds that set the sources' scales, and so stay out of the certificate."""


class Tuner:
    """Tunes one starting policy on one study, and keeps what can be used again.

    ``n_searches`` is the number of searches, this one included, among which the caller chooses.
    """

    def __init__(self, study: Study, start: Policy, n_searches: int = 1) -> None:
        self.study, self.start, self._n_searches = study, start, n_searches
        self._effective: dict[tuple[Trigger, str], Effective] = {}
        self._pools: dict[str, Pools] = {}
        self._sweeps: dict[Trigger, tuple[object, Sweep]] = {}

    def on(self, study: Study) -> Tuner:
        """This tuner on other folds of the same frames, with its effective scores kept."""
        tuner = Tuner(study, self.start, self._n_searches)
        tuner._effective = self._effective
        return tuner

    def pick(self, requirements: Requirements, without: int | None = None) -> Pick:
        """The best policy on all the data, or on all but one fold."""
        triggers = [self.start.trigger]
        if requirements.search_trigger:
            triggers = list(dict.fromkeys([*TRIGGERS, self.start.trigger]))
        scales, spent = self._scales(requirements, without)
        picks = []
        for trigger in triggers:
            sweep = self._sweep(trigger, scales, requirements.max_false_stops_per_hour is not None)
            choice = choose(sweep, requirements, without, len(triggers) * self._n_searches, spent)
            policy = self._policy(trigger, scales, choice.threshold) if choice.threshold else None
            picks.append(Pick(policy, choice, sweep, spent))
        return max(picks, key=lambda pick: pick.choice.rank)

    def predict(self, policy: Policy) -> Prediction:
        """What the starting policy does with this one's trigger and thresholds."""
        says = [
            self._scores(policy.trigger, name).at(source.threshold)
            for name, source in policy.sources.items()
        ]
        return Prediction(*(reduce(np.logical_or, flags) for flags in zip(*says, strict=True)))

    def pools(self, source: str) -> Pools:
        if source not in self._pools:
            self._pools[source] = Pools.of(self.study, source)
        return self._pools[source]

    def _scores(self, trigger: Trigger, source: str) -> Effective:
        if (trigger, source) not in self._effective:
            recordings, policy = (
                self.study.timeline.recordings,
                replace(self.start, trigger=trigger),
            )
            self._effective[trigger, source] = effective_scores(recordings, policy, source)
        return self._effective[trigger, source]

    def _scales(
        self, requirements: Requirements, without: int | None
    ) -> tuple[_Scales, tuple[int, ...]]:
        """Maps onto one probability for several sources, and the folds spent on fitting them."""
        if len(self.start.sources) == 1:
            return {}, ()
        folds = [fold for fold in range(self.study.folds.count) if fold != without]
        spent: tuple[int, ...] = ()
        if requirements.confidence_level is not None:
            hazards = self.pools(self.study.timeline.source).hazard
            spent = (next((fold for fold in folds if hazards[fold].any()), folds[0]),)
        fits = {
            name: self.pools(name).fit(fit_platt, spent or folds) for name in self.start.sources
        }
        return fits, spent

    def _sweep(self, trigger: Trigger, scales: _Scales, false_stops: bool) -> Sweep:
        key = (scales, false_stops)
        if trigger not in self._sweeps or self._sweeps[trigger][0] != key:
            if scales:
                mapped = [
                    [_to_probability(scale, scores) for scores in self._scores(trigger, name)]
                    for name, scale in scales.items()
                ]
                effective = Effective(*(reduce(np.maximum, c) for c in zip(*mapped, strict=True)))
            else:
                effective = self._scores(trigger, self.study.timeline.source)
            self._sweeps[trigger] = key, Sweep(self.study, effective, false_stops)
        return self._sweeps[trigger][1]

    def _policy(self, trigger: Trigger, scales: _Scales, level: float) -> Policy:
        policy = replace(self.start, trigger=trigger)
        for name in policy.sources:
            threshold = to_score(scales[name], level) if scales else level
            policy = policy.with_source(name, threshold=threshold)
        return policy


def _to_probability(scale: Platt, score: Floats) -> Floats:
    """Unclipped, so that it has an inverse: 0 stays 0, and 1 reaches every threshold."""
    probability: Floats = expit(scale.a * logit(np.minimum(score, 1)) + scale.b)
    return probability


def to_score(scale: Platt, probability: float) -> float:
    return max(float(expit((logit(probability) - scale.b) / scale.a)), float(np.finfo(float).tiny))
