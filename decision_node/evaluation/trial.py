"""One candidate, tuned and judged by itself. Nothing here knows who else is listed."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache

import numpy as np

from decision_node.core.calibrators import Calibrator
from decision_node.core.policy import Policy
from decision_node.evaluation.bars import Bar, Check, Metric
from decision_node.evaluation.candidates import CandidateData
from decision_node.evaluation.samples import Sample, as_keys
from decision_node.evaluation.scoring import Catches, Scorecard, find_catches
from decision_node.evaluation.specification import Candidate, Specification
from decision_node.evaluation.speed import Speed
from decision_node.evaluation.tuned import Tuned, on_every_fold, tune_band, tune_threshold
from decision_node.recording import Flags, Floats
from decision_node.tuning.calibration import Fit, Pools, choose_calibration
from decision_node.tuning.fitting import fit_isotonic, fit_platt, probabilities
from decision_node.tuning.folds import Folds
from decision_node.tuning.study import Figures, Study

_FITS: dict[str, Fit[Calibrator]] = {"platt": fit_platt, "isotonic": fit_isotonic}


@dataclass(frozen=True)
class Measures:
    """Held-out figures. The ranking's are those of the rule's metric."""

    figures: Figures
    ranking_by_unit: Floats
    ranking_by_split: Floats
    """The first is the split on which everything else is judged."""
    strata: Mapping[Bar, Mapping[str, float]]
    escalated_share: float | None


@dataclass(frozen=True)
class Trial:
    candidate: Candidate
    obstacles: tuple[str, ...]
    """Why it fails whatever the bars say: it is disqualified, or it cannot be tuned."""
    checks: Mapping[Bar, Check] = field(default_factory=dict)
    speed: Speed | None = None
    policy: Policy | None = None
    measures: Measures | None = None
    """None, like the speed, for a disqualified candidate."""
    notes: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return self.candidate.name

    @property
    def failures(self) -> list[str]:
        return [*self.obstacles, *(c.failure for c in self.checks.values() if not c.passed)]

    @property
    def passed(self) -> bool:
        return not self.failures

    @property
    def ranking(self) -> float:
        return float(self.measures.ranking_by_split[0]) if self.measures else math.nan


def run_trial(spec: Specification, entry: CandidateData, other_splits: Sequence[Folds]) -> Trial:
    candidate, sample, asked, rule = entry.candidate, entry.test, spec.tuning, spec.rule
    if candidate.max_escalation:
        tuned = tune_band(sample, asked, rule.max_candidates, candidate.max_escalation)
    else:
        tuned = tune_threshold(sample, asked, rule.max_candidates)
    study = sample.study
    prediction = on_every_fold(study, asked, tuned.attempt, tuned.validator(study))
    card = _scorecard(spec, sample, prediction.positive, _catches(spec, sample, tuned))
    others = [_ranking_on(spec, sample.on(folds), tuned) for folds in other_splits]
    measures = Measures(
        study.measure(prediction, asked, sample.dataset.policy.hold_s),
        card.by_unit(rule.rank_by, rule.weighted),
        np.array([card.overall(rule.rank_by, rule.weighted), *others]),
        {bar: card.strata_for(bar) for bar in spec.bars},
        tuned.escalated_share,
    )
    checks = {bar: card.check(bar) for bar in spec.bars}
    checks |= {bar: _budget_check(bar, entry) for bar in spec.budget}
    obstacles = (
        [f"it cannot be tuned: {as_keys(tuned.refusal).rstrip('.')}"] if tuned.refusal else []
    )
    notes = tuple(f"{candidate.name}: {as_keys(note)}" for note in _notes(tuned, study.folds))
    return Trial(candidate, tuple(obstacles), checks, entry.speed, tuned.policy, measures, notes)


def _notes(tuned: Tuned, folds: Folds) -> Iterator[str]:
    yield from tuned.notes
    if failed := tuned.attempt[1]:
        yield (
            f"nothing met the tuning floors in {len(failed)} of {folds.count} folds; those are "
            "scored under the nearest floors that could be met"
        )


def _budget_check(bar: Bar, entry: CandidateData) -> Check:
    if bar.metric is Metric.COST:
        assert entry.candidate.cost is not None
        return Check(bar, entry.candidate.cost, declared=True)
    figure = entry.speed.of(bar.metric)
    assert figure
    return Check(bar, figure.value, declared=figure.method is None)


def _catches(spec: Specification, sample: Sample, tuned: Tuned) -> Catches | None:
    level, independent = spec.tuning.confidence_level, spec.tuning.independent
    if level is None or tuned.certificate is None or tuned.caught is None:
        return None
    risk = (1 - level) / tuned.certificate.options
    return find_catches(sample, tuned.caught, tuned.certifying, independent, risk, tuned_here=True)


def _ranking_on(spec: Specification, sample: Sample, tuned: Tuned) -> float:
    validate = tuned.validator(sample.study)
    prediction = on_every_fold(sample.study, spec.tuning, validate(spec.tuning), validate)
    card = _scorecard(spec, sample, prediction.positive)
    return card.overall(spec.rule.rank_by, spec.rule.weighted)


def _scorecard(
    spec: Specification, sample: Sample, positive: Flags, catches: Catches | None = None
) -> Scorecard:
    probability = cache(lambda: _held_out_probability(sample.study))
    return Scorecard(sample, positive, spec.tuning.beta, probability, catches)


def _held_out_probability(study: Study) -> Floats:
    """Each fold's scores, through a calibrator that was fitted without it."""
    pools, every = Pools.of(study, study.timeline.source), set(range(study.folds.count))
    probability = study.timeline.column("score")
    if fit := _FITS.get(choose_calibration(pools).method):
        for fold in every:
            inside = study.folds.of_frame == fold
            probability[inside] = probabilities(pools.fit(fit, every - {fold}), probability[inside])
    return probability
