"""One candidate, tuned and judged by itself. Nothing here knows who else is listed."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache

import numpy as np

from decision_node.core.policy import Policy
from decision_node.evaluation.candidates import CandidateData
from decision_node.evaluation.catches import Catches
from decision_node.evaluation.samples import Sample, as_keys
from decision_node.evaluation.scoring import Scorecard
from decision_node.evaluation.specification import (
    OF_STOPS,
    Bar,
    Candidate,
    Check,
    Metric,
    Specification,
)
from decision_node.evaluation.speed import Speed
from decision_node.explain.findings import search_findings
from decision_node.explain.tuning import explain_tuning
from decision_node.recording import Dataset, Floats
from decision_node.tuning.band import BandSearch, check_bandable
from decision_node.tuning.calibration import held_out_probabilities
from decision_node.tuning.earlier import earlier_options
from decision_node.tuning.effective import Prediction
from decision_node.tuning.requirements import Requirements
from decision_node.tuning.search import Search, predict_out_of_fold
from decision_node.tuning.settings import search_for
from decision_node.tuning.study import Figures, Folds
from decision_node.tuning.tune import Tuning, tune

_EASINGS = (0.02, 0.05, 0.1, 0.2, 0.4)
"""By how much the floor on recall is lowered, in turn, for a fold in which nothing meets it."""


@dataclass(frozen=True)
class TrialFigures:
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
    measures: TrialFigures | None = None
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
    spec = spec.for_policy(entry.test.dataset.policy)
    candidate, sample, asked, rule = entry.candidate, entry.test, spec.tuning, spec.rule
    search = _search(spec, entry)
    # These first, so that their sweeps and the tuning's are never in memory together.
    others = [_ranking_on(spec, sample.on(folds), search.on(folds)) for folds in other_splits]
    tuning = tune(sample.dataset, asked, search)
    prediction = _on_every_fold(search, asked, [fold.policy for fold in tuning.held_out.folds])
    card = _scorecard(spec, replace(sample, study=tuning.study), prediction, _catches(tuning))
    hold_s = (tuning.policy or search.start).hold_s
    measures = TrialFigures(
        sample.study.measure(prediction, asked, hold_s),
        card.by_unit(rule.rank_by, rule.weighted),
        np.array([card.overall(rule.rank_by, rule.weighted), *others]),
        {bar: card.strata_for(bar) for bar in spec.bars},
        tuning.escalated_share if candidate.max_escalation else None,
    )
    checks = card.checks(spec, hold_s)
    checks |= {bar: _budget_check(bar, entry) for bar in spec.budget}
    notes = tuple(f"{candidate.name}: {as_keys(note)}" for note in _notes(tuning, sample.dataset))
    return Trial(candidate, _obstacles(tuning), checks, entry.speed, tuning.policy, measures, notes)


def _search(spec: Specification, entry: CandidateData) -> Search:
    study, dataset, n_searches = entry.test.study, entry.test.dataset, spec.rule.max_candidates
    if not (max_escalation := entry.candidate.max_escalation):
        return search_for(study, dataset, spec.tuning, n_searches)
    check_bandable(dataset, spec.tuning)
    return BandSearch(study, dataset.policy, max_escalation, n_searches * earlier_options(dataset))


def _on_every_fold(
    search: Search, asked: Requirements, policies: Sequence[Policy | None], with_stops: bool = True
) -> Prediction:
    """A fold that has no policy is predicted under the nearest floors that can be met.

    Leaving it out would compare candidates on different frames, and flatter the weaker one.
    This serves the figures only: the policy itself meets the floors as written, or is refused.
    """
    for easier in _easier(asked):
        policies = [
            policy or search.fit(easier, fold).policy for fold, policy in enumerate(policies)
        ]
    return predict_out_of_fold(search, policies, with_stops)


def _easier(asked: Requirements) -> Iterator[Requirements]:
    plain = replace(asked, confidence_level=None, growing=False)
    for step in _EASINGS:
        yield replace(plain, min_recall=max(asked.min_recall - step, 0))
    unlimited = replace(plain.without_ceiling(), min_precision=0, max_clear_stopped=1)
    yield replace(unlimited, min_recall=0)


def _obstacles(tuning: Tuning) -> tuple[str, ...]:
    if not (refusal := tuning.refusal):
        return ()
    short = refusal.asked.min_recall - refusal.best_recall
    reasons = [f"min_recall is missed by {short:.3g}."] * (short > 0) + [*refusal.reasons]
    return (f"it cannot be tuned: {as_keys(' '.join(reasons)).rstrip('.')}",)


def _notes(tuning: Tuning, dataset: Dataset) -> Iterator[str]:
    yield from tuning.notes
    if tuning.policy and tuning.requirements.search:
        yield from search_findings(tuning, explain_tuning(tuning, dataset))
    if failed := tuning.held_out.failed:
        yield (
            f"nothing met the tuning floors in {len(failed)} of {tuning.study.folds.count} folds; "
            "those are scored under the nearest floors that could be met"
        )


def _budget_check(bar: Bar, entry: CandidateData) -> Check:
    if bar.metric is Metric.COST:
        assert entry.candidate.cost is not None
        return Check(bar, entry.candidate.cost, declared=True)
    figure = entry.speed.of(bar.metric)
    assert figure
    return Check(bar, figure.value, declared=figure.method is None)


def _catches(tuning: Tuning) -> Catches | None:
    asked, study = tuning.requirements, tuning.study
    if tuning.certificate is None:
        return None
    if tuning.fit:
        caught = tuning.fit.events.caught
    else:  # At the lowest threshold: the best that could be done.
        caught = study.critical_scores(tuning.sweep.effective.positive, asked) > 0
    return Catches.of(study, caught, asked, tuning)


def _ranking_on(spec: Specification, sample: Sample, search: Search) -> float:
    policies = [search.fit(spec.tuning, fold).policy for fold in sample.study.folds.held_out]
    prediction = _on_every_fold(search, spec.tuning, policies, spec.rule.rank_by in OF_STOPS)
    return _scorecard(spec, sample, prediction).overall(spec.rule.rank_by, spec.rule.weighted)


def _scorecard(
    spec: Specification, sample: Sample, prediction: Prediction, catches: Catches | None = None
) -> Scorecard:
    probability = cache(lambda: held_out_probabilities(sample.study))
    return Scorecard(sample, prediction, spec.tuning.beta, probability, catches)
